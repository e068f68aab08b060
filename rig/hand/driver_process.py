"""The driver's own process, which outlives any crash or hang of the program that started it.

Its one argument is a JSON `robot.Settings`. It reads JSON lines (seven angles, null for a lost
hand, or "space") and writes JSON lines. The end of its input, however that comes, is a release.
"""

import json
import queue
import signal
import sys
import threading
import time
from contextlib import ExitStack, suppress
from dataclasses import asdict
from typing import Any

import numpy as np

from rig.hand import ports, profiles
from rig.hand.client import SPACE, STOP_SIGNALS, Settings
from rig.hand.driver import Driver
from rig.hand.wire import LinkError
from rig.helpers import UserError, config
from rig.latest import Latest
from rig.sim.port import Emulator

REPORT_S = 0.04


class Parent:
    """Both pipes are served by threads, so that a stuck parent cannot block a tick."""

    def __init__(self) -> None:
        self.gone = False
        self.inbox: queue.SimpleQueue[tuple[float, Any]] = queue.SimpleQueue()
        self.statuses: Latest[dict[str, Any]] = Latest()
        self._pipe = open(sys.stdout.fileno(), "wb", buffering=0, closefd=False)  # noqa: SIM115
        for serve in self._listen, self._report:
            threading.Thread(target=serve, daemon=True).start()

    def tell(self, **message: Any) -> None:
        with suppress(OSError):
            self._pipe.write(json.dumps(message).encode() + b"\n")

    def leave(self, *_: object) -> None:
        self.gone = True
        self.inbox.put((time.perf_counter(), None))

    def _listen(self) -> None:
        try:
            with open(sys.stdin.fileno(), "rb", closefd=False) as pipe, suppress(ValueError):
                for line in pipe:
                    self.inbox.put((time.perf_counter(), json.loads(line)))
        finally:
            self.leave()

    def _report(self) -> None:
        while True:
            self.tell(status=self.statuses.take())


def drive(driver: Driver, parent: Parent) -> None:
    """Tick on our own clock, and at once when a target arrives."""
    tick_at = report_at = 0.0
    while True:
        with suppress(queue.Empty):
            at, message = parent.inbox.get(timeout=max(tick_at - time.perf_counter(), 0))
            while True:
                if message == SPACE:
                    driver.safety.press_space(at)
                else:
                    driver.safety.set_target(message, at)
                at, message = parent.inbox.get_nowait()
        if parent.gone:
            return
        tick_at = time.perf_counter() + 1 / config.DRIVER_HZ
        driver.tick()
        if tick_at >= report_at:
            report_at = tick_at + REPORT_S
            parent.statuses.put(asdict(driver.status()))


def serve(settings: Settings, parent: Parent) -> None:
    known = profiles.load_profiles()
    with ExitStack() as cleanup:
        if settings.sim:
            unit, key = ports.Unit(cleanup.enter_context(Emulator()).port, None), "emulator"
        else:
            unit = ports.find_unit(settings.port)
            key = unit.key
        profile = profiles.find_profile(known, key)
        thumb_range = np.array(settings.thumb_range) if settings.thumb_range else profile
        driver = Driver(
            lambda: ports.open_port(unit), time.perf_counter, settings.slew, settings.torque_cap
        )
        driver.connect(thumb_range, lambda: parent.gone)
        cleanup.callback(driver.close_port if settings.look_only else driver.close)
        if settings.home and not parent.gone:
            try:
                driver.link.home()
            except LinkError as error:
                raise UserError(f"Homing did not finish ({error}). Switch off and on.") from error
        ranges = "the default safe range" if profile is None else "its own safe range"
        name = "the emulated hand" if settings.sim else f"the hand on {unit.port}"
        parent.tell(key=key, description=f"{name}, with {ranges}", status=asdict(driver.status()))
        if not settings.look_only:
            drive(driver, parent)


def main() -> None:
    parent = Parent()
    for number in STOP_SIGNALS:
        signal.signal(number, parent.leave)
    try:
        serve(Settings(**json.loads(sys.argv[1])), parent)
    except UserError as error:
        parent.tell(error=str(error))


if __name__ == "__main__":
    main()
