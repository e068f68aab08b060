"""Open a source or a tracker by its name. The heavy libraries are imported only here."""

import os
from dataclasses import dataclass
from numbers import Integral
from pathlib import Path

import numpy as np

from rig.helpers import UserError
from rig.vision.detection import Tracker
from rig.vision.frame import Source
from rig.vision.model import REMEDY, load_networks
from rig.vision.native_log import without_noise

TRACKERS = ("litert", "mediapipe")
HIGHEST_CAMERA = 99  # OpenCV reads the hundreds of a camera's number as a choice of back end
# OpenCV reads these once, so they must be set before it is imported.
OPENCV_ENVIRONMENT = {
    "OPENCV_LOG_LEVEL": "FATAL",  # we report a bad camera or video ourselves, with the remedy
    "OPENCV_FFMPEG_LOGLEVEL": "-8",
    # On Windows, opening some cameras and each of their settings take seconds without this.
    "OPENCV_VIDEOIO_MSMF_ENABLE_HW_TRANSFORMS": "0",
}


@dataclass(frozen=True)
class VisionSettings:
    camera_size: tuple[int, int] = (640, 480)  # to ask a camera for, in pixels
    camera_fps: float = 60
    tracker: str = TRACKERS[0]
    model: Path | None = None  # a hand_landmarker.task


def camera_number(source: object) -> int | None:
    """None if the source is not a camera."""
    if isinstance(source, Integral) or (isinstance(source, str) and source.isdecimal()):
        return int(source)
    return None


def _import_opencv() -> None:
    for name, value in OPENCV_ENVIRONMENT.items():
        os.environ.setdefault(name, value)
    try:
        import cv2  # noqa: F401
    except ImportError as error:
        remedy = "On Debian or Ubuntu, run: sudo apt install libgl1 libglib2.0-0"
        raise UserError(f"OpenCV cannot be loaded ({error}). {remedy}") from error


def open_source(source: int | str | os.PathLike[str], settings: VisionSettings) -> Source:
    _import_opencv()
    from rig.vision.camera import Camera
    from rig.vision.sources import open_file

    number = camera_number(source)
    if number is None and isinstance(source, str | os.PathLike):
        return open_file(Path(source))
    if number is None or not 0 <= number <= HIGHEST_CAMERA:
        raise UserError(f"{source!r} is neither a file nor a camera from 0 to {HIGHEST_CAMERA}.")
    return Camera(number, settings.camera_size, settings.camera_fps)


def open_tracker(name: str, model: Path | None, stills: bool = False) -> Tracker:
    if name not in TRACKERS:
        raise UserError(f"The tracker must be {' or '.join(TRACKERS)}, not {name!r}.")
    _import_opencv()
    networks = load_networks(model and Path(model))
    tracker: Tracker
    try:
        with without_noise():
            if name == "litert":
                from rig.vision.tracker_litert import LiteRTTracker

                tracker = LiteRTTracker(networks, stills)
            else:
                from rig.vision.tracker_mediapipe import MediaPipeTracker

                tracker = MediaPipeTracker(networks, stills)
            tracker.search(np.zeros((64, 64, 3), np.uint8))  # a wrong model fails here, not mid-run
        return tracker
    except ImportError as error:
        raise UserError(
            f"The {name} tracker cannot be loaded here ({error}). Try the other --tracker."
        ) from error
    except (ValueError, RuntimeError) as error:
        raise UserError(f"{networks.path} is not a usable model ({error}). {REMEDY}") from error
