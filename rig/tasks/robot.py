"""The table's twin behind a real hand's slew and guards, on a simulated clock."""

import numpy as np
from aero_open_sdk.joints_to_actuations import JointsToActuationsModel

from rig.hand.link import ACTUATION_RANGE
from rig.hand.safety import Safety
from rig.hand.state import LATCHED, Status, Telemetry
from rig.helpers import config, poses
from rig.sim import table
from rig.sim.servo import OPEN, Servo
from rig.sim.table_twin import TableTwin

FPS = 30  # the guards and the servos act once in each frame, for speed. A real hand's are quicker
WRIST_STEP = np.array([0.6] * 3 + [180] * 3) / FPS  # the most, in metres and degrees
SETTLE_S = 0.2
# The SDK's model is linear. These columns are how far a degree of each joint moves the actuators.
_SIXTEEN = np.eye(config.N_JOINTS).repeat([1, 1, 2, 3, 3, 3, 3], axis=1)
_ACTUATIONS = np.array([JointsToActuationsModel().hand_actuations(j) for j in _SIXTEEN.tolist()])
TO_POSITIONS = (_ACTUATIONS / np.ptp(ACTUATION_RANGE, axis=0)).T
TO_JOINTS = np.linalg.inv(TO_POSITIONS)


class TableRobot:
    def __init__(self, twin: TableTwin, position: np.ndarray, slew: float) -> None:
        self.twin, self.now, self.wrist_sent = twin, 0.0, table.HOME
        self._servos = [Servo(number, start, start, torque=0) for number, start in enumerate(OPEN)]
        self._sent = np.full(config.N_JOINTS, np.nan)
        self.telemetry = Telemetry()
        twin.reset(table.HOME, position)
        twin.wind(np.array(OPEN), SETTLE_S)
        self.safety = Safety(poses.DEFAULT_SAFE_RANGE, slew, self.now, self.telemetry)
        self.safety.longest_step_s = 1 / FPS

    def step(self, wrist: np.ndarray, joints: np.ndarray) -> None:
        """One frame. NaN is no command: the wrist stays, and the fingers freeze, then relax."""
        self.safety.set_target(joints, self.now)
        self.now += 1 / FPS
        self._command(self.safety.step(self.now, self.telemetry))
        if np.isfinite(wrist).all() and self.safety.state not in LATCHED:
            step = (wrist.clip(*table.REACH) - self.wrist_sent).clip(-WRIST_STEP, WRIST_STEP)
            self.wrist_sent = self.wrist_sent + step
            self.twin.steer(self.wrist_sent)
        self._advance()

    def status(self) -> Status:
        now = self.telemetry
        readings = now.joints, now.currents, now.temperatures
        return Status(self.safety.state, self.safety.message(now), self._sent, *readings)

    def _command(self, joints: np.ndarray | None) -> None:
        if self.safety.take_release():
            for servo in self._servos:
                servo.torque = 0
        if joints is not None:
            self._sent = joints
            targets = (TO_POSITIONS @ joints + OPEN).tolist()
            for servo, target in zip(self._servos, targets, strict=True):
                servo.target, servo.torque = target, config.TORQUE_CAP

    def _advance(self) -> None:
        servos = self._servos
        for servo in servos:
            servo.advance(1 / FPS, powered=True)
        positions = np.array([servo.position for servo in servos])
        self.twin.wind(positions, 1 / FPS)
        self.twin.load(servos)
        currents, temperatures = np.array([(s.measured_ma(), s.temperature_c) for s in servos]).T
        joints = (TO_JOINTS @ (positions - OPEN)).clip(0, config.JOINT_LIMITS_DEG)
        self.telemetry = Telemetry(joints, currents, temperatures.round())
