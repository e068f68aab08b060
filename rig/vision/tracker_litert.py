"""The default tracker: MediaPipe's networks on LiteRT, with corrected landmarks."""

import math
import os
from collections.abc import Callable, Sequence
from functools import cache

import numpy as np

from rig.helpers import landmarks
from rig.vision import crop
from rig.vision.correction import Correction
from rig.vision.crop import Crop
from rig.vision.detection import COINCIDING, Detection
from rig.vision.model import Networks
from rig.vision.networks import FULL_INPUT_PX, Estimate, LandmarkNetwork, PalmNetwork
from rig.vision.pruning import pruned

MAX_THREADS = 4  # the networks are too small to gain from more
MIN_PRESENCE = 0.5
SURE_PRESENCE = 0.9  # below this, the quick network's word is checked by the full-size one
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
            for _ in range(PHOTO_PASSES):
                crops = (crop.around_landmarks(hand.pixels) for hand in hands)
                hands = [
                    self._examine(image, c) or hand for c, hand in zip(crops, hands, strict=True)
                ]
        places = [crop.around_landmarks(hand.pixels) for hand in hands]
        return [
            self._corrected(
                hand.pixels, hand.rightness, *self._estimates(image, where), where, hand.side
            )
            for hand, where in zip(hands, places, strict=True)
        ]

    def follow(
        self, image: np.ndarray, previous: Detection, side: str, verify: bool = False
    ) -> Detection | None:
        where = crop.around_landmarks(previous.pixels)
        quick, full = self._estimates(image, where)
        if verify or quick.presence < SURE_PRESENCE:
            if full().presence < MIN_PRESENCE:
                return None
            pixels, rightness = _pixels(full().points, where), full().rightness
        else:
            pixels = _pixels(self._correction.as_full_size(quick.points), where)
            rightness = quick.rightness
        return self._corrected(pixels, rightness, quick, full, where, side)

    def close(self) -> None:
        """Nothing to free: the interpreters go with the object."""

    def _search(
        self, image: np.ndarray, zoom_out: float, known: Sequence[Detection]
    ) -> list[Detection]:
        palms = [p for p in self._palms(image, zoom_out) if not any(_is_of(p, h) for h in known)]
        return [hand for palm in palms if (hand := self._examine(image, crop.around_palm(palm)))]

    def _examine(self, image: np.ndarray, where: Crop) -> Detection | None:
        """By the full-size network, the better judge of whether there is a hand, and of which."""
        estimate = self._full(image, where)
        if estimate.presence < MIN_PRESENCE:
            return None
        world = _in_picture_axes(estimate.world, where)
        return Detection(world, _pixels(estimate.points, where), estimate.rightness)

    def _estimates(self, image: np.ndarray, where: Crop) -> tuple[Estimate, Callable[[], Estimate]]:
        """The quick network's, and the full-size one's, which is run once at most."""
        return self._quick(image, where), cache(lambda: self._full(image, where))

    def _corrected(
        self,
        pixels: np.ndarray,
        rightness: float,
        quick: Estimate,
        full: Callable[[], Estimate],
        where: Crop,
        side: str,
    ) -> Detection:
        world = self._correction(quick.points, side)
        if _may_hide_a_pinch(world):
            world = self._correction(full().points, side)
        return Detection(_in_picture_axes(world, where), pixels, rightness, lambda: full().world)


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
