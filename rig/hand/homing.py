"""Tell whether a hand is as homing left it, and remember if it is not.

The firmware does not say, and most of the evidence is gone by our next run.
"""

import hashlib
import os
import sys
from contextlib import suppress

import numpy as np

from rig.hand.link import FLASH
from rig.hand.ports import Unit
from rig.hand.profiles import settings_folder
from rig.hand.state import Telemetry
from rig.helpers import config

NO_POWER = "This hand started with no 6 V, so it has not been homed."
RESET = "This hand's board was reset with no homing, which puts its thumb a tenth out of scale."
OLD_FIRMWARE = (
    f"This hand's firmware is older than v0.2.0, which puts its thumb 10° off. {FLASH}. Then run "
    "hand_mirror.py --home."
)

# Encoder counts across abd's range and flex's, after homing and after a reset that skipped it.
HOMED_SPANS, RESET_SPANS = (1138, 1183), (1025, 1296)
READINGS_FOR_PROOF = 5  # one in 57 fits a span by chance
NEAR_OPEN_DEG = 10.0  # where nothing that the hand holds could be in its way
STRAINED_MA = 0.9 * config.GENTLE_TORQUE * config.MA_PER_UNIT


class ThumbScale:
    """Shows a reset that nobody saw: a position is whole encoder counts, scaled by their span."""

    def __init__(self) -> None:
        self._telling: set[tuple[int, int]] = set()

    def is_wrong(self, words: list[int]) -> bool:
        for actuator, word in enumerate(words[: len(HOMED_SPANS)]):
            if not _fits(word, RESET_SPANS[actuator]):
                self._telling.clear()
            elif not _fits(word, HOMED_SPANS[actuator]):
                self._telling.add((actuator, word))
        return len(self._telling) >= READINGS_FOR_PROOF


def _fits(word: int, span: int) -> bool:
    return round(word * span / 65535) * 65535 // span == word


class FirstArming:
    """At low torque, a joint that strains as it opens shows that its servo's zero is wrong."""

    def __init__(self) -> None:
        self._armed_s, self._strained_s = 0.0, np.zeros(config.N_JOINTS)

    @property
    def is_over(self) -> bool:
        return self._armed_s >= config.GENTLE_S and not self._strained_s.any()

    def problem(self, sent: np.ndarray, telemetry: Telemetry, dt: float) -> str:
        is_open = sent < NEAR_OPEN_DEG
        is_open[:3] = is_open[:3].all()  # a thumb that lies across the palm may be gripping
        opens = is_open | (telemetry.joints > sent + config.ENTRY_STEP_DEG)
        self._strained_s = (self._strained_s + dt) * (opens & (telemetry.currents > STRAINED_MA))
        self._armed_s += dt
        if self._strained_s.max() < config.OVERCURRENT_S:
            return ""
        joint = config.JOINT_NAMES[self._strained_s.argmax()]
        return f"This hand's {joint} strains as it opens, so it is jammed or has not been homed."


class HomingRecord:
    """A file for each unit that needs homing, which holds the reason. The twin has no unit."""

    def __init__(self, unit: Unit | None) -> None:
        self._unit, self._needed, self.was_replugged = unit, "", False
        name = hashlib.sha256(ascii(unit and unit.key).encode()).hexdigest()[:16]
        self._path = settings_folder() / "not-homed" / name
        with suppress(OSError):
            reason, _, then = self._path.read_text("utf-8", "replace").partition("\n")
            self._needed, self.was_replugged = reason or NO_POWER, then != self._plugged_in_at()

    def _plugged_in_at(self) -> str:
        """Only Linux tells: a port is no file on Windows, and on macOS its time is not steady."""
        with suppress(OSError):
            if self._unit and sys.platform == "linux":
                return str(os.stat(self._unit.port).st_ctime_ns)
        return ""

    @property
    def needed(self) -> str:
        """Why; or nothing."""
        return self._needed

    @needed.setter
    def needed(self, needed: str) -> None:
        self._needed, self.was_replugged = needed, False
        with suppress(OSError):  # the message has told the operator, whether or not this is kept
            if needed and self._unit:
                self._path.parent.mkdir(parents=True, exist_ok=True)
                self._path.write_text(f"{needed}\n{self._plugged_in_at()}", "utf-8")
            else:
                self._path.unlink()
