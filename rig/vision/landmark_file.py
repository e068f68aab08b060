"""Recorded landmarks, or a log, as a source."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from rig.files import checked_array, read_npz
from rig.helpers import UserError, config, landmarks
from rig.vision.frame import DEFAULT_FPS, SOURCE_KINDS, Frame

VERSION = 2
SAME_POSE_M = 0.015  # mean distance between the landmarks of one hand, a frame apart
SLOWEST_FRAME_S = 2.0  # in milliseconds, even 240 fps has steps of 4


def checked_times(path: Path, t: np.ndarray) -> np.ndarray:
    t = t.astype(float)
    if not (np.isfinite(t).all() and (np.diff(t) >= 0).all()):
        raise UserError(f"{path}: `t` must be seconds that never go back. Correct it.")
    return t


def has_two_hands(t: np.ndarray, sides: np.ndarray) -> bool:
    """Then each frame has two rows: the left hand's, and the right hand's."""
    if len(t) % 2 or not len(t):
        return False
    return bool((t[::2] == t[1::2]).all() and (sides.reshape(-1, 2) == config.SIDES).all())


class Landmarks:
    kind = "landmarks"

    def __init__(self, path: Path) -> None:
        arrays = read_npz(path, "landmark recording", "world", VERSION, SOURCE_KINDS)
        self._world = checked_array(path, arrays, "world", (-1, 21, 3), SOURCE_KINDS)
        count = len(self._world)
        if not count:
            raise UserError(f"{path} holds no frames. {SOURCE_KINDS}")
        defaults = {"t": np.arange(count) / DEFAULT_FPS, "still": np.zeros(count, bool)}
        defaults["followed"] = np.ones(count, bool)  # a log says which frames were not believed
        self._t, self._still, followed = (
            checked_array(path, defaults | arrays, name, (count,), "Give one value a frame.")
            for name in defaults
        )
        self._t = checked_times(path, self._t)
        self._has_hand = np.isfinite(self._world).all(axis=(1, 2))
        if "latency" not in arrays:  # our own logs have the right units, however they look
            self._check_units(path)
        self._sides = self._read_sides(path, arrays.get("side", np.array("right")))
        self._believed = followed != 0
        self._hands = 2 if has_two_hands(self._t, self._sides) else 1
        for rows in (slice(first, None, self._hands) for first in range(self._hands)):
            self._believed[rows] &= ~self._lone_frames(rows)
        if self._hands == 1:
            self._sides = self._steadied_sides()
        self.description = f"{count // self._hands} frames of landmarks"

    def _lone_frames(self, rows: slice) -> np.ndarray:
        """A hand in just one frame of a video is a false detection."""
        around = np.pad(self._has_hand[rows], 1)
        return ~(around[:-2] | around[2:]) & (self._still[rows] == 0) & (len(around) > 3)

    def _check_units(self, path: Path) -> None:
        steps = np.diff(self._t)[self._still[1:] == 0]
        if len(steps) and (step := np.median(steps)) > SLOWEST_FRAME_S:
            raise UserError(
                f"{path}: `t` rises by {step:.4g} a frame, so it is not in seconds. If it is in "
                "milliseconds, divide it by 1000."
            )
        hands = self._world[self._has_hand & self._world.any(axis=(1, 2))].astype(float)
        wrist = hands[:, landmarks.WRIST]
        palm = landmarks.length(hands[:, landmarks.MIDDLE_MCP] - wrist)
        # In a picture, x and y are measured from a corner and depth from the wrist. World landmarks
        # have their origin in the hand, or at a camera that is some way from it.
        in_picture = (hands[..., :2] > 0).mean(axis=(1, 2)) > 0.8
        in_picture &= (wrist[:, :2] > 0).all(axis=1) & (abs(wrist[:, 2]) < palm)
        if in_picture.sum() > len(hands) / 2 or (len(hands) and not np.ptp(hands[..., 2])):
            raise UserError(
                f"{path}: `world` holds image coordinates, which distort the hand's angles. Save "
                "3D landmarks in metres: in MediaPipe, hand_world_landmarks, not hand_landmarks."
            )

    def _read_sides(self, path: Path, stored: np.ndarray) -> np.ndarray:
        count = len(self._world)
        refusal = UserError(f'{path}: `side` must be "left" or "right", once or for each frame.')
        if stored.shape not in ((), (1,), (count,)) or stored.dtype.kind not in "US":
            raise refusal
        sides = np.strings.lower(np.broadcast_to(stored.astype(str), count))
        if not np.isin(sides[self._has_hand], config.SIDES).all():
            raise refusal
        return sides

    def _steadied_sides(self) -> np.ndarray:
        """A hand that has hardly moved since the last frame has not become the other hand."""
        sides = self._sides
        with np.errstate(all="ignore"):
            moved = np.linalg.norm(np.diff(self._world, axis=0), axis=-1).mean(axis=-1)
        same_hand = (moved < SAME_POSE_M) & (self._still[1:] == 0)
        run = np.r_[0, np.cumsum(~same_hand)]
        votes = np.bincount(run, np.where(sides == "left", -1, 1) * self._believed)[run]
        return np.where(votes == 0, sides, np.where(votes > 0, "right", "left"))

    def __iter__(self) -> Iterator[Frame]:
        rows = self._rows()
        if self._hands == 1:
            return rows
        # Whoever names no side gets the hand that was followed more.
        left, right = (self._believed & self._has_hand).reshape(-1, 2).sum(axis=0)
        pairs = (pair if left > right else pair[::-1] for pair in zip(rows, rows, strict=True))
        return (replace(first, other=second) for first, second in pairs)

    def _rows(self) -> Iterator[Frame]:
        columns = self._t, self._world, self._sides, self._still, self._believed | ~self._has_hand
        for t, world, side, still, believed in zip(*columns, strict=True):
            problem = "" if believed else "this frame was not believed"
            yield Frame(float(t), world=world, side=str(side), still=bool(still), problem=problem)

    def close(self) -> None:
        """No file is held open."""
