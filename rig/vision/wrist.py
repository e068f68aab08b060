"""Where the wrist is, and which way it faces, in the camera's frame: x right, y down, z ahead."""

import math

import numpy as np

from rig.helpers import landmarks

PALM = [landmarks.WRIST, landmarks.THUMB_CMC, *landmarks.CHAINS[1:, 1]]


def locate(
    world: np.ndarray, pixels: np.ndarray, side: str, shape: tuple[int, ...], fov: float
) -> np.ndarray:
    """(4, 4), from the wrist's frame to the camera's. `fov` is degrees across the diagonal.

    The wrist's y axis runs to the middle knuckle, and its z axis out of the palm.
    """
    height, width = shape[:2]
    focal = math.hypot(width, height) / 2 / math.tan(math.radians(fov) / 2)
    rays = (pixels[PALM] - (width / 2, height / 2)) / focal
    # The network saw the hand as if it were straight ahead, so turn its landmarks to face the ray.
    ahead = landmarks.unit(np.append(rays.mean(axis=0), 1))
    right = landmarks.unit(np.array([ahead[2], 0, -ahead[0]]))
    hand = (world - world[landmarks.WRIST]) @ np.array([right, np.cross(ahead, right), ahead])
    # Each palm point lies on its ray: x + tx = u (z + tz), and the same for y. Least squares.
    offsets = hand[PALM, :2] - rays * hand[PALM, 2:]
    spread = rays - rays.mean(axis=0)
    depth = (spread * offsets).sum() / (spread**2).sum()
    pose = np.eye(4)
    axes = landmarks.canonical(hand)[1]
    pose[:3, :3] = axes * (-1, 1, -1) if side == "left" else axes
    pose[:3, 3] = *(rays * depth - offsets).mean(axis=0), depth
    return pose
