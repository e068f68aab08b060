"""What --probe measured of each unit, in a file that users may edit."""

import json
import os
from functools import partial
from pathlib import Path

import numpy as np
import platformdirs

from rig.files import replacing
from rig.helpers import UserError, config, mapping, poses

VERSION = 1
THUMB_JOINTS = config.JOINTS[:3]

Profile = dict[str, list[float]]


def settings_folder() -> Path:
    usual = platformdirs.user_config_path("aero-teleop", appauthor=False)
    return Path(os.environ.get(config.SETTINGS_VARIABLE) or usual)


def profiles_path() -> Path:
    return settings_folder() / "hands.json"


def load_profiles() -> dict[str, Profile]:
    """By USB serial number."""
    if not (path := profiles_path()).exists():
        return {}
    fields = mapping.read_json(path)
    mapping.check_version(path, fields.get("version", VERSION), VERSION)
    hands = mapping.read_fields(path, fields, {"version": str, "hands": _read_hands})["hands"]
    for key, profile in hands.items():
        mapping.read_fields(f"{path}, hand {key}", profile, SCHEMA)
    return {_plain(key): profile for key, profile in hands.items()}


def thumb_range_of(key: str) -> np.ndarray | None:
    """(3, 2) degrees; None for a unit that has not been probed."""
    profile = load_profiles().get(_plain(key))
    return np.array([profile[joint] for joint in THUMB_JOINTS], float) if profile else None


def save_thumb_range(key: str, thumb_range: np.ndarray) -> None:
    profiles = load_profiles()
    ranges = zip(THUMB_JOINTS, thumb_range.round(1).tolist(), strict=True)
    profiles.setdefault(_plain(key), {}).update(ranges)
    hands = ",\n".join(f"    {json.dumps(k)}: {json.dumps(v)}" for k, v in profiles.items())
    with replacing(profiles_path()) as file:
        file.write(f'{{\n  "version": {VERSION},\n  "hands": {{\n{hands}\n  }}\n}}\n'.encode())


def _plain(key: str) -> str:
    """Systems differ in how they spell a MAC, and a missed profile leaves a thumb exposed."""
    return key.strip().upper().replace(":", "").replace("-", "")


def _read_hands(hands: object) -> dict[str, Profile]:
    if not isinstance(hands, dict):
        raise UserError("must hold one profile for each serial number, in { }.")
    if len(set(map(_plain, hands))) < len(hands):
        raise UserError("has a serial number that stands twice. Delete one of them.")
    return hands


def _check_range(joint: int, ends: object) -> None:
    if ends is None:
        default = f'"{THUMB_JOINTS[joint]}": {poses.default_thumb_range()[joint].tolist()}'
        remedy = "Or delete that hand's entry, and run hand_mirror.py --probe."
        raise UserError(f"is missing. For the default, add {default}. {remedy}")
    (low, high), limit = mapping.read_numbers(ends, 2), config.JOINT_LIMITS_DEG[joint]
    if not 0 <= low <= high <= limit:
        raise UserError(f"must be [lowest, highest], within 0 to {limit:.0f}.")


SCHEMA: mapping.Schema = {name: partial(_check_range, n) for n, name in enumerate(THUMB_JOINTS)}
# Stored profiles may hold it, so it is kept. The driver finds slack by touch.
SCHEMA["finger_slack"] = lambda slack: slack is None or mapping.read_numbers(slack, 4)
