"""The current guard: a strained joint backs off, and keeps a lighter grip until it is let go."""

import numpy as np

from rig.hand.state import Telemetry
from rig.helpers import config

RANGES_DEG = np.array(config.JOINT_LIMITS_DEG)
OVERCURRENT_MA = np.array(config.OVERCURRENT_MA)
ABD, FLEX, CURL = range(3)
LEAD_DEG = 8.0  # a servo this far from its command gives all the torque that it may
LET_GO_DEG = 10.0  # an operator's open hand asks for about this much, which always ends a grip
RETREAT_DEG = 3.0  # an operator who asks for this much less need not wait for the back-off
JAMMED_S = 1.3  # of high current: a joint then counts as blocked, though it is still backing off


class Grip:
    def __init__(self, lowest: np.ndarray, highest: np.ndarray, slew: float) -> None:
        self._lowest, self._highest = lowest, highest
        self._back_slew = min(slew, config.RAMP_SLEW)
        self.allowed = np.array([lowest, highest])  # the safe range, narrowed by what it has met
        self.strained_s = np.zeros(config.N_JOINTS)
        self._backing = np.zeros(config.N_JOINTS)  # the direction in which each backs off

    @property
    def limited(self) -> np.ndarray:
        """Which joints are held short of their target because they met something."""
        return (self.allowed != [self._lowest, self._highest]).any(axis=0)

    def watch(self, elapsed: float, telemetry: Telemetry) -> None:
        # Counting down, not back to zero, so that one low reading cannot hide a stall.
        high = telemetry.currents > OVERCURRENT_MA
        self.strained_s = np.maximum(self.strained_s + np.where(high, elapsed, -elapsed), 0)

    def is_busy(self, moving: np.ndarray, telemetry: Telemetry) -> bool:
        """Is any joint moving, straining or backing off, other than one that is jammed?"""
        jammed = self.strained_s >= JAMMED_S
        jammed[CURL] |= jammed[FLEX]  # for which it backs off
        busy = moving | (self._backing != 0) | (telemetry.currents > OVERCURRENT_MA)
        return bool((busy & ~jammed).any())

    def limit(
        self,
        command: np.ndarray,
        goal: np.ndarray,
        slew: np.ndarray,
        dt: float,
        telemetry: Telemetry,
    ) -> tuple[np.ndarray, np.ndarray]:
        """The goal and the slew that each joint may have."""
        if not (self.strained_s.any() or self._backing.any() or self.limited.any()):
            return goal, slew
        headroom = OVERCURRENT_MA - telemetry.currents
        opening = self._back_off(command, headroom, telemetry)
        backing, (lowest, highest) = self._backing != 0, self.allowed
        tightening = np.interp(headroom, *config.TIGHTEN_SLEW, left=0) * ~backing
        step = tightening * RANGES_DEG * dt / config.SLEW_PERIOD_S
        np.minimum(highest + step * (command == highest), self._highest, out=highest)
        np.maximum(lowest - step * (command == lowest), self._lowest, out=lowest)
        opened = ~backing & (goal < np.maximum(highest, self._lowest + LET_GO_DEG))
        swung_away = ~backing & (goal > lowest)
        highest[opened], lowest[swung_away] = self._highest[opened], self._lowest[swung_away]

        # Further ahead of a straining servo, the command would only have further to come back.
        lead = np.where(headroom < 0, LEAD_DEG, np.inf)
        reach = telemetry.joints - lead, telemetry.joints + lead
        goal = goal.clip(np.minimum(reach[0], command), np.maximum(reach[1], command))
        # What is beyond the obstacle is covered at full speed, and the rest gently.
        beyond = (telemetry.joints - command) * self._backing > config.ENTRY_STEP_DEG
        gently = np.minimum(self._back_slew, np.interp(self.strained_s, *config.BACK_OFF_SLEW))
        backing &= (goal - command) * self._backing < RETREAT_DEG
        retreat = np.where(opening, self._lowest, self._highest)
        return (
            np.where(backing, retreat, goal.clip(lowest, highest)),
            np.where(backing, np.where(beyond, self._back_slew, gently), slew),
        )

    def _back_off(
        self, command: np.ndarray, headroom: np.ndarray, telemetry: Telemetry
    ) -> np.ndarray:
        """Start and stop backing off. Returns which joints do it by opening."""
        strained = (self.strained_s >= config.OVERCURRENT_S) & (headroom < 0)
        strained |= self.limited & (headroom < config.TIGHT_BY_MA)
        if self._backing[FLEX] and command[FLEX] <= self._lowest[FLEX]:
            # Flex has no more to give, but straightening the thumb unloads it too.
            strained[CURL], headroom[CURL] = True, min(headroom[FLEX], headroom[CURL])
        strained &= self._backing == 0
        # Tendons only pull, so they back off by opening. The abd servo can be blocked either way.
        away = np.full(config.N_JOINTS, -1.0)
        away[ABD] = 1.0 if telemetry.joints[ABD] > command[ABD] + 1 else -1.0
        self._backing[strained] = away[strained]
        opening, closing = self._backing < 0, self._backing > 0
        here, (lowest, highest) = command.clip(self._lowest, self._highest), self.allowed
        highest[opening], lowest[closing] = here[opening], here[closing]
        self._backing[headroom > config.RELIEVED_BY_MA] = 0
        return opening
