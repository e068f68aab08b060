"""Two skinned right hands, each as a dense cloud of points on its skin, with a forearm.

Lengths are palms, in the frame of landmarks.py.
"""

import base64
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

import landmarks

POINTS = 90_000  # on the hand
ARM_PALMS, ARM_PIECE = 1.5, 0.1  # the arm is this piece of the wrist, again and again
LIBHAND_DIGITS = ("finger5", "finger4", "finger3", "finger2", "finger1")
OPENXR_LANDMARKS = np.r_[0:5, 6:10, 11:15, 16:20, 21:25]
XR_SKINS = ("caucasian_realistic", "african_realistic", "labglove", "cleaning_glove")
# From a model's own joints to where Google's network puts those landmarks, on average.
LIBHAND_SHIFTS = {
    0: (0, 0.11, 0.08),
    1: (0.1, 0, 0),
    5: (0.03, 0.09, 0.02),
    13: (0.02, -0.02, 0.05),
}
XR_SHIFTS = {0: (-0.02, 0.06, 0.0)}
# The same for the base of the thumb, which goes on turning about its joint.
LIBHAND_THUMB, XR_THUMB = (0.13, 0.09, 0.04), (0.07, 0.1, 0.03)


@dataclass(frozen=True)
class Mesh:
    points: np.ndarray  # (P, 3)
    normals: np.ndarray  # (P, 3)
    weights: np.ndarray  # (P, 18): the digits' 15 bones, the palm, its outer half, and the arm
    skins: np.ndarray  # (skins, P, 3) RGB, as a share of that skin's usual colour
    skeleton: np.ndarray  # (21, 3)
    frames: np.ndarray  # (5, 3, 3, 3) as anatomy.frames_of gives them, at rest
    thumb_shift: tuple[float, ...]


def libhand(folder: Path) -> Mesh:
    mesh = dict(np.load(folder / "mesh.npz"))
    names, vertices, bind = mesh["names"].tolist(), mesh["verts"], mesh["bind"]
    joints = np.array([[names.index(f"{d}joint{n}") for n in (1, 2, 3)] for d in LIBHAND_DIGITS])
    weights = mesh["weights"][:, joints]  # (vertex, digit, joint)
    skeleton = np.empty((21, 3))
    skeleton[landmarks.WRIST] = bind[names.index("metacarpals"), :3, 3]
    for digit, (base, middle, last, tip) in enumerate(landmarks.CHAINS[:, 1:]):
        skeleton[base] = bind[joints[digit, 0], :3, 3]
        # The bones do not run along the mesh, so take each joint from the skin around it.
        for point, joint in (middle, 1), (last, 2):
            ring = vertices[abs(weights[:, digit, joint:].sum(axis=1) - 0.5) < 0.2]
            skeleton[point] = (ring.min(axis=0) + ring.max(axis=0)) / 2
        end = vertices[weights[:, digit, 2] > 0.9]
        reach = landmarks.length(end - skeleton[last])
        skeleton[tip] = end[reach > 0.75 * reach.max()].mean(axis=0)
    surface = vertices, mesh["normals"], mesh["uv"], weights.reshape(-1, 15)
    textures, hinges = [folder / "texture.png"], bind[joints, :3, 0]
    return _sampled(
        surface, mesh["faces"], textures, skeleton, hinges, LIBHAND_SHIFTS, LIBHAND_THUMB
    )


def xr_tools(folder: Path) -> Mesh:
    model = json.loads((folder / "xr_tools" / "Hand_Nails_R.gltf").read_bytes())
    content = base64.b64decode(model["buffers"][0]["uri"].partition(",")[2])
    layouts = ("3f4", "3f4", "2f4", "4u1", "4f4", "3u2", "(4,4)f4")
    vertices, normals, uv, joints, shares, faces, unbind = (
        np.frombuffer(content[view["byteOffset"] :][: view["byteLength"]], layout)
        for view, layout in zip(model["bufferViews"], layouts, strict=True)
    )
    bind = np.linalg.inv(unbind.swapaxes(1, 2))[OPENXR_LANDMARKS]
    starts = landmarks.CHAINS[:, 1:4]
    weights = (np.eye(len(unbind))[joints] * shares[..., None]).sum(axis=1)[:, OPENXR_LANDMARKS]
    weights[:, starts[:, 2]] += weights[:, landmarks.CHAINS[:, 4]]
    textures = [folder / "xr_tools" / f"{name}.jpg" for name in XR_SKINS]
    surface = vertices, normals, uv, weights[:, starts.ravel()]
    return _sampled(
        surface, faces, textures, bind[:, :3, 3], bind[starts, :3, 0], XR_SHIFTS, XR_THUMB
    )


def _sampled(
    surface: tuple[np.ndarray, ...],
    faces: np.ndarray,
    textures: list[Path],
    skeleton: np.ndarray,
    hinges: np.ndarray,
    shifts: Mapping[int, Sequence[float]],
    thumb_shift: tuple[float, ...],
) -> Mesh:
    """`surface` is each vertex's position, normal, place in the texture, and 15 weights."""
    _, axes, palm = landmarks.canonical(skeleton)
    for point, shift in shifts.items():
        skeleton[point] += palm * axes @ shift
    obs, axes, palm = landmarks.canonical(skeleton)
    vertices, rng = (surface[0] - skeleton[landmarks.WRIST]) @ axes / palm, np.random.default_rng(0)
    cut = max(vertices[:, 1].min() + 0.06, -0.15)
    faces = faces[vertices[faces, 1].max(axis=1) > cut]
    edges = np.diff(vertices[faces], axis=1)
    areas = landmarks.length(np.cross(edges[:, 0], edges[:, 1])).cumsum()
    chosen = faces[np.searchsorted(areas, np.linspace(0, areas[-1], POINTS, endpoint=False))]
    shares = rng.dirichlet(np.ones(3), POINTS)[..., None]
    points, normals, uv, weights = (
        (values[chosen] * shares).sum(axis=1)
        for values in (vertices, surface[1] @ axes, *surface[2:])
    )

    piece = np.flatnonzero(abs(points[:, 1] - cut - ARM_PIECE / 2) < ARM_PIECE / 2)
    copies = rng.choice(piece, round(0.7 * len(piece) * ARM_PALMS / ARM_PIECE))
    arm, beyond = points[copies], rng.uniform(0, ARM_PALMS, len(copies))
    arm += 0.25 * beyond[:, None] * (arm - arm.mean(axis=0))
    arm[:, 1] = cut - beyond
    rows = np.r_[np.flatnonzero(points[:, 1] > cut), copies]
    points = np.vstack([points[rows[: -len(arm)]], arm])
    normals, uv, weights = normals[rows], uv[rows], weights[rows]
    normals[-len(arm) :, 1] = 0

    of_arm = ((0.1 - points[:, 1:2]) / 0.25).clip(0, 1)
    weights *= 1 - of_arm
    of_palm = 1 - of_arm - weights.sum(axis=1, keepdims=True)
    outer = (-points[:, :1] / 0.2).clip(0, 1)
    weights = np.hstack([weights, of_palm * (1 - outer), of_palm * outer, of_arm])

    along = landmarks.unit(landmarks.bones(landmarks.points(obs))[:, 1:])
    hinges = hinges @ axes
    pads = landmarks.unit(np.cross(hinges * np.sign(hinges[2, 0, 0]), along))
    frames = np.stack([np.cross(along, pads), along, pads], axis=-1)
    skins = np.array([_colours(texture, uv) for texture in textures])
    return Mesh(
        points, landmarks.unit(normals), weights, skins, landmarks.points(obs), frames, thumb_shift
    )


def _colours(texture: Path, uv: np.ndarray) -> np.ndarray:
    image = cv2.imread(str(texture), cv2.IMREAD_COLOR_RGB)
    assert image is not None
    column, row = (uv % 1 * image.shape[1::-1]).astype(int).T
    return image[row, column] / np.median(image[row, column], axis=0)
