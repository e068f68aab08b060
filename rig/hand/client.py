"""A stage's handle on the driver's process: the only way to the hand."""

import json
import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np

from rig.helpers import UserError, config

SPACE = "space"
STOP_SIGNALS = [
    getattr(signal, name)
    for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK")
    if hasattr(signal, name)
]
SLOW_CONNECTION_S = 2.0


@dataclass(frozen=True)
class Settings:
    port: str | None = None  # None: find it by its USB id
    sim: bool = False
    slew: float = config.DEFAULT_SLEW
    torque_cap: int = config.TORQUE_CAP
    thumb_range: list[list[float]] | None = None  # in place of the unit's profile, to probe it
    home: bool = False
    look_only: bool = False  # stop after the handshake: even a release would move the hand


@dataclass(frozen=True)
class Status:
    state: str
    message: str  # why it is latched, or a warning
    joints: list[float]  # measured, degrees
    currents: list[float]  # mA
    temperatures: list[float]  # °C


class Robot:
    """Connects on construction. Any thread may call its methods."""

    status: Status
    key: str  # names the unit's profile
    description: str

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._lock = threading.RLock()  # a signal handler may interrupt a send
        self._answered = threading.Event()
        self._error = "The driver stopped before it reached the hand."
        self._connected = self._released = False
        search_path = [str(Path(config.__file__).parent), os.environ.get("PYTHONPATH", "")]
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "rig.hand.driver_process", json.dumps(asdict(settings))],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ
            | {
                "PYTHONPATH": os.pathsep.join(filter(None, search_path)),
                "OPENBLAS_NUM_THREADS": "1",
            },
            # Out of reach of whatever kills the terminal's processes together.
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )
        threading.Thread(target=self._listen, daemon=True).start()
        try:
            if not self._answered.wait(SLOW_CONNECTION_S):
                print("Waiting for the hand to start and home...", file=sys.stderr)
                self._answered.wait()
            if not self._connected:
                raise UserError(self._error)
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> "Robot":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def follow(self, joints: np.ndarray | None) -> None:
        """Degrees, or None when the operator's hand is lost."""
        self._send(None if joints is None else joints.tolist())

    def press_space(self) -> None:
        self._send(SPACE)

    def check_alive(self) -> None:
        """If the driver was killed, the hand is still pulling: start another just to release it."""
        if self._process.poll() is None or self._released:
            return
        self.release()
        try:
            Robot(replace(self._settings, home=False)).close()
        except UserError as error:
            raise UserError(f"The driver died. Switch the hand off. {error}") from error
        raise UserError("The driver's process was stopped. The hand is released; start again.")

    def release(self) -> None:
        """For good, and without waiting."""
        # RuntimeError: a signal handler has interrupted a send, and its caller will be back.
        with self._lock, suppress(OSError, RuntimeError):
            self._released = True
            assert self._process.stdin
            self._process.stdin.close()

    def close(self) -> None:
        self.release()
        self._process.wait()

    def _send(self, message: object) -> None:
        with self._lock, suppress(OSError):  # check_alive reports a dead driver
            assert self._process.stdin
            if not self._released:
                self._process.stdin.write(json.dumps(message).encode() + b"\n")
                self._process.stdin.flush()

    def _listen(self) -> None:
        assert self._process.stdout
        with self._process.stdout as pipe:
            for message in map(json.loads, pipe):
                self._error = message.get("error", self._error)
                if "status" in message:
                    self.status = Status(**message["status"])
                if "key" in message:
                    self.key, self.description = message["key"], message["description"]
                    self._connected = True
                    self._answered.set()
        self._answered.set()
