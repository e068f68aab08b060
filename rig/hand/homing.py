"""Remember that a hand started without 6 V, and so was never homed.

The hand shows this only until 6 V is switched on, which usually happens between two of our runs.
"""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

from rig.hand.ports import Unit
from rig.hand.profiles import settings_folder


class HomingRecord:
    """One empty file for each unit that needs homing."""

    def __init__(self, unit: Unit) -> None:
        self._unit = unit
        self._needed = self._path().exists()

    def _path(self) -> Path:
        # Plugging USB in again homes the hand, and gives the port's device file a new time. A
        # Windows port is no file, so there the record stands until we see the hand being homed.
        plugged_in_at = 0
        if os.name == "posix":
            with suppress(OSError):
                plugged_in_at = os.stat(self._unit.port).st_ctime_ns
        name = hashlib.sha256(ascii((self._unit.key, plugged_in_at)).encode()).hexdigest()[:16]
        return settings_folder() / "not-homed" / name

    @property
    def needed(self) -> bool:
        return self._needed

    @needed.setter
    def needed(self, needed: bool) -> None:
        self._needed, path = needed, self._path()
        with suppress(OSError):  # the message has told the operator, whether or not this is kept
            if needed:
                path.parent.mkdir(parents=True, exist_ok=True)
                path.touch()
            else:
                path.unlink()
