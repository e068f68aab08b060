"""Our hand network and Google's two on LiteRT, with the cropping in OpenCV."""

from itertools import accumulate, pairwise
from pathlib import Path

import cv2
import numpy as np
from ai_edge_litert.interpreter import Interpreter

from rig.vision.crop import Crop
from rig.vision.detection import Detection

WEIGHTS = Path(__file__).with_name("hand.tflite")  # tools/hand_network makes it
INPUT_PX, PALM_INPUT_PX, STOCK_INPUT_PX = 128, 192, 224
OUTPUTS = {  # of our network, and how many numbers each has
    "points": 42,  # the landmarks in the crop, whose edges are at -1 and 1
    "shape": 63,  # ... and in the hand's own frame, in palms
    "axes": 9,  # of that frame, in the crop's
    "presence": 1,  # the logit that there is a hand
    "rightness": 1,  # ... and that it is a right one
    "doubt": 5,  # for each digit, the logarithm of its likely error in radians
}
PARTS = [slice(*ends) for ends in pairwise(accumulate(OUTPUTS.values(), initial=0))]
PALM_M = 0.099  # one camera cannot measure it, so this is MediaPipe's average
DIM, MOST_GAIN = 130, 10  # a dark crop is brightened to this, of 255
SKIN_HUE = 10  # of 180
MAX_HANDS = 3  # palms examined in one search
SAME_PALM_OVERLAP = 0.3  # intersection over union


class Network:
    def __init__(self, weights: bytes, threads: int) -> None:
        self._runtime = Interpreter(model_content=weights, num_threads=threads)
        self._runtime.allocate_tensors()
        self._input = self._runtime.tensor(self._runtime.get_input_details()[0]["index"])
        self._outputs = [output["index"] for output in self._runtime.get_output_details()]

    def run(self, rgb: np.ndarray) -> list[np.ndarray]:
        brightest = int(cv2.resize(rgb, (16, 16), interpolation=cv2.INTER_AREA).max())
        gain = min(max(DIM / max(brightest, 1), 1), MOST_GAIN)
        cv2.addWeighted(rgb, gain / 255, rgb, 0, 0, self._input()[0], cv2.CV_32F)
        self._runtime.invoke()
        return [self._runtime.get_tensor(index)[0] for index in self._outputs]


def cut(image: np.ndarray, to_picture: np.ndarray, size_px: int, border: int) -> np.ndarray:
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(image, to_picture, (size_px, size_px), None, flags, border)


def _probability(logit: np.ndarray) -> np.ndarray:
    return (1 + np.tanh(logit / 2)) / 2


class HandNetwork(Network):
    def __call__(self, image: np.ndarray, crop: Crop, side: str) -> Detection:
        """A left hand is read in a mirror, so the two sides are read exactly alike."""
        patch = cut(image, crop.to_picture(INPUT_PX), INPUT_PX, cv2.BORDER_REPLICATE)
        mirror = 1 if side == "right" else -1
        rgb = cv2.cvtColor(patch if side == "right" else cv2.flip(patch, 1), cv2.COLOR_BGR2RGB)
        outputs = self.run(rgb)[0].astype(float)
        points, shape, axes, presence, rightness, doubt = (outputs[part] for part in PARTS)
        cos, sin = crop.turn.real, crop.turn.imag
        turn = np.array([[mirror * cos, mirror * sin, 0], [-sin, cos, 0], [0, 0, 1]])
        _, left, right = cv2.SVDecomp(axes.reshape(3, 3).T)  # for the nearest rotation
        left[:, 2] *= np.sign(cv2.determinant(left @ right))
        centre = crop.centre.real, crop.centre.imag
        return Detection(
            (shape.reshape(21, 3) @ (PALM_M * left @ right @ turn)).astype(np.float32),
            points.reshape(21, 2) @ (crop.side / 2 * turn[:2, :2]) + centre,
            float(_probability(mirror * rightness[0])),
            float(_probability(presence[0])),
            np.degrees(np.exp(doubt)),
        )


def _to_rgb(patch: np.ndarray, as_skin: bool) -> np.ndarray:
    """`as_skin`, a glove of any colour looks like a hand, the only kind Google's networks know."""
    if not as_skin:
        return cv2.cvtColor(patch, cv2.COLOR_BGR2RGB)
    hsv = cv2.cvtColor(patch, cv2.COLOR_BGR2HSV)
    hsv[..., 0], hsv[..., 1] = SKIN_HUE, hsv[..., 1] // 2
    return cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB)


class StockNetwork(Network):
    """Google's landmark network."""

    def __call__(self, image: np.ndarray, crop: Crop, as_skin: bool) -> Detection:
        to_picture = crop.to_picture(STOCK_INPUT_PX)
        patch = cut(image, to_picture, STOCK_INPUT_PX, cv2.BORDER_REPLICATE)
        points, presence, rightness, world = self.run(_to_rgb(patch, as_skin))
        pixels = points.reshape(21, 3)[:, :2] @ to_picture[:, :2].T + to_picture[:, 2]
        return Detection(
            world.reshape(21, 3), pixels, rightness.item(), presence.item(), is_gloved=as_skin
        )


class PalmNetwork(Network):
    def __init__(self, weights: bytes, threads: int) -> None:
        super().__init__(weights, threads)
        layers = []
        for stride, per_cell in (8, 2), (16, 6):
            steps = np.arange(stride / 2, PALM_INPUT_PX, stride)
            cells = np.stack(np.meshgrid(steps, steps), axis=-1).reshape(-1, 2)
            layers.append(cells.repeat(per_cell, axis=0))
        self._anchors = np.concatenate(layers)

    def __call__(self, image: np.ndarray, crop: Crop, as_skin: bool) -> list[np.ndarray]:
        """For each palm, (9, 2) pixels: its box's centre and size, then seven key points."""
        to_picture = crop.to_picture(PALM_INPUT_PX)
        patch = cut(image, to_picture, PALM_INPUT_PX, cv2.BORDER_CONSTANT)
        boxes, logits = self.run(_to_rgb(patch, as_skin))
        likely = logits[:, 0] > 0
        palms = boxes[likely].reshape(-1, 9, 2) + self._anchors[likely, None]
        palms = palms @ to_picture[:, :2].T + to_picture[:, 2]
        palms[:, 1] = boxes[likely, 2:4] * to_picture[0, 0]  # a size, not a position
        return _merge_overlapping(palms, _probability(logits[likely, 0]))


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
