"""Stage 0: calibrate, and mirror your hand with the analytic expert.

python hand_mirror.py --no-robot --calibrate
python hand_mirror.py --sim
python hand_mirror.py --task Lift
python hand_mirror.py --check
python hand_mirror.py
"""

import argparse
import math
from array import array
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

import config
import mapping
import poses
from config import CHANNELS, N_CHANNELS, UserError
from mapping import Calibration
from rig import cli
from rig.api import Hand
from rig.check import check
from rig.files import check_output, replacing
from rig.hand import probe, profiles
from rig.hand.client import Client
from rig.hand.protocol import Settings
from rig.session import Session
from rig.terminal import entry_point
from rig.ui.keys import terminal_keys
from rig.ui.panel import Panel
from rig.vision.smoothing import Smoothing

# In the order in which they are asked for: the channels, the movement, and the robot's version.
MOVEMENTS = (
    ([3, 4, 5, 6], "Open your hand wide, then make a fist", poses.NAMED["fist"]),
    ([0], "Spread your thumb wide, then lay it beside your index finger", (3, 44, 0, 0, 0, 0, 0)),
    ([1], "Swing your thumb across your palm, and back out flat", (95, 40, 0, 0, 0, 0, 0)),
    ([2], "Straighten your thumb, then curl it tightly", (20, 15, 60, 0, 0, 0, 0)),
)
MOVEMENT_S = 2.5  # of the drawn robot's demonstration
MARK = 0.5  # where the least span stands on a bar
QUIT_AGAIN = "Not enough range yet. Press q again to give up and keep the old calibration."
NOTICE_S = 3.0
CALIBRATE_KEYS = "q save and quit    r start again    Esc give up"
# A rough range for the drawn robot while calibrating, when the file may be missing or broken.
PREVIEW = Calibration(np.full(N_CHANNELS, 10.0), np.array([45.0, 40, 50, 80, 80, 80, 80]))


def mirror(args: argparse.Namespace) -> None:
    calibration, smooth = cli.load_calibration(args), Smoothing()
    with Session(args, "Mirror", calibration.side) as session:  # source, robot, window, stop key
        for sample in session:  # source -> tracker -> landmarks.py
            target = mapping.expert(sample.obs, calibration)  # 63 numbers to 7 channels
            channels = smooth(target, sample)
            session.send(channels, target)  # poses.py -> slew, guards -> SDK -> hand
            if "q" in session.pressed():
                break
            session.show(Panel(bars={"command": channels}))
    if session.why_none:
        print(session.why_none)
    cli.print_next(args, "collect_teleop")


def measure_range(session: Session) -> tuple[np.ndarray, np.ndarray]:
    """Gather raw signals for as long as the operator likes. Returns their lows and highs."""
    signals, smooth, warned_at = array("f"), Smoothing(), -math.inf
    for sample in session:
        target = mapping.expert(sample.obs, PREVIEW)
        session.send(smooth(target, sample), target)  # only to the drawn robot
        if sample.followed:
            signals.extend(mapping.raw_signals(sample.obs))
        is_warned, keys = sample.t < warned_at + NOTICE_S, session.pressed()
        if "r" in keys:
            del signals[:]
        if "q" in keys:
            if is_warned or keys.count("q") > 1 or reached(signals).min() >= 1:
                break
            warned_at = sample.t
        if session.wants_panel():
            session.show(calibration_panel(reached(signals), sample.t, is_warned))
    return mapping.robust_range(np.array(signals).reshape(-1, N_CHANNELS))


def reached(signals: Sequence[float]) -> np.ndarray:
    """Each channel's span, as a multiple of the least that will do."""
    lo, hi = mapping.robust_range(np.array(signals).reshape(-1, N_CHANNELS))
    return (hi - lo) / mapping.MIN_SPAN_DEG


def calibration_panel(spans: np.ndarray, t: float, is_warned: bool) -> Panel:
    panel = Panel(
        "All seven have enough range. Stretch each once more, then press q to save.",
        {"span": spans * MARK},
        marks=np.full(N_CHANNELS, MARK),
        activity="calibrating",
    )
    for channels, prompt, pose in MOVEMENTS:
        if short := [CHANNELS[channel] for channel in channels if spans[channel] < 1]:
            share = (1 - math.cos(2 * math.pi * t / MOVEMENT_S)) / 2
            prompt = QUIT_AGAIN if is_warned else f"{prompt}. Still short: {', '.join(short)}."
            return replace(panel, prompt=prompt, joints=share * np.array(pose))
    return panel


def kept_invert(path: Path) -> np.ndarray:
    """Only `invert` is kept from an earlier calibration, so a bad range is not in the way."""
    if not path.exists():
        return np.zeros(N_CHANNELS, bool)
    try:
        fields = mapping.read_json(path)
        mapping.check_version(path, fields.get("version", mapping.VERSION), mapping.VERSION)
        invert = {"invert": fields.get("invert")}
        return mapping.read_fields(path, invert, {"invert": mapping.read_flags})["invert"]
    except UserError as error:
        raise UserError(f"{error} Correct or delete that file, then calibrate.") from error


def calibrate(args: argparse.Namespace) -> None:
    path = args.calibration or config.CALIBRATION_PATH
    check_output(path, "--calibration", ".json")
    invert = kept_invert(path)
    unchanged = f"Nothing was saved, and {path} is as it was."
    with Session(args, "Calibrate", None, CALIBRATE_KEYS, drive=False) as session:
        lows, highs = measure_range(session)
        if session.abandoned:
            raise UserError(f"Calibration was given up. {unchanged}")
        if session.why_none:
            raise UserError(f"{session.why_none} {unchanged}")
        try:
            calibration = Calibration(lows, highs, invert, session.side)
        except UserError as error:
            raise UserError(f"Calibrate again, moving further: {error} {unchanged}") from error
        with replacing(path) as file:
            file.write(calibration.to_json().encode())
        for name, lo, hi in zip(CHANNELS, calibration.lo, calibration.hi, strict=True):
            print(f"  {name:14}{lo:6.1f} to {hi:5.1f} degrees")
        print(f"Saved {path}.")
    cli.print_next(args, "collect_teleop")


def home(port: str | None, sim: bool) -> None:
    print("Homing: keep clear of the hand.")
    Hand(port, sim, home=True).close()
    print("Homing has finished. The firmware does not say how well, but --probe does.")


def measure_thumb(port: str | None, sim: bool) -> None:
    hand = cli.offering_homing(lambda home: Client(probe.gentle(Settings(port, sim, home=home))))
    with hand, terminal_keys(lambda _: hand.stop()):
        print("Probing the thumb for under a minute. Keep clear; any key stops it.")
        thumb_range = probe.measure(hand)
    profiles.save_thumb_range(hand.key, thumb_range)
    for joint, (low, high) in zip(config.JOINT_NAMES, thumb_range, strict=False):
        print(f"  {joint:15} {low:3.0f} to {high:3.0f} degrees")
    print(f"Saved the profile of {hand.key} in {profiles.profiles_path()}.")
    if warning := probe.warning(thumb_range):
        print(warning)


@entry_point
def main() -> None:
    parser = cli.live_parser(__doc__)
    add = parser.add_mutually_exclusive_group().add_argument
    add("--calibrate", action="store_true", help="measure your hand's range; drives no robot")
    add("--check", action="store_true", help="report on the whole set-up; moves nothing")
    add("--probe", action="store_true", help="measure and save this robot's safe thumb range")
    add("--home", action="store_true", help="run the robot's homing")
    args = parser.parse_args()
    cli.check_task(args)
    port = None
    if args.check or args.home or args.probe:
        if len(set(args.port)) > 1:
            raise UserError("--check, --home and --probe take one --port at a time.")
        (port,) = cli.ports(args, both=False)
    same_hand = ["--sim"] if args.sim else cli.unless_default("--port", port)
    if (args.home or args.probe) and args.no_robot:
        raise UserError("--home and --probe need a hand. Leave out --no-robot, or try --sim.")
    if args.check:
        hand = None if args.no_robot else Settings(port, args.sim)
        is_probed = check(args.source, cli.vision(args), cli.calibration_path(args), hand)
        is_calibrated = cli.load_calibration(args).side  # the bundled calibration has no side
        if hand:
            cli.print_next(args, "hand_mirror", *([] if is_probed else ["--probe"]), *same_hand)
        elif is_calibrated:
            cli.print_next(args, "collect_teleop")
        else:
            cli.print_next(args, "hand_mirror", "--no-robot", "--calibrate")
    elif args.home:
        home(port, args.sim)
        cli.print_next(args, "hand_mirror", "--probe", *same_hand)
    elif args.probe:
        measure_thumb(port, args.sim)
        cli.print_next(args, "hand_mirror", *same_hand)
    elif args.calibrate:
        calibrate(args)
    else:
        mirror(args)


if __name__ == "__main__":
    main()
