"""The plot beside a log: for each joint, what was wanted, sent and measured, and its current."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from rig.files import save_figure
from rig.helpers import config
from rig.vision.landmark_file import has_two_hands

ANGLES = {
    "wanted": ("wanted", "0.7", 2.6),
    "sent": ("sent", "C0", 1.2),
    "joints": ("measured", "C1", 1.0),
}
TORQUE_OFF = {"resting": "0.8", "released": "C0", "stalled": "C3", "hot": "C3", "fault": "C3"}


def save(path: Path, rows: np.ndarray) -> None:
    save_figure(path, partial(_draw, rows), "what the robot did")


def _draw(rows: np.ndarray) -> Any:
    from matplotlib.figure import Figure

    sides = config.SIDES if has_two_hands(rows["t"], rows["side"]) else [""]
    figure = Figure((13 * len(sides), 11), dpi=80)
    grid = figure.subplots(
        config.N_JOINTS, 2 * len(sides), sharex=True, width_ratios=[2, 1] * len(sides)
    )
    figure.subplots_adjust(0.06 / len(sides), 0.05, 0.99, 0.93, wspace=0.14, hspace=0.12)
    for number, side in enumerate(sides):
        own = rows[rows["side"] == side] if side else rows
        angles, currents = grid.T[2 * number : 2 * number + 2]
        angles[0].set_title(f"{side} robot: degrees".strip().capitalize())
        currents[0].set_title("Current in mA; the guard's limit is dotted")
        for joint, name in enumerate(config.JOINT_NAMES):
            for column, (label, colour, width) in ANGLES.items():
                values = own[column][:, joint]
                if column == "sent":
                    values = np.where(np.isin(own["state"], list(TORQUE_OFF)), np.nan, values)
                angles[joint].plot(own["t"], values, color=colour, lw=width, label=label)
            angles[joint].set(ylabel=name, ylim=(-4, config.JOINT_LIMITS_DEG[joint] + 4))
            currents[joint].plot(own["t"], own["currents"][:, joint], color="C2", lw=1)
            currents[joint].axhline(config.OVERCURRENT_MA, color="C3", ls=":")
            currents[joint].set_ylim(0, 3500)
        for axes in *angles, *currents:
            _shade_releases(axes, own)
        angles[-1].set_xlabel("seconds")
        currents[-1].set_xlabel("seconds")
    legend: dict[str, Any] = {}
    for axes in grid[0, ::2]:
        handles, labels = axes.get_legend_handles_labels()
        legend |= dict(zip(labels, handles, strict=True))
    figure.legend(legend.values(), legend.keys(), loc="upper center", ncols=len(legend))
    return figure


def _shade_releases(axes: Any, rows: np.ndarray) -> None:
    for state, colour in TORQUE_OFF.items():
        edges = np.flatnonzero(np.diff(rows["state"] == state, prepend=False, append=False))
        if len(edges):
            times = rows["t"][edges.clip(max=len(rows) - 1)].reshape(-1, 2)
            axes.broken_barh(
                np.column_stack([times[:, 0], np.diff(times)]),
                (0, 1),
                transform=axes.get_xaxis_transform(),
                color=colour,
                alpha=0.25,
                label=f"torque off: {state}",
            )
