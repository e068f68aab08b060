"""The hand, through the vendor's SDK: handshake, telemetry, positions and release."""

from dataclasses import dataclass, field
from unittest import mock

import numpy as np
from aero_open_sdk import aero_hand as sdk

from rig.hand.wire import Clock, LinkError, Port, Wire
from rig.helpers import UserError, config

REALIGN_WAITS_S = (0.005, 0.05)  # in turn: quick for a prompt board, patient for a slow one
NO_POWER = "The servos have no power (they report 0 °C). Switch on the hand's 6 V supply."
OLD_FIRMWARE = (
    "This hand's firmware ignores torque commands, so it could never be released. Flash v0.2.0 or "
    "later (run aero-open-gui, then Upload Firmware), and try again."
)


@dataclass
class Telemetry:
    joints: np.ndarray = field(default_factory=lambda: np.zeros(7))  # degrees
    currents: np.ndarray = field(default_factory=lambda: np.zeros(7))  # mA, magnitudes
    temperatures: np.ndarray = field(default_factory=lambda: np.zeros(7))  # °C


class Link:
    """Every method raises LinkError when the hand's state is in doubt."""

    def __init__(self, port: Port, clock: Clock) -> None:
        self.wire = Wire(port, clock)
        self.telemetry = Telemetry()
        # The SDK takes no open port, and would open its own without a lock.
        with mock.patch.object(sdk, "Serial"):
            self._hand = sdk.AeroHand(port="ours")
        self._hand.ser = self.wire
        self._clock = clock
        self._actuations = np.zeros(7)
        self._polls = self._realignments = 0
        self._unchanged: dict[int, tuple[tuple[float, float], float, int]] = {}

    def handshake(self, torque_cap: int) -> None:
        """One attempt to align, check and cap the hand. A UserError names what is wrong with it."""
        self.wire.end_partial_frame()
        try:
            self._read_all()
        except LinkError:
            self.wire.realign(REALIGN_WAITS_S[self._realignments % len(REALIGN_WAITS_S)])
            self._realignments += 1
            self._read_all()
        for actuator in range(7):
            try:
                echo = self._hand.set_torque(actuator, torque_cap)
            except LinkError:
                self._read_all()  # it still answers other requests, so the link is not at fault
                if actuator == 0:
                    raise UserError(OLD_FIRMWARE) from None
                raise
            if list(echo.values()) != [actuator, torque_cap]:
                raise LinkError("the hand did not accept the torque cap")
        self._check_power()

    def home(self) -> None:
        self._hand.send_homing(config.HOMING_TIMEOUT_S)

    def move(self, joints: np.ndarray) -> None:
        self._hand.set_joint_positions(joints.tolist())

    def release(self) -> None:
        self.wire.positions_sent = ()
        self._hand.ctrl_torque([0] * 7)

    def poll(self) -> None:
        """Currents every time, as they guard the tendons; position and temperature in turn."""
        self._polls += 1
        self._read_currents()
        if self._polls % 2:
            self.read_joints()
            self._check_readings_change()
        else:
            self._read_temperatures()
            self._check_power()

    def read_joints(self) -> None:
        self._actuations = np.array(self._hand.get_actuations())
        # The SDK's model is linear, so it takes degrees as well as radians.
        joints = self._hand.actuations_to_joints_model.hand_joints(self._actuations.tolist())
        self.telemetry.joints = np.clip(joints, 0, config.JOINT_LIMITS_DEG)

    def _read_currents(self) -> None:
        self.telemetry.currents = np.abs(self._hand.get_actuator_currents())

    def _read_temperatures(self) -> None:
        self.telemetry.temperatures = np.array(self._hand.get_actuator_temperatures())

    def _read_all(self) -> None:
        self.wire.positions_sent = ()
        self.read_joints()
        self._read_currents()
        self._read_temperatures()

    def _check_power(self) -> None:
        cold = self.telemetry.temperatures == 0
        if cold.all():
            raise UserError(NO_POWER)
        if cold.any():
            raise UserError(
                f"The {config.JOINTS[cold.argmax()]} servo does not answer. Check its cable."
            )

    def _check_readings_change(self) -> None:
        """The firmware repeats a silent servo's last readings, which would blind the guards."""
        if not self.wire.positions_sent:
            self._unchanged.clear()
        now = self._clock()
        for servo, word in enumerate(self.wire.positions_sent):
            reading = (self._actuations[servo], self.telemetry.currents[servo])
            # A stalled servo's readings stand still too, and the current guard has that in hand.
            if (
                self._unchanged.get(servo, [None])[0] != reading
                or reading[1] > config.PROBE_STOP_MA
            ):
                self._unchanged[servo] = (reading, now, word)
            _, since, word_then = self._unchanged[servo]
            if abs(word - word_then) <= config.FROZEN_SERVO_TRAVEL * 0xFFFF:
                self._unchanged[servo] = (reading, now, word_then)
            elif now - since > config.FROZEN_SERVO_S:
                raise LinkError(f"the {config.JOINTS[servo]} servo's readings have frozen")
