"""What a source hands to the live loop, and what is seen in it."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Protocol

import numpy as np

from rig.helpers import UserError
from rig.sample import NO_POSE

DEFAULT_FPS = 30.0  # for a file that states none
SOURCE_KINDS = (
    "Give --source a camera's number or URL, a video, a folder of photos or a landmark .npz."
)
BLACK = 8  # of 255, for the brightest of a grid of pixels
BLACK_PICTURE = "the picture is black: open the shutter, or add light"


def judge_picture(image: np.ndarray) -> str:
    return BLACK_PICTURE if image[::16, ::16].max() < BLACK else ""


class BrokenSource(UserError):
    """A file turned out to be damaged part of the way through."""


@dataclass(frozen=True)
class Frame:
    t: float  # seconds, on the source's clock
    image: np.ndarray | None = None  # BGR, unmirrored
    world: np.ndarray | None = None  # from a landmark source, in place of an image
    side: str = "right"  # of `world`
    still: bool = False  # a photo, unrelated to the frame before
    problem: str = ""  # why there is nothing to track
    decoded_at: float | None = None  # time.perf_counter(), if it then waited to be read
    number: int = 0  # for a reader that looks the frame's content up itself
    other: "Frame | None" = None  # from a landmark source of two hands: the other one's

    @property
    def has_hand(self) -> bool:
        """Of a landmark source."""
        return not self.problem and self.world is not None and bool(np.isfinite(self.world).all())

    def of(self, side: str | None) -> "Frame":
        """With this side first."""
        is_other = self.other and self.other.side == side
        return replace(self.other, other=self) if self.other and is_other else self


@dataclass(frozen=True)
class Observation:
    """What a frame shows of the operator's hand. With a `problem`, it is not to be acted on."""

    problem: str = ""  # what the operator should do
    side: str = "right"
    world: np.ndarray | None = None
    pixels: np.ndarray | None = None
    obs: np.ndarray = field(default_factory=lambda: NO_POSE)
    doubt: np.ndarray | None = None


class Source(Protocol):
    kind: str  # camera, video, photos or landmarks
    description: str

    def __iter__(self) -> Iterator[Frame]: ...

    def close(self) -> None: ...
