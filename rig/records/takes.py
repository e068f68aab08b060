"""The takes of a demonstrations file: each start of a recording, and each correction."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path

import numpy as np

from rig.files import unused_name
from rig.helpers import Calibration, UserError, mapping, poses
from rig.records import demos

Seen = tuple[np.ndarray, float, str]  # a pose of the operator's hand, its time and its side


@dataclass(frozen=True, eq=False)
class Take:
    number: int  # from 1, in the order of its file
    rows: np.ndarray  # of demos.ROW
    file: str = ""  # named only where several files are in play

    @property
    def taught(self) -> bool:
        return bool(self.rows["taught"][0])

    @property
    def channels(self) -> np.ndarray:
        """(7,) bool: those that it corrects."""
        return self.rows["corrected"][0]

    @property
    def is_pose(self) -> bool:
        """A taught pose is a correction of all seven."""
        return bool(self.channels.all())

    @property
    def action(self) -> np.ndarray:
        """(7,) of a correction. Only its `channels` count."""
        return self.rows["actions"][0]

    @property
    def name(self) -> str:
        """Of a correction. If it was given none, it is worked out from the action."""
        joints = np.where(self.channels[poses.CROSSOVER], poses.to_joints(self.action), np.nan)
        return str(self.rows["pose"][0]) or poses.name_of(joints)

    @property
    def fingerprint(self) -> int:
        """It stays the same when the take moves to another number or file."""
        return zlib.crc32(b"".join(self.rows[name].tobytes() for name in ("run", "obs", "actions")))

    def __str__(self) -> str:
        return f"take {self.number} ({self.name})" + f" of {self.file}" * bool(self.file)


def correction(
    seen: Sequence[Seen],
    joints: np.ndarray,
    calibration: Calibration,
    name: str = "",
    replaces: bool = False,
    number: int = 0,
) -> Take:
    """In these frames the robot should be at `joints`, which are NaN where it is to mirror."""
    rows, action = np.zeros(len(seen), demos.ROW), poses.to_channels(joints)
    rows["obs"], rows["t"], rows["side"] = zip(*seen, strict=True)
    rows["taught"], rows["corrected"] = True, ~np.isnan(action)
    rows["actions"] = np.where(rows["corrected"], action, mapping.expert(rows["obs"], calibration))
    rows["pose"], rows["replaces"] = name, replaces
    return Take(number, rows)


def split(rows: np.ndarray, file: str = "") -> list[Take]:
    before, after = rows[:-1], rows[1:]
    is_new = (before["episode"] != after["episode"]) | (before["taught"] != after["taught"])
    is_new |= (after["corrected"] & (before["actions"] != after["actions"])).any(axis=1)
    parts = np.split(rows, np.flatnonzero(is_new) + 1) if len(rows) else []
    return [Take(number, part, file) for number, part in enumerate(parts, 1)]


def table(rows: np.ndarray) -> str:
    lines = [f"{'take':>4}  {'date':16}  {'frames':>6}  pose or correction"]
    for take in split(rows):
        seconds = int(take.rows["date"][0])
        date = f"{datetime.fromtimestamp(seconds):%Y-%m-%d %H:%M}" if seconds else "not stored"
        pose = take.name if take.taught else "(mirroring)"
        lines.append(f"{take.number:4}  {date:16}  {len(take.rows):6}  {pose}")
    return "\n".join(lines)


def remove(path: Path, numbers: set[int]) -> Path:
    """Move these takes to a new file beside `path`, and return its name."""
    with demos.locked(path):
        stored = demos.load(path)
        takes = split(stored.rows)
        if stored.foreign:
            raise UserError(f"{path} was not recorded by this program, so we do not change it.")
        if unknown := numbers - {take.number for take in takes}:
            raise UserError(
                f"{path} has no take {min(unknown)}: it holds {len(takes)}. See --list. "
                "Nothing was removed."
            )
        sizes = [len(take.rows) for take in takes]
        goes = np.repeat([take.number in numbers for take in takes], sizes)
        removed = unused_name(path.with_name(f"{path.stem}.removed{path.suffix}"))
        demos.save(removed, replace(stored, rows=stored.rows[goes]))
        if len(demos.unsaved(path).rows):  # or its journal would bring the takes back
            demos.save(path, stored)
            demos.journal_of(path).unlink()
        demos.save(path, replace(stored, rows=stored.rows[~goes]))
    return removed
