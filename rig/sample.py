"""What one frame tells about the operator's hand, and what the robot should do about it."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from rig.helpers import UserError, config, poses

Controller = Callable[[np.ndarray], np.ndarray]  # (63,) canonical pose -> (7,) channels
Recogniser = Callable[[np.ndarray], str | None]  # ... -> the name of a pose

NO_CHANNELS = np.full(config.N_CHANNELS, np.nan, np.float32)
NO_POSE = np.full(63, np.nan, np.float32)
NO_CHANNELS.flags.writeable = NO_POSE.flags.writeable = False  # many samples share them
MOST_OVERSHOOT = 1.0  # beyond 0..1, that is clipped: more is a wrong unit, such as degrees
NO_COMMAND = "the controller gave no command"


@dataclass(frozen=True, eq=False, kw_only=True)
class Sighting:
    """What a stage's loop is given."""

    t: float  # seconds, on the source's clock
    problem: str  # why this frame is not followed, as advice to the operator; else empty
    side: str  # of the operator's hand
    number: int = 0  # or 1, for the right hand of two
    obs: Any = None  # (63,) the canonical pose. With no hand it is NaN here, and None in a Sample
    image: np.ndarray | None = None  # BGR, unmirrored; a landmark file has none
    world: np.ndarray | None = None  # (21, 3) landmarks in metres
    pixels: np.ndarray | None = None  # (21, 2) landmarks in `image`
    doubt: np.ndarray | None = None  # (5,) degrees by which each digit is likely to be off
    still: bool = False  # a photo, unrelated to the frame before
    decoded_at: float = 0.0  # time.perf_counter()
    locate: Callable[[], np.ndarray] | None = field(default=None, repr=False)

    @property
    def followed(self) -> bool:
        """Is there a believable hand to act on?"""
        return not self.problem

    @property
    def wrist(self) -> np.ndarray | None:
        """(4, 4) from the wrist's frame to the camera's, in metres. Worked out when asked for."""
        return self.locate() if self.locate else None

    def with_command(
        self, channels: np.ndarray, target: np.ndarray, recognise: Recogniser | None = None
    ) -> "Sample":
        is_command = np.isfinite(channels + target).all()
        for values in (target, channels) if is_command and self.followed else ():
            if abs(values - 0.5).max() > 0.5 + MOST_OVERSHOOT:
                raise UserError(
                    f"Channels must be from 0 to 1, not {values.round(1)}. If those are joints "
                    "in degrees, give poses.to_channels(joints)."
                )
        seen = vars(self).copy()
        seen["problem"] = self.problem or ("" if is_command else NO_COMMAND)
        seen["obs"] = None if self.obs is NO_POSE else self.obs
        return Sample(
            **seen,
            channels=channels.copy(),  # the window draws it later, on another thread
            target=target,
            latency=time.perf_counter() - self.decoded_at,
            recognise=recognise,
        )


@dataclass(frozen=True, eq=False)
class Sample(Sighting):
    """A sighting with its command."""

    channels: np.ndarray  # (7,) smoothed, 0..1. Those of the last followed frame; NaN before it
    target: np.ndarray  # (7,) straight from the expert or the policy; NaN with no hand
    latency: float = 0.0  # seconds from the decoded frame to `channels`
    relaxes: bool = False  # in a replay: the robot's torque was off
    recognise: Recogniser | None = field(default=None, repr=False)

    @property
    def joints(self) -> np.ndarray:
        """(7,) degrees that `channels` ask for, within the default safe range."""
        return poses.to_joints(self.channels)

    @property
    def pose(self) -> str | None:
        """The name of the pose that the policy recognises. Worked out only when asked for."""
        return self.recognise(self.obs) if self.recognise and self.followed else None
