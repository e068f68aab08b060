"""sample.wrist from each of the two desk cameras, against the wrist triangulated from both."""

import json
import math

import cv2
import numpy as np

from benchmarks.common import clip, footage
from rig.api import Operator, VisionSettings
from rig.helpers import landmarks

NAMES = "desk_above", "desk_side"
CAMERAS = json.loads(footage("clips", "desk_cameras.json").read_text())
CALIBRATED_PX = 720  # the calibration is of each frame's central square


def track(name, fov):
    with Operator(clip(name), "right", vision=VisionSettings(camera_fov=fov)) as operator:
        return [
            (s.wrist, s.pixels, s.world, s.image.shape) if s.followed else None for s in operator
        ]


def rays(name, pixels, shape):
    corner = (np.array(shape[1::-1]) - CALIBRATED_PX) / 2
    matrix, distortion = (np.array(CAMERAS[name][key]) for key in ("matrix", "distortion"))
    return cv2.undistortPoints((pixels - corner)[:, None].astype(float), matrix, distortion)[:, 0].T


def spread(values, unit):
    return f"{np.median(values):.0f} {unit} (p90 {np.percentile(values, 90):.0f})"


def measure(fov):
    pairs = [pair for pair in zip(*(track(name, fov) for name in NAMES), strict=True) if all(pair)]
    views = [np.column_stack([CAMERAS[name]["R"], CAMERAS[name]["T"]]) for name in NAMES]
    hands = []
    for pair in pairs:
        seen = (
            rays(name, pixels, shape)
            for name, (_, pixels, _, shape) in zip(NAMES, pair, strict=True)
        )
        points = cv2.triangulatePoints(*views, *seen)
        hands.append((points[:3] / points[3]).T)
    hands = np.array(hands)
    # The calibration states no unit, so the hand's own size sets it: that error is not measured.
    ours = np.array([pair[0][2] for pair in pairs])
    sizes = [np.median(landmarks.length(landmarks.bones(h)[:, 1:, 0])) for h in (ours, hands)]
    metres = sizes[0] / sizes[1]
    print(f"Field of view {fov:.0f} degrees, {len(pairs)} frames that both cameras follow:")
    turns = []
    for number, (name, view) in enumerate(zip(NAMES, views, strict=True)):
        poses = np.array([pair[number][0] for pair in pairs])
        true = metres * (hands[:, landmarks.WRIST] @ view[:, :3].T + view[:, 3])
        error = 1000 * (poses[:, :3, 3] - true)
        turns.append(view[:, :3].T @ poses[:, :3, :3])
        print(
            f"  {name}, {np.median(true[:, 2]):.2f} m away: across "
            f"{spread(landmarks.length(error[:, :2]), 'mm')}, "
            f"in depth {spread(abs(error[:, 2]), 'mm')}"
            f", bias {np.median(error[:, 2]):+.0f}; turned "
            f"{spread(angles(turns[-1], landmarks.canonical(hands)[1]), 'degrees')}"
        )
    print(f"  the two cameras' orientations differ by {spread(angles(*turns), 'degrees')}")


def angles(one, other):
    return np.degrees(np.arccos((((one * other).sum(axis=(1, 2)) - 1) / 2).clip(-1, 1)))


def main():
    height, width = cv2.VideoCapture(str(clip(NAMES[0]))).read()[1].shape[:2]
    focal = CAMERAS[NAMES[0]]["matrix"][0][0]
    measure(2 * math.degrees(math.atan(math.hypot(width, height) / 2 / focal)))
    measure(VisionSettings.camera_fov)


if __name__ == "__main__":
    main()
