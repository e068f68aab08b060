"""Play a file's frames at their own rate."""

import time
from collections.abc import Callable, Iterable, Iterator

from rig.helpers import config
from rig.vision.frame import Frame

LONGEST_CATCH_UP_S = 0.1  # a file that decodes slower than it plays must still show something
LONGEST_SLEEP_S = 0.05


def paced(frames: Iterable[Frame], stopped: Callable[[], bool] = lambda: False) -> Iterator[Frame]:
    """Each frame when it is due. As with a camera, one is skipped if its successor is due too.

    A photo is never skipped, and the time that its reader takes over it is not made up.
    """
    start, previous_t, asked_at = None, 0.0, 0.0
    for frame in frames:
        now = time.perf_counter()
        if start is None:
            start, previous_t = now - frame.t, frame.t
        period, previous_t = frame.t - previous_t, frame.t
        start -= max(period - config.LONGEST_GAP_S, 0)
        late = now - start - frame.t
        if frame.still:
            start += max(late, 0)
        elif late > period > 0 and now - asked_at < LONGEST_CATCH_UP_S:
            continue
        while (early := start + frame.t - time.perf_counter()) > 1e-6 and not stopped():
            time.sleep(min(early, LONGEST_SLEEP_S))
        yield frame
        asked_at = time.perf_counter()
