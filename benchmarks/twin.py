"""Self-collision, grips, and the twin against an owner's measurements. On a simulated clock."""

import tempfile
import time
from pathlib import Path

import numpy as np

import config
import poses
from benchmarks.common import footage, trained_folder
from rig import bundled
from rig.api import Operator
from rig.hand.self_collision import SelfCollision
from rig.sim.scene import OBJECTS
from rig.sim.servo import RANGES_DEG
from rig.sim.twin import Twin
from tests.hand.virtual import GRIPS, Replay, holds, placings, random_poses, with_twin

PAIRS = 1000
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
    for guarded in False, True:
        replays = [Replay(slew, guarded=guarded) for slew in (0.05, 0.15) for _ in tracks]
        for replay, targets in zip(replays, tracks * 2, strict=True):
            replay.play(targets)
        forces("guarded" if guarded else "unguarded", np.hstack([r.forces for r in replays]))
        sent[guarded] = [np.array(replay.sent) for replay in replays if replay.sent]
    pairs = zip(sent[False], sent[True], strict=True)
    changes = np.vstack([abs(a[: len(b)] - b[: len(a)]) for a, b in pairs])
    print(f"  mean change: thumb {changes[:, :3].mean():.2f}, fingers {changes[:, 3:].mean():.2f}")


def pairs():
    print("Random pairs of poses:")
    errors = np.random.default_rng(0).uniform(-3, 3, (10, 7))
    slack = np.array([0, 0, 0, *[-12] * 4])
    for title, replays, count in (
        ("unguarded", [Replay(guarded=False)], PAIRS // 5),
        ("slew 0.05", [Replay()], PAIRS),
        ("slew 1", [Replay(1.0)], PAIRS),
        ("ten units, each joint up to 3 degrees off", [Replay(error=e) for e in errors], 30),
        ("fingers 6 degrees slack", [Replay(error=slack / 2)], PAIRS),
        ("12 degrees, as the owner's", [Replay(error=slack)], PAIRS),
        ("12 degrees, which the profile states", [Replay(error=slack, slack=12)], PAIRS),
    ):
        for seed, replay in enumerate(replays):
            for target in random_poses(count, seed=500 + seed):
                replay.settle(target, rest_s=0.3)
        forces(f"{count * len(replays)}, {title}", np.hstack([r.forces for r in replays]))


def how_little_changes(policy):
    free, changes = 0, []
    for target in np.random.default_rng(0).uniform(*poses.DEFAULT_SAFE_RANGE, (300, 7)):
        replay = Replay(guarded=False)
        replay.settle(target)
        if not replay.forces[-1]:
            guard = SelfCollision(*poses.DEFAULT_SAFE_RANGE)
            free += 1
            changes.append(abs(guard.nearest_free(target, target[:3]) - target).max())
    changed = sorted(round(float(change), 1) for change in changes if change)
    print(f"Of {free} random poses that touch nothing, these change, in degrees: {changed}")
    fist, delays = targets_of(bundled.RECORDING, policy)[268], []
    for start in [poses.NAMED["open"], *random_poses(60, seed=7)]:
        seconds = []
        for guarded in False, True:
            replay = Replay(guarded=guarded)
            replay.settle(start, rest_s=0.2)
            began = replay.now
            while replay.command[3:].min() < fist[3:].min() - 1:
                replay.run(0.01, fist)
            seconds.append(replay.now - began)
        delays.append(seconds[1] - seconds[0])
    print(
        f"A fist closes later by {delays[0]:.2f} s from open; from 60 random poses, "
        f"{np.median(delays[1:]):.2f} s in the median and {max(delays):.2f} s at most"
    )
    for name in poses.PINCHES[:3]:
        replay = Replay()
        replay.settle(poses.NAMED[name], rest_s=1)
        print(f"{name} presses with {replay.forces[-1]:.1f} N")


def cost(policy):
    recording = targets_of(bundled.RECORDING, policy)
    for title, targets in ("recording", recording), ("random", random_poses(60, 0).repeat(20, 0)):
        guard = SelfCollision(*poses.DEFAULT_SAFE_RANGE)
        position, seconds = poses.DEFAULT_SAFE_RANGE[0], []
        for target in (t for t in targets if t is not None):
            start = time.perf_counter()
            goal = guard.nearest_free(target, position[:3])
            for _ in range(3):
                heading, _ = guard.steer(position, goal, 0.01)
                seconds.append(time.perf_counter() - start)
                position = heading.clip(position - 1.3, position + 1.3)
                start = time.perf_counter()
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
        held = [holds(name, t, [poses.NAMED[grip]], 10) for t in placings(name, 20, seed=200)]
        print(f"{grip} holds the {name} for 10 s in {sum(held)} of {len(held)} placings")
    with tempfile.TemporaryDirectory() as folder:
        for name in bundled.GRIPS:
            np.savez(source := Path(folder, "clip.npz"), world=bundled.pick_up(name, 6)[:150])
            joints = targets_of(source, policy)
            things = [OBJECTS[name], *placings(name, 9, seed=100)]
            held = [holds(name, thing, joints, 10) for thing in things]
            print(f"The recording holds the {name}: as placed {held[0]}; {sum(held)} of 10")


def against_the_owner():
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
    with trained_folder() as folder:
        policy = folder / config.POLICY_PATH
        against_the_owner()
        cost(policy)
        how_little_changes(policy)
        grips(policy)
        clips(policy)
    pairs()


if __name__ == "__main__":
    main()
