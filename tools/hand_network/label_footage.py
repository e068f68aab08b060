"""Label the hands in real footage with the tracker that is installed.

    python -m tools.hand_network.label_footage FOOTAGE_FOLDER

The labels that are kept here are from release 0.2.0's tracker, so that each new network's landmarks
mean what users' calibrations and policies expect. Only the turning hand in the curls clip, which
that tracker misread, was labelled by a part-trained network of ours.
"""

import sys
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

import landmarks
from rig.api import Operator
from rig.vision.photos import read_photo
from rig.vision.setup import open_tracker

PATH = Path(__file__).with_name("labels.npz")
FIRST_SET_ASIDE = 4900  # photo number: the people from here on are never trained on
TILTS_DEG = (-10, 10)
CLIPS = {  # each one's hands, and its frames whose labels can be trusted
    "curls_and_pinches": ("right", np.r_[0:491, 493:504:3, 504:528, 529:601:3, 607:621]),
    "desk_above": ("right", range(378)),
    "desk_side": ("right", range(378)),
    "two_hands_apart": ("both", range(999)),
    "two_hands_touching": ("both", range(999)),
}
Row = tuple[str, int, bool, np.ndarray, np.ndarray]  # file, frame, is it left, pixels, world


def photos(footage: Path) -> Iterator[Row]:
    """Each is the median of several readings, tilted and mirrored."""
    tracker = open_tracker("litert", None, stills=True)
    for path in sorted(footage.glob("digits/*/IMG_*")):
        if int(path.stem.removeprefix("IMG_")) >= FIRST_SET_ASIDE:
            continue
        image, readings = read_photo(path), []
        size = len(image)
        for tilt in TILTS_DEG:
            for side in "right", "left":
                move = cv2.getRotationMatrix2D((size / 2, size / 2), tilt, 1)
                if side == "left":
                    move[0] = (0, 0, size - 1) - move[0]
                moved = cv2.warpAffine(image, move, (size, size), borderMode=cv2.BORDER_REPLICATE)
                back, turn = cv2.invertAffineTransform(move), np.eye(3)
                turn[:2, :2] = back[:, :2]
                for hand in tracker.search(moved)[:1]:
                    if hand.side == side:
                        pixels = hand.pixels @ back[:, :2].T + back[:, 2]
                        readings.append(np.hstack([pixels, hand.world @ turn.T]))
        if len(readings) > len(TILTS_DEG):
            both = np.median(readings, axis=0)
            yield path.relative_to(footage).as_posix(), 0, False, both[:, :2], both[:, 2:]


def clips(footage: Path) -> Iterator[Row]:
    for name, (hands, frames) in CLIPS.items():
        with Operator(footage / (file := f"clips/{name}.mp4"), hands) as operator:
            for number, samples in enumerate(operator.frames()):
                for sample in samples if number in frames else ():
                    if sample.followed and sample.pixels is not None and sample.world is not None:
                        yield file, number, sample.side == "left", sample.pixels, sample.world


def main() -> None:
    rows = [*photos(Path(sys.argv[1])), *clips(Path(sys.argv[1]))]
    file, frame, is_left, pixels, world = map(np.array, zip(*rows, strict=True))
    world = np.where(is_left[:, None, None], world * landmarks.MIRROR, world)
    labels = {"pixels": pixels.astype(np.float16), "world": world.astype(np.float16)}
    np.savez_compressed(
        PATH, allow_pickle=False, source=file, frame=frame, is_left=is_left, **labels
    )


if __name__ == "__main__":
    main()
