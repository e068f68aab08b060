"""Stage 3: the trained policy drives the hand.

python teleop_bc_play.py --no-robot --compare
python teleop_bc_play.py --no-robot --compare teleop_policy.1.pt
python teleop_bc_play.py --sim
python teleop_bc_play.py --slew 0.05
python teleop_bc_play.py --sim --replay log.npz
"""

import argparse
from functools import partial
from pathlib import Path

import config
import mapping
from config import UserError
from rig import cli
from rig.api import loading_policy
from rig.learn.comparison import Comparison
from rig.replay import Replay
from rig.retraining import Retraining
from rig.sample import Controller
from rig.session import Session
from rig.station import Station
from rig.terminal import entry_point
from rig.ui.corrector import Corrector
from rig.ui.panel import Panel
from rig.vision.smoothing import Smoothing

KEYS = "c correct    r retrain    u undo    q quit"
COMPARE = "Touch your thumb to a fingertip: that is where the two should differ."
TRAINING_SCRIPT = Path(__file__).with_name("train_teleop_bc.py")


def drive(
    session: Session, retraining: Retraining, other: Controller | None, name: str
) -> Comparison:
    """`other` is shown beside the policy, under this `name`. It moves nothing."""
    policy, comparison = retraining.policy, Comparison("policy", name)
    smooth, corrector = Smoothing(), Corrector(policy.calibration)
    for sample in session:  # source -> tracker -> landmarks.py
        if policy is not retraining.policy:
            policy = retraining.policy
            corrector.ramp()
        target = policy(sample.obs)  # 63 numbers to 7 channels
        channels = smooth(corrector(target, sample), sample)  # held, while you correct it
        session.send(channels, target)  # poses.py -> slew, guards -> SDK -> hand
        for key in session.pressed():
            if key == "q":
                return comparison
            if correction := corrector.press(key):
                retraining.keep(correction)
            elif corrector.is_open:
                retraining.prepare()
            elif key == "r":
                retraining.train()
            elif key == "u":
                retraining.undo()
        bars = {"command": channels}
        if other:
            bars = {"policy": target, name: other(sample.obs)}  # both raw
            comparison.add(sample, *bars.values())
        if session.wants_panel():
            prompt = retraining.news or (COMPARE if other and name == "expert" else "")
            pose = policy.recognise(sample.obs) if sample.followed else None
            session.show(corrector.over(Panel(prompt, bars, note=pose or "")))
    return comparison


def play(args: argparse.Namespace) -> None:
    train = cli.command("train_teleop_bc")
    if not args.policy.exists():
        raise UserError(f"There is no policy at {args.policy}. Make one with: {train}")
    calibration = cli.load_calibration(args)
    with (
        loading_policy(args.policy, force=args.force or args.no_robot or args.sim) as loading,
        Session(args, "Policy", calibration.side, KEYS) as session,  # source, robot, window, keys
    ):
        policy = loading.result()
        for problem in policy.problems:
            print(f"This policy failed a check in training: {problem}")
        if not calibration.labels_like(policy.calibration):
            print(
                f"The calibration in {cli.calibration_path(args)} differs from the one this policy "
                f"was trained with, which it keeps to. To take up the new one, run: {train}"
            )
        other: Controller | None = None
        name = "expert"
        if isinstance(args.compare, Path):
            other, name = policy.load(args.compare), f"the one in {args.compare.name}"
        elif args.compare:  # under the calibration that the policy learned from
            other = partial(mapping.expert, calibration=policy.calibration)
        with Retraining(policy, args.policy, args.data, TRAINING_SCRIPT) as retraining:
            comparison = drive(session, retraining, other, name)
    if session.why_none:
        print(session.why_none)
    elif other:
        print(comparison.report((args.log or args.policy).with_suffix(".compare.png")))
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
    add = parser.add_argument
    add("--policy", type=Path, default=config.POLICY_PATH, metavar="FILE",
        help="the checkpoint (default %(default)s)")  # fmt: skip
    add("--compare", type=Path, nargs="?", const=True, metavar="OTHER.pt",
        help="show the policy beside the expert, or beside this other one")  # fmt: skip
    add("--data", type=Path, default=config.DEMOS_PATH, metavar="FILE",
        help="the demonstrations to add corrections to (default %(default)s)")  # fmt: skip
    add("--force", action="store_true", help="let an unsafe policy drive a hand")
    add("--replay", type=Path, metavar="LOG", help="send a log's commands again, with no policy")
    args = parser.parse_args()
    cli.check_task(args)
    if args.replay:
        replay(args)
    else:
        play(args)


if __name__ == "__main__":
    main()
