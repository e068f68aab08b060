"""The demonstrations file, and the journal that holds a recording until that file does."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rig.files import NPZ_VERSION, checked_array, read_npz, write_npz
from rig.helpers import UserError, landmarks, mapping

# One frame. `t` is seconds on the source's clock; `run` differs for each collector started.
ROW = np.dtype(
    [
        ("obs", "<f4", (63,)),
        ("actions", "<f4", (7,)),
        ("episode", "<i4"),
        ("t", "<f8"),
        ("taught", "?"),
        ("run", "<i8"),
    ]
)
COLUMNS = tuple(ROW.names or ())
JOURNAL_MAGIC = b"aero-teleop journal "
JOURNAL_HEADER = JOURNAL_MAGIC + b"%03d\n" % NPZ_VERSION
LARGEST_COORDINATE = 50.0  # palms; beyond any tracker's glitch
REMEDY = "Record one with collect_teleop.py, or name another file."


@dataclass(frozen=True)
class Demos:
    rows: np.ndarray  # of ROW
    bare: bool = False  # from elsewhere: nothing says how its actions were made
    notes: tuple[str, ...] = ()  # what loading changed, to tell the user


def journal_of(path: Path) -> Path:
    return path.resolve().with_name(path.resolve().name + ".journal")


def save(path: Path, rows: np.ndarray, calibration: mapping.Calibration) -> None:
    write_npz(path, calibration=calibration.to_json(), **{name: rows[name] for name in COLUMNS})


def load(path: Path, calibration: mapping.Calibration) -> Demos:
    """With any unfinished recording added, and the expert's rows labelled by `calibration`."""
    journal = _read_journal(journal_of(path))  # first: a collector deletes it only after saving
    stored = _read(path, calibration) if path.exists() or not len(journal) else Demos(journal[:0])
    rows, notes = stored.rows, stored.notes
    if len(journal):
        rows = np.concatenate([rows[rows["run"] != journal["run"][0]], journal])
        notes += (f"{path}: recovered {len(journal)} frames of a recording that was not closed.",)
    if not stored.bare:
        expert = ~rows["taught"]
        rows["actions"][expert] = mapping.expert(rows["obs"][expert], calibration)
    if not np.isfinite(rows["actions"]).all():
        raise UserError(f"{path}: some rows of `obs` are not poses of a hand. {REMEDY}")
    return Demos(rows, stored.bare, notes)


def combine(files: Sequence[Demos]) -> Demos:
    """One after another, with their episodes kept apart."""
    rows = np.concatenate([demos.rows for demos in files])
    start = episodes = 0
    for demos in files:
        numbers, renumbered = np.unique(demos.rows["episode"], return_inverse=True)
        rows["episode"][start : start + len(demos.rows)] = episodes + renumbered
        start, episodes = start + len(demos.rows), episodes + len(numbers)
    notes = tuple(note for demos in files for note in demos.notes)
    return Demos(rows, any(demos.bare for demos in files), notes)


def _read(path: Path, calibration: mapping.Calibration) -> Demos:
    arrays = read_npz(path, "demonstrations file", REMEDY)
    rows = np.zeros(len(checked_array(path, arrays, "obs", (-1, 63), REMEDY)), ROW)
    for name in COLUMNS:
        if name in arrays or name == "actions":
            column = checked_array(path, arrays, name, (len(rows), *ROW[name].shape), REMEDY)
            if not np.isfinite(column).all():
                raise UserError(f"{path}: `{name}` holds NaN or infinity. Remove those rows.")
            with np.errstate(all="ignore"):
                rows[name] = column
    if not (abs(rows["obs"]) < LARGEST_COORDINATE).all():
        raise UserError(f"{path}: `obs` must be poses from landmarks.extract_features. {REMEDY}")
    if not (abs(rows["actions"] - 0.5) < 0.501).all():
        raise UserError(f"{path}: `actions` must be channels from 0 to 1. {REMEDY}")
    if "calibration" in arrays:
        try:
            fields = dict(json.loads(str(arrays["calibration"])))
        except (ValueError, TypeError) as error:
            raise UserError(f"{path}: its `calibration` is damaged. {REMEDY}") from error
        if mapping.Calibration.from_fields(fields, path).labels_like(calibration):
            return Demos(rows)
        return Demos(rows, notes=(f"{path}: relabelled, as the calibration has changed since.",))
    if len(rows) and landmarks.curls_backwards(rows["obs"]):
        rows["obs"] = landmarks.reflect(rows["obs"])
        note = f"{path}: its fingers curl backwards, so it was recorded mirrored. Reflected it."
        return Demos(rows, bare=True, notes=(note,))
    return Demos(rows, bare=True)


def _read_journal(path: Path) -> np.ndarray:
    try:
        header, _, body = path.read_bytes().partition(b"\n")
    except (FileNotFoundError, NotADirectoryError):
        return np.zeros(0, ROW)
    if body:
        version = header.removeprefix(JOURNAL_MAGIC)
        mapping.check_version(path, int(version) if version.isdigit() else None, NPZ_VERSION)
    # A crash may leave half a row, and a power cut rows of zeros.
    rows = np.frombuffer(body, ROW, len(body) // ROW.itemsize)
    return rows[rows["run"] != 0]
