"""Draw the pictures in the docs, from the bundled landmarks alone.

    python -m tools.make_pictures DEMO_FOLDER COURSE_FOLDER

They are the folders that `make demo` and `make course` leave.
"""

import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

import collect_teleop
import config
import hand_mirror
import mapping
import poses
import teleop_bc_play
from rig import bundled
from rig.api import Hand, Operator, Sample, Status, VisionSettings
from rig.policy import Policy
from rig.records import coverage
from rig.records.recorder import Recorder
from rig.tasks import demonstrator
from rig.tasks.environments import Lift
from rig.ui.corrector import Corrector
from rig.ui.panel import Panel
from rig.ui.view import TABLE_BOXES, View, headline
from rig.vision.video import Video
from rig.watcher import Watcher

IMAGES = Path(__file__).resolve().parent.parent / "docs" / "images"


def drawn(view: View, sample: Sample, panel: Panel, robots: list[Status]) -> Image.Image:
    state = headline([sample], panel, robots)
    picture = view.draw([sample], panel, robots, state, "the bundled landmarks")
    return Image.fromarray(cv2.cvtColor(picture, cv2.COLOR_BGR2RGB))


def stages(calibration: mapping.Calibration, scratch: Path) -> Iterator[tuple[str, Image.Image]]:
    with closing(Watcher(bundled.RECORDING, None, None, VisionSettings())) as watcher:
        seen = list(islice(chain.from_iterable(watcher.frames(real_time=False)), 321))
    obs = np.array([sighting.obs for sighting in seen])
    actions = mapping.expert(obs, calibration)
    spans = hand_mirror.reached(mapping.raw_signals(obs[:113]).ravel().tolist())
    with Recorder(scratch / "demos.npz", calibration) as recorder:
        for frame in range(121):
            recorder.add(obs[frame], actions[frame], seen[frame].t)
        covered = coverage.Tally(recorder.rows())
        book = collect_teleop.Notebook(recorder, calibration, replace=False)
        lesson = collect_teleop.Lesson(collect_teleop.read_cues([]), book)
    actions[320] = poses.to_channels(lesson.cue.joints)
    calibrating = hand_mirror.calibration_panel(spans, seen[112].t, is_warned=False)
    recording = collect_teleop.recording_panel(actions[120], covered, 121, recording=True)
    corrector = Corrector(calibration)
    corrector(actions[212], seen[212])
    for key in "c6" + "-" * 20:
        corrector.press(key)
    actions[212] = corrector(actions[212], seen[212])
    for title, keys, frame, panel in (
        ("Correct", teleop_bc_play.KEYS, 212, corrector.over(Panel())),
        ("Calibrate", hand_mirror.CALIBRATE_KEYS, 112, calibrating),
        ("Collect", collect_teleop.COLLECT_KEYS, 120, recording),
        ("Teach", collect_teleop.TEACH_KEYS, 320, lesson.panel()),
    ):
        sample = seen[frame].with_command(actions[frame], actions[frame])
        yield title.lower(), drawn(View(1, title, keys), sample, panel, [])

    task = Lift()
    observation, operator = task.reset(seed=3)[0], demonstrator(task)
    for _ in range(25):
        observation, *_ = task.step(operator(observation))
    robot = replace(task.robot.status(), twin=task.scene(f"2 of 3.  {task.task_description}"))
    view = View(1, "Mirror", "SPACE stop robot    q quit    w wrist    o again", TABLE_BOXES)
    yield "task", drawn(view, sample, Panel(bars={"command": sample.channels}), [robot])


def lifting(course: Path) -> Iterator[Image.Image]:
    """Every other frame of the first four episodes that were scored, side by side."""
    videos = sorted(course.glob("scored/videos/*/*.mp4"))[:4]
    episodes = [[frame.image for frame in Video(video)] for video in videos]
    for number in range(0, max(map(len, episodes)), 2):
        shown = [images[min(number, len(images) - 1)] for images in episodes]
        rows = [np.concatenate(np.array(pair), axis=1) for pair in (shown[:2], shown[2:])]
        yield Image.fromarray(np.vstack(rows)[..., ::-1])


def picking_up(name: str, policy: Policy, scratch: Path) -> Iterator[Image.Image]:
    """Every other frame, as the twin takes this object."""
    view = View(1, "Policy", "SPACE stop robot    q quit    o object")
    np.savez(source := scratch / f"{name}.npz", world=bundled.pick_up(name, 2.2))
    with Operator(source, policy=policy) as operator, Hand(sim=True, object=name) as hand:
        for number, sample in enumerate(operator.samples(real_time=True)):
            hand.follow(sample.joints)
            if number % 2 and sample.obs is not None:
                expert = mapping.expert(sample.obs, policy.calibration)
                panel = Panel(
                    "", {"policy": sample.target, "expert": expert}, note=sample.pose or ""
                )
                yield drawn(view, sample, panel, [hand.read()])


def main() -> None:
    folder = Path(sys.argv[1])
    policy = Policy.load(folder / config.POLICY_PATH)
    shutil.copy(folder / config.POLICY_PATH.with_suffix(".png"), IMAGES / "training.png")
    with tempfile.TemporaryDirectory() as scratch:
        for name, picture in stages(policy.calibration, Path(scratch)):
            picture.save(IMAGES / f"{name}.png")
        frames = [f for name in bundled.GRIPS for f in picking_up(name, policy, Path(scratch))]
    save_animation(frames, IMAGES / "play.gif")
    save_animation(list(lifting(Path(sys.argv[2]))), IMAGES / "lift.gif")


def save_animation(frames: list[Image.Image], path: Path) -> None:
    palette = Image.fromarray(np.vstack([np.asarray(frame) for frame in frames[::16]])).quantize(96)
    first, *rest = (f.quantize(palette=palette, dither=Image.Dither.NONE) for f in frames)
    first.save(path, save_all=True, append_images=rest, duration=70, loop=0)


if __name__ == "__main__":
    main()
