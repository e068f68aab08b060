"""How a stage starts, prints and fails."""

import functools
import logging
import os
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TextIO

from rig.helpers import UserError
from rig.vision import address

INTERRUPTED = 130


class _LossyStream:
    """Drops text that cannot be written: a closed pipe must not stop a stage before it saves."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        self._try(self._stream.write, text)
        return len(text)

    def flush(self) -> None:
        self._try(self._stream.flush)

    def _try(self, action: Callable[..., object], *arguments: str) -> None:
        try:
            action(*arguments)
        except OSError:
            with suppress(OSError), open(os.devnull, "wb") as nowhere:
                os.dup2(nowhere.fileno(), self._stream.fileno())


def entry_point(main: Callable[[], None]) -> Callable[[], None]:
    """A user's mistake ends with one message and no traceback."""

    @functools.wraps(main)
    def run() -> None:
        signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that drafts are cleared away
        if hasattr(sys.stdout, "reconfigure"):
            sys.stdout.reconfigure(errors="backslashreplace")
        sys.stdout, sys.stderr = _LossyStream(sys.stdout), _LossyStream(sys.stderr)
        # The code in rig/ prints nothing by itself, so that other programs can use it.
        progress = logging.getLogger("rig")
        progress.handlers, progress.propagate = [logging.StreamHandler(sys.stdout)], False
        progress.setLevel(logging.INFO)
        try:
            main()
        except UserError as error:
            sys.exit(f"Error: {address.scrubbed(str(error), sys.argv[1:])}")
        except PermissionError as error:
            sys.exit(f"Error: no permission for {error.filename}. Change it, or use another file.")
        except KeyboardInterrupt:
            print("Interrupted.", file=sys.stderr)
            sys.exit(INTERRUPTED)

    return run
