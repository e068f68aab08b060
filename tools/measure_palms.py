"""Run both sizes of the landmark network on real palms, for tools/train_correction.py.

python -m tools.measure_palms FOOTAGE_FOLDER OUT.npz
"""

import cmath
import itertools
import sys
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from rig.vision import crop
from rig.vision.model import load_networks
from rig.vision.networks import FULL_INPUT_PX, LandmarkNetwork, PalmNetwork
from rig.vision.photos import Photos, read_photo
from rig.vision.pruning import pruned
from rig.vision.video import Video

FACING_FRAMES = (0, 491, 3)  # of the clip: first, end and step
CROPS = 4  # of each photo, each a little off, as in video. The last is of its mirror image


def pictures(footage: Path) -> Iterator[tuple[int, int, np.ndarray]]:
    """Each with its photo's number and its digit; a frame of the clip has -1 for both."""
    for digit in range(10):
        for path in Photos(footage / "digits" / str(digit)).paths:
            yield int(path.stem.removeprefix("IMG_")), digit, read_photo(path)
    for frame in itertools.islice(
        Video(footage / "clips" / "curls_and_pinches.mp4"), *FACING_FRAMES
    ):
        assert frame.image is not None
        yield -1, -1, frame.image


def a_little_off(exact: crop.Crop, rng: np.random.Generator) -> crop.Crop:
    shift, zoom, turn = rng.normal(0, 0.02, 2), *rng.normal(0, (0.04, 0.06))
    centre = exact.centre + complex(*shift) * exact.side
    return crop.Crop(centre, exact.side * (1 + zoom), exact.turn * cmath.rect(1, turn))


def main() -> None:
    cv2.setNumThreads(1)
    networks, rng = load_networks(), np.random.default_rng(0)
    hand, find_palms = pruned(networks.hand), PalmNetwork(networks.palm, 1)
    full, quick = LandmarkNetwork(hand, 1), LandmarkNetwork(hand, 1, quick=True)
    rows = []
    for photo, digit, image in pictures(Path(sys.argv[1])):
        whole = crop.Crop(complex(*image.shape[1::-1]) / 2, max(image.shape))
        for palm in find_palms(image, whole, as_skin=False)[:1]:
            first = crop.around_palm(palm)
            seen, to_picture = full(image, first), first.to_picture(FULL_INPUT_PX)
            pixels = seen.points[:, :2] @ to_picture[:, :2].T + to_picture[:, 2]
            for number in range(CROPS if min(seen.presence, seen.rightness) >= 0.5 else 0):
                if is_left := number == CROPS - 1:
                    image, pixels[:, 0] = cv2.flip(image, 1), image.shape[1] - 1 - pixels[:, 0]
                where = a_little_off(crop.around_landmarks(pixels), rng)
                big, small = full(image, where), quick(image, where)
                rows.append((photo, digit, is_left, small.points, big.points, big.world))
    names = ("photo", "digit", "is_left", "quick", "full", "world")
    columns = dict(zip(names, zip(*rows, strict=True), strict=True))
    np.savez(sys.argv[2], allow_pickle=False, **columns)


if __name__ == "__main__":
    main()
