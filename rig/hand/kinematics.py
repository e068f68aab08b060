"""Forward kinematics of a right Aero Hand Open. Dimensions are from TetherIA's URDF.

Axes: +z to the fingertips, +x to the thumb's side, -y out of the palm. Lengths are millimetres.
"""

import numpy as np
from numpy.typing import ArrayLike

X, Y, Z = range(3)
STRAIGHT = (0.0, 0.0, 0.0)

# Each joint: offset, roll-pitch-yaw in radians, and the axis that it turns on.
Joint = tuple[tuple[float, ...], tuple[float, ...], int]
THUMB: list[Joint] = [
    ((28.112, -14.5, 25.363), (-1.2217, 0.0, -1.57), Y),
    ((-3.475, 3.808, 19.656), (0.1325, -0.17906, 0.26195), X),
    ((0.0, 3.3822, 35.848), STRAIGHT, X),
    ((0.0, 2.206, 29.919), STRAIGHT, X),
]
KNUCKLES = [
    ((30.626, -1.1782, 105.42), (0.0, 0.05236, -0.034907)),
    ((7.5, 0.0, 106.0), STRAIGHT),
    ((-15.626, -1.1782, 105.42), (0.0, -0.05236, 0.034907)),
    ((-38.266, -3.6416, 92.393), (0.0, -0.10472, 0.069946)),
]
THUMB_TIP, FINGERTIP = (0.0, 5.9474, 31.823), (0.0, 3.512, 26.776)

# How the tendons bend a free hand, fitted to the twin at rest. Degrees.
# The thumb's abd, flex and last two joints are linear in its three commands, plus an offset.
THUMB_BEND = np.array([[1.046, 0.0, 0.0], [0.130, 0.641, 0.0], [0.111, 0.007, 0.790]])
THUMB_BEND_OFFSET, THUMB_STOPS = np.array([-2.6, -1.2, 0.1]), np.array([100.0, 54.8, 90.0])
# A finger's knuckle closes first. Each table is commands, and the angles that they give.
KNUCKLE_BEND = ((4.8, 15.0, 35.0, 42.7), (0.0, 27.2, 72.6, 90.0))
OUTER_BEND = ((44.6, 55.0, 75.0, 86.6), (0.0, 26.2, 68.0, 90.0))
FINGER_LEAD = np.array([0.0, 1.0, 0.0, 3.8])  # a shorter tendon acts like this much more command


def bend(joints: ArrayLike) -> np.ndarray:
    """(..., 7) commands -> (..., 16) angles: the thumb's four joints, then each finger's three."""
    joints = np.asarray(joints, float)
    thumb = (joints[..., :3] @ THUMB_BEND.T + THUMB_BEND_OFFSET).clip(0, THUMB_STOPS)
    pulled = joints[..., 3:] + FINGER_LEAD
    knuckle, outer = np.interp(pulled, *KNUCKLE_BEND), np.interp(pulled, *OUTER_BEND)
    fingers = np.stack([knuckle, outer, outer], axis=-1).reshape(*joints.shape[:-1], 12)
    return np.concatenate([thumb[..., [0, 1, 2, 2]], fingers], axis=-1)


def rotation(axis: int, radians: ArrayLike) -> np.ndarray:
    """(...) -> (..., 3, 3)"""
    cos, sin = np.cos(radians), np.sin(radians)
    a, b = (axis + 1) % 3, (axis + 2) % 3
    matrix = np.zeros((*np.shape(radians), 3, 3))
    matrix[..., axis, axis] = 1
    matrix[..., a, a] = matrix[..., b, b] = cos
    matrix[..., a, b], matrix[..., b, a] = -sin, sin
    return matrix


def _finger(number: int) -> list[Joint]:
    return [
        (*KNUCKLES[number], X),
        ((0.0, -1.4554, 43.0), STRAIGHT, X),
        ((0.0, 0.0, 22.0), STRAIGHT, X),
    ]


_CHAINS = [
    [
        (offset, rotation(Z, yaw) @ rotation(Y, pitch) @ rotation(X, roll), axis)
        for offset, (roll, pitch, yaw), axis in chain
    ]
    for chain in (THUMB, *map(_finger, range(4)))
]


def digits(angles: ArrayLike) -> list[np.ndarray]:
    """(..., 16) degrees -> for thumb to little finger, (..., points, 3): joints, then the tip."""
    radians = np.radians(angles)
    turns = iter(np.moveaxis(radians, -1, 0))
    result = []
    for chain, tip in zip(_CHAINS, [THUMB_TIP, *[FINGERTIP] * 4], strict=True):
        position, frame = np.zeros((*radians.shape[:-1], 3)), np.eye(3)
        points = []
        for offset, mounting, axis in chain:
            position = position + frame @ offset
            frame = frame @ mounting @ rotation(axis, next(turns))
            points.append(position)
        result.append(np.stack([*points, position + frame @ tip], axis=-2))
    return result


def tip_gaps(joints: ArrayLike) -> np.ndarray:
    """(..., 7) degrees -> (..., 4) millimetres from the thumb's tip to each fingertip."""
    tips = np.stack([digit[..., -1, :] for digit in digits(bend(joints))], axis=-2)
    return np.linalg.norm(tips[..., 1:, :] - tips[..., :1, :], axis=-1)


def between(angles: np.ndarray, finger: int) -> np.ndarray:
    """(3,): midway between the thumb and this finger, where they are closest."""
    chains = digits(angles)
    thumb, other = (
        np.linspace(c[:-1], c[1:], 6).reshape(-1, 3) for c in (chains[0], chains[1 + finger])
    )
    apart = np.linalg.norm(thumb[:, None] - other, axis=-1)
    a, b = np.unravel_index(apart.argmin(), apart.shape)
    return (thumb[a] + other[b]) / 2
