"""Eleven measures of a hand's shape, and the distance between two shapes.

The measures are the expert's seven angles, then the four gaps from the thumb's tip to each
fingertip. Distances are Euclidean, after dividing each measure by SCALE. Two people who make the
same pose are then about 2 apart, and two different poses at least 3.5.
"""

import numpy as np

from rig.helpers import config, landmarks, mapping

FINGER_BENDS, GAPS = slice(3, config.N_CHANNELS), slice(config.N_CHANNELS, None)
SCALE = np.array([14, 14, 16] + [12] * 4 + [0.22] * 4, np.float32)  # degrees, then palms
DEPTH_WEIGHT = 0.5  # of a gap: most of the distance between touching tips is error in depth
MOST_COMPARED = 400  # frames of a take that are compared with each other, evenly spread
STRAY_RATIO = 2.2  # a stray frame is this many times further from the held shape than is typical
NEVER_STRAY = 1.2  # ... and further than this


def measures(obs: np.ndarray) -> np.ndarray:
    """(..., 63) -> (..., 11)"""
    hand = landmarks.points(obs)
    gaps = hand[..., landmarks.FINGERTIPS, :] - hand[..., [landmarks.THUMB_TIP], :]
    gaps[..., 2] *= DEPTH_WEIGHT
    return np.concatenate([mapping.raw_signals(obs), landmarks.length(gaps)], axis=-1)


def distances(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """(N, 11), (M, 11) -> (N, M)"""
    return np.sqrt(_squares(one, other).clip(0))


def _squares(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    one, other = one / SCALE, other / SCALE
    squares = -2 * one @ other.T
    squares += np.square(other).sum(axis=1)
    squares += np.square(one).sum(axis=1)[:, None]
    return squares


def nearest(shapes: np.ndarray, examples: np.ndarray, rank: int = 1) -> np.ndarray:
    """(N,) distances to the nearest of `examples`, or to the `rank`-th nearest."""
    if not len(examples):
        return np.full(len(shapes), np.inf)
    rank = min(rank, len(examples))
    result = []
    for chunk in np.array_split(shapes, 1 + len(shapes) * len(examples) // 2**17):  # bounds memory
        squares = _squares(examples, chunk)
        result.append(squares.min(axis=0) if rank == 1 else np.sort(squares, axis=0)[rank - 1])
    return np.sqrt(np.concatenate(result).clip(0))


def evenly(rows: np.ndarray, most: int) -> np.ndarray:
    """At most this many rows, evenly spread."""
    return rows[np.linspace(0, len(rows) - 1, min(most, len(rows))).astype(int)]


def held(shapes: np.ndarray) -> np.ndarray:
    """(N,) bool: the frames of a take that show the shape that was held, and not a stray one.

    It starts from the tightest half of the frames, so anything under half may be strays.
    """
    some = evenly(shapes, MOST_COMPARED)
    centre = some[np.median(distances(some, some), axis=1).argmin()]
    apart = nearest(shapes, centre[None])
    kept = apart <= np.median(apart)
    for _ in range(5):
        apart = nearest(shapes, np.median(shapes[kept], axis=0)[None])
        kept = apart <= max(STRAY_RATIO * np.median(apart[kept]), NEVER_STRAY)
    return kept
