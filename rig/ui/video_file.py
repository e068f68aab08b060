"""The video of --record."""

import shutil
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from rig.files import draft_of
from rig.helpers import UserError, config
from rig.ui.window import DEFAULT_SCALE, HEIGHT, WIDTH

FPS = 30
SIZE = (round(WIDTH * DEFAULT_SCALE), round(HEIGHT * DEFAULT_SCALE))
RESERVE_BYTES = 64 * 2**20  # left on the disk for demonstrations, a calibration or a log


class VideoFile:
    """Keeps the source's time, repeating a picture where frames were skipped."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._cleanup = ExitStack()
        self._writer: Any = None
        self._count = 0
        self._seconds = self._last_t = 0.0
        self._failure: UserError | None = None

    def add(self, picture: np.ndarray, t: float) -> None:
        """A failure ends the video and nothing else. `save` reports it."""
        try:
            if not self._failure:
                self._write(picture, t)
        except UserError as error:
            self._failure = error

    def save(self) -> None:
        if self._writer:
            self._finish()
        if self._failure:
            raise self._failure

    def discard(self) -> None:
        if self._writer:
            self._writer.release()
            self._cleanup.__exit__(UserError, UserError(), None)

    def _write(self, picture: np.ndarray, t: float) -> None:
        import cv2

        from rig.vision.video import opencv_name

        if not self._writer:
            self._draft = self._cleanup.enter_context(draft_of(self._path, keep_old=True))
            codec = int.from_bytes(b"mp4v", "little")
            self._name = self._cleanup.enter_context(opencv_name(self._draft))
            self._writer = cv2.VideoWriter(self._name, codec, FPS, SIZE)
            self._last_t = t
        self._seconds += min(t - self._last_t, config.LONGEST_GAP_S)
        self._last_t = t
        picture = cv2.resize(picture, SIZE)
        while self._count <= round(self._seconds * FPS):
            if shutil.disk_usage(self._draft.parent).free < RESERVE_BYTES:
                raise UserError(
                    f"The disk is nearly full, so {self._path} stops at {self._count / FPS:.0f} s."
                )
            self._writer.write(picture)
            self._count += 1

    def _finish(self) -> None:
        import cv2

        self._writer.release()
        with self._cleanup:
            # The writer reports no errors, so read back what it left.
            written = cv2.VideoCapture(self._name).get(cv2.CAP_PROP_FRAME_COUNT)
            if written < max(self._count, 1):
                raise UserError(f"Could not write {self._path}. Check that the disk has space.")
