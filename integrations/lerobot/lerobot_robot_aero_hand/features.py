"""The names of what the robot and the teleoperator exchange."""

from typing import Any

from rig.helpers import config


class _StateName(str):
    """A value that belongs in a policy's state, though it is no position or velocity.

    lerobot-record stores every number in `observation.state`, but lerobot-rollout keeps only names
    that end in .pos or .vel, so a policy would be trained on 14 numbers and given 7.
    """

    def endswith(self, suffix: Any, *span: Any) -> bool:
        return suffix == (".pos", ".vel") or super().endswith(suffix, *span)


POSITIONS = [f"{joint}.pos" for joint in config.JOINTS]  # degrees
CURRENTS = [_StateName(f"{joint}.current") for joint in config.JOINTS]  # mA
# Added to an action while the operator's hand is not seen. Its positions are then the last ones.
LOST = "operator.lost"
