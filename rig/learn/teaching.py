"""From takes to corrections: which still count, and which conflict with a known pose.

A taught pose is a correction of all seven joints.
"""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from rig.hand.contacts import pinching
from rig.hand.kinematics import tip_gaps
from rig.helpers import Calibration, mapping, poses
from rig.learn import regions, shapes, standard_poses
from rig.learn.regions import CorrectedRegion
from rig.learn.standard_poses import SAME_POSE
from rig.records.takes import Take
from rig.sample import Controller

FEWEST_FRAMES = 10  # of a pose
# Two commands are very different if one finger's channels, or the thumb's three on average, are
# this far apart.
FINGER_APART, THUMB_APART = 0.45, 0.55
AGREEING = 0.02  # of a channel
OPENED_MM = 35.0  # a pinch whose tips are this much further apart is no longer that pinch
TELLING_SHARE = 0.25  # of a take's frames: fewer may be strays

log = logging.getLogger(__name__)


def very_different(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """(..., 7) channels, twice -> (...) bool"""
    apart = abs(one - other)
    return (apart[..., 3:].max(axis=-1) > FINGER_APART) | (apart[..., :3].mean(-1) > THUMB_APART)


def _contradicts(action: np.ndarray, known: np.ndarray) -> bool:
    """Very different, or a pinch that no longer comes near to closing."""
    joints, known_joints = poses.to_joints(np.array([action, known]))
    opened = pinching(known_joints) & (tip_gaps(joints) > tip_gaps(known_joints) + OPENED_MM)
    return bool(very_different(action, known) or opened.any())


@dataclass(frozen=True, eq=False)
class Correction:
    """A take without its stray frames."""

    take: Take
    rows: np.ndarray  # those of the take that show the shape that was meant
    channels: np.ndarray  # (7,) bool: those of the take that no later one overrules
    on_purpose: bool  # it may replace a pose that it conflicts with

    @classmethod
    def of(cls, take: Take, calibration: Calibration, on_purpose: bool = False) -> "Correction":
        # A range may run from before the movement until after it, where nothing is wrong.
        errors = abs(mapping.expert(take.rows["obs"], calibration) - take.action)
        is_wrong = (errors[:, take.channels] > AGREEING).any(axis=1)
        rows = take.rows[is_wrong] if is_wrong.mean() >= TELLING_SHARE else take.rows
        held = rows[shapes.held(shapes.measures(rows["obs"]))]
        return cls(take, held, take.channels, on_purpose or bool(take.rows["replaces"][0]))

    @property
    def obs(self) -> np.ndarray:
        return self.rows["obs"]

    @cached_property
    def shapes(self) -> np.ndarray:
        return shapes.measures(shapes.evenly(self.obs, regions.MOST_EXAMPLES))

    @cached_property
    def centre(self) -> np.ndarray:
        return np.median(self.shapes, axis=0)

    @cached_property
    def _classes(self) -> np.ndarray:
        return standard_poses.classify(self.shapes)

    @cached_property
    def standard(self) -> list[str]:
        """The standard poses whose shape this take has."""
        return [n for n in standard_poses.JOINTS if (self._classes == n).mean() >= TELLING_SHARE]

    @cached_property
    def contradicted(self) -> list[str]:
        """Those of them to which it gives a very different command."""
        actions = {name: poses.to_channels(standard_poses.JOINTS[name]) for name in self.standard}
        return [name for name, known in actions.items() if _contradicts(self.applied(known), known)]

    @cached_property
    def region(self) -> CorrectedRegion:
        rivals = ~np.isin(list(standard_poses.JOINTS), self.standard)
        # A few frames that the tracker took for another known pose must not claim it.
        is_own = np.isin(self._classes, ["", *self.standard])
        examples = self.shapes[is_own] if is_own.any() else self.shapes
        rest = standard_poses.rest()
        return CorrectedRegion(self.take.action, self.channels, examples, rest, rivals)

    def applied(self, action: np.ndarray) -> np.ndarray:
        return np.where(self.channels, self.take.action, action)

    def error_deg(self, policy: Controller) -> float:
        """On its worst joint, in the median frame."""
        actions = policy(self.obs)
        errors = abs(poses.to_joints(actions) - poses.to_joints(self.applied(actions)))
        return float(np.median(errors.max(axis=1)))

    def standard_conflict(self) -> str | None:
        """The standard pose to which this would give a very different command, unasked."""
        conflicts = set(self.contradicted) - {self.take.name}
        return None if self.on_purpose else min(conflicts, default=None)

    def keeping(self, frames: np.ndarray) -> "Correction":
        return replace(self, rows=self.rows[frames])


def apart(centre: np.ndarray, others: Sequence[Correction]) -> np.ndarray:
    """How far this (11,) shape is from that of each of the others."""
    centres = np.reshape([other.centre for other in others], (-1, len(centre)))
    return shapes.nearest(centres, centre[None])


def current(
    takes: Sequence[Take], calibration: Calibration, on_purpose: bool = False
) -> list[Correction]:
    """Those that still count, oldest first. On one hand shape, the later wins each joint."""
    corrections = []
    for take in takes:
        if take.is_pose and len(take.rows) < FEWEST_FRAMES:
            log.info("Left out %s: it has under %d frames.", take, FEWEST_FRAMES)
        elif take.taught:
            corrections.append(Correction.of(take, calibration, on_purpose))
    centres = np.array([correction.centre for correction in corrections])
    actions = np.array([correction.take.action for correction in corrections])
    names = np.array([c.take.name if c.take.is_pose else "" for c in corrections])
    channels = np.array([correction.channels for correction in corrections])
    for old in reversed(range(len(corrections))):
        later = slice(old + 1, None)
        is_renamed = (names[later] != names[old]) & (names[later] != "") & (names[old] != "")
        differs = (abs(actions[later] - actions[old]) > AGREEING) | is_renamed[:, None]
        is_near = shapes.nearest(centres[later], centres[[old]]) < SAME_POSE
        overruled = differs & is_near[:, None] & channels[later] & channels[old]
        if overruled.any():
            winner = corrections[old + 1 + np.flatnonzero(overruled.any(axis=1))[-1]].take
            loser = corrections[old].take
            log.info("On one hand shape, %s disagrees with %s. The later wins.", loser, winner)
            channels[old] &= ~overruled.any(axis=0)
            if winner.is_pose:  # it takes the shape whole
                channels[old] = False
    return [replace(c, channels=k) for c, k in zip(corrections, channels, strict=True) if k.any()]


def conflict(new: Correction, earlier: Sequence[Correction] = ()) -> str | None:
    """In words, the known pose to which a new take would give a very different command."""
    if new.take.is_pose and not new.on_purpose:
        for number in np.flatnonzero(apart(new.centre, earlier) < SAME_POSE)[::-1].tolist():
            old = earlier[number].take
            is_another = old.is_pose and old.name != new.take.name
            if is_another and _contradicts(new.take.action, old.action):
                return str(old)
    name = new.standard_conflict()
    return name and standard_poses.DESCRIPTIONS[name]
