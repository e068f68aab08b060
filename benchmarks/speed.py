"""Us and the usual loop (baseline.py), in turn, in one run. Needs a screen: xvfb-run will do."""

import itertools
import tempfile
from pathlib import Path

import numpy as np
from aero_open_sdk.aero_hand import CTRL_POS

import poses
from benchmarks.common import ROOT, clip, compare, heading, run, stage, write_video
from rig import bundled
from rig.sim.port import Emulator
from rig.vision.smoothing import Smoother
from rig.vision.video import Video

BASELINE, PLAY = ROOT / "benchmarks" / "baseline.py", ROOT / "teleop_bc_play.py"
CURLS = clip("curls_and_pinches")
ROUNDS = 3
AT_REST = slice(90, None)  # of still_palm


def logged(folder, script, source, *flags):
    cost = run(folder, *script, "--source", source, "--log", "log.npz", *flags)
    log = dict(np.load(folder / "log.npz"))
    (folder / "log.npz").unlink()
    return log, cost


def both(folder, source):
    ours = logged(folder, [PLAY], source, "--headless", "--no-robot")[0]
    return ours, logged(folder, [BASELINE], source, "--headless")[0]


def jitter(values):
    return np.diff(values, axis=0).std(axis=0).mean()


def latency(folder):
    heading("Decoded frame to smoothed command", "stock")
    ours, theirs = zip(*(both(folder, CURLS) for _ in range(ROUNDS)), strict=True)
    mine = 1000 * np.concatenate([log["latency"] for log in ours])
    tracking = 1000 * np.median([log["tracking"] for log in theirs])
    compare("median, against stock tracking alone", np.median(mine), tracking, "ms", "<= 0.5")
    compare("99th percentile, against its median", np.percentile(mine, 99), tracking, "ms", "<= 1")
    frame = 1000 * np.median([log["latency"] for log in theirs])
    for name, script in ("expert", ROOT / "hand_mirror.py"), ("policy", PLAY):
        log = logged(folder, [script], bundled.RECORDING, "--headless", "--no-robot")[0]
        mine = 1000 * np.median(log["latency"])
        compare(f"landmarks to command, {name}, against a frame", mine, frame, "ms", "<= 0.05")


def agreement(folder):
    print("\nLandmarks against stock MediaPipe (target: within 1 mm, no more lost)")
    logs = {}
    for name in "curls_and_pinches", "desk_above", "desk_side", "still_palm":
        ours, theirs = logs[name] = both(folder, clip(name))
        distance = 1000 * np.nanmean(np.linalg.norm(ours["world"] - theirs["world"], axis=-1))
        lost = [int(np.isnan(log["world"][:, 0, 0]).sum()) for log in (ours, theirs)]
        print(f"  {name:20}{distance:5.2f} mm; frames lost {lost[0]} against {lost[1]}")
    still = [1000 * jitter(log["world"][AT_REST]) for log in logs["still_palm"]]
    compare("  jitter of a still hand", *still, "mm", "<= 1")
    return logs["curls_and_pinches"][0], logs["still_palm"][0]


def smoothing(moving, still):
    heading("Smoothing, against an average of 0.7")

    def filtered(values, fps):
        smoother = Smoother()
        ours = [smoother(value, number / fps) for number, value in enumerate(values)]
        return np.array(ours), np.array(list(itertools.accumulate(values, average)))

    def average(old, new):
        return 0.3 * old + 0.7 * new

    for fps in 25, 30, 60:
        times = np.arange(0, moving["t"][490], 1 / fps)
        raw = np.column_stack([np.interp(times, moving["t"], x) for x in moving["target"].T])
        speed = np.gradient(
            raw, 1 / fps, axis=0
        )  # the lag is the shift that best explains the error
        lags = [1000 * ((raw - y) * speed).sum() / (speed**2).sum() for y in filtered(raw, fps)]
        compare(f"lag at {fps} fps", *lags, "ms", "<= 0.5")
        jitters = map(jitter, filtered(still["target"][AT_REST], fps))
        compare(f"resting jitter at {fps} fps", *jitters, "", "<= 0.8")


def at_the_port(folder, script, source, *flags):
    """The run's log and cost, and when each position frame reached the emulator."""
    frames = []
    with Emulator() as emulator:
        emulator.firmware.on_frame = lambda *frame: frames.append(frame)
        log, cost = logged(folder, script, source, "--port", emulator.port, *flags)
    return log, cost, np.array([(t, *words) for t, opcode, words in frames if opcode == CTRL_POS])


def delays(folder, script, *flags):
    """From the frame in which a finger passes halfway, to the port's frame in which it does."""
    log, _, sent = at_the_port(folder, ["-m", "benchmarks.timed", script], CURLS, *flags)
    due = float((folder / "first_frame.txt").read_text()) + log["t"]
    seen = poses.to_joints(log["target"])[:, 3:] > 37.5
    commanded = sent[:, 4:] / 65535 * 90 > 37.5
    for frame, finger in np.argwhere(seen[1:480] != seen[:479]) + (1, 0):
        if (seen[frame : frame + 5, finger] == seen[frame, finger]).all():
            there = (sent[:, 0] > due[frame]) & (commanded[:, finger] == seen[frame, finger])
            yield 1000 * (sent[there.argmax(), 0] - due[frame])


def paced_latency(folder):
    heading("The same at 30 fps, window open, driving the emulator", "stock")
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
    compare(f"mean delay of {len(ours)} movements", np.mean(ours), np.mean(theirs), "ms", "<= 0.5")
    images = (frame.image for frame in itertools.islice(Video(CURLS), 20))
    short = write_video(folder / "short.mp4", images, 30)
    starts = {PLAY: [], BASELINE: []}
    for script in [PLAY, BASELINE] * ROUNDS:
        _, cost, sent = at_the_port(folder, [script], short)
        starts[script].append(sent[0, 0] - cost.started)
    ours, theirs = map(np.median, starts.values())
    compare("start to first command", ours, theirs, "s", "<= 0.5")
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


def main():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        stage(folder, "collect_teleop", "--headless", "--source", bundled.RECORDING)
        stage(folder, "train_teleop_bc")
        latency(folder)
        paced_latency(folder)
        smoothing(*agreement(folder))
        end_to_end(folder)
        load(folder)


if __name__ == "__main__":
    main()
