"""How a trained policy did on frames that it had not seen: figures, a table and a picture."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from rig.files import save_figure
from rig.hand.contacts import pinching
from rig.helpers import Calibration, config, mapping, poses
from rig.learn import shapes, splits
from rig.learn.dataset import Dataset, Distillation
from rig.learn.teaching import Correction
from rig.records import coverage
from rig.sample import Controller

MOST_POINTS = 1500  # in one scatter plot
PINCH_NAMES = (*config.CHANNELS[3:6], "little (only comes near)")
TITLE = "aero-teleop training report"


def error_table(errors: np.ndarray, **more: np.ndarray) -> str:
    """Each channel's mean and 95th percentile of (N, 7) absolute errors, and further columns.

    A channel whose errors are NaN gets no figure.
    """
    columns = {"MAE": errors.mean(axis=0), "p95": np.percentile(errors, 95, axis=0)} | more
    values = np.column_stack(list(columns.values()))
    lines = [f"{'channel':14}" + "".join(f"{name:>10}" for name in columns)]
    mean = np.ma.masked_invalid(values).mean(axis=0).filled(np.nan)
    for name, row in zip((*config.CHANNELS, "mean"), (*values, mean), strict=True):
        figures = ("-" if np.isnan(value) else f"{value:.4f}" for value in row)
        lines.append(f"{name:14}" + "".join(f"{figure:>10}" for figure in figures))
    return "\n".join(lines)


def before_and_after(corrections: Sequence[Correction], *policies: Controller) -> list[str]:
    errors = ((c.take, *(c.error_deg(policy) for policy in policies)) for c in corrections)
    return [f"In {t}: {was:.0f} degrees off before, {now:.0f} after." for t, was, now in errors]


@dataclass(frozen=True)
class Scores:
    against: str  # what the errors are measured from
    errors: np.ndarray  # (N, 7), absolute; NaN for a channel that hardly moved
    taught: dict[str, float]  # each take's mean error
    recorded_actions: np.ndarray
    # For the expert and then the policy:
    channels: np.ndarray  # (2, M, 7) on some of the test frames
    pinches: np.ndarray  # (fingers, 2): the share of other people's that close

    def metrics(self) -> dict[str, Any]:
        return {
            "test_frames": len(self.errors),
            "mae": self.errors.mean(axis=0).tolist(),
            "p95": np.percentile(self.errors, 95, axis=0).tolist(),
            "coverage": coverage.covered(self.recorded_actions).tolist(),
            "pinches_closed": self.pinches[:, 1].tolist(),
            "taught_mae": list(self.taught.values()),
        }

    def text(self) -> str:
        metrics = self.metrics()
        lines = [
            f"Error against {self.against}, on {len(self.errors)} held-out frames:",
            error_table(self.errors, coverage=np.array(metrics["coverage"])),
        ]
        if np.isnan(self.errors).any():
            lines.append("A channel with no figure hardly moves in those frames.")
        if closed := list(zip(PINCH_NAMES, metrics["pinches_closed"], strict=False)):
            shares = ", ".join(f"{finger} {share:.0%}" for finger, share in closed)
            lines.append(
                f"Held-out people's pinches that close: {shares}. "
                "(The teacher's rule was tuned on these people.)"
            )
        for take, error in self.taught.items():
            lines.append(f"Your pose in {take}: MAE {error:.3f} on its held-out frames.")
        return "\n".join(lines)


def score(policy: Controller, dataset: Dataset, calibration: Calibration) -> Scores:
    def both(obs: np.ndarray) -> np.ndarray:
        return np.array([mapping.expert(obs, calibration), policy(obs)])

    test = dataset.test
    closed = [
        pinching(poses.to_joints(both(obs)))[..., finger].mean(axis=1)
        for finger, obs in enumerate(test.pinches)
    ]
    return Scores(
        "the teacher" if isinstance(dataset.training, Distillation) else "the stored actions",
        np.where(splits.covers(test.actions), abs(policy(test.obs) - test.actions), np.nan),
        {
            str(pose.take): float(abs(policy(pose.obs) - pose.take.action)[:, pose.channels].mean())
            for pose in test.taught
            if len(pose.obs)
        },
        dataset.recorded_actions,
        both(shapes.evenly(test.obs, MOST_POINTS)),
        np.reshape(closed, (-1, 2)),
    )


def save_picture(path: Path, scores: Scores, metrics: dict[str, Any]) -> None:
    save_figure(path, partial(_draw, scores, metrics), "these results", TITLE)


def _draw(scores: Scores, metrics: dict[str, Any]) -> Any:
    from matplotlib.figure import Figure

    figure = Figure((13, 9), dpi=80)
    grid = figure.add_gridspec(
        3, 4, left=0.06, bottom=0.05, right=0.98, top=0.95, wspace=0.3, hspace=0.38
    )
    curve = figure.add_subplot(
        grid[0, 0], title="Learning curve", xlabel="epoch", ylabel="log10 loss"
    )
    for name, losses in metrics["losses"].items():
        curve.plot(np.log10(losses), label=name)
    curve.axvline(metrics["best_epoch"], color="grey", linestyle=":", label="kept")
    low, high = curve.get_ylim()
    curve.set_ylim(low, high + 0.3 * (high - low))  # room for the legend, above the lines
    curve.legend(loc="upper center", ncols=3, fontsize=8, columnspacing=0.6, handlelength=1)

    expert, learned = scores.channels
    for channel, name in enumerate(config.CHANNELS):
        axes = figure.add_subplot(grid[channel + 1], title=name, xlabel="expert", ylabel="policy")
        axes.plot([0, 1], [0, 1], color="lightgrey")
        axes.plot(expert[:, channel], learned[:, channel], ".", markersize=3)
        axes.set(xticks=[0, 0.5, 1], yticks=[0, 0.5, 1])

    visits = figure.add_subplot(grid[2, :2], title="Coverage of the recording (white: never)")
    counts = np.log1p(coverage.histogram(scores.recorded_actions))
    visits.imshow(counts, cmap="Blues", vmin=0, aspect="auto", extent=(0, 1, 6.5, -0.5))
    visits.set_yticks(
        range(config.N_CHANNELS), [name.removeprefix("thumb ") for name in config.CHANNELS]
    )

    pinches = figure.add_subplot(
        grid[2, 2:], title="Held-out people's pinches that close", ylabel="%", ylim=(0, 122)
    )
    for side, (name, colour) in enumerate((("expert", "C1"), ("policy", "C0"))):
        x = np.arange(len(scores.pinches)) + 0.35 * (side - 0.5)
        pinches.bar(x, 100 * scores.pinches[:, side], 0.35, color=colour, label=name)
    pinches.set_xticks(range(4), PINCH_NAMES)
    pinches.legend(ncols=2, loc="upper right")
    return figure
