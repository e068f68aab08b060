"""Append to a demonstrations file so that a crash, a full disk or a rival collector loses nothing.

Each frame goes to a journal at once, and stays there until the .npz has been replaced.
"""

import logging
import secrets
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from rig.files import MAX_UNPACKED_BYTES, HeldOpen, check_output
from rig.helpers import Calibration, UserError
from rig.records import demos
from rig.records.journal import Journal
from rig.records.takes import Take

log = logging.getLogger(__name__)


class Recorder:
    def __init__(self, path: Path, calibration: Calibration, **own: tuple[int, ...]) -> None:
        """`own` names further arrays to record, each with the shape of one row of it."""
        check_output(path, "--out", ".npz")
        self.path = path
        self.run = secrets.randbits(62) + 1
        with ExitStack() as cleanup:
            cleanup.enter_context(demos.locked(path))
            waiting = demos.unsaved(path)
            stored = demos.load(path) if path.exists() or len(waiting.rows) else waiting
            if stored.foreign:
                raise UserError(
                    f"{path} was not recorded by this program, so we cannot add to it. "
                    "Give another --out; training takes several --data files."
                )
            rows = demos.joined(stored.rows[:0], waiting.rows, np.zeros(0, demos.layout(own)))
            self._own = demos.own_columns(rows)
            self._calibrations = stored.calibrations | {self.run: calibration.to_json()}
            self._journal = Journal(path, demos.journal_header(self._calibrations, self._own), rows)
            self._cleanup = cleanup.pop_all()
        self.earlier, self.notes, self._waiting = stored.rows, stored.notes, len(rows)
        self._has_changed = len(rows) > 0
        self._most_rows = int(0.99 * MAX_UNPACKED_BYTES / rows.itemsize)
        self._episode = int(self.earlier["episode"].max(initial=-1))

    def __enter__(self) -> "Recorder":
        return self

    def __exit__(self, *_: object) -> None:
        with self._cleanup:
            self._journal.close()
            safe = (
                f"The {len(self._journal)} new frames are safe in {self._journal.path.name}, "
                "where training and the next recording will find them."
            )
            try:
                if self._has_changed:
                    demos.save(self.path, demos.Demos(self.rows(), self._calibrations))
            except HeldOpen as held:
                held.spare.unlink()
                log.info("%s is open in another program, such as a notebook. %s", self.path, safe)
            except UserError as error:
                raise UserError(f"{error} {safe}") from error
            else:
                with suppress(OSError):  # if it stays, its rows are still counted only once
                    self._journal.path.unlink()

    def __len__(self) -> int:
        """Rows recorded in this run."""
        return len(self._journal) - self._waiting

    def rows(self) -> np.ndarray:
        """The earlier rows, then this run's."""
        return demos.joined(self.earlier, self._journal.rows()[self._waiting :])

    def start_episode(self) -> None:
        self._episode += 1

    def add(
        self, obs: np.ndarray, action: np.ndarray, t: float, side: str = "", **own: ArrayLike | None
    ) -> None:
        """A row of mirroring. Any of `own` that is None or left out is stored as NaN."""
        self._add(own, obs, action, t, side, "", False, False)

    def add_take(self, take: Take) -> None:
        """A correction, or a taught pose, as an episode of its own."""
        self.start_episode()
        for row in take.rows[["obs", "actions", "t", "side", "pose", "replaces", "corrected"]]:
            self._add({}, *row)

    def _add(
        self,
        own: dict[str, ArrayLike | None],
        obs: np.ndarray,
        action: np.ndarray,
        t: float,
        side: str,
        pose: str,
        replaces: bool,
        corrected: ArrayLike,
    ) -> None:
        if len(self.earlier) + len(self) >= self._most_rows:
            raise UserError(f"{self.path} is full. Go on with another --out.")
        values = [np.asarray(own.pop(name, None), float) for name in self._own]
        if own:
            raise UserError(f"Give the Recorder the shape of `{min(own)}`, as {min(own)}=(...).")
        self._has_changed = True
        columns = (obs, action, self._episode, t, np.any(corrected), self.run, time.time())
        self._journal.add(*columns, replaces, pose, side, corrected, *values)

    def undo(self, count: int = 0) -> None:
        """Take back up to `count` rows of this run. A correction goes whole, and alone."""
        rows = self._journal.rows()[self._waiting :]
        kept = max(len(rows) - count, 0)
        if len(rows) and rows["taught"][-1]:
            kept = int((rows["episode"] != rows["episode"][-1]).sum())
        elif rows["taught"].any():
            kept = max(kept, np.flatnonzero(rows["taught"])[-1] + 1)
        self._journal.keep(self._waiting + kept)

    def discard(self) -> None:
        """Take back all of this run."""
        self._journal.keep(self._waiting)
