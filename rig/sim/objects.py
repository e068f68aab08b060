"""What the twin can hold. Millimetres, in the frame of rig.hand.kinematics; gravity is -z."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Object:
    shape: Literal["box", "sphere", "cylinder"]  # a cylinder's axis is its own z
    half_size: tuple[float, float, float]
    grams: float
    position: tuple[float, float, float]  # where it waits
    turn: tuple[float, float, float] = (0, 0, 0)  # degrees about x, then the new y, then the new z

    @property
    def size_m(self) -> list[float]:
        """As MuJoCo gives it."""
        x, y, z = (size / 1000 for size in self.half_size)
        return [x, z] if self.shape == "cylinder" else [x, y, z]


OBJECTS = {
    "can": Object("cylinder", (26.5, 26.5, 67), 260, (-5, -44, 77), (0, 80, 0)),  # full, 250 ml
    "ball": Object("sphere", (20, 20, 20), 45, (23, -80, 103)),  # a golf ball
    "cube": Object("box", (10, 10, 10), 10, (30, -78, 107), (15, 0, 0)),
    "card": Object("box", (0.5, 43, 27), 5, (29, -78, 86), (0, 40, 0)),  # a bank card
}
