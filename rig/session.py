"""A live stage's view of the world: iterate over it to see the operator, and `send` to move."""

import logging
import time
from array import array
from collections import Counter
from collections.abc import Iterator
from contextlib import closing

import numpy as np

from rig import cli
from rig.helpers import config
from rig.sample import NO_CHANNELS, Sighting
from rig.station import Station
from rig.ui.keys import has_terminal
from rig.watcher import Watcher

log = logging.getLogger(__name__)


class Session(Station):
    """Opens the source at once, and the robots last, as the loop starts.

    `side` is the hand to follow if --hand names none. With --hand both, the loop runs twice for
    each frame: for the left hand and its robot, then for the right.
    """

    def __init__(
        self,
        args: cli.Flags,
        title: str,
        side: str | None,
        keys: str = "q quit",
        drive: bool = True,
    ) -> None:
        super().__init__(args, title, keys, drive and not args.no_robot)
        with self._cleanup as opened:
            watcher = Watcher(args.source, args.hand, side, cli.vision(args))
            self._watcher = opened.enter_context(closing(watcher))
            self._cleanup = opened.pop_all()
        self._unsent: Sighting | None = None
        self._latencies = array("f")
        self._followed: Counter[str] = Counter()  # frames, by side

    @property
    def real_time(self) -> bool:
        return self._watcher.is_live or super().real_time

    @property
    def unattended(self) -> bool:
        """Is there nobody to press keys?"""
        return not self.has_window and not (self._watcher.is_live and has_terminal())

    @property
    def side(self) -> str | None:
        """Of the hand that was followed, if it was only one."""
        sides = self._followed.most_common(1)
        return sides[0][0] if sides and not self._watcher.is_both else None

    @property
    def why_none(self) -> str:
        """Why no hand was followed; nothing if one was."""
        reason = self._watcher.ignored or "none was seen clearly"
        return "" if self._followed.total() else f"No hand was followed: {reason}."

    def __iter__(self) -> Iterator[Sighting]:
        watcher, started_at = self._watcher, 0.0
        try:
            frames = watcher.frames(self.real_time)
            for sighting in self.run(frames, watcher.description, watcher.is_both):
                self._unsent, started_at = sighting, started_at or sighting.decoded_at
                yield sighting
                self.send(NO_CHANNELS)  # if the stage sent nothing, the robot freezes
        finally:
            self._summarise(time.perf_counter() - started_at)

    def send(self, channels: np.ndarray, target: np.ndarray | None = None) -> None:
        """Command this hand's robot, once. If the hand is not followed, or for NaN, it freezes.

        `target` is what the channels were before smoothing, for the log.
        """
        sighting, self._unsent = self._unsent, None
        if sighting:
            sample = sighting.with_command(channels, channels if target is None else target)
            self.command(sample)
            self._followed[sample.side] += sample.followed
            if sighting.number == self._watcher.is_both:  # the frame's last
                self._latencies.append(sample.latency)

    def stop(self) -> None:
        super().stop()
        self._watcher.stop()

    def _summarise(self, seconds: float) -> None:
        if count := len(self._latencies):
            followed = str(self._followed.total())
            if self._watcher.is_both:
                followed = " and ".join(f"{self._followed[s]} ({s})" for s in config.SIDES)
            median, slowest = 1000 * np.percentile(self._latencies, [50, 99])
            log.info(
                f"Followed {followed} of {count} frames, at {count / seconds:.0f} fps. "
                f"Frame to command: median {median:.1f} ms, 99th percentile {slowest:.1f} ms."
            )
