"""The hand on any other LeRobot robot, as one robot."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

import draccus
from lerobot.robots import Robot, RobotConfig, make_robot_from_config

from lerobot_robot_aero_hand.robot import AeroHand, AeroHandConfig

NAME, PREFIX = "aero_on_arm", "arm_"


class _OtherRobots(RobotConfig, draccus.ChoiceRegistry):
    """The choices for the arm. With ours among them, draccus would list flags for ever."""

    @classmethod
    def get_known_choices(cls) -> dict[str, type]:
        return {
            name: kind for name, kind in RobotConfig.get_known_choices().items() if name != NAME
        }

    @classmethod
    def get_choice_class(cls, name: str) -> type:
        return cls.get_known_choices()[name]

    @classmethod
    def get_choice_name(cls, kind: type) -> str:
        return RobotConfig.get_choice_name(kind)


@RobotConfig.register_subclass(NAME)
@dataclass(kw_only=True)
class AeroOnArmConfig(RobotConfig):
    arm: _OtherRobots
    hand: AeroHandConfig = field(default_factory=AeroHandConfig)


def _prefixed(values: dict[str, Any]) -> dict[str, Any]:
    return {PREFIX + name: value for name, value in values.items()}


class AeroOnArm(Robot):
    """The arm's names get a prefix, which LeRobot's composite teleoperator gives its leader too."""

    config_class = AeroOnArmConfig
    name = NAME
    arm_action_prefix = PREFIX
    record_sent_action = True

    def __init__(self, config: AeroOnArmConfig) -> None:
        super().__init__(config)
        self.config = config
        self.hand, self.arm = AeroHand(config.hand), make_robot_from_config(config.arm)
        self.cameras = self.hand.cameras | _prefixed(getattr(self.arm, "cameras", {}))
        self.supports_position_hold = self.arm.supports_position_hold

    @property
    def observation_features(self) -> dict[str, Any]:
        return self.hand.observation_features | _prefixed(self.arm.observation_features)

    @property
    def action_features(self) -> dict[str, type]:
        return self.hand.action_features | _prefixed(self.arm.action_features)

    @property
    def is_connected(self) -> bool:
        return self.hand.is_connected or self.arm.is_connected

    @property
    def is_calibrated(self) -> bool:
        return self.arm.is_calibrated

    def calibrate(self) -> None:
        self.arm.calibrate()

    def configure(self) -> None:
        self.arm.configure()

    def connect(self, calibrate: bool = True) -> None:
        with self._stopping_both():
            self.hand.connect()
            self.arm.connect(calibrate=calibrate)

    def get_observation(self) -> dict[str, Any]:
        with self._stopping_both():
            return self.hand.get_observation() | _prefixed(self.arm.get_observation())

    def send_action(self, action: dict[str, Any]) -> dict[str, float]:
        asked = {n.removeprefix(PREFIX): v for n, v in action.items() if n.startswith(PREFIX)}
        with self._stopping_both():
            sent, by_arm = self.hand.send_action(action), self.arm.send_action(asked)
        return sent | _prefixed(asked | by_arm)

    def disconnect(self) -> None:
        with ExitStack() as cleanup:
            if self.hand.is_connected:
                cleanup.callback(self.hand.disconnect)  # last, as a camera can take seconds
            if self.arm.is_connected:
                cleanup.callback(self.arm.disconnect)
            if self.hand.is_connected:
                self.hand.hand.stop()

    @contextmanager
    def _stopping_both(self) -> Iterator[None]:
        try:
            yield
        except BaseException:
            with suppress(Exception):  # the first fault is the one to report
                self.disconnect()
            raise
