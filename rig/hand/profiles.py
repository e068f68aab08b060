"""Each unit's own safe thumb range, as --probe measured it, in a file that users may edit."""

import json
from pathlib import Path

import numpy as np
import platformdirs

from rig.files import replacing
from rig.helpers import UserError, config, mapping

VERSION = 1
THUMB_JOINTS = config.JOINTS[:3]


def settings_folder() -> Path:
    return platformdirs.user_config_path("aero-teleop", appauthor=False)


def profiles_path() -> Path:
    return settings_folder() / "hands.json"


def load_profiles() -> dict[str, np.ndarray]:
    """USB serial number -> (3, 2) degrees."""
    path = profiles_path()
    if not path.exists():
        return {}
    fields = mapping.read_json(path)
    mapping.check_version(path, fields.get("version", VERSION), VERSION)
    mapping.check_fields(path, fields, ("version", "hands"))
    hands = fields.get("hands")
    if not isinstance(hands, dict):
        raise UserError(f'{path}: "hands" must hold one profile for each serial number, in {{ }}.')
    profiles = {_plain(key): _thumb_range(f"{path}, hand {key}", hands[key]) for key in hands}
    if len(profiles) < len(hands):
        raise UserError(f'{path}: a serial number stands twice in "hands". Delete one of them.')
    return profiles


def find_profile(profiles: dict[str, np.ndarray], key: str) -> np.ndarray | None:
    return profiles.get(_plain(key))


def save_profile(key: str, thumb_range: np.ndarray) -> None:
    profiles = load_profiles() | {_plain(key): thumb_range.round(1)}
    hands = ",\n".join(
        f"    {json.dumps(name)}: {json.dumps(dict(zip(THUMB_JOINTS, ends.tolist(), strict=True)))}"
        for name, ends in profiles.items()
    )
    with replacing(profiles_path()) as file:
        file.write(f'{{\n  "version": {VERSION},\n  "hands": {{\n{hands}\n  }}\n}}\n'.encode())


def _plain(key: str) -> str:
    """Systems differ in how they spell a MAC, and a missed profile leaves a thumb exposed."""
    return key.strip().upper().replace(":", "").replace("-", "")


def _thumb_range(where: str, profile: object) -> np.ndarray:
    if not isinstance(profile, dict):
        raise UserError(f"{where} must hold {', '.join(THUMB_JOINTS)}, in {{ }}.")
    mapping.check_fields(where, profile, THUMB_JOINTS)
    ends = [mapping.read_numbers(where, joint, profile.get(joint), 2) for joint in THUMB_JOINTS]
    for joint, (low, high), limit in zip(THUMB_JOINTS, ends, config.JOINT_LIMITS_DEG, strict=False):
        if not 0 <= low <= high <= limit:
            raise UserError(
                f'{where}: "{joint}" must be [lowest, highest], within 0 to {limit:.0f}.'
            )
    return np.array(ends)
