"""Keys from the terminal, read by a thread so that they work whatever the window is doing."""

import os
import re
import select
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

POLL_S = 0.05
ESCAPE = "\x1b"
ARROWS_AND_SUCH = r"\x1b[\[O][0-9;]*."  # they begin with the code of Escape


def has_terminal() -> bool:
    if not (sys.stdin and sys.stdin.isatty()):
        return False
    with suppress(
        OSError, AttributeError
    ):  # a background job is stopped if it touches the terminal
        return os.tcgetpgrp(sys.stdin.fileno()) == os.getpgrp()
    return True


if sys.platform == "win32":
    import msvcrt

    @contextmanager
    def _key_by_key() -> Iterator[None]:
        yield

    def _read() -> str:
        if msvcrt.kbhit():
            return msvcrt.getwch()
        time.sleep(POLL_S / 5)
        return ""

else:
    import termios
    import tty

    @contextmanager
    def _key_by_key() -> Iterator[None]:
        before = termios.tcgetattr(sys.stdin)
        tty.setcbreak(sys.stdin)
        try:
            yield
        finally:
            with suppress(termios.error):  # the terminal has been closed
                termios.tcsetattr(sys.stdin, termios.TCSANOW, before)

    def _read() -> str:
        if not select.select([sys.stdin], [], [], POLL_S)[0]:
            return ""
        if typed := os.read(sys.stdin.fileno(), 64):
            return re.sub(ARROWS_AND_SUCH, "", typed.decode(errors="ignore"))
        raise EOFError


@contextmanager
def terminal_keys(on_key: Callable[[str], None]) -> Iterator[None]:
    if not has_terminal():
        yield
        return
    done = threading.Event()

    def listen() -> None:
        with suppress(OSError, EOFError):
            while not done.is_set():
                for key in _read():
                    on_key(key)

    with _key_by_key():
        listener = threading.Thread(target=listen, daemon=True)
        listener.start()
        try:
            yield
        finally:
            done.set()
            listener.join()
