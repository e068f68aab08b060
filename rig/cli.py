"""The flags that stages share, what they open, and how a stage points to the next."""

import argparse
import re
import shlex
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NoReturn, TypeVar

from rig.api import Hand, NotHomed
from rig.helpers import Calibration, UserError, config, mapping
from rig.outputs import Outputs
from rig.sim.objects import OBJECTS
from rig.ui.keys import has_terminal
from rig.vision import address
from rig.vision.setup import FOV_RANGE, TRACKERS, VisionSettings, is_camera

CONSOLE_COMMANDS = {
    "hand_mirror": "aero-mirror",
    "collect_teleop": "aero-collect",
    "train_teleop_bc": "aero-train",
    "teleop_bc_play": "aero-play",
}
DEFAULT_SOURCE = "0"

Flags = argparse.Namespace
T = TypeVar("T")


class _Store(argparse.Action):
    """A flag that is given twice adds to its list, or else must repeat its value."""

    def __call__(self, parser: Any, namespace: Any, value: Any, flag: str | None = None) -> None:
        given = vars(namespace).setdefault("_given", set())
        if self.dest in given:
            earlier = getattr(namespace, self.dest)
            if self.nargs in ("+", "*"):
                value = earlier + value
            elif value != earlier:
                parser.error(f"{flag} is given twice, as {earlier} and as {value}. Give it once")
        given.add(self.dest)
        setattr(namespace, self.dest, value)


class Parser(argparse.ArgumentParser):
    def __init__(self, description: str | None) -> None:
        formatter = argparse.RawDescriptionHelpFormatter
        super().__init__(description=description, formatter_class=formatter)
        self.register("action", None, _Store)
        self.add_argument("--version", action="version", version=f"aero-teleop {config.VERSION}")

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"Error: {address.shown(message)}. See --help.\n")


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
    result = Parser(description)
    result.add_argument(
        "--calibration",
        type=Path,
        metavar="FILE",
        help="default: calibration.json in the working folder, else the bundled one",
    )
    return result


def _task(text: str) -> str:
    name = text.removeprefix("aero/").removesuffix("-v0").capitalize()
    if name not in config.TASKS:
        raise argparse.ArgumentTypeError(f"{text} is not one of {', '.join(config.TASKS)}")
    return name


def live_parser(description: str | None, has_tasks: bool = True) -> argparse.ArgumentParser:
    """For the stages that watch a hand."""
    result = parser(description)
    add = result.add_argument_group("input").add_argument
    add(
        "--source",
        default=DEFAULT_SOURCE,
        help="a camera's number (default 0), path or URL; a video, photos or a landmark .npz",
    )
    add(
        "--hand",
        choices=(*config.SIDES, config.BOTH, config.ANY),
        help="which hand to follow; any is whichever is raised (default: as calibrated)",
    )
    add(
        "--camera-size",
        type=_size,
        default=VisionSettings.camera_size,
        metavar="WxH",
        help="default 640x480",
    )
    add(
        "--camera-fps",
        type=number(float, 1, 240),
        default=VisionSettings.camera_fps,
        metavar="N",
        help="default 60",
    )
    add(
        "--camera-fov",
        type=number(float, *FOV_RANGE),
        default=VisionSettings.camera_fov,
        metavar="DEGREES",
        help="across the diagonal, for the wrist's position in a log (default %(default)s)",
    )
    add("--tracker", choices=TRACKERS, default=VisionSettings.tracker, help="default litert")
    add("--model", type=Path, metavar="FILE", help="a hand_landmarker.task to use")

    add = result.add_argument_group("output").add_argument
    add("--headless", action="store_true", help="no window; a file source runs to its end")
    add("--record", type=Path, metavar="FILE.mp4", help="save the view as a video")
    add("--log", type=Path, metavar="FILE.npz", help="save what was seen, sent and measured")

    robot = result.add_argument_group("robot")
    add = robot.add_mutually_exclusive_group().add_argument
    add("--no-robot", action="store_true", help="drive no hand")
    add("--sim", action="store_true", help="drive the physics twin")
    add(
        "--port",
        nargs="+",
        default=[],
        help=f"the hand's serial port, or auto (also ${config.PORT_VARIABLE}); for two, LEFT RIGHT",
    )
    robot.add_argument("--object", choices=OBJECTS, help="with --sim, something to hold")
    result.set_defaults(task=None)
    if has_tasks:
        tasks = f"the twin follows your wrist too, over a table: {', '.join(config.TASKS)}"
        robot.add_argument("--task", type=_task, metavar="NAME", help=tasks)
    robot.add_argument(
        "--slew",
        type=number(float, *config.SLEW_RANGE),
        default=config.DEFAULT_SLEW,
        metavar="X",
        help="most that a joint may move, as a fraction of its range, per 1/30 s "
        "(default %(default)s; 0.15 once trusted)",
    )
    return result


def calibration_path(args: argparse.Namespace) -> Path:
    return args.calibration or mapping.default_calibration_path()


def load_calibration(args: argparse.Namespace) -> Calibration:
    path = calibration_path(args)
    if not path.exists():
        make = command("hand_mirror", "--calibrate", "--calibration", path)
        raise UserError(f"There is no calibration at {path}. Make it with: {make}")
    return Calibration.load(path)


def vision(args: argparse.Namespace) -> VisionSettings:
    return VisionSettings(
        args.camera_size, args.camera_fps, args.tracker, args.model, args.camera_fov
    )


def check_task(args: argparse.Namespace) -> None:
    others = ("port", "no_robot", "object", "replay", "calibrate", "check", "probe", "home")
    given = [f"--{name.replace('_', '-')}" for name in others if getattr(args, name, None)]
    given += ["--hand both"] if args.hand == config.BOTH else []
    if args.task and given:
        raise UserError(f"--task drives one twin of its own. Leave out {given[0]}.")
    args.sim |= bool(args.task)


def open_outputs(args: argparse.Namespace) -> Outputs:
    for flag, path in ("--log", args.log), ("--record", args.record):
        if path and path.resolve() == Path(getattr(args, "replay", None) or args.source).resolve():
            raise UserError(f"{flag} {path} would overwrite the source. Give it another name.")
    return Outputs(not args.headless, args.log, args.record)


def ports(args: argparse.Namespace, both: bool) -> list[str | None]:
    """One for each robot, the left one first. None is found by its USB id, or is the twin."""
    from rig.hand.ports import device_of  # only here, as the rest can do without pyserial

    names: list[str | None] = list({device_of(port): port for port in args.port}.values())
    if not both and len(names) > 1:
        raise UserError("Two ports are for two hands: add --hand both.")
    if both and not args.sim and (len(names) != 2 or "auto" in names):
        raise UserError(
            "Two hands need two different ports, as --port LEFT RIGHT: nothing else tells the "
            "robots apart. To go without them, pass --no-robot or --sim."
        )
    return names or [None] * (1 + both)


@contextmanager
def naming(side: str | None) -> Iterator[None]:
    """With two robots, an error says which it is about."""
    try:
        yield
    except UserError as error:
        if side is None:
            raise
        raise type(error)(f"The {side} robot: {error}") from error


@contextmanager
def open_hands(args: argparse.Namespace, drive: bool, both: bool) -> Iterator[list[Hand]]:
    if args.object and not args.sim:
        raise UserError("--object is for the simulated hand: add --sim.")
    with ExitStack() as cleanup:
        hands, sides = [], config.SIDES if both else [None]
        for side, port in zip(sides, ports(args, both) if drive else [], strict=False):
            with naming(side):
                connect = partial(Hand, port, args.sim, args.slew, object=args.object)
                hands.append(cleanup.enter_context(offering_homing(connect)))
                if side and hands[-1].side not in (None, side):
                    raise UserError(f"{port} is a {hands[-1].side} hand. Give --port LEFT RIGHT.")
        yield hands


def offering_homing(connect: Callable[[bool], T]) -> T:
    """`connect` takes whether to home the hand first."""
    try:
        return connect(False)
    except NotHomed as error:
        if not has_terminal():
            raise
        print(f"{error.reason} Homing moves every joint.")
        print("Clear the space around it. Home it now? [y/N] ", end="", flush=True)
        if sys.stdin.readline().strip().lower() not in ("y", "yes"):
            raise
    return connect(True)


def command(script: str, *arguments: object) -> str:
    """A stage's command, in the form in which the user started this one, quoted for the shell."""
    started = Path(sys.argv[0])
    program = ["python", str(started.with_name(f"{script}.py"))]
    if started.stem in CONSOLE_COMMANDS.values():
        program = [CONSOLE_COMMANDS[script]]
    words = [*program, *map(str, arguments)]
    if sys.platform == "win32":  # list2cmdline would leave & and ( to the shell
        return " ".join(w if re.fullmatch(r"[\w./\\:-]+", w) else f'"{w}"' for w in words)
    return shlex.join(words)


def unless_default(flag: str, value: object, default: object = None) -> list[object]:
    return [] if value == default else [flag, value]


def print_next(args: argparse.Namespace, script: str, *arguments: object) -> None:
    """A file source is carried on only to a command that drives no real hand."""
    carried = unless_default("--calibration", args.calibration)
    source = getattr(args, "source", DEFAULT_SOURCE)
    moves_no_hand = script == "collect_teleop" or {"--no-robot", "--sim"} & set(arguments)
    if script != "train_teleop_bc" and (moves_no_hand or is_camera(source)):
        shown = "YOUR_CAMERAS_URL" if address.is_url(source) else source  # it may hold a password
        carried += unless_default("--source", shown, DEFAULT_SOURCE)
    print(f"Next: {command(script, *arguments, *carried)}")
