"""Where the thumb is in each finger's way: a table, so that using it needs no MuJoCo.

tools/measure_contacts.py measures it in the twin. For each pose of the thumb, on a grid, it gives
the span of each finger's commands in which the two meet. Short of the span the finger is in front
of the thumb; beyond it, the finger is curled under it.
"""

from collections.abc import Sequence
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from rig.helpers import config
from rig.sim.kinematics import tip_gaps

PATH = Path(__file__).with_name("contacts.npz")
STEP_DEG = 2.0
SHAPE = tuple(int(limit / STEP_DEG + 1.5) for limit in config.JOINT_LIMITS_DEG[:3])
BLOCK = 2  # steps of the grid that `least_spans` takes as one
CLEARANCE_DEG = 1  # a span starts this much before the two touch
NEVER = 127  # an empty span starts here and ends at 0


class Span(NamedTuple):
    """One finger's commands in whole degrees, at one pose of the thumb or at an array of them.

    `end` and `arc_end` never rise as the thumb's flex or curl falls, so it can always draw back.
    """

    start: Any  # from here to `end`, the two touch or all but touch
    end: Any
    pressed: Any  # as far as the finger may be pulled while it is in front
    arc_start: Any  # from here to `arc_end`, they may brush while either moves
    arc_end: Any


@cache
def _table() -> np.ndarray:
    with np.load(PATH) as stored:
        return np.ascontiguousarray(np.moveaxis(stored["spans"], (0, 1), (-1, -2)))


@cache
def _blocks() -> np.ndarray:
    table = _table()
    for axis, size in enumerate(SHAPE):
        table = np.minimum.reduceat(table, np.arange(0, size, BLOCK), axis)
    return np.ascontiguousarray(table)


def table_at(thumb: np.ndarray) -> np.ndarray:
    """(..., 3) degrees within the joint limits -> (..., 4, 5): each finger's Span."""
    node = (thumb / STEP_DEG + 0.5).astype(np.intp)
    return _table()[node[..., 0], node[..., 1], node[..., 2]]


def spans_at(thumb: Sequence[float]) -> tuple[Span, ...]:
    """As `table_at`, but quick for one pose."""
    abd, flex, curl = thumb
    return _at(int(abd / STEP_DEG + 0.5), int(flex / STEP_DEG + 0.5), int(curl / STEP_DEG + 0.5))


def least_spans(*thumbs: Sequence[float]) -> tuple[Span, ...]:
    """The least of each value in the box around these poses, and so on any way between them."""
    ends = (end(angles) for angles in zip(*thumbs, strict=True) for end in (min, max))
    return _least(*[int(angle / STEP_DEG + 0.5) // BLOCK for angle in ends])


@lru_cache(4096)
def _at(*node: int) -> tuple[Span, ...]:
    return tuple(map(Span._make, _table()[node].tolist()))


@lru_cache(4096)
def _least(a0: int, a1: int, f0: int, f1: int, c0: int, c1: int) -> tuple[Span, ...]:
    box = _blocks()[a0 : a1 + 1, f0 : f1 + 1, c0 : c1 + 1]
    return tuple(map(Span._make, box.min(axis=0).min(axis=0).min(axis=0).tolist()))


def prepare() -> None:
    """Load the table now, so that the first look-up is as quick as the rest."""
    _blocks()


def touching(joints: np.ndarray) -> np.ndarray:
    """(..., 7) degrees -> (..., 4) bool: would each finger come to rest against the thumb?"""
    span, fingers = Span(*np.moveaxis(table_at(joints[..., :3]), -1, 0)), joints[..., 3:]
    return (np.minimum(fingers, span.pressed) > span.start + CLEARANCE_DEG) & (fingers < span.end)


def pinching(joints: np.ndarray) -> np.ndarray:
    """As `touching`, but the little finger, which cannot reach the thumb, need only come close."""
    result = touching(joints)
    result[..., 3] = tip_gaps(joints)[..., 3] <= config.LITTLE_PINCH_MM
    return result
