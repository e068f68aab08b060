"""The analytic expert, from a canonical pose to seven channels, and its calibration."""

import json
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

import config
import landmarks
from config import CHANNELS, UserError

VERSION = 1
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
    angles = np.empty((*thumb.shape[:-1], 7), bones.dtype)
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
        return np.zeros(7), np.zeros(7)
    ends = [skip, len(raw) - 1 - skip]
    lo, hi = np.partition(raw, ends, axis=0)[ends].astype(float)
    low_margin, high_margin = END_MARGINS * (hi - lo)
    return (lo + low_margin).round(2), (hi - high_margin).round(2)


@dataclass(frozen=True, eq=False)
class Calibration:
    """The raw signals, in degrees, that read as 0 and 1. One that is too narrow cannot be made."""

    lo: np.ndarray
    hi: np.ndarray
    invert: np.ndarray = field(default_factory=lambda: np.zeros(7, bool))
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
    def load(cls, path: str | Path) -> "Calibration":
        return cls.from_fields(config.read_json(Path(path)), path)

    @classmethod
    def from_fields(cls, fields: dict, where: object) -> "Calibration":
        config.check_version(where, fields.get("version", VERSION), VERSION)
        config.check_fields(where, fields, ("version", "channels", "lo", "hi", "invert", "side"))
        lo, hi = (config.read_numbers(where, name, fields.get(name), 7) for name in ("lo", "hi"))
        invert = read_invert(fields, where)
        side = fields.get("side")
        if side is not None and side not in config.SIDES:
            raise UserError(f'{where}: "side" must be "left", "right" or null, not {side!r}.')
        try:
            return cls(np.array(lo), np.array(hi), invert, side)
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


def read_invert(fields: dict, where: object) -> np.ndarray:
    invert = fields.get("invert")
    if not isinstance(invert, list) or len(invert) != 7 or any(v not in (0, 1) for v in invert):
        raise UserError(f'{where}: "invert" must be a list of 7 true or false, without quotes.')
    return np.array(invert, bool)


def expert(obs: ArrayLike, calibration: Calibration) -> np.ndarray:
    """(..., 63) -> (..., 7) channels in 0..1. No hand (NaN) stays NaN."""
    span = calibration.hi - calibration.lo
    channels = ((raw_signals(obs) - calibration.lo) / span).clip(0, 1)
    return np.where(calibration.invert, 1 - channels, channels).astype(np.float32)
