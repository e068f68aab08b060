"""One tick after another: what the safety logic allows goes to the link, and faults are mended."""

from collections.abc import Callable, Sequence
from contextlib import suppress

import numpy as np

from rig.hand import homing
from rig.hand.link import Link, NoPower
from rig.hand.ports import Port
from rig.hand.protocol import TORQUE_CAPS, NotHomed
from rig.hand.safety import Safety
from rig.hand.state import ARMED, State, Status
from rig.hand.wire import Clock, LinkError, Reset, Unplugged
from rig.helpers import UserError, config, poses

RETRY_S = 0.2
QUIET_S = (0.02, 0.3)  # before a first handshake, and before a later one: the board may be slow
SETTLE_S = (0.1, 1.5)  # the least and the most that we stay to see a released hand come to rest
# The servos' mean current: with no command since they were switched on, and released (33 mA).
LIMP_MA, RELEASED_MA, SAMPLES = 10.0, 23.0, 5


class Driver:
    def __init__(
        self,
        open_port: Callable[[], Port],
        clock: Clock,
        record: homing.HomingRecord,
        torque_caps: Sequence[int] = TORQUE_CAPS,
    ) -> None:
        self._open_port, self._clock = open_port, clock
        self._record, self._torque_caps = record, torque_caps
        self._thumb_scale = homing.ThumbScale()
        self._first_arming: homing.FirstArming | None = homing.FirstArming()
        self._homing_since: float | None = None  # while the board homes as it boots
        self.link = Link(open_port(), clock)
        self.side: str | None = None  # only the boot text tells
        self._port_is_open = True
        self._has_booted = self._has_failed = False
        self._retry_at = self._sent_at = 0.0
        self._sent = np.full(config.N_JOINTS, np.nan)

    def connect(
        self,
        home: bool = False,
        cancelled: Callable[[], bool] = lambda: False,
        look_only: bool = False,
    ) -> None:
        """Wait for a hand that is safe to drive. A UserError says why there is none."""
        start = self._clock()
        while True:
            try:
                self._handshake()
                break
            except LinkError as error:
                self._note(error)
                patience = config.HOMING_TIMEOUT_S if self._has_booted else config.NO_REPLY_S
                is_late = self._clock() - start > patience
                if is_late:  # only a homing that fails takes so long
                    self._record.needed = homing.NO_POWER
                if is_late or cancelled():
                    raise UserError(
                        f"No reply from the hand ({error}). It may still be homing, which takes "
                        "40 s and fails if 6 V is off. Check that this is the hand, unplug USB, "
                        "switch 6 V on, and plug USB in again."
                    ) from error
        if self._record.was_replugged and self.link.telemetry.shows_torque():
            self._record.needed = ""  # plugging in has homed it, which leaves it holding a pose
        is_old = self._has_booted and self._record.needed == homing.OLD_FIRMWARE
        if home and not (cancelled() or is_old):
            self._home()
        elif not (look_only or self._record.needed) and self._was_switched_on_late():
            self._record.needed = homing.NO_POWER
        self._refuse_unless_homed()

    def start(self, slew: float, thumb_range: np.ndarray | None) -> None:
        """After `connect`, and before the first tick."""
        if thumb_range is None:
            thumb_range = poses.default_thumb_range(self.side)
        limits = poses.safe_range(thumb_range)
        self.safety = Safety(limits, slew, self._clock(), self.link.telemetry)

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
            self._see_it_to_rest()
        except (LinkError, UserError):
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
        self._check_homing()

    def _check_homing(self) -> None:
        dt, self._sent_at = min(self._clock() - self._sent_at, config.MAX_STEP_S), self._clock()
        problem = homing.RESET if self._thumb_scale.is_wrong(self.link.position_words()) else ""
        if self._first_arming and self.safety.state in ARMED:
            problem = problem or self._first_arming.problem(self._sent, self.link.telemetry, dt)
            if self.link.telemetry.currents.max() > homing.STRAINED_MA:
                self.safety.keep_waiting()  # it may go further with full torque
            if self._first_arming.is_over:
                self._first_arming = None
                self.link.cap_torque(self._caps())
        if problem:
            self._record.needed, self._thumb_scale = problem, homing.ThumbScale()
            self._refuse_unless_homed()

    def _caps(self) -> list[int]:
        most = config.GENTLE_TORQUE if self._first_arming else max(self._torque_caps)
        return [min(cap, most) for cap in self._torque_caps]

    def _refuse_unless_homed(self) -> None:
        if self._record.needed == homing.OLD_FIRMWARE:
            raise UserError(homing.OLD_FIRMWARE)
        if self._record.needed:
            raise NotHomed(f"{self._record.needed} {NotHomed.REMEDY}")

    def _home(self) -> None:
        start = self._clock()
        try:
            self.link.home()
            if self._clock() - start > config.FAILED_HOMING_S:
                raise LinkError("a servo never reached its stop")
            self.link.read_all()
        except LinkError as error:
            self._record.needed = homing.NO_POWER
            raise UserError(
                f"Homing did not finish ({error}). With 6 V on, plug USB in again."
            ) from error
        self._record.needed = ""

    def _was_switched_on_late(self) -> bool:
        """Homing leaves the servos holding a pose, so limp ones missed it. Released ones might read
        as limp too, so it counts only if a release makes a difference."""

        def mean_ma() -> float:
            readings = []
            for _ in range(SAMPLES):
                self.link.wire.wait(1 / config.DRIVER_HZ)
                self.link.read_all()
                readings.append(self.link.telemetry.currents)
            return float(np.mean(readings))

        if self.link.telemetry.currents.mean() > LIMP_MA or mean_ma() > LIMP_MA:
            return False
        self.link.release()
        return mean_ma() > RELEASED_MA

    def _see_it_to_rest(self) -> None:
        """See Safety.take_release. Once it is at rest, it stays so without us."""
        self.safety.rest()
        soonest, latest = (self._clock() + seconds for seconds in SETTLE_S)
        while self._clock() < (latest if self.safety.is_stirring else soonest):
            self.link.wire.wait(1 / config.DRIVER_HZ)
            self._drive()

    def _reconnect(self) -> None:
        self._handshake()
        self.link.release()
        self.link.poll()
        self._refuse_unless_homed()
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
            self.link.handshake(self._caps(), QUIET_S[self._has_failed])
        except NoPower:
            self._record.needed = homing.NO_POWER
            raise
        since, self._homing_since = self._homing_since, None
        if since is not None and self._clock() - since > config.FAILED_HOMING_S:
            self._record.needed = homing.NO_POWER

    def _note(self, error: Exception) -> None:
        """Keep what a failure tells about the hand."""
        self._has_failed = True
        if isinstance(error, Unplugged):
            self._homing_since = None
            self.close_port()
        elif isinstance(error, Reset):
            self._has_booted, self.side = True, error.side or self.side
            if error.is_old_firmware:
                self._record.needed, self._homing_since = homing.OLD_FIRMWARE, None
            elif error.homes:
                self._record.needed, self._homing_since = "", self._clock()
            elif error.skips_homing:
                self._record.needed = homing.RESET

    def _release_blindly(self) -> None:
        if self._port_is_open:
            with suppress(LinkError):
                self.link.wire.release_blindly()
