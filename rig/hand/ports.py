"""Find the hand's serial port, and open it for ourselves alone."""

import errno
import os
import sys
from dataclasses import dataclass

import serial
from serial.tools import list_ports

from rig.helpers import UserError, config

READ_POLL_S = 0.002


@dataclass(frozen=True)
class Unit:
    port: str
    serial_number: str | None  # the board's MAC, where the system reports one

    @property
    def key(self) -> str:
        """Names this unit's profile."""
        return self.serial_number or self.port


def find_unit(port: str | None) -> Unit:
    """The unit on this port, or the only one that is plugged in."""
    listed = list_ports.comports()
    if port:
        device = os.path.normcase(os.path.realpath(port))
        same = (p for p in listed if os.path.normcase(os.path.realpath(p.device)) == device)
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


def open_port(unit: Unit) -> serial.Serial:
    port = unit.port
    if unit.serial_number:  # a board that is plugged in again may get another name
        names = [p.device for p in list_ports.comports() if p.serial_number == unit.serial_number]
        if not names:
            raise UserError(f"The hand {unit.serial_number} is unplugged. Check its cable.")
        if len(names) == 1:  # some adapters share a number
            port = names[0]
    try:
        return serial.serial_for_url(
            port,
            config.BAUD,
            timeout=READ_POLL_S,
            write_timeout=config.WRITE_TIMEOUT_S,
            exclusive=True,
        )
    except (OSError, ValueError) as error:
        raise UserError(_why_not(port, error)) from error


def _why_not(port: str, error: Exception) -> str:
    code = getattr(error, "errno", None)
    # On Windows a port in use is "access denied", and pyserial keeps only the text.
    if code in (errno.EAGAIN, errno.EBUSY) or (
        sys.platform == "win32" and "PermissionError" in str(error)
    ):
        return f"{port} is busy. Close the other program that uses the hand, such as its GUI."
    if code == errno.EACCES:
        return f"No permission for {port}. Run: sudo usermod -aG dialout $USER, then log in again."
    if code == errno.ENOENT:
        return f"There is no port {port}. Check the cable, or leave out --port to search."
    return f"Cannot open {port} as a serial port ({error}). Check the cable and --port."
