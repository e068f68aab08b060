PYTHON ?= python3
LEROBOT_PYTHON ?= python3.12
BIN := .venv/bin
# The release that we test with. Where it has no wheel, pip chooses another.
TORCH ?= torch==2.13.0

.PHONY: demo test test-lerobot test-windows lint bench bench-conditions bench-corrections bench-learning bench-scale bench-smoothing bench-tasks bench-twin bench-views bench-wrist course plugin soak

demo: .venv/ready
	$(BIN)/python -m rig.demo

test: .venv/ready
	$(BIN)/python -m pytest --numprocesses 5 --dist worksteal

# LeRobot has an environment of its own, into which the plugin goes as it would for a user.
plugin: .venv/lerobot/ready
	.venv/lerobot/bin/python -m pip install --quiet ./integrations/lerobot

test-lerobot: plugin
	cd integrations/lerobot/tests && ../../../.venv/lerobot/bin/python -m pytest

course: plugin
	.venv/lerobot/bin/python -m benchmarks.course data/course

# Wine is slow, so this leaves out the long tests that are only arithmetic. ARITHMETIC= runs them.
ARITHMETIC ?= $(addprefix tests/,hand/test_board.py hand/test_driver.py hand/test_self_collision.py \
	learn/test_corrections.py learn/test_training.py sim/test_twin.py vision/test_tracking.py)
test-windows: .venv/ready
	tools/wine.sh -m pytest --numprocesses 3 --dist worksteal $(addprefix --ignore=,$(ARITHMETIC))

lint: .venv/ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: .venv/ready
	$(PYTHON) -m venv .venv/peer
	.venv/peer/bin/python -m pip install --quiet --upgrade mediapipe
	$(if $(DISPLAY),,xvfb-run -a -s "-screen 0 1920x1080x24") $(BIN)/python -m benchmarks.speed

bench-conditions bench-corrections bench-learning bench-scale bench-smoothing bench-tasks bench-twin bench-views bench-wrist: bench-%: .venv/ready
	$(BIN)/python -m benchmarks.$*

soak: .venv/ready
	$(BIN)/python -m benchmarks.soak

.venv/ready: requirements*.txt pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or newer is needed. Name one with: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --only-binary=:all: "$(TORCH)" || echo "Going on with another torch."
	$(BIN)/python -m pip install --prefer-binary -e ".[dev]"
	touch $@

.venv/lerobot/ready:
	$(LEROBOT_PYTHON) -m venv .venv/lerobot
	.venv/lerobot/bin/python -m pip install --quiet --no-compile "lerobot[dataset,hardware,training]" pytest pytest-timeout
	touch $@
