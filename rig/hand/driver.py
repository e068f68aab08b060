"""One tick after another: what the safety logic allows goes to the link, and faults are mended."""

from collections.abc import Callable
from contextlib import suppress

import numpy as np

from rig.hand.client import Status
from rig.hand.link import Link
from rig.hand.safety import Safety, State
from rig.hand.wire import Clock, LinkError, Port, Unplugged
from rig.helpers import UserError, config, poses

RETRY_S = 0.2


class Driver:
    def __init__(
        self,
        open_port: Callable[[], Port],
        clock: Clock,
        slew: float = config.DEFAULT_SLEW,
        torque_cap: int = config.TORQUE_CAP,
    ) -> None:
        self._open_port, self._clock = open_port, clock
        self._slew, self._torque_cap = slew, torque_cap
        self.link = Link(open_port(), clock)
        self._port_is_open = True
        self._retry_at = 0.0

    def connect(
        self, thumb_range: np.ndarray | None = None, cancelled: Callable[[], bool] = lambda: False
    ) -> None:
        """Wait for a hand that is safe to drive. A UserError says why there is none."""
        start, booting = self._clock(), False
        while True:
            try:
                self._handshake()
                break
            except LinkError as error:
                booting |= self.link.wire.boots > 0
                patience = config.HOMING_TIMEOUT_S if booting else config.NO_REPLY_S
                if cancelled() or self._clock() - start > patience:
                    raise UserError(
                        f"No reply from the hand ({error}). If it is still homing, wait and try "
                        "again. Otherwise check that this is the hand, and switch it off and on."
                    ) from error
        if thumb_range is None:
            thumb_range = poses.default_thumb_range(self.link.wire.side)
        self.safety = Safety(poses.safe_range(thumb_range), self._slew, self._clock())

    def tick(self) -> None:
        try:
            if self.safety.link_is_up:
                self._drive()
            elif self._clock() >= self._retry_at:
                self._handshake()
                self.link.release()
                self.link.poll()
                self.safety.link_is_up = True
        except (LinkError, UserError) as error:
            if self.safety.link_is_up:
                self.safety.link_is_up = False
                self.safety.latch(State.FAULT, str(error), self._clock())
                self.release()
            elif isinstance(error, UserError):
                self.safety.reason = str(error)
            self._retry_at = self._clock() + RETRY_S

    def release(self) -> None:
        """As surely as the link allows, whatever state it is in."""
        if self._port_is_open:
            with suppress(LinkError):
                self.link.wire.release_blindly()

    def close(self) -> None:
        try:
            if not self.safety.link_is_up:
                raise LinkError
            self.link.release()
            self.link.read_joints()  # the answer proves that the release was read as one
        except LinkError:
            self.release()
        self.close_port()

    def status(self) -> Status:
        telemetry, message = self.link.telemetry, self.safety.reason
        if not self.safety.link_is_up:
            message = f"{message.rstrip('.')}; reconnecting"
        elif self.safety.state is State.FAULT:
            message = f"{message.rstrip('.')}; it answers again now"
        elif not message and telemetry.temperatures.max() >= config.WARM_C:
            servo = config.JOINTS[telemetry.temperatures.argmax()]
            message = f"the {servo} servo is getting hot: open your hand and let it rest"
        elif not message and self.safety.gripping.any():
            message = f"gripping: {config.JOINTS[self.safety.gripping.argmax()]} has backed off"
        readings = (telemetry.joints, telemetry.currents, telemetry.temperatures)
        return Status(
            self.safety.state, message, *(values.round(1).tolist() for values in readings)
        )

    def _drive(self) -> None:
        if self.safety.state is State.RESTING:
            self.link.read_joints()  # springs may be moving it, and a ramp starts from here
        now = self._clock()
        joints = self.safety.step(now, self.link.telemetry)
        if self.safety.take_release(now):
            self.link.release()
        elif joints is not None:
            self.link.move(joints)
        self.link.poll()

    def _handshake(self) -> None:
        if not self._port_is_open:
            try:
                self.link = Link(self._open_port(), self._clock)
            except UserError as error:
                raise LinkError(str(error)) from error
            self._port_is_open = True
            self.release()
        try:
            self.link.handshake(self._torque_cap)
        except Unplugged:
            self.close_port()
            raise

    def close_port(self) -> None:
        if self._port_is_open:
            self._port_is_open = False
            with suppress(OSError):
                self.link.wire.close()
