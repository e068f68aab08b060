"""The one live loop: the operator's samples go to the hand, the stage and the outputs.

The calling thread tracks and commands. Drawing and keys have threads of their own, so neither
delays a command, and nothing delays the stop key.
"""

import logging
import signal
import sys
import threading
import time
from array import array
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import zip_longest
from typing import TypeVar

import numpy as np

from rig.api import Hand, Latched, Operator, Status
from rig.child import STOP_SIGNALS
from rig.hand.state import ARMED
from rig.helpers import UserError, config, poses
from rig.latest import Latest
from rig.outputs import Outputs
from rig.replay import Replay
from rig.sample import NO_CHANNELS, Sample
from rig.stage import Stage
from rig.ui.keys import ENTER, ESCAPE, has_terminal, terminal_keys
from rig.vision.frame import BrokenSource

STOP_KEYS = (" ", "t")  # whenever a robot is driven, these never reach the stage
POLL_S = 0.02
PHOTO_HOLD_S = 0.3  # after the robot has reached a photo's pose
GIL_SWITCH_S = 0.0002  # Python's 5 ms would let drawing hold up a frame for that long

T = TypeVar("T")
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Outcome:
    followed: int  # samples
    side: str | None  # of the hand that was followed, if it was only one
    abandoned: bool  # ended by a signal, by Escape or by closing the window
    why_none: str  # if no frame was followed


def run(
    stage: Stage, operator: Operator | Replay, hands: Sequence[Hand], outputs: Outputs
) -> Outcome:
    """Run a stage to its end, and release the hands. Call it on the main thread.

    `hands` holds none, or a robot for each of the operator's hands, the left one first.
    """
    log.info("Source: %s.", operator.description)
    for side, hand in zip(config.SIDES, hands, strict=False):
        log.info("%s %s.", f"Your {side} hand drives" if hands[1:] else "Driving", hand.description)
    loop = _Loop(stage, operator, hands, outputs)
    loop.run()
    return loop.summarise()


@contextmanager
def naming(side: str | None) -> Iterator[None]:
    """With two robots, an error says which it is about."""
    try:
        yield
    except UserError as error:
        if side is None:
            raise
        raise type(error)(f"The {side} robot: {error}") from error


class _Loop:
    def __init__(
        self, stage: Stage, operator: Operator | Replay, hands: Sequence[Hand], outputs: Outputs
    ) -> None:
        import cv2  # only here, as --help can do without it

        from rig.ui.display import Display

        cv2.setNumThreads(1)  # its jobs here are tiny, and the tracker needs the cores
        self._stage, self._operator, self._hands, self._outputs = stage, operator, hands, outputs
        self._sides = config.SIDES if operator.is_both else [None]
        self._window = outputs.window if outputs.window and outputs.window.has_screen() else None
        self._real_time = bool(operator.is_live or self._window or hands)
        twin = hands[0].read().twin if hands else None
        self._has_object = bool(twin and twin.object)
        self._keys = f"SPACE stop robot    {stage.keys}" if hands else stage.keys
        if self._has_object:
            self._keys += "    o object"
        self._display = Display(
            stage.title, self._keys, operator.description, self._window, outputs.video
        )
        self._stage_lock = threading.Lock()
        self._newest: Latest[list[Sample]] = Latest()
        self._stopping = self._abandoned = False
        self._latencies = array("f")
        self._followed: Counter[str] = Counter()  # frames, by side
        self._started_at = self._ended_at = time.perf_counter()

    def run(self) -> None:
        unattended = not self._window and not (self._operator.is_live and has_terminal())
        if self._stage.controller:
            self._operator.controller = self._stage.controller
        self._stage.begin(unattended)
        if has_terminal() and not unattended:
            log.info("Keys: %s", self._keys)
        if self._window:
            self._window.listen(self._press, self._fail)
        # With no clock to keep to, a video gets every frame, so the loop itself draws.
        draws_all = bool(self._outputs.video) and not self._real_time
        drawing = threading.Thread(target=self._keep_drawing, daemon=True)
        sys.setswitchinterval(GIL_SWITCH_S)
        with self._stopped_by_signals(), terminal_keys(self._press):
            if not draws_all:
                drawing.start()
            try:
                for samples in self._operator.frames(self._real_time):
                    self._each_robot(self._command, samples)
                    self._record(samples)
                    if draws_all:
                        self._draw(samples, is_new=True)
                    elif samples[0].still:
                        self._wait_for_hands(samples)
            except BrokenSource:
                raise
            except UserError as error:
                self._fail(error)
            finally:
                self._stop()
                if drawing.is_alive():
                    drawing.join()
                self._display.close()

    def summarise(self) -> Outcome:
        count, followed = len(self._latencies), self._followed.total()
        why_none = f"No hand was followed: {self._operator.ignored or 'none was seen clearly'}."
        if count:
            median, slowest = 1000 * np.percentile(self._latencies, [50, 99])
            fps = count / (self._ended_at - self._started_at)
            counts = str(followed)
            if self._operator.is_both:
                counts = " and ".join(f"{self._followed[s]} ({s})" for s in config.SIDES)
            summary = f"Followed {counts} of {count} frames, at {fps:.0f} fps."
            if slowest:  # a replay has no frames to time
                summary += (
                    f" Frame to command: median {median:.1f} ms, 99th percentile {slowest:.1f} ms."
                )
            log.info(summary)
        side = (
            self._followed.most_common(1)[0][0] if followed and not self._operator.is_both else None
        )
        return Outcome(followed, side, self._abandoned, why_none)

    def _joints(self, sample: Sample) -> np.ndarray | None:
        can_be_stopped = not self._window or self._window.takes_keys()
        if not (sample.followed and can_be_stopped):
            return None
        # The driver clips to the unit's own safe range, which may be wider than the default.
        return poses.to_joints(sample.channels, poses.FULL_RANGE)

    def _each_robot(self, action: Callable[[Hand, Sample], T], samples: list[Sample]) -> list[T]:
        results = []
        for side, hand, sample in zip(self._sides, self._hands, samples, strict=False):
            with naming(side):
                results.append(action(hand, sample))
        return results

    def _command(self, hand: Hand, sample: Sample) -> None:
        if sample.relaxes and hand.read().state in ARMED:
            hand.release()
        hand.follow(self._joints(sample))

    def _wait_for_hands(self, photos: list[Sample]) -> None:
        def wait(hand: Hand, photo: Sample) -> bool:
            if (joints := self._joints(photo)) is not None:
                with suppress(Latched):
                    hand.move_to(joints)
            return joints is not None

        if any(self._each_robot(wait, photos)):
            time.sleep(PHOTO_HOLD_S)

    def _statuses(self, samples: list[Sample]) -> list[Status]:
        return self._each_robot(lambda hand, _: hand.read(), samples)

    def _record(self, samples: list[Sample]) -> None:
        self._ended_at = time.perf_counter()
        self._latencies.append(samples[0].latency)
        if self._outputs.log:
            for sample, status in zip_longest(samples, self._statuses(samples)):
                self._outputs.log.add(sample, status)
        with self._stage_lock:
            for sample in samples:
                self._followed[sample.side] += sample.followed
                if not self._stage.finished:
                    self._stage.observe(sample)
        self._newest.put(samples)

    def _keep_drawing(self) -> None:
        waiting = "waiting for the first frame"
        samples = [Sample(0, waiting, s or "right", NO_CHANNELS, NO_CHANNELS) for s in self._sides]
        while not self._stopping:
            if self._display.draws:
                newest = self._newest.take(POLL_S)
            else:
                time.sleep(POLL_S)  # waking for each frame would only disturb the tracker
                newest = self._newest.take(0)
            samples = newest or samples
            self._draw(samples, newest is not None)

    def _draw(self, samples: list[Sample], is_new: bool) -> None:
        try:
            if self._display.is_due(samples[0], is_new):
                with self._stage_lock:
                    panel = self._stage.panel(max(samples, key=lambda sample: sample.followed))
                self._display.show(samples, panel, self._statuses(samples), len(self._latencies))
        except Exception as error:
            self._fail(error)

    def _press(self, key: str) -> None:
        key = key.lower().replace("\r", ENTER)
        if not key or self._stopping:
            return
        try:
            if key in STOP_KEYS and self._hands:
                Hand.toggle(*self._hands)
            elif key == "o" and self._has_object:
                for hand in self._hands:
                    hand.reset_object()
            elif key == ESCAPE:
                self._abandon()
            else:
                with self._stage_lock:
                    self._stage.press(key)
                if self._stage.finished:
                    self._stop()
        except Exception as error:  # or this thread would die, and take the stop key with it
            self._fail(error)

    def _stop(self) -> None:
        self._stopping = True
        for hand in self._hands:
            hand.disconnect()
        self._operator.stop()

    def _fail(self, error: Exception) -> None:
        if not self._stopping:  # after that, errors only say that the hand has been closed
            self._outputs.report(error)
        self._stop()

    def _abandon(self, *_: object) -> None:
        self._abandoned = True
        self._stop()

    @contextmanager
    def _stopped_by_signals(self) -> Iterator[None]:
        before = {number: signal.signal(number, self._abandon) for number in STOP_SIGNALS}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)
