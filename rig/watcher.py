"""source -> tracker -> landmarks.py: what each frame shows of the operator's hands."""

import os
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

from rig.helpers import UserError, config
from rig.records import frame_log
from rig.sample import Sighting
from rig.vision import wrist
from rig.vision.frame import Frame
from rig.vision.operator_hand import OperatorHands
from rig.vision.pacing import paced
from rig.vision.setup import VisionSettings, open_source, open_tracker


class Watcher:
    def __init__(
        self,
        source: int | str | os.PathLike[str],
        hand: str | None,
        calibrated_side: str | None,
        vision: VisionSettings,
    ) -> None:
        if hand not in (None, *config.SIDES, config.BOTH):
            raise UserError(f'hand must be "left", "right", "both" or None, not {hand!r}.')
        if isinstance(source, str | os.PathLike) and os.fspath(source).endswith(".npz"):
            frame_log.recover(Path(source))
        self.is_both = hand == config.BOTH
        with ExitStack() as cleanup:
            opened, tracker = cleanup.enter_context(closing(open_source(source, vision))), None
            if opened.kind != "landmarks":  # which says what hand it holds
                tracker = open_tracker(vision.tracker, vision.model, opened.kind == "photos")
                cleanup.callback(tracker.close)
                hand = hand or calibrated_side
            self._cleanup = cleanup.pop_all()
        self.description, self.is_live = opened.description, opened.kind == "camera"
        self._hands = OperatorHands(tracker, config.SIDES if self.is_both else [hand])
        self._frames, self._fov = iter(opened), vision.camera_fov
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

    def _next_frame(self) -> Frame | None:
        with self._in_use:
            return None if self._stopped else next(self._frames, None)

    def _see(self, frame: Frame) -> Iterator[Sighting]:
        decoded_at = frame.decoded_at or time.perf_counter()
        for number, seen in enumerate(self._hands.see(frame)):
            locate = None
            if not (frame.image is None or seen.world is None or seen.pixels is None):
                camera = frame.image.shape, self._fov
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
