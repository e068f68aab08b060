"""Take the bundled recording through all four stages and the emulator, in a scratch folder.

python -m rig.demo
"""

import subprocess
import sys
import tempfile
from pathlib import Path

from rig import bundled
from rig.helpers import config

SOURCE = ("--source", str(bundled.RECORDING))
STAGES = (
    ("hand_mirror.py", *SOURCE, "--headless", "--calibrate"),
    ("collect_teleop.py", *SOURCE, "--headless"),
    ("train_teleop_bc.py",),
    ("teleop_bc_play.py", *SOURCE, "--sim", "--compare", "--slew", "0.15", "--record", "view.mp4"),
)


def main() -> None:
    folder = Path(tempfile.mkdtemp(prefix="aero-demo-"))
    for number, (script, *flags) in enumerate(STAGES):
        print(f"\n=== Stage {number}: {script}", flush=True)
        command = [sys.executable, str(Path(config.__file__).with_name(script)), *flags]
        if status := subprocess.run(command, cwd=folder).returncode:
            sys.exit(status)
    print(f"\nThe results are in {folder}. Look at view.mp4 and teleop_policy.png first.")


if __name__ == "__main__":
    main()
