"""File sources (a video, photos or recorded landmarks), and playing them at their own rate."""

import os
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

import cv2
import numpy as np

from rig.files import checked_array, read_npz
from rig.helpers import UserError, config
from rig.vision.frame import BrokenSource, Frame, Source

DEFAULT_FPS = 30.0
PHOTO_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".webp", ".tif", ".tiff")
PHOTO_SIDE_PX = (240, 1920)  # a photo's long side is brought within these
PHOTO_BORDER = 0.25  # of the long side: the palm detector misses a hand that fills the picture
SAME_POSE_M = 0.015  # mean distance between the landmarks of one hand, a frame apart
MISSING_TAIL = 0.1  # a container's frame count is an estimate, but not this far out
LONGEST_CATCH_UP_S = 0.1  # a file that decodes slower than it plays must still show something
SOURCE_KINDS = "Give --source a camera number, a video, a folder of photos or a landmark .npz."


def open_file(path: Path) -> Source:
    if not path.exists():
        raise UserError(f"There is no {path}. {SOURCE_KINDS}")
    if path.is_dir() or path.suffix.lower() in PHOTO_SUFFIXES:
        return Photos(path)
    return Landmarks(path) if path.suffix.lower() == ".npz" else Video(path)


class Video:
    def __init__(self, path: Path) -> None:
        # Decoding threads run on while a frame is tracked, so give them only the spare cores.
        threads = [cv2.CAP_PROP_N_THREADS, max(1, (os.cpu_count() or 1) - 4)]
        self._capture = cv2.VideoCapture(str(path.resolve()), cv2.CAP_FFMPEG, threads)
        self._capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)
        self._path = path
        readable, self._first = self._capture.read()
        if not readable:
            raise UserError(f"{path} is damaged, cut short or not a video. {SOURCE_KINDS}")
        fps = self._capture.get(cv2.CAP_PROP_FPS)
        self._period_s = 1 / (fps if fps > 0 else DEFAULT_FPS)
        height, width = self._first.shape[:2]
        self.description = f"video {width}x{height} at {1 / self._period_s:.0f} fps"

    def __iter__(self) -> Iterator[Frame]:
        promised = self._capture.get(cv2.CAP_PROP_FRAME_COUNT)
        image, readable, count, t = self._first, True, 0, -self._period_s
        while readable:
            stamp = self._capture.get(cv2.CAP_PROP_POS_MSEC) / 1000
            t = stamp if stamp > t else t + self._period_s
            yield Frame(t, image)
            count += 1
            readable, image = self._capture.read()
        # With a variable frame rate, one of the two measures may fall short, but not both.
        if max(count, t / self._period_s + 1) < (1 - MISSING_TAIL) * promised - 2:
            raise BrokenSource(
                f"{self._path} is cut short or damaged: it ends after {count} of "
                f"{promised:.0f} frames. Copy or export it again."
            )

    def close(self) -> None:
        self._capture.release()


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


class Photos:
    def __init__(self, path: Path) -> None:
        self.paths = [
            photo
            for photo in (sorted(path.iterdir()) if path.is_dir() else [path])
            if photo.suffix.lower() in PHOTO_SUFFIXES and not photo.name.startswith(".")
        ]
        if not self.paths:
            raise UserError(f"{path} holds no photos ({' '.join(PHOTO_SUFFIXES)}). {SOURCE_KINDS}")
        self.description = f"{len(self.paths)} photos"

    def __iter__(self) -> Iterator[Frame]:
        for number, path in enumerate(self.paths):
            yield Frame(number / DEFAULT_FPS, read_photo(path), still=True)

    def close(self) -> None:
        """No file is held open."""


class Landmarks:
    def __init__(self, path: Path) -> None:
        arrays = read_npz(path, "landmark recording", SOURCE_KINDS)
        self._world = checked_array(path, arrays, "world", (-1, 21, 3), SOURCE_KINDS)
        count = len(self._world)
        if not count:
            raise UserError(f"{path} holds no frames. {SOURCE_KINDS}")
        defaults = {"t": np.arange(count) / DEFAULT_FPS, "still": np.zeros(count, bool)}
        self._t, self._still = (
            checked_array(path, defaults | arrays, name, (count,), "Give one value a frame.")
            for name in defaults
        )
        self._t = self._t.astype(float)
        if not (np.isfinite(self._t).all() and (np.diff(self._t) >= 0).all()):
            raise UserError(f"{path}: `t` must be seconds that never go back. Correct or omit it.")
        self._sides = self._read_sides(path, arrays.get("side", np.array("right")))
        self.description = f"{count} frames of landmarks"

    def _read_sides(self, path: Path, stored: np.ndarray) -> np.ndarray:
        count = len(self._world)
        refusal = UserError(f'{path}: `side` must be "left" or "right", once or for each frame.')
        if stored.shape not in ((), (1,), (count,)) or stored.dtype.kind not in "US":
            raise refusal
        sides = np.strings.lower(np.broadcast_to(stored.astype(str), count))
        if not np.isin(sides[np.isfinite(self._world).all(axis=(1, 2))], config.SIDES).all():
            raise refusal
        # A hand that has hardly moved since the last frame has not become the other hand.
        with np.errstate(all="ignore"):
            moved = np.linalg.norm(np.diff(self._world, axis=0), axis=-1).mean(axis=-1)
        same_hand = (moved < SAME_POSE_M) & (self._still[1:] == 0)
        run = np.r_[0, np.cumsum(~same_hand)]
        votes = np.bincount(run, np.where(sides == "left", -1, 1))[run]
        return np.where(votes == 0, sides, np.where(votes > 0, "right", "left"))

    def __iter__(self) -> Iterator[Frame]:
        for t, world, side, still in zip(
            self._t, self._world, self._sides, self._still, strict=True
        ):
            yield Frame(float(t), world=world, side=str(side), still=bool(still))

    def close(self) -> None:
        """No file is held open."""


def paced(frames: Iterable[Frame]) -> Iterator[Frame]:
    """Each frame when it is due. As with a camera, one is skipped if its successor is due too."""
    start, previous_t, asked_at = None, 0.0, 0.0
    for frame in frames:
        now = time.perf_counter()
        if start is None:
            start, previous_t = now - frame.t, frame.t
        late, period, previous_t = now - start - frame.t, frame.t - previous_t, frame.t
        if late > period > 0 and now - asked_at < LONGEST_CATCH_UP_S:
            continue
        time.sleep(max(0.0, -late))
        yield frame
        asked_at = time.perf_counter()
