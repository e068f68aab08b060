"""A file of rows that outlasts a crash. Whoever next opens the file beside it reads them back."""

import os
import threading
from contextlib import suppress
from pathlib import Path

import numpy as np

from rig.files import cannot_write, journal_of, replacing

SYNC_S = 0.4


class Journal:
    def __init__(self, beside: Path, header: bytes, rows: np.ndarray) -> None:
        """It starts with these rows, whose layout the later ones have too."""
        self.path, self._start = journal_of(beside), len(header)
        self._row, self._content = rows.dtype, bytearray(rows.tobytes())
        self._failure: OSError | None = None
        self._closing = threading.Event()
        with replacing(self.path) as file:
            file.write(header + self._content)
        self._file = open(self.path, "ab", buffering=0)  # noqa: SIM115
        self._syncer = threading.Thread(target=self._keep_syncing, daemon=True)
        self._syncer.start()

    def __len__(self) -> int:
        return len(self._content) // self._row.itemsize

    def rows(self) -> np.ndarray:
        """All that were added, even if the disk could not take them."""
        return np.frombuffer(bytes(self._content), self._row)

    def add(self, *values: object) -> None:
        row = np.array(values, self._row).tobytes()
        self._content += row
        self._write(row)

    def keep(self, count: int) -> None:
        """Take back all but the first `count` rows."""
        del self._content[count * self._row.itemsize :]
        self._file.truncate(self._start + len(self._content))

    def close(self) -> None:
        self._closing.set()
        self._syncer.join()
        with suppress(OSError):
            self._file.close()

    def _write(self, content: bytes) -> None:
        """After one failure it takes no more, as a row would follow half of another."""
        try:
            while content and not self._failure:
                content = content[self._file.write(content) :]
        except OSError as error:
            self._failure = error
        if self._failure:
            raise cannot_write(self.path, self._failure) from self._failure

    def _keep_syncing(self) -> None:
        try:
            while not self._closing.wait(SYNC_S):
                os.fsync(self._file.fileno())
        except OSError as error:
            self._failure = error
