"""Notice frozen readings. If any servo is silent, the firmware repeats the last readings of all.

A hand that holds a pose has noisy currents. A released one may not, so still readings prove a fault
only while we hold a pose, or if they show a torque that we have since turned off.
"""

from rig.hand.state import Telemetry
from rig.helpers import config

OPEN_DEG = 10.0  # springs have opened a released joint at least this far
# Readings that pause, and then show that springs have opened a finger, mean a short loss of power.
PAUSE_S, SAGGED_DEG = 0.06, 6.0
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
        self._fingerprint, self._joints = telemetry.fingerprint(), telemetry.joints

    def update(self, telemetry: Telemetry, elapsed: float, armed: bool) -> None:
        before, self._fingerprint = self._fingerprint, telemetry.fingerprint()
        self.was_interrupted = False
        if before != self._fingerprint:
            if armed and self.unchanged_s > PAUSE_S:
                self.was_interrupted = (self._joints - telemetry.joints)[2:].max() > SAGGED_DEG
            self.frozen, self.under_torque, self.unchanged_s = False, armed, 0.0
            self._joints, self._unproved_s = telemetry.joints, 0.0
        elif armed or self.under_torque:
            self.unchanged_s += self._unproved_s
            self._unproved_s = elapsed
            self.frozen |= self.unchanged_s > config.FROZEN_S
