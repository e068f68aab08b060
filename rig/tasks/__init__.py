"""Three tasks for the twin, as Gymnasium environments. See docs/tasks.md."""

import gymnasium

from rig.tasks.demonstration import demonstrator
from rig.tasks.environments import TASKS

__all__ = ["demonstrator"]

for _name, _task in TASKS.items():
    gymnasium.register(
        f"aero/{_name}-v0", f"{_task.__module__}:{_name}", max_episode_steps=_task.most_steps
    )
