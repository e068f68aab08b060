"""Landmarks that ship with the code. tools/measure_bundled.py makes them; NOTICE credits them."""

from pathlib import Path

import numpy as np

PEOPLE = Path(__file__).with_name("people.npz")  # about 125 people: four pinches, six other poses
RECORDING = Path(__file__).with_name("recording.npz")  # 21 s of one hand, as a landmark source


def people() -> tuple[np.ndarray, np.ndarray]:
    """(N, 63) poses, person by person, and the name of the pinch that each shows, or ""."""
    with np.load(PEOPLE) as stored:
        return stored["obs"].astype(np.float32), stored["pose"]
