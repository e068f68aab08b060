"""Stage 3: the trained policy drives the hand.

python teleop_bc_play.py --no-robot --compare
python teleop_bc_play.py --sim
python teleop_bc_play.py --slew 0.05
"""

from array import array
from pathlib import Path

import numpy as np

import config
import mapping
from config import UserError
from rig import cli, live
from rig.learn.report import error_table
from rig.policy import Policy
from rig.stage import Panel, Stage, Step


class Play(Stage):
    title = "Policy"


class Compare(Play):
    """Sets the raw policy against the raw expert, under the calibration that it learned from."""

    def __init__(self, policy: Policy) -> None:
        super().__init__(policy)
        self._calibration = policy.calibration
        self._expert = live.NO_CHANNELS
        self._differences = array("f")

    def observe(self, step: Step) -> None:
        obs = step.pose.obs
        self._expert = live.NO_CHANNELS if obs is None else mapping.expert(obs, self._calibration)
        if not step.pose.problem:
            self._differences.extend(abs(step.target - self._expert))

    def panel(self, step: Step) -> Panel:
        prompt = "Touch your thumb to a fingertip: that is where the two should differ."
        return Panel(prompt, {"policy": step.target, "expert": self._expert})

    def table(self) -> str:
        differences = np.array(self._differences).reshape(-1, 7)
        table = error_table(differences, max=differences.max(axis=0))
        return f"Policy against expert, both raw (taught poses are meant to differ):\n{table}"


@cli.entry_point
def main() -> None:
    parser = cli.live_parser(__doc__)
    parser.add_argument(
        "--policy",
        type=Path,
        default=config.POLICY_PATH,
        metavar="FILE",
        help="the checkpoint (default %(default)s)",
    )
    parser.add_argument(
        "--compare", action="store_true", help="show expert and policy side by side"
    )
    args = parser.parse_args()

    train = cli.command("train_teleop_bc")
    if not args.policy.exists():
        raise UserError(f"There is no policy at {args.policy}. Make one with: {train}")
    policy, calibration = Policy.load(args.policy), cli.load_calibration(args)
    if not calibration.labels_like(policy.calibration):
        print(
            f"The calibration in {cli.calibration_path(args)} differs from the one this policy "
            f"was trained with, which it keeps to. To take up the new one, run: {train}"
        )
    stage = Compare(policy) if args.compare else Play(policy)
    outcome = live.run(args, stage, calibration.side, drive=not args.no_robot)
    if not outcome.followed:
        print(outcome.why_none)
    elif isinstance(stage, Compare):
        print(stage.table())
    if args.no_robot or args.sim:
        chosen = cli.unless_default("--policy", args.policy, config.POLICY_PATH)
        cli.print_next(args, "teleop_bc_play", "--slew", config.DEFAULT_SLEW, *chosen)
    else:
        cli.print_next(args, "collect_teleop", "--teach")


if __name__ == "__main__":
    main()
