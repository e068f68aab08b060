"""The pipes to the driver's process. Apart from Client, so that its thread keeps none alive."""

import logging
import os
import threading
from collections.abc import Callable
from dataclasses import replace

from rig.child import Child
from rig.hand.protocol import Command, Greeting, NotHomed, Report, Settings
from rig.helpers import UserError

SLOW_CONNECTION_S = 2.0
WAKE_S = 0.2  # Windows delivers Ctrl-C only between waits

log = logging.getLogger(__name__)


class Connection:
    greeting: Greeting
    report: Report

    def __init__(self, settings: Settings) -> None:
        self.is_closing = self._is_greeted = False
        self._settings, self._pid = settings, os.getpid()
        self._send_lock = threading.RLock()  # a signal handler may interrupt a send
        self._changed = threading.Condition()
        self._sent = 0  # the number of the last command
        self._failure: UserError | None = None
        self._child = Child("rig.driver_process")
        self._child.send((settings, self._pid))
        self._listener = threading.Thread(target=self._listen, daemon=True)
        self._listener.start()
        try:
            with self._changed:
                if not self._changed.wait_for(self._has_answered, SLOW_CONNECTION_S):
                    log.info("Waiting for the hand to start and home...")
            self.wait_for(self._has_answered)
        except BaseException:
            self.close()
            raise

    def check(self) -> None:
        if os.getpid() != self._pid:
            raise UserError("A Hand works only in the process that made it, not in a forked one.")
        if self._failure:
            raise self._failure

    def send(self, command: Command, joints: list[float] | None = None) -> int:
        """Returns the command's number."""
        self.check()
        with self._send_lock:
            self._sent = number = self._sent + 1
            self._child.send((number, command, joints))
        return number

    def call(self, command: Command, joints: list[float] | None = None) -> None:
        number = self.send(command, joints)
        self.wait_for(lambda: self.report.handled >= number)

    def wait_for(self, condition: Callable[[], bool]) -> None:
        with self._changed:
            while not self._changed.wait_for(lambda: self._failure or condition(), WAKE_S):
                pass
        self.check()

    def close(self, wait: bool = True) -> None:
        if os.getpid() != self._pid:
            return
        self.is_closing = True
        self._child.send((0, Command.QUIT, None))
        # The garbage collector may call this on any thread.
        if wait and threading.current_thread() is not self._listener:
            self._listener.join()
            with self._send_lock:
                self._child.wait()

    def _has_answered(self) -> bool:
        return bool(self._is_greeted or self._failure)

    def _listen(self) -> None:
        failure = UserError("The driver stopped before it reached the hand.")
        for message in self._child.messages():
            with self._changed:
                if "error" in message:
                    failure = (NotHomed if message["not_homed"] else UserError)(message["error"])
                else:
                    self.report = message["report"]
                if "greeting" in message:
                    self.greeting, self._is_greeted = message["greeting"], True
                self._changed.notify_all()
        if self._is_greeted and self._settings.look_only:
            return
        if self.is_closing:
            failure = UserError("This Hand is closed. Make a new one.")
        elif self._is_greeted:
            failure = self._release_without_driver()
        with self._changed:
            self._failure = failure
            self._changed.notify_all()

    def _release_without_driver(self) -> UserError:
        """The driver was killed, and the hand is still pulling: start another to release it."""
        try:
            Connection(replace(self._settings, home=False)).close()
        except UserError as error:
            return UserError(f"The driver died. Switch 6 V off. {error}")
        return UserError("The driver's process was stopped. The hand is released; start again.")
