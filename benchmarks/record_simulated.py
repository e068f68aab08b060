"""lerobot-record, in LeRobot's environment, with one more teleoperator: --teleop.type=simulated."""

from dataclasses import dataclass

import torch
from lerobot.scripts import lerobot_record
from lerobot.teleoperators import TeleoperatorConfig
from lerobot_robot_aero_hand import AeroDemonstrator

from benchmarks.simulated_operator import Person, SimulatedOperator
from rig.vision import tracker_litert

FIRST_PERSON, EPISODES_EACH = 100, 10  # those before were used in building it


@TeleoperatorConfig.register_subclass("simulated")
@dataclass(kw_only=True)
class SimulatedConfig(TeleoperatorConfig):
    pass


class Simulated(AeroDemonstrator):
    _operator, _count = None, 0

    def new_operator(self):
        if self._operator:
            self._operator.close()
        if self._count % EPISODES_EACH == 0:
            self._person = Person(FIRST_PERSON + self._count // EPISODES_EACH)
        self._count += 1
        return SimulatedOperator(self._task, self._person, self._count)


if __name__ == "__main__":
    torch.set_num_threads(1)
    tracker_litert.MAX_THREADS = 1
    lerobot_record.main()
