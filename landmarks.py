"""From 21 world landmarks to the 63-number canonical pose, and whether a pose is believable.

The canonical frame has its origin at the wrist, y towards the middle knuckle, z out of the palm
and x towards the thumb. Its unit is the distance from wrist to middle knuckle: one "palm".
"""

import math

import numpy as np
from numpy.typing import ArrayLike

from config import SIDES

WRIST, THUMB_CMC, THUMB_MCP, THUMB_TIP = 0, 1, 2, 4
INDEX_MCP, MIDDLE_MCP, LITTLE_MCP = 5, 9, 17
CHAINS = np.array([[WRIST, *range(first, first + 4)] for first in (1, 5, 9, 13, 17)])
FINGERTIPS = CHAINS[1:, -1]

DEGENERATE = 1e-3  # palms: a bone or a palm thinner than this has no direction
MIN_PALM_WIDTH = 0.2  # palms; real ones measure 0.5-0.8
MIN_THUMB_LIFT = -0.15  # sine of the angle by which the thumb may lie behind the palm
THROUGH_PALM = (0.06, 0.2)  # palms beside the index knuckle, and above the palm's plane
STRAIGHT_FINGER = 0.6  # cosine between a straight finger and the palm's axis, at least
WAY_IN_S = 0.7  # later than this after the thumb was out, it is one bad frame of a real pose
EDGE_ON_DOUBT_S = 2.0  # bounds the wait when the thumb really did slide flat across the palm


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / length(vectors)[..., None]


def length(vectors: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("...i,...i", vectors, vectors))


def _cross(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    # np.cross spends longer on its checks than the whole of extract_features takes.
    return a[..., [1, 2, 0]] * b[..., [2, 0, 1]] - a[..., [2, 0, 1]] * b[..., [1, 2, 0]]


def points(obs: ArrayLike) -> np.ndarray:
    """(..., 63) -> (..., 21, 3)"""
    obs = np.asarray(obs)
    if obs.shape[-1:] != (63,):
        raise ValueError(f"A pose has shape (..., 63), not {obs.shape}.")
    return obs.reshape(*obs.shape[:-1], 21, 3)


def bones(hand: np.ndarray) -> np.ndarray:
    """(..., 21, 3) -> (..., 5, 4, 3): each digit's bones, from the wrist outwards."""
    return hand[..., CHAINS[:, 1:], :] - hand[..., CHAINS[:, :-1], :]


def from_bones(digit_bones: np.ndarray) -> np.ndarray:
    """(..., 5, 4, 3) -> (..., 63): the canonical pose of the hand that has these bones."""
    hand = np.zeros((*digit_bones.shape[:-3], 21, 3), np.float32)
    hand[..., CHAINS[:, 1:], :] = digit_bones.cumsum(axis=-2)
    return extract_features(hand)


def extract_features(world: ArrayLike, side: str = "right") -> np.ndarray:
    """(..., 21, 3) metres -> (..., 63) float32. A degenerate pose is no hand: all NaN."""
    if side not in SIDES:
        raise ValueError(f"side must be one of {SIDES}, not {side!r}.")
    hand = np.asarray(world, dtype=np.float64)
    if hand.shape[-2:] != (21, 3):
        raise ValueError(f"Landmarks have shape (..., 21, 3), not {hand.shape}.")
    with np.errstate(all="ignore"):
        hand = hand - hand[..., :1, :]
        if side == "left":
            hand[..., 0] *= -1
        hand /= length(hand[..., MIDDLE_MCP, :])[..., None, None]
        y = hand[..., MIDDLE_MCP, :]
        normal = _cross(hand[..., INDEX_MCP, :], hand[..., LITTLE_MCP, :])
        normal -= (normal * y).sum(axis=-1, keepdims=True) * y
        z = unit(normal)
        pose = (hand @ np.stack([_cross(y, z), y, z], axis=-1)).astype(np.float32)
        obs = pose.reshape(*pose.shape[:-2], 63)
        thinnest = np.minimum(length(normal), length(bones(hand)).min(axis=(-2, -1)))
        obs[~((thinnest > DEGENERATE) & np.isfinite(obs).all(axis=-1))] = np.nan
    return obs


def reflect(obs: np.ndarray) -> np.ndarray:
    """The pose that the mirror image of the same landmarks gives."""
    return (points(obs) * np.array([1, 1, -1], obs.dtype)).reshape(obs.shape)


def curls_backwards(obs: np.ndarray) -> bool:
    """Do these (N, 63) poses curl towards the back of the palm, as mirrored ones do?"""
    return bool(points(obs)[:, FINGERTIPS, 2].mean() < 0)


def possible(obs: np.ndarray) -> np.ndarray:
    """(..., 63) -> (...): false where the palm has collapsed or the thumb grows from its back."""
    hand = points(obs)
    width = length(hand[..., INDEX_MCP, :] - hand[..., LITTLE_MCP, :])
    thumb_lift = unit(hand[..., THUMB_MCP, :] - hand[..., THUMB_CMC, :])[..., 2]
    return (width > MIN_PALM_WIDTH) & (thumb_lift > MIN_THUMB_LIFT)


class PoseValidator:
    """Judges one hand's poses, in order.

    When an open hand turns its thumb to the camera, the tracker keeps the palm facing us, passes
    the thumb through it and curls the hidden fingers. The result looks just like a real pinch; only
    the way in is impossible. So doubt starts there, and lasts while the hand keeps that shape.
    """

    def __init__(self) -> None:
        self._doubt_until = self._thumb_out_at = -math.inf

    def accepts(self, obs: np.ndarray, t: float) -> bool:
        hand = points(obs)
        beside, above = hand[THUMB_TIP, 0] - hand[INDEX_MCP, 0], hand[THUMB_TIP, 2]
        straight = unit(hand[FINGERTIPS[:2]] - hand[[INDEX_MCP, MIDDLE_MCP]])[:, 1].min()
        over_palm, is_possible = beside < THROUGH_PALM[0], bool(possible(obs))
        if straight < STRAIGHT_FINGER:
            self._doubt_until = -math.inf
        elif is_possible and not over_palm:
            self._doubt_until, self._thumb_out_at = -math.inf, t
        elif above < THROUGH_PALM[1]:
            if t < max(self._thumb_out_at + WAY_IN_S, self._doubt_until):
                self._doubt_until = t + EDGE_ON_DOUBT_S
            return False
        return is_possible and t >= self._doubt_until
