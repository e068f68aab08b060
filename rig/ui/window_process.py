"""Shows the pictures that arrive on standard input, and reports keys, until that input ends."""

import os
import sys
import threading
import time
from typing import Any

import cv2
import numpy as np

from rig.child import Tell
from rig.latest import Latest
from rig.ui.keys import ENTER, ESCAPE
from rig.ui.window import DEFAULT_SCALE, HEIGHT, PICTURE_HEADER, WIDTH
from rig.ui.x11 import NoScreen, Screen
from rig.vision.native_log import without_noise

TITLE = "aero-teleop"
NAME = f"{TITLE} {os.getpid()}"  # until we have found our own among the screen's windows
SCALES = (0.5, 3.0)
TITLE_BAR_PX = 32
KEYPAD_ENTER = 0xFF8D
POLL_S = 0.01
HEARTBEAT_S = 0.1


def key_of(code: int) -> str:
    """From cv2.waitKeyEx. Plain waitKey keeps only the last byte, which makes Down a T."""
    code &= 0xFFFF  # above that are modifiers on Linux, and the special keys on Windows
    if code == KEYPAD_ENTER:
        return ENTER
    return chr(code) if 0 < code < 128 else ""


def is_open() -> bool:
    try:
        visible = cv2.getWindowProperty(NAME, cv2.WND_PROP_VISIBLE)
    except cv2.error:
        return False
    # On macOS the window has no button to close it, and "not visible" means minimised.
    return visible >= (0 if sys.platform == "darwin" else 1)


def _receive(pictures: Latest[np.ndarray]) -> None:
    try:
        with open(sys.stdin.fileno(), "rb", closefd=False) as pipe:
            while len(header := pipe.read(PICTURE_HEADER.size)) == PICTURE_HEADER.size:
                picture = np.empty((*PICTURE_HEADER.unpack(header), 3), np.uint8)
                pipe.readinto(picture.data)
                pictures.put(picture)
    finally:
        os._exit(0)


def _open(picture: np.ndarray) -> None:
    with without_noise():
        cv2.namedWindow(NAME, cv2.WINDOW_NORMAL | cv2.WINDOW_GUI_NORMAL)
        cv2.resizeWindow(NAME, *picture.shape[1::-1])
        cv2.imshow(NAME, picture)
        cv2.waitKeyEx(1)


def _fitting_scale(scale: float) -> float:
    _, _, width, height = cv2.getWindowImageRect(NAME)
    fitting = min(width / WIDTH, height / HEIGHT, SCALES[1])
    return fitting if abs(fitting - scale) > 0.02 and fitting > SCALES[0] else scale


def main(_: dict[str, Any], tell: Tell) -> None:
    scale, screen = DEFAULT_SCALE, None
    try:
        if not cv2.currentUIFramework():
            raise NoScreen("this build of OpenCV has no GUI")
        if sys.platform == "linux":
            screen = Screen()
            scale = min(scale, screen.width / WIDTH, (screen.height - TITLE_BAR_PX) / HEIGHT)
    except NoScreen as reason:
        tell(no_screen=str(reason))
        return
    tell(scale=scale)
    pictures: Latest[np.ndarray] = Latest()
    threading.Thread(target=_receive, args=(pictures,), daemon=True).start()
    first = pictures.take()
    assert first is not None
    _open(first)
    native = screen.find_window(NAME) if screen else None
    cv2.setWindowTitle(NAME, TITLE)
    told_at = 0.0
    while True:
        picture = pictures.take(POLL_S)
        if picture is not None:
            cv2.imshow(NAME, picture)
        key = key_of(cv2.waitKeyEx(1))
        if not is_open():
            break
        if key or time.monotonic() - told_at > HEARTBEAT_S:
            if screen and native and not screen.has_window(native):  # Qt does not notice
                break
            scale, told_at = _fitting_scale(scale), time.monotonic()
            tell(key=key, scale=scale)
    tell(key=ESCAPE, scale=scale)  # closing the window means the same
    os._exit(0)  # Python's own exit would wait for the thread that reads
