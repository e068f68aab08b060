"""The real tracker on real footage, and the choice of hand."""

import shutil
import subprocess
from pathlib import Path

import cv2
import numpy as np
import pytest

import landmarks
import mapping
from rig.vision import tracker_litert
from rig.vision.detection import Detection
from rig.vision.frame import Frame
from rig.vision.model import load_networks
from rig.vision.operator_hand import OperatorHand
from rig.vision.pruning import pruned
from rig.vision.setup import open_tracker
from rig.vision.video import Video
from tests.support import BUNDLED, FIST, OPEN, mirrored, refusal, run, run_ok


@pytest.mark.parametrize("name", ["curls_and_pinches", "desk_above", "desk_side", "still_palm"])
def test_we_agree_with_stock_mediapipe(footage, name):
    from rig.vision.tracker_mediapipe import MediaPipeTracker

    path, stock = footage / "clips" / f"{name}.mp4", MediaPipeTracker(load_networks(), hands=1)
    hands = [stock.search(frame.image) for frame in Video(path)]
    stock.close()
    theirs = np.array([seen[0].world if seen else np.full((21, 3), np.nan) for seen in hands])
    ours = mirrored(path)["world"]
    assert np.nanmean(np.linalg.norm(ours - theirs, axis=-1)) < 0.001
    assert np.isnan(ours).sum() <= np.isnan(theirs).sum()


def test_pruning_shrinks_the_network_and_keeps_its_outputs(curls, monkeypatch):
    networks, image = load_networks(), next(iter(Video(curls))).image
    assert len(pruned(networks.hand)) < 0.7 * len(networks.hand)
    (small,) = tracker_litert.LiteRTTracker(networks).search(image)
    monkeypatch.setattr(tracker_litert, "pruned", lambda network: network)
    (whole,) = tracker_litert.LiteRTTracker(networks).search(image)
    assert small.world == pytest.approx(whole.world, abs=1e-5)


@pytest.mark.parametrize("flags", [["--hand", "right"], [], ["--tracker", "mediapipe"]])
def test_the_raised_hand_is_followed_and_the_hanging_one_never(footage, flags):
    log = mirrored(footage / "clips" / "idle_other_hand.mp4", *flags)
    assert log["followed"][27:50].all() and not log["followed"][:18].any()
    assert set(log["side"][log["followed"]]) == {"right"}
    assert not log["followed"][60:].any()


def test_calibration_remembers_the_side_and_the_other_is_named(footage, world):
    np.savez("left.npz", world=world * (-1, 1, 1), side="left")
    run_ok("hand_mirror", "--headless", "--calibrate", "--source", "left.npz")
    log = mirrored(footage / "clips" / "idle_other_hand.mp4")
    assert np.isfinite(log["world"]).all() and set(log["side"]) == {"left"}
    palm = footage / "clips" / "still_palm.mp4"
    assert "--hand right" in refusal("collect_teleop", "--headless", "--source", palm)


class ScriptedTracker:
    def __init__(self, world):
        self.world, self.rightness, self.present = world, 0.99, True

    def search(self, image):
        pixels = self.world[:, :2] * 2000 + 240
        return [Detection(self.world, pixels, self.rightness)] if self.present else []

    def follow(self, image, previous):
        return next(iter(self.search(image)), None)


def test_one_wrong_label_flips_nothing_and_a_second_hand_never_takes_over(world, obs):
    tracker, frame = ScriptedTracker(world[OPEN]), Frame(0, np.zeros((480, 640, 3), np.uint8))
    hand = OperatorHand(tracker, None)
    for number in range(30):
        tracker.rightness = 0.0 if number in (1, 4, 20, 21) else 0.99
        assert hand.see(frame).obs == pytest.approx(obs[OPEN])
    tracker.present = False
    assert hand.see(frame).problem
    tracker.present, tracker.rightness = True, 0.01
    assert all(hand.see(frame).obs is None for _ in range(100))


def test_a_wrong_label_in_a_landmark_file_flips_nothing(world):
    np.savez("a.npz", world=world[:30], side=["right"] * 5 + ["left"] + ["right"] * 24)
    assert mirrored("a.npz")["followed"].all()


@pytest.mark.parametrize("calibrated", [False, True])
def test_an_edge_on_hand_does_not_curl_and_a_fast_fist_is_not_delayed(curls, trained, calibrated):
    log = mirrored(curls, *(["--calibration", trained / "calibration.json"] if calibrated else []))
    assert log["smoothed"][500:601, 3:].max() < 0.25
    for start in 245, 600:
        closed = [(log[name][start:, 3:] > 0.5).argmax(axis=0) for name in ("target", "smoothed")]
        assert (closed[0] == closed[1]).all()


@pytest.mark.parametrize(
    "name, options",
    [
        ("selfie.MP4", ["-vf", "hflip"]),
        ("느린 영상.mkv", ["-r", "6"]),
        ("fast.AVI", ["-r", "120", "-q:v", "3"]),
        ("variable.mp4", ["-vf", "select='lt(n,12)+not(mod(n,3))'", "-fps_mode", "vfr"]),
        ("portrait.MOV", ["-vf", "transpose=1"]),
    ],
)
def test_odd_videos_work(curls, ffmpeg, name, options):
    def convert(*arguments):
        subprocess.run([ffmpeg, "-v", "error", "-y", *map(str, arguments)], check=True)

    convert("-ss", 8, "-t", 2, "-i", curls, *options, name)
    if name.startswith("portrait"):
        convert("-i", name, "-c", "copy", "-metadata:s:v", "rotate=90", "turned.MOV")
        name = "turned.MOV"
        assert next(iter(Video(Path(name)))).image.shape == (720, 1280, 3)
    log = mirrored(name)
    assert log["followed"].mean() > 0.9 and 1.6 < log["t"][-1] < 2.3
    fist, open_again = log["smoothed"][np.searchsorted(log["t"], [1.0, 1.8]), 3:]
    assert fist.min() > 0.8 and open_again.max() < 0.25


def test_a_video_that_is_cut_short_is_refused_and_nothing_is_kept(curls, ffmpeg):
    remux = [
        ffmpeg,
        "-v",
        "error",
        "-i",
        curls,
        "-c",
        "copy",
        "-movflags",
        "faststart",
        "whole.mp4",
    ]
    subprocess.run(remux, check=True)
    Path("cut.mp4").write_bytes(Path("whole.mp4").read_bytes()[: curls.stat().st_size // 3])
    flags = ("--headless", "--source", "cut.mp4", "--log", "log.npz", "--record", "view.mp4")
    assert "cut short" in refusal("collect_teleop", *flags)
    assert not Path("log.npz").exists() and not list(Path().glob("*view*"))
    assert not any(len(np.load(path)["obs"]) for path in Path("data").glob("*.npz"))


def test_photos_of_strangers_and_of_left_hands(footage):
    log = mirrored(footage / "digits" / "2")
    assert log["followed"].mean() > 0.9
    assert ((log["target"][log["followed"], 3:] > 0.5) == [0, 0, 1, 1]).mean() > 0.96
    Path("왼손 사진").mkdir()
    shutil.copy(footage / "left_hands.jpg", "왼손 사진/A.JPG")
    assert mirrored("왼손 사진")["side"].tolist() == ["left"]


@pytest.mark.parametrize("tracker", ["litert", "mediapipe"])
def test_the_terminal_stays_free_of_native_chatter(footage, tracker):
    source = footage / "clips" / "idle_other_hand.mp4"
    load_networks()
    result = run("hand_mirror", "--no-robot", "--source", source, "--tracker", tracker)
    assert result.returncode == 0 and result.stderr == ""


def test_the_bundled_recording_is_what_the_tracker_measures(curls, obs):
    capture = cv2.VideoCapture(str(curls))
    capture.set(cv2.CAP_PROP_POS_FRAMES, FIST)
    tracker, image = open_tracker("litert", None), capture.read()[1]
    settled = tracker.follow(image, tracker.search(image)[0])
    seen = mapping.expert(landmarks.extract_features(settled.world), BUNDLED)
    assert seen == pytest.approx(mapping.expert(obs[FIST], BUNDLED), abs=0.15)
