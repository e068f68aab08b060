"""The real tracker on real footage, and the choice of hand."""

import itertools
import shutil
import subprocess
from dataclasses import replace
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import pytest

import landmarks
import mapping
from rig.api import Operator, VisionSettings
from rig.policy import Policy
from rig.vision import visibility
from rig.vision.detection import Detection
from rig.vision.frame import Frame
from rig.vision.model import load_networks
from rig.vision.operator_hand import OperatorHands
from rig.vision.photos import read_photo
from rig.vision.setup import open_tracker
from rig.vision.video import Video
from tests.support import BUNDLED, FIST, OPEN, ROOT, mirrored, refusal, run, run_ok


@pytest.fixture(scope="module")
def tracked(log_of):
    return dict(np.load(log_of("clips/curls_and_pinches.mp4")))


def commands(log):
    log = np.load(log)
    return np.where(log["followed"][:, None], log["smoothed"], np.nan)


def test_our_landmarks_keep_the_meaning_of_stock_ones_on_a_palm(tracked, world, obs):
    ours = tracked["world"][:491]
    assert np.linalg.norm(ours - world[:491], axis=-1).mean() < 0.012
    stored = Policy.load(ROOT / "tests/stored/v1/teleop_policy.pt")
    for controller in stored, partial(mapping.expert, calibration=stored.calibration):
        assert (
            abs(controller(landmarks.extract_features(ours)) - controller(obs[:491])).mean() < 0.06
        )


def test_the_stock_tracker_gives_the_bundled_recording(curls, world):
    with Operator(curls, vision=VisionSettings(tracker="mediapipe")) as operator:
        stock = np.array([sample.world for sample in itertools.islice(operator, 40)])
    assert np.linalg.norm(stock - world[:40], axis=-1).mean() < 0.001


def test_two_cameras_give_the_same_command(log_of):
    above, side = (commands(log_of(f"clips/desk_{name}.mp4")) for name in ("above", "side"))
    assert np.nanmean(abs(above - side)) < 0.105 and np.isfinite(above + side).mean() > 0.8


def test_a_flat_hand_from_behind_is_open(log_of):
    assert (commands(log_of("from_behind/paper"))[:, 3:] < 0.5).all(axis=1).mean() > 0.95


def test_a_left_hand_is_read_as_the_mirror_image_of_a_right_one(every_fifth):
    tracker = open_tracker("litert", None, stills=True)
    for _, frame in every_fifth[::12]:
        (found,) = tracker.search(frame.image)
        other = replace(found, pixels=found.pixels * (-1, 1) + (1279, 0))
        right = tracker.follow(frame.image, found, "right")
        left = tracker.follow(cv2.flip(frame.image, 1), other, "left")
        assert left.world == pytest.approx(right.world * landmarks.MIRROR, abs=0.002)
        assert (left.side, right.side) == ("left", "right")


def test_a_covered_finger_is_doubted_more(footage):
    tracker, ratios = open_tracker("litert", None, stills=True), []
    for path in sorted(footage.glob("digits/5/*"))[-8:]:
        (hand,) = tracker.search(image := read_photo(path))
        for finger, chain in enumerate(landmarks.CHAINS[1:], 1):
            ends = hand.pixels[chain[[1, 4]]].astype(int).tolist()
            covered = cv2.line(image.copy(), *ends, (96, 32, 32), int(0.1 * hand.size))
            ratios.append(tracker.follow(covered, hand, "right").doubt[finger] / hand.doubt[finger])
    assert np.mean(ratios) > 1.1


@pytest.mark.parametrize("name", ["idle_other_hand", "two_hands_apart"])
def test_clothes_are_not_followed_once_the_hand_has_gone(footage, name):
    body = next(iter(Video(footage / "clips" / f"{name}.mp4"))).image[:350]
    hand = cv2.resize(cv2.imread(str(min(footage.glob("digits/5/*")))), (80, 80))
    for top, left in itertools.product((170, 250), (220, 280, 340)):
        before = body.copy()
        before[top : top + 80, left : left + 80] = hand
        with Operator([before] * 15 + [body] * 10, "right") as operator:
            followed = [sample.followed for sample in operator]
        assert followed[14] and not any(followed[15:])


@pytest.fixture(scope="module")
def every_fifth(curls):
    return list(itertools.islice(enumerate(Video(curls)), 0, 490, 5))


def noisy(gain, deviation):
    noise = np.random.default_rng(0).normal(0, deviation, (720, 1280, 3)).astype(np.float32)
    return lambda image: cv2.addWeighted(image, gain, noise, 1, 0, dtype=cv2.CV_8U)


@pytest.mark.parametrize(
    "spoil, advice",
    [
        (lambda image: image[281:], visibility.OUT_OF_VIEW),
        (lambda image: image[:, 730:], visibility.OUT_OF_VIEW),
        (lambda image: image[:, :790], visibility.OUT_OF_VIEW),
        (lambda image: image[:300], visibility.OUT_OF_VIEW),
        (noisy(0.2, 12), visibility.TOO_DARK),
        (noisy(0.1, 1), ""),
    ],
    ids=["top", "left", "right", "bottom", "dark and noisy", "only dark"],
)
def test_no_command_comes_from_what_cannot_be_seen(every_fifth, tracked, spoil, advice):
    hand, wrong, problems = OperatorHands(open_tracker("litert", None), ["right"]), [], []
    for number, frame in every_fifth:
        (seen,) = hand.see(
            Frame(frame.t, np.ascontiguousarray(spoil(frame.image)) if number else frame.image),
        )
        error = (
            0
            if seen.problem
            else abs(mapping.expert(seen.obs, BUNDLED) - tracked["target"][number])[3:].max()
        )
        wrong.append(error > 0.4)
        problems.append(seen.problem)
    assert np.mean(wrong) <= 0.02 and problems.count(advice) > 10


def test_a_small_hand_that_is_waved_about_keeps_its_commands(curls, tracked):
    hand, errors = OperatorHands(open_tracker("litert", None), ["right"]), []
    for number, frame in itertools.islice(enumerate(Video(curls)), 0, 490, 3):
        small = cv2.resize(frame.image, (256, 144), interpolation=cv2.INTER_AREA)
        exposure = number / 10 + np.linspace(-0.09, 0.09, 5)
        shifts = [np.float32([[1, 0, 40 + 30 * np.sin(t)], [0, 1, 0]]) for t in exposure]
        shots = [
            cv2.warpAffine(small, m, (336, 144), borderMode=cv2.BORDER_REPLICATE) for m in shifts
        ]
        (seen,) = hand.see(Frame(number / 90, np.mean(shots, axis=0).astype(np.uint8)))
        if not seen.problem:
            errors.append(abs(mapping.expert(seen.obs, BUNDLED) - tracked["target"][number]).mean())
    assert len(errors) > 140 and np.mean(errors) < 0.055


@pytest.mark.parametrize("name", ["curls_and_pinches", "desk_above", "desk_side"])
def test_a_right_hand_is_never_followed_as_the_left(footage, name):
    with Operator(footage / "clips" / f"{name}.mp4", "left") as operator:
        assert not any(sample.followed for sample in itertools.islice(operator, 60))


def test_one_false_detection_is_never_followed(world):
    tracker, image = ScriptedTracker(world[OPEN]), np.full((480, 640, 3), 99, np.uint8)
    hand = OperatorHands(tracker, ["right"])
    for number in range(90):
        tracker.present = number % 9 == 0
        assert hand.see(Frame(number / 30, image))[0].problem
    np.savez("a.npz", world=np.insert(np.full((9, 21, 3), np.nan), 4, world[FIST], axis=0))
    assert not mirrored("a.npz")["followed"].any()


def test_a_log_replays_only_what_was_followed(footage):
    first = mirrored(footage / "clips" / "idle_other_hand.mp4")
    again = mirrored(shutil.copy("log.npz", "first.npz"))
    assert (again["followed"] == first["followed"]).all()
    assert again["smoothed"] == pytest.approx(first["smoothed"], abs=1e-4, nan_ok=True)


@pytest.mark.parametrize("flags", [["--hand", "right"], [], ["--tracker", "mediapipe"]])
def test_the_raised_hand_is_followed_and_the_hanging_one_never(footage, flags):
    log = mirrored(footage / "clips" / "idle_other_hand.mp4", *flags)
    assert log["followed"][27:50].all() and not log["followed"][:15].any()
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

    def search(self, image, known=()):
        pixels = self.world[:, :2] * 1000 + 240
        return [Detection(self.world, pixels, self.rightness)] if self.present else []

    def look_at(self, image, near):
        return next(iter(self.search(image)), None)

    def follow(self, image, previous, side):
        return self.look_at(image, previous)


def test_one_wrong_label_flips_nothing_and_a_second_hand_never_takes_over(world, obs):
    tracker, frame = ScriptedTracker(world[OPEN]), Frame(0, np.full((480, 640, 3), 99, np.uint8))
    hand = OperatorHands(tracker, [None])
    for number in range(30):
        tracker.rightness = 0.0 if number in (2, 5, 20, 21) else 0.99
        assert hand.see(replace(frame, t=number / 30))[0].obs == pytest.approx(obs[OPEN])
    tracker.present, frame = False, replace(frame, t=1)
    assert hand.see(frame)[0].problem
    tracker.present, tracker.rightness = True, 0.01
    assert all(hand.see(replace(frame, t=1 + n / 30))[0].world is None for n in range(100))


def test_a_wrong_label_in_a_landmark_file_flips_nothing(world):
    np.savez("a.npz", world=world[:30], side=["right"] * 5 + ["left"] + ["right"] * 24)
    assert mirrored("a.npz")["followed"].all()


@pytest.mark.parametrize("calibrated", [False, True])
def test_an_edge_on_hand_does_not_curl_and_a_fast_fist_is_not_delayed(log_of, trained, calibrated):
    flags = ["--calibration", trained / "calibration.json"] * calibrated
    log = mirrored(log_of("clips/curls_and_pinches.mp4"), *flags)
    assert log["smoothed"][500:601, 3:].max() < 0.25
    for start in 245, 600:
        closed = [(log[name][start:, 3:] > 0.5).argmax(axis=0) for name in ("target", "smoothed")]
        assert (closed[1] - closed[0] <= 1).all()


@pytest.fixture(scope="module")
def turning(curls):
    return list(itertools.islice(Video(curls), 480, 560))


@pytest.mark.parametrize("tilt, gain, step", [(0, 1, 1), (20, 1, 1), (-20, 1, 2), (0, 0.5, 2)])
def test_an_edge_on_hand_is_followed_and_stays_open(turning, tilt, gain, step):
    hand, curled = OperatorHands(open_tracker("litert", None), ["right"]), []
    turn = cv2.getRotationMatrix2D((640, 360), tilt, 0.8 if tilt else 1)
    for frame in turning[::step]:
        image = cv2.warpAffine(frame.image, turn, (1280, 720), borderMode=cv2.BORDER_REPLICATE)
        (seen,) = hand.see(Frame(frame.t, cv2.convertScaleAbs(image, alpha=gain)))
        if not seen.problem:
            curled.append(mapping.expert(seen.obs, BUNDLED)[3:].max())
    assert len(curled) >= 72 / step and max(curled) < 0.3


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

    convert("-ss", 8, "-t", 2, "-i", curls, "-preset", "ultrafast", *options, name)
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


def test_photos_of_strangers_and_of_left_hands(footage, log_of):
    log = np.load(log_of("digits/2"))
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
