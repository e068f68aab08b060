"""Where the thumb is in each finger's way: tables, so that using them needs no MuJoCo.

tools/measure_contacts.py measures them in the twin, on a grid of the thumb's poses. Angles are
degrees of command. A finger's arc is the space that it sweeps as it closes.
"""

from collections.abc import Sequence
from functools import cache, lru_cache
from pathlib import Path

import numpy as np

from rig.hand.kinematics import tip_gaps
from rig.helpers import config

PATH = Path(__file__).with_name("contacts.npz")
STEP_DEG = 2.0
SHAPE = tuple(int(limit / STEP_DEG + 1.5) for limit in config.JOINT_LIMITS_DEG[:3])
UNITS_PER_DEG = 16
NEVER = 127  # a finger that does not meet the thumb does so at this angle


@cache
def _table(name: str) -> np.ndarray:
    with np.load(PATH) as stored:
        return stored[name]


@lru_cache(64)
def arcs_at(*thumb: float) -> list[list[float]]:
    """Depth, gate and pinch: four values each, index to little. They are continuous in `thumb`.

    Depth is how far the thumb must be `drawn_back` to leave the finger's arc; it is below 0
    outside. Gate is how far the finger can close before it could touch a thumb that is in
    its arc. Pinch is 1 where their tips would meet, and fades to 0.
    """
    (a, x), (f, y), (c, z) = (_cell(angle, size) for angle, size in zip(thumb, SHAPE, strict=True))
    weights = [
        p * q * r / UNITS_PER_DEG for p in (1 - x, x) for q in (1 - y, y) for r in (1 - z, z)
    ]
    corners = _table("arcs")[a : a + 2, f : f + 2, c : c + 2].reshape(8, 12)
    return np.dot(weights, corners).reshape(3, 4).tolist()


def drawn_back(thumb: Sequence[float], by: float, lowest: Sequence[float]) -> list[float]:
    """With flex and curl both opened by this much."""
    return [thumb[0], max(thumb[1] - by, lowest[1]), max(thumb[2] - by, lowest[2])]


def _cell(angle: float, size: int) -> tuple[int, float]:
    node = min(int(angle / STEP_DEG), size - 2)
    return node, angle / STEP_DEG - node


def first_touch(joints: np.ndarray) -> np.ndarray:
    """(..., 7) -> (..., 4): the angle at which each fingertip comes to rest against the thumb's.

    It is infinite for a finger that is curled further, or would not meet the thumb's tip.
    """
    node = tuple(np.moveaxis((joints[..., :3] / STEP_DEG + 0.5).astype(np.intp), -1, 0))
    start, end = np.moveaxis(_table("spans")[node], -2, 0)
    is_tip = _table("arcs")[node][..., 2, :] > UNITS_PER_DEG / 2
    return np.where(is_tip & (joints[..., 3:] < end), start + 1, np.inf)


def touching(joints: np.ndarray) -> np.ndarray:
    """(..., 7) degrees -> (..., 4) bool: would each finger come to rest against the thumb?"""
    return joints[..., 3:] > first_touch(joints)


def pinching(joints: np.ndarray) -> np.ndarray:
    """As `touching`, but the little finger, which cannot reach the thumb, need only come close."""
    result = touching(joints)
    result[..., 3] = tip_gaps(joints)[..., 3] <= config.LITTLE_PINCH_MM
    return result
