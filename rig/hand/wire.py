"""The serial port as we let the SDK see it: whole frames, whole replies, and no silent failure.

The protocol has no start marker or checksum. After one lost byte, the firmware reads the data of
every later frame as opcodes. So a frame that moves the hand goes out only after a request was
answered, which proves that the two ends agree where a frame starts.
"""

import re
import struct
from collections.abc import Callable
from typing import Protocol

from aero_open_sdk import aero_hand as sdk

from rig.helpers import config

FRAME_BYTES = 16
ZEROS = bytes(FRAME_BYTES)  # harmless at any alignment: opcode 0 is swallowed
SET_UP_OPCODES = (sdk.HOMING_MODE, sdk.SET_ID_MODE, sdk.TRIM_MODE)
MOTION_OPCODES = (sdk.CTRL_POS, sdk.CTRL_TOR)  # 0x11, 0x12
BOOT_TEXT = re.compile(rb"\[BOOT\](?: Hand Type: (LEFT|RIGHT)_HAND)?")

Clock = Callable[[], float]


class LinkError(Exception):
    """The hand's state is unknown. Not an OSError, so that the SDK cannot swallow it."""


class Unplugged(LinkError):
    """The port itself is gone."""


class Port(Protocol):
    @property
    def in_waiting(self) -> int: ...
    def read(self, size: int, /) -> bytes: ...
    def write(self, data: bytes, /) -> int | None: ...
    def close(self) -> None: ...


def defused(frame: bytes) -> bytes:
    """A position frame, moved by 0.4% at most, none of whose bytes is a dangerous opcode.

    That covers the one frame that can go out before a slip is noticed. High bytes of 1 to 3 are too
    wide a band to step over; config.WIRE_FLOOR_DEG keeps commands above it.
    """
    words = []
    for word in struct.unpack_from("<7H", frame, 2):
        if word >> 8 in MOTION_OPCODES:
            word = 0x10FF if word >> 8 == sdk.CTRL_POS else 0x1300
        while word & 0xFF in SET_UP_OPCODES + MOTION_OPCODES:
            word += 1
        words.append(word)
    return frame[:2] + struct.pack("<7H", *words)


class Wire:
    def __init__(self, port: Port, clock: Clock) -> None:
        self.boots = 0  # lines of boot text seen
        self.side: str | None = None  # only the boot text tells
        self.positions_sent: tuple[int, ...] = ()
        self._port, self._clock = port, clock
        self._received = b""
        self._request = 0
        self._answered = False

    def write(self, frame: bytes) -> None:
        if frame[0] == sdk.CTRL_POS:
            self.reset_input_buffer()
            if not self._answered:
                raise LinkError("the last request went unanswered")
            frame = defused(frame)
            self.positions_sent = struct.unpack_from("<7H", frame, 2)
        self._request, self._answered = frame[0], False
        self._send(frame)

    def read(self, size: int) -> bytes:
        """The reply to the last request."""
        homing = self._request == sdk.HOMING_MODE
        deadline = self._clock() + (config.HOMING_TIMEOUT_S if homing else config.REPLY_TIMEOUT_S)
        while len(self._received) < size:
            if self._clock() > deadline:
                raise LinkError("the hand stopped answering")
            self._receive(size - len(self._received))
        reply, self._received = self._received[:size], self._received[size:]
        if reply[:2] != bytes([self._request, 0]):
            raise LinkError("the hand's reply was garbled")
        self._answered = True
        return reply

    def reset_input_buffer(self) -> None:
        """Nothing arrives unasked on a healthy link, so look at it rather than throw it away."""
        self._receive(0)
        if self._received:
            raise LinkError("the hand sent something that we did not ask for")

    def flush(self) -> None:
        """No timeout covers a flush; the next reply shows that the bytes have arrived."""

    def close(self) -> None:
        self._port.close()

    def release_blindly(self) -> None:
        """Send a release at each of the 16 alignments: one is read as that, the rest as nothing."""
        self._answered = False
        self._send(ZEROS + (bytes([sdk.CTRL_TOR]) + ZEROS) * FRAME_BYTES)

    def end_partial_frame(self) -> None:
        """Complete whatever the firmware holds with zeros, and forget what it has said so far."""
        self._send(ZEROS)
        self._listen(0.02)

    def realign(self, wait_s: float) -> None:
        """Feed temperature requests byte by byte, until one is answered: a frame ends there."""
        request = bytes([sdk.GET_TEMP])
        self._send(ZEROS[1:] + request * (FRAME_BYTES - 1))
        for _ in range(FRAME_BYTES):
            self._send(request)
            if self._listen(wait_s):
                break
        self._listen(wait_s)

    def _listen(self, seconds: float) -> bool:
        """Discard what arrives for a while, and say whether anything did."""
        deadline, heard = self._clock() + seconds, len(self._received)
        while self._clock() < deadline:
            self._receive(1)
        heard, self._received = len(self._received) - heard, b""
        return heard > 0

    def _send(self, data: bytes) -> None:
        try:
            written = self._port.write(data)
        except sdk.SerialTimeoutException as error:
            raise LinkError("a write to the hand timed out") from error
        except OSError as error:
            raise Unplugged("the hand was unplugged") from error
        if written != len(data):
            raise LinkError("a write to the hand was cut short")

    def _receive(self, at_least: int) -> None:
        try:
            if size := max(at_least, self._port.in_waiting):
                self._received += self._port.read(size)
        except OSError as error:
            raise Unplugged("the hand was unplugged") from error
        if boot := BOOT_TEXT.search(self._received):
            self.boots += 1
            self.side = boot[1].decode().lower() if boot[1] else self.side
            self._received = b""
            raise LinkError("the hand's board was reset")
