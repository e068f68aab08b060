"""What an operator needs to do a task by webcam under LeRobot: a view of the table, and a key."""

import cv2
import numpy as np

from lerobot_robot_aero_hand.tasks import current_task
from rig.sample import Sample
from rig.sim import table
from rig.tasks.robot import TableRobot
from rig.tasks.wrist_control import WristControl
from rig.ui.table_drawing import draw_table
from rig.ui.window import HEIGHT, WIDTH, Window


class TableWindow:
    def __init__(self) -> None:
        self.wrist, self._task, self._window = WristControl(), current_task(), Window()
        self._episode: TableRobot | None = None
        self._advice = ""
        if self._window.has_screen:
            self._window.listen(self._press, lambda _: None)

    def steer(self, sample: Sample | None) -> np.ndarray:
        """Show the table, and return the wrist's pose. `sample` is None if there is no new one."""
        if self._episode is not self._task.robot:  # each episode has its own
            self._episode = self._task.robot
            self.wrist.recentre(table.HOME)
        if sample:
            self.wrist(sample)
            self._advice = sample.problem
        if self._window.has_screen:
            self._show()
        return self.wrist.pose

    def close(self) -> None:
        self._window.close()

    def _show(self) -> None:
        draw_table(picture := np.empty((HEIGHT, WIDTH, 3), np.uint8), self._task.scene())
        key = "w takes hold" if self.wrist.has_let_go else "w lets go of the wrist"
        for text, y in (self._advice or self._task.task_description, 24), (key, HEIGHT - 12):
            cv2.putText(
                picture, text, (10, y), cv2.FONT_HERSHEY_SIMPLEX, 0.6, (240,) * 3, 1, cv2.LINE_AA
            )
        self._window.show(picture)

    def _press(self, key: str) -> None:
        self.wrist.has_let_go ^= key.lower() == "w"
