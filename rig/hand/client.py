"""A program's handle on the driver's process: the only way to the hand."""

import json
import logging
import os
import threading
from collections.abc import Callable
from dataclasses import asdict, replace
from typing import Any, Self

from numpy.typing import ArrayLike

from rig.child import Child
from rig.hand.protocol import Command, NotHomed, Settings, decode_status
from rig.hand.state import LATCHED, Status
from rig.helpers import UserError, poses
from rig.sim import vendor_model

SLOW_CONNECTION_S = 2.0
WAKE_S = 0.2  # Windows delivers Ctrl-C only between waits

log = logging.getLogger(__name__)


class Latched(UserError):
    """A guard or the operator has released the hand, and it has not been re-armed."""


class Client:
    """Connects on construction. Any thread may call its methods."""

    def __init__(self, settings: Settings) -> None:
        if settings.sim:
            vendor_model.load()  # fetched here, where the user sees it and can interrupt it
        self._settings = settings
        self._send_lock = threading.RLock()  # a signal handler may interrupt a send
        self._changed = threading.Condition()
        self._sent = 0  # the number of the last command
        self._report: dict[str, Any] = {}
        self._failure: UserError | None = None
        self._closing = False
        self.greeting: dict[str, Any] = {}
        self._child = Child("rig.hand.driver_process", asdict(settings) | {"pid": os.getpid()})
        self._listener = threading.Thread(target=self._listen, daemon=True)
        self._listener.start()
        try:
            with self._changed:
                if not self._changed.wait_for(self._has_answered, SLOW_CONNECTION_S):
                    log.info("Waiting for the hand to start and home...")
            self._wait_for(self._has_answered)
        except BaseException:
            self.close()
            raise
        self.key: str = self.greeting["key"]  # names the unit's profile
        self.side: str | None = self.greeting["side"]  # known only if it was seen to start
        self.description: str = self.greeting["description"]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def move_to(self, pose: str | ArrayLike) -> Status:
        """Go to seven angles in degrees, or to a named pose, and hold it until the next command.

        Returns once the hand is there or blocked, or another thread has given another command.
        """
        number = self._send(Command.HOLD, poses.as_joints(pose).tolist())

        def is_over() -> bool:
            report = self._report
            ended = report["arrived"] or report["state"] in LATCHED
            return bool(report["handled"] > number or (report["handled"] == number and ended))

        self._wait_for(is_over)
        return self._unless_latched("The hand is released, and moves again only after rearm()")

    def follow(self, pose: str | ArrayLike | None) -> None:
        """One target of a stream, without waiting. With None, or no next one, the hand freezes."""
        self._send(Command.FOLLOW, None if pose is None else poses.as_joints(pose).tolist())

    def send(self, pose: str | ArrayLike | None) -> Status:
        """As `follow`, but waits the millisecond or two until the state shows what was sent."""
        self._call(Command.SEND, None if pose is None else poses.as_joints(pose).tolist())
        return self._unless_latched("The hand is released")

    def read(self) -> Status:
        """The driver's newest report, without waiting."""
        self._check()
        return decode_status(self._report)

    def release(self) -> None:
        """Turn the torque off. The next `move_to` or `follow` turns it on again, with a ramp."""
        if not self._closing:
            self._call(Command.RELEASE)

    def stop(self, wait: bool = True) -> None:
        """Release, and ignore every target until `rearm`. A signal handler must not `wait`."""
        if not self._closing:
            (self._call if wait else self._send)(Command.STOP)

    def rearm(self) -> None:
        """End a latched release. The hand moves at the next `move_to` or `follow`."""
        self._call(Command.REARM)
        self._unless_latched("The hand cannot be re-armed yet")

    def toggle(self, *others: "Client") -> None:
        """For an operator's key: `stop`, or `rearm` if the press is clearly deliberate.

        With `others`, it re-arms only if it would re-arm them all, and else stops them all.
        """
        hands = (self, *others)
        rearms = not others or all(hand._report["rearms"] for hand in hands)
        for hand in hands:
            hand._send(Command.TOGGLE if rearms else Command.STOP)

    def reset_object(self) -> None:
        """The twin's object goes back to where it waits, as soon as the hand is out of its way."""
        if not self._settings.object:
            raise UserError('There is no object. Make one with Hand(sim=True, object="cube").')
        self._call(Command.RESET_OBJECT)

    def disconnect(self) -> None:
        """Release and let the driver end, without waiting for it. A signal handler may call it."""
        self._closing = True
        self._child.send(json.dumps([0, Command.QUIT, None]).encode() + b"\n")

    def close(self) -> None:
        """Release the hand and free its port."""
        self.disconnect()
        self._listener.join()
        with self._send_lock:
            self._child.wait()

    def _has_answered(self) -> bool:
        return bool(self.greeting or self._failure)

    def _check(self) -> None:
        if self._failure:
            raise self._failure

    def _send(self, command: Command, joints: list[float] | None = None) -> int:
        self._check()
        with self._send_lock:
            self._sent = number = self._sent + 1
            self._child.send(json.dumps([number, command, joints]).encode() + b"\n")
        return number

    def _call(self, command: Command, joints: list[float] | None = None) -> None:
        number = self._send(command, joints)
        self._wait_for(lambda: self._report["handled"] >= number)

    def _wait_for(self, condition: Callable[[], bool]) -> None:
        with self._changed:
            while not self._changed.wait_for(lambda: self._failure or condition(), WAKE_S):
                pass
        self._check()

    def _unless_latched(self, problem: str) -> Status:
        status = self.read()
        if status.is_latched:
            raise Latched(f"{problem} ({status.state}: {status.message}).")
        return status

    def _listen(self) -> None:
        failure = UserError("The driver stopped before it reached the hand.")
        for message in self._child.messages():
            with self._changed:
                if "error" in message:
                    failure = (NotHomed if message["not_homed"] else UserError)(message["error"])
                self._report = message.get("report", self._report)
                self.greeting = message.get("greeting", self.greeting)
                self._changed.notify_all()
        if self.greeting and self._settings.look_only:
            return
        if self._closing:
            failure = UserError("This Hand is closed. Make a new one.")
        elif self.greeting:
            failure = self._release_without_driver()
        with self._changed:
            self._failure = failure
            self._changed.notify_all()

    def _release_without_driver(self) -> UserError:
        """The driver was killed, and the hand is still pulling: start another to release it."""
        try:
            Client(replace(self._settings, home=False)).close()
        except UserError as error:
            return UserError(f"The driver died. Switch 6 V off. {error}")
        return UserError("The driver's process was stopped. The hand is released; start again.")
