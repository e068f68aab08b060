"""How the policy does on people and clips that it never saw, beside the plain recipe."""

import subprocess
import sys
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
from benchmarks.common import TRAINING_CLIPS, clip, stage
from rig import bundled
from rig.api import Operator
from rig.hand import contacts
from rig.learn import dataset
from rig.policy import Policy
from rig.records import demos
from tests.hand.virtual import with_twin

CLIP_PINCHES = (slice(313, 331), slice(362, 379), slice(411, 425), slice(454, 473))
CLIP_ELSEWHERE = np.r_[2:300, 485:500, 530:621]
FIRST_OF_SECOND_HALF = 4500  # photo number: one person's are consecutive
CALIBRATION = mapping.Calibration.load(config.BUNDLED_CALIBRATION_PATH)
PEOPLE, STORED = bundled.people(), dict(np.load(bundled.PEOPLE))


def plain_recipe(obs, actions, seconds):
    """ReLU, mean squared error, and Adam as it comes, on batches of 64."""
    start = time.monotonic()
    torch.manual_seed(0)
    obs, actions = torch.tensor(obs.copy()), torch.tensor(actions.copy())
    linear, relu = torch.nn.Linear, torch.nn.ReLU
    network = torch.nn.Sequential(
        linear(63, 128), relu(), linear(128, 128), relu(), linear(128, 7), torch.nn.Sigmoid()
    )
    adam = torch.optim.Adam(network.parameters())
    while time.monotonic() - start < seconds:
        batch = torch.randint(len(obs), (64,))
        adam.zero_grad()
        torch.nn.functional.mse_loss(network(obs[batch]), actions[batch]).backward()
        adam.step()
    return lambda x: network(torch.tensor(x)).detach().numpy()


def distillation(folder, rows):
    def score(name, policy, seconds):
        errors = abs(policy(PEOPLE.obs) - mapping.expert(PEOPLE.obs, CALIBRATION)).mean(axis=0)
        print(f"  {name:44}MAE {errors.mean():.4f}, worst {errors.max():.4f}, {seconds:.0f} s")

    def command(name, *flags):
        (folder / "a.pt").unlink(missing_ok=True)
        seconds = stage(folder, "train_teleop_bc", "--out", "a.pt", *flags).seconds
        score(name, Policy.load(folder / "a.pt"), seconds)
        return seconds

    seconds = command("--expert-only", "--expert-only")
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as busy:
        command("the same, beside a busy process", "--expert-only")
        busy.kill()
    command("--plain", "--plain")
    rng = np.random.default_rng(0)
    data = dataset.with_teacher(rows, [], None, CALIBRATION, rng)
    synthetic = data.everything.examples(230_000, rng)
    for name, examples in (
        ("", (rows["obs"], rows["actions"])),
        (", same synthetic hands", synthetic),
    ):
        score(f"plain recipe{name}", plain_recipe(*examples, seconds), seconds)


def closed(channels):
    return contacts.pinching(poses.to_joints(channels))


def force_of(joints):
    bench = with_twin()
    bench.run(1.6, joints)
    return bench.firmware.twin.scene.self_force


def pinching(rows, video):
    """Two folds: each half of the people is judged by a policy that learned from the other half."""
    digit, learned = STORED["digit"], np.zeros((len(PEOPLE.obs), 7))
    for half in True, False:
        judged = (STORED["photo"] < FIRST_OF_SECOND_HALF) == half
        data = dataset.with_teacher(
            rows, [], PEOPLE[~judged], CALIBRATION, np.random.default_rng(0)
        )
        policy, _ = training.train(data, CALIBRATION, training.EPOCHS, seed=0)
        learned[judged] = policy(PEOPLE.obs[judged])
        on_clip = closed(policy(video))
        shares = [on_clip[frames, finger].mean() for finger, frames in enumerate(CLIP_PINCHES)]
        drift = abs(policy(video) - mapping.expert(video, CALIBRATION))[CLIP_ELSEWHERE].mean()
        print(f"  video: closed {np.round(shares, 2)}; elsewhere MAE {drift:.4f}")
    expert, ours = mapping.expert(PEOPLE.obs, CALIBRATION), STORED["tracker"] == "litert"
    for name, channels in ("expert", expert), ("policy", learned):
        pinches = np.vstack([channels[ours & (digit == 9 - f)] for f in range(4)])
        finger = np.concatenate([[f] * (ours & (digit == 9 - f)).sum() for f in range(4)])
        by_table = closed(pinches)[np.arange(len(finger)), finger]
        false = closed(channels[ours & np.isin(digit, (3, 4, 5))]).any(axis=1)
        print(f"  {name}: {by_table.mean():.1%} of {len(finger)} close; {false.mean():.1%} false")
        forces = np.array([force_of(joints) for joints in poses.to_joints(pinches[finger < 3])])
        print(
            f"    index to ring, run in the twin: {(forces > 0).mean():.1%} touch, "
            f"{((forces >= 1) & (forces <= 8)).mean():.1%} with 1 to 8 N; the table agrees on "
            f"{(by_table[finger < 3] == (forces > 0)).mean():.1%}"
        )
    drift = [abs(learned - expert)[ours & (digit == d)].mean() for d in range(6)]
    print(f"  MAE from the expert on digits 0-5: {np.round(drift, 3)}, mean {np.mean(drift):.4f}")


def main():
    torch.set_num_threads(1)
    with Operator(clip(TRAINING_CLIPS[0])) as operator:
        video = landmarks.extract_features([sample.world for sample in operator])
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for source in map(clip, TRAINING_CLIPS):
            stage(folder, "collect_teleop", "--headless", "--source", source)
        rows = demos.load(folder / config.DEMOS_PATH).rows
        print("Copying the expert from three clips, scored on the bundled people:")
        distillation(folder, rows)
        others = rows[rows["episode"] > 0]  # the two desk clips, and not the video that is scored
        print("Pinches:")
        pinching(others, video)


if __name__ == "__main__":
    main()
