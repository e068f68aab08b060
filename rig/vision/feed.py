"""The user's own camera or tracker: any iterable of pictures, or of landmarks."""

import queue
import threading
import time
from collections.abc import Iterable, Iterator, Sized
from typing import Any

import numpy as np

from rig.helpers import UserError, landmarks
from rig.vision.frame import DEFAULT_FPS, Frame, judge_picture

STALL_S = 0.25
AT_ONCE_S = 0.001  # an item that comes this soon was lying ready, so the clock tells nothing of it
PALM_M = (0.03, 0.2)  # from wrist to middle knuckle; an adult's is about 0.09
WRONG_UNIT = 3  # times beyond those, it is no glitch
STALLED, FAILED = "the source has stopped", "the source has failed"
WHAT_FITS = (
    "A source must give BGR pictures, (height, width, 3) of uint8; or (21, 3) landmarks in metres; "
    "or None for no hand."
)


class Feed:
    """An item is asked for only when it can be used, so none is skipped or grows old here. That is
    done on a thread, so that a stall is noticed."""

    description = "your own source"

    def __init__(self, items: Iterable[Any], side: str | None) -> None:
        """`side` is the hand whose landmarks it gives; None if no one side is named."""
        self.kind, self._side = "video" if isinstance(items, Sized) else "camera", side
        self._wanted: queue.SimpleQueue[bool] = queue.SimpleQueue()
        self._given: queue.SimpleQueue[tuple[Any, float]] = queue.SimpleQueue()
        threading.Thread(target=self._fetch, args=(items,), daemon=True).start()

    def __iter__(self) -> Iterator[Frame]:
        t, given_at = -1 / DEFAULT_FPS, None
        while True:
            self._wanted.put(True)
            while True:
                try:
                    item, waited_s = self._given.get(timeout=STALL_S)
                    break
                except queue.Empty:
                    t, given_at = t + STALL_S, time.perf_counter()
                    yield Frame(t, problem=STALLED)
            if isinstance(item, StopIteration):
                return
            before, given_at = given_at, time.perf_counter()
            step = given_at - before if before and self.kind == "camera" else 0.0
            t += step if step and waited_s > AT_ONCE_S else max(step, 1 / DEFAULT_FPS)
            if isinstance(item, BaseException):
                yield Frame(t, problem=FAILED)  # so that the robot freezes at once
                raise item
            yield self._frame(item, t)

    def close(self) -> None:
        self._wanted.put(False)

    def _fetch(self, items: Iterable[Any]) -> None:
        try:
            iterator = iter(items)
            while self._wanted.get():
                asked_at = time.perf_counter()
                self._given.put((next(iterator), time.perf_counter() - asked_at))
        except BaseException as error:
            self._given.put((error, 0.0))

    def _frame(self, item: Any, t: float) -> Frame:
        if item is None:
            return Frame(t)
        try:
            array = np.array(item, order="C")  # a copy, as cameras reuse their buffers
        except ValueError:
            array = np.array(None)
        if array.dtype == np.uint8 and array.shape[2:] == (3,) and array.size:
            return Frame(t, array, problem=judge_picture(array))
        if array.shape != (21, 3) or array.dtype.kind not in "iuf":
            found = f"{array.dtype} of shape {array.shape}" if array.ndim else type(item).__name__
            raise UserError(f"{WHAT_FITS} This one gave {found}.")
        if self._side is None:
            raise UserError(
                'Landmarks are of one hand, and do not say which. Give hand="left" or "right".'
            )
        return Frame(t, world=array, side=self._side, problem=_judge_units(array.astype(float)))


def _judge_units(world: np.ndarray) -> str:
    wrist = world[landmarks.WRIST]
    palm = landmarks.length(world[landmarks.MIDDLE_MCP] - wrist)
    if abs(wrist[2]) < 1e-5 and (world[:, :2] > 0).all():  # from a corner, and depth from the wrist
        raise UserError(
            "Those landmarks are image coordinates, which distort the hand's angles. Give 3D "
            "landmarks in metres: in MediaPipe, hand_world_landmarks, not hand_landmarks."
        )
    if WRONG_UNIT * PALM_M[1] < palm < np.inf:
        raise UserError(
            f"Landmarks must be in metres, but this palm is {palm:.3g} long. If they are in "
            "millimetres, divide them by 1000; if in centimetres, by 100."
        )
    return (
        "the landmarks are not the size of a hand"
        if 0 < palm < PALM_M[0] or palm > PALM_M[1]
        else ""
    )
