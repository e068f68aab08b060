"""The default tracker: Google's networks find a hand, and ours follows it."""

import itertools
import math
import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial

import numpy as np

from rig.vision import networks
from rig.vision.crop import Crop, around_landmarks, around_palm
from rig.vision.detection import COINCIDING, Detection, side_of
from rig.vision.model import Networks

MAX_THREADS = 4  # the networks are too small to gain from more
MIN_PRESENCE, MIN_STOCK_PRESENCE = 0.9, 0.5
SETTLED = 0.25  # of a crop's side
MOST_PASSES, WIDER = 4, 1.33  # Google's crop is also that much wider than ours
DOUBTFUL_DEG, CHECK_EVERY = 15, 4  # of the digits on average; frames
ZOOM_OUT = 1.5  # the detector misses a hand that fills the picture
TILE, SMALLEST_TILE_PX = 0.28, 340  # of its long side: and it misses a far one in the whole of it


class LiteRTTracker:
    def __init__(self, googles: Networks, stills: bool = False) -> None:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        threads = min(cores or 1, MAX_THREADS)
        self._palms = networks.PalmNetwork(googles.palm, threads)
        self._stock = networks.StockNetwork(googles.hand, threads)
        self._network = networks.HandNetwork(networks.WEIGHTS.read_bytes(), threads)
        self._stills, self._searches = stills, 0

    def search(self, image: np.ndarray, known: Sequence[Detection] = ()) -> list[Detection]:
        """If the first look finds nothing, a photo gets all the others, and a video the next."""
        first, *others = _looks(*image.shape[:2])
        if not self._stills:
            others, self._searches = [others[self._searches % len(others)]], self._searches + 1
        for where, as_skin in first, *others:
            palms = self._palms(image, where, as_skin)
            crops = [around_palm(p) for p in palms if not any(_is_of(p, h) for h in known)]
            seen = [self._stock(image, crop, as_skin) for crop in crops]
            seen = [hand for hand in seen if hand.presence >= MIN_STOCK_PRESENCE]
            if hands := [hand for rough in seen if (hand := self.look_at(image, rough))]:
                return hands
        return []

    def look_at(self, image: np.ndarray, near: Detection) -> Detection | None:
        """Both networks must see a hand, and both judge its side."""
        if not (stock := self._by_stock(image, near)):
            return None
        crop, read = around_landmarks(stock.pixels), cache(partial(self._network, image))
        ours = sum(read(crop, side).rightness for side in ("left", "right")) / 2
        rightness = (stock.rightness + ours) / 2
        hand = _settled(read, crop, side_of(rightness))  # which starts from one of those readings
        return hand and replace(hand, rightness=rightness, is_gloved=near.is_gloved)

    def follow(self, image: np.ndarray, previous: Detection, side: str) -> Detection | None:
        """Our network can take a cuff or a print for a hand, but then doubts its fingers. Google's
        has met far more clutter, so it checks such a hand every few frames."""
        read = partial(self._network, image)
        if not (hand := _settled(read, around_landmarks(previous.pixels), side)):
            return None
        hand = replace(hand, is_gloved=previous.is_gloved, unchecked=previous.unchecked + 1)
        if hand.unchecked < CHECK_EVERY or hand.doubt is None or hand.doubt.mean() < DOUBTFUL_DEG:
            return hand
        return self._by_stock(image, hand) and replace(hand, unchecked=0)

    def close(self) -> None:
        """Nothing to free: the interpreters go with the object."""

    def _by_stock(self, image: np.ndarray, near: Detection) -> Detection | None:
        hand = self._stock(image, around_landmarks(near.pixels).scaled(WIDER), near.is_gloved)
        return hand if hand.presence >= MIN_STOCK_PRESENCE else None


def _settled(read: Callable[[Crop, str], Detection], crop: Crop, side: str) -> Detection | None:
    """A hand counts once it is seen in the crop that its own landmarks ask for."""
    for _ in range(MOST_PASSES):
        hand = read(crop, side)
        better = around_landmarks(hand.pixels)
        if hand.presence < MIN_PRESENCE:  # it may have moved out of the crop
            better = crop.scaled(WIDER)
        elif better.distance_to(crop) < SETTLED:
            return hand
        crop = better
    return None


@cache
def _looks(height: int, width: int) -> list[tuple[Crop, bool]]:
    """Where to look, and whether for a glove. First at the whole picture, as it is."""
    whole = Crop(complex(width, height) / 2, long_side := max(width, height))
    side = max(TILE * long_side, SMALLEST_TILE_PX)
    xs, ys = (
        np.linspace(side / 2, n - side / 2, math.ceil(n / side + 0.1)) for n in (width, height)
    )
    centres = itertools.product(ys, xs) if side < long_side else ()
    tiles = [(Crop(complex(x, y), side), False) for y, x in centres]
    zoomed_out = replace(whole, side=ZOOM_OUT * long_side)
    return [(whole, False), (whole, True), *tiles, (zoomed_out, False)]


def _is_of(palm: np.ndarray, hand: Detection) -> bool:
    """The palm network's key points start with the wrist and the four knuckles."""
    apart = np.linalg.norm(palm[2:7] - hand.pixels[[0, 5, 9, 13, 17]], axis=1).mean()
    return bool(apart < COINCIDING * hand.size)
