"""From the landmark network's image landmarks to metric ones that depend little on the view.

The network's own world landmarks change with the side from which it sees a hand. Its image
landmarks change less, and a small network of ours takes out more. That one is trained to agree with
the world landmarks of a palm that faces the camera. tools/train_correction.py makes its weights.
"""

from pathlib import Path

import numpy as np

from rig.helpers import landmarks

WEIGHTS = Path(__file__).with_name("correction.npz")
DEPTH_GAIN = np.array([1, 1, 2], np.float32)  # the image landmarks' depth is about half too shallow
INPUT_LIMIT = 5.0  # standard deviations


def inputs(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A right hand's (..., 21, 3) image landmarks -> (..., 66) inputs, and the hand's axes.

    The inputs are the canonical pose and the direction from which the camera sees it.
    """
    with np.errstate(all="ignore"):
        obs, axes, _ = landmarks.canonical(points * DEPTH_GAIN)
    return np.concatenate([obs, axes[..., 2, :]], axis=-1), axes


class Correction:
    def __init__(self, path: Path = WEIGHTS) -> None:
        with np.load(path) as stored:
            arrays = {name: stored[name].astype(np.float32) for name in stored if name != "credit"}
        self._mean, self._scale, self._to_full = arrays["mean"], arrays["scale"], arrays["to_full"]
        self._to_quick = np.linalg.inv(self._to_full[:-1])
        self._layers = [arrays[name] for name in sorted(arrays) if name.startswith("layer")]

    def as_full_size(self, points: np.ndarray) -> np.ndarray:
        """The quick network's (21, 3) image landmarks -> where the full-size one puts them."""
        return (points.reshape(63) @ self._to_full[:-1] + self._to_full[-1]).reshape(21, 3)

    def as_quick(self, points: np.ndarray) -> np.ndarray:
        """The inverse. Without it, the thumb would jump by a tenth as the networks take turns."""
        return ((points.reshape(63) - self._to_full[-1]) @ self._to_quick).reshape(21, 3)

    def __call__(self, points: np.ndarray, side: str) -> np.ndarray:
        """The quick network's (..., 21, 3) image landmarks -> metres, in the same axes."""
        if side == "left":
            return self(points * landmarks.MIRROR, "right") * landmarks.MIRROR
        values, axes = inputs(points)
        values = ((values - self._mean) / self._scale).clip(-INPUT_LIMIT, INPUT_LIMIT)
        *hidden, last = self._layers  # each is (inputs + 1, outputs): weights, then biases
        for layer in hidden:
            half = 0.5 * (values @ layer[:-1] + layer[-1])
            values = half + half * np.tanh(half)  # SiLU
        return landmarks.points(values @ last[:-1] + last[-1]) @ axes.swapaxes(-1, -2)
