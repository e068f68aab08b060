"""The course in docs/lerobot.md, as it is printed there. Run it in LeRobot's environment:

python -m benchmarks.course FOLDER [TASK [simulated]]
"""

import json
import os
import re
import subprocess
import sys
import time
from pathlib import Path

from benchmarks.tasks import rates

ROOT = Path(__file__).resolve().parent.parent
SETUP, *STEPS = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/lerobot.md").read_text(), re.S)[:5]
SEEDS = range(20_000, 20_050)  # those on which it is scored
SIMULATED = f"""
OPERATOR=--teleop.type=simulated
lerobot-record() {{ PYTHONPATH='{ROOT}' python -m benchmarks.record_simulated "$@"; }}
"""


def run(folder, changes=""):
    """Returns the rate of success, and the seconds that each step took. `changes` are shell."""
    folder.mkdir(parents=True)
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    seconds = []
    for step in STEPS:
        start, script = time.monotonic(), f"{SETUP}{changes}\n{step}"
        options = {"env": os.environ | {"PATH": path}, "stdin": subprocess.DEVNULL}
        subprocess.run(["bash", "-ec", script], cwd=folder, check=True, **options)
        seconds.append(time.monotonic() - start)
    scores = json.loads((folder / "scored/eval_info.json").read_text())
    return scores["overall"]["pc_success"] / 100, seconds


def main(folder, task="Lift", simulated=""):
    if Path(folder).exists():
        sys.exit(f"{folder} holds an earlier course. Move it away first.")
    rate, seconds = run(Path(folder), f"TASK={task}" + (SIMULATED if simulated else ""))
    print(f"{task}: {rate:.0%} after {seconds[2] / 60:.1f} minutes of training.", end=" ")
    print(f"Blind: {rates(task, SEEDS)[1]:.0%}.")


if __name__ == "__main__":
    main(*sys.argv[1:])
