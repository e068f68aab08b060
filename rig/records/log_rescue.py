"""A helper process that finishes a log if its stage dies. Until then it loads nothing.

Logs are read with plain NumPy, which would not look for a journal.
"""

import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from rig.child import Tell


def main(settings: dict[str, Any], _: Tell) -> None:
    sys.stdin.buffer.read()  # it closes when the stage dies
    from rig.helpers import UserError
    from rig.records.frame_log import recover

    with suppress(UserError):
        recover(Path(settings["path"]))
