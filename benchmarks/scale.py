"""Time and memory of each command, on small and large inputs."""

import tempfile
from pathlib import Path

import numpy as np

from benchmarks.common import clip, stage, write_video
from rig import bundled
from rig.vision.video import Video


def report(what, cost):
    print(f"{what:52}{cost.seconds:7.1f} s {cost.peak_mb:6.0f} MB", flush=True)


def main():
    world = np.load(bundled.RECORDING)["world"][:500]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for count in 6_000, 60_000:
            np.savez(folder / "long.npz", world=np.tile(world, (count // len(world), 1, 1)))
            source, data = ("--headless", "--source", "long.npz"), f"{count}.npz"
            report(
                f"calibrate, {count} frames", stage(folder, "hand_mirror", *source, "--calibrate")
            )
            report(
                f"collect, {count} frames", stage(folder, "collect_teleop", *source, "--out", data)
            )
            report(f"train, {count} frames", stage(folder, "train_teleop_bc", "--data", data))
            report(f"play, {count} frames", stage(folder, "teleop_bc_play", *source, "--no-robot"))
            log = ("--no-robot", "--log", f"log{count}.npz")
            report(f"mirror and log, {count} frames", stage(folder, "hand_mirror", *source, *log))
            again = ("--headless", "--no-robot", "--replay", log[-1])
            report(f"read it for replay, {count} frames", stage(folder, "teleop_bc_play", *again))
            more = ("--headless", "--source", bundled.RECORDING, "--out", data)
            report(f"add 600 frames to {count}", stage(folder, "collect_teleop", *more))
        for repeats in 1, 10:
            images = (f.image for _ in range(repeats) for f in Video(clip("curls_and_pinches")))
            video = write_video(folder / "long.mp4", images, 30)
            cost = stage(folder, "collect_teleop", "--headless", "--source", video)
            report(f"collect, {621 * repeats} frames of 720p video", cost)


if __name__ == "__main__":
    main()
