"""A shaded drawing of the robot hand, from its forward kinematics, and of what it holds."""

from collections.abc import Callable
from functools import cache, partial
from itertools import pairwise

import cv2
import numpy as np

from rig.sim.kinematics import X, Z, digits, rotation
from rig.sim.scene import OBJECTS, Object, Scene

# To screen axes (right, down, away), from in front of the palm, a little above and to the side.
VIEW = np.array([[1, 0, 0], [0, 0, -1], [0, 1, 0]]) @ rotation(X, 0.22) @ rotation(Z, 0.42)
CENTRE_MM, EXTENT_MM = np.array([30.0, -101.0]), np.array([222.0, 255.0])
LIGHT = np.array([-0.45, -0.55, -0.7])
PALM_OUTLINE_MM = [(-27, -6), (27, -6), (41, 38), (41, 103), (-26, 103), (-48, 88), (-45, 30)]
PALM_DEPTH_MM = (-9.0, 15.0)
FINGER_RADIUS_MM, THUMB_RADIUS_MM = 8.6, 10.2
SHELL, TIP = np.array([232, 222, 212]), np.array([240, 185, 90])  # BGR
OBJECT, CONTACT = np.array([70, 150, 255]), (70, 70, 255)
CONTACT_RADIUS_MM, TILE_MM = 4.0, 22.0
# From a capsule's rim to its highlight: share of its radius, and brightness.
LAYERS = ((1.0, 0.42), (0.82, 0.68), (0.58, 0.86), (0.28, 1.0))
SUBPIXEL_BITS = 3


def draw_robot(area: np.ndarray, scene: Scene, mirrored: bool) -> None:
    height, width = area.shape[:2]
    scale = float(((width, height) / EXTENT_MM).min())
    flip = np.array([-1 if mirrored else 1, 1])

    def on_screen(points: np.ndarray) -> np.ndarray:
        pixels = (points[..., :2] - CENTRE_MM) * scale * flip + (width / 2, height / 2)
        return (pixels * 2**SUBPIXEL_BITS).astype(np.int32)

    def face(corners: np.ndarray, colour: np.ndarray) -> None:
        cv2.fillConvexPoly(area, on_screen(corners), colour.tolist(), cv2.LINE_AA, SUBPIXEL_BITS)

    def capsule(ends: np.ndarray, radius: float, colour: np.ndarray) -> None:
        nearness = np.clip(0.9 - ends[:, 2].mean() / 700, 0.6, 1)
        for share, brightness in LAYERS:
            start, end = on_screen(ends + LIGHT * radius * (1 - share) * 0.8).tolist()
            shade = (colour * brightness * nearness).tolist()
            thickness = max(1, round(2 * radius * share * scale))
            cv2.line(area, start, end, shade, thickness, cv2.LINE_AA, SUBPIXEL_BITS)

    front, back = (
        np.array([(x, y, z) for x, z in PALM_OUTLINE_MM]) @ VIEW.T for y in PALM_DEPTH_MM
    )
    for corner in range(len(front)):
        side = np.array([front[corner], front[corner - 1], back[corner - 1], back[corner]])
        face(side, SHELL * (0.36 + 0.3 * (side[:, 1].mean() < -80)))
    face(front, SHELL * 0.62)
    face(front + (front.mean(axis=0) - front) * 0.1, SHELL * 0.68)

    # Fingers only bend forwards, so all are in front of the palm: paint them far to near.
    parts: list[tuple[float, Callable[[], None]]] = []
    for number, points in enumerate(digits(scene.angles)):
        points = points @ VIEW.T
        for bone in range(len(points) - 1):
            ends, is_tip = points[bone : bone + 2], bone == len(points) - 2
            radius = (FINGER_RADIUS_MM if number else THUMB_RADIUS_MM) - 0.4 * bone
            parts.append(
                (ends[:, 2].mean(), partial(capsule, ends, radius, TIP if is_tip else SHELL))
            )
    if held := scene.object:
        thing, centre, turn = OBJECTS[held.name], held.position @ VIEW.T, VIEW @ held.rotation
        if thing.shape == "sphere":
            ball = partial(capsule, np.array([centre, centre]), thing.half_size[0], OBJECT)
            parts.append((centre[2], ball))
        for corners, normal in _tiles(thing):
            if (facing := turn @ normal)[2] < 0:
                corners, colour = centre + corners @ turn.T, OBJECT * (0.62 + 0.38 * facing @ LIGHT)
                parts.append((corners[:, 2].mean(), partial(face, corners, colour)))
    for _, paint in sorted(parts, key=lambda part: -part[0]):
        paint()
    radius = round(CONTACT_RADIUS_MM * scale * 2**SUBPIXEL_BITS)
    for point in on_screen(scene.contacts @ VIEW.T).tolist():
        cv2.circle(area, point, radius, CONTACT, -1, cv2.LINE_AA, SUBPIXEL_BITS)


@cache
def _tiles(thing: Object) -> list[tuple[np.ndarray, np.ndarray]]:
    """Its surface, in flat pieces small enough to sort among the fingers: corners, and normal."""
    x, y, z = thing.half_size
    if thing.shape == "sphere":
        return []
    turns = np.linspace(0, 2 * np.pi, 20, endpoint=False)
    outline = np.column_stack([x * np.cos(turns), y * np.sin(turns)])
    if thing.shape == "box":
        corners = np.array([(x, y), (-x, y), (-x, -y), (x, -y), (x, y)])
        outline = np.vstack([_cut(a, b)[:-1] for a, b in pairwise(corners)])
    tiles = [(np.insert(outline, 2, end, axis=1), np.array([0, 0, end / z])) for end in (-z, z)]
    for a, b in zip(outline, np.roll(outline, -1, axis=0), strict=True):
        normal = np.array([b[1] - a[1], a[0] - b[0], 0]) / np.linalg.norm(b - a)
        for low, high in pairwise(_cut(-z, z)):
            tiles.append((np.array([(*a, low), (*b, low), (*b, high), (*a, high)]), normal))
    return tiles


def _cut(start: np.ndarray | float, end: np.ndarray | float) -> np.ndarray:
    return np.linspace(start, end, 2 + int(np.linalg.norm(np.subtract(end, start)) / TILE_MM))
