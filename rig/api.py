"""`Hand` and `Operator`: the robot and the operator's hand, for your own programs.

The four stages are built on these two. See docs/python.md.
"""

import os
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from functools import partial
from numbers import Real
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from rig.hand.client import Client, Latched
from rig.hand.protocol import NotHomed, Settings
from rig.hand.state import Status
from rig.helpers import Calibration, UserError, config, mapping
from rig.sample import NO_CHANNELS, Controller, Sample
from rig.sim.scene import OBJECTS
from rig.vision.frame import Frame
from rig.vision.pacing import paced
from rig.vision.setup import VisionSettings, open_source, open_tracker
from rig.vision.smoothing import Smoother

if TYPE_CHECKING:
    from rig.policy import Policy

__all__ = [
    "Hand",
    "Latched",
    "NotHomed",
    "Operator",
    "Sample",
    "Status",
    "UserError",
    "VisionSettings",
]

FilePath = str | os.PathLike[str]
NO_COMMAND = "the controller gave no command"


class Hand(Client):
    """The robot, behind the driver and all of its guards.

    `port` is a serial port; without one it is $AERO_HAND_PORT, or else found by its USB id.
    `sim` drives the physics twin instead, and `object` names something for it to hold. `slew` is
    the most that a joint may move, as a fraction of its range, in 1/30 s. `home` runs the hand's
    homing first.
    """

    def __init__(
        self,
        port: FilePath | None = None,
        sim: bool = False,
        slew: float = config.DEFAULT_SLEW,
        home: bool = False,
        object: str | None = None,
    ) -> None:
        lowest, highest = config.SLEW_RANGE
        if not (isinstance(slew, Real) and lowest <= slew <= highest):
            raise UserError(f"slew must be a number from {lowest} to {highest}, not {slew!r}.")
        if sim and port:
            raise UserError("Give either a port or sim=True, not both.")
        if object is not None and not (isinstance(object, str) and object in OBJECTS):
            raise UserError(f"object must be one of {', '.join(OBJECTS)}, not {object!r}.")
        if object and not sim:
            raise UserError("An object is for the simulated hand: add --sim (in Python, sim=True).")
        name = os.fspath(port) if port else None
        super().__init__(Settings(name, bool(sim), float(slew), bool(home), object))


class Operator:
    """Iterate over it for one `Sample` a frame: a camera's newest, or every frame of a file.

    `source` is a camera's number, a video, photos or a landmark file. `hand` is "left" or "right";
    the default is the calibrated one. `calibration` is a file or a Calibration; the default is
    calibration.json here, or else the bundled one. `policy` is a checkpoint, or any function from a
    canonical pose to channels; the default is the expert. A policy that training found unsafe is
    refused without `force`.
    """

    def __init__(
        self,
        source: int | FilePath = 0,
        hand: str | None = None,
        calibration: FilePath | Calibration | None = None,
        policy: FilePath | Controller | None = None,
        vision: VisionSettings | None = None,
        force: bool = False,
    ) -> None:
        if hand not in (None, *config.SIDES):
            raise UserError(f'hand must be "left", "right" or None, not {hand!r}.')
        if not isinstance(calibration, Calibration):
            calibration = Calibration.load(calibration or mapping.default_calibration_path())
        self.calibration = calibration
        self.controller: Controller = partial(mapping.expert, calibration=calibration)
        self.policy: Policy | None = None
        vision, is_file = vision or VisionSettings(), isinstance(policy, str | os.PathLike)
        with ExitStack() as cleanup, ThreadPoolExecutor(1) as background:
            # Importing torch takes as long as opening a camera, so do both at once.
            loading = background.submit(_load_policy, policy) if is_file else None
            try:
                self._open(source, hand, vision, cleanup)
            finally:  # a bad policy is named first, as if it had been loaded first
                if policy is not None:
                    self._use(loading.result() if loading else policy, force)
            self._cleanup = cleanup.pop_all()
        self.description = self._source.description
        self.is_live = self._source.kind == "camera"
        self._frames = iter(self._source)
        self._smoother = Smoother()
        self._in_use = threading.Lock()
        self._stopped = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __iter__(self) -> Iterator[Sample]:
        return self.samples()

    def samples(self, real_time: bool = False) -> Iterator[Sample]:
        """With `real_time`, a file plays at its own rate and skips frames that are already old."""
        frames: Iterator[Frame] = iter(self._next_frame, None)
        if real_time and not self.is_live:
            frames = paced(frames, lambda: self._stopped)
        for frame in frames:
            with self._in_use:
                if self._stopped:
                    return
                sample = self._sample(frame)
            yield sample

    @property
    def ignored(self) -> str:
        """Why a hand that was in view was passed over, the last time that one was."""
        return self._hand.ignored

    def stop(self) -> None:
        """End the iteration. Any thread or signal handler may call it."""
        self._stopped = True

    def close(self) -> None:
        self.stop()
        with self._in_use:
            self._cleanup.close()

    def _open(
        self, source: int | FilePath, side: str | None, vision: VisionSettings, cleanup: ExitStack
    ) -> None:
        self._source = cleanup.enter_context(closing(open_source(source, vision)))
        from rig.vision.operator_hand import OperatorHand  # OpenCV has been set up by now

        if self._source.kind == "landmarks":  # it holds one hand, so there is none to prefer
            self._hand = OperatorHand(None, side)
        else:
            tracker = open_tracker(vision.tracker, vision.model, self._source.kind == "photos")
            cleanup.callback(tracker.close)
            self._hand = OperatorHand(tracker, side or self.calibration.side)

    def _use(self, policy: Any, force: bool) -> None:
        if not callable(policy):
            raise UserError(f"policy must be a checkpoint's path or a function, not {policy!r}.")
        self.controller = policy
        if hasattr(policy, "recognise"):
            self.policy = policy
            if not (policy.is_safe or force):
                raise UserError(
                    f"Training found this policy unsafe. {policy.problems[0]} To let it drive a "
                    "hand all the same, pass --force (in Python, force=True)."
                )

    def _next_frame(self) -> Frame | None:
        with self._in_use:
            return None if self._stopped else next(self._frames, None)

    def _sample(self, frame: Frame) -> Sample:
        decoded_at = frame.decoded_at or time.perf_counter()
        seen = self._hand.see(frame)  # the tracker, then landmarks.py
        target = NO_CHANNELS if seen.obs is None else np.asarray(self.controller(seen.obs))
        if target.shape != NO_CHANNELS.shape:
            raise UserError(f"A policy must return seven channels, not shape {target.shape}.")
        problem = seen.problem or ("" if np.isfinite(target).all() else NO_COMMAND)
        if not problem:
            self._smoother(target, frame.t, restart=frame.still)
        return Sample(
            frame.t,
            problem,
            seen.side,
            self._smoother.value.copy(),
            target,
            frame.image,
            seen.world,
            seen.pixels,
            seen.obs,
            still=frame.still,
            latency=time.perf_counter() - decoded_at,
            recognise=self.policy.recognise if self.policy else None,
        )


def _load_policy(path: Any) -> "Policy":
    from rig.policy import Policy

    return Policy.load(path)
