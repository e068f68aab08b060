"""A program's handle on the driver's process: the only way to the hand."""

import weakref
from typing import Self

from numpy.typing import ArrayLike

from rig.hand.connection import Connection
from rig.hand.protocol import Command, Settings
from rig.hand.state import Status
from rig.helpers import UserError, poses


class Latched(UserError):
    """A guard or the operator has released the hand, and it has not been re-armed."""


class Client:
    """Connects on construction, and closes once nothing refers to it. Any thread may call it."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._driver = Connection(settings)
        weakref.finalize(self, self._driver.close)
        self.key, self.description, self.side, self.readings_change = self._driver.greeting

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def move_to(self, pose: str | ArrayLike) -> Status:
        """Go to seven angles in degrees, or to a named pose, and hold it until the next command.

        Returns once the hand is there or blocked, or another thread has given another command.
        """
        number = self._driver.send(Command.HOLD, poses.as_joints(pose).tolist())

        def is_over() -> bool:
            report = self._driver.report
            has_ended = report.arrived or report.status.is_latched
            return report.handled > number or (report.handled == number and has_ended)

        self._driver.wait_for(is_over)
        return self._unless_latched("The hand is released, and moves again only after rearm()")

    def follow(self, pose: str | ArrayLike | None) -> None:
        """One target of a stream, without waiting. With None, or no next one, the hand freezes."""
        self._driver.send(Command.FOLLOW, None if pose is None else poses.as_joints(pose).tolist())

    def send(self, pose: str | ArrayLike | None) -> Status:
        """As `follow`, but waits the millisecond or two until the state shows what was sent."""
        self._driver.call(Command.SEND, None if pose is None else poses.as_joints(pose).tolist())
        return self._unless_latched("The hand is released")

    def read(self) -> Status:
        """The driver's newest report, without waiting."""
        self._driver.check()
        return self._driver.report.status

    def release(self) -> None:
        """Turn the torque off. The next `move_to` or `follow` turns it on again, with a ramp."""
        if not self._driver.is_closing:
            self._driver.call(Command.RELEASE)

    def stop(self, wait: bool = True) -> None:
        """Release, and ignore every target until `rearm`. A signal handler must not `wait`."""
        if not self._driver.is_closing:
            (self._driver.call if wait else self._driver.send)(Command.STOP)

    def rearm(self) -> None:
        """End a latched release. The hand moves at the next `move_to` or `follow`."""
        self._driver.call(Command.REARM)
        self._unless_latched("The hand cannot be re-armed yet")

    def toggle(self, *others: "Client") -> None:
        """For an operator's key: `stop`, or `rearm` if the press is clearly deliberate.

        With `others`, it re-arms only if it would re-arm them all, and else stops them all.
        """
        hands = (self, *others)
        rearms = not others or all(hand._driver.report.rearms for hand in hands)
        for hand in hands:
            hand._driver.send(Command.TOGGLE if rearms else Command.STOP)

    def reset_object(self) -> None:
        """The twin's object goes back to where it waits, as soon as the hand is out of its way."""
        if not self._settings.object:
            raise UserError('There is no object. Make one with Hand(sim=True, object="cube").')
        self._driver.call(Command.RESET_OBJECT)

    def disconnect(self) -> None:
        """Release and let the driver end, without waiting for it. A signal handler may call it."""
        self._driver.close(wait=False)

    def close(self) -> None:
        """Release the hand and free its port."""
        self._driver.close()

    def _unless_latched(self, problem: str) -> Status:
        status = self.read()
        if status.is_latched:
            raise Latched(f"{problem} ({status.state}: {status.message}).")
        return status
