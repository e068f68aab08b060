"""A shaded drawing of the robot hand, from its forward kinematics, and of what it holds."""

from collections.abc import Callable
from functools import cache
from itertools import pairwise

import cv2
import numpy as np

from rig.hand.kinematics import X, Z, digits, rotation
from rig.hand.scene import Scene
from rig.sim.objects import OBJECTS, Object

# To screen axes (right, down, away), from in front of the palm, a little above and to the side.
VIEW = np.array([[1, 0, 0], [0, 0, -1], [0, 1, 0]]) @ rotation(X, 0.22) @ rotation(Z, 0.42)
CENTRE_MM, EXTENT_MM = np.array([30.0, -101.0]), np.array([222.0, 255.0])
LIGHT = np.array([-0.45, -0.55, -0.7])
PALM_OUTLINE_MM = [(-27, -6), (27, -6), (41, 38), (41, 103), (-26, 103), (-48, 88), (-45, 30)]
PALM_DEPTH_MM = (-9.0, 15.0)
SHELL, TIP = np.array([232, 222, 212]), np.array([240, 185, 90])  # BGR
# The thumb's four bones, then each finger's three.
BONE_RADII_MM = np.array([10.2, 9.8, 9.4, 9.0, *(8.6, 8.2, 7.8) * 4])
BONE_COLOURS = np.array([SHELL, *(SHELL, SHELL, TIP) * 5])
OBJECT, CONTACT = np.array([70, 150, 255]), (70, 70, 255)
CONTACT_RADIUS_MM, TILE_MM = 4.0, 22.0
# From a capsule's rim to its highlight: share of its radius, and brightness.
LAYERS = ((1.0, 0.42), (0.82, 0.68), (0.58, 0.86), (0.28, 1.0))
SUBPIXEL_BITS = 3


class Painter:
    """Gathers shapes in batches, and paints them from far to near."""

    def __init__(
        self, area: np.ndarray, centre: np.ndarray, extent: np.ndarray, mirrored: bool = False
    ) -> None:
        """The area shows `extent` round `centre`, which are (2,) millimetres in screen axes."""
        self._centre = centre
        self._area, size = area, np.array(area.shape[1::-1])
        self._scale = float((size / extent).min())
        self._flip, self._middle = np.array([-1 if mirrored else 1, 1]), size / 2
        self._parts: list[tuple[float, Callable[..., object], tuple]] = []

    def faces(
        self, corners: np.ndarray, colours: np.ndarray, depths: np.ndarray | None = None
    ) -> None:
        """(N, corners, 3) in screen axes, and (N, 3)."""
        depths = corners[..., 2].mean(axis=1) if depths is None else depths
        for depth, *face in zip(
            depths.tolist(), self._pixels(corners), colours.tolist(), strict=True
        ):
            self._parts.append((depth, cv2.fillConvexPoly, (*face,)))

    def capsules(self, ends: np.ndarray, radii: np.ndarray, colours: np.ndarray) -> None:
        """(N, 2, 3) in screen axes, (N,) and (N, 3)."""
        depths = ends[..., 2].mean(axis=1)
        colours = colours * np.clip(0.9 - depths / 700, 0.6, 1)[:, None]
        for share, brightness in LAYERS:
            pixels = self._pixels(ends + LIGHT * radii[:, None, None] * (1 - share) * 0.8).tolist()
            widths = (2 * radii * share * self._scale).round().clip(1).astype(int).tolist()
            lines = zip(
                depths.tolist(), pixels, (colours * brightness).tolist(), widths, strict=True
            )
            self._parts += [(depth, cv2.line, (*ends, *style)) for depth, ends, *style in lines]

    def dots(self, points: np.ndarray, radius: float, colour: tuple[int, ...]) -> None:
        """In front of everything."""
        size = round(radius * self._scale * 2**SUBPIXEL_BITS)
        for point in self._pixels(points).tolist():
            self._parts.append((-np.inf, cv2.circle, (point, size, colour, -1)))

    def paint(self) -> None:
        for _, shape, arguments in sorted(self._parts, key=lambda part: -part[0]):
            shape(self._area, *arguments, cv2.LINE_AA, SUBPIXEL_BITS)

    def _pixels(self, points: np.ndarray) -> np.ndarray:
        pixels = (points[..., :2] - self._centre) * self._scale * self._flip + self._middle
        return (pixels * 2**SUBPIXEL_BITS).astype(np.int32)


def draw_robot(area: np.ndarray, scene: Scene, mirrored: bool) -> None:
    painter = Painter(area, CENTRE_MM, EXTENT_MM, mirrored)
    for corners, brightness in _palm():  # behind everything, as fingers only bend forwards
        painter.faces(corners, SHELL * brightness[:, None], np.full(len(corners), np.inf))
    painter.capsules(bones_of(scene) @ VIEW.T, BONE_RADII_MM, BONE_COLOURS)
    add_object(painter, scene, VIEW)
    painter.paint()


def bones_of(scene: Scene) -> np.ndarray:
    """(16, 2, 3): the ends of each, in the hand's frame."""
    return np.array([bone for points in digits(scene.angles) for bone in pairwise(points)])


def add_object(painter: Painter, scene: Scene, view: np.ndarray) -> None:
    """And the contacts."""
    if held := scene.object:
        thing, centre, turn = OBJECTS[held.name], held.position @ view.T, view @ held.rotation
        if thing.shape == "sphere":
            painter.capsules(np.array([[centre] * 2]), np.array(thing.half_size[:1]), OBJECT[None])
        for corners, normals in _tiles(thing):
            facing = normals @ turn.T
            seen = facing[:, 2] < 0
            brightness = 0.62 + 0.38 * facing[seen] @ LIGHT
            painter.faces(centre + corners[seen] @ turn.T, OBJECT * brightness[:, None])
    painter.dots(scene.contacts @ view.T, CONTACT_RADIUS_MM, CONTACT)


@cache
def _palm() -> list[tuple[np.ndarray, np.ndarray]]:
    """Its sides, then its front: their corners in screen axes, and their brightness."""
    front, back = (
        np.array([(x, y, z) for x, z in PALM_OUTLINE_MM]) @ VIEW.T for y in PALM_DEPTH_MM
    )
    sides = np.array([[front[n], front[n - 1], back[n - 1], back[n]] for n in range(len(front))])
    faces = np.array([front, front + (front.mean(axis=0) - front) * 0.1])
    return [
        (sides, 0.36 + 0.3 * (sides[..., 1].mean(axis=1) < -80)),
        (faces, np.array([0.62, 0.68])),
    ]


@cache
def _tiles(thing: Object) -> list[tuple[np.ndarray, np.ndarray]]:
    """Its ends, then its sides in pieces small enough to sort among the fingers: with normals."""
    x, y, z = thing.half_size
    if thing.shape == "sphere":
        return []
    turns = np.linspace(0, 2 * np.pi, 20, endpoint=False)
    outline = np.column_stack([x * np.cos(turns), y * np.sin(turns)])
    if thing.shape == "box":
        corners = np.array([(x, y), (-x, y), (-x, -y), (x, -y), (x, y)])
        outline = np.vstack([_cut(a, b)[:-1] for a, b in pairwise(corners)])
    tiles, ends = (
        [],
        [(np.insert(outline, 2, end, axis=1), np.array([0, 0, end / z])) for end in (-z, z)],
    )
    for a, b in zip(outline, np.roll(outline, -1, axis=0), strict=True):
        normal = np.array([b[1] - a[1], a[0] - b[0], 0]) / np.linalg.norm(b - a)
        for low, high in pairwise(_cut(-z, z)):
            tiles.append((np.array([(*a, low), (*b, low), (*b, high), (*a, high)]), normal))
    return [
        (np.array([c for c, _ in kind]), np.array([n for _, n in kind])) for kind in (ends, tiles)
    ]


def _cut(start: np.ndarray | float, end: np.ndarray | float) -> np.ndarray:
    return np.linspace(start, end, 2 + int(np.linalg.norm(np.subtract(end, start)) / TILE_MM))
