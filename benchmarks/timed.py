"""Run a script unchanged, noting in first_frame.txt when its paced source started."""

import runpy
import sys
import time
from pathlib import Path

from rig.vision import pacing

paced = pacing.paced


def noting_the_start(frames, *rest):
    for number, frame in enumerate(paced(frames, *rest)):
        if number == 0:
            Path("first_frame.txt").write_text(repr(time.monotonic()))
        yield frame


if __name__ == "__main__":
    pacing.paced = noting_the_start
    del sys.argv[0]
    runpy.run_path(sys.argv[0], run_name="__main__")
