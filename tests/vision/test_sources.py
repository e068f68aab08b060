"""Files as people really make them."""

import os
import shutil
import subprocess
from pathlib import Path

import cv2
import numpy as np
import pytest

from config import UserError
from rig import bundled
from rig.vision import pacing
from rig.vision.frame import BrokenSource, Frame
from rig.vision.landmark_file import Landmarks
from rig.vision.photos import Photos
from rig.vision.video import Video
from tests.support import posix, run

PATTERN = ("-f", "lavfi", "-i", "testsrc2=size=320x180:rate=30:duration=6")


@pytest.fixture
def convert(ffmpeg):
    def run(*arguments):
        subprocess.run([ffmpeg, "-v", "error", "-y", *map(str, arguments)], check=True)
        return Path(arguments[-1])

    return run


def test_a_video_trimmed_without_re_encoding_reads_whole(convert):
    whole = convert(*PATTERN, "whole.mp4")
    assert (
        30 <= len(list(Video(convert("-ss", 4, "-i", whole, "-t", 1, "-c", "copy", "t.mp4")))) < 35
    )


@pytest.mark.parametrize("suffix", [".mp4", ".mov", ".mkv", ".webm", ".avi", ".ts"])
def test_a_video_whose_sound_outlasts_its_picture_reads_whole(convert, suffix):
    picture = ("-f", "lavfi", "-i", "testsrc2=size=160x90:rate=30:duration=1")
    sound = ("-f", "lavfi", "-i", "sine=duration=5")
    assert len(list(Video(convert(*picture, *sound, f"long{suffix}")))) == 30


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.avi"])
@pytest.mark.parametrize("rest", [b"", b"\0"], ids=["cut", "never filled"])
def test_a_video_that_did_not_finish_copying_is_refused(convert, name, rest):
    path = convert(*PATTERN, "-movflags", "faststart", "-q:v", 3, name)
    content = path.read_bytes()
    path.write_bytes(content[: len(content) // 2] + rest * (len(content) - len(content) // 2))
    with pytest.raises(BrokenSource, match="cut short or damaged"):
        list(Video(path))


def test_a_video_that_is_damaged_in_the_middle_is_refused(convert):
    path = convert(*PATTERN, "a.mp4")
    content = bytearray(path.read_bytes())
    content[len(content) // 3 : len(content) // 2] = bytes(len(content) // 2 - len(content) // 3)
    path.write_bytes(content)
    with pytest.raises(BrokenSource):
        list(Video(path))


def test_photos_sort_as_people_count_and_the_others_are_named(caplog):
    names = ["img.png", "img (2).png", "img1.png", "IMG2.jpg", "img10.png", "img010b.png"]
    for name in names:
        cv2.imwrite(name, np.zeros((8, 8, 3), np.uint8))
    for name in "img3.HEIC", ".DS_Store", "Thumbs.db":
        Path(name).touch()
    with caplog.at_level("INFO"):
        assert [path.name for path in Photos(Path()).paths] == [
            names[n] for n in (0, 2, 3, 4, 5, 1)
        ]
    assert "Passed over img3.HEIC:" in caplog.text
    with pytest.raises(UserError, match="HEIC photos as JPEG"):
        Photos(Path("img3.HEIC"))


@posix("file names that are bytes")
def test_file_names_that_are_not_utf_8(convert):
    folder = Path(os.fsdecode(b"caf\xe9"))
    folder.mkdir()
    name = os.fsdecode(b"\xe9t\xe9")
    shutil.move(convert(*PATTERN, "-t", 0.2, "a.mp4"), folder / f"{name}.mp4")
    outputs = ("--log", f"{name}.npz", "--record", f"{name} view.mp4")
    flags = ("--headless", "--no-robot", "--source", f"{name}.mp4", *outputs)
    assert "of 6 frames" in run("hand_mirror", *flags, cwd=folder).stdout
    assert len(list(Video(folder / f"{name} view.mp4"))) == 6


@pytest.mark.parametrize("fps", [5, 30, 240])
def test_times_in_milliseconds_are_refused(world, fps):
    np.savez("a.npz", world=world, t=np.arange(len(world)) * 1000 / fps)
    with pytest.raises(UserError, match="milliseconds"):
        Landmarks(Path("a.npz"))


@pytest.mark.parametrize("scale", [(1.7, 3, 1.7), (2176, 2160, 1.7), (2176, 2160, 2176), (2, 3, 0)])
def test_image_coordinates_are_refused(world, scale):
    hands = (world - world[:, :1]) * scale + np.array([0.3, 0.25, 0]) * scale
    np.savez("a.npz", world=hands)
    with pytest.raises(UserError, match="hand_world_landmarks"):
        Landmarks(Path("a.npz"))


@pytest.mark.parametrize("origin", ["hand", "wrist", "camera"])
def test_metres_are_accepted_from_any_usual_origin(world, origin):
    shift = {"hand": 0, "wrist": -world[:, :1], "camera": (0.2, 0.2, 0.5)}[origin]
    for turn in (1, 1, 1), (-1, -1, 1):
        np.savez(
            "a.npz", world=world * turn + (shift * np.array(turn) if origin == "wrist" else shift)
        )
        assert len(list(Landmarks(Path("a.npz")))) == len(np.load(bundled.RECORDING)["world"])


def test_a_long_gap_is_played_short_and_no_photo_is_skipped(monkeypatch):
    clock = [0.0]
    monkeypatch.setattr(pacing.time, "perf_counter", lambda: clock[0])
    monkeypatch.setattr(pacing.time, "sleep", lambda s: clock.__setitem__(0, clock[0] + s))
    due = [clock[0] for _ in pacing.paced(Frame(t) for t in (0, 1, 3601, 3602))]
    assert due == pytest.approx([0, 1, 11, 12])
    photos = [Frame(number / 30, still=True) for number in range(9)]
    assert [pacing.time.sleep(0.09) or photo for photo in pacing.paced(photos)] == photos
