"""Native libraries: why one does not load, the settings that it reads, and its chatter."""

import ctypes
import os
import re
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

from rig.helpers import UserError

NOISE = re.compile(r"INFO: |[IW]\d{4} |WARNING: All log messages before|error: XDG_RUNTIME_DIR")
REINSTALL = "Install it again, as the README says."
TOO_OLD = (
    "This system is too old for it. Use Raspberry Pi OS Bookworm or later (64-bit), Debian 12, "
    "Ubuntu 22.04, or another with glibc 2.34."
)
SYSTEM_LIBRARIES = {
    "linux": "On Debian, Ubuntu or Raspberry Pi OS, run: sudo apt install libgl1 libglib2.0-0",
    "darwin": "It needs macOS 13 or later, and a Python built for Apple silicon.",
    "win32": "Install Microsoft's Visual C++ Redistributable (x64); on an N edition of Windows, "
    "its Media Feature Pack too.",
}


@contextmanager
def loading(library: str) -> Iterator[None]:
    """Put it round an import: a failure then says what to do on this system."""
    try:
        yield
    except (ImportError, OSError) as error:
        remedy = TOO_OLD if "GLIBC" in str(error) else SYSTEM_LIBRARIES.get(sys.platform, REINSTALL)
        remedy = REINSTALL if isinstance(error, ModuleNotFoundError) else remedy
        reason = str(error).strip().partition("\n")[0]
        raise UserError(f"{library} cannot be loaded ({reason}). {remedy}") from error


def set_variable(name: str, value: str) -> None:
    """In the environment; to nothing, with an empty value."""
    os.environ[name] = value
    if not value:
        del os.environ[name]
    if sys.platform == "win32":  # OpenCV's FFmpeg has the old C runtime, which keeps its own copy
        ctypes.cdll.msvcrt._wputenv(f"{name}={value}")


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
