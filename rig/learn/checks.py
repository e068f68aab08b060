"""Try a trained policy on the standard poses and on every taught one, and say what is to blame."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from rig import bundled
from rig.hand.contacts import pinching
from rig.helpers import Calibration, mapping, poses
from rig.learn import shapes, standard_poses, teaching
from rig.learn.dataset import Dataset, Distillation
from rig.learn.teacher import Teacher
from rig.sample import Controller

MOST_WRONG = 0.15  # of a standard pose's examples that may get a very different command
FEWEST_CLOSED = 0.7  # of a pinch's examples
TAUGHT_WITHIN_DEG = 12.0  # on the worst joint, in the median frame
FEWEST_SHOWN = 10  # frames of a standard pose, for a recording to count as holding it
MOST_CLASSIFIED = 20_000  # frames of a recording, evenly spread
TRAIN_LONGER = "Train for more --epochs."


@dataclass(frozen=True)
class Problem:
    text: str
    unsafe: bool = False  # a common hand shape would move the robot in a way that nobody asked for


def check(policy: Controller, dataset: Dataset, calibration: Calibration) -> list[Problem]:
    return [*_standard(policy, dataset, calibration), *_taught(policy, dataset)]


def _standard(policy: Controller, dataset: Dataset, calibration: Calibration) -> Iterator[Problem]:
    data = dataset.everything
    recorded = data.recorded if isinstance(data, Distillation) else data.obs
    shown = standard_poses.classify(shapes.measures(shapes.evenly(recorded, MOST_CLASSIFIED)))
    knows_pinches = isinstance(data, Distillation) and data.people is not None
    for name, obs in standard_poses.examples(bundled.people()).items():
        own = [pose for pose in dataset.taught if name in pose.standard]
        if any(name in pose.contradicted for pose in own):
            continue  # it was replaced on purpose
        is_shown, commands = (shown == name).sum() >= FEWEST_SHOWN, policy(obs)
        if isinstance(data, Distillation):
            expected = [Teacher(calibration, data.teacher.pinches)(obs)]
            if own:
                expected.append(data.teacher(obs))
        else:  # the stored actions are right by definition; where there are none, the expert's are
            stored = shapes.evenly(data.actions, MOST_CLASSIFIED)[shown == name]
            expected = [mapping.expert(obs, calibration), *shapes.evenly(stored, 20)]
        wrong = np.all([teaching.very_different(commands, e) for e in expected], axis=0).mean()
        what = standard_poses.DESCRIPTIONS[name]
        if wrong > MOST_WRONG:
            blame = _blame(dataset, obs, what, is_shown or knows_pinches)
            text = f"{wrong:.0%} of people get a very wrong command for {what}. {blame}"
            yield Problem(text, unsafe=True)
        elif knows_pinches and name in poses.PINCHES and not own:
            closed = pinching(poses.to_joints(commands))[:, poses.PINCHES.index(name)].mean()
            if closed < FEWEST_CLOSED:
                blame = _blame(dataset, obs, what, True)
                yield Problem(f"Only {closed:.0%} of people close {what}. {blame}")


def _blame(dataset: Dataset, obs: np.ndarray, what: str, was_shown: bool) -> str:
    measures = shapes.measures(obs)
    nearness = {pose: shapes.nearest(measures, pose.shapes) for pose in dataset.taught}
    if close := [pose for pose, apart in nearness.items() if np.median(apart) < 3]:
        take = min(close, key=lambda pose: np.median(nearness[pose])).take
        return f"The likely cause is {take}, whose shape is close to it."
    if was_shown:
        return f"The recording holds it, so add more of it, from other angles. {TRAIN_LONGER}"
    return f"The recording does not hold {what}: add it."


def _taught(policy: Controller, dataset: Dataset) -> Iterator[Problem]:
    for pose in dataset.taught:
        errors = abs(poses.to_joints(policy(pose.obs)) - poses.to_joints(pose.take.action))
        if (error := np.median(errors.max(axis=1))) > TAUGHT_WITHIN_DEG:
            apart = {
                other: np.median(shapes.nearest(pose.shapes, other.shapes))
                for other in dataset.taught
                if (other.take.action != pose.take.action).any()
            }
            blame = f"Other frames of the same shape may have other actions. {TRAIN_LONGER}"
            if apart and min(apart.values()) < 2:
                blame = (
                    f"Its shape is too close to that of {min(apart, key=apart.__getitem__).take}."
                )
            yield Problem(f"The policy is {error:.0f} degrees off on {pose.take}. {blame}")
