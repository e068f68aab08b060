"""Stage 2: clone the demonstrations into a policy.

    python train_teleop_bc.py
    python train_teleop_bc.py --data monday.npz tuesday.npz --out both.pt
    python train_teleop_bc.py --expert-only

A teacher (the expert, with the taught poses blended in) labels any pose for free. So the network
learns from hands made up of parts of the recorded ones, and asks for more where it is still wrong.
"""

import argparse
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

import config
import landmarks
import poses
from config import UserError
from mapping import Calibration
from rig import bundled, cli
from rig.files import check_output
from rig.learn import augmentation, report, splits, teacher
from rig.policy import Policy
from rig.records import demos
from rig.terminal import entry_point

MIN_FRAMES = 60  # enough to hold some out
MIN_TAUGHT_FRAMES = 10
EPOCHS, STEPS_PER_EPOCH = 60, 100
PEAK_RATE, CLONING_RATE = 0.014, 0.003  # with a teacher, and without
FIRST_EXAMPLES, LATER_EXAMPLES = 120_000, 32_000
ASK_AT = (0.2, 0.4, 0.6)  # shares of the training after which the teacher is asked for more
WRONG_PERCENTILES = (70, 95)  # these get neighbours made; the very worst are not real hands
CHUNK = 4000  # poses made at a time, so that they stay in the processor's cache


@dataclass
class Course:
    """What there is to learn from. With no teacher, that is only `obs` and its `actions`."""

    obs: np.ndarray
    actions: np.ndarray
    validation: tuple[np.ndarray, np.ndarray]
    exam: report.Exam
    label: teacher.Teacher | None = None
    taught: list[np.ndarray] = field(default_factory=list)  # the frames of each lesson


def plain_course(rows: np.ndarray, rng: np.random.Generator) -> Course:
    train, validation, test = (rows[part] for part in splits.split(rows["episode"], rng))
    exam = report.Exam(test["obs"], test["actions"], [], [], rows["actions"])
    return Course(train["obs"], train["actions"], (validation["obs"], validation["actions"]), exam)


def taught_course(
    rows: np.ndarray,
    calibration: Calibration,
    people: tuple[np.ndarray, np.ndarray],
    expert_only: bool,
    rng: np.random.Generator,
) -> Course:
    def split(frames: np.ndarray) -> list[np.ndarray]:
        return [frames[part] for part in splits.split(np.zeros(len(frames)), rng)]

    # Every source of frames is split three ways: training, validation, test.
    mirrored = rows[~rows["taught"]]
    own = [mirrored["obs"][part] for part in splits.split(mirrored["episode"], rng)]
    takes = [(split(take["obs"]), take["actions"][0]) for take in taught_takes(rows)]
    others, names = split(people[0]), split(people[1])

    label, sources, taught = teacher.Teacher(calibration), [own], []
    if not expert_only:
        label = teacher.Teacher(
            calibration,
            teacher.pinch_lessons(others[0], names[0]),
            teacher.own_lessons([(parts[0], action) for parts, action in takes]),
        )
        sources += [others, *(parts for parts, _ in takes)]
        taught = [others[0][names[0] == name] for name in poses.PINCHES]
        taught += [parts[0] for parts, _ in takes]
    # Each source has an equal say in the made-up hands, however long it is.
    seeds = [parts[0] for parts in sources[:2] if len(parts[0])]
    obs = np.concatenate([rng.choice(frames, CHUNK) for frames in seeds])
    validation = np.concatenate([parts[1] for parts in sources])
    test = own[2] if len(mirrored) >= MIN_FRAMES else np.vstack([parts[2] for parts in sources])
    pinches = [others[2][names[2] == name] for name in poses.PINCHES]
    held_out_takes = [(parts[2], action) for parts, action in takes]
    exam = report.Exam(test, label(test), pinches, held_out_takes, rows["actions"])
    return Course(obs, label(obs), (validation, label(validation)), exam, label, taught)


def taught_takes(rows: np.ndarray) -> list[np.ndarray]:
    """The rows of each time that a pose was taught, oldest first."""
    taught = rows[rows["taught"]]
    changes = np.diff(taught["actions"], axis=0).any(axis=1) | (np.diff(taught["episode"]) != 0)
    takes = np.split(taught, np.flatnonzero(changes) + 1) if len(taught) else []
    if short := sum(len(take) < MIN_TAUGHT_FRAMES for take in takes):
        print(f"Left out {short} taught poses held for fewer than {MIN_TAUGHT_FRAMES} frames.")
    return [take for take in takes if len(take) >= MIN_TAUGHT_FRAMES]


def imagine(course: Course, count: int, rng: np.random.Generator) -> np.ndarray:
    """About `count` poses that nobody showed; with lessons, many of them on the way into one."""
    batches = []
    for number in range(count // CHUNK):
        if number % 2:
            batches.append(augmentation.recombined(course.obs, CHUNK, rng))
            continue
        starts = course.taught if course.taught and number % 6 else [course.obs]
        start = np.concatenate([rng.choice(obs, CHUNK // len(starts)) for obs in starts])
        batches.append(augmentation.on_the_way(start, rng.choice(course.obs, len(start)), rng))
    obs = np.concatenate(batches)
    return obs[landmarks.possible(obs)]


def train(course: Course, calibration: Calibration, epochs: int, seed: int) -> Policy:
    """The state of the network that did best on the validation frames."""
    from tqdm import trange

    from rig.learn.network import Network

    rng, label = np.random.default_rng(seed), course.label
    obs, actions = course.obs, course.actions
    if label:
        imagined = imagine(course, FIRST_EXAMPLES, rng)
        obs, actions = np.vstack([obs, imagined]), np.vstack([actions, label(imagined)])
    network = Network(obs, seed, few_examples=label is None)
    network.add_examples(obs, actions)

    progress = (np.arange(epochs * STEPS_PER_EPOCH) + 0.5) / (epochs * STEPS_PER_EPOCH)
    schedule = np.minimum(progress * 40, 1.3 * (1 - progress)).clip(max=1)  # warm up, then anneal
    rates = schedule.reshape(epochs, -1) * (PEAK_RATE if label else CLONING_RATE)
    losses: dict[str, list[float]] = {"training": [], "validation": []}
    best, best_epoch = network.policy(calibration), 0
    for epoch in (bar := trange(epochs, desc="Training", unit="epoch", mininterval=0.5)):
        if label and epoch in [round(share * epochs) for share in ASK_AT]:
            fresh = imagine(course, LATER_EXAMPLES, rng)
            labels = label(fresh)
            errors = network.squared_errors(fresh, labels)
            low, high = np.percentile(errors, WRONG_PERCENTILES)
            worst = (low < errors) & (errors < high)
            nearby = augmentation.near(fresh[worst].repeat(2, axis=0), rng)
            nearby = nearby[landmarks.possible(nearby)]
            network.add_examples(np.vstack([fresh, nearby]), np.vstack([labels, label(nearby)]))
        losses["training"].append(network.train(rates[epoch]))
        losses["validation"].append(float(network.squared_errors(*course.validation).mean()))
        if losses["validation"][-1] <= min(losses["validation"]):
            best, best_epoch = network.policy(calibration), epoch
        bar.set_postfix(validation_mse=f"{losses['validation'][-1]:.5f}", refresh=False)
    return replace(best, metrics={"losses": losses, "best_epoch": best_epoch, "seed": seed})


def load_course(args: argparse.Namespace, calibration: Calibration) -> Course:
    paths = dict.fromkeys(path.resolve() for path in args.data)  # a file given twice would leak
    files = [demos.load(path) for path in paths]
    for note in (note for file in files for note in file.notes):
        print(note)
    rows = demos.combine(files)
    rows = rows[~rows["taught"]] if args.expert_only else rows
    if len(rows) < MIN_FRAMES:
        raise UserError(
            f"Too few frames to train on: {len(rows)}, and at least {MIN_FRAMES} are needed. "
            f"Record more with: {cli.command('collect_teleop')}"
        )
    print(f"Frames: {len(rows)}. Episodes: {len(np.unique(rows['episode']))}.")
    rng = np.random.default_rng(args.seed)
    if any(file.foreign for file in files):
        print("Some actions come with no calibration, so this is plain cloning, with no teacher.")
        return plain_course(rows, rng)
    return taught_course(rows, calibration, bundled.people(), args.expert_only, rng)


@entry_point
def main() -> None:
    parser = cli.parser(__doc__)
    add = parser.add_argument
    add("--data", type=Path, nargs="+", default=[config.DEMOS_PATH], metavar="FILE",
        help=f"demonstrations to train on (default {config.DEMOS_PATH})")  # fmt: skip
    add("--out", type=Path, default=config.POLICY_PATH, metavar="FILE",
        help="where the checkpoint goes (default %(default)s)")  # fmt: skip
    add("--expert-only", action="store_true", help="leave out all taught poses, bundled ones too")
    add("--epochs", type=cli.number(int, 1, 10_000), default=EPOCHS,
        help=f"of {STEPS_PER_EPOCH} steps each (default %(default)s)")  # fmt: skip
    add("--seed", type=cli.number(int, 0, 2**32 - 1), default=0, help="default %(default)s")
    args = parser.parse_args()

    check_output(args.out, "--out", ".pt")
    calibration = cli.load_calibration(args)
    course = load_course(args, calibration)
    policy = train(course, calibration, args.epochs, args.seed)
    metrics, text = report.assess(policy, course.exam)
    policy.metrics.update(metrics)
    print(text)
    policy.save(args.out)
    print(f"Saved {args.out}.")
    report.save_picture(args.out.with_suffix(".png"), policy, course.exam)
    chosen = cli.unless_default("--policy", args.out, config.POLICY_PATH)
    cli.print_next(args, "teleop_bc_play", "--no-robot", "--compare", *chosen)


if __name__ == "__main__":
    main()
