"""What is known about the robot: the driver's state, and the servos' readings."""

from dataclasses import dataclass, field
from enum import StrEnum
from functools import partial

import numpy as np

from rig.hand.scene import Scene
from rig.helpers import config

_zeros = partial(np.zeros, config.N_JOINTS)


class State(StrEnum):
    RESTING = "resting"  # released; the next target moves it
    FOLLOWING = "following"
    HOLDING = "holding"  # targets have stopped, so it stays where it is
    OPENING = "opening"  # ... and they stopped a while ago
    RELEASED = "released"  # latched, as are the three below: targets are ignored until re-armed
    STALLED = "stalled"
    HOT = "hot"
    FAULT = "fault"


ARMED = (State.FOLLOWING, State.HOLDING, State.OPENING)
LATCHED = (State.RELEASED, State.STALLED, State.HOT, State.FAULT)


@dataclass
class Telemetry:
    joints: np.ndarray = field(default_factory=_zeros)  # measured, degrees
    currents: np.ndarray = field(default_factory=_zeros)  # mA, magnitudes
    temperatures: np.ndarray = field(default_factory=_zeros)  # °C

    def fingerprint(self) -> bytes:
        """Equal only if every reading is."""
        return self.joints.tobytes() + self.currents.tobytes() + self.temperatures.tobytes()

    def shows_torque(self) -> bool:
        return bool(self.currents.max() > config.RELEASED_MA)


@dataclass(frozen=True, eq=False)
class Status:
    """Each array has one value for each joint, in the order of config.JOINTS."""

    state: State
    message: str  # why it is latched, or a warning
    sent: np.ndarray  # the last position sent, after slew and guards, degrees; NaN before the first
    joints: np.ndarray  # measured, degrees
    currents: np.ndarray  # mA
    temperatures: np.ndarray  # °C
    twin: Scene | None = None  # with sim=True: every joint, the contacts and the object

    @property
    def is_armed(self) -> bool:
        return self.state in ARMED

    @property
    def is_latched(self) -> bool:
        return self.state in LATCHED
