"""rig.tasks.demonstrator as a teleoperator."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from lerobot.teleoperators import TeleoperatorConfig

from lerobot_robot_aero_hand.features import POSITIONS, WRIST, Dither
from lerobot_robot_aero_hand.tasks import current_task
from lerobot_robot_aero_hand.teleoperator import OneWay
from rig.tasks import demonstrator
from rig.tasks.environments import Observation
from rig.tasks.robot import TableRobot


@TeleoperatorConfig.register_subclass("aero_demonstrator")
@dataclass(kw_only=True)
class AeroDemonstratorConfig(TeleoperatorConfig):
    pass


class AeroDemonstrator(OneWay):
    config_class = AeroDemonstratorConfig
    name = "aero_demonstrator"
    action_features = dict.fromkeys(WRIST + POSITIONS, float)
    is_connected = False

    def connect(self, calibrate: bool = True) -> None:
        self._task, self._named, self.is_connected = current_task(), Dither(WRIST + POSITIONS), True
        self._episode: TableRobot | None = None

    def get_action(self) -> dict[str, float]:
        if self._episode is not self._task.robot:  # each episode has its own
            self._episode, self._operator = self._task.robot, self.new_operator()
        return self._named(self._operator(self._task.state()))

    def new_operator(self) -> Callable[[Observation], np.ndarray]:
        return demonstrator(self._task)

    def disconnect(self) -> None:
        self.is_connected = False
