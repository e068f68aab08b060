"""MediaPipe's two hand networks on LiteRT, which can use threads, with the cropping in OpenCV.

The constants are those of MediaPipe's published hand graphs. The networks are sensitive to the
crop (a few degrees move a channel by 2-8%), so it matches MediaPipe's as closely as it can.
"""

import math
import os
from dataclasses import dataclass

import cv2
import numpy as np
from ai_edge_litert.interpreter import Interpreter

from rig.model import Networks
from rig.pruning import pruned
from rig.sighting import Sighting

MAX_THREADS = 4  # the networks are too small to gain from more
MAX_HANDS = 3  # palms examined in one search
PALM_INPUT_PX = 192
MIN_PRESENCE = 0.5
SAME_PALM_OVERLAP = 0.3  # intersection over union
# MediaPipe's graph gives the upright angle as 90 in a field that is read as radians, so its first
# crop leans by 27 degrees. Photos get only that crop, and agree with MediaPipe only with the lean.
PALM_UPRIGHT_RAD = 90.0
CROP_LANDMARKS = [0, 1, 2, 3, 5, 6, 9, 10, 13, 14, 17, 18]


@dataclass(frozen=True)
class Crop:
    """A turned square of the picture."""

    centre: np.ndarray  # pixels
    side: float  # pixels
    angle: float  # radians, clockwise on screen

    def to_picture(self, input_px: int) -> np.ndarray:
        """The 2x3 map from a network input's pixels to the picture's."""
        linear = _turn(self.angle) * (self.side / input_px)
        return np.column_stack([linear, self.centre - linear.sum(axis=1) * (input_px / 2)])


def _turn(angle: float) -> np.ndarray:
    cos, sin = math.cos(angle), math.sin(angle)
    return np.array([[cos, -sin], [sin, cos]])


def _crop_around_landmarks(pixels: np.ndarray) -> Crop:
    dx, dy = (pixels[5] + pixels[13]) / 4 + pixels[9] / 2 - pixels[0]
    angle = math.pi / 2 + math.atan2(dy, dx)
    turn = _turn(angle)
    upright = pixels[CROP_LANDMARKS] @ turn
    low, high = upright.min(axis=0), upright.max(axis=0)
    width, height = high - low
    return Crop(turn @ ((low + high) / 2 - (0, 0.1 * height)), 2 * max(width, height), angle)


def _crop_around_palm(palm: np.ndarray) -> Crop:
    """`palm` holds the box's centre, its size, then seven key points, in pixels."""
    centre, size, wrist, _, middle_knuckle = palm[:5]
    dx, dy = middle_knuckle - wrist
    angle = PALM_UPRIGHT_RAD + math.atan2(dy, dx)
    return Crop(centre + _turn(angle) @ (0, -0.5 * size[1]), 2.6 * size.max(), angle)


def _anchor_centres() -> np.ndarray:
    layers = []
    for stride, per_cell in (8, 2), (16, 6):
        steps = np.arange(stride / 2, PALM_INPUT_PX, stride)
        cells = np.stack(np.meshgrid(steps, steps), axis=-1).reshape(-1, 2)
        layers.append(cells.repeat(per_cell, axis=0))
    return np.concatenate(layers)


def _merge_overlapping(palms: np.ndarray, scores: np.ndarray) -> list[np.ndarray]:
    """The score-weighted mean of each cluster of boxes, best first."""
    merged: list[np.ndarray] = []
    while len(palms) and len(merged) < MAX_HANDS:
        best = scores.argmax()
        low, high = palms[:, 0] - palms[:, 1] / 2, palms[:, 0] + palms[:, 1] / 2
        shared = (np.minimum(high, high[best]) - np.maximum(low, low[best])).clip(0).prod(axis=1)
        areas = palms[:, 1].prod(axis=1)
        same = shared > SAME_PALM_OVERLAP * (areas + areas[best] - shared)
        same[best] = True
        merged.append(np.average(palms[same], axis=0, weights=scores[same]))
        palms, scores = palms[~same], scores[~same]
    return merged


class _Network:
    def __init__(self, weights: bytes) -> None:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        self._runtime = Interpreter(model_content=weights, num_threads=min(cores or 1, MAX_THREADS))
        self._runtime.allocate_tensors()
        details = self._runtime.get_input_details()[0]
        self._input = self._runtime.tensor(details["index"])
        self._size = int(details["shape"][1])
        self._outputs = [output["index"] for output in self._runtime.get_output_details()]

    def run(
        self, image: np.ndarray, crop: Crop, border: int
    ) -> tuple[np.ndarray, list[np.ndarray]]:
        """The map from input pixels to the picture's, and the network's outputs."""
        to_picture = crop.to_picture(self._size)
        patch = cv2.warpAffine(
            image,
            to_picture,
            (self._size, self._size),
            flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
            borderMode=border,
        )
        rgb = cv2.cvtColor(patch, cv2.COLOR_BGR2RGB)
        np.multiply(rgb, np.float32(1 / 255), out=self._input()[0])
        self._runtime.invoke()
        return to_picture, [self._runtime.get_tensor(index)[0] for index in self._outputs]


class LiteRTTracker:
    def __init__(self, networks: Networks) -> None:
        self._palm = _Network(networks.palm)
        self._hand = _Network(pruned(networks.hand))
        self._anchors = _anchor_centres()

    def search(self, image: np.ndarray) -> list[Sighting]:
        hands = (self._measure(image, _crop_around_palm(palm)) for palm in self._palms(image))
        return [hand for hand in hands if hand]

    def follow(self, image: np.ndarray, previous: Sighting) -> Sighting | None:
        return self._measure(image, _crop_around_landmarks(previous.pixels))

    def close(self) -> None:
        """Nothing to free: the interpreters go with the object."""

    def _palms(self, image: np.ndarray) -> list[np.ndarray]:
        height, width = image.shape[:2]
        whole = Crop(np.array([width, height]) / 2, max(width, height), 0.0)
        to_picture, (boxes, logits) = self._palm.run(image, whole, cv2.BORDER_CONSTANT)
        likely = logits[:, 0] > 0
        palms = boxes[likely].reshape(-1, 9, 2) + self._anchors[likely, None]
        palms = palms @ to_picture[:, :2].T + to_picture[:, 2]
        palms[:, 1] = boxes[likely, 2:4] * to_picture[0, 0]  # a size, not a position
        return _merge_overlapping(palms, 1 / (1 + np.exp(-logits[likely, 0])))

    def _measure(self, image: np.ndarray, crop: Crop) -> Sighting | None:
        to_picture, outputs = self._hand.run(image, crop, cv2.BORDER_REPLICATE)
        points, presence, rightness, world = outputs
        if presence[0] < MIN_PRESENCE:
            return None
        pixels = points.reshape(21, 3)[:, :2] @ to_picture[:, :2].T + to_picture[:, 2]
        world = world.reshape(21, 3)
        world[:, :2] = world[:, :2] @ _turn(crop.angle).T
        return Sighting(world, pixels, float(rightness[0]))
