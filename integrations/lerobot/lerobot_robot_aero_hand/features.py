"""The names of what the robot and the teleoperator exchange."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from rig.helpers import config
from rig.sim import table


class _StateName(str):
    """A value that belongs in a policy's state, though it is no position or velocity.

    lerobot-record stores every number in `observation.state`, but lerobot-rollout keeps only names
    that end in .pos or .vel, so a policy would be trained on 14 numbers and given 7.
    """

    def endswith(self, suffix: Any, *span: Any) -> bool:
        return suffix == (".pos", ".vel") or super().endswith(suffix, *span)

    def __deepcopy__(self, _: Any) -> str:
        """A dataset's names are copies, and --resume refuses any that is not a plain string."""
        return str(self)


POSITIONS = [f"{joint}.pos" for joint in config.JOINTS]  # degrees
CURRENTS = [_StateName(f"{joint}.current") for joint in config.JOINTS]  # mA
WRIST = [f"{axis}.pos" for axis in table.WRIST]  # metres, then degrees
# Added to an action while the operator's hand is not seen. Its positions are then the last ones.
LOST = "operator.lost"
DITHER_DEG, DITHER_M, DITHER_FRAMES = 0.02, 0.00002, 50


class Dither:
    """Names values, and adds a slow ripple that is too small to move a servo.

    LeRobot divides each channel by its standard deviation. For an idle finger that is 0, and a
    rounding error then outweighs all that there is to learn.
    """

    def __init__(self, names: Sequence[str]) -> None:
        self._names, self._frames = names, 0
        self._size = np.where(np.isin(names, WRIST[:3]), DITHER_M, DITHER_DEG)

    def __call__(self, values: np.ndarray) -> dict[str, float]:
        self._frames += 1
        grid = 5 * self._size  # so that a value that is sent again does not creep
        ripple = self._size * np.sin(2 * np.pi * self._frames / DITHER_FRAMES)
        return dict(
            zip(self._names, (grid * np.round(values / grid) + ripple).tolist(), strict=True)
        )
