"""Find the hand's serial port, and open it for ourselves alone."""

import errno
import ipaddress
import os
import re
import select
import socket
import sys
from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

import serial
from serial.tools import list_ports
from serial.urlhandler import protocol_socket

from rig.helpers import UserError, config

READ_POLL_S = 0.002
NETWORK_SCHEMES = ("socket://", "rfc2217://")

Port = serial.Serial


@dataclass(frozen=True)
class Unit:
    port: str
    serial_number: str | None  # the board's MAC, where the system reports one

    @property
    def key(self) -> str:
        """Names this unit's profile."""
        return self.serial_number or self.port


class _Socket(protocol_socket.Serial):
    """pyserial's holds a request back behind an unanswered frame, and sleeps as it closes."""

    _socket: socket.socket

    def open(self) -> None:
        super().open()
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def close(self) -> None:
        if self.is_open:
            self.is_open = False
            self._socket.close()


def device_of(port: str) -> str:
    """The same for every name of one port. macOS has a tty. for each cu., and lists the cu."""
    return os.path.normcase(os.path.realpath(port.replace("/dev/tty.", "/dev/cu.")))


def find_unit(port: str | None) -> Unit:
    """The unit on this port, or on $AERO_HAND_PORT, or else the only one that is plugged in."""
    port = port or os.environ.get(config.PORT_VARIABLE)
    listed = list_ports.comports()
    if port and port != "auto":
        _refuse_networks(port)
        same = (p for p in listed if device_of(p.device) == device_of(port))
        return Unit(port, next((p.serial_number for p in same), None))
    boards = [Unit(p.device, p.serial_number) for p in listed if (p.vid, p.pid) == config.USB_ID]
    if not boards:
        raise UserError(
            "No hand found on USB. Plug it in with a data cable, or name its port with --port. "
            "To go without one, pass --no-robot or --sim."
        )
    if len(boards) > 1:
        names = ", ".join(f"{board.port} ({board.serial_number})" for board in boards)
        raise UserError(f"Several ESP32 boards are plugged in: {names}. Choose one with --port.")
    return boards[0]


def _refuse_networks(port: str) -> None:
    if not port.lower().startswith(NETWORK_SCHEMES):
        return
    with suppress(ValueError):
        host = urlsplit(port).hostname or ""
        if host == "localhost" or ipaddress.ip_address(host).is_loopback:
            return
    raise UserError(
        f"{port} would put a network between the guards and the hand. If the network failed, "
        "nothing could release the hand, which has no watchdog. Run this on the computer that the "
        "hand is plugged into. For a port on this machine, write 127.0.0.1 or localhost."
    )


def open_port(unit: Unit) -> serial.Serial:
    port = unit.port
    if unit.serial_number:  # a board that is plugged in again may get another name
        names = [p.device for p in list_ports.comports() if p.serial_number == unit.serial_number]
        if not names:
            raise UserError(f"The hand {unit.serial_number} is unplugged. Check its cable.")
        if len(names) == 1:  # some adapters share a number
            port = names[0]
    is_com_port = sys.platform == "win32" and "://" not in port  # Windows times its writes itself
    opener: Any = _Socket if port.lower().startswith("socket://") else serial.serial_for_url
    try:
        return opener(
            port,
            config.BAUD,
            timeout=READ_POLL_S,
            write_timeout=config.WRITE_TIMEOUT_S if is_com_port else 0,
            exclusive=True,
        )
    except (OSError, ValueError, NotImplementedError) as error:
        raise UserError(_why_not(port, error)) from error


def write(port: Port, data: bytes) -> int | None:
    """pyserial's own timeout also fires when the bytes have gone, if the computer was busy."""
    if port.write_timeout == 0 and not select.select([], [port], [], config.WRITE_TIMEOUT_S)[1]:
        raise serial.SerialTimeoutException
    return port.write(data)


def close_port(port: Port) -> None:
    # RTS set with DTR clear resets an ESP32, and Windows clears DTR first as it closes a port.
    with suppress(OSError):  # an unplugged port has no control lines, nor has a pseudo-terminal
        port.rts = False
        port.dtr = False
    port.close()


def _why_not(port: str, error: Exception) -> str:
    # On Windows pyserial keeps only the text of the cause, and a port in use is "access denied".
    in_text = re.search(r"Error\((\d+),", str(error))
    code = int(in_text[1]) if in_text else getattr(error, "errno", None)
    if code == errno.EACCES and sys.platform == "linux":
        return f"No permission for {port}. Run: sudo usermod -aG dialout $USER, then log in again."
    if code in (errno.EAGAIN, errno.EBUSY, errno.EACCES):
        return f"{port} is busy. Close the other program that uses the hand, such as its GUI."
    if code == errno.ENOENT:
        others = ", ".join(p.device for p in list_ports.comports() if p.vid) or "none"
        return (
            f"There is no port {port}. Check the cable, or leave out --port to search. "
            f"USB ports now: {others}."
        )
    if "://" in port:
        return f"{port} is busy, or nothing serves it. Start the emulator, or close its other user."
    return f"Cannot open {port} as a serial port ({error}). Plug it in again, and check --port."
