"""The flags that stages share, and how a stage starts, fails and points to the next."""

import argparse
import functools
import os
import shlex
import signal
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

from rig.helpers import Calibration, UserError, config

CONSOLE_COMMANDS = {
    "hand_mirror": "aero-mirror",
    "collect_teleop": "aero-collect",
    "train_teleop_bc": "aero-train",
    "teleop_bc_play": "aero-play",
}
INTERRUPTED = 130


def entry_point(main: Callable[[], None]) -> Callable[[], None]:
    """A user's mistake ends with one message and no traceback."""

    @functools.wraps(main)
    def run() -> None:
        signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that drafts are cleared away
        if hasattr(sys.stdout, "reconfigure"):
            sys.stdout.reconfigure(errors="backslashreplace")
        try:
            main()
        except UserError as error:
            sys.exit(f"Error: {error}")
        except PermissionError as error:
            sys.exit(f"Error: no permission for {error.filename}. Change it, or use another file.")
        except KeyboardInterrupt:
            print("Interrupted.", file=sys.stderr)
            sys.exit(INTERRUPTED)

    return run


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"Error: {message}. See --help.\n")


def number(kind: Callable[[str], float], lowest: float, highest: float) -> Callable[[str], float]:
    def parse(text: str) -> float:
        try:
            if lowest <= (value := kind(text)) <= highest:
                return value
        except ValueError:
            pass
        what = "a whole number" if kind is int else "a number"
        raise argparse.ArgumentTypeError(f"{text} is not {what} from {lowest} to {highest}")

    return parse


def _size(text: str) -> tuple[int, int]:
    width, _, height = text.lower().partition("x")
    if not (width.isdecimal() and height.isdecimal() and 0 < int(width) * int(height) < 10**8):
        raise argparse.ArgumentTypeError(f"{text} is not a size such as 640x480")
    return int(width), int(height)


def parser(description: str | None) -> argparse.ArgumentParser:
    result = _Parser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    result.add_argument(
        "--calibration",
        type=Path,
        metavar="FILE",
        help="default: calibration.json in the working folder, else the bundled one",
    )
    return result


def live_parser(description: str | None) -> argparse.ArgumentParser:
    """For the stages that watch a hand."""
    result = parser(description)
    add = result.add_argument_group("input").add_argument
    add("--source", default="0", help="camera number (default 0), video, photos or landmark .npz")
    add(
        "--hand",
        choices=config.SIDES,
        help="which of your hands to follow (default: as calibrated)",
    )
    add("--camera-size", type=_size, default=(640, 480), metavar="WxH", help="default 640x480")
    add("--camera-fps", type=number(float, 1, 240), default=60, metavar="N", help="default 60")
    add("--tracker", choices=("litert", "mediapipe"), default="litert", help="default litert")
    add("--model", type=Path, metavar="FILE", help="a hand_landmarker.task to use")

    add = result.add_argument_group("output").add_argument
    add("--headless", action="store_true", help="no window; a file source runs to its end")
    add("--record", type=Path, metavar="FILE.mp4", help="save the view as a video")
    add("--log", type=Path, metavar="FILE.npz", help="save landmarks and commands, frame by frame")

    robot = result.add_argument_group("robot")
    add = robot.add_mutually_exclusive_group().add_argument
    add("--no-robot", action="store_true", help="drive no hand")
    add("--sim", action="store_true", help="drive the emulated hand")
    add("--port", help=f"the hand's serial port, or auto (also ${config.PORT_VARIABLE})")
    robot.add_argument(
        "--slew",
        type=number(float, 0.001, 1),
        default=config.DEFAULT_SLEW,
        metavar="X",
        help="most that a joint may move, as a fraction of its range, per 1/30 s "
        "(default %(default)s; 0.15 once trusted)",
    )
    return result


def calibration_path(args: argparse.Namespace) -> Path:
    local = config.CALIBRATION_PATH
    return args.calibration or (local if local.exists() else config.BUNDLED_CALIBRATION_PATH)


def load_calibration(args: argparse.Namespace) -> Calibration:
    path = calibration_path(args)
    if not path.exists():
        make = command("hand_mirror", "--calibrate", "--calibration", path)
        raise UserError(f"There is no calibration at {path}. Make it with: {make}")
    return Calibration.load(path)


def chosen_port(args: argparse.Namespace) -> str | None:
    """None: search for it."""
    port = args.port or os.environ.get(config.PORT_VARIABLE)
    return None if port in ("", "auto") else port


def command(script: str, *arguments: object) -> str:
    """A stage's command, in the form in which the user started this one, quoted for the shell."""
    started = Path(sys.argv[0])
    program = ["python", str(started.with_name(f"{script}.py"))]
    if started.stem in CONSOLE_COMMANDS.values():
        program = [CONSOLE_COMMANDS[script]]
    words = [*program, *map(str, arguments)]
    return subprocess.list2cmdline(words) if sys.platform == "win32" else shlex.join(words)


def unless_default(flag: str, value: object, default: object = None) -> list[object]:
    return [] if value == default else [flag, value]


def print_next(args: argparse.Namespace, script: str, *arguments: object) -> None:
    carried = unless_default("--calibration", args.calibration)
    if script != "train_teleop_bc":
        carried += unless_default("--source", getattr(args, "source", "0"), "0")
    print(f"Next: {command(script, *arguments, *carried)}")
