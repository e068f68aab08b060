"""Registers our robots, teleoperators, camera and tasks with LeRobot. See docs/lerobot.md."""

from lerobot_robot_aero_hand.arm import AeroOnArm, AeroOnArmConfig
from lerobot_robot_aero_hand.camera import AeroTwinCamera, AeroTwinCameraConfig
from lerobot_robot_aero_hand.demonstrator import AeroDemonstrator, AeroDemonstratorConfig
from lerobot_robot_aero_hand.robot import AeroHand, AeroHandConfig
from lerobot_robot_aero_hand.tasks import AeroEnvConfig
from lerobot_robot_aero_hand.webcam import AeroWebcam, AeroWebcamConfig

__all__ = [
    "AeroDemonstrator",
    "AeroDemonstratorConfig",
    "AeroEnvConfig",
    "AeroHand",
    "AeroHandConfig",
    "AeroOnArm",
    "AeroOnArmConfig",
    "AeroTwinCamera",
    "AeroTwinCameraConfig",
    "AeroWebcam",
    "AeroWebcamConfig",
]
