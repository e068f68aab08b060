"""Real hands with their labels, all as right hands, and real scenes with no hand in them."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path

import cv2
import numpy as np
import skimage.data
import torch
from torch import Tensor

import landmarks
from rig import bundled
from rig.vision.crop import Crop, around_landmarks
from rig.vision.networks import cut
from rig.vision.photos import read_photo

LABELS = Path(__file__).with_name("labels.npz")
SIZE_PX, ROOM = 256, 1.6  # a picture is this many times the tracker's crop
SCENE_PX, SCENE_EVERY = 448, 4  # of a clip's frames, for each 50 that it has
SCENES = ("astronaut", "camera", "chelsea", "coffee", "rocket", "brick", "grass", "gravel", "coins")
# For each source: its share of the real pictures in a batch, and of its label in a target.
SOURCES = {"digits": (0.5, 0.65), "curls": (0.2, 0.85), "desk": (0.2, 0.4), "two_hands": (0.1, 0.3)}
TURNING, TURNING_ODDS = range(491, 607), 5  # an open hand in the curls clip, which looks pinched
STOCK_SHARE = 0.4  # of a label, as calibrations of format 1 were made with stock MediaPipe


def bones_of(world: np.ndarray) -> np.ndarray:
    """(..., 21, 3) -> (..., 20, 3) palms"""
    return landmarks.bones(landmarks.points(landmarks.extract_features(world))).reshape(-1, 20, 3)


class Footage:
    def __init__(self, folder: Path) -> None:
        labels = dict(np.load(LABELS))
        files, self._frames = labels["source"], labels["frame"]
        self._is = {name: np.strings.find(files, name) >= 0 for name in SOURCES}
        pixels, self.world = (labels[name].astype(np.float32) for name in ("pixels", "world"))
        pictures, points, scenes = [], [], [getattr(skimage.data, name)() for name in SCENES]
        for row, image in enumerate(_images(folder, files, self._frames)):
            crop = around_landmarks(pixels[row])
            half = ROOM * crop.side / 2
            to_picture = Crop(crop.centre, 2 * half, 1).to_picture(SIZE_PX)
            picture = cut(image, to_picture, SIZE_PX, cv2.BORDER_REPLICATE)
            marks = (pixels[row] @ (1, 1j) - crop.centre) / half
            pictures.append(picture[:, ::-1] if labels["is_left"][row] else picture)
            points.append(-marks.conj() if labels["is_left"][row] else marks)
            hands = (files == files[row]) & (self._frames == self._frames[row])
            has_all = hands.sum() == 1 + self._is["two_hands"][row]
            frames = self._frames[files == files[row]].max()
            if self._frames[row] % (SCENE_EVERY * (1 + frames // 50)) == 1 and has_all:
                scenes.append(_without(image, pixels[hands]))
        scenes = [
            cv2.resize(s if s.ndim == 3 else np.dstack([s] * 3), (SCENE_PX,) * 2) for s in scenes
        ]
        self.pictures, self.scenes = (
            torch.tensor(np.array(images)).permute(0, 3, 1, 2) for images in (pictures, scenes)
        )
        self.points = torch.tensor(np.array(points, np.complex64))
        self.axes = torch.tensor(landmarks.canonical(self.world)[1])
        self.bones = torch.tensor(self._leaning_to_stock(bones_of(self.world), files))
        odds, trust = np.array([*SOURCES.values()]).T
        members = np.array([*self._is.values()])
        is_turning = self._is["curls"] & np.isin(self._frames, TURNING)
        each = odds / members.sum(axis=1) @ members
        self.odds = torch.tensor(each * np.where(is_turning, TURNING_ODDS, 1))
        self.trust = torch.tensor(trust @ members).float()
        is_side_on = np.strings.startswith(files, "digits/0") | is_turning
        self.faces_camera = torch.tensor((self._is["digits"] | self._is["curls"]) & ~is_side_on)

    def averaged_over_cameras(self, bones: Tensor) -> Tensor:
        """The desk's two clips are one take."""
        bones = bones.clone()
        for frame in np.unique(self._frames[self._is["desk"]]):
            rows = torch.tensor(self._is["desk"] & (self._frames == frame))
            bones[rows] = bones[rows].mean(0)
        return bones

    def _leaning_to_stock(self, bones: np.ndarray, files: np.ndarray) -> np.ndarray:
        """In a small photo stock MediaPipe under-reads a curled finger, so there only the thumb."""
        stock, people = bones.copy(), np.load(bundled.PEOPLE)
        curls = self._is["curls"] & (self._frames < 491)
        stock[curls] = bones_of(np.load(bundled.RECORDING)["world"][self._frames[curls]])
        is_stock = (people["tracker"] == "mediapipe") & (people["digit"] > 0)
        for photo, obs in zip(people["photo"][is_stock], people["obs"][is_stock], strict=True):
            rows = np.strings.find(files, f"IMG_{photo}.") >= 0
            stock[rows, :4] = bones_of(landmarks.points(obs))[0, :4]
        return bones + np.float32(STOCK_SHARE) * (stock - bones)


def _images(folder: Path, files: np.ndarray, frames: np.ndarray) -> Iterator[np.ndarray]:
    @cache
    def video(file: str) -> cv2.VideoCapture:
        return cv2.VideoCapture(str(folder / file))

    for file, frame in zip(files, frames, strict=True):
        if file.startswith("digits"):
            image = read_photo(folder / file)
        while file.startswith("clips") and video(file).get(cv2.CAP_PROP_POS_FRAMES) <= frame:
            image = video(file).read()[1]
        yield cv2.cvtColor(image, cv2.COLOR_BGR2RGB)


def _without(image: np.ndarray, hands: np.ndarray) -> np.ndarray:
    """Painted out. The arms stay."""
    mask = np.zeros(image.shape[:2], np.uint8)
    for hand in hands:
        hull = cv2.convexHull(hand.astype(np.int32))
        cv2.fillConvexPoly(mask, hull, 1)
        cv2.polylines(mask, [hull], True, 1, round(0.3 * np.ptp(hand, axis=0).max()))
    return cv2.inpaint(image, mask, 3, cv2.INPAINT_TELEA)
