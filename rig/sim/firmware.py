"""A model of the hand's firmware: bytes in, bytes out, on whatever clock it is given.

It follows the vendor's firmware v0.2.0, and has not met a real hand. Faults are injected by setting
attributes.
"""

import struct
from collections import deque
from collections.abc import Callable
from typing import TYPE_CHECKING

from aero_open_sdk import aero_hand as sdk

from rig.helpers import config
from rig.sim.servo import DEFAULT_TORQUE, FULL, OPEN, TENDON, TOP_SPEED, Servo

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


class Firmware:
    def __init__(self, now: float, side: str = "right", first_generation: bool = False) -> None:
        """It starts as a hand that was homed a while ago."""
        self.side = side
        self.first_generation = first_generation  # v0.1.0: no CTRL_TOR, SET_SPE or SET_TOR
        self.servos = [Servo(number, start, start) for number, start in enumerate(OPEN)]
        self.twin: Twin | None = None  # without one, nothing ever touches
        self.homing_s = 4.0
        self.homed = True
        self.powered = True  # the servos' 6 V supply; the board itself runs from USB
        self.busy_until = now  # the loop takes no frame before this
        self.mute = False  # fault: obeys, but no reply arrives
        self.reply_delay_s = 0.0
        self.split_s = 0.0  # fault: the second half of each reply comes this much later
        self.bytes_to_lose = 0  # fault: of the next ones that the host sends
        self.on_frame: Callable[[float, int, tuple[int, ...]], None] = lambda *_: None
        self._now = now
        self._physics_at = now - TICK_S
        self._clear_memory()

    def _clear_memory(self) -> None:
        self.caps = [[TOP_SPEED, DEFAULT_TORQUE] for _ in self.servos]
        self.cache = [dict.fromkeys(GETTERS, 0) for _ in self.servos]
        # What the firmware believes. The servos keep their own mode through a reset.
        self._torque_commands: list[int] | None = None
        self._received = bytearray()
        self._outbox: deque[tuple[float, bytes]] = deque()

    def reset(self, power_on: bool = True) -> None:
        """Boot. Only plugging USB in, or a brown-out, is a power-on reset, which homes the hand."""
        self._clear_memory()
        self.busy_until = self._now
        self._print(f"[BOOT] Hand Type: {self.side.upper()}_HAND")
        if power_on:
            self._print("[BOOT] Power-on detected → homing")
            self._home()
        else:
            self._print("[BOOT] Non-power reset → skipping homing")
        self._print("\n[Init] Pinging servos...")
        for servo in self.servos:
            self._print(f"  ID {servo.number}: {'OK' if self._answers(servo) else 'NO REPLY'}")
        for servo in self.servos:
            self._print(f"Servo {servo.number} dir=1")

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

    def _tick(self) -> None:
        for servo in self.servos:
            if self._torque_commands and servo.current_mode and self._answers(servo):
                in_range = 0 <= servo.position <= 1  # the soft limits
                command = self._torque_commands[servo.number]
                servo.torque = command if in_range else TORQUE_OUT_OF_RANGE
            servo.advance(TICK_S, self.powered)
        if self.twin:
            self.twin.advance(self.servos, TICK_S)
        if all(map(self._answers, self.servos)):
            self.cache = [servo.readings() for servo in self.servos]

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
        self.homed = len(answering) == len(self.servos)
        self.busy_until += self.homing_s if self.homed else UNPOWERED_HOMING_S
        for servo in answering:
            servo.target, servo.current_mode = OPEN[servo.number], False
            servo.torque = TORQUE_HOMING

    def _obey(self, opcode: int, words: list[int]) -> None:
        if self.first_generation and opcode in (sdk.CTRL_TOR, sdk.SET_SPE, sdk.SET_TOR):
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
        if self._torque_commands:
            self._torque_commands = None
            for servo in self._access_all():
                servo.current_mode = False
        for servo in filter(self._answers, self.servos):  # one broadcast, which awaits no reply
            servo.target = words[servo.number] / FULL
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
