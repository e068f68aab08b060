"""Measure the bundled landmarks from the public footage, and print a default calibration.

python -m tools.measure_bundled FOOTAGE_FOLDER
"""

import sys
from pathlib import Path

import numpy as np

import landmarks
import mapping
from rig import bundled
from rig.api import Operator, VisionSettings
from rig.vision.photos import Photos, read_photo
from rig.vision.setup import TRACKERS, open_tracker

DIGITS_CREDIT = (
    "Measured from the Sign Language Digits Dataset (Apache-2.0), collected and labelled by Arda "
    "Mavi and Zeynep Dikle with the students of Ankara Ayrancı Anadolu High School"
)
CLIP_CREDIT = "Measured from human_hand_video.mp4 of dexsuite/dex-retargeting (MIT)"
EDGE_ON = range(506, 527)  # frames in which stock MediaPipe sees curls that are not there


def measure_people(digits: Path) -> dict[str, np.ndarray]:
    """Each photo as both trackers see it, so that a policy serves either, and older recordings."""
    trackers, rows = {name: open_tracker(name, None, stills=True) for name in TRACKERS}, []
    for digit in range(10):
        for path in Photos(digits / str(digit)).paths:
            image = read_photo(path)
            for name, tracker in trackers.items():
                for hand in tracker.search(image)[:1]:
                    obs = landmarks.extract_features(hand.world)
                    if hand.side == "right" and landmarks.possible(obs):
                        rows.append((int(path.stem.removeprefix("IMG_")), digit, name, obs))
    for tracker in trackers.values():
        tracker.close()
    rows.sort(key=lambda row: row[0])  # one person's photos have consecutive numbers
    photo, digit_of, tracker_of, obs = map(np.array, zip(*rows, strict=True))
    return {"obs": obs.astype(np.float16), "digit": digit_of, "photo": photo, "tracker": tracker_of}


def default_calibration(people: dict[str, np.ndarray]) -> mapping.Calibration:
    """Each end is where most people's version of that extreme lies, not the keenest person's."""
    raw, digit = mapping.raw_signals(people["obs"].astype(float)), people["digit"]
    open_hand, thumb_across, pointing = raw[digit == 5], raw[digit == 4], raw[digit == 1]
    lo, hi = np.percentile(open_hand, 65, axis=0), np.percentile(pointing, 80, axis=0)
    lo[0], hi[0] = np.percentile(raw[digit == 6, 0], 25), np.percentile(open_hand[:, 0], 60)
    lo[1], hi[1] = np.percentile(open_hand[:, 1], 40), np.percentile(raw[:, 1], 90)
    hi[2] = np.percentile(thumb_across[:, 2], 80)
    hi[3] = hi[4]  # no digit curls the index finger fully
    lo[3:] = lo[3:].max()  # a relaxed finger is open too, and these hands are stretched
    return mapping.Calibration(lo.round(1), hi.round(1))


def main() -> None:
    footage = Path(sys.argv[1])
    people = measure_people(footage / "digits")
    np.savez_compressed(
        bundled.PEOPLE, allow_pickle=False, version=1, credit=DIGITS_CREDIT, **people
    )
    # Not written: a change to the bundled one would change what uncalibrated users' hands do.
    stock = {name: values[people["tracker"] == "mediapipe"] for name, values in people.items()}
    print(default_calibration(stock).to_json())

    # Stock landmarks, as other programs and older logs hold.
    clip = footage / "clips" / "curls_and_pinches.mp4"
    with Operator(clip, "right", vision=VisionSettings(tracker="mediapipe")) as operator:
        world = np.array([sample.world for sample in operator], np.float32)
    followed = ~np.isin(np.arange(len(world)), EDGE_ON)
    np.savez_compressed(
        bundled.RECORDING, version=1, credit=CLIP_CREDIT, world=world, followed=followed
    )


if __name__ == "__main__":
    main()
