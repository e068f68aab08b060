"""A video file as a source."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import cv2

from rig.helpers import UserError
from rig.vision.frame import DEFAULT_FPS, SOURCE_KINDS, BrokenSource, Frame

MISSING_SHARE = 0.1  # of the frames that a container states, before we look for damage
RETRIES = 10_000  # reads past one that failed; at the real end of a file they cost nothing
BLANK_BYTES = 2**16  # a download that was given its full size and never finished ends in zeros


@contextmanager
def opencv_name(path: Path) -> Iterator[str]:
    """A name under which OpenCV can open this file. One that is not UTF-8 would crash it."""
    name = str(path.resolve())
    if name.encode(errors="replace").decode() == name:
        yield name
        return
    with tempfile.TemporaryDirectory() as folder:
        link = Path(folder, "video" + path.suffix * path.suffix.isascii())
        link.symlink_to(name)
        yield str(link)


class Video:
    kind = "video"

    def __init__(self, path: Path) -> None:
        # Decoding threads run on while a frame is tracked, so give them only the spare cores.
        threads = [cv2.CAP_PROP_N_THREADS, max(1, (os.cpu_count() or 1) - 4)]
        with opencv_name(path) as name:
            self._capture = cv2.VideoCapture(name, cv2.CAP_FFMPEG, threads)
        self._capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)
        self._path = path
        readable, self._first = self._capture.read()
        if not readable:
            raise UserError(f"{path} is damaged, cut short or not a video. {SOURCE_KINDS}")
        fps = self._capture.get(cv2.CAP_PROP_FPS)
        self._period_s = 1 / (fps if fps > 0 else DEFAULT_FPS)
        height, width = self._first.shape[:2]
        self.description = f"video {width}x{height} at {1 / self._period_s:.0f} fps"

    def __iter__(self) -> Iterator[Frame]:
        stated = self._capture.get(cv2.CAP_PROP_FRAME_COUNT)
        image, readable, count, t = self._first, True, 0, -self._period_s
        while readable:
            stamp = self._capture.get(cv2.CAP_PROP_POS_MSEC) / 1000
            t = stamp if stamp > t else t + self._period_s
            yield Frame(t, image)
            count += 1
            readable, image = self._capture.read()
        # Too few frames prove nothing: a trimmed video states those that it hides, and a count may
        # be worked out from the length of the sound.
        if count < (1 - MISSING_SHARE) * stated - 2 and self._is_damaged():
            raise BrokenSource(
                f"{self._path} is cut short or damaged: it ends after {count} of "
                f"{stated:.0f} frames. Copy or export it again."
            )

    def close(self) -> None:
        self._capture.release()

    def _is_damaged(self) -> bool:
        from pymediainfo import MediaInfo

        if any(self._capture.grab() for _ in range(RETRIES)):
            return True
        with self._path.open("rb") as file:
            is_cut = MediaInfo.parse(file).general_tracks[0].istruncated
            file.seek(max(self._path.stat().st_size - BLANK_BYTES, 0))
            return bool(is_cut) or not any(file.read())
