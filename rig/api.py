"""`Hand` and `Operator`: the robot and the operator's hand, for your own programs.

The four stages are built on these two. See docs/python.md.
"""

import os
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from functools import partial
from itertools import chain
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from rig.hand.client import Client, Latched
from rig.hand.protocol import NotHomed, Settings
from rig.hand.state import Status
from rig.helpers import Calibration, UserError, config, mapping
from rig.records import frame_log
from rig.sample import NO_CHANNELS, Controller, Sample
from rig.sim.scene import OBJECTS, Scene
from rig.vision import wrist
from rig.vision.frame import Frame, Observation
from rig.vision.operator_hand import OperatorHands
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
PICTURE_BACKGROUND = 40
MOST_TWIN_SLACK_DEG = 30
MOST_OVERSHOOT = 1.0  # beyond 0..1, that is clipped: more is a wrong unit, such as degrees
FORCE_IT = "To let it drive a hand all the same, pass --force (in Python, force=True)."
NO_COMMAND = "the controller gave no command"


class Hand(Client):
    """The robot, behind the driver and all of its guards.

    `port` is a serial port; without one it is $AERO_HAND_PORT, or else found by its USB id.
    `sim` drives the physics twin instead, and `object` names something for it to hold. `slew` is
    the most that a joint may move, as a fraction of its range, in 1/30 s. `home` runs the hand's
    homing first. `slack` makes the twin's fingers that many degrees slacker: one figure, or four.
    """

    def __init__(
        self,
        port: FilePath | None = None,
        sim: bool = False,
        slew: float = config.DEFAULT_SLEW,
        home: bool = False,
        object: str | None = None,
        slack: ArrayLike = 0.0,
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
        slacks = _four_slacks(slack)
        if any(slacks) and not sim:
            raise UserError("slack is for the simulated hand. A real hand's is found by touch.")
        name = os.fspath(port) if port else None
        super().__init__(Settings(name, bool(sim), float(slew), bool(home), object, slacks))

    def picture(self, width: int = 320, height: int = 320) -> np.ndarray:
        """(height, width, 3) BGR: the robot as it is now, drawn as the window draws it."""
        from rig.ui.robot_drawing import draw_robot

        status, image = self.read(), np.full((height, width, 3), PICTURE_BACKGROUND, np.uint8)
        draw_robot(image, status.twin or Scene.estimate(status.joints), mirrored=False)
        return image


class Operator:
    """Iterate over it for one `Sample` a frame: a camera's newest, or every frame of a file.

    `source` is a camera, a video, photos or a landmark file. `hand` is "left" or "right", by
    default the calibrated one; or "both", for two samples a frame, the left hand's first.
    `calibration` is a file or a Calibration; the default is calibration.json here, or else the
    bundled one. `policy` is a checkpoint, or any function from a canonical pose to channels; the
    default is the expert. A policy that training found unsafe is refused without `force`.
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
        if hand not in (None, *config.SIDES, config.BOTH):
            raise UserError(f'hand must be "left", "right", "both" or None, not {hand!r}.')
        self.is_both = hand == config.BOTH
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
        self._smoothers = [Smoother() for _ in self._hands.hands]
        self._fov = vision.camera_fov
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
        return chain.from_iterable(self.frames(real_time))

    def frames(self, real_time: bool = False) -> Iterator[list[Sample]]:
        """As `samples`, but with those of one frame together."""
        frames: Iterator[Frame] = iter(self._next_frame, None)
        if real_time and not self.is_live:
            frames = paced(frames, lambda: self._stopped)
        for frame in frames:
            with self._in_use:
                if self._stopped:
                    return
                samples = self._samples(frame)
            yield samples
            with self._in_use:
                if not self._stopped:
                    self._hands.search(frame)

    @property
    def ignored(self) -> str:
        """Why a hand that was in view was passed over, the last time that one was."""
        return self._hands.hands[0].ignored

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
        if isinstance(source, str | os.PathLike) and os.fspath(source).endswith(".npz"):
            frame_log.recover(Path(source))
        self._source = cleanup.enter_context(closing(open_source(source, vision)))
        tracker = None
        if self._source.kind != "landmarks":  # which says what hand it holds
            tracker = open_tracker(vision.tracker, vision.model, self._source.kind == "photos")
            cleanup.callback(tracker.close)
            side = side or self.calibration.side
        self._hands = OperatorHands(tracker, config.SIDES if self.is_both else [side])

    def _use(self, policy: Any, force: bool) -> None:
        if not callable(policy):
            raise UserError(f"policy must be a checkpoint's path or a function, not {policy!r}.")
        self.controller = policy
        if hasattr(policy, "recognise"):
            self.policy = policy
            if not (policy.is_safe or force):
                raise UserError(
                    " ".join(["Training found this policy unsafe.", *policy.problems[:1], FORCE_IT])
                )

    def _next_frame(self) -> Frame | None:
        with self._in_use:
            return None if self._stopped else next(self._frames, None)

    def _samples(self, frame: Frame) -> list[Sample]:
        decoded_at = frame.decoded_at or time.perf_counter()
        hands = self._hands.see(frame)  # the tracker, then landmarks.py
        commands = [
            self._command(frame, *pair) for pair in zip(hands, self._smoothers, strict=True)
        ]
        latency = time.perf_counter() - decoded_at
        return [
            Sample(
                frame.t,
                problem,
                seen.side,
                channels,
                target,
                frame.image,
                seen.world,
                seen.pixels,
                seen.obs,
                still=frame.still,
                latency=latency,
                locate=self._locator(frame, seen),
                recognise=self.policy.recognise if self.policy else None,
            )
            for seen, (problem, channels, target) in zip(hands, commands, strict=True)
        ]

    def _command(
        self, frame: Frame, seen: Observation, smoother: Smoother
    ) -> tuple[str, np.ndarray, np.ndarray]:
        """Why there is none; the smoothed channels; and the controller's own."""
        target = NO_CHANNELS if seen.obs is None else np.asarray(self.controller(seen.obs))
        if target.shape != NO_CHANNELS.shape:
            raise UserError(f"A policy must return seven channels, not shape {target.shape}.")
        problem = seen.problem or ("" if np.isfinite(target).all() else NO_COMMAND)
        if not problem:
            if not self.policy and abs(target - 0.5).max() > 0.5 + MOST_OVERSHOOT:
                raise UserError(
                    f"A policy must return channels from 0 to 1, not {target.round(1)}. If those "
                    "are joints in degrees, return poses.to_channels(joints)."
                )
            smoother(target, frame.t, restart=frame.still)
        return problem, smoother.value.copy(), target

    def _locator(self, frame: Frame, seen: Observation) -> Callable[[], np.ndarray] | None:
        if frame.image is None or seen.world is None or seen.pixels is None:
            return None
        return partial(
            wrist.locate, seen.world, seen.pixels, seen.side, frame.image.shape, self._fov
        )


def _four_slacks(slack: ArrayLike) -> tuple[float, ...]:
    with suppress(TypeError, ValueError):
        slacks = np.broadcast_to(np.asarray(slack, float), 4)
        if ((slacks >= 0) & (slacks <= MOST_TWIN_SLACK_DEG)).all():
            return tuple(slacks.tolist())
    raise UserError(
        f"slack must be degrees from 0 to {MOST_TWIN_SLACK_DEG}, or four such, not {slack!r}."
    )


def _load_policy(path: Any) -> "Policy":
    from rig.policy import Policy

    return Policy.load(path)
