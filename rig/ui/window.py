"""The window on screen. It runs in a process of its own, because X ends a process whose
screen goes away, and the stage must live to save its files."""

import logging
import math
import threading
import time
from collections.abc import Callable
from functools import cached_property

import numpy as np

from rig.child import Child
from rig.helpers import UserError, config
from rig.latest import Latest

WIDTH, HEIGHT = 640, 448  # of the layout, which is drawn at any scale
DEFAULT_SCALE = 1.5

log = logging.getLogger(__name__)


class Window:
    """It appears with the first picture."""

    def __init__(self) -> None:
        self.scale = DEFAULT_SCALE  # follows the window's size, so that text stays sharp
        self._child = Child("rig.ui.window_process")
        self._messages = self._child.messages()
        self._pictures: Latest[tuple[bytes, tuple[int, ...]]] = Latest()
        self._alive_at = -math.inf
        self._threads: list[threading.Thread] = []
        self._closing = False

    @cached_property
    def has_screen(self) -> bool:
        """Waits for the window's process. Ask before `listen`."""
        answer = next(self._messages, {"no_screen": "its process did not start"})
        if "no_screen" in answer:
            log.info("Carrying on without a window (%s).", answer["no_screen"])
            return False
        self.scale = float(answer["scale"])
        return True

    def listen(self, on_key: Callable[[str], None], on_lost: Callable[[UserError], None]) -> None:
        def receive() -> None:
            for message in self._messages:
                self.scale, self._alive_at = message["scale"], time.perf_counter()
                on_key(message["key"])
            on_lost(UserError("The window was lost: its screen went away, or it was killed."))

        self._threads = [threading.Thread(target=job, daemon=True) for job in (receive, self._send)]
        for thread in self._threads:
            thread.start()

    def takes_keys(self) -> bool:
        return time.perf_counter() - self._alive_at < config.FROZEN_WINDOW_S

    def show(self, picture: np.ndarray) -> None:
        """Never waits: a window that falls behind skips pictures."""
        self._pictures.put((picture.tobytes(), picture.shape[1::-1]))

    def close(self) -> None:
        self._closing = True
        self._child.kill()
        self._pictures.put((b"", (0, 0)))
        for thread in self._threads:
            thread.join()
        self._child.wait()

    def _send(self) -> None:
        while not self._closing:
            self._child.send(self._pictures.take())
