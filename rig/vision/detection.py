"""One hand in one picture, and the interface of the trackers that find it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from rig.helpers import landmarks

HANGING_BELOW = 0.65  # of the picture's height
COINCIDING = 0.2  # hand sizes between landmarks, on average; two hands that touch are 0.4 apart


def side_of(rightness: float) -> str:
    return "right" if rightness >= 0.5 else "left"


@dataclass(frozen=True)
class Detection:
    world: np.ndarray  # (21, 3) metres, in the camera's axes
    pixels: np.ndarray  # (21, 2) in the unmirrored picture
    rightness: float  # probability that this is a right hand
    presence: float = 1.0  # ... and that it is a hand at all
    doubt: np.ndarray | None = None  # (5,) degrees by which each digit is likely to be off
    is_gloved: bool = False  # it was found only once its colour was taken away
    unchecked: int = 0  # frames since a second network saw it too

    @property
    def side(self) -> str:
        return side_of(self.rightness)

    @property
    def size(self) -> float:
        """Diagonal of the box round the hand, in pixels."""
        return float(np.hypot(*np.ptp(self.pixels, axis=0)))

    @cached_property
    def scale(self) -> float:
        """Pixels for each metre, which no pose or view changes."""
        return float(self.pixels.std(axis=0).sum() / self.world[:, :2].std(axis=0).sum())

    @property
    def downwardness(self) -> float:
        """From -1, when it points up, to 1."""
        dx, dy = self.pixels[landmarks.MIDDLE_MCP] - self.pixels[landmarks.WRIST]
        return float(dy / max(math.hypot(dx, dy), 1e-6))

    def hangs(self, height: int) -> bool:
        """It points down, and is low in the picture, or so far away that a metre fits in it."""
        is_low = self.pixels[landmarks.WRIST, 1] > HANGING_BELOW * height
        return self.downwardness > 0.7 and bool(is_low or self.scale < height)

    def coincides_with(self, other: "Detection") -> bool:
        """Are they one hand, found twice?"""
        apart = np.linalg.norm(self.pixels - other.pixels, axis=1).mean()
        return bool(apart < COINCIDING * max(self.size, other.size))

    def distance_to(self, other: "Detection") -> float:
        """Distance between the two hands' centres, in sizes of this one."""
        offset = self.pixels.mean(axis=0) - other.pixels.mean(axis=0)
        return float(np.hypot(*offset)) / max(self.size, 1.0)


class Tracker(Protocol):
    """Pictures are BGR and unmirrored."""

    def search(self, image: np.ndarray, known: Sequence[Detection] = ()) -> list[Detection]:
        """Every hand in the picture. A tracker may save time by leaving out the `known` ones."""

    def look_at(self, image: np.ndarray, near: Detection) -> Detection | None:
        """Whichever hand is about there, if any, judged as strictly as in a search."""

    def follow(self, image: np.ndarray, previous: Detection, side: str) -> Detection | None:
        """The hand that was at `previous` one frame ago, whose landmarks are read as `side`."""

    def close(self) -> None: ...
