"""Operator(source=ITERABLE), and the programs in examples/."""

import itertools
import os
import subprocess
import sys
import threading
import time

import cv2
import numpy as np
import pytest

from config import POLICY_PATH
from rig.api import Hand, Operator, UserError
from rig.vision.video import Video
from tests.support import FIST, OPEN, ROOT, wait_for


def samples_of(source, **options):
    with Operator(source, **options) as operator:
        return list(operator)


@pytest.mark.parametrize("kind", [list, np.array, lambda world: world.tolist()])
def test_landmarks_give_what_their_file_gives(world, trained, kind):
    policy = trained / POLICY_PATH
    np.savez("a.npz", world=world)
    ours, filed = (samples_of(s, policy=policy) for s in (kind(world), "a.npz"))
    for name in "t", "followed", "channels":
        one, other = (np.array([getattr(s, name) for s in run], float) for run in (ours, filed))
        assert one == pytest.approx(other, abs=1e-4)
    assert ours[320].pose == "pinch_index"


def test_a_left_hand_gaps_and_glitches_from_a_buffer_that_is_reused(world):
    def glove(buffer=np.zeros((21, 3))):  # noqa: B008
        yield None
        for scale in 1, np.nan, 0, 0.1, 1:
            buffer[:] = scale * world[FIST] * (-1, 1, 1)
            yield buffer

    samples = [
        sample for sample in samples_of(glove(), hand="left") if "stop" not in sample.problem
    ]
    assert [sample.followed for sample in samples] == [False, True, False, False, False, True]
    assert samples[1].side == "left" and samples[1].joints[3:].min() > 65


def test_pictures_give_what_their_video_gives(footage):
    clip = footage / "clips" / "idle_other_hand.mp4"
    flipped_twice = [frame.image[..., ::-1].copy()[..., ::-1] for frame in Video(clip)]
    ours, filed = (samples_of(source, hand="right") for source in (flipped_twice, clip))
    assert [s.followed for s in ours] == [s.followed for s in filed] and ours[35].followed
    assert ours[35].target == pytest.approx(filed[35].target) and ours[35].wrist.shape == (4, 4)


def test_a_live_source_keeps_the_clocks_time(world):
    def slow():
        for _ in range(4):
            time.sleep(0.1)
            yield world[OPEN]

    assert samples_of(slow())[-1].t >= 0.29


def test_a_stall_freezes_the_hand_until_the_source_goes_on_and_stop_ends_it(hand, world):
    goes_on = threading.Event()

    def stalling():
        for _ in range(2):
            yield from [world[FIST]] * 3
            goes_on.wait()
            goes_on.clear()

    with Hand(hand.port, slew=0.004) as robot, Operator(stalling()) as operator:
        followed = []
        for sample in operator:
            state = robot.send(sample.joints if sample.followed else None)
            followed.append(sample.followed)
            if not sample.followed and followed.count(True) in (3, 6):
                wait_for(lambda: robot.read().state == "holding")
                assert "stopped" in sample.problem and state.sent[3] < 30
                (goes_on.set if followed.count(True) == 3 else operator.stop)()
    goes_on.set()
    assert followed.count(True) == 6


def test_an_error_gives_one_frame_with_no_hand_and_then_reaches_the_program(world):
    seen = []
    with (
        Operator(world[FIST] * (1 // n) for n in (1, 0)) as operator,
        pytest.raises(ZeroDivisionError),
    ):
        for sample in operator:
            seen.append(sample)
    assert any(sample.followed for sample in seen) and "failed" in seen[-1].problem


@pytest.mark.parametrize(
    "spoil, named",
    [
        (lambda hand: 1000 * hand, "millimetres"),
        (lambda hand: 100 * hand, "centimetres"),
        (lambda hand: 2 * (hand - hand[0]) + (0.5, 0.7, 0), "hand_world_landmarks"),
        (lambda hand: hand.ravel(), r"shape \(63,\)"),
        (lambda hand: hand[:, :2], r"shape \(21, 2\)"),
        (lambda hand: (True, hand), "gave tuple"),
        (lambda _: "frame.png", "gave str"),
        (lambda _: np.zeros((48, 64), np.uint8), r"shape \(48, 64\)"),
        (lambda _: np.zeros((48, 64, 4), np.uint8), r"shape \(48, 64, 4\)"),
        (lambda _: np.zeros((48, 64, 3)), "gave float64"),
    ],
)
def test_a_wrong_item_is_named(world, spoil, named):
    with pytest.raises(UserError, match=named):
        samples_of([spoil(world[OPEN])])


def test_landmarks_cannot_be_of_both_hands(world):
    with pytest.raises(UserError, match="one hand"):
        samples_of(world, hand="both")


def index_angles(example, *arguments):
    words = [sys.executable, ROOT / "examples" / example, *arguments]
    lines = subprocess.check_output(words, text=True, env=os.environ | {"PYTHONPATH": str(ROOT)})
    return [float(line[1:].split()[3]) for line in lines.splitlines() if line.startswith("[")]


def test_the_example_of_a_tracker():
    angles = index_angles("own_tracker.py")
    assert len(angles) == 70 and max(angles) > 60 > angles[-1]


def test_the_example_of_a_camera(curls):
    (frame,) = itertools.islice(Video(curls), FIST, FIST + 1)
    video = cv2.VideoWriter("fist.avi", cv2.VideoWriter.fourcc(*"MJPG"), 30, (640, 360))
    for _ in range(200):
        video.write(cv2.resize(frame.image, (640, 360)))
    video.release()
    angles = index_angles("own_camera.py", "fist.avi")
    assert len(angles) > 190 and angles[-1] > angles[0] + 10
