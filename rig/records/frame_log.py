"""The per-frame log of --log: what was seen, what was asked for, and what the robot did.

Each row goes to a journal at once. If the stage dies, a helper process turns the journal into the
log; if the computer does, whatever next opens the log does.
"""

import logging
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import numpy as np

from rig import files
from rig.child import Child
from rig.hand.state import Status
from rig.helpers import UserError, config, poses
from rig.records import log_picture
from rig.records.journal import Journal
from rig.sample import Sample
from rig.vision.landmark_file import VERSION, has_two_hands

SEEN = [
    ("world", "<f4", (21, 3)),
    ("t", "<f8"),
    ("side", "<U5"),
    ("still", "?"),
    ("followed", "?"),
    ("target", "<f4", (config.N_CHANNELS,)),
    ("smoothed", "<f4", (config.N_CHANNELS,)),
    ("latency", "<f4"),
    ("wrist", "<f4", (4, 4)),
]
READINGS = ("sent", "joints", "currents", "temperatures")
ROBOT = [*((name, "<f4", (config.N_JOINTS,)) for name in ("wanted", *READINGS)), ("state", "<U9")]
ROW = np.dtype(SEEN + ROBOT)
NO_ROBOT = (*[np.nan] * 5, "")
JOURNAL_MAGIC = f"aero-teleop log {VERSION:03d}\n".encode()
MAX_ROWS = int(0.99 * files.MAX_UNPACKED_BYTES / ROW.itemsize)

log = logging.getLogger(__name__)


class FrameLog:
    def __init__(self, path: Path) -> None:
        files.check_output(path, "--log", ".npz")
        if path.exists() and path.stat().st_size:
            with files.open_archive(path, "log", "Give --log another name.") as archive:
                if "latency.npy" not in archive.namelist():
                    raise UserError(f"{path} is not a log. Give --log another name.")
        recover(path)
        self.path = path
        with ExitStack() as cleanup:
            busy = f"Another stage is writing {path}. Give --log another name."
            cleanup.enter_context(files.locked(path, busy))
            if files.journal_of(path).exists():
                raise UserError(f"{path} has a journal that is not a log's. Give another --log.")
            self._journal = Journal(path, JOURNAL_MAGIC, np.zeros(0, ROW))
            self._rescuer = Child("rig.records.log_rescue")
            self._rescuer.send(path.resolve())
            self._cleanup = cleanup.pop_all()

    def add(self, sample: Sample, robot: Status | None = None) -> None:
        """A failure ends the log and nothing else. `save` reports it."""
        if len(self._journal) >= MAX_ROWS:
            return
        world, wrist = (
            np.nan if value is None else value for value in (sample.world, sample.wrist)
        )
        seen = (world, sample.t, sample.side, sample.still, sample.followed)
        commands = (sample.target, sample.channels, sample.latency, wrist)
        done: tuple[Any, ...] = NO_ROBOT
        if robot:
            wanted = poses.to_joints(sample.channels, poses.FULL_RANGE)
            readings = (getattr(robot, name) for name in READINGS)
            done = (wanted if sample.followed else np.nan, *readings, robot.state)
        with suppress(UserError):  # the disk is full. Saving may yet work, and will say if not
            self._journal.add(*seen, *commands, *done)

    def save(self) -> None:
        self._journal.close()
        self._cleanup.callback(self._rescuer.wait)
        self._cleanup.callback(self._rescuer.kill)
        with self._cleanup:
            _save(self.path, self._journal.rows())
        if len(self._journal) >= MAX_ROWS:
            raise UserError(f"{self.path} was full at {MAX_ROWS} rows, and stops there.")

    def discard(self) -> None:
        self._journal.keep(0)
        self.save()


def _save(path: Path, rows: np.ndarray) -> None:
    has_robot = (rows["state"] != "").any()
    if len(rows):
        names = (ROW.names or ())[: None if has_robot else len(SEEN)]
        files.write_npz(path, VERSION, {name: rows[name] for name in names}, keep_old=True)
    files.journal_of(path).unlink(missing_ok=True)
    if has_robot:
        log_picture.save(path.with_suffix(".png"), rows)


def recover(path: Path) -> None:
    """If a stage died while it wrote this log, finish it."""
    journal = files.journal_of(path)
    if not journal.is_file():
        return
    with journal.open("rb") as file:
        if not JOURNAL_MAGIC.startswith(file.read(len(JOURNAL_MAGIC))):
            return
    with files.locked(path, f"Another stage is writing {path}. Let it finish first.", patience_s=5):
        if journal.exists():
            content = journal.read_bytes()[len(JOURNAL_MAGIC) :]
            rows = np.frombuffer(content, ROW, len(content) // ROW.itemsize)
            rows = rows[np.isin(rows["side"], config.SIDES)]  # a power cut can leave zeros
            _save(path, rows[: len(rows) - _has_half_a_frame(rows)])
            log.info("Recovered %d rows of %s from its journal.", len(rows), path)


def _has_half_a_frame(rows: np.ndarray) -> bool:
    return len(rows) % 2 == 1 and len(rows) > 1 and has_two_hands(rows["t"][:-1], rows["side"][:-1])
