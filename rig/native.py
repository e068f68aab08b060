"""Keep the native libraries' chatter out of the terminal, and let their real errors through."""

import os
import re
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

NOISE = re.compile(r"INFO: |[IW]\d{4} |WARNING: All log messages before|error: XDG_RUNTIME_DIR")


@contextmanager
def without_noise() -> Iterator[None]:
    """Hold back what is written to stderr meanwhile, then pass on all but the known chatter."""
    with tempfile.TemporaryFile("w+", errors="replace") as held:
        terminal = os.dup(2)
        os.dup2(held.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(terminal, 2)
            os.close(terminal)
            held.seek(0)
            sys.stderr.writelines(line for line in held if not NOISE.match(line))
