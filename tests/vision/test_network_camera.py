import signal
from contextlib import closing
from pathlib import Path

import cv2
import pytest
from hypothesis import given
from hypothesis import strategies as st

from config import UserError
from rig import bundled
from rig.vision import address, camera
from rig.vision.setup import VisionSettings, open_source
from tests.support import command, posix, refusal, started, wait_for
from tests.vision.servers import Mjpeg, Rtsp, network_camera, number_of


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@pytest.fixture(params=[Mjpeg, Rtsp])
def server(request):
    if request.param is Rtsp:
        request.getfixturevalue("ffmpeg")
    with network_camera(request.param) as serving:
        yield serving


def next_number(frames):
    return number_of(next(frame for frame in frames if not frame.problem).image)


def test_a_slow_reader_gets_the_newest_frame(server):
    with closing(open_source(server.url, VisionSettings())) as source:
        assert source.kind == "camera" and source.description.endswith("320x240")
        frames = iter(source)
        first = next_number(frames)
        wait_for(lambda: server.sent > first + 60)
        assert next_number(frames) > first + 45


@pytest.mark.parametrize("fault", ["stalls", "hangs_up"])
def test_a_stall_is_reported_and_it_reconnects(server, fault):
    with closing(open_source(server.url, VisionSettings())) as source:
        frames, connections = iter(source), server.connections
        next_number(frames)
        setattr(server, fault, True)
        assert camera.NO_PICTURE in next(frame.problem for frame in frames if frame.problem)
        wait_for(lambda: server.connections > connections)
        last = server.sent
        setattr(server, fault, False)
        assert max(next_number(frames), next_number(frames)) > last  # a decoder holds one back


def test_our_options_reach_ffmpeg(monkeypatch):
    monkeypatch.setattr(camera, "FFMPEG_OPTIONS", "user_agent;our options")
    with network_camera(Mjpeg) as server, closing(open_source(server.url, VisionSettings())):
        assert b"User-Agent: our options" in server.request


def test_a_wrong_password_is_named_and_not_shown(server):
    message = refusal("hand_mirror", "--no-robot", "--source", server.url.replace("2%40", "3"))
    assert "password" in message and "127.0.0.1" in message and "hunter" not in message


@posix("signals to send to a process")
def test_a_stall_freezes_the_hand_and_no_output_holds_the_password(curls, hand):
    video = cv2.VideoCapture(str(curls))
    video.set(cv2.CAP_PROP_POS_FRAMES, 268)
    fist = cv2.resize(video.read()[1], (640, 360))
    with network_camera(Mjpeg, lambda _: fist) as server:
        flags = "--headless", "--port", hand.port, "--slew", 0.004, "--log", "log.npz"
        with started(
            command("hand_mirror", "--source", f"{server.url}?key=hunter2", *flags)
        ) as run:
            wait_for(lambda: len(hand.motions()) > 50)
            server.stalls, sent = True, len(hand.motions())
            wait_for(lambda: len(hand.motions()) > sent + 150)
            assert (hand.positions()[-50:] == hand.positions()[-1]).all()
            frozen, server.stalls = hand.positions()[-1, 3], False
            wait_for(lambda: hand.positions()[-1, 3] > frozen + 3)
            run.send_signal(signal.SIGTERM)
            output = "".join(run.communicate())
    assert run.returncode == 0 and "127.0.0.1" in output and "hunter" not in output
    assert not any(b"hunter" in path.read_bytes() for path in Path().glob("*.*"))


@pytest.mark.parametrize(
    "flags",
    [
        ["--source", "rtps://admin:hunter2@127.0.0.1:1/a"],
        ["--source", "rtsp://admin:hunter2/x@127.0.0.1:1/a"],
        ["--source", "admin:hunter2@127.0.0.1:1/a"],
        ["--source", "rtsp:/admin:hunter2@127.0.0.1:1/a"],
        ["--source", "127.0.0.1/video?user=a&pwd=hunter2"],
        ["--source=127.0.0.1/user=a_password=hunter2"],
        ["--sorce", "rtsp://admin:hunter2@127.0.0.1:1/a"],
        ["--source", "0", "--source", "http://127.0.0.1:1/a?pwd=hunter2"],
    ],
)
def test_a_mistyped_url_is_refused_without_its_password(flags):
    assert "hunter2" not in refusal("hand_mirror", "--headless", "--no-robot", *flags)


@pytest.mark.parametrize("flag", ["--replay", "--policy", "--calibration", "--port"])
def test_a_url_in_place_of_a_file_is_refused_without_its_password(flag):
    script = "hand_mirror" if flag in ("--calibration", "--port") else "teleop_bc_play"
    source = () if flag == "--replay" else ("--source", bundled.RECORDING)
    assert "hunter2" not in refusal(
        script, "--headless", flag, "rtsp://a:hunter2@127.0.0.1:1/x", *source
    )


@given(st.text("@:/?#&= %x1", max_size=4), st.text("@:/?#&= %x1", max_size=4))
def test_no_password_shows_wherever_it_stands(before, after):
    password = f"{before}hunter2{after}"
    for url in "rtsp://a:{}@cam/b", "http://cam:81/b?pwd={}&x=1", "rtsp://cam/password={}":
        assert "hunter2" not in address.shown(url.format(password))


def test_a_devices_path_is_a_camera():
    with pytest.raises(UserError, match="amera /dev/v4l/by-id/usb-none"):
        open_source("/dev/v4l/by-id/usb-none", VisionSettings())
