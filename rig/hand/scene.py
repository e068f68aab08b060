"""The objects that the twin can hold, and what the twin shows of itself and of them.

Millimetres, in the frame of rig.hand.kinematics. The hand stands upright, so gravity is along -z.
"""

from dataclasses import dataclass
from enum import StrEnum
from typing import Any, Literal

import numpy as np

from rig.hand import contacts, kinematics


@dataclass(frozen=True)
class Object:
    shape: Literal["box", "sphere", "cylinder"]  # a cylinder's axis is its own z
    half_size: tuple[float, float, float]
    grams: float
    position: tuple[float, float, float]  # where it waits
    turn: tuple[float, float, float] = (0, 0, 0)  # degrees about x, then the new y, then the new z


OBJECTS = {
    "can": Object("cylinder", (26.5, 26.5, 67), 260, (-5, -44, 77), (0, 80, 0)),  # full, 250 ml
    "ball": Object("sphere", (20, 20, 20), 45, (23, -80, 103)),  # a golf ball
    "cube": Object("box", (10, 10, 10), 10, (30, -78, 107), (15, 0, 0)),
    "card": Object("box", (0.5, 43, 27), 5, (29, -78, 86), (0, 40, 0)),  # a bank card
}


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

    def encode(self) -> list[Any]:
        """For JSON."""
        held = self.object and [
            *(self.object.name, self.object.state, self.object.force),
            *(self.object.position.round(2).tolist(), self.object.rotation.round(4).tolist()),
        ]
        return [
            self.angles.round(2).tolist(),
            self.contacts.round().tolist(),
            self.self_force,
            held,
        ]

    @classmethod
    def decode(cls, fields: list[Any]) -> "Scene":
        angles, points, force, held = fields
        if held:
            held = ObjectState(held[0], Phase(held[1]), held[2], *map(np.array, held[3:]))
        return cls(np.array(angles), np.reshape(points, (-1, 3)), force, held)
