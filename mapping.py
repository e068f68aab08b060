"""The analytic expert, from a canonical pose to seven channels, and its calibration."""

import json
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

import config
import landmarks
from config import CHANNELS, N_CHANNELS, UserError

VERSION = 1
MAX_JSON_BYTES = 1_000_000
KNUCKLE_WEIGHT = 0.4  # against 0.6 for the PIP, which the tracker measures better
# Degrees, about half of what a hand can do. Less, stretched to 0..1, swings the robot at a twitch.
MIN_SPAN_DEG = np.array([15.0, 12.0, 15.0, 30.0, 30.0, 30.0, 30.0])
GLITCH_FRAMES = (5, 30)  # 2% of the frames, within these bounds, are ignored at each end of a range
# Shares of the span given up at the low and the high end, so that 0 and 1 are reached without
# straining. More at the open end: a relaxed hand is open too, not only a stretched one.
END_MARGINS = np.array([[0.05] + [0.15] * 6, [0.15] + [0.05] * 6])
RECALIBRATE = "Correct it, or calibrate again with --calibrate."


def raw_signals(obs: ArrayLike) -> np.ndarray:
    """(..., 63) -> (..., 7) angles in degrees, in the order of config.CHANNELS."""
    with np.errstate(all="ignore"):
        bones = landmarks.unit(landmarks.bones(landmarks.points(obs)))
    cosines = np.einsum("...i,...i", bones[..., 1:, :], bones[..., :-1, :]).clip(-1, 1)
    thumb = bones[..., 0, 1, :]  # CMC to MCP
    angles = np.empty((*thumb.shape[:-1], N_CHANNELS), bones.dtype)
    angles[..., 0] = np.arctan2(thumb[..., 0], thumb[..., 1])
    angles[..., 1] = np.arcsin(thumb[..., 2].clip(-1, 1))
    angles[..., 2] = np.arccos(cosines[..., 0, 1:]).sum(axis=-1) / 2
    # Averaging cosines lets the most bent joint lead, and mutes the tracker's noise in a straight
    # one. The DIP is left out: the tracker bends a straight index finger there by 45 degrees.
    knuckle, pip = cosines[..., 1:, 0], cosines[..., 1:, 1]
    angles[..., 3:] = np.arccos((pip + KNUCKLE_WEIGHT * (knuckle - pip)).clip(-1, 1))
    return np.degrees(angles)


def robust_range(raw: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The (lo, hi) that (N, 7) raw signals really reached. No span at all if N is tiny."""
    skip = int(np.clip(0.02 * len(raw), *GLITCH_FRAMES))
    if len(raw) <= 2 * skip:
        return np.zeros(N_CHANNELS), np.zeros(N_CHANNELS)
    ends = [skip, len(raw) - 1 - skip]
    lo, hi = np.partition(raw, ends, axis=0)[ends].astype(float)
    low_margin, high_margin = END_MARGINS * (hi - lo)
    return (lo + low_margin).round(2), (hi - high_margin).round(2)


@dataclass(frozen=True, eq=False)
class Calibration:
    """The raw signals, in degrees, that read as 0 and 1. One that is too narrow cannot be made."""

    lo: np.ndarray
    hi: np.ndarray
    invert: np.ndarray = field(default_factory=lambda: np.zeros(N_CHANNELS, bool))
    side: str | None = None  # the operator's hand

    def __post_init__(self) -> None:
        spans = np.subtract(self.hi, self.lo)
        short = [
            f"{name} spans {span:.1f} of the {least:.0f} degrees needed"
            for name, span, least in zip(CHANNELS, spans, MIN_SPAN_DEG, strict=True)
            if not span >= least
        ]
        if short:
            raise UserError(f'the range from "lo" to "hi" is too narrow: {"; ".join(short)}.')

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Calibration":
        return cls.from_fields(read_json(Path(path)), path)

    @classmethod
    def from_fields(cls, fields: dict, where: object) -> "Calibration":
        check_version(where, fields.get("version", VERSION), VERSION)
        read = read_fields(where, fields, SCHEMA)
        try:
            return cls(read["lo"], read["hi"], read["invert"], read["side"])
        except UserError as error:
            raise UserError(f"{where}: {error} {RECALIBRATE}") from error

    def to_json(self) -> str:
        """One field a line, for editing by hand."""
        fields = {
            "version": VERSION,
            "channels": CHANNELS,
            "lo": self.lo.tolist(),
            "hi": self.hi.tolist(),
            "invert": self.invert.tolist(),
            "side": self.side,
        }
        lines = ",\n".join(f'  "{name}": {json.dumps(value)}' for name, value in fields.items())
        return f"{{\n{lines}\n}}\n"

    def labels_like(self, other: "Calibration") -> bool:
        return np.allclose([self.lo, self.hi, self.invert], [other.lo, other.hi, other.invert])


def default_calibration_path() -> Path:
    """The user's own, in the working folder, or else the bundled one."""
    own = config.CALIBRATION_PATH
    return own if own.exists() else config.BUNDLED_CALIBRATION_PATH


def expert(obs: ArrayLike, calibration: Calibration) -> np.ndarray:
    """(..., 63) -> (..., 7) channels in 0..1. No hand (NaN) stays NaN."""
    return normalise(raw_signals(obs), calibration)


def normalise(raw: np.ndarray, calibration: Calibration) -> np.ndarray:
    """(..., 7) raw signals -> (..., 7) channels."""
    channels = ((raw - calibration.lo) / (calibration.hi - calibration.lo)).clip(0, 1)
    return np.where(calibration.invert, 1 - channels, channels).astype(np.float32)


# Reading JSON that people edit by hand: the calibration, and the hand profiles in rig/.

# For each field, a function that reads its value (None if it is missing), or says what is wrong.
Schema = dict[str, Callable[[Any], Any]]


def read_json(path: Path) -> dict[str, Any]:
    """The object in a settings file that may have been edited by hand."""

    def refuse_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        fields: dict[str, Any] = {}
        for name, value in pairs:
            if name in fields:
                raise UserError(f'{path}: "{name}" stands twice. Delete one of them.')
            fields[name] = value
        return fields

    try:
        if path.stat().st_size > MAX_JSON_BYTES:
            raise UserError(f"{path} is over 1 MB, so it is no settings file. Check the path.")
        content = json.loads(path.read_bytes(), object_pairs_hook=refuse_repeats)
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    except (UnicodeDecodeError, RecursionError) as error:
        raise UserError(f"{path} is not JSON in UTF-8 or UTF-16. Save it as UTF-8.") from error
    except json.JSONDecodeError as error:
        before = error.doc[: error.pos].rpartition('":')[0].rpartition('"')[2]
        field = f' (in or after "{before}")' if before else ""
        found = error.doc[error.pos :][:20].partition("\n")[0].strip()
        raise UserError(
            f"{path}, line {error.lineno}{field}: unexpected "
            f"{repr(found) if found else 'end of the line or file'}. JSON needs "
            "straight double quotes, decimal points, lower-case true and false, no comments, "
            "and commas between items but not after the last."
        ) from error
    if not isinstance(content, dict):
        raise UserError(f"{path} must hold named fields between {{ and }}. Check the path.")
    return content


def read_fields(where: object, found: object, schema: Schema) -> dict[str, Any]:
    """An unknown field is refused: ignoring a misspelt one would hide the user's edit."""
    if not isinstance(found, dict):
        raise UserError(f"{where} must hold {', '.join(schema)}, in {{ }}.")
    fields = {}
    if name := next((f'"{name}"' for name in found if name not in schema), None):
        raise UserError(f"{where}: unknown field {name}. The fields are {', '.join(schema)}.")
    for name, read in schema.items():
        try:
            fields[name] = read(found.get(name))
        except UserError as error:
            raise UserError(f'{where}: "{name}" {error}') from error
    return fields


def check_version(where: object, found: object, current: int) -> None:
    if not isinstance(found, int | float) or not found >= 1:
        raise UserError(f'{where}: "version" must be a number such as {current}, without quotes.')
    if found > current:
        raise UserError(
            f"{where} has format version {found}, and this release reads up to {current}. "
            "Upgrade aero-teleop."
        )


def read_numbers(values: object, count: int = N_CHANNELS) -> np.ndarray:
    if not isinstance(values, list) or len(values) != count:
        raise UserError(f"must be a list of {count} numbers, written like 0.25.")
    for value in values:
        if type(value) not in (int, float) or not abs(value) < 1e6:
            raise UserError(f"holds {value!r}. Write a number, without quotes.")
    return np.array(values, float)


def read_flags(values: object) -> np.ndarray:
    if not isinstance(values, list) or [v in (0, 1) for v in values] != [True] * N_CHANNELS:
        raise UserError("must be a list of 7 true or false, without quotes.")
    return np.array(values, bool)


def read_side(side: object) -> object:
    if side not in (*config.SIDES, None):
        raise UserError(f'must be "left", "right" or null, not {side!r}.')
    return side


SCHEMA: Schema = {  # of calibration.json
    "version": str,  # checked before the others, which a newer one may have changed
    "channels": str,  # only a reminder of their order
    "lo": read_numbers,
    "hi": read_numbers,
    "invert": read_flags,
    "side": read_side,
}
