"""Drive the twin from a headset, a glove or a tracker of your own: anything that gives landmarks.

python examples/own_tracker.py
"""

import time
from collections.abc import Iterator

import numpy as np

from rig import bundled
from rig.api import Hand, Operator


def landmarks() -> Iterator[np.ndarray | None]:
    """Put your tracker's own calls here: (21, 3) metres in MediaPipe's order, or None."""
    for hand in np.load(bundled.RECORDING)["world"][230:300]:  # it makes a fist, and opens
        time.sleep(1 / 30)
        yield hand
    yield None


with Hand(sim=True) as hand, Operator(source=landmarks(), hand="right") as operator:
    for sample in operator:
        hand.follow(sample.joints if sample.followed else None)
        print(sample.problem or hand.read().joints.round())
