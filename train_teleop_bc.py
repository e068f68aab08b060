"""Stage 2: train a policy.

    python train_teleop_bc.py
    python train_teleop_bc.py --data monday.npz tuesday.npz --out both.pt
    python train_teleop_bc.py --resume teleop_policy.pt
    python train_teleop_bc.py --plain

By default the network is distilled from a teacher: the expert, with the bundled pinches and your
corrections blended in. The teacher labels synthetic hands, and your mirrored frames help to make
those. With --resume, the teacher is that policy, with the corrections that it has not learned yet.
With --plain, the stored actions are cloned.
"""

import argparse
import math
from collections.abc import Sequence
from copy import deepcopy
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

import config
import mapping
from config import N_CHANNELS, UserError
from mapping import Calibration
from rig import bundled, cli
from rig.files import check_output, unused_name
from rig.learn import checks, dataset, report, teaching
from rig.learn.dataset import Dataset, Distillation, Examples, StoredActions
from rig.learn.naming import NamedPose
from rig.learn.teaching import Correction
from rig.records import demos, takes
from rig.terminal import entry_point

if TYPE_CHECKING:
    from torch import nn

    from rig.policy import Policy

HIDDEN = 128  # units in each hidden layer
EPOCHS, STEPS_PER_EPOCH, BATCH_SIZE = 50, 100, 256
LEARNING_RATE, BETAS, WEIGHT_DECAY = 0.015, (0.9, 0.97), 0.03
WARM_UP = 0.03  # share of the steps
HUBER_DELTA = 0.01  # errors above this count linearly, so that rare odd hands do not dominate
SYNTHETIC_PER_EPOCH, MOST_SYNTHETIC = 3500, 500_000  # hands for the teacher to label
WHITENING_FLOOR = 0.05  # palms: directions with less spread than this are noise, and stay small
# A few stored frames would be overfitted with whitening, or at the rate above.
PLAIN_LEARNING_RATE, PLAIN_WHITENING_FLOOR = 0.01, 1.0
# After the test, training goes on with all of the data: for this share of the epochs and the rate.
FINAL_EPOCHS, FINAL_RATE = 0.2, 0.25
RESUME_EPOCHS, RESUME_RATE = 12, 0.003


def make_network() -> "nn.Sequential":
    """Change it freely: the checkpoint records any sequence of torch.nn layers."""
    from torch import nn

    return nn.Sequential(
        nn.Linear(63, HIDDEN),
        nn.SiLU(),
        nn.Linear(HIDDEN, HIDDEN),
        nn.SiLU(),
        nn.Linear(HIDDEN, N_CHANNELS),
        nn.Sigmoid(),
    )


def whitening(obs: np.ndarray, floor: float) -> np.ndarray:
    """(63, 63): turns the poses on to their principal axes, and gives each a spread of about 1."""
    variances, axes = np.linalg.eigh(np.cov(obs.T))
    return (axes / np.sqrt(variances + floor**2)).astype(np.float32)


def rate_share(step: int, steps: int) -> float:
    """The share of the full learning rate: a linear warm-up, then a linear decay to zero."""
    progress = (step + 0.5) / steps
    return min(progress / WARM_UP, (1 - progress) / (1 - WARM_UP))


def fit(
    policy: "Policy", examples: Examples, validation: Examples | None, epochs: int, rate: float
) -> dict[str, list[float]]:
    """Returns each epoch's losses. With a validation set, the best epoch's weights are kept."""
    import torch
    from tqdm import trange

    # Matrices this small gain little from threads, which all stall when one loses its core.
    torch.set_num_threads(1)
    network = policy.network.requires_grad_()
    inputs, actions = policy.inputs(examples[0]), torch.tensor(examples[1].copy())
    loss_function = torch.nn.SmoothL1Loss(beta=HUBER_DELTA)
    optimiser = torch.optim.AdamW(
        network.parameters(), rate, BETAS, weight_decay=WEIGHT_DECAY, fused=True
    )
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimiser, lambda step: rate_share(step, epochs * STEPS_PER_EPOCH)
    )
    losses: dict[str, list[float]] = {"training": [], "validation": []}
    best = network.state_dict()
    title = "Training" if validation else "On all frames"
    for _ in trange(epochs, desc=title, unit="epoch", mininterval=0.5):
        network.train()
        total = 0.0
        for batch in torch.randint(len(inputs), (STEPS_PER_EPOCH, BATCH_SIZE)):
            loss = loss_function(network(inputs.index_select(0, batch)), actions[batch])
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            schedule.step()
            total += loss.item()
        network.eval()
        losses["training"].append(total / STEPS_PER_EPOCH)
        if validation:
            predicted, wanted = policy(validation[0]), validation[1].copy()
            losses["validation"].append(
                loss_function(*map(torch.tensor, (predicted, wanted))).item()
            )
            if losses["validation"][-1] == min(losses["validation"]):
                best = deepcopy(network.state_dict())
    network.load_state_dict(best)
    return losses


def train(
    data: Dataset, calibration: Calibration, epochs: int, seed: int
) -> "tuple[Policy, report.Scores]":
    """Train, score on the test set, then learn from every frame."""
    from rig.policy import Policy  # first: it says what to do if torch does not load

    # isort: split
    import torch

    torch.manual_seed(seed)
    rng = np.random.default_rng(seed)
    has_teacher = isinstance(data.training, Distillation)
    rate = LEARNING_RATE if has_teacher else PLAIN_LEARNING_RATE
    floor = WHITENING_FLOOR if has_teacher else PLAIN_WHITENING_FLOOR
    synthetic = min(SYNTHETIC_PER_EPOCH * epochs, MOST_SYNTHETIC)

    obs, actions = data.training.examples(synthetic, rng)
    policy = Policy(make_network(), obs.mean(axis=0), whitening(obs, floor), calibration)
    losses = fit(policy, (obs, actions), data.validation, epochs, rate)
    scores = report.score(policy, data, calibration)

    examples = data.everything.examples(synthetic // 3, rng)
    fit(policy, examples, None, math.ceil(FINAL_EPOCHS * epochs), FINAL_RATE * rate)
    best_epoch = int(np.argmin(losses["validation"]))
    policy.metrics = scores.metrics() | {"losses": losses, "best_epoch": best_epoch, "seed": seed}
    finish(policy, data.everything)
    return policy, scores


def resume(start: "Policy", data: Distillation, epochs: int, seed: int) -> "Policy":
    """A step of DAgger (Ross, Gordon and Bagnell, 2011): learn what the operator corrected."""
    import torch

    torch.manual_seed(seed)
    policy, synthetic = deepcopy(start), min(SYNTHETIC_PER_EPOCH * epochs, MOST_SYNTHETIC)
    fit(policy, data.examples(synthetic, np.random.default_rng(seed)), None, epochs, RESUME_RATE)
    finish(policy, data)
    return policy


def finish(policy: "Policy", data: StoredActions | Distillation) -> None:
    """Give the policy the names of its poses, and the verdict of the checks."""
    taught = [correction for correction in data.corrections if correction.take.is_pose]
    policy.named = [
        *(p for p in policy.named if (teaching.apart(p.centre, taught) > teaching.SAME_POSE).all()),
        *(NamedPose(pose.take.name, pose.take.action, pose.region.examples) for pose in taught),
    ]
    problems = checks.check(policy, data, policy.calibration)
    policy.metrics["safe"] = policy.is_safe and not any(problem.unsafe for problem in problems)
    policy.metrics["problems"] = [*policy.problems, *(problem.text for problem in problems)]


def load_data(args: argparse.Namespace) -> tuple[np.ndarray, np.ndarray, list[takes.Take]]:
    """The rows; which of them we recorded, under a calibration; and the takes that correct."""
    paths = {path.resolve(): path for path in args.data}.values()  # a file given twice would leak
    files = {path: demos.load(path) for path in paths}
    for note in (note for file in files.values() for note in file.notes):
        print(note)
    rows = demos.combine(list(files.values()))
    ours = np.concatenate([np.full(len(file.rows), not file.foreign) for file in files.values()])
    if args.expert_only:
        return rows[~rows["taught"]], ours[~rows["taught"]], []
    names = {path: str(path) if len(files) > 1 else "" for path in files}
    every_take = (t for path, file in files.items() for t in takes.split(file.rows, names[path]))
    return rows, ours, [take for take in every_take if take.taught]


def make_dataset(
    args: argparse.Namespace,
    rows: np.ndarray,
    ours: np.ndarray,
    corrections: Sequence[Correction],
    calibration: Calibration,
) -> Dataset:
    has_teacher = ours.all() and not args.plain
    if len(rows) < dataset.FEWEST_FRAMES and not (has_teacher and corrections):
        raise UserError(
            f"Too few frames to train on: {len(rows)}, and at least {dataset.FEWEST_FRAMES} are "
            f"needed. Record more with: {cli.command('collect_teleop')}"
        )
    print(f"Frames: {len(rows)}. Episodes: {len(np.unique(rows['episode']))}.")
    rng = np.random.default_rng(args.seed)
    if not args.plain:
        dataset.refuse_conflicts(corrections)
        if has_teacher:
            people = None if args.expert_only else bundled.people()
            return dataset.with_teacher(rows, corrections, people, calibration, rng)
        print("Some actions come with no calibration, so this is plain cloning, with no teacher.")
        mirrored = ours & ~rows["taught"]
        rows["actions"][mirrored] = mapping.expert(rows["obs"][mirrored], calibration)
    data = dataset.as_stored(rows, corrections, rng)
    if lacking := checks.lacking(data.everything):
        print(f"The recording lacks {', '.join(lacking)}. There the policy can only guess.")
    return data


def stored_policy(path: Path) -> "Policy | None":
    from rig.policy import Policy

    try:
        return Policy.load(path)
    except UserError:
        return None


def save(policy: "Policy", path: Path, earlier: "Policy | None") -> Path:
    """The earlier file is kept, and a policy with problems never takes a good one's place."""
    for problem in policy.problems:
        print(f"Failed a check: {problem}")
    if not policy.is_safe:
        print("This policy is not safe. It will not drive a real hand without --force.")
    if policy.problems and earlier and not earlier.problems:
        path = path.with_suffix(f".failed{path.suffix}")
    policy.save(path, keep_old=True)
    print(f"Saved {path}.")
    return path


def run(args: argparse.Namespace) -> None:
    check_output(args.out, "--out", ".pt")
    rows, ours, corrected = load_data(args)
    scores = None
    if args.resume:
        from rig.policy import Policy

        start = Policy.load(args.resume)
        known = start.metrics.get("takes", [])
        current = teaching.current(corrected, start.calibration, args.replace)
        corrections = [c for c in current if c.take.fingerprint not in known]
        if not corrections:
            raise UserError("There is no new correction to learn. While playing, c makes one.")
        dataset.refuse_conflicts(corrections)
        learned = [c for c in current if c.take.fingerprint in known]
        practice = dataset.resumed(start, rows, corrections, learned)
        policy = resume(start, practice, args.epochs or RESUME_EPOCHS, args.seed)
    else:
        calibration, known = cli.load_calibration(args), []
        corrections = teaching.current(corrected, calibration, args.replace)
        data = make_dataset(args, rows, ours, corrections, calibration)
        policy, scores = train(data, calibration, args.epochs or EPOCHS, args.seed)
        print(scores.text())
    policy.metrics["takes"] = [*known, *(take.fingerprint for take in corrected)]
    earlier = stored_policy(args.out)
    expert = partial(mapping.expert, calibration=policy.calibration)
    before = start if args.resume else earlier or expert
    for line in report.before_and_after(corrections, before, policy):
        print(line)

    kept = unused_name(args.out)
    saved = save(policy, args.out, earlier)
    if scores:
        report.save_picture(saved.with_suffix(".png"), scores, policy.metrics)
    if saved != args.out:
        raise UserError(f"The new policy failed a check, so {args.out} is as it was.")
    chosen = cli.unless_default("--policy", args.out, config.POLICY_PATH)
    other = [kept] if earlier and kept.exists() else []
    cli.print_next(args, "teleop_bc_play", "--no-robot", "--compare", *other, *chosen)


@entry_point
def main() -> None:
    parser = cli.parser(__doc__)
    add = parser.add_argument
    add("--data", type=Path, nargs="+", default=[config.DEMOS_PATH], metavar="FILE",
        help=f"demonstrations to train on (default {config.DEMOS_PATH})")  # fmt: skip
    add("--out", type=Path, default=config.POLICY_PATH, metavar="FILE",
        help="where the checkpoint goes (default %(default)s)")  # fmt: skip
    add("--resume", type=Path, metavar="POLICY",
        help="start from this policy, and learn only the corrections that it has not")  # fmt: skip
    add("--plain", action="store_true", help="clone the stored actions: no teacher")
    add("--expert-only", action="store_true", help="leave out all corrections, and the pinches")
    add("--replace", action="store_true", help="let any take replace a standard pose")
    add("--epochs", type=cli.number(int, 1, 10_000),
        help=f"of {STEPS_PER_EPOCH} steps each (default {EPOCHS}, or {RESUME_EPOCHS})")  # fmt: skip
    add("--seed", type=cli.number(int, 0, 2**32 - 1), default=0, help="default %(default)s")
    args = parser.parse_args()
    if args.resume and (args.plain or args.expert_only or args.calibration):
        parser.error("--resume keeps the policy's own recipe and calibration. Leave out the others")
    run(args)


if __name__ == "__main__":
    main()
