"""What corrections teach, scored on frames and people that were not corrected.

The operator is simulated: it has wishes, finds where the policy is furthest from them, and corrects
that joint. Each round resumes the policy of the last, as the r key does.
"""

import logging
import tempfile
import time
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import collect_teleop
import config
import mapping
import poses
import train_teleop_bc as training
from benchmarks.common import ROOT, clip, footage, stage
from rig import bundled
from rig.api import Operator
from rig.learn import augmentation, dataset, naming, shapes, standard_poses, teaching
from rig.policy import Policy
from rig.records import demos, takes
from rig.records.recorder import Recorder

CALIBRATION = mapping.Calibration.load(config.BUNDLED_CALIBRATION_PATH)
STORED = dict(np.load(bundled.PEOPLE))
OURS = STORED["tracker"] == "litert"
OBS, DIGIT = STORED["obs"][OURS].astype(np.float32), STORED["digit"][OURS]
# For ten digits signed by 125 people, and the joint that each should move.
WISHES = {
    "a thumb that falls short": [(4, "thumb_cmc_abd=92")],
    "a finger that never quite closes": [(2, "ring=75")],
    "ten at once": [
        (0, "index=30"), (0, "middle=30"), (1, "thumb_curl=20"), (2, "ring=75"), (3, "ring=75"),
        (3, "thumb_cmc_abd=25"), (4, "thumb_cmc_abd=92"), (4, "thumb_curl=30"), (8, "index=16"),
        (9, "little=16"),
    ],
}  # fmt: skip
THROWS = ("rock", "paper", "scissors")


def tracked(source):
    with Operator(source) as operator:
        return np.array([s.obs if s.followed else np.full(63, np.nan) for s in operator], "f4")


def take(obs, text):
    seen = [(one, 0.0, "right") for one in obs]
    return takes.correction(seen, poses.parse_correction(text), CALIBRATION)


def learn(policy, rows, new, earlier=()):
    corrections = teaching.current([*earlier, *new], CALIBRATION)
    fresh, old = ([c for c in corrections if c.take in some] for some in (new, earlier))
    data = dataset.resumed(policy, rows, fresh, old)
    return training.resume(policy, data, training.RESUME_EPOCHS, 0)


def errors(policy, obs, text):
    return np.nanmax(abs(poses.to_joints(policy(obs)) - poses.parse_correction(text)), axis=1)


def drift(before, after, obs):
    """Each frame's change on its worst joint, in channels."""
    return abs(after(obs) - before(obs)).max(axis=1)


def on_video(policy, rows):
    curls, above, side = (
        tracked(clip(n)) for n in ("curls_and_pinches", "desk_above", "desk_side")
    )
    cases = {
        "the ring finger, dragged": (
            curls[207:216],
            "ring=0",
            curls[200:226],
            curls[np.r_[1:192, 238:621]],
        ),
        "the same, sloppily": (
            curls[196:212],
            "ring=0",
            curls[200:226],
            curls[np.r_[1:192, 238:621]],
        ),
        "another person and camera": (above[100:110], "thumb_curl=55", side[24:204], side[216:324]),
    }
    for name, (frames, text, again, elsewhere) in cases.items():
        after = learn(policy, rows, [take(frames, text)])
        again, elsewhere = (obs[np.isfinite(obs[:, 0])] for obs in (again, elsewhere))
        was, now = (errors(p, again, text) for p in (policy, after))
        moved = drift(policy, after, elsewhere)
        print(
            f"  {name:28}mean {was.mean():.1f} -> {now.mean():.1f}, worst {was.max():.1f} -> "
            f"{now.max():.1f} degrees; elsewhere mean {moved.mean():.4f}, p99 "
            f"{np.percentile(moved, 99):.3f}, worst {moved.max():.3f}"
        )


def on_people(start, rows, wishes, counts, rng):
    """Corrections are made on the first half of the people, and scored on the second."""
    teaches = np.arange(len(OBS)) < len(OBS) // 2
    is_wished = np.isin(DIGIT, [digit for digit, _ in wishes])
    policy, made, left = start, [], []
    for count in counts:
        new = []
        for number in range(len(made), count):
            digit, text = wishes[number % len(wishes)]
            obs = OBS[teaches & (digit == DIGIT)]
            wrong = errors(policy, obs, text)
            new.append(take(obs[[rng.choice(len(obs), p=wrong / wrong.sum())]], text))
        if new:
            policy, made = learn(policy, rows, new, made), made + new
        left.append(
            np.mean([errors(policy, OBS[~teaches & (d == DIGIT)], t).mean() for d, t in wishes])
        )
    moved = drift(start, policy, OBS[~teaches & ~is_wished]).mean()
    print(
        f"    after {counts}: {np.round(left, 1)} degrees; other digits moved {moved:.4f}",
        *policy.problems,
    )
    return left


def plot(curves, path):
    figure = Figure((6.4, 3.6), dpi=100, layout="constrained")
    axes = figure.add_subplot(xlabel="corrections for each fault", ylabel="error left, in degrees")
    for name, (counts, left) in curves.items():
        axes.plot(np.divide(counts, len(WISHES[name])), left, "o-", label=name)
    axes.set(title="On people who were not corrected", ylim=(0, None))
    axes.legend()
    figure.savefig(path)


def throws():
    """Lessons facing the camera: a fist from the video, and two digits from each of 20 people."""
    fist = shapes.measures(tracked(clip("curls_and_pinches"))[258:278])
    seen = {name: shapes.measures(tracked(footage("from_behind", name))) for name in THROWS}
    measures, shares = shapes.measures(OBS), []

    def names(hand_shapes, named):
        return np.array(
            [naming.recognise(s, named, standard_poses.pinches()) or "" for s in hand_shapes]
        )

    for person in range(0, 120, 6):
        examples = fist, measures[DIGIT == 5][[person]], measures[DIGIT == 2][[person]]
        named = [naming.NamedPose(n, np.zeros(7), e) for n, e in zip(THROWS, examples, strict=True)]
        right = [names(seen[name], named) == name for name in THROWS]
        halves = [np.concatenate([r[half::2] for r in right]).mean() for half in (0, 1)]
        wrong = [np.isin(names(measures[d == DIGIT][::2], named), THROWS).mean() for d in range(10)]
        shares.append([*halves, *wrong])
    print(
        f"  named rightly, in each half: mean {np.mean(shares, axis=0)[:2].round(3)}, "
        f"worst lesson {np.min(shares, axis=0)[:2].round(3)}"
    )
    print(f"  digits 0 to 9 named as a throw: {np.mean(shares, axis=0)[2:].round(2)}")


def many_takes(folder, rng):
    for count in 25, 200:
        held = augmentation.recombined(OBS, count, rng)
        with Recorder(path := folder / f"{count}.npz", CALIBRATION) as recorder:
            for obs in held:
                seen = [(obs + rng.normal(0, 0.01, 63), 0.0, "right") for _ in range(90)]
                joints = poses.to_joints(mapping.expert(obs, CALIBRATION))
                recorder.add_take(takes.correction(seen, joints, CALIBRATION, replaces=True))
        with Recorder(path, CALIBRATION) as recorder:
            book, start = collect_teleop.Notebook(recorder, CALIBRATION, False), time.perf_counter()
            book.add(collect_teleop.Cue("", joints), seen)
            stall = time.perf_counter() - start
        cost = stage(folder, "train_teleop_bc", "--data", path, "--out", f"{count}.pt")
        print(
            f"  {count} takes: {cost.seconds:.0f} s to train; one more takes {1000 * stall:.0f} ms"
        )


def main():
    logging.disable(logging.INFO)
    rng = np.random.default_rng(1)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        stage(folder, "collect_teleop", "--headless", "--source", clip("curls_and_pinches"))
        stage(folder, "train_teleop_bc")
        policy = Policy.load(folder / config.POLICY_PATH)
        rows = demos.load(folder / config.DEMOS_PATH).rows
        print("One correction, scored on the rest of that movement:")
        on_video(policy, rows)
        print("Corrections on some people, scored on others:")
        curves = {}
        for name, wishes in WISHES.items():
            print(f"  {name}")
            counts = [len(wishes) * rounds for rounds in (0, 1, 2, 4, 8)]
            curves[name] = counts, on_people(policy, rows, wishes, counts, rng)
        plot(curves, ROOT / "docs" / "images" / "corrections.png")
        print("Naming throws from behind:")
        throws()
        print("Many takes:")
        many_takes(folder, rng)


if __name__ == "__main__":
    main()
