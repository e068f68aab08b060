"""source -> tracker -> landmarks.py: what each frame shows of the operator's hands."""

import os
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from rig.helpers import UserError, config
from rig.records import frame_log
from rig.sample import Sighting
from rig.vision import wrist
from rig.vision.feed import Feed
from rig.vision.frame import Frame, Source
from rig.vision.operator_hand import OperatorHands
from rig.vision.pacing import paced
from rig.vision.setup import VisionSettings, open_source, open_tracker


class Watcher:
    def __init__(
        self,
        source: object,
        hand: str | None,
        calibrated_side: str | None,
        vision: VisionSettings,
    ) -> None:
        if hand not in (None, *config.SIDES, config.BOTH, config.ANY):
            raise UserError(f'hand must be "left", "right", "both", "any" or None, not {hand!r}.')
        if isinstance(source, str | os.PathLike) and os.fspath(source).endswith(".npz"):
            frame_log.recover(Path(source))
        self.is_both, self._vision, side = hand == config.BOTH, vision, hand or calibrated_side
        opened: Source
        if isinstance(source, Iterable) and not isinstance(source, str | bytes):
            opened = Feed(source, None if side in (config.BOTH, config.ANY) else side or "right")
        else:
            opened = open_source(source, vision)
        side = hand if opened.kind == "landmarks" else side  # which says what hand it holds
        self._sides = config.SIDES if self.is_both else [side]
        self._hands = OperatorHands(None, self._sides)
        with ExitStack() as self._cleanup:
            self._cleanup.callback(opened.close)
            if not (opened.kind == "landmarks" or isinstance(opened, Feed)):
                self._start_tracking(opened.kind == "photos")
            self._cleanup = self._cleanup.pop_all()
        self.description, self.is_live = opened.description, opened.kind == "camera"
        self._frames = iter(opened)
        self._in_use = threading.Lock()
        self._stopped = False

    @property
    def ignored(self) -> str:
        """Why a hand that was in view was passed over, the last time that one was."""
        return self._hands.hands[0].ignored

    def frames(self, real_time: bool) -> Iterator[list[Sighting]]:
        """With `real_time`, a file plays at its own rate and skips frames that are already old."""
        frames: Iterator[Frame] = iter(self._next_frame, None)
        if real_time and not self.is_live:
            frames = paced(frames, lambda: self._stopped)
        for frame in frames:
            with self._in_use:
                if self._stopped:
                    return
                sightings = list(self._see(frame))
            yield sightings
            with self._in_use:  # after the commands, so that it delays none
                if not self._stopped:
                    self._hands.search(frame)

    def stop(self) -> None:
        """End the iteration. Any thread or signal handler may call it."""
        self._stopped = True

    def close(self) -> None:
        self.stop()
        with self._in_use:
            self._cleanup.close()

    def _start_tracking(self, stills: bool) -> None:
        tracker = open_tracker(self._vision.tracker, self._vision.model, stills)
        self._cleanup.callback(tracker.close)
        self._hands = OperatorHands(tracker, self._sides)

    def _next_frame(self) -> Frame | None:
        with self._in_use:
            return None if self._stopped else next(self._frames, None)

    def _see(self, frame: Frame) -> Iterator[Sighting]:
        if frame.image is not None and not self._hands.tracker:  # a feed shows only now what it is
            self._start_tracking(stills=False)
        decoded_at = frame.decoded_at or time.perf_counter()
        for number, seen in enumerate(self._hands.see(frame)):
            locate = None
            if not (frame.image is None or seen.world is None or seen.pixels is None):
                camera = frame.image.shape, self._vision.camera_fov
                locate = partial(wrist.locate, seen.world, seen.pixels, seen.side, *camera)
            yield Sighting(
                **vars(seen),
                t=frame.t,
                number=number,
                image=frame.image,
                still=frame.still,
                decoded_at=decoded_at,
                locate=locate,
            )
