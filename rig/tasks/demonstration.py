"""A scripted operator. It sees only what a policy would, and waits for the robot at each stage."""

import math
from collections.abc import Callable, Generator
from dataclasses import dataclass
from typing import Any

import numpy as np

from rig.sim import table
from rig.tasks.environments import Observation, Task
from rig.tasks.robot import FPS

# Each step closes this share of what is left, up to a top speed, so that a movement ends gently.
EASING, TOP_SPEED = 0.2, np.array([0.3] * 3 + [120] * 3)
THERE = np.array([0.012] * 3 + [20] * 3)
PATIENCE_S, CLOSING_S, OPENING_S = 2.5, 0.8, 0.9
WOBBLE_S = 0.45  # how long an error of aim lasts
LIFT, CARRY, SET_DOWN = 0.135, 0.06, 0.003  # heights above where the object stands


@dataclass(frozen=True)
class Grasp:
    """Found by search in the twin."""

    turn: tuple[float, float, float]  # of the wrist
    held_at: tuple[float, float, float]  # the object's centre, in the hand's frame
    clear: tuple[float, float, float]  # from the grasp to where the hand lines up, and leaves to
    open: tuple[float, ...]
    closed: tuple[float, ...]
    drop: float  # it is let go this high above a bin's floor, to keep the hand clear of its walls
    wobble: tuple[float, float, float]  # the standard deviation of the aim


GRASPS = {
    "can": Grasp(
        (0, 11, 0), (-0.012, -0.046, 0.095), (0.03, -0.08, 0),
        (92, 3, 3, 3, 3, 3, 3), (96, 12, 35, 62, 62, 62, 62), 0.012, (0.004, 0.004, 0.002),
    ),
    "ball": Grasp(
        (-94, -8, 0), (0.012, -0.085, 0.099), (0, 0, 0.06),
        (77, 3, 15, 16, 16, 16, 3), (77, 3, 45, 42, 41, 46, 3), 0.025, (0.002, 0.002, 0.001),
    ),
}  # fmt: skip
Script = Generator[None, None, None]


def demonstrator(env: Any) -> Callable[[Observation], np.ndarray]:
    """For the episode that has just begun: a function from an observation to an action."""
    return Demonstrator(env.unwrapped)


class Demonstrator:
    """Its aim wobbles: from perfect episodes, a policy would not learn to recover."""

    def __init__(self, task: Task, wobbles: bool = True) -> None:
        self._task, self.grasp = task, GRASPS[task.twin.name]
        self._wrist, self._joints = table.HOME.copy(), self.grasp.open
        self._script = self._steps()
        self._rng = np.random.default_rng(list(task.twin.position.tobytes()))  # a seed repeats it
        self._error, self._wobble = np.zeros(3), np.multiply(self.grasp.wobble, wobbles)

    def __call__(self, observation: Observation) -> np.ndarray:
        self._seen_wrist = observation["agent_pos"][:6]
        self._seen_object = observation["environment_state"][:3]
        next(self._script, None)
        kept = math.exp(-1 / FPS / WOBBLE_S)
        self._error = kept * self._error + self._rng.normal(0, self._wobble * (1 - kept**2) ** 0.5)
        parts = self._wrist[:3] + self._error, self._wrist[3:], self._joints
        return np.concatenate(parts, dtype=np.float32)

    def _steps(self) -> Script:
        grasp, task, stands_at = self.grasp, self._task, self._seen_object[2]
        pose, clear = np.r_[0.0, 0, 0, grasp.turn], np.r_[grasp.clear, 0, 0, 0]
        pose[:3] = -table.turn_of(pose) @ table.HANDSHAKE @ grasp.held_at

        def holding(position: np.ndarray) -> np.ndarray:
            return pose + np.r_[position, 0, 0, 0]

        def carry(to: Any, height: float) -> Script:
            """By where the object really is in the hand."""
            held = self._seen_object - self._seen_wrist[:3]
            return self._go(np.r_[np.r_[to, stands_at + height] - held, grasp.turn])

        yield from self._go(holding(self._seen_object) + clear)
        yield from self._go(holding(self._seen_object))
        yield from self._shape(grasp.closed, CLOSING_S)
        aim = task.mark if task.mark is not None else task.bins.get(task.twin.name)
        yield from carry(self._seen_object[:2], LIFT if aim is None else CARRY)
        if aim is None:
            yield from self._go(self._goal, patience_s=np.inf, within=0)
            return
        yield from carry(aim, CARRY)
        yield from carry(aim, grasp.drop if task.bins else SET_DOWN)
        yield from self._shape(grasp.open, OPENING_S)
        yield from self._go(self._goal + clear, patience_s=np.inf, within=0)

    def _go(self, goal: np.ndarray, patience_s: float = PATIENCE_S, within: Any = THERE) -> Script:
        self._goal, waited_s = goal, 0.0
        while waited_s < patience_s and (abs(goal - self._seen_wrist) >= within).any():
            self._ease()
            waited_s += (abs(goal - self._wrist) < THERE).all() / FPS
            yield

    def _shape(self, joints: tuple[float, ...], seconds: float) -> Script:
        self._joints = joints
        for _ in range(round(seconds * FPS)):
            self._ease()
            yield

    def _ease(self) -> None:
        step = EASING * (self._goal - self._wrist)
        self._wrist = self._wrist + step / max((abs(step) * FPS / TOP_SPEED).max(), 1)
