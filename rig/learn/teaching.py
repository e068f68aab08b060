"""From taught takes to regions, and whether a take conflicts with a pose that is already known."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from rig.hand.contacts import pinching
from rig.hand.kinematics import tip_gaps
from rig.helpers import poses
from rig.learn import regions, shapes, standard_poses
from rig.learn.regions import TaughtRegion
from rig.records.takes import Take

FEWEST_FRAMES = 10
# Two commands are very different if one finger's channels, or the thumb's three on average, are
# this far apart.
FINGER_APART, THUMB_APART = 0.45, 0.55
OPENED_MM = 35.0  # a pinch whose tips are this much further apart is no longer that pinch
CONFLICT_SHARE = 0.25  # of a take's held frames, that are another pose's shape
SUPERSEDED = 0.8  # an older take is left out if a newer one has this weight on most of its frames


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
class TaughtPose:
    """A take without its stray frames."""

    take: Take
    obs: np.ndarray  # (N, 63)
    on_purpose: bool  # it may replace a pose that it conflicts with

    @classmethod
    def of(cls, take: Take, on_purpose: bool = False) -> "TaughtPose":
        obs = take.rows["obs"]
        held = obs[shapes.held(shapes.measures(obs))]
        return cls(take, held, on_purpose or bool(take.rows["replaces"][0]))

    @cached_property
    def shapes(self) -> np.ndarray:
        return shapes.measures(shapes.evenly(self.obs, regions.MOST_EXAMPLES))

    @cached_property
    def _classes(self) -> np.ndarray:
        return standard_poses.classify(self.shapes)

    @cached_property
    def standard(self) -> list[str]:
        """The standard poses whose shape this take has."""
        shares = {name: (self._classes == name).mean() for name in standard_poses.JOINTS}
        return [name for name, share in shares.items() if share >= CONFLICT_SHARE]

    @cached_property
    def contradicted(self) -> list[str]:
        """The standard poses whose command is very different from this one."""
        actions = {name: poses.to_channels(j) for name, j in standard_poses.JOINTS.items()}
        return [name for name, known in actions.items() if _contradicts(self.take.action, known)]

    def standard_conflict(self) -> str | None:
        """The standard pose to which this would give a very different command, unasked."""
        conflicts = set(self.standard) & set(self.contradicted) - {self.take.name}
        return None if self.on_purpose else min(conflicts, default=None)

    def region(self, others: Sequence["TaughtPose"] = ()) -> TaughtRegion:
        protected = [name for name in self.contradicted if name not in self.standard]
        rivals = [standard_poses.example_shapes()[name] for name in protected]
        rivals += [o.shapes for o in others if _contradicts(self.take.action, o.take.action)]
        # A few frames that the tracker took for a protected pose must not claim it.
        examples = self.shapes[~np.isin(self._classes, protected)]
        no_shapes = self.shapes[:0]
        return TaughtRegion(
            self.take.name, self.take.action, examples, np.vstack([no_shapes, *rivals])
        )

    def keeping(self, frames: np.ndarray) -> "TaughtPose":
        return replace(self, obs=self.obs[frames])


def current(takes: Sequence[Take], on_purpose: bool = False) -> list[TaughtPose]:
    """The taught takes that still count, oldest first: teaching a shape again replaces the old."""
    kept: list[TaughtPose] = []
    newer: list[TaughtRegion] = []
    for take in reversed(takes):
        if take.taught and len(take.rows) >= FEWEST_FRAMES:
            pose = TaughtPose.of(take, on_purpose)
            others = (r for r in newer if r.name != take.name or (r.action != take.action).any())
            if not any(np.median(region.weight(pose.shapes)) > SUPERSEDED for region in others):
                kept.append(pose)
                newer.append(pose.region())
    return kept[::-1]


def regions_of(taught: Sequence[TaughtPose]) -> list[TaughtRegion]:
    return [pose.region(taught) for pose in taught]


def conflict(new: TaughtPose, earlier: Sequence[TaughtPose]) -> str | None:
    """In words, the known pose to which a new take would give a very different command."""
    if new.on_purpose:
        return None
    region, is_settled = new.region(), False
    for old in reversed(earlier):
        if (region.weight(old.shapes) > SUPERSEDED).mean() >= CONFLICT_SHARE:
            if old.take.name != new.take.name and _contradicts(new.take.action, old.take.action):
                return str(old.take)
            is_settled |= old.on_purpose  # that take has already replaced the standard pose
    name = None if is_settled else new.standard_conflict()
    return name and standard_poses.DESCRIPTIONS[name]
