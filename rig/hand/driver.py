"""One tick after another: what the safety logic allows goes to the link, and faults are mended."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Protocol

import numpy as np

from rig.hand.link import Link, NoPower
from rig.hand.ports import Port
from rig.hand.profiles import Profile
from rig.hand.protocol import TORQUE_CAPS, NotHomed
from rig.hand.safety import Safety
from rig.hand.state import State, Status
from rig.hand.wire import Clock, LinkError, Reset, Unplugged
from rig.helpers import UserError, config, poses

RETRY_S = 0.2
QUIET_S = (0.02, 0.3)  # before a first handshake, and before a later one: the board may be slow
NOT_HOMED = (
    "This hand started with no 6 V, so it has not been homed. Clear the space around it, and run "
    "hand_mirror.py --home."
)


class Homing(Protocol):
    needed: bool


class Driver:
    def __init__(
        self,
        open_port: Callable[[], Port],
        clock: Clock,
        homing: Homing,
        torque_caps: Sequence[int] = TORQUE_CAPS,
    ) -> None:
        self._open_port, self._clock = open_port, clock
        self._homing, self._torque_caps = homing, torque_caps
        self.link = Link(open_port(), clock)
        self.side: str | None = None  # only the boot text tells
        self._port_is_open = True
        self._has_booted = self._has_failed = False
        self._retry_at = 0.0
        self._sent = np.full(config.N_JOINTS, np.nan)

    def connect(self, home: bool = False, cancelled: Callable[[], bool] = lambda: False) -> None:
        """Wait for a hand that is safe to drive. A UserError says why there is none."""
        start = self._clock()
        while True:
            try:
                self._handshake()
                break
            except LinkError as error:
                self._note(error)
                patience = config.HOMING_TIMEOUT_S if self._has_booted else config.NO_REPLY_S
                if cancelled() or self._clock() - start > patience:
                    raise UserError(
                        f"No reply from the hand ({error}). It may still be homing, which takes "
                        "40 s and fails if 6 V is off. Check that this is the hand, unplug USB, "
                        "switch 6 V on, and plug USB in again."
                    ) from error
        if home and not cancelled():
            try:
                self.link.home()
                self.link.read_all()
            except LinkError as error:
                raise UserError(
                    f"Homing did not finish ({error}). With 6 V on, plug USB in again."
                ) from error
            self._homing.needed = False
        if self._homing.needed:
            raise NotHomed(NOT_HOMED)

    def start(self, slew: float, profile: Profile) -> None:
        """After `connect`, and before the first tick."""
        thumb_range, slack = profile
        if thumb_range is None:
            thumb_range = poses.default_thumb_range(self.side)
        limits = poses.safe_range(thumb_range)
        self.safety = Safety(limits, slack, slew, self._clock(), self.link.telemetry)

    def readings_change(self) -> bool:
        """Watch for a moment, sending nothing that moves the hand."""
        before, deadline = self.link.telemetry.fingerprint(), self._clock() + 2 * config.FROZEN_S
        while self._clock() < deadline and self.link.telemetry.fingerprint() == before:
            self.link.wire.wait(1 / config.DRIVER_HZ)
            self.link.read_all()
        return self.link.telemetry.fingerprint() != before

    def tick(self) -> None:
        try:
            if self.safety.link_is_up:
                self._drive()
            elif self._clock() >= self._retry_at:
                self._reconnect()
        except (LinkError, UserError) as error:
            self._note(error)
            if self.safety.link_is_up:
                self.safety.link_is_up = False
                self.safety.latch(State.FAULT, str(error), self._clock())
                self._release_blindly()
            elif isinstance(error, UserError):
                self.safety.reason = str(error)
            self._retry_at = self._clock() + RETRY_S

    def close(self) -> None:
        try:
            if not self.safety.link_is_up:
                raise LinkError
            self.link.release()
            self.link.read_joints()  # the answer proves that the release was read as one
        except LinkError:
            self._release_blindly()
        self.close_port()

    def close_port(self) -> None:
        if self._port_is_open:
            self._port_is_open = False
            with suppress(OSError):
                self.link.wire.close()

    def status(self) -> Status:
        telemetry = self.link.telemetry
        readings = (telemetry.joints, telemetry.currents, telemetry.temperatures)
        return Status(self.safety.state, self.safety.message(telemetry), self._sent, *readings)

    def _drive(self) -> None:
        if self.safety.state is State.RESTING:
            self.link.read_joints()  # springs may be moving it, and a ramp starts from here
        joints = self.safety.step(self._clock(), self.link.telemetry)
        if self.safety.take_release():
            self.link.release()
            if joints is not None:
                self.link.read_joints()  # a position must follow an answered request
        if joints is not None:
            self.link.move(joints)
            self._sent = joints
        self.link.poll()

    def _reconnect(self) -> None:
        self._handshake()
        self.link.release()
        self.link.poll()
        if self._homing.needed:
            raise NotHomed(NOT_HOMED)
        self.safety.link_is_up = True

    def _handshake(self) -> None:
        if not self._port_is_open:
            try:
                self.link = Link(self._open_port(), self._clock)
            except UserError as error:
                raise LinkError(str(error)) from error
            self._port_is_open = True
            self._release_blindly()
        try:
            self.link.handshake(self._torque_caps, QUIET_S[self._has_failed])
        except NoPower:
            self._homing.needed = True
            raise

    def _note(self, error: Exception) -> None:
        """Keep what a failure tells about the hand."""
        self._has_failed = True
        if isinstance(error, Unplugged):
            self.close_port()
        elif isinstance(error, Reset):
            self._has_booted, self.side = True, error.side or self.side
            if error.homes:
                self._homing.needed = False

    def _release_blindly(self) -> None:
        if self._port_is_open:
            with suppress(LinkError):
                self.link.wire.release_blindly()
