"""What each task sets out, what it shows, and when it is done. Units are rig.sim.table's."""

from functools import cache
from typing import Any, cast

import gymnasium
import numpy as np
from gymnasium import spaces

from rig.helpers import UserError, config, poses
from rig.sim import table
from rig.sim.objects import OBJECTS
from rig.sim.table import TableScene
from rig.sim.table_twin import TableTwin
from rig.tasks.robot import FPS, TableRobot

Observation = dict[str, np.ndarray]
ACTION = (*table.WRIST, *config.JOINTS)
ACTION_RANGE = np.hstack([table.REACH, poses.FULL_RANGE]).astype(np.float32)
MOST_MA, FURTHEST = 4000, 2.0  # bounds on what is observed; the second in metres
AT_REST = 0.02  # metres a second
RENDER_SIZE = (480, 300)


def _each_axis(*names: str) -> tuple[str, ...]:
    return tuple(f"{name}_{axis}" for name in names for axis in "xyz")


class Task(gymnasium.Env[Observation, np.ndarray]):
    """`picture` is the width and height of a picture to observe as well. `slew` is a Hand's."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": FPS}
    task_description: str
    most_steps, hold_s = 20 * FPS, 0.5  # its aim must be met for this long
    half_size = (0.26, 0.17)  # of the table
    scatter = (0.18, 0.07)  # the object stands up to this far from the table's middle
    bins: dict[str, tuple[float, float]] = {}
    # `reach` is from the wrist to the object, and `up` is the way that a can's top points.
    state_names = _each_axis("object", "reach", "up")

    def __init__(
        self,
        render_mode: str | None = None,
        picture: tuple[int, int] | None = None,
        slew: float = config.DEFAULT_SLEW,
    ) -> None:
        self.render_mode, self._picture, self._slew = render_mode, picture, slew
        self._twin_for = cache(lambda name: TableTwin(name, self.bins.values()))
        self.mark: np.ndarray | None = None
        self.action_space = spaces.Box(*ACTION_RANGE)
        highest = np.r_[[FURTHEST] * 3, [180] * 3, config.JOINT_LIMITS_DEG, [MOST_MA] * 7]
        self._highest = highest.astype(np.float32)
        observed: Any = {
            "agent_pos": spaces.Box(-self._highest, self._highest),
            "environment_state": spaces.Box(-FURTHEST, FURTHEST, (len(self.state_names),)),
        }
        if picture:
            observed["pixels"] = spaces.Box(0, 255, (picture[1], picture[0], 3), np.uint8)
        self.observation_space = cast(Any, spaces.Dict(observed))

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        super().reset(seed=seed)
        name, position = self._set_out()
        self.twin = self._twin_for(name)
        self.robot, self._met_steps = TableRobot(self.twin, position, self._slew), 0
        return self.observe(), {"is_success": False}

    def step(self, action: np.ndarray) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        action = np.asarray(action, float)
        if action.shape != (len(ACTION),):
            raise UserError(f"An action is {', '.join(ACTION)}; not of shape {action.shape}.")
        before = self.twin.position
        self.robot.step(action[:6], action[6:])
        self._speed = np.linalg.norm(self.twin.position - before) * FPS  # MuJoCo's own can chatter
        self._met_steps = self._met_steps + 1 if self._is_met() else 0
        is_success = self._met_steps >= self.hold_s * FPS
        is_over = is_success or self._is_lost()
        return self.observe(), float(is_success), is_over, False, {"is_success": is_success}

    def observe(self) -> Observation:
        return self.state() | ({"pixels": self._drawn(*self._picture)} if self._picture else {})

    def state(self) -> Observation:
        wrist, position, now = self.twin.wrist, self.twin.position, self.robot.telemetry
        up = self.twin.turn[:, 2] if self.twin.name == "can" else (0, 0, 1)
        own = np.concatenate([wrist, now.joints, now.currents], dtype=np.float32)
        others = np.concatenate([position, position - wrist[:3], up, self._aim()], dtype=np.float32)
        return {
            "agent_pos": own.clip(-self._highest, self._highest),
            "environment_state": others.clip(-FURTHEST, FURTHEST),
        }

    def render(self) -> Any:
        return self._drawn(*RENDER_SIZE) if self.render_mode else None

    def scene(self, note: str = "") -> TableScene:
        twin = self.twin
        hand = twin.angles(), 1000 * twin.touches(), np.nan, twin.object()
        return TableScene(*hand, twin.wrist, self.half_size, self.mark, self.bins, note)

    def _drawn(self, width: int, height: int) -> np.ndarray:
        from rig.ui.table_drawing import draw_table  # only here, as the state needs no OpenCV

        draw_table(image := np.empty((height, width, 3), np.uint8), self.scene())
        return image[..., ::-1].copy()

    def _anywhere(self) -> np.ndarray:
        return self.np_random.uniform(-1, 1, 2) * self.scatter

    def _set_out(self) -> tuple[str, np.ndarray]:
        """Which object, and where."""
        return "can", self._anywhere()

    def _aim(self) -> np.ndarray:
        """The task's own part of `state_names`."""
        return np.zeros(0)

    def _is_met(self) -> bool:
        raise NotImplementedError

    def _height(self) -> float:
        """Of the object, above where it stands."""
        return float(self.twin.position[2]) - OBJECTS[self.twin.name].half_size[2] / 1000

    def _is_let_go(self) -> bool:
        return self._height() < 0.01 and self._speed < AT_REST and not len(self.twin.touches())

    def _is_lost(self) -> bool:
        """Has it left the table?"""
        return bool((abs(self.twin.position[:2]) > self.half_size).any() and self._height() < 0.01)


class Lift(Task):
    task_description = "Lift the can 10 cm, and hold it there."
    hold_s, scatter = 2.0, (0.2, 0.11)

    def _is_met(self) -> bool:
        return self._height() >= 0.1


class Place(Task):
    task_description = "Stand the can on the mark, and let go."
    most_steps = 30 * FPS
    state_names = (*Task.state_names, "mark_x", "mark_y", "to_mark_x", "to_mark_y")
    WITHIN, APART, UPRIGHT = 0.03, 0.1, np.cos(np.radians(5))

    def _set_out(self) -> tuple[str, np.ndarray]:
        self.mark = position = self._anywhere()
        while np.linalg.norm(self.mark - position) < self.APART:
            self.mark = self._anywhere()
        return "can", position

    def _aim(self) -> np.ndarray:
        assert self.mark is not None
        return np.r_[self.mark, self.mark - self.twin.position[:2]]

    def _is_met(self) -> bool:
        is_there = np.linalg.norm(self._aim()[2:]) < self.WITHIN
        return bool(is_there and self.twin.turn[2, 2] > self.UPRIGHT and self._is_let_go())


class Sort(Task):
    task_description = "Put a can in the left bin, or a ball in the right one."
    most_steps, half_size, scatter = 30 * FPS, (0.37, 0.17), (0.1, 0.07)
    bins = {"can": (-0.27, 0.0), "ball": (0.27, 0.0)}
    state_names = (*Task.state_names, "is_ball")

    def _set_out(self) -> tuple[str, np.ndarray]:
        return str(self.np_random.choice(list(self.bins))), self._anywhere()

    def _aim(self) -> np.ndarray:
        return np.array([self.twin.name == "ball"], float)

    def _is_met(self) -> bool:
        offset = self.twin.position[:2] - self.bins[self.twin.name]
        return bool(abs(offset).max() < table.BIN_HALF) and self._is_let_go()


TASKS = {task.__name__: task for task in (Lift, Place, Sort)}
