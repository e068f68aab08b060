"""The part of a picture that a network sees. The constants are those of MediaPipe's hand graphs."""

import cmath
import math
from dataclasses import dataclass

import numpy as np

# MediaPipe's graph gives the upright angle as 90 in a field that is read as radians, so its first
# crop leans by 27 degrees. The landmark network finds more hands with that lean than without it.
PALM_UPRIGHT_RAD = 90.0
CROP_LANDMARKS = [0, 1, 2, 3, 5, 6, 9, 10, 13, 14, 17, 18]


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
        corner = self.centre - self.turn * self.side * (0.5 + 0.5j)
        return np.array([[step.real, -step.imag, corner.real], [step.imag, step.real, corner.imag]])

    def scaled(self, factor: float, up: float = 0.0) -> "Crop":
        """`up` moves it towards the fingers, as a share of its side."""
        return Crop(self.centre - self.turn * 1j * up * self.side, self.side * factor, self.turn)


def around_landmarks(pixels: np.ndarray) -> Crop:
    points = [complex(x, y) for x, y in pixels.tolist()]
    up = (points[5] + points[13]) / 4 + points[9] / 2 - points[0]
    turn = cmath.rect(1, math.pi / 2 + cmath.phase(up))
    upright = [points[number] / turn for number in CROP_LANDMARKS]
    xs, ys = sorted(point.real for point in upright), sorted(point.imag for point in upright)
    width, height = xs[-1] - xs[0], ys[-1] - ys[0]
    centre = complex(xs[0] + width / 2, ys[0] + height / 2 - 0.1 * height)
    return Crop(turn * centre, 2 * max(width, height), turn)


def around_palm(palm: np.ndarray) -> Crop:
    """`palm` holds the box's centre, its size, then seven key points, in pixels."""
    centre, size, wrist, _, middle_knuckle = (complex(x, y) for x, y in palm[:5])
    turn = cmath.rect(1, PALM_UPRIGHT_RAD + cmath.phase(middle_knuckle - wrist))
    return Crop(centre - turn * 0.5j * size.imag, 2.6 * max(size.real, size.imag), turn)
