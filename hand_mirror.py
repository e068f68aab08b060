"""Stage 0: calibrate, and mirror your hand with the analytic expert.

python hand_mirror.py --no-robot --calibrate
python hand_mirror.py --sim
python hand_mirror.py --check
python hand_mirror.py
"""

import argparse
import math
from array import array
from dataclasses import replace
from functools import partial

import numpy as np

import config
import mapping
import poses
from config import CHANNELS, UserError
from mapping import Calibration
from rig import cli, live
from rig.files import check_output, replacing
from rig.hand.client import Robot
from rig.stage import Panel, Stage, Step

# In the order in which they are asked for: the channels, the movement, and the robot's version.
MOVEMENTS = (
    ([3, 4, 5, 6], "Open your hand wide, then make a fist", poses.NAMED["fist"]),
    ([0], "Spread your thumb wide, then lay it beside your index finger", (3, 52, 0, 0, 0, 0, 0)),
    ([1], "Swing your thumb across your palm, and back out flat", (95, 40, 0, 0, 0, 0, 0)),
    ([2], "Straighten your thumb, then curl it tightly", (20, 15, 60, 0, 0, 0, 0)),
)
MOVEMENT_S = 2.5  # of the drawn robot's demonstration
MARK = 0.5  # where the least span stands on a bar
QUIT_AGAIN = "Not enough range yet. Press q again to give up and keep the old calibration."
NOTICE_S = 3.0
# A rough range for the drawn robot while calibrating, when the file may be missing or broken.
PREVIEW = Calibration(np.full(7, 10.0), np.array([45.0, 40.0, 50.0, 80.0, 80.0, 80.0, 80.0]))


class Mirror(Stage):
    title = "Mirror"


class Calibrate(Stage):
    """Gathers raw signals for as long as the operator likes."""

    title = "Calibrate"
    keys = "q save and quit    r start again    Esc give up"

    def __init__(self) -> None:
        super().__init__(partial(mapping.expert, calibration=PREVIEW))
        self._raw = array("f")
        self._t, self._warned_at = 0.0, -math.inf

    def range(self) -> tuple[np.ndarray, np.ndarray]:
        return mapping.robust_range(np.array(self._raw).reshape(-1, 7))

    def observe(self, step: Step) -> None:
        self._t = step.frame.t
        if step.pose.obs is not None and not step.pose.problem:
            self._raw.extend(mapping.raw_signals(step.pose.obs))

    def press(self, key: str) -> None:
        if key == "r":
            self._raw = array("f")
        elif key == "q":
            self.finished = self._reached().min() >= 1 or self._t < self._warned_at + NOTICE_S
            self._warned_at = self._t

    def panel(self, step: Step) -> Panel:
        reached = self._reached()
        panel = Panel(
            "All seven have enough range. Stretch each once more, then press q to save.",
            {"span": reached * MARK},
            marks=np.full(7, MARK),
            activity="calibrating",
        )
        for channels, prompt, pose in MOVEMENTS:
            if short := [CHANNELS[channel] for channel in channels if reached[channel] < 1]:
                share = (1 - math.cos(2 * math.pi * step.frame.t / MOVEMENT_S)) / 2
                warned = self._t < self._warned_at + NOTICE_S
                prompt = QUIT_AGAIN if warned else f"{prompt}. Still short: {', '.join(short)}."
                return replace(panel, prompt=prompt, joints=share * np.array(pose))
        return panel

    def _reached(self) -> np.ndarray:
        """Each channel's span, as a multiple of the least that will do."""
        lo, hi = self.range()
        return (hi - lo) / mapping.MIN_SPAN_DEG


def calibrate(args: argparse.Namespace) -> None:
    path = args.calibration or config.CALIBRATION_PATH
    check_output(path, "--calibration", ".json")
    invert = np.zeros(7, bool)
    if path.exists():  # only `invert` is kept, so a bad range does not stand in the way
        try:
            fields = mapping.read_json(path)
            mapping.check_version(path, fields.get("version", mapping.VERSION), mapping.VERSION)
            invert = mapping.read_invert(fields, path)
        except UserError as error:
            raise UserError(f"{error} Correct or delete that file, then calibrate.") from error

    stage = Calibrate()
    outcome = live.run(args, stage, side=None, drive=False)
    unchanged = f"Nothing was saved, and {path} is as it was."
    if outcome.abandoned:
        raise UserError(f"Calibration was given up. {unchanged}")
    if not outcome.followed:
        raise UserError(f"{outcome.why_none} {unchanged}")
    try:
        calibration = Calibration(*stage.range(), invert, outcome.side)
    except UserError as error:
        raise UserError(f"Calibrate again, moving further: {error} {unchanged}") from error
    with replacing(path) as file:
        file.write(calibration.to_json().encode())
    for name, lo, hi in zip(CHANNELS, calibration.lo, calibration.hi, strict=True):
        print(f"  {name:14}{lo:6.1f} to {hi:5.1f} degrees")
    print(f"Saved {path}.")
    cli.print_next(args, "collect_teleop")


def mirror(args: argparse.Namespace) -> None:
    calibration = cli.load_calibration(args)
    stage = Mirror(partial(mapping.expert, calibration=calibration))
    outcome = live.run(args, stage, calibration.side, drive=not args.no_robot)
    if not outcome.followed:
        print(outcome.why_none)
    cli.print_next(args, "collect_teleop")


def service(args: argparse.Namespace) -> None:
    if args.no_robot:
        raise UserError("--home and --probe need a hand. Leave out --no-robot, or try --sim.")
    settings = live.robot_settings(args)
    hand = ["--sim"] if args.sim else cli.unless_default("--port", args.port)
    if args.home:
        print("Homing: keep clear of the hand.")
        Robot(replace(settings, home=True)).close()
        print("Homing has finished. The firmware does not say how well, but --probe does.")
        cli.print_next(args, "hand_mirror", "--probe", *hand)
    else:
        from rig.hand.probe import probe

        probe(settings)
        cli.print_next(args, "hand_mirror", *hand)


@cli.entry_point
def main() -> None:
    parser = cli.live_parser(__doc__)
    add = parser.add_mutually_exclusive_group().add_argument
    add("--calibrate", action="store_true", help="measure your hand's range; drives no robot")
    add("--check", action="store_true", help="report on the whole set-up; moves nothing")
    add("--probe", action="store_true", help="measure and save this robot's safe thumb range")
    add("--home", action="store_true", help="run the robot's homing")
    args = parser.parse_args()
    if args.check:
        from rig.check import check

        check(args)
    elif args.home or args.probe:
        service(args)
    elif args.calibrate:
        calibrate(args)
    else:
        mirror(args)


if __name__ == "__main__":
    main()
