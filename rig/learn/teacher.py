"""One label for any pose: the expert's, bent towards whatever people have taught nearby.

Training on taught frames and expert frames side by side would give one hand shape two labels.
Here the taught frames mark out a region in which their pose applies, and which fades smoothly into
the expert around it.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rig.helpers import landmarks, mapping, poses

# A hand's shape is the expert's seven angles (degrees), then four thumb-to-fingertip gaps (palms).
FINGER_BENDS, GAPS = slice(3, 7), slice(7, 11)
DEPTH_WEIGHT = 0.5  # of a gap: most of the distance between touching tips is error in depth
OUTLIERS_PERCENT = 5.0  # of the taught frames, at each end of each measure
TOLERANCE = np.array([6.0] * 7 + [0.07] * 4)  # for holding the pose again on another day
FADE = np.array([25.0] * 7 + [0.5] * 4)  # beyond the region, until only the expert is left
PINCH_FADE = np.array([16.0] * 7 + [0.48] * 4)  # ends short of one finger curled on its own
PINCHING_BEND_DEG = (12.0, 24.0)  # from straight to enough: some people hardly bend to pinch
DRAGGED_BEND_DEG = 34.0  # is allowed in the others: a pinch drags its neighbours along
SUPERSEDED = 0.8  # an old lesson goes if a newer one has this much say over its frames


def shape(obs: np.ndarray) -> np.ndarray:
    """(N, 63) -> (N, 11)"""
    hand = landmarks.points(obs)
    gaps = hand[:, landmarks.FINGERTIPS] - hand[:, None, landmarks.THUMB_TIP]
    gaps[..., 2] *= DEPTH_WEIGHT
    return np.hstack([mapping.raw_signals(obs), landmarks.length(gaps)])


@dataclass(frozen=True)
class Lesson:
    action: np.ndarray  # (7,)
    channels: np.ndarray  # (7,) bool: those that the lesson takes over
    lowest: np.ndarray  # (11,) bounds of the region, in measures of shape
    highest: np.ndarray
    fade: np.ndarray

    def weight(self, shapes: np.ndarray) -> np.ndarray:
        outside = abs(shapes - shapes.clip(self.lowest, self.highest)) / self.fade
        return (1 - outside).clip(0).prod(axis=1)


def _region(obs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    lowest, highest = np.percentile(shape(obs), [OUTLIERS_PERCENT, 100 - OUTLIERS_PERCENT], axis=0)
    return lowest - TOLERANCE, highest + TOLERANCE


def pinch_lessons(obs: np.ndarray, names: np.ndarray) -> list[Lesson]:
    """From many people's pinches: tips as close, that finger bent, and the others as straight.

    The last of these tells a pinch from a fist, in which the tips are just as close. The other
    fingers go on mirroring.
    """
    lessons = []
    for finger, name in enumerate(poses.PINCHES):
        _, seen_highest = _region(obs[names == name])
        lowest, highest = np.full(11, -np.inf), np.full(11, np.inf)
        bend, gap = FINGER_BENDS.start + finger, GAPS.start + finger
        highest[FINGER_BENDS] = seen_highest[FINGER_BENDS].clip(DRAGGED_BEND_DEG)
        highest[bend], highest[gap] = np.inf, seen_highest[gap]
        fade = PINCH_FADE.copy()
        lowest[bend], fade[bend] = PINCHING_BEND_DEG[1], np.ptp(PINCHING_BEND_DEG)
        channels = np.isin(np.arange(7), (0, 1, 2, bend))
        action = poses.to_channels(poses.NAMED[name])
        lessons.append(Lesson(action, channels, lowest, highest, fade))
    return lessons


def own_lessons(takes: Sequence[tuple[np.ndarray, np.ndarray]]) -> list[Lesson]:
    """From the operator's takes, oldest first: each is (N, 63) frames and the action for them."""
    lessons: list[Lesson] = []
    for obs, action in reversed(takes):
        shapes = shape(obs)
        if not any(np.median(newer.weight(shapes)) > SUPERSEDED for newer in lessons):
            lessons.append(Lesson(action, np.ones(7, bool), *_region(obs), FADE))
    return lessons


@dataclass(frozen=True)
class Teacher:
    calibration: mapping.Calibration
    bundled: Sequence[Lesson] = ()
    own: Sequence[Lesson] = ()  # applied last, so they take precedence

    def __call__(self, obs: np.ndarray) -> np.ndarray:
        """(N, 63) -> (N, 7)"""
        labels = mapping.expert(obs, self.calibration)
        if not (self.bundled or self.own):
            return labels
        shapes = shape(obs)
        for lessons in filter(None, (self.bundled, self.own)):
            # Sharing by odds lets a lesson rule its region even where a neighbour's fade reaches.
            weights = np.array([lesson.weight(shapes) for lesson in lessons])
            odds = weights / (1 + 1e-6 - weights)
            shares = odds / (1 + odds.sum(axis=0))
            labels = labels + sum(
                share[:, None] * lesson.channels * (lesson.action - labels)
                for share, lesson in zip(shares, lessons, strict=True)
            )
        return labels.astype(np.float32)
