"""1,000 random faults on a simulated clock, then ten real minutes of driving, with no broken rule.

python -m benchmarks.soak [MINUTES]
"""

import subprocess
import sys
import tempfile
import time
from collections import Counter
from itertools import groupby
from pathlib import Path

import numpy as np
from aero_open_sdk import aero_hand as sdk

import config
import poses
from rig import bundled
from rig.hand.state import ARMED, LATCHED
from rig.hand.wire import SET_UP_OPCODES
from rig.sim.port import Emulator
from tests.hand.virtual import FAULTS, RANGES, ROUNDING_DEG, Bench
from tests.support import command, joints_of

FAULT_COUNT = 1000
WINDOW = 10  # frames: the slew is judged over this many, as their arrival times jitter
JITTER_S = 0.02
FLAT_MB = 3.0


def faults():
    rng, bench, seen = np.random.default_rng(0), Bench(slew=0.15), Counter()

    def drive(seconds):
        bench.run(seconds, rng.uniform(-10, 110, 7), rng.choice([6, 30, 120]))

    for _ in range(FAULT_COUNT):
        drive(rng.uniform(0.05, 0.6))
        assert bench.state in ARMED
        bench.inject(rng.choice(FAULTS), int(rng.integers(16)))
        drive(rng.uniform(0.3, 3))
        bench.mend()
        drive(0.5)
        seen[str(bench.state)] += 1
        if bench.homing.needed:
            assert not bench.pulling
            bench.driver.close()
            bench.may_home = True
            bench.connect(home=True)
            bench.may_home = False
        elif bench.state in LATCHED:
            drive(6)
            assert bench.safety.link_is_up and not bench.pulling
            bench.space()
    print(f"{FAULT_COUNT} faults in {bench.now / 60:.0f} simulated minutes led to {dict(seen)}.")
    print(f"{bench.counts[sdk.CTRL_POS]} position frames, and no broken rule.")


def resident_mb(pid):
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * 4096 / 2**20


def driving(minutes):
    frames, memory = [], []
    with tempfile.TemporaryDirectory() as folder, Emulator() as hand:
        hand.firmware.on_frame = lambda *frame: frames.append(frame)
        world = np.load(bundled.RECORDING)["world"]
        np.savez(Path(folder, "long.npz"), world=np.resize(world, (round(minutes * 1800), 21, 3)))
        words = command("hand_mirror", "--headless", "--source", "long.npz", "--port", hand.port)
        stage = subprocess.Popen(words, cwd=folder, stdin=subprocess.DEVNULL)
        time.sleep(minutes * 6)
        driver = int(Path(f"/proc/{stage.pid}/task/{stage.pid}/children").read_text())
        for _ in range(9):
            memory.append((resident_mb(stage.pid), resident_mb(driver)))
            time.sleep(minutes * 6)
        assert stage.wait() == 0
    opcodes = Counter(opcode for _, opcode, _ in frames)
    assert not opcodes.keys() & set(SET_UP_OPCODES)
    motions = [opcode for _, opcode, _ in frames if opcode in (sdk.CTRL_POS, sdk.CTRL_TOR)]
    assert [opcode for opcode, _ in groupby(motions)] == [sdk.CTRL_TOR, sdk.CTRL_POS, sdk.CTRL_TOR]
    sent = [(t, joints_of(np.array(w) / 65535)) for t, op, w in frames if op == sdk.CTRL_POS]
    times, joints = map(np.array, zip(*sent, strict=True))
    assert abs(joints - joints.clip(*poses.DEFAULT_SAFE_RANGE)).max() < ROUNDING_DEG
    elapsed = (times[WINDOW:] - times[:-WINDOW] + JITTER_S)[:, None]
    allowed = config.DEFAULT_SLEW * RANGES * elapsed / config.SLEW_PERIOD_S
    assert (abs(joints[WINDOW:] - joints[:-WINDOW]) <= allowed).all()
    growth = np.subtract(memory[-1], memory[0])
    print(f"{minutes:g} real minutes, {len(sent)} position frames, no broken rule.")
    print(f"Longest pause between two: {1000 * np.diff(times).max():.0f} ms.")
    print(f"Memory of stage and driver: {np.round(memory[0])} MB, growing by {growth.round(1)}.")
    assert growth.max() < FLAT_MB


def release_times():
    world = np.load(bundled.RECORDING)["world"]
    for name, number in ("SIGINT", 2), ("SIGTERM", 15), ("SIGHUP", 1), ("SIGKILL", 9):
        frames = []
        with tempfile.TemporaryDirectory() as folder, Emulator() as hand:
            hand.firmware.on_frame = lambda *frame, frames=frames: frames.append(frame)
            np.savez(Path(folder, "source.npz"), world=world)
            words = command("hand_mirror", "--source", "source.npz", "--port", hand.port)
            stage = subprocess.Popen(words, cwd=folder, stdout=subprocess.DEVNULL)
            time.sleep(3)
            sent_at = time.monotonic()
            stage.send_signal(number)
            stage.wait()
            time.sleep(1)
        delay = next(t for t, op, _ in frames if op == sdk.CTRL_TOR and t > sent_at) - sent_at
        print(f"{name} to release: {1000 * delay:.0f} ms")
        assert delay < 0.5


if __name__ == "__main__":
    faults()
    release_times()
    driving(float(sys.argv[1]) if sys.argv[1:] else 10)
