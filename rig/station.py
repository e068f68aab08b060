"""What surrounds a stage's loop: the robots, the window, the log and the keys.

Keys and drawing have threads of their own, so nothing that the loop does can delay the stop key.
"""

import logging
import math
import signal
import sys
import threading
import time
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from itertools import zip_longest
from typing import TYPE_CHECKING, Any, Self, TypeVar

import numpy as np

from rig import cli
from rig.api import Hand, Latched, Status
from rig.child import STOP_SIGNALS
from rig.helpers import UserError, config, poses
from rig.latest import Latest
from rig.sample import NO_CHANNELS, Sample
from rig.ui.keys import ENTER, ESCAPE, has_terminal, terminal_keys
from rig.ui.panel import Panel
from rig.vision.frame import BrokenSource
from rig.vision.setup import import_opencv

if TYPE_CHECKING:
    from rig.tasks.teleoperation import TaskHand

STOP_KEYS = (" ", "t")  # whenever a robot is driven, these never reach the stage
KEY_REPEAT_S = 0.15  # an Enter this soon after the last is the key repeating
POLL_S = 0.02
PHOTO_HOLD_S = 0.3  # after the robot has reached a photo's pose
GIL_SWITCH_S = 0.0002  # Python's 5 ms would let drawing hold up a frame for that long

T = TypeVar("T")
log = logging.getLogger(__name__)


class Station:
    """Use it on the main thread. Save the stage's result inside its `with` block, so that a log or
    a video that fails cannot cost it."""

    def __init__(self, args: cli.Flags, title: str, keys: str, drive: bool) -> None:
        self.abandoned = False  # ended by a signal, by Escape or by closing the window
        self._args, self._title, self._help, self._drive = args, title, keys, drive
        self._cleanup = ExitStack()
        self._outputs = self._cleanup.enter_context(cli.open_outputs(args))
        self._robots: list[Any] = []  # Hands, or the TaskHand
        self._task: TaskHand | None = None
        self._frame: list[Sample] = []  # one for each of the operator's hands, the left one first
        self._frames, self._panel = 0, Panel()
        self._newest: Latest[tuple[list[Sample], Panel]] = Latest()
        self._keys: deque[str] = deque()
        self._entered_at = self._shown_at = -math.inf
        self._stopping = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *raised: Any) -> None:
        self._cleanup.__exit__(*raised)

    @property
    def has_window(self) -> bool:
        return bool(self._outputs.window and self._outputs.window.has_screen)

    @property
    def real_time(self) -> bool:
        """Is anyone or anything there to keep time for?"""
        return self.has_window or (self._drive and not self._args.task)

    def is_stopping(self) -> bool:
        return self._stopping

    def run(self, frames: Iterable[Sequence[T]], source: str, both: bool) -> Iterator[T]:
        """Connect the robots, and give each hand of each frame. `command` must follow each.

        However the loop ends, the robots are released.
        """
        with self._running(source, both):
            for frame in frames:
                self._frame = []
                yield from frame
                self._finish_frame()
                if self._stopping:
                    return

    def command(self, sample: Sample) -> None:
        """poses.py -> slew, guards -> SDK -> the robot of this sample's hand."""
        number = len(self._frame)
        self._frame.append(sample)
        if self._robots:
            with self._using(number) as robot:
                if sample.relaxes and robot.read().is_armed:
                    robot.release()
                if self._task:
                    self._task.watch(sample)
                robot.follow(self._joints(sample))

    def pressed(self) -> list[str]:
        """The keys since the last call, but for the ones that stop the robot or the run."""
        return [self._keys.popleft() for _ in range(len(self._keys))]

    def wants_panel(self) -> bool:
        """Would anyone see it, if `show` were called now?"""
        return self._display.draws or time.perf_counter() - self._shown_at > 5 * POLL_S

    def show(self, panel: Panel) -> None:
        """Of two hands, one that is followed has the say."""
        if not self._frame[1:] or self._frame[-1].followed:
            self._panel, self._shown_at = panel, time.perf_counter()

    def stop(self) -> None:
        self._stopping = True
        for robot in self._robots:
            robot.disconnect()

    @contextmanager
    def _running(self, source: str, both: bool) -> Iterator[None]:
        import_opencv()  # only here, as --help can do without it
        import cv2

        from rig.ui.display import Display

        cv2.setNumThreads(1)  # its jobs here are tiny, and the tracker needs the cores
        sys.setswitchinterval(GIL_SWITCH_S)
        self._sides: Sequence[str | None] = config.SIDES if both else [None]
        self._connect(both)
        log.info("Source: %s.", source)
        for side, robot in zip(self._sides, self._robots, strict=False):
            log.info("%s %s.", f"Your {side} hand drives" if side else "Driving", robot.description)
        keys = f"SPACE stop robot    {self._help}" if self._robots else self._help
        if self._args.object:
            keys += "    o object"
        if self._task:
            keys += "    w wrist    o again"
        if has_terminal():
            log.info("Keys: %s", keys)
        self._window = self._outputs.window if self.has_window else None
        self._display = Display(self._title, keys, source, self._window, self._outputs.video)
        if self._window:
            self._window.listen(self._press, self._fail)
        # With no clock to keep to, a video gets every frame, so the loop itself draws.
        self._draws_all = bool(self._outputs.video) and not self.real_time
        drawing = threading.Thread(target=self._keep_drawing, daemon=True)
        with self._stopped_by_signals(), terminal_keys(self._press):
            if not self._draws_all:
                drawing.start()
            try:
                yield
            except BrokenSource:
                raise
            except UserError as error:
                self._fail(error)
            finally:
                self.stop()
                if drawing.is_alive():
                    drawing.join()
                self._display.close()
                if self._task:
                    log.info("%s: %s attempts succeeded.", self._args.task, self._task.score)

    def _connect(self, both: bool) -> None:
        if self._args.task:
            from rig.tasks.teleoperation import TaskHand

            self._task = TaskHand(self._args.task, self._args.slew)
            self._robots = [self._task]
        else:
            hands = cli.open_hands(self._args, self._drive, both)
            self._robots = self._cleanup.enter_context(hands)

    @contextmanager
    def _using(self, number: int) -> Iterator[Hand]:
        """A robot that fails ends the run, and what was made until then is still saved."""
        try:
            with cli.naming(self._sides[number]):
                yield self._robots[number]
        except UserError as error:
            self._fail(error)

    def _joints(self, sample: Sample) -> np.ndarray | None:
        can_be_stopped = not self._window or self._window.takes_keys()
        if not (sample.followed and can_be_stopped):
            return None
        # The driver clips to the unit's own safe range, which may be wider than the default.
        return poses.to_joints(sample.channels, poses.FULL_RANGE)

    def _statuses(self) -> list[Status]:
        statuses = []
        for number in range(len(self._robots)):
            with self._using(number) as robot:
                statuses.append(robot.read())
        return statuses if len(statuses) == len(self._robots) else []

    def _finish_frame(self) -> None:
        self._frames += 1
        if self._outputs.log:
            for sample, status in zip_longest(self._frame, self._statuses()):
                self._outputs.log.add(sample, status)
        self._newest.put((self._frame, self._panel))
        if self._draws_all:
            self._draw(self._frame, self._panel, is_new=True)
        elif self._frame[0].still and self._robots:
            self._hold_photo()

    def _hold_photo(self) -> None:
        targets = [self._joints(photo) for photo in self._frame]
        for number, joints in enumerate(targets):
            if joints is not None:
                with self._using(number) as robot, suppress(Latched):
                    robot.move_to(joints)
        if any(joints is not None for joints in targets):
            time.sleep(PHOTO_HOLD_S)

    def _keep_drawing(self) -> None:
        waiting = partial(Sample, NO_CHANNELS, NO_CHANNELS, t=0, problem="waiting for a frame")
        samples = [waiting(side=side or "right") for side in self._sides]
        shown = samples, self._panel
        while not self._stopping:
            if self._display.draws:
                newest = self._newest.take(POLL_S)
            else:
                time.sleep(POLL_S)  # waking for each frame would only disturb the tracker
                newest = self._newest.take(0)
            shown = newest or shown
            self._draw(*shown, is_new=newest is not None)

    def _draw(self, samples: list[Sample], panel: Panel, is_new: bool) -> None:
        try:
            if self._display.is_due(samples[0], is_new):
                self._display.show(samples, panel, self._statuses(), self._frames)
        except Exception as error:
            self._fail(error)

    def _press(self, key: str) -> None:
        key = key.lower()
        try:
            if key in STOP_KEYS and self._robots:
                self._robots[0].toggle(*self._robots[1:])
            elif key == "w" and self._task:
                self._task.let_go()
            elif key == "o" and (self._args.object or self._task):
                for robot in self._robots:
                    robot.reset_object()
            elif key == ESCAPE:
                self._abandon()
            elif key in (ENTER, "\r", " "):
                before, self._entered_at = self._entered_at, time.perf_counter()
                if self._entered_at - before >= KEY_REPEAT_S:
                    self._keys.append(ENTER)
            elif key:
                self._keys.append(key)
        except Exception as error:  # or this thread would die, and take the stop key with it
            self._fail(error)

    def _fail(self, error: Exception) -> None:
        if not self._stopping:  # after that, errors only say that the hand has been closed
            self._outputs.report(error)
        self.stop()

    def _abandon(self, number: int | None = None, _: object = None) -> None:
        if self._stopping and number == signal.SIGINT:  # the stage's own code may never return
            raise KeyboardInterrupt
        self.abandoned |= not self._stopping
        self.stop()

    @contextmanager
    def _stopped_by_signals(self) -> Iterator[None]:
        before = {number: signal.signal(number, self._abandon) for number in STOP_SIGNALS}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)
