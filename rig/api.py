"""`Hand` and `Operator`: the robot and the operator's hand, for your own programs.

See docs/python.md.
"""

import os
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from itertools import chain
from numbers import Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from rig.hand.client import Client, Latched
from rig.hand.protocol import NotHomed, Settings
from rig.hand.scene import Scene
from rig.hand.state import Status
from rig.helpers import Calibration, UserError, config, mapping
from rig.sample import NO_CHANNELS, NO_POSE, Controller, Sample, Sighting
from rig.sim import vendor_model
from rig.sim.objects import OBJECTS
from rig.vision.setup import VisionSettings
from rig.vision.smoothing import Smoothing
from rig.watcher import Watcher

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
FORCE_IT = "To let it drive a hand all the same, pass --force (in Python, force=True)."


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
        if sim:
            vendor_model.load()  # fetched here, where the user sees it and can interrupt it
        name, thing = (str(word) if word else None for word in (port and os.fspath(port), object))
        super().__init__(Settings(name, bool(sim), float(slew), bool(home), thing, slacks))

    def picture(self, width: int = 320, height: int = 320) -> np.ndarray:
        """(height, width, 3) BGR: the robot as it is now, drawn as the window draws it."""
        from rig.ui.robot_drawing import draw_robot

        status, image = self.read(), np.full((height, width, 3), PICTURE_BACKGROUND, np.uint8)
        draw_robot(image, status.twin or Scene.estimate(status.joints), mirrored=False)
        return image


class Operator:
    """Iterate over it for one `Sample` a frame: a camera's newest, or every frame of a file.

    `source` is a camera, a video, photos or a landmark file; or an iterable of BGR pictures, or of
    (21, 3) landmarks in metres with None for no hand. `hand` is "left" or "right", by
    default the calibrated one; "any", for whichever is raised; or "both", for two samples a frame,
    the left hand's first.
    `calibration` is a file or a Calibration; the default is calibration.json here, or else the
    bundled one. `policy` is a checkpoint, or any function from a canonical pose to channels; the
    default is the expert. A policy that training found unsafe is refused without `force`.
    """

    def __init__(
        self,
        source: int | FilePath | Iterable[ArrayLike | None] = 0,
        hand: str | None = None,
        calibration: FilePath | Calibration | None = None,
        policy: FilePath | Controller | None = None,
        vision: VisionSettings | None = None,
        force: bool = False,
    ) -> None:
        if not isinstance(calibration, Calibration):
            calibration = Calibration.load(calibration or mapping.default_calibration_path())
        if policy is None:
            policy = partial(mapping.expert, calibration=calibration)
        with loading_policy(policy, force) as loading, ExitStack() as cleanup:
            watcher = Watcher(source, hand, calibration.side, vision or VisionSettings())
            self._watcher = cleanup.enter_context(closing(watcher))
            self._controller: Controller = loading.result()
            cleanup.pop_all()
        self._smooth = Smoothing()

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
        for sightings in self._watcher.frames(real_time):
            yield [self._sample(sighting) for sighting in sightings]

    def stop(self) -> None:
        """End the iteration. Any thread or signal handler may call it."""
        self._watcher.stop()

    def close(self) -> None:
        self._watcher.close()

    def _sample(self, seen: Sighting) -> Sample:
        target = NO_CHANNELS if seen.obs is NO_POSE else np.asarray(self._controller(seen.obs))
        if target.shape != NO_CHANNELS.shape:
            raise UserError(f"A policy must return seven channels, not shape {target.shape}.")
        recognise = getattr(self._controller, "recognise", None)
        return seen.with_command(self._smooth(target, seen), target, recognise)


def _four_slacks(slack: ArrayLike) -> tuple[float, ...]:
    with suppress(TypeError, ValueError):
        slacks = np.broadcast_to(np.asarray(slack, float), 4)
        if ((slacks >= 0) & (slacks <= MOST_TWIN_SLACK_DEG)).all():
            return tuple(slacks.tolist())
    raise UserError(
        f"slack must be degrees from 0 to {MOST_TWIN_SLACK_DEG}, or four such, not {slack!r}."
    )


@contextmanager
def loading_policy(policy: FilePath | Controller, force: bool) -> Iterator[Future[Any]]:
    """In the background, as importing torch takes as long as opening a camera."""

    def load(policy: Any) -> Controller:
        if isinstance(policy, str | os.PathLike):
            from rig.policy import Policy

            policy = Policy.load(policy)
        if not callable(policy):
            raise UserError(f"policy must be a checkpoint's path or a function, not {policy!r}.")
        if not (getattr(policy, "is_safe", True) or force):
            raise UserError(
                " ".join(["Training found this policy unsafe.", *policy.problems[:1], FORCE_IT])
            )
        return policy

    with ThreadPoolExecutor(1) as background:
        loading = background.submit(load, policy)
        try:
            yield loading
        finally:  # a bad policy is named first, as if it had been loaded first
            loading.result()
