"""The one live loop: source, tracker, controller, smoothing, robot.

Frames are handled on a thread of their own. The main thread, which macOS requires for the window,
only draws the newest result and takes keys, so drawing never delays a command.
"""

import argparse
import signal
import sys
import threading
import time
from array import array
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from rig import cli
from rig.files import check_output
from rig.hand.client import STOP_SIGNALS, Robot, Settings
from rig.helpers import UserError, config, poses
from rig.latest import Latest
from rig.native_log import quieten_opencv
from rig.records.frame_log import FrameLog
from rig.smoothing import Smoother
from rig.stage import Stage, Step
from rig.ui.keys import ESCAPE, has_terminal, terminal_keys
from rig.vision.frame import BrokenSource, Frame, Pose, Source
from rig.vision.operator_hand import OperatorHand, open_tracker

if TYPE_CHECKING:
    from rig.ui.display import Display

NO_CHANNELS = np.full(7, np.nan, np.float32)
POLL_S = 0.02
GIL_SWITCH_S = 0.0002  # Python's 5 ms would let drawing hold up a frame for that long


@dataclass(frozen=True)
class Outcome:
    followed: int  # frames
    side: str | None  # of the hand that was followed
    abandoned: bool  # ended by a signal, by Escape or by closing the window
    why_none: str  # if no frame was followed


def is_camera(args: argparse.Namespace) -> bool:
    return bool(args.source.isdecimal())


def robot_settings(args: argparse.Namespace) -> Settings:
    return Settings(cli.chosen_port(args), args.sim, args.slew)


def open_source(args: argparse.Namespace) -> Source:
    quieten_opencv()
    try:
        import cv2
    except ImportError as error:
        remedy = "On Debian or Ubuntu, run: sudo apt install libgl1 libglib2.0-0"
        raise UserError(f"OpenCV cannot be loaded ({error}). {remedy}") from error
    from rig.vision.camera import Camera
    from rig.vision.sources import open_file

    cv2.setNumThreads(1)  # its jobs here are tiny, and the tracker needs the cores
    if is_camera(args):
        return Camera(min(int(args.source), 99), args.camera_size, args.camera_fps)
    return open_file(Path(args.source))


def run(args: argparse.Namespace, stage: Stage, side: str | None, drive: bool) -> Outcome:
    """Run a stage to its end. `side` is the default for --hand; `drive` asks for a robot."""
    for flag, path in ("--log", args.log), ("--record", args.record):
        if path and path.resolve() == Path(args.source).resolve():
            raise UserError(f"{flag} {path} would overwrite the source. Give it another name.")
    if args.record:
        check_output(args.record, "--record", ".mp4")
    log = FrameLog(args.log) if args.log else None
    with ExitStack() as cleanup:
        source = cleanup.enter_context(closing(open_source(args)))
        from rig.ui.display import Display
        from rig.vision import sources

        if isinstance(source, sources.Landmarks):
            hand = OperatorHand(None, args.hand)  # it holds one hand, so there is none to prefer
        else:
            tracker = open_tracker(args.tracker, args.model, isinstance(source, sources.Photos))
            hand = OperatorHand(cleanup.enter_context(closing(tracker)), args.hand or side)
        print(f"Source: {source.description}.")
        display = cleanup.enter_context(
            Display(stage, source.description, args.headless, args.record)
        )
        robot = cleanup.enter_context(Robot(robot_settings(args))) if drive else None
        if robot:
            print(f"Driving {robot.description}.")

        in_real_time = is_camera(args) or display.has_window or drive
        frames = sources.paced(source) if in_real_time and not is_camera(args) else source
        unattended = not display.has_window and not (is_camera(args) and has_terminal())
        stage.begin(unattended)
        if has_terminal() and not unattended:
            print(f"Keys: {stage.keys}")
        loop = _Loop(stage, hand, robot, log, draw_all=bool(args.record) and not in_real_time)
        loop.run(frames, display)
        # The log and the video are worth keeping whatever ended the run, except a broken file.
        if isinstance(loop.failure, BrokenSource):
            raise loop.failure
    if log:
        log.save()
    if loop.failure:
        raise loop.failure
    return loop.summarise()


class _Loop:
    def __init__(
        self,
        stage: Stage,
        hand: OperatorHand,
        robot: Robot | None,
        log: FrameLog | None,
        draw_all: bool,
    ) -> None:
        self.failure: Exception | None = None
        self._stage, self._hand, self._robot, self._log = stage, hand, robot, log
        self._draw_all = draw_all
        self._stage_lock = threading.Lock()
        self._newest: Latest[Step] = Latest()
        self._stopping = self._abandoned = False
        self._latencies = array("f")
        self._followed: Counter[str] = Counter()  # frames, by side
        self._responsive_at = self._started_at = self._ended_at = time.perf_counter()

    def run(self, frames: Iterable[Frame], display: "Display") -> None:
        worker = threading.Thread(target=self._work, args=(frames,), daemon=True)
        sys.setswitchinterval(GIL_SWITCH_S)
        with self._stopped_by_signals(), terminal_keys(self._press):
            worker.start()
            try:
                self._show(display)
            except UserError as error:
                self.failure = error
            finally:
                self._stop()
                worker.join(config.FROZEN_WINDOW_S)

    def summarise(self) -> Outcome:
        count, followed = len(self._latencies), self._followed.total()
        why_none = f"No hand was followed: {self._hand.ignored or 'none was seen clearly'}."
        if count:
            median, slowest = np.percentile(self._latencies, [50, 99])
            print(
                f"Followed {followed} of {count} frames, at "
                f"{count / (self._ended_at - self._started_at):.0f} fps. Frame to command: "
                f"median {1000 * median:.1f} ms, 99th percentile {1000 * slowest:.1f} ms."
            )
        side = self._followed.most_common(1)[0][0] if followed else None
        return Outcome(followed, side, self._abandoned, why_none)

    def _work(self, frames: Iterable[Frame]) -> None:
        smoother = Smoother()
        try:
            for frame in frames:
                if self._stopping:
                    break
                self._record(self._command(frame, smoother))
        except Exception as error:
            self.failure = error
        finally:
            self._stop()

    def _command(self, frame: Frame, smoother: Smoother) -> Step:
        decoded_at = frame.decoded_at or time.perf_counter()
        pose = self._hand.see(frame)
        target = NO_CHANNELS if pose.obs is None else self._stage.controller(pose.obs)
        follow = not pose.problem and bool(np.isfinite(target).all())
        smoothed = smoother(target, frame.t) if follow else smoother.value
        now = self._ended_at = time.perf_counter()
        if self._robot:
            can_be_stopped = now - self._responsive_at < config.FROZEN_WINDOW_S
            # The driver clips to the unit's own safe range, which may be wider than the default.
            joints = poses.to_joints(smoothed, poses.FULL_RANGE)
            self._robot.follow(joints if follow and can_be_stopped else None)
        return Step(frame, pose, target, smoothed, now - decoded_at)

    def _record(self, step: Step) -> None:
        self._latencies.append(step.latency)
        self._followed[step.pose.side] += not step.pose.problem
        if self._log:
            self._log.add(step)
        with self._stage_lock:
            if not (self._stopping or self._stage.finished):
                self._stage.observe(step)
        self._newest.put(step)
        while self._draw_all and not (self._stopping or self._newest.wait_until_taken(POLL_S)):
            pass

    def _show(self, display: "Display") -> None:
        step = Step(Frame(0.0), Pose("waiting for the first frame"), NO_CHANNELS, NO_CHANNELS, 0.0)
        while not self._stopping:
            if display.draws:
                newest = self._newest.take(POLL_S)
            else:
                time.sleep(POLL_S)  # waking for each frame would only disturb the tracker
                newest = self._newest.take(0)
            step = newest or step
            if self._robot:
                self._robot.check_alive()
            if display.is_due(step, newest is not None):
                with self._stage_lock:
                    panel = self._stage.panel(step)
                status = self._robot.status if self._robot else None
                display.show(step, panel, status, len(self._latencies))
            self._press(display.poll_key())
            self._responsive_at = time.perf_counter()

    def _press(self, key: str) -> None:
        key = key.lower()
        if not key:
            return
        if key in self._stage.torque_keys and self._robot:
            self._robot.press_space()
        elif key == ESCAPE:
            self._abandon()
        else:
            with self._stage_lock:
                self._stage.press(key)
            if self._stage.finished:
                self._stop()

    def _stop(self) -> None:
        if self._robot:
            self._robot.release()
        self._stopping = True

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
