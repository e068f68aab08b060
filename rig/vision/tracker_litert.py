"""The default tracker: MediaPipe's networks on LiteRT, with corrected landmarks."""

import itertools
import math
import os
from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from rig.helpers import landmarks
from rig.vision import crop
from rig.vision.correction import Correction
from rig.vision.crop import Crop
from rig.vision.detection import COINCIDING, Detection, side_of
from rig.vision.model import Networks
from rig.vision.networks import FULL_INPUT_PX, LandmarkNetwork, PalmNetwork
from rig.vision.pruning import pruned

MAX_THREADS = 4  # the networks are too small to gain from more
MIN_PRESENCE = 0.5
SURE_PRESENCE = 0.9  # below this, the full-size network takes over from the quick one
FULL_FRAMES = 5  # ... and keeps this many more frames, in which the quick one would mostly fail
THUMB_ACROSS = 0.85  # palms from the thumb's tip to the little finger's knuckle, at most
STRAIGHT = 1.5  # times as far from the wrist as its knuckle, for a fingertip
PHOTO_PASSES = 2  # to let the crop settle, as it does over the first frames of a video
ZOOM_OUT = 1.5  # the detector misses a hand that fills the picture
TILE, SMALLEST_TILE_PX = 0.28, 340  # of its long side: and it misses a far one in the whole of it


class LiteRTTracker:
    def __init__(self, networks: Networks, stills: bool = False) -> None:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        threads, hand = min(cores or 1, MAX_THREADS), pruned(networks.hand)
        self._palms = PalmNetwork(networks.palm, threads)
        self._full = LandmarkNetwork(hand, threads)
        self._quick = LandmarkNetwork(hand, threads, quick=True)
        self._correction = Correction()
        self._stills, self._searches = stills, 0

    def search(self, image: np.ndarray, known: Sequence[Detection] = ()) -> list[Detection]:
        """If the first look finds nothing, a photo gets all the others, and a video the next."""
        first, *others = _looks(*image.shape[:2])
        if not self._stills:
            others, self._searches = [others[self._searches % len(others)]], self._searches + 1
        for where, as_skin in first, *others:
            palms = self._palms(image, where, as_skin)
            crops = [crop.around_palm(p) for p in palms if not any(_is_of(p, h) for h in known)]
            if hands := [hand for c in crops if (hand := self._found(image, c, as_skin))]:
                return [self._settled(image, hand) for hand in hands] if self._stills else hands
        return []

    def follow(
        self, image: np.ndarray, previous: Detection, side: str, verify: bool = False
    ) -> Detection | None:
        where, as_skin = crop.around_landmarks(previous.pixels), previous.is_gloved
        if verify or previous.full_frames:
            return self._by_full(image, where, as_skin, side, max(previous.full_frames - 1, 0))
        quick = self._by_quick(image, where, as_skin, side)
        return quick or self._by_full(image, where, as_skin, side, FULL_FRAMES)

    def close(self) -> None:
        """Nothing to free: the interpreters go with the object."""

    def _found(self, image: np.ndarray, where: Crop, as_skin: bool) -> Detection | None:
        """A bare hand is read better in its own colours, whichever look has found it."""
        is_gloved = as_skin and self._full(image, where).presence < SURE_PRESENCE
        return self._by_full(image, where, is_gloved)

    def _settled(self, photo: np.ndarray, hand: Detection) -> Detection:
        for _ in range(PHOTO_PASSES):
            hand = self._by_full(photo, crop.around_landmarks(hand.pixels), hand.is_gloved) or hand
        # Read as in a video, so that a photo gives the same command.
        quick = self._by_quick(photo, crop.around_landmarks(hand.pixels), hand.is_gloved, hand.side)
        return replace(quick, pixels=hand.pixels, rightness=hand.rightness) if quick else hand

    def _by_quick(
        self, image: np.ndarray, where: Crop, as_skin: bool, side: str
    ) -> Detection | None:
        """None if it cannot be trusted. When it doubts the hand, its pose is wrong too."""
        estimate = self._quick(image, where, as_skin)
        if estimate.presence < SURE_PRESENCE:
            return None
        world = self._correction(estimate.points, side)
        if _may_hide_a_pinch(world):
            return None
        return Detection(
            _in_picture_axes(world, where),
            _pixels(self._correction.as_full_size(estimate.points), where),
            estimate.rightness,
            lambda: self._full(image, where, as_skin).world,
            is_gloved=as_skin,
        )

    def _by_full(
        self,
        image: np.ndarray,
        where: Crop,
        as_skin: bool,
        side: str | None = None,
        full_frames: int = 0,
    ) -> Detection | None:
        """The full-size network is the better judge of whether there is a hand, and of which."""
        estimate = self._full(image, where, as_skin)
        if estimate.presence < MIN_PRESENCE:
            return None
        points = self._correction.as_quick(estimate.points)
        world = self._correction(points, side or side_of(estimate.rightness))
        return Detection(
            _in_picture_axes(world, where),
            _pixels(estimate.points, where),
            estimate.rightness,
            lambda: estimate.world,
            full_frames,
            as_skin,
        )


@cache
def _looks(height: int, width: int) -> list[tuple[Crop, bool]]:
    """Where to look, and whether for a glove. First at the whole picture, as it is."""
    whole = Crop(complex(width, height) / 2, long_side := max(width, height))
    side = min(max(TILE * long_side, SMALLEST_TILE_PX), long_side)
    xs, ys = (
        np.linspace(side / 2, n - side / 2, math.ceil(n / side + 0.1)) for n in (width, height)
    )
    tiles = [(Crop(complex(x, y), side), False) for y, x in itertools.product(ys, xs)]
    return [
        (whole, False),
        (whole, True),
        *tiles,
        (replace(whole, side=ZOOM_OUT * long_side), False),
    ]


def _is_of(palm: np.ndarray, hand: Detection) -> bool:
    """The palm network's key points start with the wrist and the four knuckles."""
    apart = np.linalg.norm(palm[2:7] - hand.pixels[[0, 5, 9, 13, 17]], axis=1).mean()
    return bool(apart < COINCIDING * hand.size)


def _may_hide_a_pinch(world: np.ndarray) -> bool:
    """The thumb is across the palm, yet every finger is straight.

    The quick network can miss a finger that points at the camera to meet the thumb.
    """
    points = world.tolist()
    wrist, thumb = points[landmarks.WRIST], points[landmarks.THUMB_TIP]
    palm = math.dist(wrist, points[landmarks.MIDDLE_MCP])
    return math.dist(thumb, points[landmarks.LITTLE_MCP]) < THUMB_ACROSS * palm and all(
        math.dist(wrist, points[tip]) > STRAIGHT * math.dist(wrist, points[knuckle])
        for _, knuckle, _, _, tip in landmarks.CHAINS[1:].tolist()
    )


def _in_picture_axes(world: np.ndarray, where: Crop) -> np.ndarray:
    cos, sin = where.turn.real, where.turn.imag
    return world @ np.array([[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]], np.float32)


def _pixels(points: np.ndarray, where: Crop) -> np.ndarray:
    to_picture = where.to_picture(FULL_INPUT_PX)
    return points[:, :2] @ to_picture[:, :2].T + to_picture[:, 2]
