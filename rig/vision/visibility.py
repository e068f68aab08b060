"""Can the hand be seen well enough to act on? The network guesses at what it cannot see."""

import math

import numpy as np

from rig.helpers import landmarks

# How far inside the picture each landmark must be, in palms. A fingertip may be outside, as the
# rest of its finger shows the bend. A knuckle needs room, or its finger could be outside unnoticed.
THUMB_MARGINS = (-math.inf, 0.08, -0.05, -math.inf)
FINGER_MARGINS = (0.22, 0.25, -0.05, -math.inf)
MARGINS = np.array([-0.4, *THUMB_MARGINS, *FINGER_MARGINS * 4])
PATCH_PX = 12  # to each side of the middle knuckle, where brightness and noise are measured
DARKEST = 4.0  # of 255
LEAST_SIGNAL_TO_NOISE = 3.0
DIAGONAL_DIFFERENCE = np.array([[1, -1], [-1, 1]], np.float32)  # leaves noise, and few edges
NOISE_PER_DIFFERENCE = 0.63  # from its mean size to a standard deviation
MOST_OVERLAP = 0.15  # of the smaller hand's outline

OVERLAPPING = "one hand covers the other: move them apart"
OUT_OF_VIEW = "part of your hand is out of the picture: move it towards the middle"
TOO_DARK = "the picture is too dark or noisy: add light"


def why_not_visible(image: np.ndarray, pixels: np.ndarray) -> str:
    """Advice for the operator; empty if the hand is in clear view."""
    import cv2  # only here, as importing rig.api can do without it

    wrist, knuckle = pixels[landmarks.WRIST].tolist(), pixels[landmarks.MIDDLE_MCP].tolist()
    inside = np.minimum(pixels, image.shape[1::-1] - pixels).min(axis=1)
    if (inside < MARGINS * max(math.dist(wrist, knuckle), 1)).any():
        return OUT_OF_VIEW
    left, top = (max(int(middle) - PATCH_PX, 0) for middle in knuckle)
    patch = image[top : top + 2 * PATCH_PX, left : left + 2 * PATCH_PX]
    differences = cv2.filter2D(patch, cv2.CV_32F, DIAGONAL_DIFFERENCE)
    brightness, difference = (cv2.norm(a, cv2.NORM_L1) / patch.size for a in (patch, differences))
    noise = NOISE_PER_DIFFERENCE * difference
    return TOO_DARK if brightness < max(DARKEST, LEAST_SIGNAL_TO_NOISE * noise) else ""


def overlap(one: np.ndarray, other: np.ndarray) -> bool:
    """Do two hands cover each other? The network then reads one's fingers as the other's."""
    import cv2

    hulls = [cv2.convexHull(pixels.astype(np.float32)) for pixels in (one, other)]
    shared = cv2.intersectConvexConvex(hulls[0], hulls[1])[0]
    return bool(shared > MOST_OVERLAP * min(map(cv2.contourArea, hulls)))
