"""A model of the hand's firmware and servos: bytes in, bytes out, on whatever clock it is given.

It follows the vendor's firmware v0.2.0 and owners' current logs, and has not met a real hand.
Positions are fractions of each actuator's range. Faults are injected by setting attributes.
"""

import math
import struct
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

from aero_open_sdk import aero_hand as sdk
from aero_open_sdk.aero_hand_constants import AeroHandConstants

FRAME = struct.Struct("<2B7H")
FULL = 65535
QUEUE_BYTES = 256
TICK_S = 0.01  # of the telemetry cache, and of our physics
MA_PER_UNIT = 6.5
SERVO_DEG_PER_S, RPM_PER_UNIT, TOP_SPEED = 667.0, 0.732, 32766
TORQUE_FLOOR, TORQUE_OUT_OF_RANGE, TORQUE_DEFAULT, TORQUE_HOT = 5, 200, 700, 500
ROOM_C, HEAT_CAP_C, CUT_OUT_C = 25.0, 70.0, 80.0
# Fitted to the time that a stall takes to the cut-out: 20 s at torque 1000, about 2 min at 700.
HEAT_RISE_C, HEAT_POWER, COOLING_S = 900.0, 4, 320.0
CONTACT_MA = 40_000.0  # per unit of travel commanded beyond an obstacle
HARD_STOP = 0.95  # of a finger's travel
# The current that holds each actuator against its spring: (at 0, more per unit of travel).
SPRING_MA = [(100.0, 200.0), (250.0, 1600.0), (150.0, 1500.0), *[(150.0, 1700.0)] * 4]
RANGES_DEG = [
    high - low
    for low, high in zip(
        AeroHandConstants.actuation_lower_limits,
        AeroHandConstants.actuation_upper_limits,
        strict=True,
    )
]
OPEN = [0.0, 0.0, -AeroHandConstants.actuation_lower_limits[2] / RANGES_DEG[2], 0.0, 0.0, 0.0, 0.0]


@dataclass
class Servo:
    number: int
    position: float = 0.0
    target: float = 0.0
    pull: int | None = None  # the torque in torque mode, else None
    torque_cap: int = TORQUE_DEFAULT
    speed_cap: int = TOP_SPEED
    velocity: float = 0.0  # ranges per second
    current_ma: float = 0.0
    temperature_c: float = ROOM_C
    blocked_at: float = math.inf  # fault: an obstacle, or the start of a range where it stalls
    jammed: bool = False  # fault: stalls wherever it is told to go
    silent: bool = False  # fault: it moves, but its readings freeze

    def advance(self, dt: float, powered: bool) -> None:
        base, slope = SPRING_MA[self.number]
        if not powered or self.temperature_c >= CUT_OUT_C:
            goal, available = OPEN[self.number], 0.0
        elif self.pull is None:
            goal, available = self.target, self.torque_cap * MA_PER_UNIT
        else:
            pull = self.pull if 0 <= self.position <= 1 else TORQUE_OUT_OF_RANGE
            goal, available = 2.0, pull * MA_PER_UNIT
        stop = min(self.blocked_at, HARD_STOP if self.number >= 3 else 1.0)
        strength = max((available - base) / slope, OPEN[self.number])
        reach = self.position if self.jammed else min(goal, stop, strength)
        speed = min(SERVO_DEG_PER_S, self.speed_cap * RPM_PER_UNIT * 6) / RANGES_DEG[self.number]
        self.velocity = min(max((reach - self.position) / dt, -speed), speed)
        self.position += self.velocity * dt
        pressing = max(goal - stop, 0.0) if self.position >= stop - 1e-9 else 0.0
        demand = base + slope * self.position + 100 * abs(self.velocity) + CONTACT_MA * pressing
        self.current_ma = available if self.jammed else min(demand, available)
        rise = HEAT_RISE_C * (self.current_ma / MA_PER_UNIT / 1000) ** HEAT_POWER
        self.temperature_c += (ROOM_C + rise - self.temperature_c) * dt / COOLING_S

    def readings(self) -> dict[int, int]:
        direction = -1 if self.number % 2 else 1  # the motors are not all mounted one way round
        rpm = self.velocity * RANGES_DEG[self.number] / 6
        return {
            sdk.GET_POS: round(min(max(self.position, 0.0), 1.0) * FULL),
            sdk.GET_VEL: round(direction * rpm / RPM_PER_UNIT),
            sdk.GET_CURR: round(direction * self.current_ma / MA_PER_UNIT),
            sdk.GET_TEMP: round(self.temperature_c),
        }


class Firmware:
    def __init__(self, now: float, side: str = "right", first_generation: bool = False) -> None:
        self.side = side
        self.first_generation = first_generation  # v0.1.0: no CTRL_TOR, SET_SPE or SET_TOR
        self.servos = [Servo(number, start, start) for number, start in enumerate(OPEN)]
        self.homing_s = 4.0
        self.powered = True  # the 6 V supply; the board itself runs from USB
        self.mute = False  # fault: obeys, but no reply arrives
        self.reply_delay_s = 0.0
        self.split_s = 0.0  # fault: the second half of each reply comes this much later
        self.bytes_to_lose = 0  # fault: of the next ones that the host sends
        self.on_frame: Callable[[float, int, tuple[int, ...]], None] = lambda *_: None
        self._now = self._physics_at = now
        self._caps = [[TOP_SPEED, TORQUE_DEFAULT] for _ in self.servos]
        self._cache = [servo.readings() for servo in self.servos]
        self._received = bytearray()
        self._outbox: deque[tuple[float, bytes]] = deque()
        self._homing: tuple[float, bytes] | None = None  # when it ends, and what is sent then

    def reset(self) -> None:
        """Boot as at power-on."""
        self._caps = [[TOP_SPEED, TORQUE_DEFAULT] for _ in self.servos]
        self._received.clear()
        self._outbox = deque(
            [(self._now, f"[BOOT] Hand Type: {self.side.upper()}_HAND\r\n".encode())]
        )
        self._home("[BOOT] Homing finished ✓\r\n".encode())

    def exchange(self, now: float, received: bytes = b"") -> bytes:
        """Advance to `now`, take the host's bytes, and give those that are due back."""
        self._now = now
        while self._physics_at + TICK_S <= now:
            self._physics_at += TICK_S
            for servo in self.servos:
                servo.advance(TICK_S, self.powered)
                if not servo.silent:
                    self._cache[servo.number] = servo.readings()
        if self._homing and now >= self._homing[0]:
            self._outbox.append(self._homing)
            self._homing = None
        lost = min(self.bytes_to_lose, len(received))
        self.bytes_to_lose -= lost
        self._received += received[lost:]
        while not self._homing and len(self._received) >= FRAME.size:
            opcode, _, *words = FRAME.unpack_from(self._received)
            del self._received[: FRAME.size]
            self.on_frame(now, opcode, tuple(words))
            self._obey(opcode, words)
        del self._received[QUEUE_BYTES:]
        due = b""
        while self._outbox and self._outbox[0][0] <= now:
            due += self._outbox.popleft()[1]
        return due

    def _home(self, then_send: bytes) -> None:
        self._homing = (self._now + self.homing_s, then_send)
        for servo, start in zip(self.servos, OPEN, strict=True):
            servo.target, servo.pull = start, None

    def _obey(self, opcode: int, words: list[int]) -> None:
        if self.first_generation and opcode in (sdk.CTRL_TOR, sdk.SET_SPE, sdk.SET_TOR):
            return
        if opcode == sdk.HOMING_MODE:
            self._home(FRAME.pack(opcode, 0, *[0] * 7))
        elif opcode in (sdk.SET_ID_MODE, sdk.TRIM_MODE):
            self._reply(opcode, words)
        elif opcode in (sdk.CTRL_POS, sdk.CTRL_TOR):
            for servo, word, (speed, torque) in zip(self.servos, words, self._caps, strict=True):
                ceiling = TORQUE_HOT if servo.temperature_c >= HEAT_CAP_C else 1000
                if opcode == sdk.CTRL_POS:
                    servo.target, servo.pull = word / FULL, None
                    servo.speed_cap, servo.torque_cap = speed, min(torque, ceiling)
                else:
                    servo.pull = min(max(word, TORQUE_FLOOR), ceiling)
        elif opcode in self._cache[0]:
            self._reply(opcode, [cached[opcode] * self.powered for cached in self._cache])
        elif opcode in (sdk.SET_SPE, sdk.SET_TOR):
            actuator, is_torque = words[0], opcode == sdk.SET_TOR
            value = min(words[1], 1023 if is_torque else TOP_SPEED)
            if actuator < 7:
                self._caps[actuator][is_torque] = value
            self._reply(opcode, ([actuator, value] if actuator < 7 else [FULL, 0]) + [0] * 5)

    def _reply(self, opcode: int, words: list[int]) -> None:
        if not self.mute:
            frame = FRAME.pack(opcode, 0, *(word & FULL for word in words))
            due = self._now + self.reply_delay_s
            self._outbox += [(due, frame[:7]), (due + self.split_s, frame[7:])]
