"""The robot's shape, and what it touches. Millimetres, in the frame of rig.hand.kinematics."""

from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from rig.hand import contacts, kinematics


class Phase(StrEnum):
    WAITING = "waiting"  # offered to the hand, until it is gripped
    HELD = "held"  # by the hand alone
    DROPPED = "dropped"
    RETURNING = "returning"  # it comes back once the hand is out of its way


@dataclass(frozen=True, eq=False)
class ObjectState:
    name: str
    state: Phase
    force: float  # newtons: the sum of the hand's normal forces on it
    position: np.ndarray  # (3,) its centre
    rotation: np.ndarray  # (3, 3) from its own frame to the hand's


@dataclass(frozen=True, eq=False)
class Scene:
    angles: np.ndarray  # (16,) degrees: the thumb's four joints, then each finger's three
    contacts: np.ndarray  # (N, 3) where the hand touches itself or the object
    self_force: float  # newtons: the sum of the hand's normal forces on itself
    object: ObjectState | None

    @classmethod
    def estimate(cls, joints: np.ndarray) -> "Scene":
        """Without the twin: an empty hand at rest under these seven commands. No force is known."""
        touching, stopped = contacts.touching(joints), joints.copy()
        stopped[3:][touching] = contacts.first_touch(joints)[touching]
        angles = kinematics.bend(stopped)
        points = [kinematics.between(angles, finger) for finger in range(4) if touching[finger]]
        return cls(angles, np.reshape(points, (-1, 3)), np.nan, None)
