"""The edits that docs/development.md shows, made in a copy of a script; and edits that go wrong."""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from config import DEMOS_PATH
from rig import bundled
from rig.records import demos
from tests.support import FIST, ROOT, held, pseudo_terminal, run_ok, started, wait_for

GUIDE = (ROOT / "docs/development.md").read_text("utf-8")
SMOOTHER, STILL_FINGER, MORE_ARRAYS = re.findall(r"```diff\n(.*?)```", GUIDE, re.S)
RECORDING = ("--headless", "--source", bundled.RECORDING)


def edited(script, diff, *arguments):
    """Each - line is found once in the script, and replaced by the + lines after it."""
    source = (ROOT / f"{script}.py").read_text("utf-8")
    assert diff.count("\n+") <= 5
    for old, new in re.findall(r"^-(.*)\n((?:\+.*\n)+)", diff, re.M):
        (line,) = re.findall(rf"^ *{re.escape(old)}.*\n", source, re.M)
        indent = line[: len(line) - len(line.lstrip())]
        source = source.replace(line, re.sub(r"^\+", indent, new, flags=re.M))
    Path("edited.py").write_text(source, "utf-8")
    return [sys.executable, "edited.py", *map(str, arguments)]


@pytest.fixture(autouse=True)
def importable(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))


def log_after(diff):
    words = edited("hand_mirror", diff, *RECORDING, "--no-robot", "--log", "log.npz")
    subprocess.run(words, check=True)
    log = np.load("log.npz")
    return log["target"][log["followed"]], log["smoothed"][log["followed"]]


def test_another_smoother():
    target, smoothed = log_after(SMOOTHER)
    assert smoothed[1:] == pytest.approx(0.7 * smoothed[:-1] + 0.3 * target[1:], abs=1e-5)


def test_one_finger_held_still():
    target, smoothed = log_after(STILL_FINGER)
    assert target[:, 5].max() > 0.9 and smoothed[:, 4].max() > 0.9 and not smoothed[:, 5].any()


def test_one_more_array_lasts_through_other_recordings_and_removal(world):
    run_ok("collect_teleop", *RECORDING)
    subprocess.run(edited("collect_teleop", MORE_ARRAYS, *RECORDING), check=True)
    run_ok("collect_teleop", *RECORDING)
    run_ok("collect_teleop", "--remove", 1)
    stored = np.load(DEMOS_PATH)
    own = stored["episode"] == stored["episode"][0]
    assert stored["world"][own] == pytest.approx(world[np.rint(stored["t"][own] * 30).astype(int)])
    assert np.isnan(stored["world"][~own]).all() and own.sum() == (~own).sum()
    assert len(demos.combine([demos.load(DEMOS_PATH)] * 2)) == 2 * len(own)


def test_an_endless_loop_disables_neither_the_stop_key_nor_ctrl_c(hand, world):
    diff = """
-session.send(channels, target)
+session.send(channels, target)
+while sample.t > 1.5: open("spinning", "w").close()
"""
    flags = ("--headless", "--source", held(world, FIST, 120), "--port", hand.port)
    keyboard, terminal = pseudo_terminal()
    with started(edited("hand_mirror", diff, *flags), stdin=terminal) as stage:
        wait_for(lambda: Path("spinning").exists() and hand.clenched())
        os.write(keyboard, b" ")
        wait_for(hand.released)
        assert hand.positions()[-1][3] > 62
        wait_for(lambda: stage.send_signal(signal.SIGINT) or stage.poll() is not None)


@pytest.mark.parametrize("sent", ["channels * 90", "channels * np.nan"])
def test_degrees_or_nan_sent_by_mistake_move_nothing(hand, world, sent):
    diff = f"\n-session.send(channels, target)\n+session.send({sent}, target)\n"
    flags = ("--headless", "--source", held(world, FIST, 1), "--port", hand.port)
    result = subprocess.run(edited("hand_mirror", diff, *flags), capture_output=True, text=True)
    assert not len(hand.positions()) and ("degrees" in result.stderr) == ("90" in sent)
