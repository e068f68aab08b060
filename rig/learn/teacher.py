"""One label for any pose: the expert's, blended into a taught pose near the shapes that it has.

Training on taught frames and expert frames side by side would give one hand shape two labels.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rig.helpers import Calibration, config, mapping
from rig.learn import shapes
from rig.learn.regions import PinchRegion, TaughtRegion


@dataclass(frozen=True)
class Teacher:
    calibration: Calibration
    pinches: Sequence[PinchRegion] = ()
    taught: Sequence[TaughtRegion] = ()  # applied last, so they take precedence

    def __call__(self, obs: np.ndarray) -> np.ndarray:
        """(N, 63) -> (N, 7)"""
        hand_shapes = shapes.measures(obs)
        labels = mapping.normalise(hand_shapes[:, : config.N_CHANNELS], self.calibration)
        return blend(blend(labels, hand_shapes, self.pinches), hand_shapes, self.taught)


def blend(
    labels: np.ndarray, hand_shapes: np.ndarray, regions: Sequence[PinchRegion | TaughtRegion]
) -> np.ndarray:
    """(N, 7) labels, moved towards the action of each region by its weight."""
    if not regions:
        return labels
    # Sharing by odds lets a region decide inside itself even where a neighbour's fade reaches.
    weights = np.array([region.weight(hand_shapes) for region in regions], float)
    odds = weights / (1 + 1e-6 - weights)
    shares = odds / (1 + odds.sum(axis=0))
    changes = (
        share[:, None] * region.channels * (region.action - labels)
        for share, region in zip(shares, regions, strict=True)
    )
    return (labels + sum(changes)).astype(np.float32)
