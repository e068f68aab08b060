"""Where the view goes: the window, a video file, or a status line in the terminal."""

import shutil
import sys
import time
from collections import deque

import numpy as np

from rig.hand.state import Status
from rig.helpers import config
from rig.sample import Sample
from rig.sim.table import TableScene
from rig.ui.panel import Panel
from rig.ui.video_file import VideoFile
from rig.ui.view import BOXES, TABLE_BOXES, View, headline
from rig.ui.window import DEFAULT_SCALE, Window

SHORTEST_GAP_S = 0.028  # on the source's clock: draw each frame at 30 fps, every other at 60
LONGEST_GAP_S = 0.2  # the robot's state can change while no frame comes


class Display:
    def __init__(
        self,
        title: str,
        keys: str,
        source: str,
        window: Window | None,
        video: VideoFile | None,
    ) -> None:
        self._title, self._keys, self._source = title, keys, source
        self._window, self._video = window, video
        self.draws = bool(window or video)
        self._view: View | None = None
        self._shown_at = self._shown_t = -np.inf
        self._recent: deque[tuple[float, int, float]] = deque(maxlen=20)
        self._announced = ["", ""]

    def is_due(self, sample: Sample, is_new: bool) -> bool:
        fresh = is_new and self.draws and sample.t - self._shown_t >= SHORTEST_GAP_S
        return fresh or time.perf_counter() - self._shown_at >= LONGEST_GAP_S

    def show(
        self, samples: list[Sample], panel: Panel, robots: list[Status], frames_so_far: int
    ) -> None:
        sample = samples[0]
        self._shown_at = time.perf_counter()
        if frames_so_far:
            self._shown_t = sample.t
        self._recent.append((self._shown_at, frames_so_far, sample.latency))
        (then, frames_then, _), latency = self._recent[0], np.median([r[2] for r in self._recent])
        fps = (frames_so_far - frames_then) / max(self._shown_at - then, 1e-3)
        figures = f"{fps:.0f} fps" + (f"    latency {1000 * latency:.1f} ms" if latency else "")
        state = headline(samples, panel, robots)
        self._announce(robots)
        if not self._window:
            self._status_line(
                "  |  ".join(filter(None, (*state, panel.note, panel.prompt, figures)))
            )
        if not self.draws:
            return
        scale = self._window.scale if self._window else DEFAULT_SCALE
        if self._view is None or self._view.scale != scale:
            has_table = any(isinstance(robot.twin, TableScene) for robot in robots)
            boxes = TABLE_BOXES if has_table else BOXES[len(samples)]
            self._view = View(scale, self._title, self._keys, boxes)
        picture = self._view.draw(samples, panel, robots, state, f"{self._source}    {figures}")
        if self._window:
            self._window.show(picture)
        if self._video and frames_so_far:
            self._video.add(picture, sample.t)

    def close(self) -> None:
        self._status_line("")

    def _announce(self, robots: list[Status]) -> None:
        """Warnings and latches also go to the terminal, where they outlast the window."""
        for number, robot in enumerate(robots):
            if robot.message != self._announced[number]:
                self._announced[number] = robot.message
                self._status_line("")
                name = f"{config.SIDES[number].capitalize()} robot" if robots[1:] else "Robot"
                print(f"{name} {robot.state}: {robot.message}".removesuffix(": "), file=sys.stderr)

    @staticmethod
    def _status_line(text: str) -> None:
        if sys.stderr.isatty():
            width = shutil.get_terminal_size().columns - 1
            print(f"\r{text[:width]:{width}}", end="\r", file=sys.stderr, flush=True)
