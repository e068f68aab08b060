"""A photo, or a folder of them, as a source."""

import logging
import re
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from rig.helpers import UserError
from rig.vision.frame import DEFAULT_FPS, SOURCE_KINDS, BrokenSource, Frame

PHOTO_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".webp", ".tif", ".tiff")
UNREADABLE_SUFFIXES = (".heic", ".heif")  # what phones save; OpenCV has no decoder for them
SYSTEM_FILES = ("thumbs.db", "desktop.ini")
PHOTO_SIDE_PX = (240, 1920)  # a photo's long side is brought within these
PHOTO_BORDER = 0.25  # of the long side: the palm detector misses a hand that fills the picture
MOST_NAMED = 5  # of the files that were passed over

log = logging.getLogger(__name__)


def read_photo(path: Path) -> np.ndarray:
    content = np.fromfile(path, np.uint8)  # imread cannot open every name on Windows
    image = cv2.imdecode(content, cv2.IMREAD_COLOR) if content.size else None
    if image is None:
        raise BrokenSource(f"{path} is damaged or not a photo. Remove it, or export it again.")
    long_side = max(image.shape[:2])
    wanted = int(np.clip(long_side, *PHOTO_SIDE_PX))
    method = cv2.INTER_CUBIC if wanted > long_side else cv2.INTER_AREA
    image = cv2.resize(image, None, None, wanted / long_side, wanted / long_side, method)
    border = round(PHOTO_BORDER * wanted)
    return cv2.copyMakeBorder(image, border, border, border, border, cv2.BORDER_REPLICATE)


def _natural_order(path: Path) -> tuple[list[str | int], str]:
    """img before img (2), img2 before img10, and capitals with the small letters."""
    parts = re.split(r"(\d+)", path.stem.casefold())
    return [int(part) if n % 2 else part for n, part in enumerate(parts)], path.name


class Photos:
    kind = "photos"

    def __init__(self, path: Path) -> None:
        self.paths: list[Path] = []
        others = []
        for file in sorted(path.iterdir(), key=_natural_order) if path.is_dir() else [path]:
            if file.name.startswith(".") or file.name.lower() in SYSTEM_FILES:
                continue
            if file.suffix.lower() in PHOTO_SUFFIXES and file.is_file():
                self.paths.append(file)
            else:
                others.append(file.name)
        more = f" and {len(others) - MOST_NAMED} more" * (len(others) > MOST_NAMED)
        passed_over = (
            f"Passed over {', '.join(others[:MOST_NAMED])}{more}: only "
            f"{' '.join(PHOTO_SUFFIXES)} files are read. Export HEIC photos as JPEG."
        )
        if not self.paths:
            raise UserError(f"{path} holds no photos. {passed_over if others else SOURCE_KINDS}")
        if others:
            log.info(passed_over)
        self.description = f"{len(self.paths)} photos"

    def __iter__(self) -> Iterator[Frame]:
        for number, path in enumerate(self.paths):
            yield Frame(number / DEFAULT_FPS, read_photo(path), still=True)

    def close(self) -> None:
        """No file is held open."""
