"""What the hand may be told, and when. No input or output, and no clock of its own."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from rig.hand.grip import RANGES_DEG, Grip
from rig.hand.liveness import FROZEN, Liveness
from rig.hand.self_collision import SelfCollision, short_of_the_palm
from rig.hand.state import ARMED, LATCHED, State, Telemetry
from rig.helpers import config

LONGEST_TICK_S = 0.1  # one reading stands for no longer than this, however slow the tick was
LAG_DEG = 4.0  # a servo under load stays this close to its command
THERE_DEG = 1.0  # a joint this close to its command has arrived
SETTLED_S = 0.2  # ... as has one that stays within THERE_DEG of some other angle for this long
WAITING_S = 0.5  # for a digit that never gets out of the way, because an object holds it


class Safety:
    def __init__(
        self,
        limits: np.ndarray,
        slack: Sequence[float],
        slew: float,
        now: float,
        telemetry: Telemetry,
    ) -> None:
        """`limits` is (2, 7) degrees, from poses.safe_range. `slack` is the four fingers'."""
        self.state = State.RESTING
        self.reason = ""  # why it is latched
        self.link_is_up = True
        self.arrived = False  # at the target, or as near as it can get
        self._lowest = np.maximum(limits[0], config.WIRE_FLOOR_DEG)
        self._highest = np.maximum(limits[1], self._lowest)
        self._slew = slew
        self._self_collision = SelfCollision(self._lowest, self._highest)
        self._slack = np.array([0, 0, 0, *slack])  # the model has none
        self._target: np.ndarray | None = None
        self._holds_target = False
        self._command = self._lowest
        self._target_at, self._stepped_at = -math.inf, now
        self._quiet_since = -math.inf  # of the last key press or latch
        # After a reset, the firmware can be wrong about the servos' control mode, and a position
        # would drive them to their stops. A release puts the two in step, so one always goes first.
        self._release_is_due = True
        self._stale_s = config.STALE_TARGET_S[1]
        self._cooling = False  # from HOT_C until it is below WARM_C again
        self._liveness = Liveness(telemetry)
        self._settled_near, self._settled_s = telemetry.joints, 0.0
        self._reset_guards()

    def _reset_guards(self) -> None:
        self._ramping = np.ones(config.N_JOINTS, bool)
        self._grip = Grip(self._lowest, self._highest, self._slew)

    @property
    def gripping(self) -> np.ndarray:
        """Which joints are held short of their target because they met something."""
        return self._grip.limited & (self.state in ARMED)

    def message(self, telemetry: Telemetry) -> str:
        """Why it is latched, or a warning, or nothing."""
        if not self.link_is_up:
            return f"{self.reason.rstrip('.')}; reconnecting"
        if self._liveness.frozen:
            return FROZEN
        if self.state is State.FAULT:
            cause = "the servos' readings had frozen" if self.reason == FROZEN else self.reason
            return f"{cause.rstrip('.')}; it answers again now"
        if not self.reason and telemetry.temperatures.max() >= config.WARM_C:
            servo = config.JOINTS[telemetry.temperatures.argmax()]
            return f"the {servo} servo is getting hot: open your hand and let it rest"
        if not self.reason and self.gripping.any():
            return "gripping: the force is being limited"
        return self.reason

    def set_target(self, joints: ArrayLike | None, now: float, hold: bool = False) -> None:
        """None, or anything but seven finite numbers, means that the operator's hand is lost.

        Without `hold` it is part of a stream, and counts as lost if no other follows soon.
        """
        target = np.asarray(joints, dtype=float)
        self._target, self._holds_target, self._settled_s = None, hold, 0.0
        self.arrived = False
        is_a_pose = target.shape == (config.N_JOINTS,) and np.isfinite(target).all()
        if is_a_pose and self.state not in LATCHED:
            shortest, longest = config.STALE_TARGET_S
            self._stale_s = min(max(2.5 * (now - self._target_at), shortest), longest)
            target = target.clip(self._lowest, self._highest)
            free = self._self_collision.nearest_free(target - self._slack, self._command[:3])
            self._target = self._with_slack(free, target)
            self._target_at = now

    def rest(self) -> None:
        """Release until the next target."""
        self._target, self._release_is_due = None, True
        if self.state not in LATCHED:
            self.state = State.RESTING

    def stop(self, now: float, reason: str = "torque is off, as you asked") -> None:
        self._quiet_since = now
        if self.state not in LATCHED:
            self.latch(State.RELEASED, reason, now)

    def rearm(self) -> None:
        is_blind = self._liveness.frozen and self._liveness.under_torque
        if self.state in LATCHED and self.link_is_up and not (self._cooling or is_blind):
            self.state, self.reason, self._liveness.unchanged_s = State.RESTING, "", 0.0

    def would_rearm(self, now: float) -> bool:
        """Would a press of the operator's key now be a deliberate one, to re-arm?"""
        return self.state in LATCHED and now - self._quiet_since >= config.REARM_QUIET_S

    def toggle(self, now: float) -> None:
        if self.would_rearm(now):
            self._quiet_since = now
            self.rearm()
        else:
            self.stop(now)

    def latch(self, state: State, reason: str, now: float) -> None:
        self.state, self.reason = state, reason
        self._quiet_since = now  # a press meant to stop the hand must not undo a quicker guard
        self.rest()

    def take_release(self) -> bool:
        """True once for each release that is to be sent. It goes before this tick's position."""
        due, self._release_is_due = self._release_is_due, False
        return due

    def step(self, now: float, telemetry: Telemetry) -> np.ndarray | None:
        """The joints to send now, or None if the hand is to get no position."""
        elapsed, self._stepped_at = max(now - self._stepped_at, 0.0), now
        self._watch(now, min(elapsed, LONGEST_TICK_S), telemetry)
        self.arrived = False
        if self.state in LATCHED:
            return None
        if self._holds_target and self._target is not None:
            self._target_at = now
        target = self._target if now - self._target_at <= self._stale_s else None
        if self.state is State.RESTING:
            waits = target is None or self._liveness.under_torque
            return None if waits else self._arm(telemetry.joints)
        if self._liveness.frozen:  # re-armed to find out: stay still until a reading changes
            return self._command
        dt = min(elapsed, config.MAX_STEP_S)
        if target is not None:
            self.state = State.FOLLOWING
            slew = np.where(self._ramping, min(self._slew, config.RAMP_SLEW), self._slew)
            before = self._command
            self._move(target, slew, dt, telemetry)
            on_the_way = self._command != target.clip(*self._grip.allowed)
            self._ramping &= on_the_way
            self.arrived = self._holds_target and self._has_arrived(
                before, on_the_way, dt, telemetry
            )
        elif now - self._target_at < config.LOST_RELEASE_S:
            self.state, self._ramping[:] = State.HOLDING, True
            self._move(self._command, self._slew, dt, telemetry)
        elif (self._command == self._lowest.clip(*self._grip.allowed)).all():
            self.rest()
            return None
        else:
            self.state, self._ramping[:] = State.OPENING, True
            self._move(self._lowest, min(self._slew, config.EASE_OPEN_SLEW), dt, telemetry)
        return self._command

    def _has_arrived(
        self, before: np.ndarray, on_the_way: np.ndarray, dt: float, telemetry: Telemetry
    ) -> bool:
        waiting = on_the_way & (self._command == before)
        is_busy = self._grip.is_busy(on_the_way & ~waiting, telemetry)
        if is_busy or abs(telemetry.joints - self._settled_near).max() > THERE_DEG:
            self._settled_near, self._settled_s = telemetry.joints, 0.0
        self._settled_s += dt
        if waiting.any():
            return self._settled_s >= WAITING_S
        is_there = abs(telemetry.joints - self._command).max() <= THERE_DEG
        return bool(not is_busy and (is_there or self._settled_s >= SETTLED_S))

    def _arm(self, measured: np.ndarray) -> np.ndarray:
        self.state = State.FOLLOWING
        self._reset_guards()
        inwards = measured.clip(self._lowest, self._highest) - measured
        self._command = measured + inwards.clip(-config.ENTRY_STEP_DEG, config.ENTRY_STEP_DEG)
        return self._command

    def _watch(self, now: float, elapsed: float, telemetry: Telemetry) -> None:
        was_frozen = self._liveness.frozen
        self._liveness.update(telemetry, elapsed, self.state in ARMED)
        is_blind = self._liveness.unchanged_s > config.FROZEN_S or self._liveness.was_interrupted
        if is_blind and self.state not in LATCHED:
            self.latch(State.FAULT, FROZEN, now)
        elif was_frozen and not self._liveness.frozen and self.state in LATCHED:
            self._release_is_due = True  # the servo that was cut off has missed the first
        hottest_c = telemetry.temperatures.max()
        self._cooling = hottest_c >= (config.WARM_C if self._cooling else config.HOT_C)
        if self._cooling and self.state is not State.HOT:
            servo = config.JOINTS[telemetry.temperatures.argmax()]
            remedy = f"let it cool below {config.WARM_C:.0f} °C"
            self.latch(State.HOT, f"{servo} reached {hottest_c:.0f} °C: {remedy}", now)
        if self.state not in ARMED:
            return
        self._grip.watch(elapsed, telemetry)
        if self._grip.strained_s.max() >= config.OVERCURRENT_S + config.OVERCURRENT_RELEASE_S:
            joint = self._grip.strained_s.argmax()
            name, current = config.JOINTS[joint], telemetry.currents[joint]
            self.latch(State.STALLED, f"{name} is stalled at {current:.0f} mA: free it", now)

    def _move(
        self, goal: np.ndarray, slew: np.ndarray | float, dt: float, telemetry: Telemetry
    ) -> None:
        # A loose slew puts the command ahead of the servos, and it is they that would collide.
        position = self._command.clip(telemetry.joints - LAG_DEG, telemetry.joints + LAG_DEG)
        heading, cap = self._self_collision.steer(position - self._slack, goal - self._slack, dt)
        goal, slew = self._with_slack(heading, goal), np.minimum(slew, cap)
        goal[3:] = np.minimum(goal[3:], short_of_the_palm(self._command, dt))
        goal, slew = self._grip.limit(self._command, goal, slew, dt, telemetry)
        most = slew * RANGES_DEG * dt / config.SLEW_PERIOD_S
        self._command = goal.clip(self._command - most, self._command + most)

    def _with_slack(self, in_model: np.ndarray, asked: np.ndarray) -> np.ndarray:
        """A joint that the guard left alone is exactly as asked, or it would never arrive."""
        return np.where(in_model == asked - self._slack, asked, in_model + self._slack)
