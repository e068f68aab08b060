"""Files that we may use but do not ship: fetched once, checked, and kept in the user's cache."""

import hashlib
import logging
import sys
import tempfile
import zipfile
from collections.abc import Iterable
from pathlib import Path

import platformdirs

from rig.helpers import UserError

log = logging.getLogger(__name__)


def cache_path(name: str) -> Path:
    return platformdirs.user_cache_path("aero-teleop", appauthor=False) / name


def checked(content: bytes, sha256: str, what: str, remedy: str) -> bytes:
    if hashlib.sha256(content).hexdigest() != sha256:
        raise UserError(f"The {what} has the wrong SHA-256. {remedy}")
    return content


def from_wheel(
    wheel: str, members: Iterable[tuple[str, str]], what: str, remedy: str
) -> list[bytes]:
    """`members` are (path, SHA-256). The wheel is only downloaded: none of its code runs."""
    import subprocess

    log.info("Fetching the %s once, from Google's %s wheel.", what, wheel)
    with tempfile.TemporaryDirectory() as folder:
        # Any platform's wheel holds the same data, so name one that is known to exist.
        pip = subprocess.run(
            [sys.executable, "-m", "pip", "download", wheel, "--no-deps", "--dest", folder]
            + ["--only-binary=:all:", "--platform=manylinux_2_28_x86_64", "--python-version=3.11"],
            stdout=2 if log.isEnabledFor(logging.INFO) else subprocess.DEVNULL,  # pip's progress
            stderr=subprocess.PIPE,
            text=True,
        )
        if pip.returncode:
            reason = pip.stderr.strip().rpartition("\n")[2]
            raise UserError(f"Could not fetch the {what} ({reason}). {remedy}")
        with zipfile.ZipFile(next(Path(folder).glob("*.whl"))) as archive:
            return [checked(archive.read(path), sha256, what, remedy) for path, sha256 in members]
