"""From demonstrations to what training uses: examples, a validation set and a test set."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from rig import bundled
from rig.helpers import Calibration, UserError, mapping, poses
from rig.learn import augmentation, regions, shapes, splits, standard_poses, teacher
from rig.learn.teacher import Teacher
from rig.learn.teaching import Correction
from rig.sample import Controller

Examples = tuple[np.ndarray, np.ndarray]  # (N, 63) poses and their (N, 7) actions

FEWEST_FRAMES = 60  # enough to hold some out
SEED_FRAMES = 4000  # taken from each source, so that each has an equal part in the synthetic hands
CORRECTED_SHARE = 0.15  # of the examples that are made from stored actions


@dataclass(frozen=True)
class StoredActions:
    """Ordinary behaviour cloning, in which a correction overrules the frames that are like it."""

    obs: np.ndarray
    actions: np.ndarray
    corrections: Sequence[Correction]

    def examples(self, count: int, rng: np.random.Generator) -> Examples:
        obs, actions = augmentation.summed(self.obs, self.actions, count, rng)
        if self.corrections:
            each = 1 + int(CORRECTED_SHARE * count / len(self.corrections))
            held = np.concatenate([rng.choice(c.rows, each) for c in self.corrections])
            obs, actions = np.vstack([obs, held["obs"]]), np.vstack([actions, held["actions"]])
        return self.corrected(obs, actions)

    def corrected(self, obs: np.ndarray, actions: np.ndarray) -> Examples:
        every_region = [correction.region for correction in self.corrections]
        return obs, teacher.corrected(actions, shapes.measures(obs), every_region)


@dataclass(frozen=True)
class Distillation:
    """A teacher labels synthetic hands, which are made from real ones."""

    base: Teacher
    recorded: np.ndarray  # (N, 63)
    people: bundled.People | None
    corrections: Sequence[Correction]
    learned: Sequence[Correction] = ()  # by the base already: practised, so as not to be forgotten

    @property
    def teacher(self) -> Teacher:
        return replace(self.base, corrections=[c.region for c in self.corrections])

    def examples(self, count: int, rng: np.random.Generator) -> Examples:
        repeats = 1 + len(self.learned) // max(len(self.corrections), 1)  # most practice on the new
        sources = [self.recorded]
        special = [c.obs for c in (*list(self.corrections) * repeats, *self.learned)]
        if self.people:
            sources.append(self.people.obs)
            special += [self.people.obs[self.people.pose == name] for name in poses.PINCHES]
        real = np.vstack([rng.choice(frames, SEED_FRAMES) for frames in sources if len(frames)])
        obs = np.vstack([real, augmentation.augment(real, special, count, rng)])
        return obs, self.teacher(obs)


@dataclass(frozen=True)
class TestSet:
    """Held out of training, and of the choice of epoch, until it has been scored."""

    obs: np.ndarray
    actions: np.ndarray
    taught: Sequence[Correction]  # poses, with their held-out frames alone
    pinches: list[np.ndarray] = field(default_factory=list)  # other people's, for each finger


@dataclass(frozen=True)
class Dataset:
    training: StoredActions | Distillation
    validation: Examples
    test: TestSet
    everything: StoredActions | Distillation  # the three together, for after the test
    recorded_actions: np.ndarray  # (N, 7), for the report's coverage


def refuse_conflicts(corrections: Sequence[Correction]) -> None:
    for correction in corrections:
        if name := correction.standard_conflict():
            take = correction.take
            raise UserError(
                f"Nothing was trained: {take} has the shape of "
                f"{standard_poses.DESCRIPTIONS[name]}, and would give it a very different command. "
                f"Take it out with collect_teleop.py --remove {take.number}, or, if you mean "
                "it, train with --replace."
            )


def _split_corrections(
    corrections: Sequence[Correction], rng: np.random.Generator
) -> list[list[Correction]]:
    """A pose is split within its own frames. Any other is a moment, with no frames to spare."""
    parts: list[list[Correction]] = [[c for c in corrections if not c.take.is_pose], [], []]
    for pose in (c for c in corrections if c.take.is_pose):
        for part, frames in zip(parts, splits.split(np.zeros(len(pose.obs)), rng), strict=True):
            part.append(pose.keeping(frames))
    return parts


def with_teacher(
    rows: np.ndarray,
    corrections: Sequence[Correction],
    people: bundled.People | None,
    calibration: Calibration,
    rng: np.random.Generator,
) -> Dataset:
    """With no `people`, the teacher knows no pinch."""

    def base(people: bundled.People | None) -> Teacher:
        expert = partial(mapping.expert, calibration=calibration)
        return Teacher(expert, regions.pinch_regions(people) if people else ())

    mirrored = rows[~rows["taught"]]
    parts = splits.covering(mirrored["episode"], mapping.expert(mirrored["obs"], calibration), rng)
    own, takes = [mirrored["obs"][part] for part in parts], _split_corrections(corrections, rng)
    others = (
        [people[part] for part in splits.split(np.zeros(len(people.obs)), rng)] if people else []
    )

    def frames(part: int) -> np.ndarray:
        strangers = [others[part].obs] if people else []
        return np.vstack([own[part], *strangers, *(pose.obs for pose in takes[part])])

    seen = others[0] if people else None
    training = Distillation(base(seen), own[0], seen, takes[0])
    validation, test = frames(1), own[2] if len(mirrored) >= FEWEST_FRAMES else frames(2)
    pinches = [others[2].obs[others[2].pose == name] for name in poses.PINCHES if people]
    return Dataset(
        training,
        (validation, training.teacher(validation)),
        TestSet(test, training.teacher(test), takes[2], pinches),
        Distillation(base(people), mirrored["obs"], people, corrections),
        rows["actions"],
    )


def as_stored(
    rows: np.ndarray, corrections: Sequence[Correction], rng: np.random.Generator
) -> Dataset:
    mirrored = rows[~rows["taught"]]
    if len(mirrored) < FEWEST_FRAMES:
        mirrored = rows
    parts = splits.covering(mirrored["episode"], mirrored["actions"], rng)
    stored = [(mirrored["obs"][part], mirrored["actions"][part]) for part in parts]
    takes = _split_corrections(corrections, rng)
    training = StoredActions(*stored[0], takes[0])
    return Dataset(
        training,
        training.corrected(*stored[1]),
        TestSet(*training.corrected(*stored[2]), takes[2]),
        StoredActions(mirrored["obs"], mirrored["actions"], corrections),
        rows["actions"],
    )


def resumed(
    policy: Controller, rows: np.ndarray, new: Sequence[Correction], learned: Sequence[Correction]
) -> Distillation:
    """The policy is its own teacher, but for the `new` corrections."""
    return Distillation(Teacher(policy), rows["obs"], bundled.people(), new, learned)
