"""The drawing of the robot as a camera, so that a whole course needs no hardware."""

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from lerobot.cameras import Camera, CameraConfig

from rig.api import Hand


@CameraConfig.register_subclass("aero_twin")
@dataclass(kw_only=True)
class AeroTwinCameraConfig(CameraConfig):
    fps: int | None = 30
    width: int | None = 224
    height: int | None = 224


class AeroTwinCamera(Camera):
    hand: Hand | None = None  # the robot sets it

    @property
    def is_connected(self) -> bool:
        return self.hand is not None

    @staticmethod
    def find_cameras() -> list[dict[str, Any]]:
        return []

    def connect(self, warmup: bool = True) -> None:
        if self.hand is None:
            raise ValueError("The camera aero_twin works only on the robot aero_hand.")

    def read(self) -> np.ndarray:
        assert self.hand
        return cv2.cvtColor(self.hand.picture(self.width, self.height), cv2.COLOR_BGR2RGB)

    def async_read(self, timeout_ms: float = 0) -> np.ndarray:
        return self.read()

    def read_latest(self, max_age_ms: int = 0) -> np.ndarray:
        return self.read()

    def disconnect(self) -> None:
        self.hand = None
