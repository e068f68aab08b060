"""The hand shapes to which a pose applies: those of the bundled pinches, and of a taught take."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rig import bundled
from rig.helpers import config, poses
from rig.learn import shapes
from rig.learn.shapes import FINGER_BENDS, GAPS

# A bundled pinch is a box in the measures of shape: angles in degrees, then gaps in palms.
OUTLIERS_PERCENT = 5.0  # of the people, left outside the box on each measure
PINCH_TOLERANCE = np.array([6.0] * config.N_CHANNELS + [0.07] * 4)  # added to the box
# Beyond the box, its weight falls to 0 over this distance: short of one finger curled on its own.
PINCH_FADE = np.array([16.0] * config.N_CHANNELS + [0.48] * 4)
PINCHING_BEND_DEG = (12.0, 24.0)  # from straight to enough: some people hardly bend to pinch
DRAGGED_BEND_DEG = 34.0  # is allowed in the others: a pinch drags its neighbours along
NEAREST_TIP = (0.1, 0.35)  # palms: it fades out as another fingertip is this much nearer the thumb

# A taught pose applies by the distance to the nearest frame of its take.
FULL_WITHIN, GONE_AT = 1.3, 3.2  # the same person's next hold is usually within the first
RIVAL_MARGIN = 1.0  # it fades out as a rival pose comes this close to being as near
MOST_EXAMPLES = 96


@dataclass(frozen=True, eq=False)
class PinchRegion:
    name: str
    channels: np.ndarray  # (7,) bool: those that the pinch takes over
    lowest: np.ndarray  # (11,)
    highest: np.ndarray
    fade: np.ndarray

    @property
    def action(self) -> np.ndarray:
        return poses.to_channels(poses.NAMED[self.name])

    def weight(self, hand_shapes: np.ndarray) -> np.ndarray:
        """(N, 11) -> (N,), from 1 inside to 0 well outside."""
        outside = abs(hand_shapes - hand_shapes.clip(self.lowest, self.highest)) / self.fade
        gaps = hand_shapes[:, GAPS]
        further = gaps[:, poses.PINCHES.index(self.name)] - gaps.min(axis=1)
        return (1 - outside).clip(0).prod(axis=1) * np.interp(further, NEAREST_TIP, (1, 0))


def pinch_regions(people: bundled.People) -> list[PinchRegion]:
    """From many people's pinches: tips as close, that finger bent, and the others as straight.

    The last of these tells a pinch from a fist, in which the tips are just as close. The other
    fingers go on mirroring.
    """
    regions = []
    for finger, name in enumerate(poses.PINCHES):
        seen = shapes.measures(people.obs[people.pose == name])
        seen_highest = np.percentile(seen, 100 - OUTLIERS_PERCENT, axis=0) + PINCH_TOLERANCE
        lowest, highest = np.full_like(PINCH_FADE, -np.inf), np.full_like(PINCH_FADE, np.inf)
        bend, gap = FINGER_BENDS.start + finger, GAPS.start + finger
        highest[FINGER_BENDS] = seen_highest[FINGER_BENDS].clip(DRAGGED_BEND_DEG)
        highest[bend], highest[gap] = np.inf, seen_highest[gap]
        fade = PINCH_FADE.copy()
        lowest[bend], fade[bend] = PINCHING_BEND_DEG[1], np.ptp(PINCHING_BEND_DEG)
        channels = np.isin(np.arange(config.N_CHANNELS), (0, 1, 2, bend))
        regions.append(PinchRegion(name, channels, lowest, highest, fade))
    return regions


@dataclass(frozen=True, eq=False)
class TaughtRegion:
    name: str
    action: np.ndarray  # (7,)
    examples: np.ndarray  # (N, 11) shapes that were held
    rivals: np.ndarray  # (M, 11) shapes that must keep a very different command

    channels = np.ones(config.N_CHANNELS, bool)

    def weight(self, hand_shapes: np.ndarray) -> np.ndarray:
        apart = shapes.nearest(hand_shapes, self.examples)
        weight = ((GONE_AT - apart) / (GONE_AT - FULL_WITHIN)).clip(0, 1)
        near = weight > 0
        lead = shapes.nearest(hand_shapes[near], self.rivals) - apart[near]
        weight[near] *= (lead / RIVAL_MARGIN).clip(0, 1)
        return weight


def recognise(
    hand_shape: np.ndarray, taught: Sequence[TaughtRegion], pinches: Sequence[PinchRegion]
) -> str | None:
    """The name of the pose that has the larger say over this (11,) shape's command, if any."""
    one = hand_shape[None]
    if applying := [region for region in taught if region.weight(one)[0] > 0.5]:
        return min(applying, key=lambda region: shapes.nearest(one, region.examples)[0]).name
    weight, name = max(((pinch.weight(one)[0], pinch.name) for pinch in pinches), default=(0, ""))
    return name if weight > 0.5 else None
