"""Draw the pictures in the docs, from the bundled landmarks alone.

    python -m tools.make_pictures DEMO_FOLDER

The folder is the one that `make demo` leaves.
"""

import shutil
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

import collect_teleop
import config
import hand_mirror
import mapping
import teleop_bc_play
from rig import bundled
from rig.api import Controller, Hand, Operator, Sample, Status
from rig.policy import Policy
from rig.records.recorder import Recorder
from rig.stage import Stage
from rig.ui.panel import Panel
from rig.ui.view import View, headline

IMAGES = Path(__file__).resolve().parent.parent / "docs" / "images"


def drawn(view: View, sample: Sample, panel: Panel, robots: list[Status]) -> Image.Image:
    state = headline([sample], panel, robots)
    picture = view.draw([sample], panel, robots, state, "the bundled landmarks")
    return Image.fromarray(cv2.cvtColor(picture, cv2.COLOR_BGR2RGB))


def pictures(stage: Stage, controller: Controller, wanted: range) -> Iterator[Image.Image]:
    view = View(1, stage.title, stage.keys)
    with Operator(bundled.RECORDING, policy=stage.controller or controller) as operator:
        for number, sample in zip(range(wanted.stop), operator, strict=False):
            stage.observe(sample)
            if number in wanted:
                yield drawn(view, sample, stage.panel(sample), [])


def picking_up(name: str, policy: Policy, scratch: Path) -> Iterator[Image.Image]:
    """Every other frame, as the twin takes this object."""
    stage = teleop_bc_play.Compare(policy.calibration)
    view = View(1, stage.title, f"{stage.keys}    o object")
    np.savez(source := scratch / f"{name}.npz", world=bundled.pick_up(name, 2.2))
    with Operator(source, policy=policy) as operator, Hand(sim=True, object=name) as hand:
        for number, sample in enumerate(operator.samples(real_time=True)):
            hand.follow(sample.joints)
            stage.observe(sample)
            if number % 2:
                yield drawn(view, sample, replace(stage.panel(sample), prompt=""), [hand.read()])


def main() -> None:
    folder = Path(sys.argv[1])
    policy = Policy.load(folder / config.POLICY_PATH)
    shutil.copy(folder / config.POLICY_PATH.with_suffix(".png"), IMAGES / "training.png")
    with tempfile.TemporaryDirectory() as scratch:
        with Recorder(Path(scratch, "demos.npz"), policy.calibration) as recorder:
            expert = partial(mapping.expert, calibration=policy.calibration)
            collect = collect_teleop.Collect(recorder)
            collect.start()
            for name, stage, frame in (
                ("calibrate", hand_mirror.Calibrate(), 112),
                ("collect", collect, 120),
                ("teach", collect_teleop.Teach(collect_teleop.read_cues([]), recorder), 320),
            ):
                next(pictures(stage, expert, range(frame, frame + 1))).save(IMAGES / f"{name}.png")
        frames = [f for name in bundled.GRIPS for f in picking_up(name, policy, Path(scratch))]
    palette = Image.fromarray(np.vstack([np.asarray(frame) for frame in frames[::16]])).quantize(96)
    first, *rest = (f.quantize(palette=palette, dither=Image.Dither.NONE) for f in frames)
    first.save(IMAGES / "play.gif", save_all=True, append_images=rest, duration=70, loop=0)


if __name__ == "__main__":
    main()
