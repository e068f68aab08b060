"""The hand, through the vendor's SDK: handshake, telemetry, positions and release."""

from collections.abc import Sequence

import numpy as np
import serial
from aero_open_sdk import aero_hand as sdk
from aero_open_sdk.aero_hand_constants import AeroHandConstants

from rig.hand.ports import Port
from rig.hand.state import Telemetry
from rig.hand.wire import Clock, LinkError, Reset, Wire, waiting
from rig.helpers import UserError, config

FIRST_READINGS_S = 0.2  # a board that has just booted answers before it has read the servos
TEMPERATURE_EVERY = 4  # polls
FLASH = "Flash v0.2.0 or later (run aero-open-gui, then Upload Firmware)"
CANNOT_RELEASE = (
    f"This hand's firmware ignores torque commands, so it could never be released. {FLASH}, and "
    "try again."
)
ACTUATION_RANGE = np.array(
    [AeroHandConstants.actuation_lower_limits, AeroHandConstants.actuation_upper_limits]
)

# The SDK takes no open port, and would open its own with no lock. This lets it open a dummy.
sdk.Serial = serial.serial_for_url


class NoPower(UserError):
    def __init__(self) -> None:
        super().__init__(
            "The servos have not answered since USB was plugged in, so the hand has not been "
            "homed. Switch on their 6 V supply, and check their cables. Then home it: run "
            "hand_mirror.py --home."
        )


class Link:
    """Every method raises LinkError when the hand's state is in doubt."""

    def __init__(self, port: Port, clock: Clock) -> None:
        self.wire = Wire(port, clock)
        self.telemetry = Telemetry()
        self._hand = sdk.AeroHand("loop://")
        self._hand.ser = self.wire
        self._clock = clock
        self._polls = 0

    def handshake(self, torque_caps: Sequence[int], quiet_s: float) -> None:
        """One attempt to align, check and cap the hand. A UserError names what is wrong with it."""
        self.wire.align(quiet_s)
        self.read_all()
        self.cap_torque(torque_caps)
        patience = waiting(self._clock, FIRST_READINGS_S)
        while not self.telemetry.temperatures.any():
            if not next(patience, False):
                raise NoPower
            self.wire.wait(1 / config.DRIVER_HZ)
            self.read_all()

    def cap_torque(self, caps: Sequence[int]) -> None:
        for actuator, cap in enumerate(caps):
            try:
                echo = self._hand.set_torque(actuator, cap)
            except Reset:
                raise
            except LinkError:
                self.read_all()  # it still answers other requests, so the link is not at fault
                if actuator == 0:
                    raise UserError(CANNOT_RELEASE) from None
                raise
            if list(echo.values()) != [actuator, cap]:
                raise LinkError("the hand did not accept the torque cap")

    def position_words(self) -> list[int]:
        """The newest reading of positions, as the firmware sent it."""
        lowest, highest = ACTUATION_RANGE
        return (
            np.rint((self._actuations - lowest) / (highest - lowest) * 65535).astype(int).tolist()
        )

    def home(self) -> None:
        self._hand.send_homing(config.HOMING_TIMEOUT_S)

    def move(self, joints: np.ndarray) -> None:
        self._hand.set_joint_positions(joints.tolist())

    def release(self) -> None:
        self._hand.ctrl_torque([0] * config.N_JOINTS)

    def poll(self) -> None:
        """Currents and positions every time, as the guards need them; temperatures less often."""
        self._polls += 1
        self._read_currents()
        self.read_joints()
        if self._polls % TEMPERATURE_EVERY == 0:
            self._read_temperatures()
            if not self.telemetry.temperatures.any():
                raise LinkError("the hand's readings have gone to zero")

    def read_all(self) -> None:
        self._read_temperatures()  # first: once these are not zero, neither is what follows
        self._read_currents()
        self.read_joints()

    def read_joints(self) -> None:
        # The SDK's model is linear, so it takes degrees as well as radians.
        self._actuations = self._hand.get_actuations()
        joints = self._hand.actuations_to_joints_model.hand_joints(self._actuations)
        self.telemetry.joints = np.clip(joints, 0, config.JOINT_LIMITS_DEG)

    def _read_currents(self) -> None:
        self.telemetry.currents = np.abs(self._hand.get_actuator_currents())

    def _read_temperatures(self) -> None:
        self.telemetry.temperatures = np.array(self._hand.get_actuator_temperatures())
