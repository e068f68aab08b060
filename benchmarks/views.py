"""How much the commands depend on the side from which the camera sees the hand.

TRACKER=mediapipe in the environment gives the same figures for stock MediaPipe.
"""

import os
import tempfile
import zlib
from pathlib import Path

import cv2
import numpy as np

import config
import landmarks
import mapping
import poses
from benchmarks.common import ROOT, clip, footage, stage, trained_folder
from rig import bundled
from rig.api import Operator, VisionSettings
from rig.hand import contacts
from rig.policy import Policy
from rig.vision.photos import Photos
from tools.hand_network.label_footage import FIRST_SET_ASIDE
from tools.hand_network.label_footage import PATH as LABELS

THROWS = {"rock": [1, 1, 1, 1], "paper": [0, 0, 0, 0], "scissors": [0, 0, 1, 1]}
SKIN_TONES = (1, 1, 1), (0.55, 0.62, 0.7), (0.3, 0.33, 0.4)  # gains of blue, green and red
VISION = VisionSettings(tracker=os.environ.get("TRACKER", "litert"))


def is_set_aside(path):
    """Our network neither learned from these, nor was it chosen by them."""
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


def stored_files(folder):
    """On the clip's palm-facing frames, against the landmarks that each release gave."""
    with Operator(clip("curls_and_pinches"), vision=VISION) as operator:
        ours = landmarks.extract_features([sample.world for sample in operator][:491])
    labels = np.load(LABELS)
    rows = (labels["source"] == "clips/curls_and_pinches.mp4") & (labels["frame"] < 491)
    second = np.full((491, 21, 3), np.nan, np.float32)
    second[labels["frame"][rows]] = labels["world"][rows]
    np.savez(folder / "second.npz", world=second)
    np.savez(folder / "held.npz", world=np.tile(second[16:31], (6, 1, 1)))  # the thumb across
    data = "--headless", "--out", "old.npz", "--source"
    stage(folder, "collect_teleop", *data, "second.npz")
    stage(folder, "collect_teleop", *data, "held.npz", "--teach", "90,20,60,0,0,0,70")
    stage(folder, "train_teleop_bc", "--data", "old.npz", "--out", "old.pt")
    for name, path, world in (
        ("0.1.0", ROOT / "tests/stored/v1/teleop_policy.pt", np.load(bundled.RECORDING)["world"]),
        ("0.2.0, with a taught pose", folder / "old.pt", second),
    ):
        policy, obs = Policy.load(path), np.array([ours, landmarks.extract_features(world[:491])])
        expert, learned = (
            np.ptp(c, axis=0) for c in (mapping.expert(obs, policy.calibration), policy(obs))
        )
        print(
            f"From {name}: calibration {np.nanmean(expert):.3f}, policy {np.nanmean(learned):.3f}, "
            f"and {learned[16:31].mean():.3f} with the thumb across"
        )


def digits(policy):
    folders = [footage("digits", str(digit)) for digit in range(10)]
    joints = {n: poses.to_joints(commands(folders[n], "right", policy)) for n in (1, *range(3, 10))}
    for part in parts(folders[0]):
        seen = {n: j[parts(folders[n])[part] & np.isfinite(j[:, 0])] for n, j in joints.items()}
        pinches = np.hstack([contacts.pinching(seen[9 - finger])[:, finger] for finger in range(4)])
        false = contacts.pinching(np.vstack([seen[3], seen[4], seen[5]])).any(axis=1)
        print(
            f"Digits, {part}: {pinches.mean():.1%} of {len(pinches)} pinches close, "
            f"{false.mean():.1%} false; a pointing hand's other fingers beyond 55 degrees "
            f"{(seen[1][:, 4:] > 55).mean():.1%} of {seen[1][:, 4:].size}"
        )


def skin_colours():
    """Flat hands with their skin, and nothing else, darkened. Real dark skin shines more."""
    folders = footage("digits", "5"), footage("from_behind", "paper")
    paths = [path for folder in folders for path in Photos(folder).paths if is_set_aside(path)]
    for tone in SKIN_TONES:
        with tempfile.TemporaryDirectory() as name:
            for path in paths:
                image = cv2.imread(str(path))
                redness = cv2.cvtColor(image, cv2.COLOR_BGR2Lab)[..., 1]
                skin = cv2.threshold(redness, 0, 1, cv2.THRESH_OTSU)[1].astype(float)
                gain = 1 + cv2.blur(skin, (3, 3))[..., None] * (np.array(tone) - 1)
                cv2.imwrite(f"{name}/{path.stem}.png", (image * gain).astype(np.uint8))
            fingers = commands(Path(name))[:, 3:]
        is_open = (fingers < 0.5).all(axis=1)
        print(f"Flat hands set aside, skin times {tone}: {is_open.mean():.1%} of {len(paths)} open")


def main():
    with trained_folder() as folder:
        stored_files(folder)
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
        digits(policy)
    skin_colours()
    turning = commands(clip("curls_and_pinches"))[500:601, 3:]
    print(
        f"An open hand turning edge-on: curls by {np.nanmax(turning):.2f} at most; "
        f"{np.isfinite(turning).mean():.0%} followed"
    )


if __name__ == "__main__":
    main()
