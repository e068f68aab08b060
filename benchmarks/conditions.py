"""The tracker in what people's cameras really see. TRACKER=mediapipe gives stock figures.

A frame is wild if it is followed with a finger over 0.4 from where the clean picture has it.
"""

import itertools

import cv2
import numpy as np

from benchmarks.common import clip, footage
from benchmarks.views import VISION, is_set_aside
from rig.api import Operator
from rig.vision.photos import Photos
from rig.vision.video import Video

WILD = 0.4
HOLD_FRAMES = 15  # for which a photo is shown, as a clip of its own: half a second
PHOTOS = 60


def conditions(hand, rng):
    """Each spoils a picture in which the hand has these (21, 2) pixels."""
    size = np.ptp(hand, axis=0).max()
    across = (hand[6] + hand[14]) / 2 + np.outer([-0.5, 0.5], (size, 0))
    streak = np.ones((round(0.08 * size) | 1, 1))

    def far(image):
        small = cv2.resize(image, None, None, 54 / size, 54 / size, cv2.INTER_AREA)
        picture = np.full((720, 1280, 3), 128, np.uint8)
        picture[120 : 120 + len(small), 800 : 800 + small.shape[1]] = small
        return picture

    def glove(image):
        hue, saturation, value = cv2.split(cv2.cvtColor(image, cv2.COLOR_BGR2HSV))
        hue = ((hue.astype(int) + 100) % 180).astype(np.uint8)
        return cv2.cvtColor(
            np.dstack([hue, cv2.add(saturation, saturation), value]), cv2.COLOR_HSV2BGR
        )

    return {
        "clean": lambda image: image,
        "blurred": lambda image: cv2.filter2D(image, -1, streak / streak.sum()),
        "dim": lambda image: (
            (0.2 * image + rng.normal(0, 4, (*image.shape[:2], 1))).clip(0, 255).astype(np.uint8)
        ),
        "pen": lambda image: cv2.line(
            image.copy(), *across.astype(int).tolist(), (96, 32, 32), round(0.08 * size)
        ),
        "glove": glove,
        "far": far,
    }


def fingers(images):
    with Operator(images, "right", vision=VISION) as operator:
        return np.array([s.target[3:] if s.followed else [np.nan] * 4 for s in operator])


def report(title, takes):
    """Each take is a list of pictures, and the first frame that counts."""
    results, rng = {}, np.random.default_rng(0)
    for images, first in takes:
        with Operator(images, "right", vision=VISION) as operator:
            seen = [sample.pixels for sample in operator if sample.followed]
        for name, spoil in conditions(np.median(seen, axis=0), rng).items() if seen else ():
            results.setdefault(name, []).append(fingers([*map(spoil, images)])[first:])
    print(title)
    for name, runs in results.items():
        error = abs(np.vstack(runs) - np.vstack(results["clean"])).max(axis=1)
        followed = np.isfinite(np.vstack(runs)[:, 0]).mean()
        print(f"  {name:8} {followed:6.1%} followed, {(error > WILD).mean():5.1%} wild", flush=True)


def video(name, frames):
    images = (frame.image for frame in itertools.islice(Video(clip(name)), frames))
    return [
        cv2.resize(i, None, None, 640 / i.shape[1], 640 / i.shape[1], cv2.INTER_AREA)
        for i in images
    ]


def main():
    report(
        "Curls and pinches, which our network was trained on",
        [(video("curls_and_pinches", 490), 0)],
    )
    report("A still palm, which it was not", [(video("still_palm", 200), 0)])
    for name, folders in (
        ("Digits", footage("digits").iterdir()),
        ("Throws", footage("from_behind").iterdir()),
    ):
        sources = [Photos(folder) for folder in sorted(folders)]
        paths = [path for source in sources for path in source.paths if is_set_aside(path)]
        paths = np.random.default_rng(0).choice(paths, PHOTOS, replace=False)
        images = (next(iter(Photos(path))).image for path in paths)
        takes = (([image] * HOLD_FRAMES, HOLD_FRAMES - 1) for image in images)
        report(f"{name} that were set aside, after half a second", takes)


if __name__ == "__main__":
    main()
