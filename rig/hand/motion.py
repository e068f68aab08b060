"""From a target to this tick's command, past the guards against tremor, collision and strain."""

import numpy as np

from rig.hand import self_collision
from rig.hand.grip import ABD, Grip
from rig.hand.pinch import Slack
from rig.hand.state import Telemetry
from rig.helpers import config

RANGES_DEG = np.array(config.JOINT_LIMITS_DEG)
LAG_DEG = 4.0  # a servo under load stays this close to its command
THERE_DEG = 1.0  # a joint this close to where it should be has arrived
STEADY_DEG_S = 2.0  # the least speed at which a steadied target follows, or it would never arrive


class Motion:
    """Lasts from one arming to the next release."""

    def __init__(self, limits: np.ndarray, start: np.ndarray, slack: Slack) -> None:
        """`limits` is (2, 7) degrees."""
        self.command = self.goal = self._steady = start
        self.grip = Grip(*limits)
        self._lowest, self._highest, self._slack = limits[0].tolist(), limits[1], slack
        self._barrier = self_collision.Barrier(self._lowest, start)
        self._untouched_s = np.inf

    def towards(
        self,
        target: np.ndarray,
        slew: np.ndarray | float,
        dt: float,
        telemetry: Telemetry,
        trembles: bool = False,
    ) -> None:
        """`goal` becomes the target as the guards allow it, and `command` takes a step that way."""
        self._steady = self._steadied(target, dt, telemetry) if trembles else target
        is_touching = self._untouched_s < config.TREMOR_S
        if is_touching or self_collision.clearance(self._steady) < config.TREMOR_DEG:
            target = self._steady
        slack = self._slack.degrees.tolist()
        free = self_collision.nearest_free(target, self._lowest, slack)
        goal = free.joints
        goal[3:] = np.minimum(goal[3:], self._highest[3:])
        self.goal = self.grip.limit(goal, self.command, dt, telemetry)
        if self.grip.limited[ABD]:  # a swing that is stopped short has other fingers to clear
            self.goal = self_collision.nearest_free(self.goal, self._lowest).joints
        # A loose slew puts the command ahead of the servos, and it is they that would collide.
        position = self.command.clip(telemetry.joints - LAG_DEG, telemetry.joints + LAG_DEG)
        self._step(self._barrier.limit(self.command, self.goal, position, dt), slew, dt)
        is_there = abs(goal - self.command) < THERE_DEG
        thumb_is_there = abs(self.goal - self.command)[:3].max() < THERE_DEG
        self._slack.feel(free, is_there[3:] & thumb_is_there, telemetry.currents[3:], dt)

    def hold(self, slew: float, dt: float, telemetry: Telemetry) -> None:
        """Stay still, except to back off."""
        self.goal = self.grip.limit(self.command, self.command, dt, telemetry)
        self._step(self.goal, slew, dt)

    def _steadied(self, target: np.ndarray, dt: float, telemetry: Telemetry) -> np.ndarray:
        """A tremor is averaged away. Anything larger is followed at once, to within its size."""
        touches = telemetry.currents.max() > config.TOUCH_MA
        self._untouched_s = 0.0 if touches else self._untouched_s + dt
        most = (abs(target - self._steady) / config.TREMOR_S + STEADY_DEG_S) * dt
        steady = target.clip(self._steady - most, self._steady + most)
        return steady.clip(target - config.TREMOR_DEG, target + config.TREMOR_DEG)

    def _step(self, heading: np.ndarray, slew: np.ndarray | float, dt: float) -> None:
        most = slew * RANGES_DEG * dt / config.SLEW_PERIOD_S
        self.command = heading.clip(self.command - most, self.command + most)
