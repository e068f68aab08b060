"""A helper process with a message channel of its own: for the driver, and for the window.

The child runs `main(inbox, tell)` of a module. It is started afresh on every system, and never
forked. Whatever it prints goes to standard error, never into the channel.
"""

import importlib
import os
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

Inbox = Iterator[Any]
Tell = Callable[..., None]
CHANNEL_OPENS = b"aero-teleop channel\n"  # a start-up hook may have printed before this
STOP_SIGNALS = [s for s in signal.Signals if s.name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK")]


class Child:
    def __init__(self, module: str) -> None:
        folders = [str(Path(__file__).resolve().parent.parent), os.environ.get("PYTHONPATH")]
        search_path = os.pathsep.join(filter(None, folders))
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, module],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | {"PYTHONPATH": search_path, "OPENBLAS_NUM_THREADS": "1"},
            # Out of reach of whatever stops or kills the terminal's processes together.
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )
        assert self._process.stdin and self._process.stdout
        self._input, self._channel = self._process.stdin, self._process.stdout

    def send(self, message: object) -> None:
        """A child that has ended is not an error here: `messages` ends, which reports it."""
        with suppress(ValueError):  # closed
            _write(self._input.fileno(), message)

    def messages(self) -> Iterator[dict[str, Any]]:
        """Until the child ends."""
        with self._channel as pipe:
            if any(line.endswith(CHANNEL_OPENS) for line in pipe):
                yield from _read(pipe)

    def kill(self) -> None:
        self._process.kill()

    def wait(self) -> None:
        self._process.wait()
        self._input.close()


def _write(pipe: int, message: object) -> None:
    """Unbuffered, so that a signal handler may send too."""
    rest = memoryview(pickle.dumps(message))
    with suppress(OSError):
        while rest:
            rest = rest[os.write(pipe, rest) :]


def _read(pipe: IO[bytes]) -> Inbox:
    with suppress(EOFError, pickle.UnpicklingError):  # the other end has gone, maybe mid-message
        while True:
            yield pickle.load(pipe)


def _run(module: str) -> None:
    channel, lock = os.dup(1), threading.Lock()
    os.dup2(2, 1)
    os.write(channel, CHANNEL_OPENS)

    def tell(**message: Any) -> None:
        with lock:
            _write(channel, message)

    # On Windows, a library that looks at standard input as it loads would wait for our reader.
    inbox = os.fdopen(os.dup(0), "rb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    importlib.import_module(module).main(_read(inbox), tell)


if __name__ == "__main__":
    _run(sys.argv[1])
