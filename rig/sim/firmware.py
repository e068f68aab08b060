"""A model of the hand's firmware: bytes in, bytes out, on whatever clock it is given.

It follows the vendor's firmware v0.2.0 unless told otherwise, and has not met a real hand.
Faults are injected by setting attributes.
"""

import math
import struct
from collections import deque
from collections.abc import Callable
from typing import TYPE_CHECKING

from aero_open_sdk import aero_hand as sdk

from rig.helpers import config
from rig.sim.servo import ABD, DEFAULT_TORQUE, FLEX, FULL, OPEN, TENDON, TOP_SPEED, Servo

if TYPE_CHECKING:
    from rig.sim.twin import Twin

FRAME = struct.Struct("<2B7H")
GETTERS = (sdk.GET_POS, sdk.GET_VEL, sdk.GET_CURR, sdk.GET_TEMP)
QUEUE_BYTES = 256
TICK_S = 0.01  # of the telemetry cache, and of our physics
SERVO_TIMEOUT_S = 0.011  # what the loop loses on each access to a servo that does not answer
UNPOWERED_HOMING_S = 40.0  # its four steps each give up after 10 s
TORQUE_FLOOR, TORQUE_OUT_OF_RANGE, TORQUE_HOT, TORQUE_HOMING = 5, 200, 500, 1023
HEAT_CAP_C = 70
SOFT_LIMITS_EVERY = 2  # ticks
POSITION_ON_BUS_S = 0.0007  # 64 bytes at 1 Mbit/s. A telemetry cycle that starts then is skipped
VERSIONS = ("0.1.0", "0.1.2", "0.1.3", "0.1.4", "0.1.5", "0.2.0")
# Encoder counts from each actuator's open end to its closed one. Homing in v0.2.0 moves both ends
# of abd and of flex by THUMB_OFFSET, but saves only the open ones, so a reset changes their spans.
SPANS, THUMB_OFFSET = (1138, 1183, 2980, 3278, 3278, 3278, 3278), 113
FLEX_WALL, FLEX_WALL_BY_ABD = 0.62, 0.267  # 46.5 degrees of flex, as the SDK couples the two


class Firmware:
    def __init__(self, now: float, side: str = "right", version: str = VERSIONS[-1]) -> None:
        """It starts as a hand that was homed a while ago."""
        self.side, self.version = side, version
        self.servos = [Servo(number, start, start) for number, start in enumerate(OPEN)]
        self.twin: Twin | None = None  # without one, nothing ever touches
        self.homing_s = 4.0
        self.homed = True
        self.offsets = [0.0] * len(SPANS)  # fault: how much further closed each is, until homed
        self._spans = list(SPANS)
        self.powered = True  # the servos' 6 V supply; the board itself runs from USB
        self.busy_until = now  # the loop takes no frame before this
        self.mute = False  # fault: obeys, but no reply arrives
        self.reply_delay_s = 0.0
        self.split_s = 0.0  # fault: the second half of each reply comes this much later
        self.bytes_to_lose = 0  # fault: of the next ones that the host sends
        self.on_frame: Callable[[float, int, tuple[int, ...]], None] = lambda *_: None
        self._now = now
        self._physics_at = now - TICK_S
        self._ticks, self._bus_is_free_at = 0, -math.inf
        self._clear_memory()

    def _clear_memory(self) -> None:
        self.caps = [[TOP_SPEED, DEFAULT_TORQUE] for _ in self.servos]
        self.cache = [dict.fromkeys(GETTERS, 0) for _ in self.servos]
        # What the firmware believes. The servos keep their own mode through a reset.
        self._torque_commands: list[int] | None = None
        self._out_of_range = [False] * len(self.servos)
        self._received = bytearray()
        self._outbox: deque[tuple[float, bytes]] = deque()

    def reset(self, power_on: bool = True) -> None:
        """Boot. Only plugging USB in, or a brown-out, is a power-on reset, which homes the hand."""
        self._clear_memory()
        self.busy_until = self._now
        self._print(f"[BOOT] Hand Type: {self.side.upper()}_HAND")
        if self.version == "0.1.3":
            self._print("[BOOT] Auto Homing")
            self._home()
        elif power_on and self.version > "0.1.3":
            self._print("[BOOT] Power-on detected → homing")
            self._home()
        elif self.version > "0.1.3":
            self._print("[BOOT] Non-power reset → skipping homing")
            if self.version >= "0.2.0":
                self._spans[:2] = SPANS[ABD] - THUMB_OFFSET, SPANS[FLEX] + THUMB_OFFSET
                self.homed = False
        if self.version < "0.1.5":
            self._print("\n[Init] Pinging servos...")
            for servo in self.servos:
                self._print(f"  ID {servo.number}: {'OK' if self._answers(servo) else 'NO REPLY'}")

    def skip_to(self, then: float) -> None:
        """Leave out the physics before this time."""
        self._physics_at = max(self._physics_at, then)

    def exchange(self, now: float, received: bytes = b"") -> bytes:
        """Advance to `now`, take the host's bytes, and give those that are due back."""
        self._now = now
        while self._physics_at + TICK_S <= now:
            self._physics_at += TICK_S
            self._run_loop(self._physics_at)
            self._tick()
        self._run_loop(now)
        lost = min(self.bytes_to_lose, len(received))
        self.bytes_to_lose -= lost
        self._received += received[lost:]
        self._run_loop(now)
        del self._received[QUEUE_BYTES:]
        due = b""
        while self._outbox and self._outbox[0][0] <= now:
            due += self._outbox.popleft()[1]
        return due

    def _answers(self, servo: Servo) -> bool:
        return self.powered and not servo.loose

    def _access_all(self) -> list[Servo]:
        """The servos that answer. Each of the others holds the loop up."""
        answering = list(filter(self._answers, self.servos))
        self.busy_until += SERVO_TIMEOUT_S * (len(self.servos) - len(answering))
        return answering

    def _scale(self, number: int) -> tuple[float, float]:
        """Where position word 0 really is, and how far the whole range of words really goes."""
        offset = self.offsets[number]
        if self.version < "0.2.0" and number <= FLEX:
            offset += (-THUMB_OFFSET, THUMB_OFFSET)[number] / SPANS[number]
        return offset, self._spans[number] / SPANS[number]

    def _fraction(self, servo: Servo) -> float:
        """Of its range, as the firmware sees it."""
        offset, scale = self._scale(servo.number)
        return (servo.position - offset) / scale

    def _readings(self, servo: Servo) -> dict[int, int]:
        span = self._spans[servo.number]
        counts = min(max(round(self._fraction(servo) * span), 0), span)
        return servo.readings() | {sdk.GET_POS: counts * FULL // span}

    def _tick(self) -> None:
        self._ticks += 1
        if self._torque_commands and self._ticks % SOFT_LIMITS_EVERY == 0:
            self._soft_limits(self._torque_commands)
        self.servos[FLEX].wall = FLEX_WALL + FLEX_WALL_BY_ABD * self.servos[ABD].position
        for servo in self.servos:
            servo.advance(TICK_S, self.powered)
        if self.twin:
            self.twin.advance(self.servos, TICK_S)
        if all(map(self._answers, self.servos)) and self._physics_at >= self._bus_is_free_at:
            self.cache = [self._readings(servo) for servo in self.servos]

    def _soft_limits(self, commands: list[int]) -> None:
        """A servo is written to only as it leaves its range, and as it comes back."""
        for servo in filter(self._answers, self.servos):
            is_out = not 0 <= self._fraction(servo) <= 1
            if is_out != self._out_of_range[servo.number]:
                self._out_of_range[servo.number] = is_out
                servo.torque = TORQUE_OUT_OF_RANGE if is_out else commands[servo.number]

    def _run_loop(self, until: float) -> None:
        while self.busy_until <= until:
            has_frame = len(self._received) >= FRAME.size
            if has_frame:
                opcode, _, *words = FRAME.unpack_from(self._received)
                del self._received[: FRAME.size]
                self.on_frame(self.busy_until, opcode, tuple(words))
                self._obey(opcode, words)
            # In torque mode, each pass of the loop reads every servo for the soft limits.
            slow = self._torque_commands and len(self._access_all()) < len(self.servos)
            if not (has_frame or slow):
                self.busy_until = until
                return

    def _home(self) -> None:
        answering = self._access_all()
        self.homed, self._spans = len(answering) == len(self.servos), list(SPANS)
        self.busy_until += self.homing_s if self.homed else UNPOWERED_HOMING_S
        for servo in answering:
            self.offsets[servo.number] = 0.0
            servo.target, servo.current_mode = OPEN[servo.number], False
            servo.torque = TORQUE_HOMING

    def _obey(self, opcode: int, words: list[int]) -> None:
        if self.version == "0.1.0" and opcode in (sdk.CTRL_TOR, sdk.SET_SPE, sdk.SET_TOR):
            return
        if opcode == sdk.HOMING_MODE:
            self._home()
            self._reply(opcode, [])
        elif opcode in (sdk.SET_ID_MODE, sdk.TRIM_MODE):
            self._reply(opcode, words)
        elif opcode == sdk.CTRL_POS:
            self._control_position(words)
        elif opcode == sdk.CTRL_TOR:
            self._control_torque(words)
        elif opcode in GETTERS:
            self._reply(opcode, [cached[opcode] for cached in self.cache])
        elif opcode in (sdk.SET_SPE, sdk.SET_TOR):
            actuator, is_torque = words[0], opcode == sdk.SET_TOR
            value = min(words[1], 1023 if is_torque else TOP_SPEED)
            if actuator < config.N_JOINTS:
                self.caps[actuator][is_torque] = value
            self._reply(opcode, [actuator, value] if actuator < config.N_JOINTS else [FULL, 0])

    def _control_position(self, words: list[int]) -> None:
        self._bus_is_free_at = self.busy_until + POSITION_ON_BUS_S
        if self._torque_commands:
            self._torque_commands, self._out_of_range = None, [False] * len(self.servos)
            for servo in self._access_all():
                servo.current_mode = False
        for servo in filter(self._answers, self.servos):  # one broadcast, which awaits no reply
            offset, scale = self._scale(servo.number)
            servo.target = offset + scale * words[servo.number] / FULL
            servo.speed_cap, torque = self.caps[servo.number]
            servo.torque = self._heat_capped(servo, torque)
            # A servo left in current mode takes the cap as a command, in its motor's direction.
            if servo.current_mode and (servo.number == TENDON) == (self.side == "right"):
                servo.torque *= -1

    def _control_torque(self, words: list[int]) -> None:
        if not self._torque_commands:
            for servo in self._access_all():
                servo.current_mode = True
        self._torque_commands = [
            self._heat_capped(servo, min(max(word, TORQUE_FLOOR), 1000))
            for servo, word in zip(self.servos, words, strict=True)
        ]
        for servo in self._access_all():
            servo.torque = self._torque_commands[servo.number]

    def _heat_capped(self, servo: Servo, torque: int) -> int:
        is_hot = self.cache[servo.number][sdk.GET_TEMP] >= HEAT_CAP_C
        return min(torque, TORQUE_HOT) if is_hot else torque

    def _print(self, line: str) -> None:
        self._outbox.append((self.busy_until, f"{line}\r\n".encode()))

    def _reply(self, opcode: int, words: list[int]) -> None:
        if not self.mute:
            padded = words + [0] * (config.N_JOINTS - len(words))
            frame = FRAME.pack(opcode, 0, *(word & FULL for word in padded))
            due = self.busy_until + self.reply_delay_s
            self._outbox += [(due, frame[:7]), (due + self.split_s, frame[7:])]
