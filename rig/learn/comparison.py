"""--compare: two controllers on the same frames, as a table and as a plot over time."""

from array import array
from pathlib import Path
from typing import Any

import numpy as np

from rig.files import save_figure
from rig.helpers import config, poses
from rig.learn.report import error_table
from rig.sample import Sighting

TITLE = "aero-teleop comparison"
MARKS, MARKS_APART_S, LEAST_MARKED_DEG = 3, 1.0, 3.0  # on each joint


class Comparison:
    def __init__(self, *names: str) -> None:
        self._names, self._rows = names, array("d")

    def add(self, sample: Sighting, one: np.ndarray, other: np.ndarray) -> None:
        self._rows.extend((sample.t, sample.number, sample.followed, *one, *other))

    def report(self, picture: Path) -> str:
        """Save the plot, and return the table."""
        rows = np.reshape(self._rows, (-1, 3 + 2 * config.N_CHANNELS))
        t, hand, followed = rows[:, 0], rows[:, 1], rows[:, 2] > 0
        channels = rows[:, 3:].reshape(-1, 2, config.N_CHANNELS)
        joints = np.where(followed[:, None, None], poses.to_joints(channels), np.nan)
        hands = [(t[hand == n], joints[hand == n]) for n in np.unique(hand)]
        save_figure(picture, lambda: self._draw(hands), "both over time", TITLE)
        errors = abs(channels[followed, 0] - channels[followed, 1])
        heading = f"{' against '.join(self._names)}, both raw (corrections are meant to differ):"
        return f"{heading[0].upper()}{heading[1:]}\n{error_table(errors, max=errors.max(axis=0))}"

    def _draw(self, hands: list[tuple[np.ndarray, np.ndarray]]) -> Any:
        from matplotlib.figure import Figure

        figure = Figure((13 * len(hands), 11), dpi=80)
        grid = figure.subplots(config.N_JOINTS, len(hands), sharex=True, squeeze=False)
        figure.subplots_adjust(0.06 / len(hands), 0.05, 0.99, 0.95, wspace=0.08, hspace=0.12)
        for column, (t, joints), side in zip(grid.T, hands, config.SIDES, strict=False):
            for joint, axes in enumerate(column):
                one, other = joints[..., joint].T
                lines = axes.plot(t, one, "C0", zorder=3) + axes.plot(t, other, "C1")
                axes.set(ylabel=config.JOINT_NAMES[joint], ylim=(-4, 112))
                for row in largest_differences(t, one - other):
                    axes.plot(t[[row, row]], (one[row], other[row]), "C3_-", zorder=4)
                    top = t[row], max(one[row], other[row]) + 3
                    axes.text(*top, f"{one[row] - other[row]:+.0f}°", color="C3", ha="center")
            column[-1].set_xlabel(f"seconds ({side} hand)" if hands[1:] else "seconds")
        legend = figure.legend(lines, self._names, loc="upper center", ncols=2)
        for text in legend.get_texts():
            text.set_parse_math(False)  # a file's name
        return figure


def largest_differences(t: np.ndarray, differences: np.ndarray) -> list[int]:
    """Their rows, each from another moment."""
    sizes, rows = np.nan_to_num(abs(differences)), list[int]()
    while len(rows) < MARKS and sizes.max() >= LEAST_MARKED_DEG:
        rows.append(int(sizes.argmax()))
        sizes[abs(t - t[rows[-1]]) < MARKS_APART_S] = 0
    return rows
