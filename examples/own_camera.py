"""Drive the twin from a camera of your own: anything that gives BGR pictures.

python examples/own_camera.py [VIDEO]
"""

import sys
from collections.abc import Iterator

import cv2
import numpy as np

from rig.api import Hand, Operator


def pictures() -> Iterator[np.ndarray]:
    """Put your camera's own calls here. With picamera2 in "RGB888", it is `capture_array()`."""
    camera = cv2.VideoCapture(sys.argv[1]) if sys.argv[1:] else cv2.VideoCapture(0)
    while (picture := camera.read()[1]) is not None:
        yield picture


with Hand(sim=True) as hand, Operator(source=pictures()) as operator:
    for sample in operator:
        hand.follow(sample.joints if sample.followed else None)
        print(sample.problem or hand.read().joints.round())
