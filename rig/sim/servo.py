"""One servo with its tendon and spring. Positions are fractions of the actuator's range.

The currents follow one owner's log of an empty hand. Faults are injected by setting attributes.
"""

import bisect
import math
import random
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from aero_open_sdk import aero_hand as sdk
from aero_open_sdk.aero_hand_constants import AeroHandConstants

from rig.helpers import config

FULL = 65535  # a position word at the closed end
MA_PER_UNIT = config.MA_PER_UNIT
SERVO_DEG_PER_S, RPM_PER_UNIT, TOP_SPEED = 667.0, 0.732, 32766
DEFAULT_TORQUE = 700
ROOM_C, CUT_OUT_C = 25.0, 80.0
# Fitted to the time that a stall takes to the cut-out: 20 s at torque 1000, about 2 min at 700.
HEAT_RISE_C, HEAT_POWER, COOLING_S = 900.0, 4, 320.0
CONTACT_MA = 40_000.0  # per unit of travel commanded beyond an obstacle
MOVING_MA = 100.0  # per range a second
NOISE_UNITS = 2  # while it holds a position. Nobody has recorded a released hand, so that has none
OPEN_STOP, FINGER_STOP = -0.05, 0.95
SPRUNG_OPEN = -0.01  # springs pull a released servo just past its open end

ABD, FLEX, TENDON = range(3)
# For each actuator: positions, and the current in mA that holds each.
HOLDING_MA = [
    ((0.0, 1.0), (150, 300)),
    ((0.0, 0.03, 0.1, 0.6, 0.83, 1.0), (300, 850, 900, 1500, 2170, 2400)),
    ((0.06, 0.75, 1.0), (230, 800, 1000)),
    *[((0.0, 0.05, 0.25, 0.55, 0.85, 1.0), (300, 500, 700, 850, 1150, 1500))] * 4,
]
FLEX_SLACK, FLEX_SLACK_MA = 0.05, 125.0  # it draws this little when it opens to below that position
_LOWEST_DEG = np.array(AeroHandConstants.actuation_lower_limits)
RANGES_DEG: list[float] = (AeroHandConstants.actuation_upper_limits - _LOWEST_DEG).tolist()
OPEN: list[float] = (-_LOWEST_DEG / RANGES_DEG).tolist()


def _interpolated(x: float, xs: Sequence[float], ys: Sequence[float]) -> float:
    """As np.interp, which takes several times as long over one number."""
    n = bisect.bisect(xs, x)
    if n in (0, len(xs)):
        return ys[0] if n == 0 else ys[-1]
    return ys[n - 1] + (ys[n] - ys[n - 1]) * (x - xs[n - 1]) / (xs[n] - xs[n - 1])


@dataclass
class Servo:
    number: int
    position: float = 0.0
    target: float = 0.0
    current_mode: bool = False
    # One register: the torque cap in position mode, the command in current mode (above 0 closes).
    torque: int = DEFAULT_TORQUE
    speed_cap: int = TOP_SPEED
    velocity: float = 0.0  # ranges per second
    current_ma: float = 0.0
    temperature_c: float = ROOM_C
    wall: float = math.inf  # from the firmware: where the thumb's flex can go no further
    load_ma: float = 0.0  # from the twin: what contact adds. Above 0 resists closing
    blocked_at: float = math.inf  # fault: an obstacle, or the start of a range where it stalls
    jammed: bool = False  # fault: stalls wherever it is told to go
    loose: bool = False  # fault: its cable carries no data, so it keeps to its last command
    _opened_last: bool = False
    _noise: random.Random = field(init=False)

    def __post_init__(self) -> None:
        self._noise = random.Random(self.number)

    def advance(self, dt: float, powered: bool) -> None:
        if not powered:
            self.torque = 0  # it starts again with its torque off
        available_ma = abs(self.torque) * MA_PER_UNIT * (self.temperature_c < CUT_OUT_C)
        goal = math.copysign(2, self.torque) if self.current_mode else self.target
        if not self.jammed:
            self._move(goal, available_ma, dt)
        if self.jammed or self.current_mode:
            self.current_ma = available_ma
        else:
            self.current_ma = min(self._demand_ma(goal), available_ma)
        rise = HEAT_RISE_C * (self.current_ma / MA_PER_UNIT / 1000) ** HEAT_POWER
        self.temperature_c += (ROOM_C + rise - self.temperature_c) * dt / COOLING_S

    def readings(self) -> dict[int, int]:
        """All but its position, which the firmware scales."""
        direction = -1 if self.number % 2 else 1  # the motors are not all mounted one way round
        rpm = self.velocity * RANGES_DEG[self.number] / 6
        return {
            sdk.GET_VEL: round(direction * rpm / RPM_PER_UNIT),
            sdk.GET_CURR: direction * round(self.measured_ma() / MA_PER_UNIT),
            sdk.GET_TEMP: round(self.temperature_c),
        }

    def measured_ma(self) -> float:
        holding = not self.current_mode and self.torque
        noise = self._noise.randint(-NOISE_UNITS, NOISE_UNITS) if holding else 0
        return (round(self.current_ma / MA_PER_UNIT) + noise) * MA_PER_UNIT

    @property
    def _stop(self) -> float:
        return min(self.blocked_at, self.wall, FINGER_STOP if self.number > TENDON else 1.0)

    def _move(self, goal: float, available_ma: float, dt: float) -> None:
        positions, currents = HOLDING_MA[self.number]
        if available_ma >= currents[0]:
            strength = _interpolated(available_ma, currents, positions)
            reach = max(min(goal, self._stop, strength), OPEN_STOP)
            if self.load_ma:  # it goes on only while it has current to spare, and else gives way
                spare = (available_ma - self._holding_ma() - abs(self.load_ma)) / CONTACT_MA
                towards = math.copysign(1, self.load_ma)
                reach = self.position + towards * min(towards * (reach - self.position), spare)
        else:  # springs open all but the abd joint, which stays where it is
            reach = self.position if self.number == ABD else OPEN[self.number] + SPRUNG_OPEN
        speed = min(SERVO_DEG_PER_S, self.speed_cap * RPM_PER_UNIT * 6) / RANGES_DEG[self.number]
        self.velocity = min(max((reach - self.position) / dt, -speed), speed)
        self.position += self.velocity * dt
        if abs(self.velocity) > 1e-9:
            self._opened_last = self.velocity < 0

    def _holding_ma(self) -> float:
        if self.number == FLEX and self._opened_last and self.position < FLEX_SLACK:
            return FLEX_SLACK_MA
        return _interpolated(self.position, *HOLDING_MA[self.number])

    def _demand_ma(self, goal: float) -> float:
        holding = self._holding_ma() + abs(self.load_ma)
        is_stopped = not OPEN_STOP + 1e-9 < self.position < self._stop - 1e-9
        pressing = max(goal - self._stop, OPEN_STOP - goal, 0.0) if is_stopped else 0.0
        return holding + MOVING_MA * abs(self.velocity) + CONTACT_MA * pressing
