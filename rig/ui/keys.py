"""Keys from the terminal, read by a thread so that they work whatever else is going on.

A key is one character. Arrows, function keys and the like come as SPECIAL, never as a letter.
"""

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
ENTER = "\n"
SPECIAL = ""
# A POSIX terminal sends a special key as Escape and then: [[ and a letter (Linux's console);
# [ or O, numbers and a last character; or, with Alt held, the key itself.
SEQUENCE = re.compile(r"\x1b(?:\x1b?(?:\[\[[A-E]|[\[O][0-?]*[!-~])|[!-~])|(.)", re.DOTALL)
UNFINISHED = re.compile(r"\x1b(?:\[\[|[\[O][0-?]*)?\Z")
WINDOWS_PREFIXES = ("\x00", "\xe0")  # a special key is one of these, and then its scan code


def posix_keys(text: str) -> list[str]:
    return [match[1] or SPECIAL for match in SEQUENCE.finditer(text)]


def windows_key(previous: str, character: str) -> str:
    # \xe0 is also the letter à, after which SPACE must still work. None of its scan codes is one.
    is_scan_code = previous in WINDOWS_PREFIXES and previous + character != "\xe0 "
    return SPECIAL if is_scan_code or character in WINDOWS_PREFIXES else character


if sys.platform == "win32":
    import ctypes
    import msvcrt

    def has_terminal() -> bool:
        """`isatty` is also true of NUL, but only a console has input to peek at."""
        if not (sys.stdin and sys.stdin.isatty()):
            return False
        console = ctypes.c_void_p(msvcrt.get_osfhandle(sys.stdin.fileno()))
        event, count = ctypes.create_string_buffer(32), ctypes.byref(ctypes.c_ulong())
        return bool(ctypes.windll.kernel32.PeekConsoleInputW(console, event, 1, count))

    class _Terminal:
        _previous = ""

        def read(self) -> list[str]:
            if not (has_terminal() and msvcrt.kbhit()):
                time.sleep(POLL_S / 5)
                return []
            character = msvcrt.getwch()
            key, self._previous = windows_key(self._previous, character), character
            return [key]

        def restore(self) -> None:
            """Nothing was changed."""

else:
    import termios
    import tty

    def has_terminal() -> bool:
        """Is there one, and may we use it? A background job that touches it is stopped."""
        if not (sys.stdin and sys.stdin.isatty()):
            return False
        with suppress(OSError):
            return os.tcgetpgrp(sys.stdin.fileno()) == os.getpgrp()
        return True

    class _Terminal:
        _before: list | None = None

        def read(self) -> list[str]:
            if not has_terminal():
                time.sleep(POLL_S)
                return []
            # Checked every time: after Ctrl-Z, the shell hands the terminal back in line mode.
            with suppress(termios.error):  # the terminal has been closed
                if (mode := termios.tcgetattr(sys.stdin))[tty.LFLAG] & termios.ICANON:
                    self._before = self._before or mode
                    tty.setcbreak(sys.stdin, termios.TCSANOW)
            text = self._read_text()
            while UNFINISHED.search(text) and (rest := self._read_text()):
                text += rest
            return posix_keys(text)

        def restore(self) -> None:
            if self._before and has_terminal():
                with suppress(termios.error):
                    termios.tcsetattr(sys.stdin, termios.TCSANOW, self._before)

        def _read_text(self) -> str:
            if not (select.select([sys.stdin], [], [], POLL_S)[0] and has_terminal()):
                return ""
            if typed := os.read(sys.stdin.fileno(), 1024):
                return typed.decode(errors="ignore")
            raise EOFError


@contextmanager
def terminal_keys(on_key: Callable[[str], None]) -> Iterator[None]:
    if not (sys.stdin and sys.stdin.isatty()):
        yield
        return
    done, terminal = threading.Event(), _Terminal()

    def listen() -> None:
        with suppress(OSError, EOFError):
            while not done.is_set():
                for key in terminal.read():
                    on_key(key)

    listener = threading.Thread(target=listen, daemon=True)
    listener.start()
    try:
        yield
    finally:
        done.set()
        listener.join()
        terminal.restore()
