"""File sources: a video, photos or recorded landmarks."""

from pathlib import Path

from rig.helpers import UserError
from rig.vision import address
from rig.vision.frame import SOURCE_KINDS, Source
from rig.vision.landmark_file import Landmarks
from rig.vision.photos import PHOTO_SUFFIXES, UNREADABLE_SUFFIXES, Photos
from rig.vision.video import Video


def open_file(path: Path) -> Source:
    if not path.exists():
        if address.shown(str(path)) != str(path):
            raise UserError(f"That source is no file. {address.NEEDS_SCHEME}")
        raise UserError(f"There is no {path}. {SOURCE_KINDS}")
    if path.is_dir() or path.suffix.lower() in PHOTO_SUFFIXES + UNREADABLE_SUFFIXES:
        return Photos(path)
    return Landmarks(path) if path.suffix.lower() == ".npz" else Video(path)
