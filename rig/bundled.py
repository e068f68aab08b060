"""Landmarks that ship with the code. tools/measure_bundled.py makes them; NOTICE credits them."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rig.helpers import poses

PEOPLE = Path(__file__).with_name("people.npz")  # about 125 people, who each sign the ten digits
RECORDING = Path(__file__).with_name("recording.npz")  # 21 s of one hand, as a landmark source
POSE_OF_DIGIT = {1: "pointing", 5: "open"} | dict(zip((9, 8, 7, 6), poses.PINCHES, strict=True))
# Frames of the recording: an open hand, the grip that suits each object, and an open hand again.
GRIPS = {"can": (236, range(264, 275), 300), "cube": (290, range(317, 328), 345)}


@dataclass(frozen=True)
class People:
    obs: np.ndarray  # (N, 63), person by person
    pose: np.ndarray  # (N,) a name from POSE_OF_DIGIT, or empty

    def __getitem__(self, rows: np.ndarray) -> "People":
        return People(self.obs[rows], self.pose[rows])


def people() -> People:
    with np.load(PEOPLE) as stored:
        names = [POSE_OF_DIGIT.get(digit, "") for digit in stored["digit"].tolist()]
        return People(stored["obs"].astype(np.float32), np.array(names))


def pick_up(name: str, seconds: float = 3.0) -> np.ndarray:
    """(N, 21, 3) at 30 fps: a part of the recording, with its grip drawn out to this long."""
    first, grip, last = GRIPS[name]
    held = np.resize([*grip, *reversed(grip)], round(30 * seconds))
    with np.load(RECORDING) as stored:
        return stored["world"][np.r_[first : grip.start, held, grip.stop : last]]
