"""Take the bundled recording through all four stages and the twin, in a scratch folder.

python -m rig.demo
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from rig import bundled
from rig.helpers import config

SOURCE = ("--source", str(bundled.RECORDING))
PLAY = ("teleop_bc_play.py", "--sim", "--record")
STEPS = {
    "Stage 0": ("hand_mirror.py", *SOURCE, "--headless", "--calibrate"),
    "Stage 1": ("collect_teleop.py", *SOURCE, "--headless"),
    "Stage 2": ("train_teleop_bc.py",),
    "Stage 3": (*PLAY, "view.mp4", *SOURCE, "--compare", "--slew", "0.15", "--log", "log.npz"),
    "Picking up a can": (*PLAY, "can.mp4", "--source", "can.npz", "--object", "can"),
}


def main() -> None:
    folder = Path(tempfile.mkdtemp(prefix="aero-demo-"))
    np.savez(folder / "can.npz", world=bundled.pick_up("can"))
    for title, (script, *flags) in STEPS.items():
        print(f"\n=== {title}: {script}", flush=True)
        command = [sys.executable, str(Path(config.__file__).with_name(script)), *flags]
        if status := subprocess.run(command, cwd=folder).returncode:
            sys.exit(status)
    print(f"\nThe results are in {folder}. Look at can.mp4, view.mp4 and the pictures first.")


if __name__ == "__main__":
    main()
