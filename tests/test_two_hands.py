import os
from pathlib import Path

import cv2
import numpy as np
import pytest

from config import DEMOS_PATH
from rig.api import Operator
from rig.vision.frame import Frame
from rig.vision.operator_hand import OperatorHands
from rig.vision.setup import open_tracker
from tests.support import (
    FIST,
    OPEN,
    WatchedHand,
    command,
    mirrored,
    pseudo_terminal,
    refusal,
    run_ok,
    started,
    wait_for,
)

MIRROR = (-1, 1, 1)


@pytest.fixture
def hands():
    with WatchedHand() as left, WatchedHand() as right:
        yield left, right


def two_hands(left, right, name="two.npz"):
    """A landmark file, from a right hand's frames for each."""
    world = np.stack([left * MIRROR, right], axis=1).reshape(-1, 21, 3)
    np.savez(
        name, world=world, t=np.arange(len(world)) // 2 / 30, side=["left", "right"] * len(left)
    )
    return name


def driving(hands, source, *flags):
    ports = [hand.port for hand in hands]
    return (
        "hand_mirror",
        "--headless",
        "--hand",
        "both",
        "--source",
        source,
        "--port",
        *ports,
        *flags,
    )


@pytest.mark.parametrize("clip", ["apart", "touching"])
def test_each_hand_keeps_its_side_in_real_clips(footage, clip):
    with Operator(footage / "clips" / f"two_hands_{clip}.mp4", "both") as operator:
        frames = list(operator.frames())
    assert all([sample.side for sample in frame] == ["left", "right"] for frame in frames)
    pairs = [frame for frame in frames if all(sample.followed for sample in frame)]
    assert len(pairs) > 0.35 * len(frames)
    # This person faces the camera and never crosses their wrists.
    assert all(left.pixels[0, 0] > right.pixels[0, 0] + 10 for left, right in pairs)


@pytest.mark.parametrize("frames_to_cross, drop", [(60, 0), (24, 0), (60, 70)])
def test_hands_that_cross_are_never_swapped(curls, frames_to_cross, drop):
    """An open right hand passes in front of a left one whose middle finger is curled."""
    video, cuts = cv2.VideoCapture(str(curls)), []
    tracker = open_tracker("litert", None, stills=True)
    for number in 114, OPEN:
        video.set(cv2.CAP_PROP_POS_FRAMES, number)
        image = cv2.resize(video.read()[1], (640, 360))
        pixels = tracker.search(image)[0].pixels.astype(np.int32)
        mask = cv2.fillConvexPoly(np.zeros((360, 640), np.uint8), cv2.convexHull(pixels), 1)
        mask, middle = cv2.dilate(mask, np.ones((31, 31))), 320 - int(pixels[:, 0].mean())
        cuts.append([np.roll(picture, middle, axis=1) for picture in (image, mask)])
    cuts[0] = [picture[:, ::-1] for picture in cuts[0]]
    hands = OperatorHands(open_tracker("litert", None), ("left", "right"))
    shifts = np.r_[[180] * 8, np.linspace(180, -180, frames_to_cross), [-180] * 20].astype(int)
    guessed = 0
    for number, shift in enumerate(shifts):
        canvas = np.full((360, 640, 3), 120, np.uint8)
        for (image, mask), move in zip(cuts, [(drop, shift), (0, -shift)], strict=True):
            where = np.roll(mask, move, (0, 1)) > 0
            canvas[where] = np.roll(image, move, (0, 1))[where]
        seen = hands.see(frame := Frame(number / 30, canvas))
        hands.search(frame)
        left, right = seen
        if not left.problem:
            assert abs(left.pixels[:, 0].mean() - 320 - shift) < 30
            guessed += left.obs[12 * 3 + 1] > 1.3  # its middle finger, as it goes behind the other
        if not right.problem:
            assert abs(right.pixels[:, 0].mean() - 320 + shift) < 30 and right.obs[12 * 3 + 1] > 1.3
    assert guessed <= 4 and not left.problem and not right.problem


def test_each_robot_follows_its_hand_and_losing_one_freezes_only_that_one(hands, world):
    def only_the_right_went_on():
        left, right = (hand.positions()[-1, 3] for hand in hands)
        return 3 < left < 40 and right > left + 10

    left = world[[FIST] * 90]
    left[25:] = np.nan
    source = two_hands(left, world[[FIST] * 90])
    run_ok(*driving(hands, source, "--slew", 0.01, "--log", "log.npz"))
    assert only_the_right_went_on()
    log = np.load("log.npz")
    assert (log["side"].reshape(-1, 2) == ["left", "right"]).all() and Path("log.png").exists()
    assert log["state"][-2:].tolist() == ["holding", "following"]

    for hand in hands:
        hand.frames.clear()
    ports = [hand.port for hand in hands]
    run_ok("teleop_bc_play", "--headless", "--replay", "log.npz", "--port", *ports)
    assert only_the_right_went_on()
    assert all(hand.released() for hand in hands)


def test_a_fault_says_which_and_one_key_releases_both_before_it_rearms_either(hands, world):
    left, right = hands
    keyboard, terminal = pseudo_terminal()
    source = two_hands(world[[FIST] * 3000], world[[FIST] * 3000])
    with started(command(*driving(hands, source)), stdin=terminal) as process:
        wait_for(lambda: left.clenched() and right.clenched())
        left.firmware.servos[3].jammed = True
        assert process.stderr.readline().startswith("Left robot")
        wait_for(left.released)
        left.firmware.servos[3].jammed = False
        assert left.stays_released() and right.clenched()
        os.write(keyboard, b" ")
        wait_for(right.released)
        assert right.stays_released() and left.released()
        os.write(keyboard, b" ")
        wait_for(lambda: left.clenched() and right.clenched())


def test_two_twins(world):
    source = two_hands(world[[FIST] * 45], world[[OPEN] * 45])
    flags = "--sim", "--hand", "both", "--log", "log.npz", "--record", "view.mp4"
    run_ok("hand_mirror", "--headless", "--source", source, *flags)
    assert (np.load("log.npz")["joints"][-2:, 3] > 40).tolist() == [True, False]


def test_collecting_records_both_and_either_alone_can_be_read_back(world):
    source = two_hands(world[[FIST] * 40], world[[OPEN] * 40])
    run_ok("collect_teleop", "--headless", "--hand", "both", "--source", source)
    assert (np.load(DEMOS_PATH)["actions"][:, 3] > 0.5).tolist() == [True, False] * 40
    assert np.load(DEMOS_PATH)["side"].tolist() == ["left", "right"] * 40
    for side, is_fist in ("left", True), ("right", False):
        assert (mirrored(source, "--hand", side)["target"][:, 3] > 0.5).tolist() == [is_fist] * 40


def test_any_hand_of_a_log_of_two_keeps_to_one_until_it_is_lost(world):
    left, right = world[[FIST] * 60], world[[OPEN] * 60]
    left[20:40] = right[:10] = right[50:] = np.nan
    sides = mirrored(two_hands(left, right), "--hand", "any")["side"]
    assert sides.tolist() == ["left"] * 20 + ["right"] * 30 + ["left"] * 10


@pytest.mark.parametrize(
    "flags, message",
    [
        (["--hand", "both"], "LEFT RIGHT"),
        (["--hand", "both", "--port", "a", "a"], "LEFT RIGHT"),
        (["--port", "a", "b"], "--hand both"),
        (["--hand", "both", "--port", "a", "b"], "The left robot: There is no port a"),
    ],
)
def test_ports_that_do_not_fit_are_refused(world, flags, message):
    source = two_hands(world[:5], world[:5])
    assert message in refusal("hand_mirror", "--headless", "--source", source, *flags)
