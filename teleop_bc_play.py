"""Stage 3: the trained policy drives the hand.

python teleop_bc_play.py --no-robot --compare
python teleop_bc_play.py --sim
python teleop_bc_play.py --slew 0.05
python teleop_bc_play.py --sim --replay log.npz
"""

import argparse
from array import array
from pathlib import Path

import numpy as np

import config
import mapping
from config import UserError
from mapping import Calibration
from rig import cli, live
from rig.api import Operator
from rig.learn.report import error_table
from rig.replay import Replay
from rig.sample import NO_CHANNELS, Sample
from rig.stage import Stage
from rig.terminal import entry_point
from rig.ui.panel import Panel


class Play(Stage):
    title = "Policy"

    def panel(self, sample: Sample) -> Panel:
        return Panel(bars={"command": sample.channels}, note=sample.pose or "")


class Compare(Play):
    """Sets the raw policy against the raw expert, under the calibration that it learned from."""

    def __init__(self, calibration: Calibration) -> None:
        super().__init__()
        self._calibration = calibration
        self._differences = array("f")

    def observe(self, sample: Sample) -> None:
        if sample.followed:
            self._differences.extend(abs(sample.target - self._expert(sample)))

    def panel(self, sample: Sample) -> Panel:
        prompt = "Touch your thumb to a fingertip: that is where the two should differ."
        return Panel(
            prompt,
            {"policy": sample.target, "expert": self._expert(sample)},
            note=sample.pose or "",
        )

    def _expert(self, sample: Sample) -> np.ndarray:
        return NO_CHANNELS if sample.obs is None else mapping.expert(sample.obs, self._calibration)

    def table(self) -> str:
        differences = np.array(self._differences).reshape(-1, config.N_CHANNELS)
        table = error_table(differences, max=differences.max(axis=0))
        return f"Policy against expert, both raw (taught poses are meant to differ):\n{table}"


def play(args: argparse.Namespace) -> None:
    train = cli.command("train_teleop_bc")
    if not args.policy.exists():
        raise UserError(f"There is no policy at {args.policy}. Make one with: {train}")
    calibration, vision = cli.load_calibration(args), cli.vision(args)
    force = args.force or args.no_robot or args.sim
    with (
        cli.open_outputs(args) as outputs,
        Operator(args.source, args.hand, calibration, args.policy, vision, force) as operator,
    ):
        policy = operator.policy
        assert policy
        for problem in policy.problems:
            print(f"This policy failed a check in training: {problem}")
        if not calibration.labels_like(policy.calibration):
            print(
                f"The calibration in {cli.calibration_path(args)} differs from the one this policy "
                f"was trained with, which it keeps to. To take up the new one, run: {train}"
            )
        stage = Compare(policy.calibration) if args.compare else Play()
        with cli.open_hands(args, not args.no_robot, operator.is_both) as hands:
            outcome = live.run(stage, operator, hands, outputs)
    if not outcome.followed:
        print(outcome.why_none)
    elif isinstance(stage, Compare):
        print(stage.table())
    if args.no_robot or args.sim:
        print("Before it drives a real hand, go through the first-run checklist in docs/safety.md.")
        cli.print_next(args, "hand_mirror", "--check")
    else:
        cli.print_next(args, "collect_teleop", "--teach")


class Again(Stage):
    title = "Replay"


def replay(args: argparse.Namespace) -> None:
    if args.compare or args.source != cli.DEFAULT_SOURCE:
        raise UserError("--replay uses no policy and no camera. Leave out --compare and --source.")
    logged = Replay(args.replay, args.hand)
    with (
        cli.open_outputs(args) as outputs,
        cli.open_hands(args, not args.no_robot, logged.is_both) as hands,
    ):
        live.run(Again(), logged, hands, outputs)


@entry_point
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
    parser.add_argument("--force", action="store_true", help="let an unsafe policy drive a hand")
    parser.add_argument(
        "--replay", type=Path, metavar="LOG", help="send a log's commands again, with no policy"
    )
    args = parser.parse_args()
    if args.replay:
        replay(args)
    else:
        play(args)


if __name__ == "__main__":
    main()
