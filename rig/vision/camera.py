"""A webcam whose reader always gets the newest frame."""

import logging
import os
import sys
import threading
import time
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from rig.helpers import UserError
from rig.latest import Latest
from rig.vision.frame import Frame

FIRST_FRAME_S = 2.0  # some cameras fail their first reads while they wake
HICCUP_S = 0.5  # failed reads for longer than this: open the camera again
GIVE_UP_S = 15.0  # time to plug it back in
RETRY_S = 0.02
BLACK = 8  # of 255, for the brightest of a grid of pixels
DEVICES = Path("/dev")

BLACK_PICTURE = "the picture is black: open the shutter, or add light"
NO_PICTURE = "the camera has stopped: check its cable"

log = logging.getLogger(__name__)


def _why_not(index: int, opened: bool) -> str:
    busy = f"Camera {index} is busy or gives no picture. Close other programs that use it"
    if sys.platform != "linux":
        settings = "Privacy & Security > Camera in the system's settings"
        if opened:
            return f"{busy}, and allow your terminal under {settings}."
        return (
            f"Camera {index} did not open. Plug it in, allow your terminal under {settings}, "
            "close other programs that use it, or try another number with --source."
        )
    device = DEVICES / f"video{index}"
    if not device.exists():
        others = sorted(path.name.removeprefix("video") for path in DEVICES.glob("video*"))
        remedy = f"Try --source {' or '.join(others)}" if others else "Plug one in"
        return f"There is no camera {index}. {remedy}, or give --source a video file."
    if not os.access(device, os.R_OK | os.W_OK):
        return f"No permission for {device}. Run: sudo usermod -aG video $USER, then log in again."
    return f"{busy}, or try another number with --source."


class Camera:
    """Construct it on the main thread: macOS asks for permission there."""

    kind = "camera"

    def __init__(self, index: int, size: tuple[int, int], fps: float) -> None:
        self._index, self._size, self._fps = index, size, fps
        self._newest: Latest[Frame] = Latest()
        self._closing = threading.Event()
        self._reader = threading.Thread(target=self._read, daemon=True)
        log.info("Opening camera %d...", index)
        self._capture = self._open()
        image = self._first_image()
        fourcc = (int(self._capture.get(cv2.CAP_PROP_FOURCC)) % 2**32).to_bytes(4, "little")
        codec = fourcc.decode() if fourcc.isalnum() else ""
        rate = self._capture.get(cv2.CAP_PROP_FPS)
        height, width = image.shape[:2]
        self.description = f"camera {index}: {width}x{height} at {rate:.0f} fps {codec}".strip()
        self._reader.start()

    def _open(self) -> cv2.VideoCapture:
        capture = cv2.VideoCapture(self._index)
        wanted = {
            # MJPG first: uncompressed video over USB 2 caps the frame rate.
            cv2.CAP_PROP_FOURCC: int.from_bytes(b"MJPG", "little"),
            cv2.CAP_PROP_FRAME_WIDTH: self._size[0],
            cv2.CAP_PROP_FRAME_HEIGHT: self._size[1],
            cv2.CAP_PROP_FPS: self._fps,
        }
        for setting, value in wanted.items():
            # On Windows, each change restarts the stream, which can take seconds.
            if abs(capture.get(setting) - value) > 0.1:
                capture.set(setting, value)
        return capture

    def _first_image(self) -> np.ndarray:
        opened, deadline = self._capture.isOpened(), time.perf_counter() + FIRST_FRAME_S
        while opened and time.perf_counter() < deadline:
            readable, image = self._capture.read()
            if readable:
                return image
            time.sleep(RETRY_S)
        self._capture.release()
        raise UserError(_why_not(self._index, opened))

    def _read(self) -> None:
        start = working_at = time.perf_counter()
        while not self._closing.is_set():
            try:
                readable, image = self._capture.read()
            except cv2.error:  # a torn MJPG frame
                readable = False
            now = time.perf_counter()
            if readable:
                problem = BLACK_PICTURE if image[::16, ::16].max() < BLACK else ""
                self._newest.put(Frame(now - start, image, problem=problem, decoded_at=now))
                working_at = now
            elif now - working_at > HICCUP_S:
                self._capture.release()
                self._capture = self._open()
                working_at = time.perf_counter()
            else:
                time.sleep(RETRY_S)
        self._capture.release()

    def __iter__(self) -> Iterator[Frame]:
        t, silent_s = 0.0, 0.0
        while not self._closing.is_set():
            if frame := self._newest.take(HICCUP_S):
                t, silent_s = frame.t, 0.0
                yield frame
            elif (silent_s := silent_s + HICCUP_S) < GIVE_UP_S:
                yield Frame(t + silent_s, problem=NO_PICTURE)
            else:
                raise UserError(
                    f"Camera {self._index} was unplugged or has hung. Plug it in again."
                )

    def close(self) -> None:
        self._closing.set()
        self._reader.join(HICCUP_S)
