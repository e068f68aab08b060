"""The takes of a demonstrations file: each start of a recording, and each pose that was taught."""

from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path

import numpy as np

from rig.files import unused_name
from rig.helpers import UserError, poses
from rig.records import demos


@dataclass(frozen=True, eq=False)
class Take:
    number: int  # from 1, in the order of its file
    rows: np.ndarray  # of demos.ROW
    file: str = ""  # named only where several files are in play

    @property
    def taught(self) -> bool:
        return bool(self.rows["taught"][0])

    @property
    def action(self) -> np.ndarray:
        """(7,) of a taught pose."""
        return self.rows["actions"][0]

    @property
    def name(self) -> str:
        """Of a taught pose. If it was given none, it is worked out from the action."""
        return str(self.rows["pose"][0]) or poses.name_of(poses.to_joints(self.action))

    def __str__(self) -> str:
        return f"take {self.number} ({self.name})" + f" of {self.file}" * bool(self.file)


def split(rows: np.ndarray, file: str = "") -> list[Take]:
    before, after = rows[:-1], rows[1:]
    is_new = (before["episode"] != after["episode"]) | (before["taught"] != after["taught"])
    is_new |= after["taught"] & (before["actions"] != after["actions"]).any(axis=1)
    parts = np.split(rows, np.flatnonzero(is_new) + 1) if len(rows) else []
    return [Take(number, part, file) for number, part in enumerate(parts, 1)]


def table(rows: np.ndarray) -> str:
    lines = [f"{'take':>4}  {'date':16}  {'frames':>6}  pose"]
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
