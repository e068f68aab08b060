"""The default tracker: MediaPipe's networks on LiteRT, with corrected landmarks."""

import math
import os
from collections.abc import Sequence
from dataclasses import replace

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
PHOTO_ZOOM_OUT = 1.5  # for a second search, if the hand fills too much of a photo to be found


class LiteRTTracker:
    def __init__(self, networks: Networks, stills: bool = False) -> None:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        threads, hand = min(cores or 1, MAX_THREADS), pruned(networks.hand)
        self._palms = PalmNetwork(networks.palm, threads)
        self._full = LandmarkNetwork(hand, threads)
        self._quick = LandmarkNetwork(hand, threads, quick=True)
        self._correction = Correction()
        self._stills = stills

    def search(self, image: np.ndarray, known: Sequence[Detection] = ()) -> list[Detection]:
        hands = self._search(image, 1.0, known)
        if self._stills:
            hands = hands or self._search(image, PHOTO_ZOOM_OUT, known)
            hands = [self._settled(image, hand) for hand in hands]
        return hands

    def follow(
        self, image: np.ndarray, previous: Detection, side: str, verify: bool = False
    ) -> Detection | None:
        where = crop.around_landmarks(previous.pixels)
        if verify or previous.full_frames:
            return self._by_full(image, where, side, max(previous.full_frames - 1, 0))
        return self._by_quick(image, where, side) or self._by_full(image, where, side, FULL_FRAMES)

    def close(self) -> None:
        """Nothing to free: the interpreters go with the object."""

    def _search(
        self, image: np.ndarray, zoom_out: float, known: Sequence[Detection]
    ) -> list[Detection]:
        palms = [p for p in self._palms(image, zoom_out) if not any(_is_of(p, h) for h in known)]
        return [hand for palm in palms if (hand := self._by_full(image, crop.around_palm(palm)))]

    def _settled(self, photo: np.ndarray, hand: Detection) -> Detection:
        for _ in range(PHOTO_PASSES):
            hand = self._by_full(photo, crop.around_landmarks(hand.pixels)) or hand
        # Read as in a video, so that a photo gives the same command.
        quick = self._by_quick(photo, crop.around_landmarks(hand.pixels), hand.side)
        return replace(quick, pixels=hand.pixels, rightness=hand.rightness) if quick else hand

    def _by_quick(self, image: np.ndarray, where: Crop, side: str) -> Detection | None:
        """None if it cannot be trusted. When it doubts the hand, its pose is wrong too."""
        estimate = self._quick(image, where)
        if estimate.presence < SURE_PRESENCE:
            return None
        world = self._correction(estimate.points, side)
        if _may_hide_a_pinch(world):
            return None
        return Detection(
            _in_picture_axes(world, where),
            _pixels(self._correction.as_full_size(estimate.points), where),
            estimate.rightness,
            lambda: self._full(image, where).world,
        )

    def _by_full(
        self, image: np.ndarray, where: Crop, side: str | None = None, full_frames: int = 0
    ) -> Detection | None:
        """The full-size network is the better judge of whether there is a hand, and of which."""
        estimate = self._full(image, where)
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
        )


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
