"""Where the view goes: the window, a video file, or a status line in the terminal."""

import shutil
import sys
import time
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from rig.files import draft_of
from rig.hand.client import Status
from rig.helpers import UserError
from rig.stage import Panel, Stage, Step
from rig.ui.view import HEIGHT, WIDTH, View, headline
from rig.ui.window import DEFAULT_SCALE, NoScreen, Window

VIDEO_FPS = 30
VIDEO_SIZE = (round(WIDTH * DEFAULT_SCALE), round(HEIGHT * DEFAULT_SCALE))
SHORTEST_GAP_S = 0.028  # on the source's clock: draw each frame at 30 fps, every other at 60
LONGEST_GAP_S = 0.2  # the robot's state can change while no frame comes


class Display:
    def __init__(self, stage: Stage, source: str, headless: bool, record: Path | None) -> None:
        self._stage, self._source = stage, source
        self._cleanup = ExitStack()
        self._window: Window | None = None
        if not headless:
            try:
                self._window = self._cleanup.enter_context(closing(Window()))
            except NoScreen as reason:
                print(f"Carrying on without a window ({reason}).")
        self._video = self._cleanup.enter_context(_video_file(record)) if record else None
        self.has_window = self._window is not None
        self.draws = bool(self._window or self._video)
        self._view: View | None = None
        self._shown_at = self._shown_t = -np.inf
        self._recent: deque[tuple[float, int, float]] = deque(maxlen=20)
        self._announced = ""

    def __enter__(self) -> "Display":
        return self

    def __exit__(self, *failure: Any) -> None:
        self._status_line("")
        self._cleanup.__exit__(*failure)

    def is_due(self, step: Step, is_new: bool) -> bool:
        fresh = is_new and self.draws and step.frame.t - self._shown_t >= SHORTEST_GAP_S
        return fresh or time.perf_counter() - self._shown_at >= LONGEST_GAP_S

    def show(self, step: Step, panel: Panel, robot: Status | None, frames_so_far: int) -> None:
        self._shown_at = time.perf_counter()
        if frames_so_far:
            self._shown_t = step.frame.t
        self._recent.append((self._shown_at, frames_so_far, step.latency))
        (then, frames_then, _), latency = self._recent[0], np.median([r[2] for r in self._recent])
        fps = (frames_so_far - frames_then) / max(self._shown_at - then, 1e-3)
        figures = f"{fps:.0f} fps    latency {1000 * latency:.1f} ms"
        state = headline(step, panel, robot, "SPACE" if " " in self._stage.torque_keys else "t")
        self._announce(robot)
        if not self._window:
            self._status_line("  |  ".join(filter(None, (*state, panel.prompt, figures))))
        if not self.draws:
            return
        scale = self._window.scale() if self._window else DEFAULT_SCALE
        if self._view is None or self._view.scale != scale:
            self._view = View(scale, self._stage.title, self._stage.keys)
        picture = self._view.draw(step, panel, robot, state, f"{self._source}    {figures}")
        if self._window:
            self._window.show(picture)
        if self._video and frames_so_far:
            self._video.add(picture, step.frame.t)

    def poll_key(self) -> str:
        return self._window.poll_key() if self._window else ""

    def _announce(self, robot: Status | None) -> None:
        """Warnings and latches also go to the terminal, where they outlast the window."""
        if robot and robot.message != self._announced:
            self._announced = robot.message
            self._status_line("")
            with suppress(OSError):
                print(f"Robot {robot.state}: {robot.message}".removesuffix(": "), file=sys.stderr)

    @staticmethod
    def _status_line(text: str) -> None:
        if sys.stderr.isatty():
            width = shutil.get_terminal_size().columns - 1
            with suppress(OSError):  # the terminal has been closed
                print(f"\r{text[:width]:{width}}", end="\r", file=sys.stderr, flush=True)


class _Video:
    """Keeps the source's time, repeating a picture where frames were skipped."""

    def __init__(self, path: Path) -> None:
        codec = int.from_bytes(b"mp4v", "little")
        self.writer = cv2.VideoWriter(str(path), codec, VIDEO_FPS, VIDEO_SIZE)
        self.count = 0
        self._start: float | None = None

    def add(self, picture: np.ndarray, t: float) -> None:
        if self._start is None:
            self._start = t
        picture = cv2.resize(picture, VIDEO_SIZE)
        while self.count <= round((t - self._start) * VIDEO_FPS):
            self.writer.write(picture)
            self.count += 1


@contextmanager
def _video_file(path: Path) -> Iterator[_Video]:
    with draft_of(path) as draft:
        video = _Video(draft)
        try:
            yield video
        finally:
            video.writer.release()
        # The writer reports no errors, so read back what it left.
        if (
            not video.count
            or cv2.VideoCapture(str(draft)).get(cv2.CAP_PROP_FRAME_COUNT) < video.count
        ):
            raise UserError(f"Could not write {path}. Check that the disk has space.")
