"""What one frame tells about the operator's hand, and what the robot should do about it."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from rig.helpers import config, poses

Controller = Callable[[np.ndarray], np.ndarray]  # (63,) canonical pose -> (7,) channels

NO_CHANNELS = np.full(config.N_CHANNELS, np.nan, np.float32)
NO_CHANNELS.flags.writeable = False  # many samples share it


@dataclass(frozen=True, eq=False)
class Sample:
    t: float  # seconds, on the source's clock
    problem: str  # why this frame is not followed, as advice to the operator; else empty
    side: str  # of the operator's hand
    channels: np.ndarray  # (7,) smoothed, 0..1. Those of the last followed frame; NaN before it
    target: np.ndarray  # (7,) straight from the expert or the policy; NaN with no hand
    image: np.ndarray | None = None  # BGR, unmirrored; a landmark file has none
    world: np.ndarray | None = None  # (21, 3) landmarks in metres
    pixels: np.ndarray | None = None  # (21, 2) landmarks in `image`
    obs: np.ndarray | None = None  # (63,) the canonical pose
    still: bool = False  # a photo, unrelated to the frame before
    latency: float = 0.0  # seconds from the decoded frame to `channels`
    relaxes: bool = False  # in a replay: the robot's torque was off
    locate: Callable[[], np.ndarray] | None = field(default=None, repr=False)
    recognise: Callable[[np.ndarray], str | None] | None = field(default=None, repr=False)

    @property
    def followed(self) -> bool:
        """Is there a believable hand to act on?"""
        return not self.problem

    @property
    def joints(self) -> np.ndarray:
        """(7,) degrees that `channels` ask for, within the default safe range."""
        return poses.to_joints(self.channels)

    @property
    def wrist(self) -> np.ndarray | None:
        """(4, 4) from the wrist's frame to the camera's, in metres. Worked out when asked for."""
        return self.locate() if self.locate else None

    @property
    def pose(self) -> str | None:
        """The name of the pose that the policy recognises. Worked out only when asked for."""
        if self.recognise is None or self.obs is None or not self.followed:
            return None
        return self.recognise(self.obs)
