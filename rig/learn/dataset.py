"""From demonstrations to what training uses: examples, a validation set and a test set."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from rig import bundled
from rig.helpers import Calibration, UserError, mapping, poses
from rig.learn import augmentation, regions, shapes, splits, standard_poses, teacher, teaching
from rig.learn.teacher import Teacher
from rig.learn.teaching import TaughtPose
from rig.records.takes import Take

Examples = tuple[np.ndarray, np.ndarray]  # (N, 63) poses and their (N, 7) actions

FEWEST_FRAMES = 60  # enough to hold some out
SEED_FRAMES = 4000  # taken from each source, so that each has an equal part in the synthetic hands
TAUGHT_SHARE = 0.05  # the least that a taught pose has of a set of stored actions

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class StoredActions:
    """Ordinary behaviour cloning: the frames and their actions are all that there is."""

    obs: np.ndarray
    actions: np.ndarray

    def examples(self, count: int, rng: np.random.Generator) -> Examples:
        return self.obs, self.actions


@dataclass(frozen=True)
class Distillation:
    """A teacher labels synthetic hands, which are made from real ones."""

    calibration: Calibration
    recorded: np.ndarray  # (N, 63)
    people: bundled.People | None  # None: the teacher is the expert alone
    taught: Sequence[TaughtPose]

    @cached_property
    def teacher(self) -> Teacher:
        pinches = regions.pinch_regions(self.people) if self.people else ()
        return Teacher(self.calibration, pinches, teaching.regions_of(self.taught))

    def examples(self, count: int, rng: np.random.Generator) -> Examples:
        sources, special = [self.recorded], [pose.obs for pose in self.taught]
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
    taught: Sequence[TaughtPose]  # with their held-out frames alone
    pinches: list[np.ndarray] = field(default_factory=list)  # other people's, for each finger


@dataclass(frozen=True)
class Dataset:
    training: StoredActions | Distillation
    validation: Examples
    test: TestSet
    everything: StoredActions | Distillation  # the three together, for after the test
    taught: Sequence[TaughtPose]
    recorded_actions: np.ndarray  # (N, 7), for the report's coverage

    @property
    def regions(self) -> list[regions.TaughtRegion]:
        return teaching.regions_of(self.taught)


def taught_poses(takes: Sequence[Take], on_purpose: bool) -> list[TaughtPose]:
    """Those that count. One that would replace a standard pose unasked is an error."""
    taught = teaching.current(takes, on_purpose)
    for take in takes:
        if take.taught and not any(pose.take is take for pose in taught):
            is_short = len(take.rows) < teaching.FEWEST_FRAMES
            why = f"it has under {teaching.FEWEST_FRAMES} frames" if is_short else "taught again"
            log.info("Left out %s: %s.", take, why)
    return taught


def refuse_conflicts(taught: Sequence[TaughtPose]) -> None:
    for pose in taught:
        if name := pose.standard_conflict():
            raise UserError(
                f"Nothing was trained: {pose.take} has the shape of "
                f"{standard_poses.DESCRIPTIONS[name]}, and would give it a very different command. "
                f"Take it out with collect_teleop.py --remove {pose.take.number}, or, if you mean "
                "it, train with --replace."
            )


def _split_poses(taught: Sequence[TaughtPose], rng: np.random.Generator) -> list[list[TaughtPose]]:
    """Each is split within its own frames, so that every pose is in the training set."""
    parts = [splits.split(np.zeros(len(pose.obs)), rng) for pose in taught]
    return [[p.keeping(s[part]) for p, s in zip(taught, parts, strict=True)] for part in range(3)]


def with_teacher(
    rows: np.ndarray,
    taught: Sequence[TaughtPose],
    people: bundled.People | None,
    calibration: Calibration,
    rng: np.random.Generator,
) -> Dataset:
    mirrored = rows[~rows["taught"]]
    own = [mirrored["obs"][part] for part in splits.split(mirrored["episode"], rng)]
    takes = _split_poses(taught, rng)
    others = (
        [people[part] for part in splits.split(np.zeros(len(people.obs)), rng)] if people else []
    )

    def frames(part: int) -> np.ndarray:
        strangers = [others[part].obs] if people else []
        return np.vstack([own[part], *strangers, *(pose.obs for pose in takes[part])])

    training = Distillation(calibration, own[0], others[0] if people else None, takes[0])
    validation, test = frames(1), own[2] if len(mirrored) >= FEWEST_FRAMES else frames(2)
    pinches = [others[2].obs[others[2].pose == name] for name in poses.PINCHES if people]
    return Dataset(
        training,
        (validation, training.teacher(validation)),
        TestSet(test, training.teacher(test), takes[2], pinches),
        Distillation(calibration, mirrored["obs"], people, taught),
        taught,
        rows["actions"],
    )


def as_stored(rows: np.ndarray, taught: Sequence[TaughtPose], rng: np.random.Generator) -> Dataset:
    """Taught rows are split by blocks, never by episodes, so that each pose is trained on."""
    groups = rows[~rows["taught"]], rows[rows["taught"]]
    episodes = groups[0]["episode"], np.zeros(len(groups[1]))
    indices = zip(*(splits.split(episode, rng) for episode in episodes), strict=True)
    training, validation, test = (np.r_[groups[0][a], groups[1][b]] for a, b in indices)
    held_out = {frame.tobytes() for frame in test["obs"]}
    tested = [p.keeping(np.array([o.tobytes() in held_out for o in p.obs])) for p in taught]
    return Dataset(
        StoredActions(training["obs"], training["actions"]),
        (validation["obs"], validation["actions"]),
        TestSet(test["obs"], test["actions"], tested),
        StoredActions(rows["obs"], rows["actions"]),
        taught,
        rows["actions"],
    )


def reconciled(
    rows: np.ndarray, ours: np.ndarray, taught: Sequence[TaughtPose], calibration: Calibration
) -> np.ndarray:
    """Our rows and another program's together, with one label for each hand shape.

    The rows that are `ours` take the current calibration, and a taught pose takes over its region.
    """
    mirrored, ours = rows[~rows["taught"]], ours[~rows["taught"]]
    mirrored["actions"][ours] = mapping.expert(mirrored["obs"][ours], calibration)
    measures = shapes.measures(mirrored["obs"])
    mirrored["actions"] = teacher.blend(mirrored["actions"], measures, teaching.regions_of(taught))
    parts = [mirrored]
    for pose in taught:
        repeats = max(1, round(TAUGHT_SHARE * len(mirrored) / len(pose.obs)))
        held = pose.take.rows[: len(pose.obs)].repeat(repeats)
        held["obs"] = pose.obs.repeat(repeats, axis=0)
        parts.append(held)
    return np.concatenate(parts)
