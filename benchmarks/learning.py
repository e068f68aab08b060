"""How the policy does on people that it never saw, beside the plain recipe."""

import tempfile
import time
from pathlib import Path

import numpy as np
import torch

import config
import landmarks
import mapping
import poses
import train_teleop_bc as training
from benchmarks.common import TRAINING_CLIPS, clip, footage, stage
from rig import bundled
from rig.policy import Policy
from rig.records import demos
from rig.sim.kinematics import pinch_gaps
from rig.vision.photos import Photos, read_photo
from rig.vision.setup import open_tracker

CLIP_PINCHES = (slice(313, 331), slice(362, 379), slice(411, 425), slice(454, 473))
CLIP_ELSEWHERE = np.r_[0:300, 485:500, 530:621]
FIRST_OF_SECOND_HALF = 4500  # photo number: one person's are consecutive


def strangers():
    """Every photo in which stock MediaPipe finds a hand: its pose, digit and number."""
    tracker, rows = open_tracker("mediapipe", None, stills=True), []
    for digit in range(10):
        for path in Photos(footage("digits", str(digit))).paths:
            for hand in tracker.search(read_photo(path))[:1]:
                rows.append((landmarks.extract_features(hand.world), digit, int(path.stem[4:])))
    tracker.close()
    return map(np.array, zip(*rows, strict=True))


def plain_recipe(rows, epochs=200, seconds=None):
    """Adam on the frames, shuffled into 80/20. Returns the policy, its own score, and the time."""
    start = time.monotonic()
    torch.manual_seed(0)
    obs, actions = torch.tensor(rows["obs"].copy()), torch.tensor(rows["actions"].copy())
    train, validation = torch.randperm(len(obs)).split(int(0.8 * len(obs)))
    linear, relu = torch.nn.Linear, torch.nn.ReLU
    network = torch.nn.Sequential(
        linear(63, 128), relu(), linear(128, 128), relu(), linear(128, 7), torch.nn.Sigmoid()
    )
    adam, epoch = torch.optim.Adam(network.parameters()), 0
    while time.monotonic() - start < seconds if seconds else epoch < epochs:
        epoch += 1
        for batch in train[torch.randperm(len(train))].split(64):
            adam.zero_grad()
            torch.nn.functional.mse_loss(network(obs[batch]), actions[batch]).backward()
            adam.step()
    network.requires_grad_(False)
    own_score = (network(obs[validation]) - actions[validation]).abs().mean().item()
    return lambda x: network(torch.tensor(x)).numpy(), own_score, time.monotonic() - start


def distillation(folder, obs, calibration):
    def score(name, policy, seconds):
        errors = abs(policy(obs) - mapping.expert(obs, calibration)).mean(axis=0)
        print(
            f"  {name:44}MAE {errors.mean():.4f}, worst channel {errors.max():.4f}, {seconds:.0f} s"
        )

    rows = demos.load(folder / config.DEMOS_PATH).rows
    cost = stage(folder, "train_teleop_bc", "--expert-only")
    score("ours, the whole command", Policy.load(folder / config.POLICY_PATH), cost.seconds)
    policy, own_score, seconds = plain_recipe(rows)
    score(f"plain recipe (which reports {own_score:.4f})", policy, seconds)
    score("plain recipe, given our time", *plain_recipe(rows, seconds=cost.seconds)[::2])


def gaps(channels):
    return pinch_gaps(poses.to_joints(channels))


def pinching(rows, calibration, obs, digit, photo):
    """Two folds: each half of the people is judged by a policy taught by the other half."""
    people, learned = np.load(bundled.PEOPLE), np.zeros((len(obs), 7))
    recording = landmarks.extract_features(np.load(bundled.RECORDING)["world"])
    for half in True, False:
        teachers = (people["photo"] < FIRST_OF_SECOND_HALF) != half
        taught = people["obs"][teachers].astype(np.float32), people["pose"][teachers]
        course = training.taught_course(rows, calibration, taught, False, np.random.default_rng(0))
        policy = training.train(course, calibration, training.EPOCHS, seed=0)
        judged = (photo < FIRST_OF_SECOND_HALF) == half
        learned[judged] = policy(obs[judged])
        on_clip = gaps(policy(recording))
        widest = [on_clip[frames, finger].max() for finger, frames in enumerate(CLIP_PINCHES)]
        drift = abs(policy(recording) - mapping.expert(recording, calibration))[CLIP_ELSEWHERE]
        print(f"  clip: widest gaps {np.round(widest)} mm; elsewhere MAE {drift.mean():.4f}")
        steps = []
        for finger in range(4):
            ends = obs[judged & (digit == 5)], obs[judged & (digit == 9 - finger)]
            for start, end in zip(*ends, strict=False):
                steps.append(np.diff(gaps(policy(np.linspace(start, end, 21)))[:, finger]))
        closing, opening = np.percentile([-np.min(steps, 1), np.max(steps, 1)], [50, 95], axis=1).T
        print(f"  open to pinch in 20 steps, (median, p95) mm: largest step {closing.round()},")
        print(f"    largest step back {opening.round(1)}")
    expert = mapping.expert(obs, calibration)
    for name, channels in ("expert", expert), ("policy", learned):
        gap = np.concatenate([gaps(channels[digit == 9 - f])[:, f] for f in range(4)])
        false = gaps(channels[np.isin(digit, (3, 4, 5))]).min(axis=1) <= config.PINCH_GAP_MM
        print(
            f"  {name}: {(gap <= config.PINCH_GAP_MM).mean():.1%} of {len(gap)} pinches within "
            f"20 mm, median {np.median(gap):.0f} mm; {false.mean():.1%} false; "
            f"{(channels[digit == 1, 4:] > 0.5).mean():.1%} of a pointing hand's fingers curled"
        )
    drift = [abs(learned - expert)[digit == d].mean() for d in range(6)]
    print(f"  MAE from the expert on digits 0-5: {np.round(drift, 3)}, mean {np.mean(drift):.4f}")


def two_cameras(folder):
    logs = []
    for name in TRAINING_CLIPS[1:]:
        flags = ("--headless", "--no-robot", "--source", clip(name), "--log", "log.npz")
        stage(folder, "hand_mirror", *flags)
        logs.append(dict(np.load(folder / "log.npz")))
    followed = logs[0]["followed"] & logs[1]["followed"]
    raw = abs(logs[0]["target"] - logs[1]["target"])
    commands = abs(logs[0]["smoothed"] - logs[1]["smoothed"])
    for name, apart in (
        ("every tracked frame, raw", raw),
        ("the commands, held frames included", commands),
        (f"the {followed.sum()} frames that both follow", commands[followed]),
    ):
        print(f"  {name:38}{np.nanmean(apart):.3f} {np.nanmean(apart, axis=0).round(2)}")


def main():
    obs, digit, photo = strangers()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        calibration = mapping.Calibration.load(config.BUNDLED_CALIBRATION_PATH)
        curled = np.array([[0, 1, 1, 1], [0, 0, 1, 1], [0, 0, 1, 1], [0] * 4, [0] * 4], bool)
        counting = (digit >= 1) & (digit <= 5)
        right = (mapping.expert(obs[counting], calibration)[:, 3:] > 0.5) == curled[
            digit[counting] - 1
        ]
        print(f"Expert: {right.mean():.1%} of fingers on the right side of 0.5 on digits 1-5")
        print("One take from two cameras, mean difference in all and by channel:")
        two_cameras(folder)
        for source in map(clip, TRAINING_CLIPS):
            stage(folder, "collect_teleop", "--headless", "--source", source)
        print(f"--expert-only on {len(obs)} photos of strangers, bundled calibration:")
        distillation(folder, obs, calibration)
        print("Pinches, bundled calibration:")
        rows = demos.load(folder / config.DEMOS_PATH).rows
        pinching(rows[rows["episode"] == 0], calibration, obs, digit, photo)
        stage(folder, "hand_mirror", "--headless", "--calibrate", "--source", bundled.RECORDING)
        print("--expert-only, calibrated on curls_and_pinches:")
        distillation(folder, obs, mapping.Calibration.load(folder / config.CALIBRATION_PATH))


if __name__ == "__main__":
    main()
