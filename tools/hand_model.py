"""LibHand's skinned hand, posed by the directions of its bones and drawn as depth-sorted points."""

from pathlib import Path

import cv2
import numpy as np

import landmarks
from rig.hand.kinematics import X, rotation

DIGITS = ("finger5", "finger4", "finger3", "finger2", "finger1")  # thumb to little finger
# Radians about each joint's x axis that straighten the mesh, which is bound curled.
STRAIGHTEN = (
    (0, 0.45, 0),
    (0.17, 0.52, 0.17),
    (0.28, 0.62, 0.45),
    (0.4, 0.61, 0.28),
    (0.5, 0.45, 0.11),
)
FOREARM = 0.35  # palms behind the wrist, from where the mesh is drawn out into an arm
POINT_PX = 2


def turn_about(axis: np.ndarray, radians: float) -> np.ndarray:
    return np.asarray(cv2.Rodrigues(landmarks.unit(axis) * radians)[0])


def swing(start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """The shortest turn from one unit vector to another."""
    return turn_about(np.cross(start, end) + 1e-9, np.arccos(np.clip(start @ end, -1, 1)))


class HandModel:
    """All lengths are palms, in the canonical frame of landmarks.py."""

    def __init__(self, folder: Path) -> None:
        mesh = dict(np.load(folder / "mesh.npz"))
        names = mesh["names"].tolist()
        joints = np.array([[names.index(f"{d}joint{n}") for n in (1, 2, 3)] for d in DIGITS])
        moves = np.tile(np.eye(4), (len(names), 1, 1))
        for bone, angle in zip(joints.ravel(), np.ravel(STRAIGHTEN), strict=True):
            bind, turn = mesh["bind"][bone], np.eye(4)
            turn[:3, :3] = rotation(X, angle)
            moves[bone] = moves[mesh["parents"][bone]] @ bind @ turn @ np.linalg.inv(bind)
        vertices, normals = _skinned(mesh["weights"], moves[:, :3], mesh["verts"], mesh["normals"])
        weights = mesh["weights"][:, joints]  # (vertex, digit, joint)

        skeleton = np.empty((21, 3))
        skeleton[landmarks.WRIST] = mesh["bind"][names.index("metacarpals")][:3, 3]
        for digit, (base, middle, last, tip) in enumerate(landmarks.CHAINS[:, 1:]):
            skeleton[base] = mesh["bind"][joints[digit, 0]][:3, 3]
            # The bones do not run along the mesh, so take each joint from the skin around it.
            for point, joint in (middle, 1), (last, 2):
                beyond = weights[:, digit, joint:].sum(axis=1)
                ring = vertices[abs(beyond - 0.5) < 0.2]
                skeleton[point] = (ring.min(axis=0) + ring.max(axis=0)) / 2
            end = vertices[weights[:, digit, 2] > 0.9]
            reach = landmarks.length(end - skeleton[last])
            skeleton[tip] = end[reach > 0.75 * reach.max()].mean(axis=0)
        # Its wrist bone starts in the forearm, and its thumb's in the middle of the palm.
        skeleton[landmarks.WRIST] += 0.07 * (skeleton[landmarks.MIDDLE_MCP] - skeleton[0])
        skeleton[landmarks.THUMB_CMC] += 0.4 * (
            skeleton[landmarks.INDEX_MCP] - skeleton[landmarks.MIDDLE_MCP]
        )
        obs, axes, palm = landmarks.canonical(skeleton)
        self.skeleton = landmarks.points(obs).astype(float)
        self._vertices = (vertices - skeleton[landmarks.WRIST]) @ axes / palm
        self._normals = normals @ axes
        flat = weights.reshape(len(weights), -1)
        self._weights = np.column_stack([flat, 1 - flat.sum(axis=1)]).astype(np.float32)
        texture = cv2.imread(str(folder / "texture.png"))
        assert texture is not None
        column, row = (mesh["uv"] % 1 * texture.shape[1::-1]).astype(int).T
        self.colours = texture[row, column].astype(np.float32)

    def posed(
        self, directions: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """(5, 3, 3) unit bones beyond each digit's base -> landmarks, vertices and normals.

        Proportions, the thumb's twist and the wrist's bend are random.
        """
        points, moves = self.skeleton.copy(), np.tile(np.eye(3, 4), (16, 1, 1))
        stretches = np.exp(rng.normal(0, 0.06) + rng.normal(0, 0.04, 5))
        for digit, chain in enumerate(landmarks.CHAINS[:, 1:]):
            turn = np.eye(3)
            for joint, (start, end) in enumerate(zip(chain, chain[1:], strict=False)):
                bone, wanted = self.skeleton[end] - self.skeleton[start], directions[digit, joint]
                along = landmarks.unit(bone)
                turn = swing(turn @ along, wanted) @ turn
                if (
                    digit == joint == 0
                ):  # a thumb turns its pad to the fingers as it crosses the palm
                    turn = turn_about(wanted, rng.normal(0.5 * (along[0] - wanted[0]), 0.15)) @ turn
                stretch = np.eye(3) + (stretches[digit] - 1) * np.outer(along, along)
                move = moves[3 * digit + joint]
                move[:, :3] = turn @ stretch
                move[:, 3] = points[start] - move[:, :3] @ self.skeleton[start]
                points[end] = points[start] + move[:, :3] @ bone
        plump = self._vertices + rng.normal(-0.004, 0.007) * self._normals
        vertices, normals = _skinned(self._weights, moves, plump, self._normals)
        arm = (-vertices[:, 1:2] / FOREARM).clip(0, 1)
        bend = turn_about(rng.normal(0, (1, 0.01, 0.4)), rng.normal(0, 0.5))
        vertices[:, 1:2] *= 1 + rng.random() * arm
        vertices += arm * (vertices @ bend.T - vertices)
        girth = np.exp(rng.normal(0, (0.05, 0, 0.05)) + (0.04, 0, 0))
        return points * girth, (vertices * girth).astype(np.float32), normals.astype(np.float32)


def _skinned(
    weights: np.ndarray, moves: np.ndarray, vertices: np.ndarray, normals: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    blended = (weights @ moves.reshape(-1, 12).astype(np.float32)).reshape(-1, 3, 4)
    turned = np.einsum("vij,kvj->kvi", blended[..., :3], np.array([vertices, normals], np.float32))
    return turned[0] + blended[..., 3], landmarks.unit(turned[1])


def draw(
    pixels: np.ndarray, depth: np.ndarray, colours: np.ndarray, background: np.ndarray
) -> np.ndarray:
    """Points (N, 2) in pixels, with their depths in palms, over a square picture."""
    size = len(background)
    x, y = pixels.astype(int).T
    inside = np.flatnonzero((x >= 0) & (y >= 0) & (x < size) & (y < size))
    order = inside[np.argsort(-depth[inside])]
    rank: np.ndarray = np.full((size, size), -1, np.float32)
    rank[y[order], x[order]] = np.arange(len(order))  # the nearest point is written last
    rank = cv2.dilate(rank, np.ones((POINT_PX, POINT_PX)))
    rank = cv2.morphologyEx(rank, cv2.MORPH_CLOSE, np.ones((3, 3)))
    covered, point = rank >= 0, order[rank.astype(int)]
    # Skin that lies deeper than its surroundings is in their shade.
    depths = np.where(covered, depth[point], depth.max()).astype(np.float32)
    shade = 1 - (3 * (depths - cv2.blur(depths, (15, 15)))).clip(0, 0.5)
    return np.where(covered[..., None], colours[point] * shade[..., None], background)
