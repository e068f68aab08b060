"""The hand shapes to which a bundled pinch applies, and those to which a correction does."""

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

# A correction applies by the distance to the nearest frame of its take.
FULL_WITHIN, GONE_AT = 1.3, 3.2  # the same person's next hold is usually within the first
AT_REST = 0.5  # a movement starts this far from the usual open hand
# It fades out near another known pose, by that pose's share of the two distances.
RIVAL_SHARE = (0.3, 0.6)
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
class CorrectedRegion:
    """Round the shapes that were held, and drawn out along the movement from the open hand."""

    action: np.ndarray  # (7,)
    channels: np.ndarray  # (7,) bool: those that it takes over
    examples: np.ndarray  # (N, 11) shapes that were held
    rest: np.ndarray  # (11,) the open hand
    rivals: np.ndarray  # bool, for each standard pose: it must keep its own command

    def weight(self, hand_shapes: np.ndarray, to_standard: np.ndarray) -> np.ndarray:
        """(N, 11) shapes, and their distances to each standard pose -> (N,) from 0 to 1."""
        centre = self.examples.mean(axis=0)
        movement = (self.rest - centre) / shapes.SCALE
        length = max(float(np.linalg.norm(movement)), 1e-6)
        # A step back towards the open hand counts for less, so that the fade lasts all the way.
        shrink = 1 - GONE_AT / max(length - AT_REST, GONE_AT)
        offsets = (hand_shapes - centre) / shapes.SCALE
        offsets -= np.outer(shrink * (offsets @ movement).clip(0) / length**2, movement)
        reach = GONE_AT + shapes.nearest(self.examples, centre[None]).max()
        near = np.einsum("ij,ij->i", offsets, offsets) < reach**2  # only to save time

        apart = shapes.nearest(centre + offsets[near] * shapes.SCALE, self.examples)
        to_rival = to_standard[near][:, self.rivals].min(axis=1, initial=1e6) + 1e-6
        weight = np.zeros(len(hand_shapes))
        weight[near] = np.interp(apart, (FULL_WITHIN, GONE_AT), (1, 0))
        weight[near] *= np.interp(to_rival / (to_rival + apart), RIVAL_SHARE, (0, 1))
        return weight
