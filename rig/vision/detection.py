"""One hand in one picture, and the interface of the trackers that find it."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np


@dataclass(frozen=True)
class Detection:
    world: np.ndarray  # (21, 3) metres, in the camera's axes
    pixels: np.ndarray  # (21, 2) in the unmirrored picture
    rightness: float  # probability that this is a right hand

    @property
    def side(self) -> str:
        return "right" if self.rightness >= 0.5 else "left"

    @property
    def size(self) -> float:
        """Diagonal of the box round the hand, in pixels."""
        return float(np.hypot(*np.ptp(self.pixels, axis=0)))

    def distance_to(self, other: "Detection") -> float:
        """Distance between the two hands' centres, in sizes of this one."""
        offset = self.pixels.mean(axis=0) - other.pixels.mean(axis=0)
        return float(np.hypot(*offset)) / max(self.size, 1.0)


class Tracker(Protocol):
    """Pictures are BGR and unmirrored."""

    def search(self, image: np.ndarray) -> list[Detection]:
        """Every hand in the picture."""

    def follow(self, image: np.ndarray, previous: Detection) -> Detection | None:
        """The hand that was at `previous` one frame ago."""

    def close(self) -> None: ...
