"""What differs between units, such as what --probe measured, in a file that users may edit."""

import json
from pathlib import Path
from typing import NamedTuple

import numpy as np
import platformdirs

from rig.files import replacing
from rig.helpers import UserError, config, mapping, poses

VERSION = 1
THUMB_JOINTS = config.JOINTS[:3]


class Profile(NamedTuple):
    thumb_range: np.ndarray | None = None  # (3, 2) degrees; None for the default
    # Stored profiles may hold it, so it is kept. The driver finds slack by touch.
    finger_slack: tuple[float, ...] = (0.0,) * 4


def settings_folder() -> Path:
    return platformdirs.user_config_path("aero-teleop", appauthor=False)


def profiles_path() -> Path:
    return settings_folder() / "hands.json"


def load_profiles() -> dict[str, Profile]:
    """By USB serial number."""
    path = profiles_path()
    if not path.exists():
        return {}
    fields = mapping.read_json(path)
    mapping.check_version(path, fields.get("version", VERSION), VERSION)
    mapping.check_fields(path, fields, ("version", "hands"))
    hands = fields.get("hands")
    if not isinstance(hands, dict):
        raise UserError(f'{path}: "hands" must hold one profile for each serial number, in {{ }}.')
    profiles = {_plain(key): _profile(f"{path}, hand {key}", hands[key]) for key in hands}
    if len(profiles) < len(hands):
        raise UserError(f'{path}: a serial number stands twice in "hands". Delete one of them.')
    return profiles


def find_profile(profiles: dict[str, Profile], key: str) -> Profile:
    return profiles.get(_plain(key), Profile())


def save_thumb_range(key: str, thumb_range: np.ndarray) -> None:
    profiles = load_profiles()
    profiles[_plain(key)] = find_profile(profiles, key)._replace(thumb_range=thumb_range.round(1))
    hands = ",\n".join(
        f"    {json.dumps(name)}: {json.dumps(_fields(profile))}"
        for name, profile in profiles.items()
    )
    with replacing(profiles_path()) as file:
        file.write(f'{{\n  "version": {VERSION},\n  "hands": {{\n{hands}\n  }}\n}}\n'.encode())


def _plain(key: str) -> str:
    """Systems differ in how they spell a MAC, and a missed profile leaves a thumb exposed."""
    return key.strip().upper().replace(":", "").replace("-", "")


def _fields(profile: Profile) -> dict[str, object]:
    assert profile.thumb_range is not None
    fields = dict(zip(THUMB_JOINTS, profile.thumb_range.tolist(), strict=True))
    return fields | ({"finger_slack": profile.finger_slack} if any(profile.finger_slack) else {})


def _profile(where: str, profile: object) -> Profile:
    if not isinstance(profile, dict):
        raise UserError(f"{where} must hold {', '.join(THUMB_JOINTS)}, in {{ }}.")
    mapping.check_fields(where, profile, (*THUMB_JOINTS, "finger_slack"))
    ranges = zip(THUMB_JOINTS, poses.default_thumb_range().tolist(), strict=True)
    if missing := [f'"{joint}": {ends}' for joint, ends in ranges if joint not in profile]:
        raise UserError(
            f"{where} lacks part of the thumb's range. For the default, add {', '.join(missing)}. "
            "Or delete that hand's entry, and run hand_mirror.py --probe."
        )
    ends = [mapping.read_numbers(where, joint, profile[joint], 2) for joint in THUMB_JOINTS]
    for joint, (low, high), limit in zip(THUMB_JOINTS, ends, config.JOINT_LIMITS_DEG, strict=False):
        if not 0 <= low <= high <= limit:
            raise UserError(
                f'{where}: "{joint}" must be [lowest, highest], within 0 to {limit:.0f}.'
            )
    slack = mapping.read_numbers(where, "finger_slack", profile.get("finger_slack", [0] * 4), 4)
    return Profile(np.array(ends), tuple(slack))
