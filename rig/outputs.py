"""The extra outputs of a live stage: its window, its log and its video.

They are finished last and each on its own, so the failure of one costs nothing else.
"""

import logging
from pathlib import Path
from typing import Self

from rig.files import check_output
from rig.helpers import UserError
from rig.records.frame_log import FrameLog
from rig.ui.video_file import VideoFile
from rig.ui.window import Window
from rig.vision.frame import BrokenSource

log = logging.getLogger(__name__)


class Outputs:
    """Save a stage's main result inside this block. Failures are raised as the block ends."""

    def __init__(
        self, window: bool = False, log_path: Path | None = None, video_path: Path | None = None
    ) -> None:
        if video_path:
            check_output(video_path, "--record", ".mp4")
        self.video = VideoFile(video_path) if video_path else None
        self.log = FrameLog(log_path) if log_path else None
        self.window = Window() if window else None
        self._failures: list[Exception] = []

    def __enter__(self) -> Self:
        return self

    def report(self, failure: Exception) -> None:
        """Something ended the run early. What it made until then is still to be saved."""
        self._failures.append(failure)

    def __exit__(self, _: object, raised: BaseException | None, __: object) -> None:
        if self.window:
            self.window.close()
        for output in self.log, self.video:
            if output is None:
                continue
            try:
                if isinstance(raised, BrokenSource):  # a result from part of a file would mislead
                    output.discard()
                else:
                    output.save()
            except Exception as error:
                self.report(error)
        if raised is not None and not isinstance(raised, UserError):
            for failure in self._failures:
                log.info("%s", failure)
            return
        for failure in self._failures:
            if not isinstance(failure, UserError):
                raise failure
        if self._failures:
            causes = [*self._failures, raised] if raised else self._failures
            raise UserError(" ".join(map(str, causes)))
