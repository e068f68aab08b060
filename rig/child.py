"""A helper process with a message channel of its own: for the driver, and for the window.

The child runs `main(settings, tell)` of a module. It reads its standard input, and `tell` sends a
JSON message back. Whatever the child prints goes to standard error, never into the channel.
"""

import importlib
import json
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

Tell = Callable[..., None]
CHANNEL_OPENS = b"aero-teleop channel\n"  # a start-up hook may have printed before this
STOP_SIGNALS = [
    getattr(signal, name)
    for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK")
    if hasattr(signal, name)
]


class Child:
    def __init__(self, module: str, settings: dict[str, Any]) -> None:
        search_path = [str(Path(__file__).resolve().parent.parent), os.environ.get("PYTHONPATH")]
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, module, json.dumps(settings)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ
            | {
                "PYTHONPATH": os.pathsep.join(filter(None, search_path)),
                "OPENBLAS_NUM_THREADS": "1",
            },
            # Out of reach of whatever stops or kills the terminal's processes together.
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )
        assert self._process.stdin and self._process.stdout
        self._input, self._channel = self._process.stdin, self._process.stdout

    def send(self, data: bytes | memoryview) -> None:
        """A child that has ended is not an error here: `messages` ends, which reports it."""
        view = memoryview(data).cast("B")
        with suppress(OSError, ValueError):
            while view:  # unbuffered, so that a signal handler may send too
                view = view[os.write(self._input.fileno(), view) :]

    def messages(self) -> Iterator[dict[str, Any]]:
        """Until the child ends."""
        with self._channel as lines:
            for line in lines:
                if line.endswith(CHANNEL_OPENS):
                    yield from map(json.loads, lines)

    def kill(self) -> None:
        self._process.kill()

    def wait(self) -> None:
        self._process.wait()
        self._input.close()


def _run(module: str, settings: str) -> None:
    channel, lock = os.dup(1), threading.Lock()
    os.dup2(2, 1)
    os.write(channel, CHANNEL_OPENS)

    def tell(**message: Any) -> None:
        with lock, suppress(OSError):
            os.write(channel, json.dumps(message).encode() + b"\n")

    importlib.import_module(module).main(json.loads(settings), tell)


if __name__ == "__main__":
    _run(*sys.argv[1:])
