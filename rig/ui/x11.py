"""What OpenCV's Qt cannot tell us about an X screen: is it there, and is our window still on it."""

import ctypes
import os
from ctypes import POINTER, byref, c_char_p, c_int, c_uint, c_ulong, c_void_p
from pathlib import Path

import cv2

# Xlib's own handler ends the process when it is asked about a window that has gone.
_IGNORE_ERRORS = ctypes.CFUNCTYPE(c_int, c_void_p, c_void_p)(lambda *_: 0)


class NoScreen(Exception):
    """Why no window can be opened."""


class Screen:
    """Make it before Qt starts, which aborts if it finds no screen."""

    def __init__(self) -> None:
        if not os.environ.get("DISPLAY"):
            raise NoScreen("no display")
        try:
            for plugin in Path(cv2.__file__).parent.glob("qt/plugins/platforms/libqxcb.so"):
                ctypes.CDLL(str(plugin))
            self._x = ctypes.CDLL("libX11.so.6")
        except OSError as error:
            raise NoScreen(str(error)) from error
        self._x.XOpenDisplay.restype, self._x.XDefaultRootWindow.restype = c_void_p, c_ulong
        self._display = c_void_p(self._x.XOpenDisplay(None))
        if not self._display:
            raise NoScreen(f"display {os.environ['DISPLAY']} does not answer")
        os.environ["QT_QPA_PLATFORM"] = "xcb"  # the only one that OpenCV's Qt is built with
        self.width: int = self._x.XDisplayWidth(self._display, 0)
        self.height: int = self._x.XDisplayHeight(self._display, 0)

    def find_window(self, title: str) -> int | None:
        self._x.XSetErrorHandler(_IGNORE_ERRORS)
        waiting = [self._x.XDefaultRootWindow(self._display)]
        for window in waiting:
            name = c_char_p()
            self._x.XFetchName(self._display, c_ulong(window), byref(name))
            found = name.value == title.encode()
            self._x.XFree(name)
            if found:
                return int(window)
            waiting += self._children(window) or []
        return None

    def has_window(self, window: int) -> bool:
        return self._children(window) is not None

    def _children(self, window: int) -> list[int] | None:
        """None if there is no such window."""
        root, parent, children, count = c_ulong(), c_ulong(), POINTER(c_ulong)(), c_uint()
        results = map(byref, (root, parent, children, count))
        if not self._x.XQueryTree(self._display, c_ulong(window), *results):
            return None
        found = list(children[: count.value])
        self._x.XFree(children)
        return found
