"""What a stage puts in the window."""

from dataclasses import dataclass, field

import numpy as np


@dataclass(frozen=True)
class Panel:
    prompt: str = ""
    bars: dict[str, np.ndarray] = field(default_factory=dict)  # name -> (7,), 0..1; one or two
    marks: np.ndarray | None = None  # (7,), what each bar has to reach
    visited: np.ndarray | None = None  # (7, bins) bool, drawn under the bars
    joints: np.ndarray | None = None  # a pose for the drawn robot, in place of the command
    note: str = ""  # under the operator's picture: a pose's name
    robot_note: str = ""  # under the drawn robot
    activity: str = ""  # shown in place of "following"
