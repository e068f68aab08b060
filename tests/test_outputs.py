"""No output replaces what cannot be made again, and none costs another."""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from config import CALIBRATION_PATH, DEMOS_PATH, POLICY_PATH, UserError
from mapping import Calibration
from rig import bundled
from rig.policy import Policy
from rig.ui import video_file
from tests.support import OPEN, command, files_up_to, held, mirrored, refusal, run_ok

RECORDING = ("--headless", "--source", bundled.RECORDING)


def test_earlier_logs_and_videos_are_kept_under_other_names(world):
    Path("view.mp4").write_bytes(b"a holiday")
    flags = ("--headless", "--no-robot", "--log", "log.npz", "--record", "view.mp4")
    for seconds in 0.1, 0.2, 0.3:
        output = run_ok("hand_mirror", "--source", held(world, OPEN, seconds), *flags)
    assert "log.npz as log.2.npz" in output and "view.mp4 as view.3.mp4" in output
    assert [len(np.load(f"log{n}.npz")["t"]) for n in (".1", ".2", "")] == [3, 6, 9]
    assert Path("view.1.mp4").read_bytes() == b"a holiday"


def test_a_video_or_log_that_is_open_elsewhere_costs_neither_old_nor_new(world, holding_open):
    flags = ("--headless", "--no-robot", "--log", "log.npz", "--record", "view.mp4")
    run_ok("hand_mirror", "--source", held(world, OPEN, 0.1), *flags)
    with holding_open("view.mp4"), holding_open("log.npz"):
        output = run_ok("hand_mirror", "--source", held(world, OPEN, 0.2), *flags)
    assert "view.mp4 is open in another program, so the new one is view.1.mp4" in output
    for n, frames in ("", 3), (".1", 6):
        assert cv2.VideoCapture(f"view{n}.mp4").get(cv2.CAP_PROP_FRAME_COUNT) == frames
        assert len(np.load(f"log{n}.npz")["t"]) == frames


def test_a_policy_that_cannot_take_its_place_is_kept_beside_it(trained, holding_open):
    shutil.copy(trained / POLICY_PATH, POLICY_PATH)
    with holding_open(POLICY_PATH), pytest.raises(UserError, match="teleop_policy.1.pt"):
        Policy.load(POLICY_PATH).save(POLICY_PATH)
    assert Policy.load("teleop_policy.1.pt").is_safe


def test_training_keeps_a_picture_or_model_that_is_not_its_own(trained):
    cv2.imwrite("x.png", np.zeros((9, 9, 3), np.uint8))
    photo = Path("x.png").read_bytes()
    Path("x.pt").write_bytes(b"another model")
    flags = ("--data", trained / DEMOS_PATH, "--out", "x.pt", "--epochs", 3)
    assert "x.png as x.1.png" in run_ok("train_teleop_bc", *flags)
    assert "earlier x.png" not in run_ok("train_teleop_bc", *flags)
    assert Path("x.1.png").read_bytes() == photo and Path("x.1.pt").read_bytes() == b"another model"


def test_a_failed_plot_does_not_cost_the_policy(trained, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.figure", None)
    output = run_ok("train_teleop_bc", "--data", trained / DEMOS_PATH, "--epochs", 1)
    assert Policy.load(POLICY_PATH) and "Could not save a picture" in output


def test_a_log_that_does_not_fit_does_not_cost_the_calibration():
    flags = (*RECORDING, "--calibrate", "--log", "log.npz")
    assert "log.npz" in refusal("hand_mirror", *flags, preexec_fn=files_up_to(50_000))
    assert Calibration.load(CALIBRATION_PATH).side == "right"


def test_a_video_that_does_not_fit_costs_neither_demonstrations_nor_log():
    flags = (*RECORDING, "--log", "log.npz", "--record", "view.mp4")
    assert "view.mp4" in refusal("collect_teleop", *flags, preexec_fn=files_up_to(400_000))
    assert len(np.load(DEMOS_PATH)["obs"]) == np.load("log.npz")["followed"].sum() > 500
    assert not list(Path().glob("*view*"))


def test_a_video_stops_short_of_filling_the_disk_and_is_kept(monkeypatch):
    free = iter([2**40] * 10 + [2**20])
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=next(free)))
    video = video_file.VideoFile(Path("view.mp4"))
    for number in range(30):
        video.add(np.zeros((448, 640, 3), np.uint8), number / 30)
    with pytest.raises(UserError, match="nearly full"):
        video.save()
    assert cv2.VideoCapture("view.mp4").get(cv2.CAP_PROP_FRAME_COUNT) == 10


def test_a_closed_pipe_costs_no_file():
    reader, writer = os.pipe()
    os.close(reader)
    for arguments in (
        ("hand_mirror", *RECORDING, "--calibrate", "--log", "log.npz"),
        ("collect_teleop", *RECORDING),
    ):
        environment = os.environ | {"PYTHONUNBUFFERED": "1"}
        subprocess.run(
            command(*arguments), stdout=writer, stderr=writer, env=environment, check=True
        )
    assert Calibration.load(CALIBRATION_PATH).side == "right"
    assert DEMOS_PATH.exists() and Path("log.npz").exists()


def test_an_hours_gap_is_filmed_as_ten_seconds(world):
    np.savez("gap.npz", world=world[:4], t=[0, 1 / 30, 3600, 3600 + 1 / 30])
    assert mirrored("gap.npz", "--record", "view.mp4")["t"][2] == 3600
    assert cv2.VideoCapture("view.mp4").get(cv2.CAP_PROP_FRAME_COUNT) == 303
