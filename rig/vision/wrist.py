"""Where the wrist is, and which way it faces, in the camera's frame: x right, y down, z ahead."""

import math

import numpy as np

from rig.helpers import landmarks


def locate(
    world: np.ndarray, pixels: np.ndarray, side: str, shape: tuple[int, ...], fov: float
) -> np.ndarray:
    """(4, 4), from the wrist's frame to the camera's. `fov` is degrees across the diagonal.

    The wrist's y axis runs to the middle knuckle, and its z axis out of the palm.
    """
    import cv2  # only here, as importing rig.api can do without it

    height, width = shape[:2]
    focal = math.hypot(width, height) / 2 / math.tan(math.radians(fov) / 2)
    rays = (pixels - (width / 2, height / 2)) / focal
    obs, axes, palm = landmarks.canonical(world.astype(float))
    shape_m = landmarks.points(obs) * palm
    # Start from how the network saw the hand, at the depth at which it would look this large.
    depth = world[:, :2].std(axis=0).sum() / rays.std(axis=0).sum()
    start = cv2.Rodrigues(axes)[0], depth * np.append(rays[landmarks.WRIST], 1)[:, None]
    turn, position = cv2.solvePnPRefineLM(shape_m, rays.astype(float), np.eye(3), None, *start)
    pose = np.eye(4)
    pose[:3, :3] = cv2.Rodrigues(turn)[0] * ((-1, 1, -1) if side == "left" else 1)
    pose[:3, 3:] = position
    return pose
