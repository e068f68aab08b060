"""Copy a dataset of a task, giving its objects' state a feature of its own.

    python -m lerobot_robot_aero_hand.split_state DATASET COPY

LeRobot's policies need `observation.environment_state` if they have no pictures, and
lerobot-record cannot write it.
"""

import argparse
from pathlib import Path

import numpy as np
from lerobot.datasets import LeRobotDataset
from lerobot.datasets.dataset_tools import add_features, recompute_stats
from lerobot.utils.constants import OBS_ENV_STATE, OBS_STATE

from rig.tasks.environments import Task


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("dataset", type=Path)
    parser.add_argument("copy", type=Path)
    args = parser.parse_args()
    if not (args.dataset / "meta" / "info.json").exists() or args.copy.exists():
        parser.error("name the folder of a dataset, and then one that does not exist yet")
    dataset = LeRobotDataset("local/task", root=args.dataset)
    names = dataset.features[OBS_STATE]["names"]
    if Task.state_names[0] not in names:
        parser.error(f"the state in {args.dataset} holds no object")
    first = names.index(Task.state_names[0])
    values = np.array(dataset.hf_dataset.with_format("numpy")[:][OBS_STATE])[:, first:]
    feature = {"dtype": "float32", "shape": values.shape[1:], "names": names[first:]}
    recompute_stats(
        add_features(dataset, {OBS_ENV_STATE: (values, feature)}, args.copy, "local/task")
    )


if __name__ == "__main__":
    main()
