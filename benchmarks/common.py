"""What the benchmarks share: the footage, running a stage, and printing a row."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from rig import bundled

ROOT = Path(__file__).resolve().parent.parent
TRAINING_CLIPS = ("curls_and_pinches", "desk_above", "desk_side")


def footage(*parts: str) -> Path:
    if not os.environ.get("AERO_FOOTAGE"):
        sys.exit("Set AERO_FOOTAGE to the folder of test footage; see docs/development.md.")
    return Path(os.environ["AERO_FOOTAGE"], *parts).resolve()


def clip(name: str) -> Path:
    return footage("clips", f"{name}.mp4")


@dataclass(frozen=True)
class Cost:
    started: float  # time.monotonic()
    seconds: float
    cpu_seconds: float
    peak_mb: float


def run(folder: Path, *arguments: object) -> Cost:
    """Run Python with these arguments, as a user would."""
    started = time.monotonic()
    with (folder / "output.txt").open("w+") as output:
        process = subprocess.Popen(
            [sys.executable, *map(str, arguments)],
            cwd=folder,
            env=os.environ | {"PYTHONPATH": str(ROOT)},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
        )
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            output.seek(0)
            sys.exit(output.read())
    cpu = usage.ru_utime + usage.ru_stime
    return Cost(started, time.monotonic() - started, cpu, usage.ru_maxrss / 1024)


def stage(folder: Path, name: str, *arguments: object) -> Cost:
    return run(folder, ROOT / f"{name}.py", *arguments)


@contextmanager
def trained_folder() -> Iterator[Path]:
    """A scratch folder that holds the default policy, trained on the bundled recording."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        stage(folder, "collect_teleop", "--headless", "--source", bundled.RECORDING)
        stage(folder, "train_teleop_bc")
        yield folder


def write_video(path: Path, images: Iterable[np.ndarray], fps: float) -> Path:
    writer = None
    for image in images:
        codec = int.from_bytes(b"mp4v", "little")
        writer = writer or cv2.VideoWriter(str(path), codec, fps, image.shape[1::-1])
        writer.write(image)
    writer.release()
    return path


def compare(measure: str, ours: float, baseline: float, unit: str, target: str = "") -> None:
    figures = f"{ours:9.4g} {baseline:9.4g} {unit:4} x{ours / baseline:5.2f}"
    print(f"{measure:58}{figures}  {target}", flush=True)


def heading(title: str, baseline: str = "baseline") -> None:
    print(f"\n{title:58}{'ours':>9} {baseline:>9} {'':4} {'ratio':>6}  target", flush=True)
