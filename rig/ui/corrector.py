"""The correction key: hold the robot, pick a joint, nudge it, and accept or cancel."""

from collections import deque
from dataclasses import replace

import numpy as np

from rig.helpers import Calibration, config, poses
from rig.learn import shapes, teaching
from rig.records import takes
from rig.sample import Sighting
from rig.ui.keys import ENTER
from rig.ui.panel import Panel

NUDGE_DEG = 2.0
MOMENT_S, MOMENT_WITHIN = 0.5, 1.0  # a correction takes the last frames that have about one shape
RAMP_S = 1.0


class Nudger:
    """1 to 7 pick a joint, and + and - move it."""

    def __init__(self, joints: np.ndarray) -> None:
        self.joints = joints.copy()
        self.picked: int | None = None

    def press(self, key: str) -> None:
        if key in "1234567":
            self.picked = int(key) - 1
        elif key in "+=-" and self.picked is not None:
            safe = poses.DEFAULT_SAFE_RANGE[:, self.picked]
            step = -NUDGE_DEG if key == "-" else NUDGE_DEG
            self.joints[self.picked] = (self.joints[self.picked].clip(*safe) + step).clip(*safe)

    def __str__(self) -> str:
        if self.picked is None:
            return "1 to 7 pick a joint."
        return f"{config.JOINT_NAMES[self.picked]} is at {self.joints[self.picked]:.0f} degrees."


class _Side:
    """One of the operator's hands, and what its robot was last asked for."""

    def __init__(self) -> None:
        self.recent: deque[takes.Seen] = deque()
        self.command = self.jump = np.zeros(config.N_CHANNELS)
        self.is_followed = self.is_changing = False
        self.ramp_left_s = 0.0


class Corrector:
    """Targets pass through it. Of two hands that are followed, it holds the right one's robot."""

    def __init__(self, calibration: Calibration) -> None:
        self._calibration, self._sides = calibration, (_Side(), _Side())
        self._held: _Side | None = None
        self._conflict = ""

    @property
    def is_open(self) -> bool:
        return self._held is not None

    def __call__(self, target: np.ndarray, sample: Sighting) -> np.ndarray:
        side = self._sides[sample.number]
        side.is_followed = sample.followed
        if side is self._held:
            side.command = poses.to_channels(self._nudger.joints)
        elif sample.followed:
            if side.is_changing:
                side.jump, side.ramp_left_s, side.is_changing = side.command - target, RAMP_S, False
            elif side.recent:
                side.ramp_left_s -= min(sample.t - side.recent[-1][1], RAMP_S / 10)
            if side.ramp_left_s > 0:
                target = (target + side.jump * side.ramp_left_s / RAMP_S).clip(0, 1)
            side.command = target
            side.recent.append((sample.obs, sample.t, sample.side))
            while side.recent[0][1] < sample.t - MOMENT_S:
                side.recent.popleft()
        return side.command if sample.followed else target

    def ramp(self) -> None:
        """The targets are about to jump, as another policy takes over. Spread that out."""
        for side in self._sides:
            side.is_changing = bool(side.recent)

    def press(self, key: str) -> takes.Take | None:
        """Returns the correction, if this key accepts one."""
        if self._held is None:
            if key == "c":
                self._open()
        elif key == "c":
            self._close()
        elif key == ENTER or (key == "y" and self._conflict):
            return self._accept(self._held, on_purpose=key == "y")
        else:
            self._nudger.press(key)
            self._conflict = ""
        return None

    def over(self, panel: Panel) -> Panel:
        """The stage's panel, or ours while the robot is held."""
        if self._held is None:
            return panel
        prompt = f"{str(self._nudger).capitalize()} + and - nudge it, Enter accepts, c cancels."
        if self._conflict:
            prompt = f"That would give {self._conflict} a very different command. y keeps it."
        bars = {"corrected": self._held.command, "as it was": poses.to_channels(self._before)}
        return replace(panel, prompt=prompt, bars=bars, visited=None, activity="correcting")

    def _open(self) -> None:
        for side in self._sides:
            if side.is_followed and np.isfinite(side.command).all():
                self._held, self._before = side, poses.to_joints(side.command, poses.FULL_RANGE)
                self._nudger = Nudger(self._before)

    def _close(self) -> None:
        self._held, self._conflict = None, ""
        self.ramp()

    def _accept(self, side: _Side, on_purpose: bool) -> takes.Take | None:
        joints = np.where(self._nudger.joints == self._before, np.nan, self._nudger.joints)
        if np.isnan(joints).all():
            return None
        recent = shapes.measures(np.array([obs for obs, _, _ in side.recent]))
        is_alike = shapes.nearest(recent, recent[-1:]) < MOMENT_WITHIN
        seen = [frame for frame, keep in zip(side.recent, is_alike, strict=True) if keep]
        take = takes.correction(seen, joints, self._calibration, replaces=on_purpose)
        self._conflict = teaching.conflict(teaching.Correction.of(take, self._calibration)) or ""
        if self._conflict:
            return None
        self._close()
        return take
