"""The demonstrations file, and the journal that holds a recording until that file does."""

import json
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path

import numpy as np

from rig.files import checked_array, journal_of, read_npz, write_npz
from rig.files import locked as locked_file
from rig.helpers import Calibration, UserError, config, landmarks, mapping
from rig.records import migrations

VERSION = 3
LONGEST_NAME = 24  # characters, of a taught pose
# One frame. docs/reference.md says what each column holds.
COLUMNS: list[tuple] = [
    ("obs", "<f4", (63,)),
    ("actions", "<f4", (config.N_CHANNELS,)),
    ("episode", "<i4"),
    ("t", "<f8"),
    ("taught", "?"),
    ("run", "<i8"),
    ("date", "<u4"),
    ("replaces", "?"),
    ("pose", f"<U{LONGEST_NAME}"),
    ("side", "<U5"),
    ("corrected", "?", (config.N_CHANNELS,)),
]
WORDS = ("pose", "side")
ROW, NAMES = np.dtype(COLUMNS), [name for name, *_ in COLUMNS]
JOURNAL_MAGIC = b"aero-teleop journal "
JOURNAL_VERSION = 3  # it can hold several runs, and columns of the user's own
NOT_COLUMNS = ("version", "calibration", "calibrations", "calibration_runs")
LARGEST_COORDINATE = 50.0  # palms; beyond any tracker's glitch
REMEDY = "Record one with collect_teleop.py, or name another file."


@dataclass(frozen=True)
class Demos:
    rows: np.ndarray  # of ROW, and then any columns of the user's own
    # For each run, oldest first, the JSON of the calibration that labelled its rows.
    calibrations: dict[int, str] = field(default_factory=dict)
    foreign: bool = False  # from another program: nothing says how its actions were made
    notes: tuple[str, ...] = ()  # what loading changed, to tell the user


def unsaved(path: Path) -> Demos:
    """What the journal of this file holds."""
    return _read_journal(journal_of(path))


def layout(own: Mapping[str, Sequence[int]]) -> np.dtype:
    """ROW with the user's own columns, given by name and shape."""
    if taken := own.keys() & {*NAMES, *NOT_COLUMNS}:
        raise UserError(f"A recording already holds `{min(taken)}`. Choose another name.")
    return np.dtype([*COLUMNS, *((name, "<f8", tuple(shape)) for name, shape in own.items())])


def own_columns(rows: np.ndarray) -> dict[str, tuple[int, ...]]:
    return {name: rows.dtype[name].shape for name in (rows.dtype.names or ())[len(NAMES) :]}


def joined(*parts: np.ndarray) -> np.ndarray:
    """Their rows together. A column of the user's own is NaN in rows that lack it."""
    own = dict(chain.from_iterable(own_columns(part).items() for part in parts))
    rows, start = np.zeros(sum(map(len, parts)), layout(own)), 0
    for name in own:
        rows[name] = np.nan
    for part in parts:
        if changed := [name for name, shape in own_columns(part).items() if shape != own[name]]:
            raise UserError(f"`{changed[0]}` was recorded with another shape. Choose another name.")
        rows[list(part.dtype.names or ())][start : start + len(part)] = part
        start += len(part)
    return rows


def journal_header(calibrations: dict[int, str], own: Mapping[str, Sequence[int]]) -> bytes:
    """One line. The rows follow it."""
    fields = json.dumps({"calibrations": calibrations, "own": own})
    return JOURNAL_MAGIC + f"{JOURNAL_VERSION:03d} {fields}\n".encode()


def locked(path: Path) -> AbstractContextManager[None]:
    """Whoever changes a demonstrations file holds this."""
    busy = f"Another collector is recording to {path}. Quit it, or give another --out."
    return locked_file(path, busy)


def save(path: Path, demos: Demos) -> None:
    arrays = {name: demos.rows[name] for name in demos.rows.dtype.names or ()}
    for name in WORDS:
        arrays[name] = arrays[name].astype(f"<U{np.strings.str_len(arrays[name]).max(initial=1)}")
    runs = set(np.unique(demos.rows["run"]).tolist())
    used = {run: text for run, text in demos.calibrations.items() if run in runs}
    arrays["calibration_runs"] = np.array(list(used), np.int64)
    arrays["calibrations"] = np.array(list(used.values()), str)
    arrays["calibration"] = np.array(next(reversed((used or demos.calibrations).values()), ""))
    write_npz(path, VERSION, arrays)


def load(path: Path) -> Demos:
    """The rows as they were stored, with those of any unfinished recording added."""
    journal = unsaved(path)  # first: a collector deletes it only after saving
    demos = _read(path) if path.exists() or not len(journal.rows) else Demos(journal.rows[:0])
    if len(journal.rows):
        earlier = demos.rows[~np.isin(demos.rows["run"], journal.rows["run"])]
        note = f"{path}: recovered {len(journal.rows)} frames from its journal."
        rows, calibrations = joined(earlier, journal.rows), journal.calibrations
        demos = Demos(rows, demos.calibrations | calibrations, demos.foreign, (*demos.notes, note))
    if not demos.foreign and not np.isfinite(mapping.raw_signals(demos.rows["obs"])).all():
        raise UserError(f"{path}: some rows of `obs` are not poses of a hand. {REMEDY}")
    return demos


def combine(files: Sequence[Demos]) -> np.ndarray:
    """Their rows, one file after another, with their episodes kept apart."""
    rows = joined(*(demos.rows[NAMES] for demos in files))
    start = episodes = 0
    for demos in files:
        numbers, renumbered = np.unique(demos.rows["episode"], return_inverse=True)
        rows["episode"][start : start + len(demos.rows)] = episodes + renumbered
        start, episodes = start + len(demos.rows), episodes + len(numbers)
    return rows


def _read(path: Path) -> Demos:
    arrays = read_npz(path, "demonstrations file", "obs", VERSION, REMEDY)
    foreign = "calibration" not in arrays
    count = len(checked_array(path, arrays, "obs", (-1, 63), REMEDY))
    own = {
        name: array
        for name, array in arrays.items()
        if not (foreign or name in (*NAMES, *NOT_COLUMNS))
        and array.shape[:1] == (count,)
        and array.dtype.kind in "biuf"
    }
    rows = np.zeros(count, layout({name: array.shape[1:] for name, array in own.items()}))
    for name, array in own.items():
        rows[name] = array
    for name in NAMES[: NAMES.index("date") if foreign else None]:  # theirs may mean anything
        if name in WORDS and name in arrays:
            if arrays[name].dtype.kind != "U" or arrays[name].shape != rows.shape:
                raise UserError(f"{path}: `{name}` must hold one name for each row. {REMEDY}")
            rows[name] = arrays[name]
        elif name in arrays or name == "actions":
            column = checked_array(path, arrays, name, (len(rows), *ROW[name].shape), REMEDY)
            if not np.isfinite(column).all():
                raise UserError(f"{path}: `{name}` holds NaN or infinity. Remove those rows.")
            with np.errstate(all="ignore"):
                rows[name] = column
    if not (abs(rows["obs"]) < LARGEST_COORDINATE).all():
        raise UserError(f"{path}: `obs` must be poses from landmarks.extract_features. {REMEDY}")
    if not (abs(rows["actions"] - 0.5) < 0.501).all():
        raise UserError(f"{path}: `actions` must be channels from 0 to 1. {REMEDY}")
    migrations.whole_poses(rows)
    if foreign:
        return _unmirrored(path, Demos(rows, foreign=True))
    return Demos(rows, _read_calibrations(path, migrations.demonstrations(arrays)))


def _unmirrored(path: Path, demos: Demos) -> Demos:
    if not (len(demos.rows) and landmarks.curls_backwards(demos.rows["obs"])):
        return demos
    demos.rows["obs"] = landmarks.reflect(demos.rows["obs"])
    note = f"{path}: its fingers curl backwards, so it was recorded mirrored. Reflected it."
    return replace(demos, notes=(note,))


def _read_calibrations(path: Path, arrays: dict[str, np.ndarray]) -> dict[int, str]:
    newest = str(arrays["calibration"])
    try:
        runs, texts = arrays["calibration_runs"].tolist(), arrays["calibrations"].tolist()
        calibrations = dict(zip(map(int, runs), texts, strict=True))
        fields = [dict(json.loads(text)) for text in {newest, *calibrations.values()} if text]
    except (KeyError, TypeError, ValueError) as error:
        raise UserError(f"{path}: its `calibration` is damaged. {REMEDY}") from error
    for one in fields:
        Calibration.from_fields(one, path)
    return calibrations


def _read_journal(path: Path) -> Demos:
    try:
        header, _, body = path.read_bytes().partition(b"\n")
    except (FileNotFoundError, NotADirectoryError):
        body = b""
    if not body:
        return Demos(np.zeros(0, ROW))
    digits, _, text = header.removeprefix(JOURNAL_MAGIC).partition(b" ")
    try:
        mapping.check_version(path, version := int(digits), JOURNAL_VERSION)
        fields, body = migrations.journal(version, text, body, ROW)
        calibrations = {int(run): text for run, text in fields["calibrations"].items()}
        row = layout(fields["own"])
    except UserError:
        raise
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        problem = f"{path} is damaged, or is not a journal. Move it away, and try again."
        raise UserError(problem) from error
    # A crash may leave half a row, and a power cut rows of zeros.
    rows = np.frombuffer(body, row, len(body) // row.itemsize)
    return Demos(rows[rows["run"] != 0], calibrations)
