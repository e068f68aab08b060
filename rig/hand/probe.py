"""Measure how far one unit's thumb can go: a slow sweep at low torque, watching the current."""

import time
from dataclasses import replace

import numpy as np

from rig.hand import profiles
from rig.hand.client import Robot, Settings
from rig.hand.safety import LATCHED
from rig.helpers import UserError, config, poses
from rig.ui.keys import terminal_keys

STEP_S = 0.02
SETTLE_S = 0.4
RANGES_DEG = np.array(config.JOINT_LIMITS_DEG)
SPEED_DEG_PER_S = config.PROBE_SLEW * RANGES_DEG / config.SLEW_PERIOD_S
REST = poses.DEFAULT_SAFE_RANGE[0]
# Not on to the end stops: we are looking for what is in the way before them.
SWEEP_ENDS = np.minimum(poses.FULL_TRAVEL_DEG, RANGES_DEG - 2)[:3]
REHOME = "It looks badly homed: clear the space around it, run with --home, and probe again."


def probe(settings: Settings) -> None:
    sweep_range = np.column_stack([REST[:3], SWEEP_ENDS])
    gentle = replace(
        settings,
        slew=config.PROBE_SLEW,
        torque_cap=config.PROBE_TORQUE,
        thumb_range=sweep_range.tolist(),
    )
    with Robot(gentle) as robot, terminal_keys(lambda key: robot.press_space()):
        print("Probing the thumb for under a minute. Keep clear; any key stops it.")
        thumb_range = _measure(_Sweeper(robot))
    profiles.save_profile(robot.key, thumb_range)
    for joint, (low, high) in zip(config.JOINTS, thumb_range, strict=False):
        print(f"  {joint:15} {low:3.0f} to {high:3.0f} degrees")
    print(f"Saved the profile of {robot.key} in {profiles.profiles_path()}.")
    needed = np.max([poses.NAMED[name][:3] for name in poses.PINCHES], axis=0)
    if (short := thumb_range[:, 1] < needed - 2 * config.PROBE_MARGIN_DEG).any():
        print(
            f"{config.JOINTS[short.argmax()]} stalls early, so some pinches will not close. {REHOME}"
        )


def _measure(sweeper: "_Sweeper") -> np.ndarray:
    sweeper.go_to(REST)
    at_rest = np.array(sweeper.robot.status.currents)
    if at_rest.max() > config.REST_MA:
        name = config.JOINTS[at_rest.argmax()]
        raise UserError(f"{name} draws {at_rest.max():.0f} mA with the hand open. {REHOME}")
    highest = [sweeper.sweep(REST, joint) for joint in range(3)]
    # Then each on top of those before it: the tendons are tightest with the thumb across the palm.
    for joint in 1, 2:
        start = np.r_[highest[:joint], REST[joint:]]
        highest[joint] = min(highest[joint], sweeper.sweep(start, joint))
    sweeper.go_to(REST)
    return np.column_stack([REST[:3], highest])


class _Sweeper:
    def __init__(self, robot: Robot) -> None:
        self.robot = robot
        self._target = np.array(robot.status.joints)

    def go_to(self, pose: np.ndarray) -> None:
        arrival = time.monotonic() + (abs(pose - self._target) / SPEED_DEG_PER_S).max() + SETTLE_S
        self._target = pose.copy()
        while time.monotonic() < arrival:
            self._hold()

    def sweep(self, start: np.ndarray, joint: int) -> float:
        """The furthest that `joint` goes from `start` with the thumb's currents low."""
        self.go_to(start)
        end = SWEEP_ENDS[joint]
        self._target[joint] = end
        furthest, advanced_at = start[joint], time.monotonic()
        while max(self.robot.status.currents[:3]) <= config.PROBE_STOP_MA:
            self._hold()
            if (angle := self.robot.status.joints[joint]) > furthest + 1:
                furthest, advanced_at = angle, time.monotonic()
            elif time.monotonic() - advanced_at > SETTLE_S:  # there, or stuck at a low current
                if angle > end - config.PROBE_MARGIN_DEG:
                    return float(end)
                break
        self._target[joint] = self.robot.status.joints[joint]
        reached = max(self._target[joint] - config.PROBE_MARGIN_DEG, start[joint])
        self.go_to(start)
        return float(reached)

    def _hold(self) -> None:
        self.robot.follow(self._target)
        time.sleep(STEP_S)
        self.robot.check_alive()
        if self.robot.status.state in LATCHED:
            raise UserError(f"Probing stopped, and nothing was saved: {self.robot.status.message}.")
