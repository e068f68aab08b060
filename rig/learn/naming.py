"""Which pose a hand shows. A name has wider boundaries than a correction, as it moves nothing.

Anyone's hand has a pose's name if the same digits are open and closed as in the lesson.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rig.learn import shapes
from rig.learn.regions import PinchRegion
from rig.learn.standard_poses import SAME_POSE

# The degrees at which each of the expert's seven angles is open, and closed.
OPEN_DEG = np.array([42, 14, 14, 25, 25, 25, 25])
CLOSED_DEG = np.array([0, 38, 49, 88, 88, 78, 70])
# A lesson's closure, and what it stands for: a digit that is mostly open or closed is meant to be.
FINGER_MEANT = (0.15, 0.65), (0.0, 1.0)
THUMB_MEANT = (0.3, 0.45, 1.0), (0.0, 0.45, 1.0)
TOLERANCE = np.array([0.55, 0.4, 0.4, 0.4, 0.4])  # people agree less on where the thumb goes


def _closures(hand_shape: np.ndarray) -> np.ndarray:
    """(11,) -> (5,) for the thumb and each finger: 0 is open, and 1 closed."""
    angles = ((hand_shape[: len(OPEN_DEG)] - OPEN_DEG) / (CLOSED_DEG - OPEN_DEG)).clip(0, 1)
    return np.r_[angles[:3].mean(), angles[3:]]


@dataclass(frozen=True, eq=False)
class NamedPose:
    name: str
    action: np.ndarray  # (7,)
    examples: np.ndarray  # (N, 11) shapes that were held

    @cached_property
    def centre(self) -> np.ndarray:
        return np.median(self.examples, axis=0)

    @cached_property
    def closures(self) -> np.ndarray:
        thumb, *fingers = _closures(self.centre)
        return np.r_[np.interp(thumb, *THUMB_MEANT), np.interp(fingers, *FINGER_MEANT)]


def recognise(
    hand_shape: np.ndarray, named: Sequence[NamedPose], pinches: Sequence[PinchRegion]
) -> str | None:
    """The name of this (11,) shape: of a pose that is very like it, a pinch, or a like pose."""
    one = hand_shape[None]
    weight, pinch = max(((pinch.weight(one)[0], pinch.name) for pinch in pinches), default=(0, ""))
    if named:
        apart = shapes.nearest(np.array([pose.centre for pose in named]), one)
        differences = abs(np.array([pose.closures for pose in named]) - _closures(hand_shape))
        fits = (apart < SAME_POSE) | (differences < TOLERANCE).all(axis=1) & (weight <= 0.5)
        if fits.any():
            return named[int(np.where(fits, apart, np.inf).argmin())].name
    return pinch if weight > 0.5 else None
