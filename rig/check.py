"""hand_mirror.py --check: is everything in place? It moves nothing."""

from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from rig.hand import ports, profiles
from rig.hand.client import Client
from rig.hand.liveness import FROZEN
from rig.hand.protocol import Settings
from rig.helpers import Calibration, UserError, config
from rig.vision.model import load_networks
from rig.vision.setup import VisionSettings, camera_number, open_source, open_tracker

CAMERAS_TO_TRY = 4
NOT_PROBED = " Measure its own with --probe."
UNKNOWN_POWER = (
    "The readings stand still. A released hand's may, but so do they if 6 V is off or a servo's "
    "cable is loose, so neither power nor temperature is confirmed. If USB went in before 6 V was "
    "on, run hand_mirror.py --home."
)


class Unconfirmed(UserError):
    """Neither passed nor failed."""


def check(source: str, vision: VisionSettings, calibration: Path, hand: Settings | None) -> bool:
    """Returns whether the hand's thumb has been measured."""
    checks: dict[str, Callable[[], str]] = {
        "camera": partial(_camera, source, vision),
        "model": partial(_model, vision),
        "calibration": partial(_calibration, calibration),
    }
    if hand:
        if not hand.sim:
            checks["port"] = partial(_port, hand.port)
        checks["hand"] = partial(_hand, hand)
    failed, report = [], ""
    for name, run in checks.items():
        try:
            if name == "hand" and "port" in failed:
                raise Unconfirmed("Firmware and power cannot be checked without a port.")
            print(report := f"ok    {name:12} {run()}")
        except Unconfirmed as doubt:
            print(report := f"--    {name:12} {doubt}")
        except UserError as error:
            print(f"FAIL  {name:12} {error}")
            failed.append(name)
    if failed:
        raise UserError(f"Not ready: see {', '.join(failed)} above.")
    return NOT_PROBED not in report


def _camera(source: str, vision: VisionSettings) -> str:
    chosen, others = camera_number(source), []
    for index in range(0 if chosen is None else CAMERAS_TO_TRY):
        if index != chosen:
            with suppress(UserError):
                others.append(_look(index, vision))
    also = f" Also found {'; '.join(others)}." if others else ""
    try:
        return f"{_look(source, vision)}.{also}"
    except UserError as error:
        raise UserError(f"{error}{also}") from error


def _look(name: int | str, vision: VisionSettings) -> str:
    with closing(open_source(name, vision)) as source:
        for frame in source:
            if not frame.problem:
                return source.description
            if frame.t > 1:  # a camera may start dark
                raise UserError(f"{source.description}, but {frame.problem}.")
    raise UserError(f"{source.description}, but it gives no frames.")


def _model(vision: VisionSettings) -> str:
    open_tracker(vision.tracker, vision.model).close()
    return f"{load_networks(vision.model).path}, on {vision.tracker}."


def _calibration(path: Path) -> str:
    calibration = Calibration.load(path)
    if calibration.to_json() == Calibration.load(config.BUNDLED_CALIBRATION_PATH).to_json():
        return "The bundled one. Your own will fit you better."
    return f"{path}, for {f'the {calibration.side}' if calibration.side else 'either'} hand."


def _port(port: str | None) -> str:
    unit = ports.find_unit(port)
    ports.close_port(ports.open_port(unit))
    return f"{unit.port}: permission granted, and not in use."


def _hand(settings: Settings) -> str:
    with Client(replace(settings, look_only=True)) as hand:
        status = hand.read()
    probed = profiles.thumb_range_of(hand.key) is not None
    summary = f"This is {hand.description}.{'' if probed else NOT_PROBED}"
    if not hand.readings_change:
        if status.currents.max() > config.RELEASED_MA:
            raise UserError(f"{FROZEN[0].upper()}{FROZEN[1:]}.")
        raise Unconfirmed(f"Firmware can release. {UNKNOWN_POWER} {summary}")
    if (heat := status.temperatures.max()) >= config.WARM_C:
        raise UserError(f"A servo is at {heat:.0f} °C. Let the hand cool.")
    return f"Firmware can release; power is on; {heat:.0f} °C. {summary}"
