"""How much the commands depend on the side from which the camera sees the hand.

TRACKER=mediapipe in the environment gives the same figures for stock MediaPipe.
"""

import os
import tempfile
import zlib
from pathlib import Path

import numpy as np

import config
import landmarks
import mapping
import poses
from benchmarks.common import ROOT, clip, footage, stage
from rig import bundled
from rig.api import Operator, VisionSettings
from rig.policy import Policy
from rig.vision.photos import Photos
from tools.hand_network.label_footage import FIRST_SET_ASIDE

THROWS = {"rock": [1, 1, 1, 1], "paper": [0, 0, 0, 0], "scissors": [0, 0, 1, 1]}
VISION = VisionSettings(tracker=os.environ.get("TRACKER", "litert"))


def is_set_aside(path):
    """For judging tools/hand_network. The default tracker was chosen by these photos too."""
    if path.parent.name == "six_views":
        return zlib.crc32(path.stem.rpartition("_")[0].encode()) % 3 == 0
    if path.parent.name in THROWS:
        return int(path.stem) % 3 == 0
    return int(path.stem.removeprefix("IMG_")) >= FIRST_SET_ASIDE


def parts(folder):
    """Each with a mask of the folder's photos."""
    aside = np.array([is_set_aside(path) for path in Photos(folder).paths])
    return {"tuned on": ~aside, "set aside": aside}


def commands(source, hand=None, policy=None):
    """(N, 7) channels, NaN where the frame is not followed."""
    with Operator(source, hand, policy=policy, vision=VISION) as operator:
        return np.array([s.channels if s.followed else s.channels * np.nan for s in operator])


def view_share(channels, shapes):
    """For each channel: the pooled variance among the views of a shape, over the whole variance."""
    names, shape = np.unique(shapes, return_inverse=True)
    means = np.array([channels[shape == number].mean(axis=0) for number in range(len(names))])
    within = np.square(channels - means[shape]).sum(axis=0) / (len(channels) - len(names))
    return within / channels.var(axis=0, ddof=1)


def six_views(policy):
    shapes = np.array([path.stem.rpartition("_")[0] for path in Photos(footage("six_views")).paths])
    for name, controller in ("expert", None), ("policy", policy):
        channels = commands(footage("six_views"), "right", controller)
        for part, photos in parts(footage("six_views")).items():
            followed = photos & np.isfinite(channels[:, 0])
            share = view_share(channels[followed], shapes[followed])
            print(
                f"View share, {name}, {part}: {share.mean():.3f} {share.round(2)}; "
                f"{followed[photos].mean():.1%} of {photos.sum()} followed; "
                f"least standard deviation {channels[followed].std(axis=0).min():.2f}"
            )


def stored_files():
    """Files of format 1 on the clip's palm-facing frames, against stock landmarks."""
    with Operator(clip("curls_and_pinches"), vision=VISION) as operator:
        worlds = np.array([[s.world for s in operator], np.load(bundled.RECORDING)["world"]])[
            :, :491
        ]
    policy = Policy.load(ROOT / "tests" / "stored" / "v1" / "teleop_policy.pt")
    obs = landmarks.extract_features(worlds)
    expert, learned = (
        np.ptp(c, axis=0).mean() for c in (mapping.expert(obs, policy.calibration), policy(obs))
    )
    distance = 1000 * landmarks.length(worlds[0] - worlds[1]).mean()
    print(
        f"From stock: calibration {expert:.3f}, policy {learned:.3f}; landmarks {distance:.0f} mm"
    )


def main():
    stored_files()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        stage(folder, "collect_teleop", "--headless", "--source", bundled.RECORDING)
        stage(folder, "train_teleop_bc")
        policy = folder / config.POLICY_PATH
        six_views(policy)
        right = {}
        for throw, curled in THROWS.items():
            fingers = commands(folder := footage("from_behind", throw), policy=policy)[:, 3:]
            is_right = ((fingers > 0.5) == curled).all(axis=1) & np.isfinite(fingers[:, 0])
            for part, photos in parts(folder).items():
                right.setdefault(part, []).extend(is_right[photos])
        for part, results in right.items():
            print(f"Throws from behind, {part}: {np.mean(results):.1%} right, of {len(results)}")
        apart = abs(commands(clip("desk_above")) - commands(clip("desk_side")))
        both = np.isfinite(apart[:, 0])
        apart = apart[both].mean(axis=0)
        print(f"Desk cameras: {apart.mean():.3f} apart {apart.round(2)}, on {both.sum()} frames")
        pointing = commands(footage("digits", "1"), policy=policy)
        for part, photos in parts(footage("digits", "1")).items():
            curled = poses.to_joints(pointing[photos & np.isfinite(pointing[:, 0])])[:, 4:] > 55
            print(f"A pointing hand's other fingers beyond 55 degrees, {part}: {curled.mean():.1%}")


if __name__ == "__main__":
    main()
