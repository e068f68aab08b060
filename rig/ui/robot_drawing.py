"""A shaded drawing of the robot hand, from its forward kinematics."""

from collections.abc import Callable
from functools import partial

import cv2
import numpy as np

from rig.sim.kinematics import X, Z, digits, rotation

# To screen axes (right, down, away), from in front of the palm, a little above and to the side.
VIEW = np.array([[1, 0, 0], [0, 0, -1], [0, 1, 0]]) @ rotation(X, 0.22) @ rotation(Z, 0.42)
CENTRE_MM, EXTENT_MM = np.array([30.0, -101.0]), np.array([222.0, 255.0])
LIGHT = np.array([-0.45, -0.55, -0.7])
PALM_OUTLINE_MM = [(-27, -6), (27, -6), (41, 38), (41, 103), (-26, 103), (-48, 88), (-45, 30)]
PALM_DEPTH_MM = (-9.0, 15.0)
FINGER_RADIUS_MM, THUMB_RADIUS_MM = 9.3, 10.8
SHELL, TIP = np.array([232, 222, 212]), np.array([240, 185, 90])  # BGR
# From a capsule's rim to its highlight: share of its radius, and brightness.
LAYERS = ((1.0, 0.42), (0.82, 0.68), (0.58, 0.86), (0.28, 1.0))
SUBPIXEL_BITS = 3


def draw_robot(area: np.ndarray, joints: np.ndarray, mirrored: bool) -> None:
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
    for number, points in enumerate(digits(joints)):
        points = points @ VIEW.T
        for bone in range(len(points) - 1):
            ends, is_tip = points[bone : bone + 2], bone == len(points) - 2
            radius = (FINGER_RADIUS_MM if number else THUMB_RADIUS_MM) - 0.4 * bone
            parts.append(
                (ends[:, 2].mean(), partial(capsule, ends, radius, TIP if is_tip else SHELL))
            )
    for _, paint in sorted(parts, key=lambda part: -part[0]):
        paint()
