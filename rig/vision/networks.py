"""MediaPipe's two hand networks on LiteRT, which can use threads, with the cropping in OpenCV."""

from typing import NamedTuple

import cv2
import numpy as np
from ai_edge_litert.interpreter import Interpreter

from rig.vision.crop import Crop

PALM_INPUT_PX, FULL_INPUT_PX = 192, 224
# MediaPipe's crop is mostly background. The landmark network is convolutional, so it also runs on
# just the middle of that crop, at the same scale, in half of the time.
QUICK_INPUT_PX, QUICK_SHARE, QUICK_UP = 160, 0.74, 0.02
DIM, MOST_GAIN = 130, 10  # the networks misread a dark picture, so it is brightened to this, of 255
SKIN_HUE = 10  # of 180
MAX_HANDS = 3  # palms examined in one search
SAME_PALM_OVERLAP = 0.3  # intersection over union


def _in_skin_tones(patch: np.ndarray) -> np.ndarray:
    """BGR -> RGB in which a glove of any colour looks like a hand, which is all that they know."""
    hsv = cv2.cvtColor(patch, cv2.COLOR_BGR2HSV)
    hsv[..., 0], hsv[..., 1] = SKIN_HUE, hsv[..., 1] // 2
    return cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB)


class _Network:
    def __init__(self, weights: bytes, size_px: int, threads: int) -> None:
        self._runtime = Interpreter(model_content=weights, num_threads=threads)
        index = self._runtime.get_input_details()[0]["index"]
        self._runtime.resize_tensor_input(index, [1, size_px, size_px, 3])
        self._runtime.allocate_tensors()
        self._input, self._size = self._runtime.tensor(index), size_px
        self._outputs = [output["index"] for output in self._runtime.get_output_details()]

    def _run(self, image: np.ndarray, crop: Crop, border: int, as_skin: bool) -> list[np.ndarray]:
        patch = cv2.warpAffine(
            image,
            crop.to_picture(self._size),
            (self._size, self._size),
            flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
            borderMode=border,
        )
        rgb = _in_skin_tones(patch) if as_skin else cv2.cvtColor(patch, cv2.COLOR_BGR2RGB)
        brightest = int(cv2.resize(rgb, (16, 16), interpolation=cv2.INTER_AREA).max())
        gain = min(max(DIM / max(brightest, 1), 1), MOST_GAIN)
        cv2.addWeighted(rgb, gain / 255, rgb, 0, 0, self._input()[0], cv2.CV_32F)
        self._runtime.invoke()
        return [self._runtime.get_tensor(index)[0] for index in self._outputs]


class Estimate(NamedTuple):
    """What the landmark network puts out. Both sets of landmarks are in the crop's axes."""

    points: np.ndarray  # (21, 3) in pixels of the full-size input
    presence: float  # probability that there is a hand
    rightness: float  # ... and that it is a right one
    world: np.ndarray  # (21, 3) metres


class LandmarkNetwork(_Network):
    def __init__(self, weights: bytes, threads: int, quick: bool = False) -> None:
        super().__init__(weights, QUICK_INPUT_PX if quick else FULL_INPUT_PX, threads)
        self._quick = quick

    def __call__(self, image: np.ndarray, crop: Crop, as_skin: bool = False) -> Estimate:
        seen = crop.scaled(QUICK_SHARE, QUICK_UP) if self._quick else crop
        points, presence, rightness, world = self._run(image, seen, cv2.BORDER_REPLICATE, as_skin)
        return Estimate(
            points.reshape(21, 3), presence.item(), rightness.item(), world.reshape(21, 3)
        )


class PalmNetwork(_Network):
    def __init__(self, weights: bytes, threads: int) -> None:
        super().__init__(weights, PALM_INPUT_PX, threads)
        layers = []
        for stride, per_cell in (8, 2), (16, 6):
            steps = np.arange(stride / 2, PALM_INPUT_PX, stride)
            cells = np.stack(np.meshgrid(steps, steps), axis=-1).reshape(-1, 2)
            layers.append(cells.repeat(per_cell, axis=0))
        self._anchors = np.concatenate(layers)

    def __call__(self, image: np.ndarray, crop: Crop, as_skin: bool) -> list[np.ndarray]:
        """For each palm, (9, 2) pixels: its box's centre and size, then seven key points."""
        boxes, logits = self._run(image, crop, cv2.BORDER_CONSTANT, as_skin)
        to_picture, likely = crop.to_picture(PALM_INPUT_PX), logits[:, 0] > 0
        palms = boxes[likely].reshape(-1, 9, 2) + self._anchors[likely, None]
        palms = palms @ to_picture[:, :2].T + to_picture[:, 2]
        palms[:, 1] = boxes[likely, 2:4] * to_picture[0, 0]  # a size, not a position
        return _merge_overlapping(palms, 1 / (1 + np.exp(-logits[likely, 0])))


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
