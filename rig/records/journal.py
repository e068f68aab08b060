"""A file of rows that outlasts a crash. Whoever next opens the file beside it reads them back."""

import os
import threading
from contextlib import suppress
from pathlib import Path

from rig.files import cannot_write, journal_of

SYNC_S = 0.4


class Journal:
    def __init__(self, beside: Path, header: bytes, mode: str) -> None:
        self.path, self._start = journal_of(beside), len(header)
        self._failure: OSError | None = None
        self._closing = threading.Event()
        try:
            self._file = open(self.path, mode, buffering=0)  # noqa: SIM115
        except OSError as error:
            raise cannot_write(self.path, error) from error
        self.append(header)
        self._syncer = threading.Thread(target=self._keep_syncing, daemon=True)
        self._syncer.start()

    def append(self, content: bytes) -> None:
        """After one failure it takes no more, as a row would follow half of another."""
        try:
            while content and not self._failure:
                content = content[self._file.write(content) :]
        except OSError as error:
            self._failure = error
        if self._failure:
            raise cannot_write(self.path, self._failure) from self._failure

    def truncate(self, size: int) -> None:
        """To this many bytes of rows."""
        self._file.seek(self._start + size)
        self._file.truncate()

    def close(self) -> None:
        self._closing.set()
        self._syncer.join()
        with suppress(OSError):
            self._file.close()

    def _keep_syncing(self) -> None:
        try:
            while not self._closing.wait(SYNC_S):
                os.fsync(self._file.fileno())
        except OSError as error:
            self._failure = error
