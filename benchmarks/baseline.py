"""The usual teleoperation loop, to measure against.

Stock MediaPipe in video mode, a torch forward pass, an exponential average of 0.7, a "send if
1/30 s has passed" gate, and the drawing, all on one thread. It has none of our guards, so it only
ever talks to the emulator.
"""

import argparse
import time
from pathlib import Path

import cv2
import mediapipe as mp
import numpy as np
import torch
from aero_open_sdk.aero_hand import AeroHand
from mediapipe.tasks.python import BaseOptions, vision

import landmarks
import poses
from rig.vision import pacing, video
from rig.vision.model import load_networks


def load_policy(path):
    stored = torch.load(path, weights_only=True)

    @torch.no_grad()
    def forward(obs):
        values = (torch.from_numpy(obs) - stored["input_mean"]) @ stored["input_whitening"]
        for layer in stored["weights"]:
            summed = values @ layer[:-1] + layer[-1]
            values = torch.nn.functional.silu(summed)
        return torch.sigmoid(summed).numpy()

    return forward


def main():
    parser = argparse.ArgumentParser()
    for flag in "--source", "--log", "--port":
        parser.add_argument(flag)
    parser.add_argument("--headless", action="store_true")
    args = parser.parse_args()
    torch.set_num_threads(1)
    policy = load_policy("teleop_policy.pt")
    model = BaseOptions(model_asset_path=str(load_networks().path))
    options = vision.HandLandmarkerOptions(model, running_mode=vision.RunningMode.VIDEO)
    hand = AeroHand(args.port) if args.port else None
    frames = video.Video(Path(args.source))
    rows, smoothed, sent_at = [], None, 0.0
    with vision.HandLandmarker.create_from_options(options) as landmarker:
        for frame in pacing.paced(frames) if hand else frames:
            start = time.perf_counter()
            rgb = mp.Image(mp.ImageFormat.SRGB, cv2.cvtColor(frame.image, cv2.COLOR_BGR2RGB))
            result = landmarker.detect_for_video(rgb, round(1000 * frame.t))
            tracked = time.perf_counter()
            world, target = np.full((21, 3), np.nan), np.full(7, np.nan)
            if result.hand_world_landmarks:
                world = np.array([(p.x, p.y, p.z) for p in result.hand_world_landmarks[0]])
                target = policy(landmarks.extract_features(world))
                smoothed = target if smoothed is None else 0.7 * target + 0.3 * smoothed
                if hand and time.perf_counter() - sent_at >= 1 / 30:
                    sent_at = time.perf_counter()
                    hand.set_joint_positions(poses.to_joints(smoothed).tolist())
            rows.append((frame.t, world, target, tracked - start, time.perf_counter() - start))
            if not args.headless:
                height, width = frame.image.shape[:2]
                for point in result.hand_landmarks[0] if result.hand_landmarks else ():
                    cv2.circle(frame.image, (int(point.x * width), int(point.y * height)), 4, 255)
                cv2.imshow("baseline", cv2.flip(frame.image, 1))
                cv2.waitKey(1)
    names = ("t", "world", "target", "tracking", "latency")
    np.savez(args.log, **dict(zip(names, zip(*rows, strict=True), strict=True)))


if __name__ == "__main__":
    main()
