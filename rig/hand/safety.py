"""What the hand may be told, and when. No input or output, and no clock of its own."""

import itertools
import math

import numpy as np
from numpy.typing import ArrayLike

from rig.hand.liveness import FROZEN, STALE_S, Liveness
from rig.hand.motion import THERE_DEG, Motion
from rig.hand.pinch import Slack
from rig.hand.state import ARMED, LATCHED, State, Telemetry
from rig.helpers import config

LONGEST_TICK_S = 0.1  # one reading stands for no longer than this, however slow the tick was
SETTLED_S = 0.2  # a joint that stays within THERE_DEG of any angle for this long has arrived
WAITING_S = 0.5  # for a digit that never gets out of the way, because an object holds it
JAMMED_S = 1.3  # of high current: a joint then counts as blocked, though it is still backing off
STIRRING_S = 0.1  # a release is repeated until the hand has lain still for this long


class Safety:
    def __init__(self, limits: np.ndarray, slew: float, now: float, telemetry: Telemetry) -> None:
        """`limits` is (2, 7) degrees, from poses.safe_range."""
        self.state = State.RESTING
        self.reason = ""  # why it is latched
        self.link_is_up = True
        self.arrived = False  # at the target, or as near as it can get
        self._lowest = np.maximum(limits[0], config.WIRE_FLOOR_DEG)
        self._highest = np.maximum(limits[1], self._lowest)
        self._slew = slew
        self.longest_step_s = config.MAX_STEP_S  # more, for a simulated clock that ticks slowly
        self._slack = Slack()
        self._target: np.ndarray | None = None
        self._holds_target = False
        self._target_at, self._stepped_at = -math.inf, now
        self._quiet_since = -math.inf  # of the last key press or latch
        # After a reset, the firmware can be wrong about the servos' control mode, and a position
        # would drive them to their stops. A release puts the two in step, so one always goes first.
        self._release_is_due = True
        self._stirred_at = -math.inf
        self._stale_s = config.STALE_TARGET_S[1]
        self._cooling = False  # from HOT_C until it is below WARM_C again
        self._liveness = Liveness(telemetry)
        self._settled_near, self._settled_s = telemetry.joints, 0.0
        self._start_from(self._lowest)

    def _start_from(self, command: np.ndarray) -> None:
        self._ramping = np.ones(config.N_JOINTS, bool)
        self._motion = Motion(np.array([self._lowest, self._highest]), command, self._slack)

    @property
    def gripping(self) -> np.ndarray:
        """Which joints are held short of their target because they met something."""
        return self._motion.grip.limited & (self.state in ARMED)

    @property
    def is_stirring(self) -> bool:
        """Is it released, yet still moving or pulling?"""
        return self.state not in ARMED and self._stepped_at - self._stirred_at < STIRRING_S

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
            servo = config.JOINT_NAMES[telemetry.temperatures.argmax()]
            return f"the {servo} servo is getting hot: open your hand and let it rest"
        if not self.reason and self.gripping.any():
            joints = ", ".join(itertools.compress(config.JOINT_NAMES, self.gripping))
            return f"gripping with {joints}: the force is being limited"
        return self.reason

    def set_target(self, joints: ArrayLike | None, now: float, hold: bool = False) -> None:
        """None, or anything but seven finite numbers, means that the operator's hand is lost.

        Without `hold` it is part of a stream, and counts as lost if no other follows soon.
        """
        target = np.asarray(joints, dtype=float)
        self._target, self._holds_target = None, hold
        self.keep_waiting()
        is_a_pose = target.shape == (config.N_JOINTS,) and np.isfinite(target).all()
        if is_a_pose and self.state not in LATCHED:
            shortest, longest = config.STALE_TARGET_S
            self._stale_s = min(max(2.5 * (now - self._target_at), shortest), longest)
            self._target, self._target_at = target.clip(self._lowest, self._highest), now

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

    def keep_waiting(self) -> None:
        """However still the hand has been, it has not arrived."""
        self.arrived, self._settled_s = False, 0.0

    def take_release(self) -> bool:
        """True once for each release that is to be sent. It goes before this tick's position."""
        due, self._release_is_due = self._release_is_due, False
        # The firmware gives a servo torque 200 as springs pull it out of its range, and would go on
        # doing so. It does it once for each crossing, so another release leaves the servo at rest.
        return due or self.is_stirring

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
        if self._liveness.unchanged_s > STALE_S:
            return None
        motion, dt = self._motion, min(elapsed, self.longest_step_s)
        if self._liveness.frozen:  # re-armed to find out: stay still until a reading changes
            return motion.command
        if target is not None:
            self.state, before = State.FOLLOWING, motion.command
            slew = np.where(self._ramping, min(self._slew, config.RAMP_SLEW), self._slew)
            motion.towards(target, slew, dt, telemetry, trembles=not self._holds_target)
            self._ramping &= motion.command != motion.goal
            self.arrived = self._holds_target and self._has_arrived(before, dt, telemetry)
        elif now - self._target_at < config.LOST_RELEASE_S:
            self.state, self._ramping[:] = State.HOLDING, True
            motion.hold(self._slew, dt, telemetry)
        elif self.state is State.OPENING and self._is_open():
            self.rest()
            return None
        else:
            self.state, self._ramping[:] = State.OPENING, True
            motion.towards(self._lowest, min(self._slew, config.EASE_OPEN_SLEW), dt, telemetry)
        return motion.command

    def _is_open(self) -> bool:
        """As far as it can be: a swing may be blocked on its way back."""
        command, goal = self._motion.command, self._motion.goal
        return bool(((command == self._lowest) | (goal > self._lowest) & self.gripping).all())

    def _has_arrived(self, before: np.ndarray, dt: float, telemetry: Telemetry) -> bool:
        command, grip = self._motion.command, self._motion.grip
        strains = (telemetry.currents > config.OVERCURRENT_MA) & (grip.strained_s < JAMMED_S)
        is_busy = (strains | (command != before) & ~grip.limited).any()
        if is_busy or abs(telemetry.joints - self._settled_near).max() > THERE_DEG:
            self._settled_near, self._settled_s = telemetry.joints, 0.0
        self._settled_s += dt
        if (command != self._motion.goal).any():
            return self._settled_s >= WAITING_S
        is_there = abs(telemetry.joints - command).max() <= THERE_DEG and not grip.limited.any()
        return bool(not is_busy and (is_there or self._settled_s >= SETTLED_S))

    def _arm(self, measured: np.ndarray) -> np.ndarray:
        self.state = State.FOLLOWING
        inwards = measured.clip(self._lowest, self._highest) - measured
        self._start_from(measured + inwards.clip(-config.ENTRY_STEP_DEG, config.ENTRY_STEP_DEG))
        return self._motion.command

    def _watch(self, now: float, elapsed: float, telemetry: Telemetry) -> None:
        was_frozen = self._liveness.frozen
        command = self._motion.command if self.state in ARMED else None
        self._liveness.update(telemetry, elapsed, command)
        if self._liveness.stirred:
            self._stirred_at = now
        is_blind = self._liveness.unchanged_s > config.FROZEN_S or self._liveness.was_interrupted
        if is_blind and self.state not in LATCHED:
            self.latch(State.FAULT, FROZEN, now)
        elif was_frozen and not self._liveness.frozen and self.state in LATCHED:
            self._release_is_due = True  # the servo that was cut off has missed the first
        hottest_c = telemetry.temperatures.max()
        self._cooling = hottest_c >= (config.WARM_C if self._cooling else config.HOT_C)
        if self._cooling and self.state is not State.HOT:
            servo = config.JOINT_NAMES[telemetry.temperatures.argmax()]
            remedy = f"let it cool below {config.WARM_C:.0f} °C"
            self.latch(State.HOT, f"{servo} reached {hottest_c:.0f} °C: {remedy}", now)
        if self.state not in ARMED:
            return
        grip = self._motion.grip
        grip.watch(elapsed, self._motion.command, telemetry)
        if grip.strained_s.max() >= config.OVERCURRENT_S + config.OVERCURRENT_RELEASE_S:
            joint = grip.strained_s.argmax()
            name, current = config.JOINT_NAMES[joint], telemetry.currents[joint]
            remedy = "free it, or if nothing holds it, home the hand"
            self.latch(State.STALLED, f"{name} is stalled at {current:.0f} mA: {remedy}", now)
