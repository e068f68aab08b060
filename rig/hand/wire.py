"""The serial port as we let the SDK see it: whole frames, whole replies, and no silent failure.

The protocol has no start marker or checksum. After one lost byte, the firmware reads the data of
every later frame as opcodes. So a frame that moves the hand goes out only after a request was
answered, which proves that the two ends agree where a frame starts.
"""

import re
import struct
from collections.abc import Callable, Iterator

from aero_open_sdk import aero_hand as sdk

from rig.hand.ports import Port, close_port, write
from rig.helpers import config

FRAME_BYTES = 16
ZEROS = bytes(FRAME_BYTES)  # harmless at any alignment: opcode 0 is ignored
CALIBRATE_MID = 0x04  # newer firmware rewrites a servo's offset; we infer the number
SET_UP_OPCODES = (sdk.HOMING_MODE, sdk.SET_ID_MODE, sdk.TRIM_MODE, CALIBRATE_MID)  # 0x01 to 0x04
MOTION_OPCODES = (sdk.CTRL_POS, sdk.CTRL_TOR)  # 0x11, 0x12
GETTERS = (sdk.GET_POS, sdk.GET_VEL, sdk.GET_CURR, sdk.GET_TEMP)
BOOT_LINES_S = 0.02  # for the rest of the boot text's first two lines to arrive

# A release at each of the 16 alignments, in 160 of the 256 bytes that the firmware can queue. The
# byte after an opcode is ignored, so a doubled opcode serves two alignments; each block is 18 bytes
# long, so the next serves the next two. Every other frame starts with a zero.
BLIND_RELEASE = ZEROS + (bytes([sdk.CTRL_TOR] * 2) + ZEROS) * (FRAME_BYTES // 2)
# Exactly one byte in 16 starts a frame. The replies to these two blocks give its position as two
# digits in base 4. Requests for readings ignore their data, so the other bytes do nothing.
ALIGNMENT_QUERY = bytes(opcode for opcode in GETTERS for _ in GETTERS) + bytes(GETTERS * 4) + ZEROS

Clock = Callable[[], float]


class LinkError(Exception):
    """The hand's state is unknown. Not an OSError, so that the SDK cannot swallow it."""


class Unplugged(LinkError):
    """The port itself is gone."""


class Reset(LinkError):
    """The board has printed its boot text."""

    def __init__(self, text: bytes) -> None:
        super().__init__("the hand's board was reset")
        side = re.search(rb"(LEFT|RIGHT)_HAND", text)
        self.side = side[1].decode().lower() if side else None
        self.homes, self.skips_homing = b"Power-on" in text, b"skipping" in text
        self.is_old_firmware = b"[Init]" in text or b"Auto Homing" in text  # up to v0.1.4


def waiting(clock: Clock, seconds: float) -> Iterator[bool]:
    """Loop for this long. Time that we lose to a busy computer does not count against the hand."""
    while seconds > 0:
        start = clock()
        yield True
        seconds -= min(clock() - start, config.MAX_STEP_S)


def without_opcodes(frame: bytes) -> bytes:
    """A position frame, moved by 0.4% at most, none of whose bytes is a dangerous opcode.

    That covers the one frame that can go out before a slip is noticed. High bytes of 1 to 4 are too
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
        self._port, self._clock = port, clock
        self._received = b""
        self._request = 0
        self._answered = self._pulling = False

    def write(self, frame: bytes) -> None:
        if frame[0] == sdk.CTRL_POS:
            self.reset_input_buffer()
            if not self._answered:
                raise LinkError("the last request went unanswered")
            frame = without_opcodes(frame)
        if frame[0] in MOTION_OPCODES:
            self._pulling = frame[0] == sdk.CTRL_POS
        self._request, self._answered = frame[0], False
        self._send(frame)

    def read(self, size: int) -> bytes:
        """The reply to the last request."""
        reply = self._next_reply(size, (self._request,))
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
        close_port(self._port)

    def release_blindly(self) -> None:
        """Release the hand, wherever the firmware thinks that a frame starts."""
        self._answered = self._pulling = False
        self._send(BLIND_RELEASE)

    def align(self, quiet_s: float) -> None:
        """Agree where a frame starts. Old replies are dropped until none has come for `quiet_s`."""
        self._request, self._answered = 0, False
        self._send(ZEROS)  # completes any partial frame
        give_up_at = self._clock() + config.IDLE_REPLY_TIMEOUT_S + quiet_s
        while self.wait(quiet_s):
            if self._clock() > give_up_at:
                raise LinkError("the device keeps sending something that we did not ask for")
        self._send(ALIGNMENT_QUERY)
        high, low = (GETTERS.index(self._next_reply(FRAME_BYTES, GETTERS)[0]) for _ in range(2))
        if missing := len(GETTERS) * high + low:
            self._send(ZEROS[:missing])

    def wait(self, seconds: float) -> bool:
        """Drop what arrives for a while, and say whether there was anything."""
        for _ in waiting(self._clock, seconds):
            self._receive(1)
        heard, self._received = self._received, b""
        return bool(heard)

    def _next_reply(self, size: int, opcodes: tuple[int, ...]) -> bytes:
        timeout_s = config.REPLY_TIMEOUT_S if self._pulling else config.IDLE_REPLY_TIMEOUT_S
        if self._request == sdk.HOMING_MODE:
            timeout_s = config.HOMING_TIMEOUT_S
        patience = waiting(self._clock, timeout_s)
        while len(self._received) < size:
            if not next(patience, False):
                raise LinkError("the hand stopped answering")
            self._receive(size - len(self._received))
        reply, self._received = self._received[:size], self._received[size:]
        if reply[0] not in opcodes or reply[1]:
            raise LinkError("the hand's reply was garbled")
        return reply

    def _send(self, data: bytes) -> None:
        try:
            written = write(self._port, data)
        except sdk.SerialTimeoutException as error:
            raise LinkError("a write to the hand timed out") from error
        except OSError as error:
            raise Unplugged("the hand was unplugged") from error
        if written != len(data):
            raise LinkError("a write to the hand was cut short")

    def _receive(self, at_least: int) -> None:
        self._read_port(at_least)
        if b"[BOOT]" in self._received or b"[Init]" in self._received:
            for _ in waiting(self._clock, BOOT_LINES_S):
                self._read_port(1)
            text, self._received = self._received, b""
            raise Reset(text)

    def _read_port(self, at_least: int) -> None:
        try:
            if size := max(at_least, self._port.in_waiting):
                self._received += self._port.read(size)
        except OSError as error:
            raise Unplugged("the hand was unplugged") from error
