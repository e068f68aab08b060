"""The firmware model behind a serial port that other programs can open."""

import os
import select
import socket
import sys
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path

from rig.sim.firmware import TICK_S, Firmware

MOST_LAG_S = 0.1  # it answers nothing while it catches up, so after a longer hold-up it skips ahead


class _Terminal:
    """A pseudo-terminal behind a link, so that its name survives unplugging."""

    def __init__(self) -> None:
        self._folder = tempfile.TemporaryDirectory(prefix="aero-emulator-")
        self.port = str(Path(self._folder.name, "hand"))
        self.plug()

    def plug(self) -> None:
        import tty

        self._ours, self._theirs = os.openpty()
        tty.setraw(self._theirs)
        os.set_blocking(self._ours, False)
        os.symlink(os.ttyname(self._theirs), self.port)

    def unplug(self) -> None:
        os.unlink(self.port)
        os.close(self._ours)
        os.close(self._theirs)

    def receive(self, timeout_s: float) -> bytes:
        return (
            os.read(self._ours, 4096) if select.select([self._ours], [], [], timeout_s)[0] else b""
        )

    def send(self, data: bytes) -> None:
        with suppress(BlockingIOError):  # nobody is reading
            os.write(self._ours, data)


class _Socket:
    """A loopback socket that pyserial opens by URL: Windows has no pseudo-terminals."""

    def __init__(self) -> None:
        self._number = 0
        self.plug()
        self.port = f"socket://127.0.0.1:{self._number}"

    def plug(self) -> None:
        self._server = socket.create_server(("127.0.0.1", self._number))
        self._number = self._server.getsockname()[1]
        self._peer: socket.socket | None = None

    def unplug(self) -> None:
        self._hang_up()
        self._server.close()

    def receive(self, timeout_s: float) -> bytes:
        if not select.select([self._peer or self._server], [], [], timeout_s)[0]:
            return b""
        if self._peer is None:
            self._peer = self._server.accept()[0]
            self._peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            return b""
        with suppress(ConnectionError):
            if data := self._peer.recv(4096):
                return data
        self._hang_up()
        return b""

    def send(self, data: bytes) -> None:
        if self._peer:
            with suppress(ConnectionError):
                self._peer.sendall(data)

    def _hang_up(self) -> None:
        if self._peer:
            self._peer.close()
        self._peer = None


class Emulator:
    """Serves a `Firmware` from a thread. Clear `plugged` to pull the cable, and set it again."""

    def __init__(
        self, use_socket: bool = sys.platform == "win32", firmware: Firmware | None = None
    ) -> None:
        self.firmware = firmware or Firmware(time.monotonic())
        self.plugged = True
        self._cable = _Socket() if use_socket else _Terminal()
        self.port = self._cable.port
        self._running = True
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    def __enter__(self) -> "Emulator":
        return self

    def __exit__(self, *_: object) -> None:
        self._running = False
        self._thread.join()

    def _serve(self) -> None:
        while self._running:
            if self.plugged:
                received = self._cable.receive(TICK_S)
                self.firmware.skip_to(time.monotonic() - MOST_LAG_S)
                if reply := self.firmware.exchange(time.monotonic(), received):
                    self._cable.send(reply)
                continue
            self._cable.unplug()
            while self._running and not self.plugged:
                time.sleep(TICK_S)
            self._cable.plug()
        self._cable.unplug()
