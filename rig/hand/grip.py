"""The current guard. One law: a joint that has met something tightens at a speed that follows the
current that it has to spare. With none to spare that speed is negative, so it backs off.
"""

import numpy as np

from rig.hand.state import Telemetry
from rig.helpers import config

ABD = 0
LEAD_DEG = 6.0  # a servo this far from its command gives all the torque that it may
PRESSING_MA = 900.0  # a finger with less to spare than this is pressing on something
PATIENCE_S = 1.0  # of strain, after which a joint backs off faster and faster


class Grip:
    def __init__(self, lowest: np.ndarray, highest: np.ndarray) -> None:
        self._range = lowest, highest
        self.strained_s = np.zeros(config.N_JOINTS)
        self._tightens = np.zeros(config.N_JOINTS)  # in which direction; 0 for a joint that is free

    @property
    def limited(self) -> np.ndarray:
        """Which joints are held short of their target because they met something."""
        return self._tightens != 0

    def watch(self, elapsed: float, command: np.ndarray, telemetry: Telemetry) -> None:
        # Counting down, not back to zero, so that one low reading cannot hide a stall.
        high = telemetry.currents > config.OVERCURRENT_MA
        self.strained_s = np.maximum(self.strained_s + np.where(high, elapsed, -elapsed), 0)
        if (met := high & (self.strained_s >= config.OVERCURRENT_S) & ~self.limited).any():
            self._tightens[met] = 1  # tendons only pull, but abd can be blocked either way
            if met[ABD] and telemetry.joints[ABD] > command[ABD] + 1:
                self._tightens[ABD] = -1

    def limit(
        self, goal: np.ndarray, command: np.ndarray, dt: float, telemetry: Telemetry
    ) -> np.ndarray:
        """`goal`, as far as each joint may go towards it in `dt` seconds.

        A joint that is asked for no more than that, and has current to spare, is free again.
        """
        if not self._tightens.any():
            return goal
        spare_ma = config.GRIP_MA - telemetry.currents
        # A finger presses on the thumb through what they hold, and must not drive it back and back.
        thumb_ma, unused_ma = spare_ma[:3].min(), (spare_ma[3:] - PRESSING_MA).clip(0)
        spare_ma[3:] = np.minimum(spare_ma[3:], thumb_ma + unused_ma)
        # Further ahead of its servo, a command would only have further to come back.
        lead = LEAD_DEG - (command - telemetry.joints) * self._tightens
        step = np.interp(spare_ma, *config.GRIP_SPEED) * dt
        urgency = np.maximum(self.strained_s / PATIENCE_S, 1) ** 2  # something soft needs more
        step = np.where(spare_ma < 0, np.minimum(step * urgency, lead), step)
        is_beyond = self.limited & ((goal - command) * self._tightens > step)
        self._tightens[~is_beyond & (spare_ma > 0)] = 0
        return np.where(is_beyond, (command + step * self._tightens).clip(*self._range), goal)
