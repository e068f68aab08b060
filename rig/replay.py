"""--replay: the commands that a log holds."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np

from rig.files import checked_array, read_npz
from rig.hand.state import ARMED, State
from rig.helpers import UserError, config, poses
from rig.records import frame_log
from rig.sample import NO_CHANNELS, Sample
from rig.vision.frame import Frame
from rig.vision.landmark_file import VERSION, checked_times, has_two_hands
from rig.vision.pacing import paced

REMEDY = "Make one by running a stage with --log."


class Replay:
    """What the log says was sent; or, if it had no robot, what would have been asked for."""

    def __init__(self, path: Path, hand: str | None = None) -> None:
        frame_log.recover(path)
        arrays = read_npz(path, "log", "smoothed", VERSION, REMEDY)
        count = len(checked_array(path, arrays, "smoothed", (-1, config.N_CHANNELS), REMEDY))
        shapes = {"t": (), "followed": (), "still": (), "world": (21, 3)}
        shapes |= {"sent": (config.N_JOINTS,)} if "sent" in arrays else {}
        t, followed, self._still, self._world, *sent = (
            checked_array(path, arrays, name, (count, *shape), REMEDY)
            for name, shape in shapes.items()
        )
        self._t, self._sides = checked_times(path, t), _words(path, arrays, "side", config.SIDES)
        self._channels = np.where(followed[:, None], arrays["smoothed"], np.nan)
        self._relaxed = np.zeros(count, bool)
        if sent:
            # A photo's row is written before the robot has moved, so it keeps to what was asked.
            moving = self._still == 0
            self._relaxed = ~np.isin(_words(path, arrays, "state", list(State)), ARMED) & moving
            self._channels[moving] = poses.to_channels(sent[0][moving])
            self._channels[self._relaxed | ~np.isfinite(sent[0]).all(axis=1) & moving] = np.nan
        rows = np.arange(count).reshape(-1, 2 if has_two_hands(self._t, self._sides) else 1)
        if rows.shape[1] == 2 and hand in config.SIDES:
            rows = rows[:, [config.SIDES.index(hand)]]
        elif rows.shape[1] == 1 and hand == config.BOTH:
            raise UserError(f"{path} is the log of one hand. Leave out --hand both.")
        if not np.isfinite(self._channels[rows]).all(axis=-1).any():
            raise UserError(f"{path} holds no command to replay: no hand was followed in it.")
        self._rows, self.is_both = rows, rows.shape[1] == 2
        self.description = f"the log {path.name}, {np.ptp(self._t):.0f} s"

    def frames(
        self, real_time: bool = False, stopped: Callable[[], bool] = lambda: False
    ) -> Iterator[list[Sample]]:
        due = (
            Frame(float(self._t[rows[0]]), still=bool(self._still[rows[0]]), number=number)
            for number, rows in enumerate(self._rows)
        )
        for frame in paced(due, stopped) if real_time else due:
            yield [self._sample(row) for row in self._rows[frame.number]]

    def _sample(self, row: int) -> Sample:
        channels, world = self._channels[row], self._world[row]
        is_command = np.isfinite(channels).all()
        return Sample(
            channels if is_command else NO_CHANNELS,
            channels,
            t=float(self._t[row]),
            problem="" if is_command else "the log has no command here",
            side=str(self._sides[row]),
            world=world if np.isfinite(world).all() else None,
            still=bool(self._still[row]),
            relaxes=bool(self._relaxed[row]),
        )


def _words(
    path: Path, arrays: dict[str, np.ndarray], name: str, known: Sequence[str]
) -> np.ndarray:
    words = arrays.get(name, np.array(""))
    if words.shape != arrays["t"].shape or not np.isin(words.astype(str), known).all():
        raise UserError(f"{path}: `{name}` must hold, for each row, one of {', '.join(known)}.")
    return words.astype(str)
