"""How a trained policy does on frames that it never saw: figures, a table and a picture."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from rig.files import replacing
from rig.helpers import config, mapping, poses
from rig.policy import Policy
from rig.records import coverage
from rig.sim.kinematics import pinch_gaps

MOST_POINTS = 1500  # in one scatter plot


@dataclass(frozen=True)
class Exam:
    """What is held back from training, and from the choice of epoch."""

    obs: np.ndarray
    labels: np.ndarray
    pinches: list[np.ndarray]  # for each finger, other people's poses
    takes: list[tuple[np.ndarray, np.ndarray]]  # frames of each taught pose, and its action
    recorded: np.ndarray  # all the actions, for coverage


def error_table(errors: np.ndarray, **more: np.ndarray) -> str:
    """Each channel's mean and 95th percentile of (N, 7) absolute errors, and further columns."""
    columns = {"MAE": errors.mean(axis=0), "p95": np.percentile(errors, 95, axis=0)} | more
    values = np.column_stack(list(columns.values()))
    lines = [f"{'channel':14}" + "".join(f"{name:>10}" for name in columns)]
    for name, row in zip((*config.CHANNELS, "mean"), (*values, values.mean(axis=0)), strict=True):
        lines.append(f"{name:14}" + "".join(f"{value:10.4f}" for value in row))
    return "\n".join(lines)


def _gaps(channels: np.ndarray, finger: int) -> np.ndarray:
    return pinch_gaps(poses.to_joints(channels))[:, finger]


def assess(policy: Policy, exam: Exam) -> tuple[dict[str, Any], str]:
    """The metrics for the checkpoint, and the same for the terminal."""
    errors = abs(policy(exam.obs) - exam.labels)
    covered = coverage.covered(exam.recorded)
    closed = [
        float((_gaps(policy(obs), finger) <= config.PINCH_GAP_MM).mean())
        for finger, obs in enumerate(exam.pinches)
    ]
    taught = [float(abs(policy(obs) - action).mean()) for obs, action in exam.takes]
    metrics = {
        "test_frames": len(errors),
        "mae": errors.mean(axis=0).tolist(),
        "p95": np.percentile(errors, 95, axis=0).tolist(),
        "coverage": covered.tolist(),
        "pinches_closed": closed,
        "taught_mae": taught,
    }
    lines = [f"Error on {len(errors)} held-out frames:", error_table(errors, coverage=covered)]
    if closed:
        shares = ", ".join(
            f"{n} {share:.0%}" for n, share in zip(config.CHANNELS[3:], closed, strict=True)
        )
        lines.append(f"Held-out people's pinches within {config.PINCH_GAP_MM:.0f} mm: {shares}.")
    for (_, action), error in zip(exam.takes, taught, strict=True):
        pose = ",".join(f"{angle:.0f}" for angle in poses.to_joints(action))
        lines.append(f"Your pose {pose}: MAE {error:.3f} on its held-out frames.")
    return metrics, "\n".join(lines)


def save_picture(path: Path, policy: Policy, exam: Exam) -> None:
    from matplotlib.figure import Figure

    figure = Figure((13, 9), dpi=80)
    grid = figure.add_gridspec(
        3, 4, left=0.06, bottom=0.05, right=0.98, top=0.95, wspace=0.3, hspace=0.38
    )
    curve = figure.add_subplot(
        grid[0, 0], title="Learning curve", xlabel="epoch", ylabel="log10 MSE"
    )
    for name, losses in policy.metrics["losses"].items():
        curve.plot(np.log10(losses), label=name)
    curve.axvline(policy.metrics["best_epoch"], color="grey", linestyle=":", label="kept")
    curve.legend()

    shown = exam.obs[:: 1 + len(exam.obs) // MOST_POINTS]
    expert, learned = mapping.expert(shown, policy.calibration), policy(shown)
    for channel, name in enumerate(config.CHANNELS):
        axes = figure.add_subplot(grid[channel + 1], title=name, xlabel="expert", ylabel="policy")
        axes.plot([0, 1], [0, 1], color="lightgrey")
        axes.plot(expert[:, channel], learned[:, channel], ".", markersize=3)
        axes.set(xticks=[0, 0.5, 1], yticks=[0, 0.5, 1])

    visits = figure.add_subplot(grid[2, :2], title="Coverage of the recording (white: never)")
    counts = np.log1p(coverage.histogram(exam.recorded))
    visits.imshow(counts, cmap="Blues", vmin=0, aspect="auto", extent=(0, 1, 6.5, -0.5))
    visits.set_yticks(range(7), [name.removeprefix("thumb ") for name in config.CHANNELS])

    gaps = figure.add_subplot(
        grid[2, 2:], title="Robot's pinch gap for held-out people", ylabel="mm"
    )
    gaps.axhline(config.PINCH_GAP_MM, color="grey", linestyle=":", label="touching")
    for finger, obs in enumerate(exam.pinches):
        x = finger + np.linspace(0.05, 0.3, len(obs))
        formula = _gaps(mapping.expert(obs, policy.calibration), finger)
        gaps.plot(x - 0.35, formula, ".", color="C1", label=None if finger else "expert")
        gaps.plot(
            x, _gaps(policy(obs), finger), ".", color="C0", label=None if finger else "policy"
        )
    gaps.set_xticks(range(4), config.CHANNELS[3:])
    gaps.legend()
    with replacing(path) as file:
        figure.savefig(file, format="png")
