"""What the client and the driver's process say to each other.

The client sends its settings, and then (number, command, joints or None). The driver sends one
greeting or one error, and then reports.
"""

from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from rig.hand.state import Status
from rig.helpers import UserError, config

TORQUE_CAPS = (config.TORQUE_CAP,) * config.N_JOINTS


class NotHomed(UserError):
    """The hand must be homed before it is driven."""

    REMEDY = "Clear the space around it, and run hand_mirror.py --home (in Python, home=True)."

    @property
    def reason(self) -> str:
        return str(self).removesuffix(self.REMEDY).strip()


class Command(StrEnum):
    FOLLOW = "follow"  # one target of a stream
    SEND = "send"  # the same, and the client waits for the report
    HOLD = "hold"  # a target that stands until the next command
    RELEASE = "release"
    STOP = "stop"  # release, latched
    REARM = "rearm"
    TOGGLE = "toggle"  # the operator's key: stop, or re-arm
    RESET_OBJECT = "reset object"
    QUIT = "quit"


@dataclass(frozen=True)
class Settings:
    port: str | None = None  # see ports.find_unit
    sim: bool = False
    slew: float = config.DEFAULT_SLEW
    home: bool = False
    object: str | None = None  # for the twin to hold
    slack: tuple[float, ...] = (0.0,) * 4  # degrees, of the twin's fingers. The driver is not told
    torque_caps: tuple[int, ...] = TORQUE_CAPS
    thumb_range: list[list[float]] | None = None  # in place of the unit's profile, to probe it
    look_only: bool = False  # stop after the handshake: even a release would move the hand


class Greeting(NamedTuple):
    key: str  # names the unit's profile
    description: str
    side: str | None  # known only if the board was seen to start
    readings_change: bool  # looked for only with `look_only`


class Report(NamedTuple):
    status: Status
    handled: int  # the number of the last command
    arrived: bool
    rearms: bool  # the operator's key would now re-arm it
