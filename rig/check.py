"""hand_mirror.py --check: is everything in place? It moves nothing."""

import argparse
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace

from rig import cli, live
from rig.hand import ports, profiles
from rig.hand.client import Robot
from rig.helpers import UserError, config
from rig.vision.model import load_networks
from rig.vision.operator_hand import open_tracker

CAMERAS_TO_TRY = 4


def check(args: argparse.Namespace) -> None:
    checks: dict[str, Callable[[argparse.Namespace], str]] = {
        "camera": _camera,
        "model": _model,
        "calibration": _calibration,
    }
    if not args.no_robot:
        checks |= {"hand": _hand} if args.sim else {"port": _port, "hand": _hand}
    failed = []
    for name, run in checks.items():
        if name == "hand" and "port" in failed:
            print(
                f"--    {name:12} Permission, firmware and power cannot be checked without a port."
            )
            continue
        try:
            print(f"ok    {name:12} {run(args)}")
        except UserError as error:
            print(f"FAIL  {name:12} {error}")
            failed.append(name)
    if failed:
        raise UserError(f"Not ready: see {', '.join(failed)} above.")
    cli.print_next(args, "hand_mirror", "--no-robot", "--calibrate")


def _camera(args: argparse.Namespace) -> str:
    others = []
    for index in range(CAMERAS_TO_TRY if live.is_camera(args) else 0):
        if index != int(args.source):
            try:
                others.append(_look(argparse.Namespace(**vars(args) | {"source": str(index)})))
            except UserError:
                continue
    also = f" Also found {'; '.join(others)}." if others else ""
    try:
        return f"{_look(args)}.{also}"
    except UserError as error:
        raise UserError(f"{error}{also}") from error


def _look(args: argparse.Namespace) -> str:
    with closing(live.open_source(args)) as source:
        for frame in source:
            if not frame.problem:
                return source.description
            if frame.t > 1:  # a camera may start dark
                raise UserError(f"{source.description}, but {frame.problem}.")
    raise UserError(f"{source.description}, but it gives no frames.")


def _model(args: argparse.Namespace) -> str:
    open_tracker(args.tracker, args.model).close()
    return f"{load_networks(args.model).path}, on {args.tracker}."


def _calibration(args: argparse.Namespace) -> str:
    side, path = cli.load_calibration(args).side, cli.calibration_path(args)
    if side is None and path.resolve() == config.BUNDLED_CALIBRATION_PATH.resolve():
        return "The bundled one. Your own will fit you better."
    return f"{path}, for {f'the {side}' if side else 'either'} hand."


def _port(args: argparse.Namespace) -> str:
    unit = ports.find_unit(cli.chosen_port(args))
    ports.open_port(unit).close()
    return f"{unit.port}: permission granted, and not in use."


def _hand(args: argparse.Namespace) -> str:
    with Robot(replace(live.robot_settings(args), look_only=True)) as robot:
        heat = max(robot.status.temperatures)
    if heat >= config.WARM_C:
        raise UserError(f"A servo is at {heat:.0f} °C. Let the hand cool.")
    probed = profiles.find_profile(profiles.load_profiles(), robot.key) is not None
    advice = "" if probed else " Measure its own with --probe."
    return f"Firmware can release; power is on; {heat:.0f} °C. This is {robot.description}.{advice}"
