"""Render hands whose landmarks are known, and keep what the landmark network makes of each.

    python -m tools.render_hands MESH_FOLDER OUT.npz POSES SEED

The folder holds LibHand's mesh.npz and texture.png, and handy.js's named_poses.npz.
"""

import sys
from pathlib import Path

import cv2
import numpy as np

import landmarks
from rig.hand.kinematics import X, Y, Z, rotation
from rig.vision.crop import around_landmarks
from rig.vision.model import load_networks
from rig.vision.networks import QUICK_SHARE, LandmarkNetwork
from rig.vision.pruning import pruned
from tools.hand_model import HandModel, draw, turn_about

SIZE_PX = 192
VIEWS = 4  # of each pose
CAMERA_PALMS = (4, 14)  # the camera's distance
PALM_TO_CAMERA = rotation(X, np.pi)  # from the canonical frame to x right, y down, z away


def free_finger(rng: np.random.Generator, spread: float) -> np.ndarray:
    """(3, 3) directions of a finger whose knuckle and other joints bend independently."""
    knuckle, middle = rng.beta(0.6, 0.9) * 1.7 - 0.15, rng.beta(0.6, 0.7) * 1.85
    bends = np.cumsum([knuckle, middle, middle * rng.uniform(0.3, 0.85)])
    sideways = rng.normal(spread, 0.08) * np.cos(knuckle)
    return rotation(Z, -sideways) @ rotation(X, bends) @ np.array([0.0, 1, 0])


def random_pose(named: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """(5, 3, 3) bone directions: between two measured poses, with some digits changed."""
    first, second = named[rng.integers(len(named), size=2)]
    pose = first + rng.beta(0.3, 1.5) * (second - first)
    changed = rng.random(5) < rng.choice([0, 0.3, 0.9])
    fan = rng.uniform(0, 1)
    for digit in np.flatnonzero(changed):
        if digit and rng.random() < 0.6:
            pose[digit] = free_finger(rng, fan * (0.2, 0, -0.18, -0.45)[digit - 1])
        else:
            pose[digit] = named[rng.integers(len(named)), digit]
    pose = landmarks.unit(pose)
    pose[0] = pose[0] @ turn_about(rng.normal(size=3), rng.normal(0, 0.15)).T
    return landmarks.unit(pose + rng.normal(0, 0.035, (5, 1, 3)) + rng.normal(0, 0.025, pose.shape))


def random_view(rng: np.random.Generator, of_palm: bool) -> np.ndarray:
    if of_palm:
        return rotation(Y, rng.normal(0, 0.2)) @ rotation(X, rng.normal(0, 0.2)) @ PALM_TO_CAMERA
    tilt = np.arcsin(rng.uniform(-0.95, 0.95)) * rng.choice([0.4, 1])
    return rotation(X, tilt) @ rotation(Y, rng.uniform(-np.pi, np.pi)) @ PALM_TO_CAMERA


def random_background(rng: np.random.Generator) -> np.ndarray:
    cells = int(rng.choice([2, 4, 9, 20]))
    grey = rng.normal(rng.uniform(20, 230), rng.uniform(3, 50), (cells, cells, 1))
    patches = (grey + rng.normal(0, 20, 3) + rng.normal(0, 8, (cells, cells, 3))).astype(np.float32)
    method = int(rng.choice([cv2.INTER_NEAREST, cv2.INTER_CUBIC]))
    return cv2.resize(patches, (SIZE_PX, SIZE_PX), interpolation=method)


def photograph(
    model: HandModel,
    posed: tuple[np.ndarray, np.ndarray, np.ndarray],
    view: np.ndarray,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """A picture that just holds the tracker's crop, and the landmarks' pixels in it."""
    distance, centre = rng.uniform(*CAMERA_PALMS), posed[0].mean(axis=0)
    points, vertices = ((p - centre) @ view.T.astype(np.float32) for p in posed[:2])
    normals = posed[2] @ view.T.astype(np.float32)
    front = np.flatnonzero(normals[:, 2] < 0.25)
    vertices, normals = vertices[front], normals[front]
    flat = [p[:, :2] / (distance + p[:, 2:]) for p in (points, vertices)]
    crop = around_landmarks(flat[0]).scaled(1.13 * QUICK_SHARE)
    to_pixels = cv2.invertAffineTransform(crop.to_picture(SIZE_PX))
    pixels = [p @ to_pixels[:, :2].T + to_pixels[:, 2] for p in flat]

    light = landmarks.unit(rng.normal((0, -0.3, -1), 0.6)).astype(np.float32)
    ambient = rng.uniform(0.3, 0.75)
    lit = ambient + (1.15 - ambient) * (normals @ light).clip(0)
    lit *= 0.7 - 0.3 * normals[:, 2]  # edges are darker, which sets the fingers apart
    tone = rng.uniform(0.55, 1.45) * np.exp(rng.normal(0, 0.06, 3))
    colours = model.colours[front] * lit[:, None] * tone.astype(np.float32)
    picture = draw(pixels[1], vertices[:, 2], colours, random_background(rng))
    picture = cv2.GaussianBlur(picture.astype(np.float32), (0, 0), rng.uniform(0.5, 1.6))
    noise = rng.uniform(0, 6) * rng.standard_normal((SIZE_PX, SIZE_PX, 1), np.float32)
    return (picture + noise).clip(0, 255).astype(np.uint8), pixels[0]


def named_directions(folder: Path) -> np.ndarray:
    obs = landmarks.extract_features(np.load(folder / "named_poses.npz")["world"])
    return landmarks.unit(landmarks.bones(landmarks.points(obs)))[:, :, 1:].astype(float)


def main() -> None:
    folder, out, count, seed = Path(sys.argv[1]), sys.argv[2], *map(int, sys.argv[3:5])
    cv2.setNumThreads(1)
    rng, model, named = np.random.default_rng(seed), HandModel(folder), named_directions(folder)
    network = LandmarkNetwork(pruned(load_networks().hand), threads=1, quick=True)
    truths, estimates = np.empty((count, 63)), np.full((count, VIEWS, 21, 3), np.nan)
    for number in range(count):
        posed = model.posed(random_pose(named, rng), rng)
        truths[number] = landmarks.extract_features(posed[0])
        for view in range(VIEWS):
            picture, pixels = photograph(
                model, posed, random_view(rng, of_palm=rng.random() < 0.12), rng
            )
            is_left = rng.random() < 0.3
            if is_left:
                picture, pixels[:, 0] = cv2.flip(picture, 1), SIZE_PX - 1 - pixels[:, 0]
            # As in video, the crop comes from landmarks that are a little off.
            crop = around_landmarks(pixels + rng.normal(0, 2.5, pixels.shape))
            if (estimate := network(picture, crop)).presence > 0.5:
                estimates[number, view] = estimate.points * (landmarks.MIRROR if is_left else 1)
    np.savez(out, truths=truths.astype(np.float32), estimates=estimates.astype(np.float32))


if __name__ == "__main__":
    main()
