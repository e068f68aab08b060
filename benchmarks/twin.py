"""Self-collision, grips, and the twin against an owner's measurements. On a simulated clock.

python -m benchmarks.twin [PART ...]      (parts are the names in `main`; all take about an hour)
"""

import gc
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import config
import poses
from benchmarks.common import footage, trained_folder
from rig import bundled
from rig.api import Operator
from rig.hand.self_collision import Barrier, nearest_free
from rig.sim.objects import OBJECTS
from rig.sim.servo import RANGES_DEG
from rig.sim.twin import Twin
from tests.hand.virtual import GRIPS, PROBED_RANGE, Replay, holds, placings, random_poses, with_twin

PAIRS = 1000
SEED = 2700  # nothing was tuned on seeds from here on
SLACKS = (0, 5, 10, 15)
LOWEST = poses.DEFAULT_SAFE_RANGE[0].tolist()
# One owner's index finger: degrees of motor travel, and of the knuckle.
KNUCKLE = {48: 0, 72: 15, 96: 30, 111: 40, 189: 90}
VENDOR_PINCHES = (
    (75, 25, 30, 50, 0, 0, 0),
    (83, 42, 23, 0, 50, 0, 0),
    (100, 42, 23, 0, 0, 52, 0),
    (100, 35, 23, 0, 0, 0, 50),
)


def forces(title, newtons):
    print(
        f"  {title:52}over 10 N {np.mean(np.array(newtons) > 10):6.2%}   "
        f"p99 {np.percentile(newtons, 99):5.1f} N   most {max(newtons):5.1f} N",
        flush=True,
    )


def targets_of(source, policy):
    with Operator(source, policy=policy) as operator:
        return [sample.joints if sample.followed else None for sample in operator]


def clips(policy):
    print("Every clip, with the expert and the policy, at slews of 0.05 and 0.15:")
    sources = sorted(footage("clips").glob("*.mp4"))
    tracks = [targets_of(source, driver) for source in sources for driver in (None, policy)]
    sent = {}
    for guarded, slack in [(False, 0), *((True, slack) for slack in SLACKS)]:
        newtons, sent[guarded] = [], []
        for slew in 0.05, 0.15:
            for targets in tracks:
                replay = Replay(slew, guarded=guarded, slack=slack)
                replay.play(targets)
                newtons += replay.forces
                sent[guarded] += [np.array(replay.sent)] if replay.sent else []
            gc.collect()  # each replay's physics is in a cycle
        forces(f"slack {slack}" if guarded else "unguarded", newtons)
    both = zip(sent[False], sent[True], strict=True)
    changes = np.vstack([abs(a[: len(b)] - b[: len(a)]) for a, b in both])
    print(f"  mean change: thumb {changes[:, :3].mean():.2f}, fingers {changes[:, 3:].mean():.2f}")


def pairs(_):
    print("Random pairs of poses:")
    random = np.random.default_rng(SEED)

    def units(**more):
        return [{"slack": random.uniform(0, 15, 4)} | more for _ in range(10)]

    for number, (title, hands, count) in enumerate(
        [
            ("unguarded", [{"guarded": False}], PAIRS // 5),
            *((f"slack {slack}", [{"slack": slack}], PAIRS) for slack in (*SLACKS, 12)),
            ("each finger its own, slew 1", units(slew=1.0), PAIRS // 10),
            ("each its own, the widest probed range", units(thumb_range=PROBED_RANGE), PAIRS // 10),
            (
                "each its own, every joint up to 3 degrees off",
                [unit | {"error": random.uniform(-3, 3, 7)} for unit in units()],
                PAIRS // 10,
            ),
        ]
    ):
        newtons = []
        for seed, hand in enumerate(hands, SEED + 10 * number):
            replay = Replay(**hand)
            for target in random_poses(count, seed, hand.get("thumb_range")):
                replay.settle(target, rest_s=0.3)
            newtons += replay.forces
        forces(f"{count * len(hands)}, {title}", newtons)


def steadiness(_):
    swings, changes = [], []
    for number, pose in enumerate(random_poses(150, SEED + 100)):
        bench = with_twin(slack=SLACKS[number % 5 % 4])
        bench.tremble(pose, 3.5)
        swings.append(np.ptp(bench.tremble(pose, 5, SEED + number), axis=0).max())
        bench.run(1.5, pose)
        before = bench.command
        bench.run(1.5, pose + 3 * np.eye(7)[number % 7])
        changes.append(abs(bench.command - before).max())
        gc.collect()
    print(f"150 poses with tremor: sent swings by {np.median(swings):.1f}, most {max(swings):.1f}")
    print(f"A step of 3 degrees changes it by {np.median(changes):.1f}, most {max(changes):.1f}")
    for slack in 0, 7, 14:
        for name in poses.PINCHES[:3]:
            bench = with_twin(slack=slack)
            bench.tremble(poses.NAMED[name], 4, SEED)
            print(f"Slack {slack}: {name} presses with {np.mean(bench.forces[-200:]):.1f} N")
    held = []
    for number, thing in enumerate(placings("ball", 5, SEED)):
        bench = with_twin("ball", thing)
        bench.tremble(poses.NAMED["tripod"], 120, SEED + number)
        held.append(bench.firmware.twin.scene.object.state == "held")
    print(f"With tremor, the ball is held for two minutes in {sum(held)} of {len(held)} placings")


def how_little_changes(policy):
    changes = []
    for target in np.random.default_rng(SEED).uniform(*poses.DEFAULT_SAFE_RANGE, (300, 7)):
        for slack in SLACKS:
            replay = Replay(guarded=False, slack=slack)
            replay.settle(target)
            if replay.forces[-1]:
                break
        else:
            changes.append(abs(nearest_free(target, LOWEST).joints - target).max())
        gc.collect()
    counts = [sum(float(change) > degrees for change in changes) for degrees in (1, 10)]
    print(f"Of {len(changes)} poses that touch at no slack, {counts} change by over 1 and 10")
    fist, delays = targets_of(bundled.RECORDING, policy)[268], []
    for start in [poses.NAMED["open"], *random_poses(60, SEED)]:
        seconds = []
        for guarded in False, True:
            replay = Replay(guarded=guarded)
            replay.settle(start, rest_s=0.2)
            began = replay.now
            while replay.command[3:].min() < fist[3:].min() - 1:
                assert replay.now < began + 5
                replay.run(0.01, fist)
            seconds.append(replay.now - began)
        delays.append(seconds[1] - seconds[0])
    print(
        f"A fist closes later by {delays[0]:.2f} s from open; from 60 random poses, "
        f"{np.median(delays[1:]):.2f} s in the median and {max(delays):.2f} s at most"
    )


def cost(policy):
    recording = targets_of(bundled.RECORDING, policy)
    for title, targets in ("recording", recording), ("random", random_poses(60, 0).repeat(20, 0)):
        position, seconds = poses.DEFAULT_SAFE_RANGE[0], []
        barrier = Barrier(LOWEST, position)
        for target in np.repeat([t for t in targets if t is not None], 3, axis=0):
            start = time.perf_counter()
            heading = barrier.limit(position, nearest_free(target, LOWEST).joints, position, 0.01)
            seconds.append(time.perf_counter() - start)
            position = heading.clip(position - 1.3, position + 1.3)
        mean, slow = 1000 * np.mean(seconds), 1000 * np.percentile(seconds, 99)
        print(f"The guard, {title}: {mean:.3f} ms a tick, p99 {slow:.3f}")
    for name in None, "can":
        bench, start = with_twin(name), time.perf_counter()
        bench.run(10, poses.NAMED["power"])
        print(
            f"Twin, firmware and driver, holding {name}: {(time.perf_counter() - start) / 10:.0%}"
        )


def grips(policy):
    for grip, name in GRIPS.items():
        held = [holds(name, t, [poses.NAMED[grip]], 10) for t in placings(name, 20, seed=SEED)]
        print(f"{grip} holds the {name} for 10 s in {sum(held)} of {len(held)} placings")
    with tempfile.TemporaryDirectory() as folder:
        for name in bundled.GRIPS:
            np.savez(source := Path(folder, "clip.npz"), world=bundled.pick_up(name, 6)[:150])
            joints = targets_of(source, policy)
            things = [OBJECTS[name], *placings(name, 9, seed=SEED)]
            held = [holds(name, thing, joints, 10) for thing in things]
            print(f"The recording holds the {name}: as placed {held[0]}; {sum(held)} of 10")


def against_the_owner(_):
    twin = Twin()
    for travel, measured in KNUCKLE.items():
        twin.move(np.array([0, 0, 0.06, travel / RANGES_DEG[3], 0, 0, 0]), 2)
        print(f"Motor at {travel}: knuckle {twin.scene.angles[4]:.0f}, the owner's {measured}")
    print("Currents in mA. An empty hand's are the owner's by construction; contact is the twin's.")
    for title, commands, owner in (
        ("the vendor's pinches", VENDOR_PINCHES, "1000-2170"),
        ("fingers at 90 degrees", [(3, 0, 0, 90, 90, 90, 90)], "3100-3600"),
    ):
        bench, most = with_twin(), []
        bench.run(2 * config.GENTLE_S, poses.NAMED["open"])
        bench.firmware.on_frame = lambda *_: None
        for joints in commands:  # straight to the SDK, as the owner sent them
            for pose in poses.NAMED["open"], joints:
                bench.driver.link.read_joints()
                bench.driver.link.move(np.array(pose, float))
                bench.firmware.exchange(now := bench.now + 2)
                bench.now = now
            most.append(round(max(servo.current_ma for servo in bench.servos)))
        print(f"  {title}: highest servo {most}, the owner's {owner}")


def main():
    parts = against_the_owner, cost, how_little_changes, steadiness, grips, clips, pairs
    with trained_folder() as folder:
        for part in parts:
            if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
                part(folder / config.POLICY_PATH)


if __name__ == "__main__":
    main()
