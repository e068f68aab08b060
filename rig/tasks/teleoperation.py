"""--task: a task in the place of a stage's robot. It runs on the source's clock."""

import threading
from dataclasses import replace

import numpy as np

from rig.hand.state import Status
from rig.helpers import UserError, config
from rig.sample import Sighting
from rig.sim import table
from rig.tasks.environments import TASKS
from rig.tasks.robot import FPS
from rig.tasks.wrist_control import WristControl

PAUSE_S = 2.0  # after an attempt, to bring your hand back
MOST_STEPS = 10  # in one frame: a longer gap is not made up for


class TaskHand:
    """As much of a Hand as a Station uses. Keys come from another thread."""

    def __init__(self, name: str, slew: float) -> None:
        self._task, self._wrist, self._lock = (
            TASKS[name](slew=slew),
            WristControl(),
            threading.Lock(),
        )
        self.description = f"the twin, over a table. {self._task.task_description[:-1]}"
        self.successes = self.attempts = 0
        self._due = self._t = np.nan  # on the source's clock: the next step, and this frame
        self._verdict, self._pause_steps = "", 0
        self._task.reset()
        self._report()

    @property
    def score(self) -> str:
        return f"{self.successes} of {self.attempts}"

    def watch(self, sample: Sighting) -> None:
        """Before each `follow`."""
        if sample.followed and (sample.image is None or sample.still):
            raise UserError("--task follows your wrist, so it needs a camera or a video.")
        with self._lock:
            self._t = sample.t
            if self._verdict or self._status.is_latched:
                self._wrist.recentre(self._task.robot.wrist_sent)
            self._wrist(sample)

    def follow(self, joints: np.ndarray | None) -> None:
        with self._lock:
            action = np.r_[
                self._wrist.pose, [np.nan] * config.N_JOINTS if joints is None else joints
            ]
            self._due = np.fmax(self._due, self._t - MOST_STEPS / FPS)
            while self._due <= self._t + 0.5 / FPS:
                self._due += 1 / FPS
                self._step(action)
            self._report()

    def read(self) -> Status:
        return self._status

    def toggle(self) -> None:
        with self._lock:
            self._task.robot.safety.toggle(self._task.robot.now)

    def let_go(self) -> None:
        """The wrist stays where it is until this is called again."""
        self._wrist.has_let_go = not self._wrist.has_let_go

    def reset_object(self) -> None:
        with self._lock:
            if not self._verdict:
                self._end(is_success=False)

    def disconnect(self) -> None:
        """Nothing moves unless it is stepped."""

    def _step(self, action: np.ndarray) -> None:
        if self._verdict:
            self._pause_steps -= 1
            if self._pause_steps <= 0:
                self._begin()
                action[:6] = table.HOME
        elif (result := self._task.step(action))[2]:
            self._end(result[4]["is_success"])

    def _end(self, is_success: bool) -> None:
        self.successes, self.attempts = self.successes + is_success, self.attempts + 1
        self._verdict = f"{'Done!' if is_success else 'Missed.'} Bring your hand back."
        self._pause_steps = round(PAUSE_S * FPS)

    def _begin(self) -> None:
        was_latched, self._verdict = self._task.robot.status().is_latched, ""
        self._task.reset()
        self._wrist.recentre(table.HOME)
        if was_latched:
            self._task.robot.safety.stop(0)

    def _report(self) -> None:
        doing = "Your wrist has let go: w takes hold." if self._wrist.has_let_go else ""
        note = f"{self.score}.  {self._verdict or doing or self._task.task_description}"
        self._status = replace(self._task.robot.status(), twin=self._task.scene(note))
