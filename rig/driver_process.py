"""The driver's own process, which outlives any crash or hang of the program that started it.

The end of that program, however it comes, is a release. So is its being suspended.
"""

import ctypes
import queue
import signal
import sys
import threading
import time
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import psutil

from rig.child import STOP_SIGNALS, Inbox, Tell
from rig.hand import ports, profiles
from rig.hand.driver import Driver
from rig.hand.homing import HomingRecord
from rig.hand.protocol import Command, Greeting, NotHomed, Report, Settings
from rig.hand.safety import Safety
from rig.hand.wire import LinkError
from rig.helpers import UserError, config
from rig.latest import Latest
from rig.native import loading
from rig.sim.port import Emulator

if TYPE_CHECKING:
    from rig.sim.twin import Twin

REPORT_S = 0.02
WATCH_S = 0.05
SLEPT_S = 3.0  # a pause this long between two looks means that the computer was asleep
SUSPENDED = "suspended"  # in the inbox, beside the client's commands


class Parent:
    """Both pipes are served by threads, so that a stuck parent cannot block a tick."""

    def __init__(self, pid: int, commands: Inbox, tell: Tell) -> None:
        self.gone = False
        # Each item: when it came, its number, the command, and its joints.
        self.inbox: queue.SimpleQueue[tuple[float, int, str, Any]] = queue.SimpleQueue()
        self.reports: Latest[Report] = Latest()
        self._pid, self._commands, self._tell = pid, commands, tell
        for serve in self._listen, self._watch, self._report:
            threading.Thread(target=serve, daemon=True).start()

    def leave(self, *_: object) -> None:
        self.gone = True
        self.inbox.put((time.perf_counter(), 0, Command.QUIT, None))

    def _listen(self) -> None:
        try:
            for number, command, joints in self._commands:
                if command == Command.QUIT:
                    break
                self.inbox.put((time.perf_counter(), number, command, joints))
        finally:
            self.leave()

    def _watch(self) -> None:
        """The pipe shows neither Ctrl-Z, nor the death of a program whose fork still holds it."""
        with suppress(psutil.NoSuchProcess):
            process, looked_at = psutil.Process(self._pid), time.time()
            while (status := process.status()) != psutil.STATUS_ZOMBIE:
                pause_s, looked_at = time.time() - looked_at, time.time()
                if status == psutil.STATUS_STOPPED or pause_s > SLEPT_S:
                    self.inbox.put((time.perf_counter(), 0, SUSPENDED, None))
                time.sleep(WATCH_S)
        self.leave()

    def _report(self) -> None:
        while True:
            self._tell(report=self.reports.take())


def obey(safety: Safety, command: str, joints: list[float] | None, now: float) -> None:
    if command in (Command.FOLLOW, Command.SEND, Command.HOLD):
        safety.set_target(joints, now, hold=command == Command.HOLD)
    elif command == Command.RELEASE:
        safety.rest()
    elif command == Command.STOP:
        safety.stop(now)
    elif command == SUSPENDED:
        safety.stop(now, "torque is off, because the program was suspended")
    elif command == Command.REARM:
        safety.rearm()
    elif command == Command.TOGGLE:
        safety.toggle(now)


def report_of(driver: Driver, twin: "Twin | None", handled: int) -> Report:
    status, safety = replace(driver.status(), twin=twin.scene if twin else None), driver.safety
    return Report(status, handled, safety.arrived, safety.would_rearm(time.perf_counter()))


def drive(driver: Driver, twin: "Twin | None", parent: Parent) -> None:
    """Tick on our own clock, and at once when a command arrives."""
    tick_at = report_at = 0.0
    handled = 0
    while True:
        with suppress(queue.Empty):
            item = parent.inbox.get(timeout=max(tick_at - time.perf_counter(), 0))
            while True:
                at, number, command, joints = item
                obey(driver.safety, command, joints, at)
                if twin and command == Command.RESET_OBJECT:
                    twin.bring_back()
                handled = max(handled, number)
                if command != Command.FOLLOW:  # the client is waiting for the result
                    report_at = 0.0
                item = parent.inbox.get_nowait()
        if parent.gone:
            return
        now = time.perf_counter()
        tick_at = now + 1 / config.DRIVER_HZ
        driver.tick()
        if now >= report_at:
            report_at = now + REPORT_S - 0.5 / config.DRIVER_HZ
            parent.reports.put(report_of(driver, twin, handled))


def serve(settings: Settings, parent: Parent, tell: Tell) -> None:
    with ExitStack() as cleanup:
        twin = None
        if settings.sim:
            with loading("MuJoCo"):  # which a real hand does not need
                from rig.sim.twin import Twin

            twin = Twin(settings.object, slack=settings.slack)
            emulator = cleanup.enter_context(Emulator())
            emulator.firmware.twin = twin
            unit, key = ports.Unit(emulator.port, None), "emulator"
        else:
            unit = ports.find_unit(settings.port)
            key = unit.key
        thumb_range = profiles.thumb_range_of(key)
        record = HomingRecord(None if twin else unit)
        driver = Driver(
            partial(ports.open_port, unit), time.perf_counter, record, settings.torque_caps
        )
        cleanup.callback(driver.close_port)
        driver.connect(settings.home, lambda: parent.gone, settings.look_only)
        ranges = "the default safe range" if thumb_range is None else "its own safe range"
        if settings.thumb_range:
            thumb_range = np.array(settings.thumb_range)
        driver.start(settings.slew, thumb_range)
        name = "the simulated hand" if settings.sim else f"the hand on {unit.port}"
        readings_change = settings.look_only and driver.readings_change()
        greeting = Greeting(key, f"{name}, with {ranges}", driver.side, readings_change)
        if not settings.look_only:
            cleanup.callback(driver.close)
        tell(greeting=greeting, report=report_of(driver, twin, 0))
        if not settings.look_only:
            drive(driver, twin, parent)


def main(inbox: Inbox, tell: Tell) -> None:
    if sys.platform == "win32":
        ctypes.windll.winmm.timeBeginPeriod(1)  # ms; or no wait would be shorter than 15.6
    settings, pid = next(inbox)
    parent = Parent(pid, inbox, tell)
    for number in STOP_SIGNALS:
        signal.signal(number, parent.leave)
    try:
        serve(settings, parent, tell)
    except UserError as error:
        tell(error=str(error), not_homed=isinstance(error, NotHomed))
    except LinkError as error:
        tell(error=f"The link to the hand failed ({error}). Check its cable.", not_homed=False)
