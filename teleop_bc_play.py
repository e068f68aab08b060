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
from rig import cli
from rig.api import loading_policy
from rig.learn.report import error_table
from rig.replay import Replay
from rig.session import Session
from rig.station import Station
from rig.terminal import entry_point
from rig.ui.panel import Panel
from rig.vision.smoothing import Smoothing

COMPARE = "Touch your thumb to a fingertip: that is where the two should differ."


def play(args: argparse.Namespace) -> None:
    train = cli.command("train_teleop_bc")
    if not args.policy.exists():
        raise UserError(f"There is no policy at {args.policy}. Make one with: {train}")
    calibration, smooth, differences = cli.load_calibration(args), Smoothing(), array("f")
    with (
        loading_policy(args.policy, force=args.force or args.no_robot or args.sim) as loading,
        Session(args, "Policy", calibration.side) as session,  # source, robot, window, stop key
    ):
        policy = loading.result()
        for problem in policy.problems:
            print(f"This policy failed a check in training: {problem}")
        if not calibration.labels_like(policy.calibration):
            print(
                f"The calibration in {cli.calibration_path(args)} differs from the one this policy "
                f"was trained with, which it keeps to. To take up the new one, run: {train}"
            )
        for sample in session:  # source -> tracker -> landmarks.py
            target = policy(sample.obs)  # 63 numbers to 7 channels
            channels = smooth(target, sample)
            session.send(channels, target)  # poses.py -> slew, guards -> SDK -> hand
            if "q" in session.pressed():
                break
            prompt, bars = "", {"command": channels}
            if args.compare:  # both raw, under the calibration that the policy learned from
                expert = mapping.expert(sample.obs, policy.calibration)
                prompt, bars = COMPARE, {"policy": target, "expert": expert}
                if sample.followed:
                    differences.extend(abs(target - expert))
            if session.wants_panel():
                pose = policy.recognise(sample.obs) if sample.followed else None
                session.show(Panel(prompt, bars, note=pose or ""))
    if session.why_none:
        print(session.why_none)
    elif args.compare:
        errors = np.reshape(differences, (-1, config.N_CHANNELS))
        print("Policy against expert, both raw (taught poses are meant to differ):")
        print(error_table(errors, max=errors.max(axis=0)))
    if args.no_robot or args.sim:
        print("Before it drives a real hand, go through the first-run checklist in docs/safety.md.")
        cli.print_next(args, "hand_mirror", "--check")
    else:
        cli.print_next(args, "collect_teleop", "--teach")


def replay(args: argparse.Namespace) -> None:
    if args.compare or args.source != cli.DEFAULT_SOURCE:
        raise UserError("--replay uses no policy and no camera. Leave out --compare and --source.")
    log = Replay(args.replay, args.hand)
    with Station(args, "Replay", "q quit", drive=not args.no_robot) as station:
        frames = log.frames(station.real_time, station.is_stopping)
        for sample in station.run(frames, log.description, log.is_both):
            station.command(sample)
            if "q" in station.pressed():
                break
            station.show(Panel(bars={"command": sample.channels}))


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
