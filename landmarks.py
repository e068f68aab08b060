"""From 21 world landmarks to the 63-number canonical pose, and whether a pose is believable.

The canonical frame has its origin at the wrist, y towards the middle knuckle, z out of the palm
and x towards the thumb. Its unit is the distance from wrist to middle knuckle: one "palm".
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from config import SIDES

WRIST, THUMB_CMC, THUMB_MCP, THUMB_TIP = 0, 1, 2, 4
INDEX_MCP, MIDDLE_MCP, LITTLE_MCP = 5, 9, 17
CHAINS = np.array([[WRIST, *range(first, first + 4)] for first in (1, 5, 9, 13, 17)])
PARENTS = CHAINS[:, :-1].ravel()  # of landmarks 1 to 20
FINGERTIPS = CHAINS[1:, -1]
MIRROR = np.array([-1, 1, 1], np.float32)  # makes a left hand of a right one, and the reverse

DEGENERATE = 1e-3  # palms: a bone or a palm thinner than this has no direction
MIN_PALM_WIDTH = 0.2  # palms; real ones measure 0.5-0.8
MIN_THUMB_LIFT = -0.15  # sine of the angle by which the thumb may lie behind the palm


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / length(vectors)[..., None]


def length(vectors: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("...i,...i", vectors, vectors))


def _cross(a: Sequence[Any], b: Sequence[Any]) -> list[Any]:
    """Of vectors given as x, y and z: three numbers, or three arrays."""
    return [a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]]


def _normalised(vector: Sequence[Any]) -> tuple[list[Any], Any]:
    size = (vector[0] ** 2 + vector[1] ** 2 + vector[2] ** 2) ** 0.5
    return [part / size for part in vector], size


def points(obs: ArrayLike) -> np.ndarray:
    """(..., 63) -> (..., 21, 3)"""
    obs = np.asarray(obs)
    if obs.shape[-1:] != (63,):
        raise ValueError(f"A pose has shape (..., 63), not {obs.shape}.")
    return obs.reshape(*obs.shape[:-1], 21, 3)


def bones(hand: np.ndarray) -> np.ndarray:
    """(..., 21, 3) -> (..., 5, 4, 3): each digit's bones, from the wrist outwards."""
    steps = hand[..., 1:, :] - hand.take(PARENTS, axis=-2)
    return steps.reshape(*hand.shape[:-2], 5, 4, 3)


def from_bones(digit_bones: np.ndarray) -> np.ndarray:
    """(..., 5, 4, 3) -> (..., 63): the canonical pose of the hand that has these bones."""
    hand = np.zeros((*digit_bones.shape[:-3], 21, 3), np.float32)
    hand[..., CHAINS[:, 1:], :] = digit_bones.cumsum(axis=-2)
    return extract_features(hand)


def canonical(hand: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A right hand's (..., 21, 3) landmarks -> its (..., 63) pose, and the frame that it is in.

    The frame is (..., 3, 3) axes, one in each column, and the (...) length of the palm.
    """
    hand = hand - hand[..., :1, :]
    # Part by part: for one hand these are plain numbers, which is several times quicker.
    parts = hand.T
    index, middle, little = (
        tuple(parts[:, point]) for point in (INDEX_MCP, MIDDLE_MCP, LITTLE_MCP)
    )
    y, palm = _normalised(middle)
    x, _ = _normalised(_cross(y, _cross(index, little)))
    axes, palm = np.array([x, y, _cross(x, y)]).T, palm.T
    return (hand @ (axes / palm[..., None, None])).reshape(*hand.shape[:-2], 63), axes, palm


def extract_features(world: ArrayLike, side: str = "right") -> np.ndarray:
    """(..., 21, 3) metres -> (..., 63) float32. A degenerate pose is no hand: all NaN."""
    if side not in SIDES:
        raise ValueError(f"side must be one of {SIDES}, not {side!r}.")
    hand = np.asarray(world, dtype=np.float64)
    if hand.shape[-2:] != (21, 3):
        raise ValueError(f"Landmarks have shape (..., 21, 3), not {hand.shape}.")
    with np.errstate(all="ignore"):
        obs = canonical(hand * MIRROR if side == "left" else hand)[0].astype(np.float32)
        pose = points(obs)
        index, little = pose[..., INDEX_MCP, :], pose[..., LITTLE_MCP, :]
        area = index[..., 0] * little[..., 1] - index[..., 1] * little[..., 0]
        thinnest = np.minimum(area, length(bones(pose)).min(axis=(-2, -1)))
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
