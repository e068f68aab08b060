"""From the operator's channels to the robot's joints, within a unit's safe range; named poses.

Joints are degrees in the SDK's seven-joint order (config.JOINTS).
"""

import reprlib
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
from numpy.typing import ArrayLike

import config
from config import N_CHANNELS, N_JOINTS, UserError

ThumbRange = Sequence[Sequence[float]]  # (lowest, highest) degrees for each of the three joints

# What a channel at 1 asks for. A safe range clips this and never rescales it, so that a taught
# pinch is the same pose on every unit that can reach it.
FULL_TRAVEL_DEG = np.array([*config.JOINT_LIMITS_DEG[:2], *[config.FINGER_TRAVEL_CAP_DEG] * 5])

# The thumb's first two channels cross over: the joint called abd is the swing across the palm, and
# the one called flex closes the spread. This order turns channels into joints, and back.
CROSSOVER = [1, 0, 2, 3, 4, 5, 6]

# Each pinch is near the vendor's, which were tuned on a hand, and presses with 3 N in their model.
NAMED = {
    "open": (3, 0, 0, 0, 0, 0, 0),
    "fist": (15, 25, 30, 75, 75, 75, 75),  # the thumb stays beside the fingers, not under them
    "rock": (15, 25, 30, 75, 75, 75, 75),
    "paper": (3, 30, 0, 0, 0, 0, 0),
    "scissors": (15, 25, 30, 0, 0, 75, 75),
    "power": (96, 14, 16, 49, 49, 50, 45),  # round a slim can
    "tripod": (71, 10, 32, 35, 36, 0, 0),  # on a golf ball
    "key": (53, 26, 34, 51, 40, 40, 40),  # a card, against the edge of the index
    "pinch_index": (64, 26, 33, 51, 0, 0, 0),
    "pinch_middle": (75, 42, 24, 0, 51, 0, 0),
    "pinch_ring": (94, 40, 19, 0, 0, 54, 0),
    "pinch_little": (98, 44, 6, 0, 0, 0, 44),
}
PINCHES = ("pinch_index", "pinch_middle", "pinch_ring", "pinch_little")


def default_thumb_range(side: str | None = None) -> np.ndarray:
    """(3, 2) degrees. For a robot whose side is unknown, what is safe for both."""
    ranges = np.array([config.THUMB_SAFE_RANGE[s] for s in ([side] if side else config.SIDES)])
    return np.column_stack([ranges[..., 0].max(axis=0), ranges[..., 1].min(axis=0)])


def safe_range(thumb_range: ThumbRange | np.ndarray | None = None) -> np.ndarray:
    """(2, 7): the lowest and the highest angle of each joint."""
    thumb = default_thumb_range() if thumb_range is None else thumb_range
    return np.vstack([thumb, [(0.0, config.FINGER_TRAVEL_CAP_DEG)] * 4]).T


DEFAULT_SAFE_RANGE = safe_range()
FULL_RANGE = np.array([np.zeros(N_JOINTS), FULL_TRAVEL_DEG])


def to_joints(channels: ArrayLike, limits: np.ndarray = DEFAULT_SAFE_RANGE) -> np.ndarray:
    """(..., 7) channels -> (..., 7) degrees within `limits`. A NaN channel reads as open."""
    channels = np.asarray(channels, dtype=float)
    if channels.shape[-1:] != (N_CHANNELS,):
        raise ValueError(f"Channels have shape (..., 7), not {channels.shape}.")
    travel = channels[..., CROSSOVER].clip(0, 1)
    travel[..., 1] = 1 - travel[..., 1]
    return np.minimum(np.fmax(travel * FULL_TRAVEL_DEG, limits[0]), limits[1])


def to_channels(joints: ArrayLike) -> np.ndarray:
    """The channels that ask for these joints: the inverse of `to_joints`."""
    travel = (np.asarray(joints) / FULL_TRAVEL_DEG).clip(0, 1)
    travel[..., 1] = 1 - travel[..., 1]
    return travel[..., CROSSOVER].astype(np.float32)


def as_joints(pose: str | ArrayLike) -> np.ndarray:
    """A pose's name, or seven finite angles -> (7,) degrees, not yet clipped."""
    angles = NAMED.get(pose.lower().replace("-", "_"), ()) if isinstance(pose, str) else pose
    try:
        joints = np.asarray(angles, dtype=float)
    except (TypeError, ValueError):
        joints = np.empty(0)
    if joints.shape != (N_JOINTS,):
        raise UserError(
            f"{reprlib.repr(pose)} is not a pose. Give one of {', '.join(NAMED)}; "
            "or seven angles in degrees, such as 60,30,30,50,0,0,0."
        )
    if not np.isfinite(joints).all():
        raise UserError(f"The pose {joints} holds NaN or infinity. Give seven angles in degrees.")
    return joints


def name_of(joints: np.ndarray) -> str:
    """The name of this pose if it has one, or else its angles as they are parsed below."""
    if np.isnan(joints).any():
        given = np.flatnonzero(~np.isnan(joints))
        return ",".join(f"{config.JOINTS[joint]}={joints[joint]:.0f}" for joint in given)
    names = (name for name, named in NAMED.items() if np.allclose(joints, named, atol=0.01))
    return next(names, ",".join(f"{angle:.0f}" for angle in joints))


def parse(text: str) -> np.ndarray:
    """A pose's name, or seven angles with commas between -> joints in the default safe range."""
    joints = as_joints(text.strip("[]()").split(",") if "," in text else text)
    if not ((joints >= 0) & (joints <= config.JOINT_LIMITS_DEG)).all() or 0 < joints.max() <= 1:
        limits = ",".join(f"{limit:.0f}" for limit in config.JOINT_LIMITS_DEG)
        raise UserError(
            f"The pose {text} must be in degrees, not fractions, from 0 up to {limits}."
        )
    return joints.clip(*DEFAULT_SAFE_RANGE)


def parse_correction(text: str) -> np.ndarray:
    """JOINT=DEG[,JOINT=DEG] -> joints in the default safe range; NaN for those it leaves alone."""
    joints = np.full(N_JOINTS, np.nan)
    for part in text.split(","):
        name, _, angle = (word.strip() for word in part.partition("="))
        if (name := name.lower().removesuffix(".pos")) not in config.JOINTS:
            raise UserError(
                f"In {text}, {name!r} is not a joint. Write JOINT=DEGREES, such as ring=12.5, "
                f"for any of {', '.join(config.JOINTS)}."
            )
        joint = config.JOINTS.index(name)
        if not np.isnan(joints[joint]):
            raise UserError(f"In {text}, {name} stands twice. Give it one angle.")
        with suppress(ValueError):
            joints[joint] = float(angle)
        limit = config.JOINT_LIMITS_DEG[joint]
        if not (joints[joint] == 0 or 1 < joints[joint] <= limit):
            raise UserError(
                f"In {text}, {name} needs degrees, not a fraction, from 0 up to {limit:.0f}."
            )
    return joints.clip(*DEFAULT_SAFE_RANGE)
