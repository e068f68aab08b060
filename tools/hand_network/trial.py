"""Run a benchmark with a trained network in place of the default tracker's.

python -m tools.hand_network.trial NETWORK.tflite benchmarks.views
"""

import runpy
import sys
from pathlib import Path

import cv2
import numpy as np
import torch
from ai_edge_litert.interpreter import Interpreter

from rig.vision import tracker_litert
from rig.vision.crop import CROP_LANDMARKS, Crop, around_landmarks
from rig.vision.detection import Detection
from tools.hand_network.camera import brightened
from tools.hand_network.layout import INPUT_PX, MARGIN, OUTPUTS, PALM_M, REACH, UP

SETTLING_PASSES = 2  # for the crop of a hand that has just been found


def around(pixels: np.ndarray) -> Crop:
    """As `crops.around`, for one hand and with no error."""
    turn = around_landmarks(pixels).turn
    upright = (pixels @ (1, 1j) / turn).view(float).reshape(21, 2)
    low, size = upright[CROP_LANDMARKS].min(axis=0), np.ptp(upright[CROP_LANDMARKS], axis=0)
    middle = low + size / 2 - (0, UP * size[1])
    side = max(MARGIN * size.max(), 2 * REACH * abs(upright - middle).max())
    return Crop(turn * complex(*middle), side, turn)


class Reader:
    def __init__(self, network: bytes) -> None:
        self._runtime = Interpreter(model_content=network)
        self._runtime.allocate_tensors()

    def outputs(self, pictures: torch.Tensor) -> np.ndarray:
        """For one picture, (1, 3, size, size)."""
        runtime, values = self._runtime, pictures.permute(0, 2, 3, 1).contiguous().numpy()
        runtime.set_tensor(runtime.get_input_details()[0]["index"], values)
        runtime.invoke()
        return runtime.get_tensor(runtime.get_output_details()[0]["index"])[0]

    def __call__(self, image: np.ndarray, previous: Detection, side: str) -> Detection | None:
        """A left hand is read in a mirror."""
        crop, mirror = around(previous.pixels), 1 if side == "right" else -1
        flags, size = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, (INPUT_PX, INPUT_PX)
        patch = cv2.warpAffine(
            image, crop.to_picture(INPUT_PX), size, None, flags, cv2.BORDER_REPLICATE
        )
        rgb = torch.tensor(patch[:, ::mirror, ::-1].copy()).permute(2, 0, 1)[None] / 255
        ends = np.cumsum([*OUTPUTS.values()])[:-1]
        points, shape, axes, presence, rightness, _ = np.split(self.outputs(brightened(rgb)), ends)
        if presence[0] < 0:
            return None
        cos, sin = crop.turn.real, crop.turn.imag
        turn = np.array([[mirror * cos, mirror * sin, 0], [-sin, cos, 0], [0, 0, 1]])
        left, _, right = np.linalg.svd(axes.reshape(3, 3).T)  # the nearest rotation
        left[:, 2] *= np.sign(np.linalg.det(left @ right))
        return Detection(
            shape.reshape(21, 3) @ (PALM_M * left @ right @ turn),
            points.reshape(21, 2) @ (crop.side / 2 * turn[:2, :2])
            + (crop.centre.real, crop.centre.imag),
            float(1 + np.tanh(mirror * rightness[0] / 2)) / 2,
        )


def main() -> None:
    read = Reader(Path(sys.argv[1]).read_bytes())

    class Tracker(tracker_litert.LiteRTTracker):
        """Google's networks still find the hand."""

        def follow(
            self, image: np.ndarray, previous: Detection, side: str, verify: bool = False
        ) -> Detection | None:
            return read(image, previous, side)

        def _settled(self, photo: np.ndarray, hand: Detection) -> Detection:
            for _ in range(SETTLING_PASSES):
                hand = read(photo, hand, hand.side) or hand
            return hand

    tracker_litert.LiteRTTracker = Tracker  # type: ignore[misc]
    runpy.run_module(sys.argv[2], run_name="__main__")


if __name__ == "__main__":
    main()
