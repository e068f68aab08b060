"""The part of a picture that a network sees."""

import cmath
import math
from dataclasses import dataclass

import numpy as np

# MediaPipe's graph gives the upright angle as 90 in a field that is read as radians, so its first
# crop leans by 27 degrees. Its landmark network finds more hands with that lean than without it.
PALM_UPRIGHT_RAD = 90.0
# As in MediaPipe, the crop follows the palm and the first joints, which move least.
CROP_LANDMARKS = [0, 1, 2, 3, 5, 6, 9, 10, 13, 14, 17, 18]
MARGIN, UP = 1.5, 0.13  # times their box; and how far towards the fingertips
REACH = 1.06  # times the furthest of all the landmarks, at least


@dataclass(frozen=True)
class Crop:
    """A turned square of the picture.

    Points are complex numbers, x + yj in pixels: for so few, far quicker than NumPy.
    """

    centre: complex
    side: float
    turn: complex = 1  # of length 1: the direction of the crop's x axis

    def to_picture(self, input_px: int) -> np.ndarray:
        """The 2x3 map from a network input's pixels to the picture's."""
        step = self.turn * self.side / input_px
        corner = self.centre - step * (input_px - 1) * (0.5 + 0.5j)
        return np.array([[step.real, -step.imag, corner.real], [step.imag, step.real, corner.imag]])

    def scaled(self, factor: float) -> "Crop":
        return Crop(self.centre, factor * self.side, self.turn)

    def distance_to(self, other: "Crop") -> float:
        """How far its centre and its edges are from the other's, as a share of its side."""
        edge = abs(self.turn * self.side - other.turn * other.side) / 2
        return math.hypot(abs(self.centre - other.centre), edge) / max(self.side, 1)


def around_landmarks(pixels: np.ndarray) -> Crop:
    points = [complex(x, y) for x, y in pixels.tolist()]
    up = (points[5] + points[13]) / 4 + points[9] / 2 - points[0]
    turn = cmath.rect(1, math.pi / 2 + cmath.phase(up))
    upright = [point / turn for point in points]
    xs = sorted(upright[number].real for number in CROP_LANDMARKS)
    ys = sorted(upright[number].imag for number in CROP_LANDMARKS)
    width, height = xs[-1] - xs[0], ys[-1] - ys[0]
    x, y = xs[0] + width / 2, ys[0] + height / 2 - UP * height
    reach = max(max(abs(point.real - x), abs(point.imag - y)) for point in upright)
    return Crop(turn * complex(x, y), max(MARGIN * max(width, height), 2 * REACH * reach), turn)


def around_palm(palm: np.ndarray) -> Crop:
    """`palm` holds the box's centre, its size, then seven key points, in pixels."""
    centre, size, wrist, _, middle_knuckle = (complex(x, y) for x, y in palm[:5])
    turn = cmath.rect(1, PALM_UPRIGHT_RAD + cmath.phase(middle_knuckle - wrist))
    return Crop(centre - turn * 0.5j * size.imag, 2.6 * max(size.real, size.imag), turn)
