"""The operator's hand, as a camera sees it."""

import math
import threading
import time
from dataclasses import dataclass
from typing import Any

from lerobot.teleoperators import Teleoperator, TeleoperatorConfig
from lerobot.utils.decorators import check_if_already_connected, check_if_not_connected

from lerobot_robot_aero_hand.features import LOST, POSITIONS
from rig.api import Operator, UserError
from rig.helpers import config as defaults
from rig.helpers import poses
from rig.vision import address


class _Source(str):
    """LeRobot prints its settings, and a camera's URL may hold a password."""

    def __repr__(self) -> str:
        return repr(address.shown(str(self)))


@TeleoperatorConfig.register_subclass("aero_webcam")
@dataclass(kw_only=True)
class AeroWebcamConfig(TeleoperatorConfig):
    source: str = "0"  # a camera's number, path or URL; a video; or a landmark file
    hand: str | None = None  # left, right or any; default: the calibrated one
    calibration: str | None = None  # default: calibration.json here, or else the bundled one
    policy: str | None = None  # a checkpoint of aero-teleop; default: the expert
    repeat: bool = False  # play a file again and again

    def __post_init__(self) -> None:
        self.source = _Source(self.source)
        if self.hand not in (None, *defaults.SIDES, defaults.ANY):
            raise UserError(f"--teleop.hand must be left, right or any, not {self.hand}.")


class AeroWebcam(Teleoperator):
    """It tracks on a thread of its own, so LeRobot's loop never waits for a frame."""

    config_class = AeroWebcamConfig
    name = "aero_webcam"

    def __init__(self, config: AeroWebcamConfig) -> None:
        super().__init__(config)
        self.config = config
        self._tracking: threading.Thread | None = None

    @property
    def action_features(self) -> dict[str, type]:
        return dict.fromkeys(POSITIONS, float)

    @property
    def feedback_features(self) -> dict[str, type]:
        return {}

    @property
    def is_connected(self) -> bool:
        return self._tracking is not None

    @property
    def is_calibrated(self) -> bool:
        return True

    def calibrate(self) -> None:
        """`hand_mirror.py --calibrate` makes the file, and a bundled one serves until then."""

    def configure(self) -> None:
        """Everything is set as it connects."""

    def send_feedback(self, feedback: dict[str, Any]) -> None:
        """A camera has no way to pass any on."""

    @check_if_already_connected
    def connect(self, calibrate: bool = True) -> None:
        self._operator = self._open()
        self._joints: list[float] = poses.as_joints("open").tolist()
        self._seen_at = -math.inf
        self._failure: Exception | None = None
        self._closing = False
        self._tracking = threading.Thread(target=self._track, daemon=True)

    @check_if_not_connected
    def get_action(self) -> dict[str, float]:
        assert self._tracking
        if self._tracking.ident is None:  # only now, or a file would play while the robot connects
            self._tracking.start()
        if self._failure:
            raise self._failure
        is_lost = time.monotonic() - self._seen_at > defaults.STALE_TARGET_S[1]
        return dict(zip(POSITIONS, self._joints, strict=True)) | ({LOST: 1.0} if is_lost else {})

    @check_if_not_connected
    def disconnect(self) -> None:
        tracking, self._tracking, self._closing = self._tracking, None, True
        self._operator.stop()
        if tracking and tracking.is_alive():
            tracking.join()
        self._operator.close()

    def _open(self) -> Operator:
        config = self.config
        return Operator(str(config.source), config.hand, config.calibration, config.policy)

    def _track(self) -> None:
        try:
            while not self._closing:
                for sample in self._operator.samples(real_time=True):
                    if sample.followed:
                        self._joints = poses.to_joints(sample.channels, poses.FULL_RANGE).tolist()
                    self._seen_at = time.monotonic() if sample.followed else -math.inf
                if self._closing or not self.config.repeat:
                    return
                self._operator.close()
                self._operator = self._open()
        except Exception as error:
            self._failure = error
