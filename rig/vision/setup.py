"""Open a source or a tracker by its name. The heavy libraries are imported only here."""

import os
from dataclasses import dataclass
from numbers import Integral, Real
from pathlib import Path

import numpy as np

from rig.helpers import UserError
from rig.native import loading, set_variable, without_noise
from rig.vision import address
from rig.vision.detection import Tracker
from rig.vision.frame import SOURCE_KINDS, Source
from rig.vision.landmark_file import Landmarks
from rig.vision.model import REMEDY, load_networks

TRACKERS = ("litert", "mediapipe")
DEVICE_PATHS = ("/dev/video", "/dev/v4l/")  # cameras, even while they are unplugged
FOV_RANGE = (10, 160)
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
    camera_fov: float = 70  # degrees across the diagonal, of a usual webcam. Only for the wrist

    def __post_init__(self) -> None:
        lowest, highest = FOV_RANGE
        if not (isinstance(self.camera_fov, Real) and lowest <= self.camera_fov <= highest):
            raise UserError(f"camera_fov must be degrees, from {lowest} to {highest}.")


def camera_number(source: object) -> int | None:
    """None if the source is not a camera."""
    if isinstance(source, Integral) or (isinstance(source, str) and source.isdecimal()):
        return int(source)
    return None


def is_device(source: object) -> bool:
    if not isinstance(source, str | os.PathLike):
        return False
    return os.fspath(source).startswith(DEVICE_PATHS) or Path(source).is_char_device()


def is_camera(source: object) -> bool:
    return camera_number(source) is not None or address.is_url(source) or is_device(source)


def import_opencv() -> None:
    for name, value in OPENCV_ENVIRONMENT.items():
        set_variable(name, os.environ.get(name, value))
    with loading("OpenCV"):
        import cv2  # noqa: F401


def open_source(source: object, settings: VisionSettings) -> Source:
    import_opencv()
    from rig.vision.camera import Camera, Device, Stream

    if isinstance(source, str) and address.is_url(source):
        return Camera(Stream(source))
    if is_device(source):
        return Camera(Device(str(source), settings.camera_size, settings.camera_fps))
    number = camera_number(source)
    if number is None and isinstance(source, str | os.PathLike):
        return _open_file(Path(source))
    if number is None or not 0 <= number <= HIGHEST_CAMERA:
        raise UserError(f"{source!r} is no file, iterable or camera from 0 to {HIGHEST_CAMERA}.")
    return Camera(Device(number, settings.camera_size, settings.camera_fps))


def _open_file(path: Path) -> Source:
    from rig.vision.photos import PHOTO_SUFFIXES, UNREADABLE_SUFFIXES, Photos
    from rig.vision.video import Video

    if not path.exists():
        if address.shown(str(path)) != str(path):
            raise UserError(f"That source is no file. {address.NEEDS_SCHEME}")
        raise UserError(f"There is no {path}. {SOURCE_KINDS}")
    if path.is_dir() or path.suffix.lower() in PHOTO_SUFFIXES + UNREADABLE_SUFFIXES:
        return Photos(path)
    return Landmarks(path) if path.suffix.lower() == ".npz" else Video(path)


def open_tracker(name: str, model: Path | None, stills: bool = False) -> Tracker:
    if name not in TRACKERS:
        raise UserError(f"The tracker must be {' or '.join(TRACKERS)}, not {name!r}.")
    import_opencv()
    networks = load_networks(model and Path(model))
    tracker: Tracker
    try:
        with without_noise(), loading(f"The {name} tracker"):
            if name == "litert":
                from rig.vision.tracker_litert import LiteRTTracker

                tracker = LiteRTTracker(networks, stills)
            else:
                from rig.vision.tracker_mediapipe import MediaPipeTracker

                tracker = MediaPipeTracker(networks, stills)
            tracker.search(np.zeros((64, 64, 3), np.uint8))  # a wrong model fails here, not mid-run
        return tracker
    except UserError:
        raise
    except (ValueError, RuntimeError) as error:
        raise UserError(f"{networks.path} is not a usable model ({error}). {REMEDY}") from error
