"""One label for any pose: a base's, blended into a pinch or a correction near its hand shapes.

Training on corrected frames and mirrored frames side by side would give one shape two labels.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from rig.learn import shapes, standard_poses
from rig.learn.regions import CorrectedRegion, PinchRegion
from rig.sample import Controller


@dataclass(frozen=True)
class Teacher:
    base: Controller  # the expert, or the policy that training resumes
    pinches: Sequence[PinchRegion] = ()
    corrections: Sequence[CorrectedRegion] = ()  # applied last, so they take precedence

    def __call__(self, obs: np.ndarray) -> np.ndarray:
        """(N, 63) -> (N, 7)"""
        hand_shapes = shapes.measures(obs)
        pinching = ((pinch, pinch.weight(hand_shapes)) for pinch in self.pinches)
        return corrected(_blend(self.base(obs), pinching), hand_shapes, self.corrections)


def corrected(
    labels: np.ndarray, hand_shapes: np.ndarray, regions: Sequence[CorrectedRegion]
) -> np.ndarray:
    if not regions:
        return labels
    to_standard = standard_poses.distances(hand_shapes)
    return _blend(labels, ((region, region.weight(hand_shapes, to_standard)) for region in regions))


def _blend(
    labels: np.ndarray, weighted: Iterable[tuple[PinchRegion | CorrectedRegion, np.ndarray]]
) -> np.ndarray:
    """(N, 7) labels, moved towards the action of each region by its (N,) weights."""
    total, shares = labels.astype(float), np.ones(labels.shape)
    for region, weight in weighted:
        # Sharing by odds lets a region decide inside itself even where a neighbour's fade reaches.
        near = np.flatnonzero(weight)
        odds = np.outer(weight[near] / (1 + 1e-6 - weight[near]), region.channels)
        total[near] += odds * region.action
        shares[near] += odds
    return (total / shares).astype(np.float32)
