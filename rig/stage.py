"""What a stage plugs into the live loop."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from rig.vision.frame import Frame, Pose

Controller = Callable[[np.ndarray], np.ndarray]  # (63,) pose -> (7,) channels


@dataclass(frozen=True)
class Step:
    """One frame, after its command has gone out."""

    frame: Frame
    pose: Pose
    target: np.ndarray  # (7,) straight from the controller; NaN with no hand
    smoothed: np.ndarray  # (7,) the last channels that were followed; NaN before the first
    latency: float  # seconds from the decoded frame to `smoothed`


@dataclass(frozen=True)
class Panel:
    """The stage's part of the window."""

    prompt: str = ""
    bars: dict[str, np.ndarray] = field(default_factory=dict)  # name -> (7,), 0..1; one or two
    marks: np.ndarray | None = None  # (7,), what each bar has to reach
    visited: np.ndarray | None = None  # (7, bins) bool, drawn under the bars
    joints: np.ndarray | None = None  # a pose for the drawn robot, in place of the command
    activity: str = ""  # shown in place of "following"


class Stage:
    """Mirrors with its controller. The loop never calls two of the methods below at once."""

    title = ""
    keys = "SPACE torque    q quit"
    torque_keys = " t"

    def __init__(self, controller: Controller) -> None:
        self.controller = controller
        self.finished = False

    def begin(self, unattended: bool) -> None:
        """`unattended`: nobody can press keys."""

    def observe(self, step: Step) -> None:
        """Called for each frame."""

    def press(self, key: str) -> None:
        self.finished |= key == "q"

    def panel(self, step: Step) -> Panel:
        return Panel(bars={"command": step.smoothed})
