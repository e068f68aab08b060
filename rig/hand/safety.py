"""What the hand may be told, and when. No input or output, and no clock of its own."""

import math
from enum import StrEnum

import numpy as np
from numpy.typing import ArrayLike

from rig.hand.link import Telemetry
from rig.helpers import config

RANGES_DEG = np.array(config.JOINT_LIMITS_DEG)
LET_GO_DEG = 10.0  # an operator's open hand asks for about this much, which always ends a grip
INHERITED_POSE_S = 0.5  # a pose left by another program is released unless we take it over first


class State(StrEnum):
    RESTING = "resting"  # released; follows as soon as there is a hand
    FOLLOWING = "following"
    HOLDING = "holding"  # the operator's hand is lost
    OPENING = "opening"  # ... and has been for a while
    RELEASED = "released"  # latched, as are the three below: only SPACE re-arms
    STALLED = "stalled"
    HOT = "hot"
    FAULT = "fault"


ARMED = (State.FOLLOWING, State.HOLDING, State.OPENING)
LATCHED = (State.RELEASED, State.STALLED, State.HOT, State.FAULT)


class Safety:
    def __init__(self, limits: np.ndarray, slew: float, now: float) -> None:
        """`limits` is (2, 7) degrees, from poses.safe_range."""
        self.state = State.RESTING
        self.reason = ""  # why it is latched
        self.link_is_up = True
        self._lowest = np.maximum(limits[0], config.WIRE_FLOOR_DEG)
        self._highest = np.maximum(limits[1], self._lowest)
        self._slew = slew
        self._target: np.ndarray | None = None
        self._command = self._lowest
        self._target_at, self._stepped_at = -math.inf, now
        self._quiet_since = -math.inf  # of the last SPACE or latch
        self._release_at = now + INHERITED_POSE_S
        self._stale_s = config.STALE_TARGET_S[1]
        self._cooling = False  # from HOT_C until it is below WARM_C again
        self._reset_guards()

    def _reset_guards(self) -> None:
        self._ramping = np.ones(7, bool)
        self._strained_s = np.zeros(7)
        self._backing = np.zeros(7)  # the direction in which each joint is backing off
        self._allowed = np.array([self._lowest, self._highest])  # narrowed by a grip

    @property
    def gripping(self) -> np.ndarray:
        """Which joints are held short of their target because they met something."""
        return (self._allowed != [self._lowest, self._highest]).any(axis=0) & (self.state in ARMED)

    def set_target(self, joints: ArrayLike | None, now: float) -> None:
        """None, or anything but seven finite numbers, means that the operator's hand is lost."""
        target = np.asarray(joints, dtype=float)
        if target.shape != (7,) or not np.isfinite(target).all():
            self._target = None
            return
        shortest, longest = config.STALE_TARGET_S
        self._stale_s = min(max(2.5 * (now - self._target_at), shortest), longest)
        self._target, self._target_at = target.clip(self._lowest, self._highest), now

    def press_space(self, now: float) -> None:
        deliberate = now - self._quiet_since >= config.REARM_QUIET_S
        self._quiet_since = now
        if self.state not in LATCHED:
            self.latch(State.RELEASED, "torque is off, as you asked", now)
        elif deliberate and self.link_is_up and not self._cooling:
            self.state, self.reason = State.RESTING, ""

    def latch(self, state: State, reason: str, now: float) -> None:
        self.state, self.reason = state, reason
        # A press meant to stop the hand must not re-arm it because a guard was quicker.
        self._quiet_since = self._release_at = now

    def take_release(self, now: float) -> bool:
        """True once for each release that is to be sent."""
        due = now >= self._release_at
        if due:
            self._release_at = math.inf
        return due

    def step(self, now: float, telemetry: Telemetry) -> np.ndarray | None:
        """The joints to send now, or None if the hand is to get no position."""
        elapsed, self._stepped_at = max(now - self._stepped_at, 0.0), now
        self._watch(now, elapsed, telemetry)
        if self.state in LATCHED:
            return None
        target = self._target if now - self._target_at <= self._stale_s else None
        if self.state is State.RESTING:
            return None if target is None else self._arm(telemetry.joints)
        dt = min(elapsed, config.MAX_STEP_S)
        if target is not None:
            self.state = State.FOLLOWING
            slew = np.where(self._ramping, min(self._slew, config.RAMP_SLEW), self._slew)
            self._move(target, slew, dt, telemetry)
            self._ramping &= self._command != target.clip(*self._allowed)
        elif now - self._target_at < config.LOST_RELEASE_S:
            self.state, self._ramping = State.HOLDING, np.ones(7, bool)
            self._move(self._command, self._slew, dt, telemetry)
        elif (self._command == self._lowest.clip(*self._allowed)).all():
            self.state, self._release_at = State.RESTING, now
            return None
        else:
            self.state, self._ramping = State.OPENING, np.ones(7, bool)
            self._move(self._lowest, min(self._slew, config.EASE_OPEN_SLEW), dt, telemetry)
        return self._command

    def _arm(self, measured: np.ndarray) -> np.ndarray:
        self.state, self._release_at = State.FOLLOWING, math.inf
        self._reset_guards()
        inwards = measured.clip(self._lowest, self._highest) - measured
        self._command = measured + inwards.clip(-config.ENTRY_STEP_DEG, config.ENTRY_STEP_DEG)
        return self._command

    def _watch(self, now: float, elapsed: float, telemetry: Telemetry) -> None:
        hottest_c = telemetry.temperatures.max()
        self._cooling = hottest_c >= (config.WARM_C if self._cooling else config.HOT_C)
        if self._cooling and self.state is not State.HOT:
            servo = config.JOINTS[telemetry.temperatures.argmax()]
            remedy = f"let it cool below {config.WARM_C:.0f} °C"
            self.latch(State.HOT, f"{servo} reached {hottest_c:.0f} °C: {remedy}", now)
        if self.state not in ARMED:
            return
        # Counting down, not back to zero, so that one low reading cannot hide a stall.
        high = telemetry.currents > config.OVERCURRENT_MA
        self._strained_s = np.maximum(self._strained_s + np.where(high, elapsed, -elapsed), 0)
        if self._strained_s.max() >= config.OVERCURRENT_S + config.OVERCURRENT_RELEASE_S:
            joint = self._strained_s.argmax()
            current = f"{telemetry.currents[joint]:.0f} mA"
            self.latch(
                State.STALLED, f"{config.JOINTS[joint]} is stalled at {current}: free it", now
            )

    def _move(
        self, goal: np.ndarray, slew: np.ndarray | float, dt: float, telemetry: Telemetry
    ) -> None:
        if self._strained_s.any() or self._backing.any() or self.gripping.any():
            goal, slew = self._give_way(goal, slew, telemetry)
        most = slew * RANGES_DEG * dt / config.SLEW_PERIOD_S
        self._command = goal.clip(self._command - most, self._command + most)

    def _give_way(
        self, goal: np.ndarray, slew: np.ndarray | float, telemetry: Telemetry
    ) -> tuple[np.ndarray, np.ndarray]:
        """Back a strained joint off, and keep it there until the operator lets go."""
        lowest, highest = self._allowed
        strained = (self._strained_s >= config.OVERCURRENT_S) & (self._backing == 0)
        strained &= telemetry.currents > config.OVERCURRENT_MA
        # Tendons only pull, so they back off by opening. The abd servo can be blocked either way.
        away = np.full(7, -1.0)
        away[0] = 1.0 if telemetry.joints[0] > self._command[0] + 1 else -1.0
        self._backing[strained] = away[strained]
        opening, closing = self._backing < 0, self._backing > 0
        here = self._command.clip(self._lowest, self._highest)
        highest[opening], lowest[closing] = here[opening], here[closing]
        self._backing[telemetry.currents < config.RELIEVED_MA] = 0
        backing = self._backing != 0
        opened = ~backing & (goal < np.maximum(highest, self._lowest + LET_GO_DEG))
        swung_away = ~backing & (goal > lowest)
        highest[opened], lowest[swung_away] = self._highest[opened], self._lowest[swung_away]
        retreat = np.where(opening, self._lowest, self._highest)
        # The command may be far beyond the obstacle: cover that part at full speed.
        beyond = (telemetry.joints - self._command) * self._backing > config.ENTRY_STEP_DEG
        back_slew = min(self._slew, config.RAMP_SLEW)
        back_slew_now = np.where(beyond, back_slew, min(back_slew, config.BACK_OFF_SLEW))
        return (
            np.where(backing, retreat, goal.clip(lowest, highest)),
            np.where(backing, back_slew_now, slew),
        )
