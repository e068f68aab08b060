"""A webcam or a network camera, whose reader always gets the newest frame."""

import logging
import os
import sys
import threading
import time
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import cv2
import numpy as np

from rig.helpers import UserError
from rig.latest import Latest
from rig.native import set_variable
from rig.vision import address
from rig.vision.frame import Frame, judge_picture

FIRST_FRAME_S = 2.0  # some cameras fail their first reads while they wake
HICCUP_S = 0.5  # failed reads for longer than this: open the camera again
RETRY_S = 0.02
CONNECT_S, STALL_S = 5.0, 1.5  # of a network camera: to answer; between frames, until we reconnect
# Look at little of the stream before starting, and hold none of it back. UDP would tear frames.
FFMPEG_OPTIONS = "rtsp_flags;prefer_tcp|analyzeduration;1|fpsprobesize;0|flags;low_delay"
FFMPEG_VARIABLE = "OPENCV_FFMPEG_CAPTURE_OPTIONS"
DEVICES = Path("/dev")

NO_PICTURE = "the camera has stopped"

log = logging.getLogger(__name__)


class Device:
    """A camera on this computer: its number, or on Linux its path."""

    remedy, closing_s = "check its cable", HICCUP_S

    def __init__(self, which: int | str, size: tuple[int, int], fps: float) -> None:
        self._which, self._size, self._fps = which, size, fps
        self.name = f"camera {which}"

    def open(self) -> cv2.VideoCapture:
        by_number = isinstance(self._which, int)
        capture = cv2.VideoCapture(self._which, cv2.CAP_ANY if by_number else cv2.CAP_V4L2)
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

    def mode(self, capture: cv2.VideoCapture) -> str:
        fourcc = (int(capture.get(cv2.CAP_PROP_FOURCC)) % 2**32).to_bytes(4, "little")
        codec = fourcc.decode() if fourcc.isalnum() else ""
        return f"at {capture.get(cv2.CAP_PROP_FPS):.0f} fps {codec}"

    def why_not(self, opened: bool) -> str:
        which = self._which
        busy = f"Camera {which} is busy or gives no picture. Close other programs that use it"
        if sys.platform != "linux":
            settings = "Privacy & Security > Camera in the system's settings"
            if opened:
                return f"{busy}, and allow your terminal under {settings}."
            return (
                f"Camera {which} did not open. Plug it in, allow your terminal under {settings}, "
                "close other programs that use it, or try another number with --source."
            )
        device = DEVICES / f"video{which}" if isinstance(which, int) else Path(which)
        if not device.exists():
            others = sorted(path.name.removeprefix("video") for path in DEVICES.glob("video*"))
            remedy = f"Try --source {' or '.join(others)}" if others else "Plug one in"
            return f"There is no camera {which}. {remedy}, or give --source a video file."
        if not os.access(device, os.R_OK | os.W_OK):
            return (
                f"No permission for {device}. Run: sudo usermod -aG video $USER, then log in again."
            )
        return f"{busy}, or try another number with --source."


class Stream:
    """A phone's or a network camera's URL: MJPEG over HTTP, or RTSP."""

    remedy, closing_s = "check its power and the network", CONNECT_S

    def __init__(self, url: str) -> None:
        address.check(url)
        scheme, _, rest = url.partition("://")
        self._url = f"{scheme.lower()}://{rest}"
        self.name = f"camera {address.shown(self._url)}"

    def open(self) -> cv2.VideoCapture:
        settings = {
            cv2.CAP_PROP_OPEN_TIMEOUT_MSEC: round(1000 * CONNECT_S),
            cv2.CAP_PROP_READ_TIMEOUT_MSEC: round(1000 * STALL_S),
            cv2.CAP_PROP_N_THREADS: 1,  # each further thread holds back one frame
        }
        theirs = os.environ.get(FFMPEG_VARIABLE, "")
        set_variable(FFMPEG_VARIABLE, theirs or FFMPEG_OPTIONS)  # OpenCV takes them in no other way
        try:
            return cv2.VideoCapture(self._url, cv2.CAP_FFMPEG, [*chain(*settings.items())])
        finally:
            set_variable(FFMPEG_VARIABLE, theirs)

    def mode(self, capture: cv2.VideoCapture) -> str:
        """Nothing, as a stream's stated rate is often made up. A file is refused."""
        if capture.get(cv2.CAP_PROP_FRAME_COUNT) > 1:
            capture.release()
            raise UserError(f"The {self.name} gives a file, not a live stream. Download it.")
        return ""

    def why_not(self, opened: bool) -> str:
        if opened:
            return f"The {self.name} answers, but gives no picture. Check the URL's path."
        return (
            f"Could not open the {self.name}. Check that it is on and on this network, and the "
            "URL's path, user name and password."
        )


class Camera:
    """Construct it on the main thread: macOS asks for permission there."""

    kind = "camera"

    def __init__(self, device: Device | Stream) -> None:
        self._device = device
        self._newest: Latest[Frame] = Latest()
        self._closing = threading.Event()
        self._reader = threading.Thread(target=self._read, daemon=True)
        log.info("Opening %s...", device.name)
        self._capture = device.open()
        height, width = self._first_image().shape[:2]
        self.description = f"{device.name}: {width}x{height} {device.mode(self._capture)}".rstrip()
        self._reader.start()

    def _first_image(self) -> np.ndarray:
        opened, deadline = self._capture.isOpened(), time.perf_counter() + FIRST_FRAME_S
        while opened and time.perf_counter() < deadline:
            readable, image = self._capture.read()
            if readable:
                return image
            time.sleep(RETRY_S)
        self._capture.release()
        raise UserError(self._device.why_not(opened))

    def _read(self) -> None:
        start = working_at = time.perf_counter()
        while not self._closing.is_set():
            try:
                readable, image = self._capture.read()
            except cv2.error:  # a torn MJPG frame
                readable = False
            now = time.perf_counter()
            if readable:
                problem = judge_picture(image)
                self._newest.put(Frame(now - start, image, problem=problem, decoded_at=now))
                working_at = now
            elif now - working_at > HICCUP_S:
                self._capture.release()
                self._capture = self._device.open()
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
            else:
                silent_s += HICCUP_S
                yield Frame(t + silent_s, problem=f"{NO_PICTURE}: {self._device.remedy}")

    def close(self) -> None:
        self._closing.set()
        self._reader.join(self._device.closing_s)
