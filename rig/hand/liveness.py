"""Notice frozen readings. If any servo is silent, the firmware repeats the last readings of all.

A hand that holds a pose has noisy currents. A released one may not, so still readings prove a fault
only while we hold a pose, or if they show a torque that we have since turned off.
"""

import numpy as np

from rig.hand.state import Telemetry
from rig.helpers import config

OPEN_DEG = 10.0  # springs have opened a released joint at least this far
# Readings that pause, and then show that springs have opened a finger, mean a short loss of power.
PAUSE_S, SAGGED_DEG = 0.06, 6.0
# No position is sent on readings this old. The firmware skips a reading whenever a position holds
# the servos' bus, so ours may be the cause; and servos that lost power would snap to it.
STALE_S = 0.03
STIRRED_DEG = 0.5
FROZEN = (
    "the servos' readings have frozen: either 6 V is off, or one servo's cable is loose. Check both"
)


class Liveness:
    def __init__(self, telemetry: Telemetry) -> None:
        self.frozen = False
        # Were the newest readings taken under torque? Then the joints may have moved since.
        self.under_torque = telemetry.shows_torque() and telemetry.joints[1:].max() > OPEN_DEG
        self.unchanged_s = 0.0
        self._unproved_s = 0.0  # the last tick's length: its reading may be from its very start
        self.was_interrupted = False  # just now, and for too short a time to count as frozen
        self.stirred = False  # the newest readings are fresh, and show torque or movement
        self._fingerprint, self._joints = telemetry.fingerprint(), telemetry.joints
        self._most_open = telemetry.joints  # of those readings, and of all commands since

    def update(self, telemetry: Telemetry, elapsed: float, command: np.ndarray | None) -> None:
        """`command` is the last that was sent, or None while the hand is released."""
        before, self._fingerprint = self._fingerprint, telemetry.fingerprint()
        armed, self.was_interrupted, self.stirred = command is not None, False, False
        if command is not None:
            self._most_open = np.minimum(self._most_open, command)
        if before != self._fingerprint:
            if armed and self.unchanged_s > PAUSE_S:
                self.was_interrupted = (self._most_open - telemetry.joints)[2:].max() > SAGGED_DEG
            if not armed:
                moved = abs(telemetry.joints - self._joints).max() > STIRRED_DEG
                self.stirred = moved or telemetry.shows_torque()
            self.frozen, self.under_torque, self.unchanged_s = False, armed, 0.0
            self._joints = self._most_open = telemetry.joints
            self._unproved_s = 0.0
        elif armed or self.under_torque:
            self.unchanged_s += self._unproved_s
            self._unproved_s = elapsed
            self.frozen |= self.unchanged_s > config.FROZEN_S
