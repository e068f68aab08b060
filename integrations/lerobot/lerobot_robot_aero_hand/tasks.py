"""rig.tasks as LeRobot's environment `aero`."""

from dataclasses import dataclass
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from lerobot.envs import EnvConfig

from lerobot_robot_aero_hand.features import CURRENTS, POSITIONS, WRIST
from rig.api import UserError
from rig.tasks.environments import TASKS, Observation, Task
from rig.tasks.robot import FPS


@EnvConfig.register_subclass("aero")
@dataclass
class AeroEnvConfig(EnvConfig):
    task: str = "Lift"
    fps: int = FPS
    objects: bool = True  # whether the state says where things are. Without, a policy has to look
    pictures: bool = True  # lerobot-eval needs them for its videos
    width: int = 320
    height: int = 192

    def __post_init__(self) -> None:
        if self.task not in TASKS or self.fps != FPS:
            raise UserError(f"The tasks are {', '.join(TASKS)}, and they run at {FPS} fps.")

    def sim_settings(self) -> dict[str, Any]:
        task = TASKS[self.task]
        picture = (self.width, self.height) if self.pictures else None
        names = [
            *WRIST,
            *POSITIONS,
            *map(str, CURRENTS),
            *(task.state_names if self.objects else ()),
        ]
        return {
            "type": "gym",
            "task": self.task,
            "fps": FPS,
            "control_mode": "position",
            "robot_type": "aero_twin",
            "state_names": names,
            "action_names": WRIST + POSITIONS,
            "kwargs": {
                "gym_id": f"{__package__}/{self.task}-v0",  # a worker imports the first part
                "gym_kwargs": {"picture": picture, "objects": self.objects},
                "instruction": task.task_description,
            },
        }


class ForLeRobot(gymnasium.ObservationWrapper):
    """lerobot-record keeps only `agent_pos` and the pictures, so the objects go in there too."""

    newest: Task | None = None  # LeRobot shows a teleoperator nothing, so ours look here

    def __init__(self, name: str, picture: tuple[int, int] | None, objects: bool) -> None:
        ForLeRobot.newest = task = TASKS[name](picture=picture)
        super().__init__(task)
        self._parts = ["agent_pos", "environment_state"] if objects else ["agent_pos"]
        own: Any = task.observation_space
        highest = np.concatenate([own[part].high for part in self._parts])
        self.observation_space = spaces.Dict(
            self._arranged(own, spaces.Box(-highest, highest), spaces.Dict)
        )

    def observation(self, observation: Observation) -> dict[str, Any]:
        state = np.concatenate([observation[part] for part in self._parts])
        return self._arranged(observation, state, dict)

    def _arranged(self, own: Any, state: Any, group: type) -> dict[str, Any]:
        pictures = {"pixels": group(table=own["pixels"])} if "pixels" in own.keys() else {}  # noqa: SIM118
        return {part: own[part] for part in self._parts} | {"agent_pos": state} | pictures


def current_task() -> Task:
    if ForLeRobot.newest is None:
        raise UserError("This teleoperator needs --robot.type=sim --robot.env.type=aero.")
    return ForLeRobot.newest


for _name, _task in TASKS.items():
    gymnasium.register(
        f"{__package__}/{_name}-v0",
        lambda name=_name, **options: ForLeRobot(name, **options),
        max_episode_steps=_task.most_steps,
    )
