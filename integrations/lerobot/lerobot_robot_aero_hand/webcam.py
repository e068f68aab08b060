"""The operator's hand, as a camera sees it."""

import logging
import math
import threading
import time
from dataclasses import dataclass

import numpy as np
from lerobot.teleoperators import TeleoperatorConfig
from lerobot.utils.decorators import check_if_already_connected, check_if_not_connected

from lerobot_robot_aero_hand.features import LOST, POSITIONS, WRIST, Dither
from lerobot_robot_aero_hand.table_window import TableWindow
from lerobot_robot_aero_hand.teleoperator import OneWay
from rig.api import Operator, Sample, UserError
from rig.helpers import config as defaults
from rig.helpers import poses
from rig.latest import Latest
from rig.vision import address
from rig.vision.setup import is_camera

NEW_EPISODE = "Recording episode"  # LeRobot tells a teleoperator nothing, but it logs this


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
    repeat: bool = False  # play a file again and again, and from its start in each episode
    wrist: bool = False  # steer the wrist of a task's twin too

    def __post_init__(self) -> None:
        self.source = _Source(self.source)
        if self.hand not in (None, *defaults.SIDES, defaults.ANY):
            raise UserError(f"--teleop.hand must be left, right or any, not {self.hand}.")


class AeroWebcam(OneWay):
    """It tracks on a thread of its own, so LeRobot's loop never waits for a frame."""

    config_class = AeroWebcamConfig
    name = "aero_webcam"

    def __init__(self, config: AeroWebcamConfig) -> None:
        super().__init__(config)
        self.config = config
        self._tracking: threading.Thread | None = None

    @property
    def action_features(self) -> dict[str, type]:
        return dict.fromkeys(WRIST + POSITIONS if self.config.wrist else POSITIONS, float)

    @property
    def is_connected(self) -> bool:
        return self._tracking is not None

    @check_if_already_connected
    def connect(self, calibrate: bool = True) -> None:
        self._operator = self._open()
        self._table = TableWindow() if self.config.wrist else None
        self._named = Dither(WRIST + POSITIONS)
        self._samples: Latest[Sample] = Latest()
        self._failure: Exception | None = None
        self._prepare()
        logging.getLogger().addFilter(self._notice_episode)

    @check_if_not_connected
    def get_action(self) -> dict[str, float]:
        assert self._tracking
        if self._tracking.ident is None:  # a file plays only now, and not while the robot connects
            self._tracking.start()
        if self._failure:
            raise self._failure
        if self._table:  # its robot takes no other name. To repeat the last action is to freeze
            return self._named(np.r_[self._table.steer(self._samples.take(0)), self._joints])
        is_lost = time.monotonic() - self._seen_at > defaults.STALE_TARGET_S[1]
        return dict(zip(POSITIONS, self._joints, strict=True)) | ({LOST: 1.0} if is_lost else {})

    @check_if_not_connected
    def disconnect(self) -> None:
        logging.getLogger().removeFilter(self._notice_episode)
        self._stop_tracking()
        if self._table:
            self._table.close()

    def _open(self) -> Operator:
        config = self.config
        return Operator(str(config.source), config.hand, config.calibration, config.policy)

    def _prepare(self) -> None:
        self._joints: list[float] = poses.as_joints("open").tolist()
        self._seen_at, self._closing = -math.inf, False
        self._tracking = threading.Thread(target=self._track, daemon=True)
        if is_camera(self.config.source):  # or a takeover would begin by opening the hand
            self._tracking.start()

    def _stop_tracking(self) -> None:
        tracking, self._tracking, self._closing = self._tracking, None, True
        self._operator.stop()
        if tracking and tracking.is_alive():
            tracking.join()
        self._operator.close()

    def _notice_episode(self, record: logging.LogRecord) -> bool:
        if self.config.repeat and str(record.msg).startswith(NEW_EPISODE):
            self._stop_tracking()
            self._operator = self._open()
            self._prepare()
        return True

    def _track(self) -> None:
        try:
            while not self._closing:
                for sample in self._operator.samples(real_time=True):
                    if self._closing:  # it may have been opened again just as that was set
                        return
                    if sample.followed:
                        self._joints = poses.to_joints(sample.channels, poses.FULL_RANGE).tolist()
                    self._seen_at = time.monotonic() if sample.followed else -math.inf
                    self._samples.put(sample)
                if self._closing or not self.config.repeat:
                    return
                self._operator.close()
                self._operator = self._open()
        except Exception as error:
            self._failure = error
