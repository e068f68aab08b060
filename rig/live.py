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
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import numpy as np

from rig.api import Hand, Latched, Operator
from rig.child import STOP_SIGNALS
from rig.helpers import UserError, poses
from rig.latest import Latest
from rig.outputs import Outputs
from rig.sample import NO_CHANNELS, Sample
from rig.stage import Stage
from rig.ui.keys import ESCAPE, has_terminal, terminal_keys
from rig.vision.frame import BrokenSource

POLL_S = 0.02
PHOTO_HOLD_S = 0.3  # after the robot has reached a photo's pose
GIL_SWITCH_S = 0.0002  # Python's 5 ms would let drawing hold up a frame for that long

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Outcome:
    followed: int  # frames
    side: str | None  # of the hand that was followed
    abandoned: bool  # ended by a signal, by Escape or by closing the window
    why_none: str  # if no frame was followed


def run(stage: Stage, operator: Operator, hand: Hand | None, outputs: Outputs) -> Outcome:
    """Run a stage to its end, and release the hand. Call it on the main thread."""
    log.info("Source: %s.", operator.description)
    if hand:
        log.info("Driving %s.", hand.description)
    loop = _Loop(stage, operator, hand, outputs)
    loop.run()
    return loop.summarise()


class _Loop:
    def __init__(
        self, stage: Stage, operator: Operator, hand: Hand | None, outputs: Outputs
    ) -> None:
        import cv2  # only here, as --help can do without it

        from rig.ui.display import Display

        cv2.setNumThreads(1)  # its jobs here are tiny, and the tracker needs the cores
        self._stage, self._operator, self._hand, self._outputs = stage, operator, hand, outputs
        self._window = outputs.window if outputs.window and outputs.window.has_screen() else None
        self._real_time = bool(operator.is_live or self._window or hand)
        torque_key = "SPACE" if " " in stage.torque_keys else "t"
        twin = hand.read().twin if hand else None
        self._has_object = bool(twin and twin.object)
        self._keys = stage.keys + "    o object" * self._has_object
        self._display = Display(
            stage.title, self._keys, torque_key, operator.description, self._window, outputs.video
        )
        self._stage_lock = threading.Lock()
        self._newest: Latest[Sample] = Latest()
        self._stopping = self._abandoned = False
        self._latencies = array("f")
        self._followed: Counter[str] = Counter()  # frames, by side
        self._started_at = self._ended_at = time.perf_counter()

    def run(self) -> None:
        unattended = not self._window and not (self._operator.is_live and has_terminal())
        self._operator.controller = self._stage.controller or self._operator.controller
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
                for sample in self._operator.samples(self._real_time):
                    self._command(sample)
                    self._record(sample)
                    if draws_all:
                        self._draw(sample, is_new=True)
                    elif sample.still:
                        self._wait_for_hand(sample)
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
            log.info(
                f"Followed {followed} of {count} frames, at {fps:.0f} fps. Frame to command: "
                f"median {median:.1f} ms, 99th percentile {slowest:.1f} ms."
            )
        side = self._followed.most_common(1)[0][0] if followed else None
        return Outcome(followed, side, self._abandoned, why_none)

    def _joints(self, sample: Sample) -> np.ndarray | None:
        can_be_stopped = not self._window or self._window.takes_keys()
        if not (sample.followed and can_be_stopped):
            return None
        # The driver clips to the unit's own safe range, which may be wider than the default.
        return poses.to_joints(sample.channels, poses.FULL_RANGE)

    def _command(self, sample: Sample) -> None:
        if self._hand:
            self._hand.follow(self._joints(sample))

    def _wait_for_hand(self, photo: Sample) -> None:
        if self._hand and (joints := self._joints(photo)) is not None:
            with suppress(Latched):
                self._hand.move_to(joints)
            time.sleep(PHOTO_HOLD_S)

    def _record(self, sample: Sample) -> None:
        self._ended_at = time.perf_counter()
        self._latencies.append(sample.latency)
        self._followed[sample.side] += sample.followed
        if self._outputs.log:
            self._outputs.log.add(sample)
        with self._stage_lock:
            if not self._stage.finished:
                self._stage.observe(sample)
        self._newest.put(sample)

    def _keep_drawing(self) -> None:
        sample = Sample(0.0, "waiting for the first frame", "right", NO_CHANNELS, NO_CHANNELS)
        while not self._stopping:
            if self._display.draws:
                newest = self._newest.take(POLL_S)
            else:
                time.sleep(POLL_S)  # waking for each frame would only disturb the tracker
                newest = self._newest.take(0)
            sample = newest or sample
            self._draw(sample, newest is not None)

    def _draw(self, sample: Sample, is_new: bool) -> None:
        try:
            if self._display.is_due(sample, is_new):
                with self._stage_lock:
                    panel = self._stage.panel(sample)
                status = self._hand.read() if self._hand else None
                self._display.show(sample, panel, status, len(self._latencies))
        except Exception as error:
            self._fail(error)

    def _press(self, key: str) -> None:
        key = key.lower()
        if not key or self._stopping:
            return
        try:
            if key in self._stage.torque_keys and self._hand:
                self._hand.toggle()
            elif key == "o" and self._hand and self._has_object:
                self._hand.reset_object()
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
        if self._hand:
            self._hand.disconnect()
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
