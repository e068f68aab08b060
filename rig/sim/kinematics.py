"""Forward kinematics of a right Aero Hand Open. Dimensions are from TetherIA's URDF.

Axes: +z to the fingertips, +x to the thumb's side, -y out of the palm. Lengths are millimetres.
"""

import numpy as np
from numpy.typing import ArrayLike

X, Y, Z = range(3)
STRAIGHT = (0.0, 0.0, 0.0)

# Each joint: offset, roll-pitch-yaw in radians, the axis it turns on, which of the seven drives it.
Joint = tuple[tuple[float, ...], tuple[float, ...], int, int]
THUMB: list[Joint] = [
    ((28.112, -14.5, 25.363), (-1.2217, 0.0, -1.57), Y, 0),
    ((-3.475, 3.808, 19.656), (0.1325, -0.17906, 0.26195), X, 1),
    ((0.0, 3.3822, 35.848), STRAIGHT, X, 2),
    ((0.0, 2.206, 29.919), STRAIGHT, X, 2),
]
KNUCKLES = [
    ((30.626, -1.1782, 105.42), (0.0, 0.05236, -0.034907)),
    ((7.5, 0.0, 106.0), STRAIGHT),
    ((-15.626, -1.1782, 105.42), (0.0, -0.05236, 0.034907)),
    ((-38.266, -3.6416, 92.393), (0.0, -0.10472, 0.069946)),
]
THUMB_TIP, FINGERTIP = (0.0, 5.9474, 31.823), (0.0, 3.512, 26.776)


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
        (*KNUCKLES[number], X, 3 + number),
        ((0.0, -1.4554, 43.0), STRAIGHT, X, 3 + number),
        ((0.0, 0.0, 22.0), STRAIGHT, X, 3 + number),
    ]


_CHAINS = [
    [
        (offset, rotation(Z, yaw) @ rotation(Y, pitch) @ rotation(X, roll), axis, drive)
        for offset, (roll, pitch, yaw), axis, drive in chain
    ]
    for chain in (THUMB, *map(_finger, range(4)))
]


def digits(joints: ArrayLike) -> list[np.ndarray]:
    """(..., 7) degrees -> for thumb to little finger, (..., points, 3): joints, then the tip."""
    radians = np.radians(joints)
    result = []
    for chain, tip in zip(_CHAINS, [THUMB_TIP, *[FINGERTIP] * 4], strict=True):
        position, frame = np.zeros((*radians.shape[:-1], 3)), np.eye(3)
        points = []
        for offset, mounting, axis, drive in chain:
            position = position + frame @ offset
            frame = frame @ mounting @ rotation(axis, radians[..., drive])
            points.append(position)
        result.append(np.stack([*points, position + frame @ tip], axis=-2))
    return result


def pinch_gaps(joints: ArrayLike) -> np.ndarray:
    """(..., 7) degrees -> (..., 4) millimetres from the thumb's tip to each fingertip."""
    tips = np.stack([digit[..., -1, :] for digit in digits(joints)], axis=-2)
    return np.linalg.norm(tips[..., 1:, :] - tips[..., :1, :], axis=-1)
