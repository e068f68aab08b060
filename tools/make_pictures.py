"""Draw the pictures in the docs, from the bundled landmarks alone.

    python -m tools.make_pictures DEMO_FOLDER

The folder is the one that `make demo` leaves.
"""

import shutil
import sys
import tempfile
from collections.abc import Iterator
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
from rig.policy import Policy
from rig.records.recorder import Recorder
from rig.smoothing import Smoother
from rig.stage import Stage, Step
from rig.ui.view import View, headline
from rig.vision.operator_hand import OperatorHand
from rig.vision.sources import Landmarks

IMAGES = Path(__file__).resolve().parent.parent / "docs" / "images"


def pictures(stage: Stage, wanted: range) -> Iterator[Image.Image]:
    hand, smoother, view = OperatorHand(None, None), Smoother(), View(1, stage.title, stage.keys)
    for number, frame in zip(range(wanted.stop), Landmarks(bundled.RECORDING), strict=False):
        pose = hand.see(frame)
        assert pose.obs is not None
        target = stage.controller(pose.obs)
        step = Step(frame, pose, target, smoother(target, frame.t), 0.0)
        stage.observe(step)
        if number in wanted:
            panel = stage.panel(step)
            state = headline(step, panel, None, "SPACE")
            picture = view.draw(step, panel, None, state, "the bundled landmarks")
            yield Image.fromarray(cv2.cvtColor(picture, cv2.COLOR_BGR2RGB))


def main() -> None:
    folder = Path(sys.argv[1])
    policy = Policy.load(folder / config.POLICY_PATH)
    shutil.copy(folder / config.POLICY_PATH.with_suffix(".png"), IMAGES / "training.png")
    with tempfile.TemporaryDirectory() as scratch:
        with Recorder(Path(scratch, "demos.npz"), policy.calibration) as recorder:
            expert = partial(mapping.expert, calibration=policy.calibration)
            collect = collect_teleop.Collect(expert, recorder)
            collect.start()
            for name, stage, frame in (
                ("calibrate", hand_mirror.Calibrate(), 112),
                ("collect", collect, 120),
                ("teach", collect_teleop.Teach(collect_teleop.read_cues([]), recorder), 320),
            ):
                next(pictures(stage, range(frame, frame + 1))).save(IMAGES / f"{name}.png")
        frames = list(pictures(teleop_bc_play.Compare(policy), range(236, 490, 2)))
    palette = Image.fromarray(np.vstack([np.asarray(frame) for frame in frames[::16]])).quantize(96)
    first, *rest = (f.quantize(palette=palette, dither=Image.Dither.NONE) for f in frames)
    first.save(IMAGES / "play.gif", save_all=True, append_images=rest, duration=70, loop=0)


if __name__ == "__main__":
    main()
