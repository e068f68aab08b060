"""The four commands, headless."""

import json
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest

import config
import landmarks
import mapping
from config import CALIBRATION_PATH, DEMOS_PATH, POLICY_PATH
from rig import bundled
from rig.policy import Policy
from tests.support import BUNDLED, OPEN, ROOT, held, mirrored, refusal, run, run_ok

STAGES = {"hand_mirror", "collect_teleop", "train_teleop_bc", "teleop_bc_play"}
HEAVY = {"torch", "cv2", "mediapipe", "ai_edge_litert", "matplotlib"}
RECORDING = ("--headless", "--source", bundled.RECORDING)


def test_four_stages_on_real_footage_end_at_the_emulated_hand(curls, ffmpeg):
    faster = ("-vf", "setpts=PTS/4,scale=640:360", "-r", "30", "-preset", "ultrafast")
    subprocess.run([ffmpeg, "-v", "error", "-i", curls, *faster, "clip.mp4"], check=True)
    source = ("--headless", "--source", "clip.mp4")
    assert "collect_teleop.py" in run_ok("hand_mirror", *source, "--no-robot", "--calibrate")
    assert "train_teleop_bc.py" in run_ok("collect_teleop", *source)
    assert "teleop_bc_play.py" in run_ok("train_teleop_bc", "--epochs", 5)
    output = run_ok("teleop_bc_play", *source, "--sim", "--compare", "--log", "log.npz")
    assert "simulated hand" in output and "Policy against expert" in output
    log = np.load("log.npz")
    expected = Policy.load(POLICY_PATH)(landmarks.extract_features(log["world"]))
    assert log["target"] == pytest.approx(expected, abs=1e-4)


def test_a_log_holds_every_frame_and_replays_the_same(world):
    gappy = world.copy()
    gappy[:5] = gappy[100:110] = np.nan
    gappy[200] = 0
    np.savez("손 기록.npz", world=gappy)
    first = mirrored("손 기록.npz")
    assert np.isnan(first["target"][[0, 105, 200]]).all() and (first["latency"] > 0).all()
    assert (first["smoothed"][105] == first["smoothed"][99]).all()
    Path("log.npz").rename("first.NPZ")
    assert np.array_equal(mirrored("first.NPZ")["smoothed"], first["smoothed"], equal_nan=True)


def test_a_narrow_calibration_is_refused_and_recalibrating_keeps_invert(world):
    old = replace(BUNDLED, invert=np.arange(7) == 2).to_json()
    CALIBRATION_PATH.write_text(old)
    message = refusal("hand_mirror", "--headless", "--calibrate", "--source", held(world, OPEN, 3))
    assert "too narrow" in message and CALIBRATION_PATH.read_text() == old
    CALIBRATION_PATH.write_text(json.dumps(json.loads(old) | {"hi": BUNDLED.lo.tolist()}))
    assert "too narrow" in refusal("hand_mirror", *RECORDING, "--no-robot")
    run_ok("hand_mirror", *RECORDING, "--calibrate")
    new = mapping.Calibration.load(CALIBRATION_PATH)
    assert new.invert.tolist() == json.loads(old)["invert"] and new.side == "right"


def test_collection_names_what_is_under_exercised_and_leaves_out_the_unbelievable(world):
    np.savez("index.npz", world=world[45:95])
    output = run_ok("collect_teleop", "--headless", "--source", "index.npz")
    weak = next(line for line in output.splitlines() if line.startswith("Under-exercised"))
    assert "middle, ring, little" in weak and "index" not in weak
    run_ok("collect_teleop", *RECORDING)
    saved = np.load(DEMOS_PATH)
    assert np.bincount(saved["episode"]).tolist() == [50, 600]
    assert not np.isin(np.arange(510, 523), (saved["t"] * 30).round()).any()


def test_playback_says_when_the_calibration_has_changed(trained):
    flags = (*RECORDING, "--no-robot", "--policy", trained / POLICY_PATH)
    assert "differs" in run_ok("teleop_bc_play", *flags)
    shutil.copy(trained / CALIBRATION_PATH, ".")
    assert "differs" not in run_ok("teleop_bc_play", *flags)


def test_the_view_is_recorded_headless_in_the_sources_time(world):
    np.savez("slow.npz", world=world[240:270], t=np.arange(30) / 15)
    mirrored("slow.npz", "--record", "my view.mp4")
    video = cv2.VideoCapture("my view.mp4")
    pictures = [video.read()[1] for _ in range(int(video.get(cv2.CAP_PROP_FRAME_COUNT)))]
    assert len(pictures) == 59 and pictures[0].shape == (672, 960, 3)
    assert cv2.absdiff(pictures[0], pictures[-1])[100:440, 620:].mean() > 5  # the robot has moved


@pytest.mark.parametrize(
    "arguments, named",
    [
        (["train_teleop_bc"], "collect_teleop.py"),
        (["teleop_bc_play"], "train_teleop_bc.py"),
        (["hand_mirror", "--calibration", "gone.json"], "--calibrate"),
        (["hand_mirror", "--slew", "0"], "--slew"),
        (["hand_mirror", "--slew", "nan"], "--slew"),
        (["hand_mirror", "--slew", "5"], "--slew"),
        (["hand_mirror", "--slew", "0.05", "--slew", "1"], "twice"),
        (["hand_mirror", "--log", "a.npz", "--log=b.npz"], "twice"),
        (["collect_teleop", *RECORDING, "--teach", "fist@258-277", "open@277-290"], "two ranges"),
        (["hand_mirror", "--sim", "--no-robot"], "--sim"),
        (["hand_mirror", "--source", "57"], "amera 57"),
        (["hand_mirror", "--source", "junk.mp4"], "junk.mp4"),
        (["hand_mirror", "--source", "junk.npz"], "junk.npz"),
        (["hand_mirror", "--source", "."], "no photos"),
        (["hand_mirror", "--source", "demos.npz"], "wrong kind"),
        (["hand_mirror", *RECORDING, "--log", "demos.npz"], "not a log"),
        (["hand_mirror", *RECORDING, "--log", "junk.mp4/log.npz"], "cannot write"),
        (["hand_mirror", "--source", "junk.mp4", "--record", "junk.mp4"], "overwrite"),
        (["collect_teleop", *RECORDING, "--out", "junk.npz"], "junk.npz"),
        (["collect_teleop", *RECORDING, "--teach"], "which frames"),
        (["collect_teleop", *RECORDING, "--teach", "wave"], "pinch_index"),
        (["train_teleop_bc", "--data", bundled.RECORDING], "wrong kind"),
        (["train_teleop_bc", "--data", "demos.npz", "--out", "demos.npz"], ".pt"),
        (["teleop_bc_play", "--policy", "demos.npz"], "not a policy"),
    ],
)
def test_a_mistake_gets_one_message_and_overwrites_nothing(trained, arguments, named):
    content = (trained / DEMOS_PATH).read_bytes()
    before = {"junk.mp4": content[:999], "junk.npz": content[:999], "demos.npz": content}
    for name, data in before.items():
        Path(name).write_bytes(data)
    assert named in refusal(*arguments)
    assert {name: Path(name).read_bytes() for name in before} == before


@pytest.mark.parametrize("display", [None, ":987"])
def test_with_no_screen_it_carries_on(monkeypatch, display):
    if display:
        monkeypatch.setenv("DISPLAY", display)
        monkeypatch.setenv("SDL_VIDEODRIVER", "x11")
    result = run("collect_teleop", "--source", bundled.RECORDING)
    assert result.returncode == 0 and "without a window" in result.stdout


def imported_by(script, *arguments):
    words = [sys.executable, "-X", "importtime", ROOT / f"{script}.py", *arguments]
    lines = subprocess.run(words, capture_output=True, text=True, check=True).stderr.splitlines()
    return {line.rpartition("|")[2].strip() for line in lines}


@pytest.mark.parametrize("script", sorted(STAGES))
def test_help_imports_nothing_heavy(script):
    assert imported_by(script, "--help") & (HEAVY | {"argparse"}) == {"argparse"}


@pytest.mark.parametrize("script", ["hand_mirror", "collect_teleop"])
def test_stages_0_and_1_need_no_torch(script):
    teach = ["--teach", "pinch_index@313-330"] * (script == "collect_teleop")
    assert imported_by(script, *RECORDING, "--no-robot", *teach) & {"torch", "cv2"} == {"cv2"}


def test_the_default_tracker_needs_no_mediapipe(footage):
    flags = ("--headless", "--no-robot", "--source", footage / "left_hands.jpg")
    assert imported_by("hand_mirror", *flags) & HEAVY == {"cv2", "ai_edge_litert"}


@pytest.mark.parametrize("script", sorted(STAGES))
def test_version(script):
    assert run_ok(script, "--version") == f"aero-teleop {config.VERSION}\n"


def test_a_list_flag_given_twice_keeps_both():
    flags = ("--teach", "pinch_index@313-330", "--teach", "pinch_middle@362-378")
    run_ok("collect_teleop", *RECORDING, *flags)
    assert set(np.load(DEMOS_PATH)["pose"]) == {"pinch_index", "pinch_middle"}


def test_a_range_past_the_end_records_nothing():
    flags = ("--teach", "pinch_index@313-330", "fist@607-700")
    assert "frames 0 to 620" in refusal("collect_teleop", *RECORDING, *flags)
    assert not len(np.load(DEMOS_PATH)["obs"])


@pytest.mark.parametrize(
    "arguments",
    [
        ["teleop_bc_play", "--sim"],
        ["teleop_bc_play", "--no-robot"],
        ["hand_mirror", "--sim"],
        ["hand_mirror", "--home", "--port", "PORT"],
        ["hand_mirror", "--check", "--port", "PORT"],
    ],
)
def test_next_never_drives_a_real_hand_from_a_file(trained, hand, world, arguments):
    for name in POLICY_PATH, CALIBRATION_PATH:
        shutil.copy(trained / name, ".")
    hand.firmware.homing_s = 0.1
    arguments = [hand.port if word == "PORT" else word for word in arguments]
    output = run_ok(*arguments, "--headless", "--source", held(world, OPEN, 0.3))
    suggestion = output.partition("Next: ")[2]
    only_collects = "collect_teleop" in suggestion and "--port" not in suggestion
    assert suggestion and (only_collects or "held.npz" not in suggestion)
