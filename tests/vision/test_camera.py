import itertools
import sys
import time
from pathlib import Path

import cv2
import numpy as np
import pytest

from config import DEMOS_PATH, UserError
from rig.vision import camera, pacing
from rig.vision.frame import BLACK_PICTURE, Frame
from rig.vision.setup import VisionSettings, open_source
from tests.support import ROOT, posix, started, wait_for


class FakeCapture:
    """Stands in for the device: each frame's brightness is its number."""

    plugged = working = True
    dark = False
    count = 10
    asked = {}

    def __init__(self, index, backend):
        self.opened = self.plugged

    def isOpened(self):
        return self.opened

    def set(self, name, value):
        self.asked[name] = value

    def get(self, name):
        return 30 if name == cv2.CAP_PROP_FPS else self.asked.get(name, 0)

    def read(self):
        time.sleep(0.005)
        self.opened &= self.plugged
        if not (self.opened and self.working):
            return False, None
        type(self).count += 1
        return True, np.full((240, 320, 3), 0 if self.dark else self.count, np.int32)

    def release(self):
        self.opened = False


@pytest.fixture
def device(monkeypatch, tmp_path):
    fake = type("Device", (FakeCapture,), {})
    monkeypatch.setattr(cv2, "VideoCapture", fake)
    monkeypatch.setattr(camera.sys, "platform", "linux")
    for name, value in {"DEVICES": tmp_path, "HICCUP_S": 0.1, "FIRST_FRAME_S": 0.1}.items():
        monkeypatch.setattr(camera, name, value)
    return fake


@pytest.fixture
def frames(device):
    webcam = camera.Camera(camera.Device(0, (640, 480), 60))
    assert webcam.description == "camera 0: 320x240 at 30 fps MJPG"  # what it got
    assert device.asked[cv2.CAP_PROP_FRAME_WIDTH] == 640
    yield iter(webcam)
    webcam.close()


def test_a_slow_reader_gets_the_newest_frame(device, frames):
    first = next(frames).image[0, 0, 0]
    wait_for(lambda: device.count > first + 20)
    assert next(frame for frame in frames if not frame.problem).image[0, 0, 0] >= first + 20


def test_black_frames_a_hiccup_and_unplugging(device, frames, monkeypatch):
    for fault, value, problem in [
        ("dark", True, BLACK_PICTURE),
        ("working", False, camera.NO_PICTURE),
        ("plugged", False, camera.NO_PICTURE),
    ]:
        setattr(device, fault, value)
        wait_for(lambda problem=problem: problem in next(frames).problem)
        setattr(device, fault, not value)
        wait_for(lambda: not next(frames).problem)
    monkeypatch.setattr(camera, "HICCUP_S", 0.01)
    device.plugged = False
    monkeypatch.setattr(camera.Latest, "take", lambda *_: None)
    assert next(itertools.islice(frames, 6000, None)).t > 60


def test_each_reason_for_no_picture_has_its_own_message(device, tmp_path, monkeypatch):
    def message():
        with pytest.raises(UserError) as error:
            camera.Camera(camera.Device(0, (640, 480), 30))
        return str(error.value)

    device.plugged = False
    (tmp_path / "video2").touch()
    assert "no camera 0. Try --source 2" in message()
    (tmp_path / "video0").touch()
    assert "busy" in message()
    monkeypatch.setattr(camera.os, "access", lambda *_: False)
    assert "usermod -aG video" in message()
    monkeypatch.setattr(camera.sys, "platform", "darwin")
    assert "Privacy" in message()


def test_a_setting_that_would_change_nothing_is_skipped(device, caplog):
    device.asked = {cv2.CAP_PROP_FRAME_WIDTH: 640.0}
    changed, original = [], device.set
    device.set = lambda self, name, value: changed.append(name) or original(self, name, value)
    with caplog.at_level("INFO"):
        camera.Camera(camera.Device(0, (640, 480), 30)).close()
    assert changed == [cv2.CAP_PROP_FOURCC, cv2.CAP_PROP_FRAME_HEIGHT]
    assert "Opening camera 0" in caplog.text


def test_a_paced_file_keeps_time_and_skips_what_is_already_old(monkeypatch):
    clock = [100.0]
    monkeypatch.setattr(pacing.time, "perf_counter", lambda: clock[0])
    monkeypatch.setattr(pacing.time, "sleep", lambda s: clock.__setitem__(0, clock[0] + s))
    for work_s, least in (0.001, 120), (0.03, 30):
        start, ages = clock[0], []
        for frame in pacing.paced(Frame(n / 120) for n in range(120)):
            ages.append(clock[0] - start - frame.t)
            clock[0] += work_s
        assert len(ages) >= least and min(ages) > -1e-9 and max(ages) <= 1 / 120 + 1e-9


@posix("signals to send to a process")
def test_a_recording_from_a_camera_survives_its_unplugging(curls):
    script = f"""
import sys, time; sys.path.insert(0, {str(ROOT)!r}); import cv2, collect_teleop
clip = cv2.VideoCapture({str(curls)!r})
class Webcam:
    __init__ = set = release = lambda *_: None
    isOpened = lambda _: True
    get = lambda _, name: clip.get(name)
    def read(self):
        time.sleep(1 / 30)
        if clip.get(cv2.CAP_PROP_POS_FRAMES) < 150:
            return clip.read()
        open("unplugged", "w").close()
        return False, None
cv2.VideoCapture = Webcam
collect_teleop.main()"""
    with started([sys.executable, "-c", script, "--log", "log.npz"]) as stage:
        wait_for(Path("unplugged").exists, 60)
        stage.terminate()
        assert stage.wait(30) == 0
    assert len(np.load(DEMOS_PATH)["obs"]) == np.load("log.npz")["followed"].sum() > 0


def test_a_path_is_opened_by_name_each_time(device, monkeypatch):
    opened = []
    monkeypatch.setattr(cv2, "VideoCapture", lambda *how: opened.append(how) or device(*how))
    webcam = open_source("/dev/v4l/by-id/usb-cam", VisionSettings())
    device.plugged = False
    wait_for(lambda: len(opened) > 1)
    device.plugged = True
    assert next(frame for frame in webcam if not frame.problem).image.shape == (240, 320, 3)
    webcam.close()
    assert set(opened) == {("/dev/v4l/by-id/usb-cam", cv2.CAP_V4L2)}
