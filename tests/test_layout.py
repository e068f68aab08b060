"""Imports run one way: stage scripts, rig/, its folders, the four helpers."""

import ast
import subprocess
import sys

import pytest

from tests.support import ROOT

STAGES = {"hand_mirror", "collect_teleop", "train_teleop_bc", "teleop_bc_play"}
HELPERS = {"landmarks", "mapping", "config", "poses"}
# The plumbing and shared types in rig/ itself, which are all that its folders may use of it.
SHARED = ["helpers", "native", "files", "fetch", "latest", "child", "bundled", "sample"]
FOLDERS = [
    "hand",
    "sim",
    "vision",
    "records",
    "learn",
    "ui",
    "tasks",
]  # each may use those before it
ORDER = SHARED + FOLDERS


def imports_of(path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from ([*node.module.split("."), alias.name] for alias in node.names)


def test_the_top_holds_four_stages_and_four_helpers_and_rig_its_folders():
    assert {path.stem for path in ROOT.glob("*.py")} == STAGES | HELPERS
    assert {path.parent.name for path in ROOT.glob("rig/*/*.py")} == set(FOLDERS)


def test_no_stage_imports_another_and_helpers_are_plain_numpy():
    for name in STAGES | HELPERS:
        imported = {parts[0] for parts in imports_of(ROOT / f"{name}.py")}
        assert not imported & STAGES
        assert name in STAGES or imported <= sys.stdlib_module_names | HELPERS | {"numpy"}


@pytest.mark.parametrize("path", sorted(ROOT.glob("rig/**/*.py")), ids=lambda path: path.stem)
def test_imports_in_rig_run_one_way(path):
    part = path.relative_to(ROOT / "rig").with_suffix("").parts[0]
    for top, *rest in imports_of(path):
        assert top not in STAGES
        assert top not in HELPERS or part == "helpers", "a user's own module may have that name"
        assert top != "argparse" or part == "cli", "flags stop at the scripts"
        if top == "rig" and part in ORDER:
            assert rest[0] in ORDER[: ORDER.index(part) + 1]


def test_config_holds_values_only():
    tree = ast.parse((ROOT / "config.py").read_text("utf-8"))
    assert not any(isinstance(node, ast.FunctionDef | ast.Lambda) for node in ast.walk(tree))


@pytest.mark.parametrize(
    "module, unwanted",
    [
        ("rig.hand.safety", {"rig.hand.link", "aero_open_sdk", "serial"}),
        ("rig.driver_process", {"rig.hand.client", "cv2", "torch"}),
        ("rig.api", {"cv2", "torch", "mediapipe", "argparse"}),
    ],
)
def test_what_a_module_does_without(module, unwanted):
    script = f"import sys, {module}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True).split()
    assert module in loaded and not unwanted & set(loaded)
