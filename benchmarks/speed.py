"""Us and the usual loop (baseline.py), in turn, in one run. Needs a screen: xvfb-run will do."""

import itertools
import json
import subprocess
import time
from contextlib import closing

import numpy as np
from aero_open_sdk.aero_hand import CTRL_POS

import poses
from benchmarks.common import ROOT, clip, compare, heading, run, trained_folder, write_video
from rig import bundled
from rig.api import Hand, Operator
from rig.sim.port import Emulator
from rig.sim.servo import RANGES_DEG, SERVO_DEG_PER_S
from rig.vision.model import load_networks
from rig.vision.setup import VisionSettings, open_source
from rig.vision.video import Video
from tests.support import SerialCable
from tests.vision.servers import Mjpeg, Rtsp, network_camera, number_of, numbered

BASELINE, PLAY = ROOT / "benchmarks" / "baseline.py", ROOT / "teleop_bc_play.py"
CURLS = clip("curls_and_pinches")
PEER = ROOT / ".venv" / "peer" / "bin" / "python"  # `make bench` sets it up
ROUNDS = 2


def logged(folder, script, source, *flags):
    cost = run(folder, *script, "--source", source, "--log", "log.npz", *flags)
    log = dict(np.load(folder / "log.npz"))
    (folder / "log.npz").unlink()
    return log, cost


def newest_mediapipe(source, hands=1):
    """Its version, and the seconds that it takes to track each frame."""
    words = ["unshare", "-rn", PEER, ROOT / "benchmarks" / "newest_mediapipe.py"]
    output = subprocess.run(
        [*words, load_networks().path, source, str(hands)], capture_output=True, check=True
    )
    return json.loads(output.stdout).values()


def latency(folder):
    for source in CURLS, clip("desk_side"):
        ours, theirs = [], []
        for _ in range(ROUNDS):
            ours.extend(logged(folder, [PLAY], source, "--headless", "--no-robot")[0]["latency"])
            version, seconds = newest_mediapipe(source)
            theirs.extend(seconds)
        heading(f"Frame to command, {source.stem}, against tracking alone", version)
        tracking = 1000 * np.median(theirs)
        compare("median", 1000 * np.median(ours), tracking, "ms", "<= 0.4")
        compare("99th percentile", *(1000 * np.percentile([ours, theirs], 99, axis=1)), "ms")
    print()
    for name, script in ("expert", ROOT / "hand_mirror.py"), ("policy", PLAY):
        log = logged(folder, [script], bundled.RECORDING, "--headless", "--no-robot")[0]
        print(f"Landmarks to command, {name}: {1000 * np.median(log['latency']):.2f} ms")


def two_hands(folder):
    halves = (np.ascontiguousarray(frame.image[:, 380:1020]) for frame in Video(CURLS))
    mirrored = write_video(folder / "two.mp4", (np.hstack([h, h[:, ::-1]]) for h in halves), 30)
    for source in mirrored, clip("two_hands_apart"), clip("two_hands_touching"):
        log = logged(folder, [PLAY], source, "--headless", "--no-robot", "--hand", "both")[0]
        version, seconds = newest_mediapipe(source, hands=2)
        heading(f"Two hands together, {source.stem}", version)
        ours, both = log["latency"][::2], log["followed"].reshape(-1, 2).all(axis=1)
        for name, frames in ("every frame", slice(None)), (f"{both.mean():.0%} with both", both):
            medians = (1000 * np.median(np.array(times)[frames]) for times in (ours, seconds))
            compare(f"median, {name}", *medians, "ms", "<= 0.5")


def api(folder):
    heading("rig.api in a loop, against stage 3", "stage")
    stage_s = logged(folder, [PLAY], CURLS, "--headless", "--no-robot")[0]["latency"]
    with Operator(CURLS, policy=folder / "teleop_policy.pt") as operator:
        samples = [(sample.latency, sample.joints) for sample in operator]
    ours = np.median([seconds for seconds, _ in samples])
    compare("frame to command", 1000 * ours, 1000 * np.median(stage_s), "ms", "0.2 ms more")
    with Hand(sim=True) as hand:
        for name, call in (
            ("follow", hand.follow),
            ("send", hand.send),
            ("read", lambda _: hand.read()),
        ):
            seconds = []
            for _, joints in samples[:200]:
                start = time.perf_counter()
                call(joints)
                seconds.append(time.perf_counter() - start)
                time.sleep(0.005)
            print(f"Hand.{name}: {1000 * np.median(seconds):.3f} ms")


def at_the_port(folder, script, source, *flags):
    """The run's log and cost, and when each position frame reached the emulator."""
    frames = []
    with Emulator(cable=SerialCable()) as emulator:  # the baseline's stock SDK opens no socket
        emulator.firmware.on_frame = lambda *frame: frames.append(frame)
        log, cost = logged(folder, script, source, "--port", emulator.port, *flags)
    return log, cost, np.array([(t, *words) for t, opcode, words in frames if opcode == CTRL_POS])


def at_servo_speed(times, angles):
    """Where fingers would be at each of these times, if their servos went at their top speed."""
    reached = angles.copy()
    for row, most in enumerate(np.diff(times) * SERVO_DEG_PER_S * 90 / RANGES_DEG[3]):
        reached[row + 1] = angles[row].clip(reached[row] - most, reached[row] + most)
    return reached


def delays(folder, script, *flags):
    """From the frame in which a finger passes halfway: until its command does, and its servo."""
    log, _, sent = at_the_port(folder, ["-m", "benchmarks.timed", script], CURLS, *flags)
    due = float((folder / "first_frame.txt").read_text()) + log["t"]
    seen = poses.to_joints(log["target"])[:, 3:] > 37.5
    times = np.union1d(sent[:, 0], np.arange(sent[0, 0], sent[-1, 0], 0.002))
    commanded = sent[np.searchsorted(sent[:, 0], times, "right") - 1, 4:] / 65535 * 90
    past = np.array([commanded, at_servo_speed(times, commanded)]) > 37.5
    for frame, finger in np.argwhere(seen[1:480] != seen[:479]) + (1, 0):
        if (seen[frame : frame + 5, finger] == seen[frame, finger]).all():
            there = (times > due[frame]) & (past[..., finger] == seen[frame, finger])
            yield 1000 * (times[there.argmax(axis=1)] - due[frame])


def paced_latency(folder):
    heading("At 30 fps, window open, driving the emulator", "0.10.32")
    ours = 1000 * at_the_port(folder, [PLAY], CURLS)[0]["latency"]
    tracking = 1000 * np.median(at_the_port(folder, [BASELINE], CURLS)[0]["tracking"])
    compare("median, against stock tracking alone", np.median(ours), tracking, "ms", "<= 0.5")
    compare("99th percentile, against its median", np.percentile(ours, 99), tracking, "ms", "<= 1")


def end_to_end(folder):
    heading("To the serial port, window open")
    ours, theirs = [], []
    for _ in range(2):
        ours += delays(folder, PLAY, "--slew", 1)
        theirs += delays(folder, BASELINE)
    to_port, to_servo = zip(np.mean(ours, axis=0), np.mean(theirs, axis=0), strict=True)
    compare(f"mean delay of {len(ours)} movements", *to_port, "ms", "<= 0.5")
    compare("the same, through a servo at its top speed", *to_servo, "ms")
    images = (frame.image for frame in itertools.islice(Video(CURLS), 20))
    short = write_video(folder / "short.mp4", images, 30)
    starts = {PLAY: [], BASELINE: []}
    for script in [PLAY, BASELINE] * ROUNDS:
        _, cost, sent = at_the_port(folder, [script], short)
        starts[script].append(sent[0, 0] - cost.started)
    ours, theirs = map(np.median, starts.values())
    compare("start to first command", ours, theirs, "s")
    helps = [run(folder, script, "--help").seconds for script in (PLAY, BASELINE)]
    compare("--help", *helps, "s")


def load(folder):
    print("\nA 120 fps source, driving the emulator (target: keeps up)")
    for size, step in ("640x360", 2), ("1280x720", 1):
        images = (np.ascontiguousarray(frame.image[::step, ::step]) for frame in Video(CURLS))
        fast = write_video(folder / "fast.mp4", images, 120)
        for name, flags in ("headless", ["--headless"]), ("window open", []):
            log = logged(folder, [PLAY], fast, "--sim", *flags)[0]
            print(f"  {size}, {name}: {len(log['t']) / log['t'][-1]:.0f} frames a second handled")
    heading("CPU for 621 frames", "tracking")
    corner = (np.tile(frame.image[:, :320], (1, 4, 1)) for frame in Video(CURLS))
    empty = write_video(folder / "empty.mp4", corner, 30)
    full = write_video(folder / "full.mp4", (frame.image for frame in Video(CURLS)), 30)
    costs = [logged(folder, [PLAY], v, "--headless", "--no-robot")[1] for v in (empty, full)]
    compare("no hand in view", *(cost.cpu_seconds for cost in costs), "s", "<= 1")


def network():
    """Each picture carries its number, so we know when the server had it."""
    for handler in Mjpeg, Rtsp:
        made, delays = {}, []

        def picture(number, made=made):
            made[number] = time.perf_counter()
            return numbered(number)

        with (
            network_camera(handler, picture) as server,
            closing(open_source(server.url, VisionSettings())) as camera,
        ):
            for frame in itertools.islice(camera, 150):
                delays.append(time.perf_counter() - made[number_of(frame.image)])
                time.sleep(0.05)  # a reader that cannot keep up
        first, last = (1000 * np.median(part) for part in (delays[10:40], delays[-30:]))
        print(f"{handler.__name__}, picture to a slow reader: {first:.0f} ms, later {last:.0f} ms")


def main():
    with trained_folder() as folder:
        latency(folder)
        two_hands(folder)
        paced_latency(folder)
        api(folder)
        end_to_end(folder)
        load(folder)
        network()


if __name__ == "__main__":
    main()
