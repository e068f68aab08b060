"""The twin on a moving wrist, over a table on which one object lies free.

Metres and degrees. From where the operator sits, x runs right, y away and z up from the table. A
wrist's pose is x, y, z, then roll, pitch and yaw, about y, x and z. With no turn the hand is held
as for a handshake: fingers away, thumb up, palm to the left.
"""

from dataclasses import dataclass

import numpy as np

from rig.hand.kinematics import X, Y, Z, rotation
from rig.hand.scene import Scene

WRIST = ("wrist_x", "wrist_y", "wrist_z", "wrist_roll", "wrist_pitch", "wrist_yaw")
REACH = np.array([(-0.35, -0.3, 0.03, -135, -60, -60), (0.42, 0.1, 0.35, 45, 60, 60)])
HOME = np.array([0.33, -0.1, 0.12, 0, 0, 0])
HANDSHAKE = np.array([[0, 1, 0], [0, 0, 1], [1, 0, 0]])  # from the hand's frame to the table's
BIN_HALF, BIN_HEIGHT, WALL = 0.085, 0.02, 0.003


def turn_of(wrist: np.ndarray) -> np.ndarray:
    """(3, 3): what its roll, pitch and yaw amount to."""
    roll, pitch, yaw = np.radians(wrist[3:])
    return rotation(Z, yaw) @ rotation(X, pitch) @ rotation(Y, roll)


def angles_of(turn: np.ndarray) -> np.ndarray:
    """The inverse of `turn_of`."""
    roll, yaw = np.arctan2(-turn[[Z, X], [X, Y]], turn[[Z, Y], [Z, Y]])
    return np.degrees([roll, np.arcsin(turn[Z, Y].clip(-1, 1)), yaw])


@dataclass(frozen=True, eq=False)
class TableScene(Scene):
    """Its `contacts` and `object` are in the table's frame, in millimetres."""

    wrist: np.ndarray  # (6,)
    half_size: tuple[float, float]  # of the table
    mark: np.ndarray | None  # (2,) where the can is to stand
    bins: dict[str, tuple[float, float]]  # for each object, the middle of its own
    note: str = ""
