"""The window on screen, and whether there can be one."""

import ctypes
import os
import sys
from pathlib import Path

import cv2
import numpy as np

from rig.native_log import without_noise
from rig.ui.keys import ESCAPE
from rig.ui.view import HEIGHT, WIDTH

NAME = "aero-teleop"
DEFAULT_SCALE, LARGEST_SCALE = 1.5, 3.0
TITLE_BAR_PX = 32


class NoScreen(Exception):
    """Why no window can be opened."""


def fitting_scale() -> float:
    """Asks X before Qt does: Qt aborts the whole process if it finds no screen."""
    if sys.platform != "linux":
        return DEFAULT_SCALE
    if not os.environ.get("DISPLAY"):
        raise NoScreen("no display")
    try:
        for plugin in Path(cv2.__file__).parent.glob("qt/plugins/platforms/libqxcb.so"):
            ctypes.CDLL(str(plugin))
        x11 = ctypes.CDLL("libX11.so.6")
    except OSError as error:
        raise NoScreen(str(error)) from error
    x11.XOpenDisplay.restype = ctypes.c_void_p
    # Left open: an X server may reset when its last client leaves, just as Qt connects.
    display = ctypes.c_void_p(x11.XOpenDisplay(None))
    if not display:
        raise NoScreen(f"display {os.environ['DISPLAY']} does not answer")
    os.environ["QT_QPA_PLATFORM"] = "xcb"  # the only one that OpenCV's Qt is built with
    width, height = x11.XDisplayWidth(display, 0), x11.XDisplayHeight(display, 0)
    return float(min(DEFAULT_SCALE, width / WIDTH, (height - TITLE_BAR_PX) / HEIGHT))


class Window:
    def __init__(self) -> None:
        self._scale = fitting_scale()
        size = round(WIDTH * self._scale), round(HEIGHT * self._scale)
        with without_noise():
            cv2.namedWindow(NAME, cv2.WINDOW_NORMAL | cv2.WINDOW_GUI_NORMAL)
            cv2.resizeWindow(NAME, *size)
            cv2.imshow(NAME, np.zeros((*size[::-1], 3), np.uint8))
            cv2.waitKey(1)

    def scale(self) -> float:
        """Follows the window's size, so that text stays sharp."""
        if self._is_open():
            _, _, width, height = cv2.getWindowImageRect(NAME)
            fitting = min(width / WIDTH, height / HEIGHT, LARGEST_SCALE)
            if abs(fitting - self._scale) > 0.02 and fitting > 0.5:
                self._scale = fitting
        return self._scale

    def show(self, picture: np.ndarray) -> None:
        if self._is_open():  # imshow would bring a closed window back
            cv2.imshow(NAME, picture)

    def poll_key(self) -> str:
        code = cv2.waitKey(1)
        if not self._is_open():
            return ESCAPE  # closing the window means the same
        return chr(code) if 0 < code < 128 else ""

    def close(self) -> None:
        cv2.destroyAllWindows()

    def _is_open(self) -> bool:
        try:
            return cv2.getWindowProperty(NAME, cv2.WND_PROP_VISIBLE) >= 1
        except cv2.error:
            return False
