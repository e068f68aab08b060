"""What our two teleoperators share."""

from typing import Any

from lerobot.teleoperators import Teleoperator


class OneWay(Teleoperator):
    """It takes no feedback, and needs nothing from LeRobot's calibration."""

    @property
    def feedback_features(self) -> dict[str, type]:
        return {}

    @property
    def is_calibrated(self) -> bool:
        return True

    def calibrate(self) -> None:
        """For a webcam, `hand_mirror.py --calibrate` makes the file."""

    def configure(self) -> None:
        """Everything is set as it connects."""

    def send_feedback(self, feedback: dict[str, Any]) -> None:
        """It has no way to pass any on."""
