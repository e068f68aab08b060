"""Append to a demonstrations file so that a crash, a full disk or a rival collector loses nothing.

Each frame goes to a journal at once, and the .npz is replaced at the end.
"""

import secrets
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from rig.files import MAX_UNPACKED_BYTES, check_output
from rig.helpers import Calibration, UserError
from rig.records import demos
from rig.records.journal import Journal


class Recorder:
    def __init__(self, path: Path, calibration: Calibration, **own: tuple[int, ...]) -> None:
        """`own` names further arrays to record, each with the shape of one row of it."""
        check_output(path, "--out", ".npz")
        self.path = path
        self._own, layout = list(own), demos.layout(own)
        self._has_changed = False
        self._run = secrets.randbits(62) + 1
        with ExitStack() as cleanup:
            cleanup.enter_context(demos.locked(path))
            stored = self._recover()
            row = demos.joined(stored.rows[:0], np.zeros(0, layout))
            self._journal = Journal(path, demos.journal_header(calibration, own), layout, "wb")
            self._cleanup = cleanup.pop_all()
        self.earlier, self.notes = stored.rows, stored.notes
        self._most_rows = int(0.99 * MAX_UNPACKED_BYTES / row.itemsize)
        self._calibrations = stored.calibrations | {self._run: calibration.to_json()}
        self._episode = int(self.earlier["episode"].max(initial=-1))

    def _recover(self) -> demos.Demos:
        """What the file holds, once any unfinished recording has been saved into it."""
        unfinished = demos.has_unfinished_recording(self.path)
        if not (unfinished or self.path.exists()):
            return demos.Demos(np.zeros(0, demos.ROW))
        stored = demos.load(self.path)
        if stored.foreign:
            raise UserError(
                f"{self.path} was not recorded by this program, so we cannot add to it. "
                "Give another --out; training takes several --data files."
            )
        if unfinished:
            demos.save(self.path, stored)
        return stored

    def __enter__(self) -> "Recorder":
        return self

    def __exit__(self, *_: object) -> None:
        with self._cleanup:
            self._journal.close()
            try:
                if self._has_changed:
                    demos.save(self.path, demos.Demos(self.rows(), self._calibrations))
            except UserError as error:
                raise UserError(
                    f"{error} The {len(self)} new frames are safe in {self._journal.path.name}, "
                    "where training and the next recording will find them."
                ) from error
            self._journal.path.unlink(missing_ok=True)

    def __len__(self) -> int:
        """Rows recorded in this run."""
        return len(self._journal)

    def rows(self) -> np.ndarray:
        """The earlier rows, then this run's."""
        return demos.joined(self.earlier, self._journal.rows())

    def start_episode(self) -> None:
        self._episode += 1

    def add(
        self,
        obs: np.ndarray,
        action: np.ndarray,
        t: float,
        pose: str | None = None,
        replaces: bool = False,
        **own: ArrayLike | None,
    ) -> None:
        """`pose` is the name of a taught pose; None if the action is the expert's. Any of `own`
        that is None or left out is stored as NaN."""
        if len(self.earlier) + len(self) >= self._most_rows:
            raise UserError(f"{self.path} is full. Go on with another --out.")
        is_taught, date = pose is not None, time.time()
        columns = (obs, action, self._episode, t, is_taught, self._run, date, replaces, pose or "")
        values = [np.asarray(own.pop(name, None), float) for name in self._own]
        if own:
            raise UserError(f"Give the Recorder the shape of `{min(own)}`, as {min(own)}=(...).")
        self._has_changed = True
        self._journal.add(*columns, *values)

    def undo(self, count: int) -> None:
        """Take back up to `count` rows of this run."""
        self._journal.keep(max(len(self) - count, 0))
