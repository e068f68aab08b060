"""Notice frozen readings. If any servo is silent, the firmware repeats the last readings of all.

A hand that holds a pose has noisy currents. A released one may not, so still readings prove a fault
only while we hold a pose, or if they show a torque that we have since turned off.
"""

from rig.hand.state import Telemetry
from rig.helpers import config

OPEN_DEG = 10.0  # springs have opened a released joint at least this far
FROZEN = (
    "the servos' readings have frozen: either 6 V is off, or one servo's cable is loose. Check both"
)


class Liveness:
    def __init__(self, telemetry: Telemetry) -> None:
        self.frozen = False
        # Were the newest readings taken under torque? Then the joints may have moved since.
        self.under_torque = telemetry.shows_torque() and telemetry.joints[1:].max() > OPEN_DEG
        self.unchanged_s = 0.0
        self._fingerprint = telemetry.fingerprint()

    def update(self, telemetry: Telemetry, elapsed: float, armed: bool) -> None:
        before, self._fingerprint = self._fingerprint, telemetry.fingerprint()
        if before != self._fingerprint:
            self.frozen, self.under_torque, self.unchanged_s = False, armed, 0.0
        elif armed or self.under_torque:
            self.unchanged_s += min(elapsed, config.FROZEN_S / 3)  # one slow tick proves nothing
            self.frozen |= self.unchanged_s > config.FROZEN_S
