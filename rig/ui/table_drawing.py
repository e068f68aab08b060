"""The twin over its table. Shadows fall straight down, and so show what is near and what is far."""

import numpy as np

from rig.hand.kinematics import X, Z, rotation
from rig.sim import table
from rig.sim.objects import OBJECTS
from rig.sim.table import TableScene
from rig.ui.robot_drawing import (
    BONE_COLOURS,
    BONE_RADII_MM,
    PALM_DEPTH_MM,
    PALM_OUTLINE_MM,
    SHELL,
    Painter,
    add_object,
    bones_of,
)

# To screen axes (right, down, away), from the operator's seat: above, and a little to the left.
VIEW = np.array([[1, 0, 0], [0, 0, -1], [0, 1, 0]]) @ rotation(X, 0.6) @ rotation(Z, 0.2)
CENTRE_MM, EXTENT_MM = np.array([50.0, -85.0]), np.array([0.0, 400.0])
BESIDE_MM = 200.0  # of the picture's width, for the hand
BACKGROUND = (46, 39, 35)
WOOD, SHADOW, GUIDE, MARK = np.array(
    [(96, 118, 138), (66, 82, 98), (130, 160, 185), (120, 205, 90)]
)
GUIDE_MM, MARK_MM = 1.5, 36.0
PALM = np.array([[(x, y, z) for x, z in PALM_OUTLINE_MM] for y in PALM_DEPTH_MM])
ROUND = np.array([(np.cos(a), np.sin(a)) for a in np.linspace(0, 2 * np.pi, 16, endpoint=False)])
SQUARE = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)])


def draw_table(area: np.ndarray, scene: TableScene) -> None:
    assert scene.object
    half, centre = 1000 * np.array(scene.half_size), scene.object.position
    area[:] = BACKGROUND
    painter = Painter(area, CENTRE_MM, EXTENT_MM + (2 * half[0] + BESIDE_MM, 0))

    def lay(outlines: np.ndarray, colour: np.ndarray) -> None:
        """(N, corners, 2 or 3), flat on the table, over what has been laid so far."""
        corners, count = outlines[..., :2] @ VIEW.T[:2], len(outlines)
        painter.faces(corners, np.tile(colour, (count, 1)), np.full(count, np.inf))

    turn, wrist = table.turn_of(scene.wrist) @ table.HANDSHAKE, 1000 * scene.wrist[:3]
    bones, palm = (wrist + points @ turn.T for points in (bones_of(scene), PALM))
    sides = np.stack([*palm, *np.roll(palm, 1, axis=1)[::-1]], axis=1)
    lay(SQUARE[None] * half, WOOD)
    lay((SQUARE * (half[0], GUIDE_MM) + (0, centre[1]))[None], GUIDE)  # as far away as the object
    if scene.mark is not None:
        lay((1000 * scene.mark + MARK_MM * ROUND)[None], MARK)
    for name, middle in scene.bins.items():
        _add_bin(painter, 1000 * np.array(middle), MARK if name == scene.object.name else GUIDE)
    lay((centre[:2] + OBJECTS[scene.object.name].half_size[0] * ROUND)[None], SHADOW)
    along = bones[:, 1, :2] - bones[:, 0, :2] + 1e-6
    across = (along[:, ::-1] * (-1, 1) * 7 / np.hypot(*along.T)[:, None])[:, None]
    lay(np.hstack([bones[..., :2] + across, bones[:, ::-1, :2] - across]), SHADOW)
    lay(palm, SHADOW)
    lay(sides, SHADOW)

    for faces, brightness in (palm, 0.7), (sides, np.linspace(0.45, 0.85, len(sides))[:, None]):
        painter.faces(faces @ VIEW.T, np.ones((len(faces), 1)) * SHELL * brightness)
    painter.capsules(bones @ VIEW.T, BONE_RADII_MM, BONE_COLOURS)
    add_object(painter, scene, VIEW)
    painter.paint()


def _add_bin(painter: Painter, middle: np.ndarray, colour: np.ndarray) -> None:
    foot = np.insert(middle + 1000 * table.BIN_HALF * SQUARE, 2, 0, axis=1)
    rim = foot + (0, 0, 1000 * table.BIN_HEIGHT)
    walls = np.stack([foot, rim, np.roll(rim, 1, axis=0), np.roll(foot, 1, axis=0)], axis=1)
    painter.faces(walls @ VIEW.T, colour * np.array([[0.6], [0.9], [0.6], [0.75]]))
