"""Try a trained policy on the standard poses and on every correction, and say what is to blame."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from rig import bundled
from rig.hand.contacts import pinching
from rig.helpers import Calibration, mapping, poses
from rig.learn import regions, shapes, standard_poses, teaching
from rig.learn.dataset import Distillation, StoredActions
from rig.learn.teaching import Correction
from rig.sample import Controller

MOST_WRONG = 0.15  # of a standard pose's examples that may get a very different command
FEWEST_CLOSED = 0.7  # of a pinch's examples
CORRECTED_WITHIN_DEG = 12.0  # on the worst joint, in the median frame
FEWEST_SHOWN = 10  # frames of a standard pose, for a recording to count as holding it
MOST_CLASSIFIED = 20_000  # frames of a recording, evenly spread
TRAIN_LONGER = "Train for more --epochs."


@dataclass(frozen=True)
class Problem:
    text: str
    unsafe: bool = False  # a common hand shape would move the robot in a way that nobody asked for


def check(
    policy: Controller, data: StoredActions | Distillation, calibration: Calibration
) -> list[Problem]:
    return [*_standard(policy, data, calibration), *_corrected(policy, data.corrections)]


def lacking(data: StoredActions | Distillation) -> list[str]:
    """In words, the standard poses of which training saw no real example."""
    if isinstance(data, Distillation) and data.people:
        return []
    shown, taught = _classes(data), {name for c in data.corrections for name in c.standard}
    rare = (name for name in standard_poses.JOINTS if (shown == name).sum() < FEWEST_SHOWN)
    return [standard_poses.DESCRIPTIONS[name] for name in rare if name not in taught]


def _classes(data: StoredActions | Distillation) -> np.ndarray:
    recorded = data.recorded if isinstance(data, Distillation) else data.obs
    return standard_poses.classify(shapes.measures(shapes.evenly(recorded, MOST_CLASSIFIED)))


def _standard(
    policy: Controller, data: StoredActions | Distillation, calibration: Calibration
) -> Iterator[Problem]:
    shown = _classes(data) if isinstance(data, StoredActions) else None
    for name, obs in standard_poses.examples(bundled.people()).items():
        own = [correction for correction in data.corrections if name in correction.standard]
        if any(name in correction.contradicted for correction in own):
            continue  # it was replaced on purpose
        if isinstance(data, Distillation):
            expected = [data.base(obs)]
        else:  # the stored actions are right by definition; where there are none, the expert's are
            stored = shapes.evenly(data.actions, MOST_CLASSIFIED)[shown == name]
            expected = [mapping.expert(obs, calibration), *shapes.evenly(stored, 20)]
        expected += [correction.applied(expected[0]) for correction in own]
        commands, what = policy(obs), standard_poses.DESCRIPTIONS[name]
        wrong = np.all([teaching.very_different(commands, e) for e in expected], axis=0).mean()
        if wrong > MOST_WRONG:
            text = f"{wrong:.0%} of people get a very wrong command for {what}."
            yield Problem(f"{text} {_blame(data, obs, what)}", unsafe=True)
        elif name in poses.PINCHES and not own:
            both = poses.to_joints(np.array([commands, expected[0]]))
            closed, meant = pinching(both)[..., poses.PINCHES.index(name)].mean(axis=1)
            if closed < FEWEST_CLOSED < meant:
                text = f"Only {closed:.0%} of people close {what}."
                yield Problem(f"{text} {_blame(data, obs, what)}")


def _blame(data: StoredActions | Distillation, obs: np.ndarray, what: str) -> str:
    apart = teaching.apart(np.median(shapes.measures(obs), axis=0), data.corrections)
    if apart.min(initial=np.inf) < regions.GONE_AT:
        take = data.corrections[int(apart.argmin())].take
        return f"The likely cause is {take}, whose shape is close to it."
    if what in lacking(data):
        return f"The recording does not hold {what}: add it."
    return f"Record more of it, from other angles. {TRAIN_LONGER}"


def _corrected(policy: Controller, corrections: Sequence[Correction]) -> Iterator[Problem]:
    for correction in corrections:
        if (error := correction.error_deg(policy)) > CORRECTED_WITHIN_DEG:
            blame, apart = TRAIN_LONGER, teaching.apart(correction.centre, corrections)
            for number in np.flatnonzero(apart < regions.GONE_AT).tolist():
                other = corrections[number]
                changed = other.applied(correction.take.action) != correction.take.action
                if (changed & correction.channels).any():
                    blame = f"Its shape is too close to that of {other.take}."
                    break
            yield Problem(f"The policy is {error:.0f} degrees off on {correction.take}. {blame}")
