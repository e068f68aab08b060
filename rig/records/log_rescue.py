"""A helper process that finishes a log if its stage dies. Until then it loads nothing.

Logs are read with plain NumPy, which would not look for a journal.
"""

from contextlib import suppress

from rig.child import Inbox, Tell


def main(inbox: Inbox, _: Tell) -> None:
    (path,) = inbox  # which ends when the stage dies
    from rig.helpers import UserError
    from rig.records.frame_log import recover

    with suppress(UserError):
        recover(path)
