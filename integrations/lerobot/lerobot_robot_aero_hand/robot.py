"""The hand, behind the driver and all of its guards."""

import signal
import threading
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from lerobot.cameras import CameraConfig, make_cameras_from_configs
from lerobot.robots import Robot, RobotConfig
from lerobot.utils.decorators import check_if_already_connected, check_if_not_connected

from lerobot_robot_aero_hand.camera import AeroTwinCamera
from lerobot_robot_aero_hand.features import CURRENTS, LOST, POSITIONS, Dither
from rig.api import Hand, Latched, UserError
from rig.helpers import config as defaults


@RobotConfig.register_subclass("aero_hand")
@dataclass(kw_only=True)
class AeroHandConfig(RobotConfig):
    port: str | None = None  # default: $AERO_HAND_PORT, or else found by its USB id
    sim: bool = False  # the physics twin, in place of a real hand
    object: str | None = None  # for the twin to hold: can, ball, cube or card
    slew: float = defaults.DEFAULT_SLEW
    cameras: dict[str, CameraConfig] = field(default_factory=dict)


class AeroHand(Robot):
    """A latched release raises `Latched`, on which LeRobot drops the episode in progress."""

    config_class = AeroHandConfig
    name = "aero_hand"
    record_sent_action = supports_position_hold = True

    def __init__(self, config: AeroHandConfig) -> None:
        super().__init__(config)
        self.config = config
        self.cameras = make_cameras_from_configs(config.cameras)
        self._cleanup: ExitStack | None = None
        self._measured, self._sent = Dither(POSITIONS), Dither(POSITIONS)

    @property
    def observation_features(self) -> dict[str, Any]:
        shapes = {name: (c.height, c.width, 3) for name, c in self.config.cameras.items()}
        return dict.fromkeys(POSITIONS + CURRENTS, float) | shapes

    @property
    def action_features(self) -> dict[str, type]:
        return dict.fromkeys(POSITIONS, float)

    @property
    def is_connected(self) -> bool:
        return self._cleanup is not None

    @property
    def is_calibrated(self) -> bool:
        return True

    def calibrate(self) -> None:
        """The firmware homes the hand, and `hand_mirror.py --probe` measures its safe range."""

    def configure(self) -> None:
        """The driver sets the torque cap as it connects."""

    @check_if_already_connected
    def connect(self, calibrate: bool = True) -> None:
        config = self.config
        with ExitStack() as cleanup:
            self.hand = Hand(config.port, config.sim, config.slew, object=config.object)
            cleanup.enter_context(self.hand)
            for camera in self.cameras.values():
                if isinstance(camera, AeroTwinCamera):
                    camera.hand = self.hand
                camera.connect()
                cleanup.callback(camera.disconnect)
            self._release_on_ctrl_c(cleanup)
            self._cleanup = cleanup.pop_all()

    @check_if_not_connected
    def get_observation(self) -> dict[str, Any]:
        status = self.hand.read()
        if status.is_latched:
            raise Latched(f"The hand is released ({status.state}: {status.message}).")
        if status.twin and status.twin.object and status.twin.object.state == "dropped":
            self.hand.reset_object()  # LeRobot has no key to spare for it
        currents = dict(zip(CURRENTS, status.currents.tolist(), strict=True))
        pictures = {name: camera.read_latest() for name, camera in self.cameras.items()}
        return self._measured(status.joints) | currents | pictures

    @check_if_not_connected
    def send_action(self, action: dict[str, Any]) -> dict[str, float]:
        """Returns the position that was sent, after slew and guards; or where a limp hand is."""
        if missing := [name for name in POSITIONS if name not in action]:
            raise UserError(f"The action lacks {', '.join(missing)}.")
        status = self.hand.send(None if action.get(LOST) else [float(action[n]) for n in POSITIONS])
        is_limp = status.state == "resting" or np.isnan(status.sent).any()
        return self._sent(status.joints if is_limp else status.sent)

    @check_if_not_connected
    def disconnect(self) -> None:
        self.hand.disconnect()  # first: a camera can take seconds to close
        cleanup, self._cleanup = self._cleanup, None
        assert cleanup
        cleanup.close()

    def _release_on_ctrl_c(self, cleanup: ExitStack) -> None:
        """At once. LeRobot would first finish its files, or move the hand back to its start."""
        before = signal.getsignal(signal.SIGINT)
        if not callable(before) or threading.current_thread() is not threading.main_thread():
            return

        def release(*arguments: Any) -> None:
            with suppress(UserError):
                self.hand.stop(wait=False)
            before(*arguments)

        def restore() -> None:
            if signal.getsignal(signal.SIGINT) is release:
                with suppress(ValueError):  # not on the main thread
                    signal.signal(signal.SIGINT, before)

        signal.signal(signal.SIGINT, release)
        cleanup.callback(restore)
