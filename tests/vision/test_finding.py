"""Finding the operator's hand, and nobody else's."""

import itertools
from dataclasses import replace

import cv2
import numpy as np
import pytest

from rig.api import Operator
from rig.vision.detection import Detection
from rig.vision.frame import Frame
from rig.vision.operator_hand import NOT_OFFERED, OperatorHands
from rig.vision.video import Video
from tests.support import FIST, OPEN

PICTURE, PX_PER_M = np.full((2000, 3000, 3), 99, np.uint8), 1000


class Room:
    """Stands in for the tracker: it sees whichever hands are put in it."""

    def __init__(self, world):
        self.world, self.hands, self.frames = world, [], itertools.count()
        self.operator = OperatorHands(self, ["right"])

    def hand(self, x=0.0, y=0.0, size=1.0, pose=OPEN):
        """`x` and `y` are metres from the middle."""
        world = self.world[pose]
        return Detection(world, (size * world[:, :2] + (x, y)) * PX_PER_M + (1500, 1000), 0.99)

    def search(self, image, known=()):
        return self.hands

    def look_at(self, image, near):
        return next((hand for hand in self.hands if near.distance_to(hand) < 0.3), None)

    def follow(self, image, previous, side):
        return self.look_at(image, previous)

    def show(self, seconds, *hands):
        """For each frame: the number of the hand that is followed, or else the advice."""
        self.hands, results = list(hands), []
        for number in itertools.islice(self.frames, round(30 * seconds)):
            (seen,) = self.operator.see(frame := Frame(number / 30, PICTURE))
            self.operator.search(frame)
            results.append(seen.problem or [h.pixels is seen.pixels for h in hands].index(True))
        return results


@pytest.fixture
def room(world):
    room = Room(world)
    assert room.show(1, room.hand())[-1] == 0
    return room


@pytest.mark.parametrize("other", [{"x": 0.4}, {"x": -0.6, "y": 0.2}, {"y": -0.4, "size": 0.5}])
@pytest.mark.parametrize("pose, hidden_s", [(OPEN, 0.2), (OPEN, 0.9), (FIST, 20)])
def test_a_stranger_does_not_take_over_and_the_operator_is_back_at_once(
    room, other, pose, hidden_s
):
    stranger = room.hand(**other, pose=pose)
    assert set(room.show(0.5, stranger, room.hand())) == {1}
    assert set(room.show(hidden_s, stranger)[2:]) == {NOT_OFFERED}
    back = room.show(0.5, stranger, room.hand(x=0.03))
    assert 0 not in back and set(back[2:]) == {1}


def test_an_open_hand_that_is_held_up_for_a_second_takes_over_and_is_then_the_operators(room):
    fist, offered = room.hand(x=-0.5, pose=FIST), room.hand(x=0.5, size=0.6)
    room.show(0.5, fist)
    results = room.show(2, fist, offered)
    assert 30 <= results.index(1) < 35 and 0 not in results
    assert set(room.show(0.5, room.hand())[2:]) == {NOT_OFFERED}
    assert room.show(0.2, offered)[-1] == 0


def test_an_arm_that_was_lowered_unseen_is_followed_again(room):
    room.show(5)
    assert room.show(0.2, room.hand(x=0.1, y=0.5, size=1.2, pose=FIST))[-1] == 0


def test_any_hand_takes_over_only_once_the_other_is_lost_or_lowered(world):
    room = Room(world)
    room.operator = OperatorHands(room, ["any"])
    right, left = room.hand(x=-0.4), replace(room.hand(x=0.4), rightness=0.01)
    room.show(0.5, right)
    assert set(room.show(3, right, left)) == {0}
    assert room.show(1.5, left)[-1] == 0
    assert set(room.show(3, right, left)) == {1}
    hanging = replace(left, pixels=2 * left.pixels.mean(axis=0) - left.pixels)
    results = room.show(1.5, right, hanging)
    assert 1 not in results and results[-1] == 0


def test_any_hand_follows_a_right_hand_and_then_a_left_one(curls):
    right = [frame.image[::2, ::2] for frame in itertools.islice(Video(curls), 45, 72)]
    pictures = (
        right + [np.full_like(right[0], 128)] * 10 + [p[:, ::-1] for p in right[:1] * 40 + right]
    )
    with Operator(pictures, "any") as operator:
        samples = list(operator)
    for sample, side in (samples[len(right) - 1], "right"), (samples[-1], "left"):
        assert sample.followed and sample.side == side
        assert (sample.target[3:] > 0.5).tolist() == [True, False, False, False]


def far(image):
    picture = np.full((720, 1280, 3), 128, np.uint8)
    picture[500:644, 100:356] = cv2.resize(image, (256, 144), interpolation=cv2.INTER_AREA)
    return picture


def gloved(image):
    return np.ascontiguousarray(image[::2, ::2, ::-1])  # red and blue change places


@pytest.mark.parametrize("spoil", [far, gloved])
def test_a_far_or_a_blue_hand_is_found_within_half_a_second(curls, spoil):
    pictures = [spoil(frame.image) for frame in itertools.islice(Video(curls), 35, 70)]
    with Operator(pictures, "right") as operator:
        samples = list(operator)
    assert all(sample.followed for sample in samples[15:])
    assert (samples[-1].target[3:] > 0.5).tolist() == [True, False, False, False]
