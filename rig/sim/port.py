"""The firmware model behind a port that other programs can open."""

import select
import socket
import threading
import time
from contextlib import suppress
from typing import Self

from rig.sim.firmware import TICK_S, Firmware

MOST_LAG_S = 0.1  # it answers nothing while it catches up, so after a longer hold-up it skips ahead


class Cable:
    """A loopback socket, which pyserial opens by URL on every system. Like a serial port it serves
    one program at a time: it listens only while it has none."""

    def __init__(self) -> None:
        self._number = 0
        self.plug()
        self.port = f"socket://127.0.0.1:{self._number}"

    def plug(self) -> None:
        self._socket, self._is_connected = socket.create_server(("127.0.0.1", self._number)), False
        self._number = self._socket.getsockname()[1]

    def unplug(self) -> None:
        self._socket.close()

    def receive(self, timeout_s: float) -> bytes:
        if not select.select([self._socket], [], [], timeout_s)[0]:
            return b""
        if not self._is_connected:
            with self._socket as server:
                self._socket, self._is_connected = server.accept()[0], True
            self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            return b""
        with suppress(ConnectionError):
            if data := self._socket.recv(4096):
                return data
        self.unplug()
        self.plug()
        return b""

    def send(self, data: bytes) -> None:
        with suppress(OSError):  # nobody is connected
            self._socket.sendall(data)


class Emulator:
    """Serves a `Firmware` from a thread. Clear `plugged` to pull the cable, and set it again."""

    def __init__(self, firmware: Firmware | None = None, cable: Cable | None = None) -> None:
        self.firmware, self._cable = firmware or Firmware(time.perf_counter()), cable or Cable()
        self.port = self._cable.port
        self.plugged = self._running = True
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._running = False
        self._thread.join()

    def _serve(self) -> None:
        while self._running:
            if self.plugged:
                received = self._cable.receive(TICK_S)
                self.firmware.skip_to(time.perf_counter() - MOST_LAG_S)
                if reply := self.firmware.exchange(time.perf_counter(), received):
                    self._cable.send(reply)
                continue
            self._cable.unplug()
            while self._running and not self.plugged:
                time.sleep(TICK_S)
            self._cable.plug()
        self._cable.unplug()
