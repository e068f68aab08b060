"""MediaPipe's two hand networks on LiteRT, which can use threads, with the cropping in OpenCV.

The constants are those of MediaPipe's published hand graphs. The networks are sensitive to the
crop (a few degrees move a channel by 2-8%), so it matches MediaPipe's as closely as it can.
"""

import cmath
import math
import os
from dataclasses import dataclass

import cv2
import numpy as np
from ai_edge_litert.interpreter import Interpreter

from rig.vision.detection import Detection
from rig.vision.model import Networks
from rig.vision.pruning import pruned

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
    """A turned square of the picture.

    Points are complex numbers, x + yj in pixels: for so few, far quicker than NumPy.
    """

    centre: complex
    side: float
    turn: complex  # of length 1: the direction of the crop's x axis

    def to_picture(self, input_px: int) -> np.ndarray:
        """The 2x3 map from a network input's pixels to the picture's."""
        step = self.turn * self.side / input_px
        corner = self.centre - self.turn * self.side * (0.5 + 0.5j)
        return np.array([[step.real, -step.imag, corner.real], [step.imag, step.real, corner.imag]])


def _crop_around_landmarks(pixels: np.ndarray) -> Crop:
    points = [complex(x, y) for x, y in pixels.tolist()]
    up = (points[5] + points[13]) / 4 + points[9] / 2 - points[0]
    turn = cmath.rect(1, math.pi / 2 + cmath.phase(up))
    upright = [points[number] / turn for number in CROP_LANDMARKS]
    xs, ys = sorted(point.real for point in upright), sorted(point.imag for point in upright)
    width, height = xs[-1] - xs[0], ys[-1] - ys[0]
    centre = complex(xs[0] + width / 2, ys[0] + height / 2 - 0.1 * height)
    return Crop(turn * centre, 2 * max(width, height), turn)


def _crop_around_palm(palm: np.ndarray) -> Crop:
    """`palm` holds the box's centre, its size, then seven key points, in pixels."""
    centre, size, wrist, _, middle_knuckle = (complex(x, y) for x, y in palm[:5])
    turn = cmath.rect(1, PALM_UPRIGHT_RAD + cmath.phase(middle_knuckle - wrist))
    return Crop(centre - turn * 0.5j * size.imag, 2.6 * max(size.real, size.imag), turn)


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

    def search(self, image: np.ndarray) -> list[Detection]:
        hands = (self._measure(image, _crop_around_palm(palm)) for palm in self._palms(image))
        return [hand for hand in hands if hand]

    def follow(self, image: np.ndarray, previous: Detection) -> Detection | None:
        return self._measure(image, _crop_around_landmarks(previous.pixels))

    def close(self) -> None:
        """Nothing to free: the interpreters go with the object."""

    def _palms(self, image: np.ndarray) -> list[np.ndarray]:
        height, width = image.shape[:2]
        whole = Crop(complex(width, height) / 2, max(width, height), 1)
        to_picture, (boxes, logits) = self._palm.run(image, whole, cv2.BORDER_CONSTANT)
        likely = logits[:, 0] > 0
        palms = boxes[likely].reshape(-1, 9, 2) + self._anchors[likely, None]
        palms = palms @ to_picture[:, :2].T + to_picture[:, 2]
        palms[:, 1] = boxes[likely, 2:4] * to_picture[0, 0]  # a size, not a position
        return _merge_overlapping(palms, 1 / (1 + np.exp(-logits[likely, 0])))

    def _measure(self, image: np.ndarray, crop: Crop) -> Detection | None:
        to_picture, outputs = self._hand.run(image, crop, cv2.BORDER_REPLICATE)
        points, presence, rightness, world = outputs
        if presence[0] < MIN_PRESENCE:
            return None
        pixels = points.reshape(21, 3)[:, :2] @ to_picture[:, :2].T + to_picture[:, 2]
        cos, sin = crop.turn.real, crop.turn.imag
        world = world.reshape(21, 3) @ np.array([[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]], "f4")
        return Detection(world, pixels, float(rightness[0]))
