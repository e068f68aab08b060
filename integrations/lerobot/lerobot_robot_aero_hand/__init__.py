"""Registers the robot `aero_hand`, the teleoperator `aero_webcam` and the camera `aero_twin`."""

from lerobot_robot_aero_hand.camera import AeroTwinCamera, AeroTwinCameraConfig
from lerobot_robot_aero_hand.robot import AeroHand, AeroHandConfig
from lerobot_robot_aero_hand.webcam import AeroWebcam, AeroWebcamConfig

__all__ = [
    "AeroHand",
    "AeroHandConfig",
    "AeroTwinCamera",
    "AeroTwinCameraConfig",
    "AeroWebcam",
    "AeroWebcamConfig",
]
