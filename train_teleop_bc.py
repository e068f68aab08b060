"""Stage 2: train a policy.

    python train_teleop_bc.py
    python train_teleop_bc.py --data monday.npz tuesday.npz --out both.pt
    python train_teleop_bc.py --plain

By default the network is distilled from a teacher: the expert, with the bundled pinches and your
taught poses blended in. The teacher labels synthetic hands, and your recording only helps to make
those. With --plain, the stored actions are cloned as they are.
"""

import argparse
import math
from copy import deepcopy
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

import config
from config import N_CHANNELS, UserError
from mapping import Calibration
from rig import bundled, cli
from rig.files import check_output
from rig.learn import checks, dataset, report
from rig.learn.dataset import Dataset, Distillation, Examples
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

    network = policy.network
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

    # Matrices this small gain little from threads, which all stall when one loses its core.
    torch.set_num_threads(1)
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
    problems = checks.check(policy, data, calibration)
    policy.taught = data.regions
    policy.metrics = scores.metrics() | {
        "losses": losses,
        "best_epoch": int(np.argmin(losses["validation"])),
        "seed": seed,
        "problems": [problem.text for problem in problems],
        "safe": not any(problem.unsafe for problem in problems),
    }
    return policy, scores


def load_data(args: argparse.Namespace, calibration: Calibration) -> Dataset:
    paths = {path.resolve(): path for path in args.data}.values()  # a file given twice would leak
    files = {path: demos.load(path) for path in paths}
    for note in (note for file in files.values() for note in file.notes):
        print(note)
    rows = demos.combine(list(files.values()))
    ours = np.concatenate([np.full(len(file.rows), not file.foreign) for file in files.values()])
    taught = []
    if args.expert_only:
        rows, ours = rows[~rows["taught"]], ours[~rows["taught"]]
    else:
        names = {path: str(path) * (len(files) > 1) for path in files}
        every_take = [
            t for path, file in files.items() for t in takes.split(file.rows, names[path])
        ]
        taught = dataset.taught_poses(every_take, args.replace)
    if len(rows) < dataset.FEWEST_FRAMES:
        raise UserError(
            f"Too few frames to train on: {len(rows)}, and at least {dataset.FEWEST_FRAMES} are "
            f"needed. Record more with: {cli.command('collect_teleop')}"
        )
    print(f"Frames: {len(rows)}. Episodes: {len(np.unique(rows['episode']))}.")
    rng = np.random.default_rng(args.seed)
    if args.plain:
        return dataset.as_stored(rows, taught, rng)
    dataset.refuse_conflicts(taught)
    if not ours.all():
        print("Some actions come with no calibration, so this is plain cloning, with no teacher.")
        return dataset.as_stored(dataset.reconciled(rows, ours, taught, calibration), taught, rng)
    people = None if args.expert_only else bundled.people()
    return dataset.with_teacher(rows, taught, people, calibration, rng)


def save(policy: "Policy", path: Path) -> Path:
    """A policy with problems never replaces a good one. Returns where it went."""
    try:
        earlier = policy.load(path)
    except UserError:
        earlier = None  # if there is a file, it is not ours to replace
    if policy.problems and earlier and not earlier.problems:
        return save(policy, path.with_suffix(f".failed{path.suffix}"))
    policy.save(path, keep_old=earlier is None)
    return path


@entry_point
def main() -> None:
    parser = cli.parser(__doc__)
    add = parser.add_argument
    add("--data", type=Path, nargs="+", default=[config.DEMOS_PATH], metavar="FILE",
        help=f"demonstrations to train on (default {config.DEMOS_PATH})")  # fmt: skip
    add("--out", type=Path, default=config.POLICY_PATH, metavar="FILE",
        help="where the checkpoint goes (default %(default)s)")  # fmt: skip
    add("--plain", action="store_true", help="clone the stored actions as they are: no teacher")
    add("--expert-only", action="store_true", help="leave out all taught poses, bundled ones too")
    add("--replace", action="store_true", help="let any take replace a standard pose")
    add("--epochs", type=cli.number(int, 1, 10_000), default=EPOCHS,
        help=f"of {STEPS_PER_EPOCH} steps each (default %(default)s)")  # fmt: skip
    add("--seed", type=cli.number(int, 0, 2**32 - 1), default=0, help="default %(default)s")
    args = parser.parse_args()

    check_output(args.out, "--out", ".pt")
    calibration = cli.load_calibration(args)
    policy, scores = train(load_data(args, calibration), calibration, args.epochs, args.seed)
    saved = save(policy, args.out)
    print(scores.text())
    for problem in policy.problems:
        print(f"Failed a check: {problem}")
    if not policy.is_safe:
        print("This policy is not safe. It will not drive a real hand without --force.")
    print(f"Saved {saved}, after learning from the held-out frames too.")
    report.save_picture(saved.with_suffix(".png"), scores, policy.metrics)
    if saved != args.out:
        raise UserError(f"The new policy failed a check, so {args.out} is as it was.")
    chosen = cli.unless_default("--policy", args.out, config.POLICY_PATH)
    cli.print_next(args, "teleop_bc_play", "--no-robot", "--compare", *chosen)


if __name__ == "__main__":
    main()
