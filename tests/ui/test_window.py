"""Each stage in a real window under Xvfb, driven by real keys, and judged from the screen."""

import os
import shutil
import signal
import subprocess
import time
from contextlib import contextmanager

import numpy as np
import psutil
import pytest
from PIL import ImageGrab

import mapping
import poses
from config import CALIBRATION_PATH, DEMOS_PATH, POLICY_PATH, REARM_QUIET_S
from rig import bundled
from rig.records import demos
from rig.ui import view
from rig.ui.window import HEIGHT, WIDTH
from tests.support import FIST, OPEN, WatchedHand, command, held, started, wait_for


@contextmanager
def x_session(size):
    if not all(map(shutil.which, ("Xvfb", "xdotool", "openbox"))):
        pytest.skip("needs Xvfb, xdotool and openbox")
    screen = ["Xvfb", "-displayfd", "1", "-noreset", "-screen", "0", f"{size}x24"]
    with started(screen, stderr=subprocess.DEVNULL) as server:
        display = f":{server.stdout.readline().strip()}"
        environment = os.environ | {"DISPLAY": display}
        with started(["openbox", "--startup", "echo ready"], env=environment) as manager:
            manager.stdout.readline()
            yield display, server
        server.terminate()
        server.wait()


@pytest.fixture(scope="module")
def x_server(request):
    with x_session(getattr(request, "param", "640x480")) as (display, _):
        yield display


class Screen:
    def __init__(self, display):
        self.display = display

    def press(self, *keys):
        subprocess.run(["xdotool", "key", "--delay", "60", *keys], check=True)

    def wait_until(self, state):
        """The banner is the only large area in a state's colour."""

        def shows():
            picture = np.asarray(ImageGrab.grab(xdisplay=self.display))[..., ::-1]
            rows = (picture == view.STATE_COLOURS[state]).all(axis=2).sum(axis=1)
            return (rows > 560).sum() > 8

        wait_for(shows, every_s=0.1)

    @contextmanager
    def running(self, *arguments, status=0):
        with started(command(*arguments)) as stage:
            yield stage
            assert stage.wait(30) == status, stage.stderr.read()


@pytest.fixture
def screen(x_server, monkeypatch, scratch):
    monkeypatch.setenv("DISPLAY", x_server)
    monkeypatch.delenv("SDL_VIDEODRIVER")
    return Screen(x_server)


def journalled():
    return len(demos.unsaved(DEMOS_PATH).rows)


@pytest.mark.parametrize("script, quit_key", [("hand_mirror", "q"), ("teleop_bc_play", "alt+F4")])
def test_space_toggles_torque_and_leaving_releases(screen, trained, world, script, quit_key):
    flags = ["--compare", "--policy", trained / POLICY_PATH] if script == "teleop_bc_play" else []
    source = held(world, FIST, 120)
    with WatchedHand() as hand:
        with screen.running(script, "--source", source, "--port", hand.port, *flags):
            wait_for(hand.clenched)
            screen.wait_until("following")
            screen.press("space", "space")
            screen.wait_until("released")
            assert hand.released()
            time.sleep(REARM_QUIET_S + 0.2)
            screen.press("space")
            wait_for(hand.clenched)
            hand.firmware.servos[3].temperature_c = 70
            screen.wait_until("hot")
            screen.press(quit_key)
        assert hand.released()


@pytest.mark.parametrize("x_server", ["640x480", "1920x1080"], indirect=True)
def test_f_fills_the_screen_and_keys_still_work(screen, world):
    def banner_width():
        picture = np.asarray(ImageGrab.grab(xdisplay=screen.display))[..., ::-1]
        return (picture == view.STATE_COLOURS["following"]).all(axis=2).sum(axis=1).max()

    width, height = ImageGrab.grab(xdisplay=screen.display).size
    with screen.running("hand_mirror", "--no-robot", "--source", held(world, FIST, 120)):
        screen.wait_until("following")
        screen.press("f")
        wait_for(lambda: abs(banner_width() - min(width, height * WIDTH / HEIGHT)) < 2)
        screen.press("q")


@pytest.mark.parametrize("size", [(620, 250), (340, 440)])
def test_a_resized_window_keeps_the_pictures_shape(screen, world, size):
    def banner():
        picture = np.asarray(ImageGrab.grab(xdisplay=screen.display))[..., ::-1]
        is_banner = (picture == view.STATE_COLOURS["following"]).all(axis=2)
        return is_banner.sum(axis=1).max()

    with screen.running("hand_mirror", "--no-robot", "--source", held(world, FIST, 120)):
        screen.wait_until("following")
        resize = ["xdotool", "getactivewindow", "windowsize", *map(str, size)]
        subprocess.run(resize, check=True)
        scale = min(size[0] / WIDTH, size[1] / HEIGHT)
        wait_for(lambda: abs(banner() - scale * WIDTH) < 2, every_s=0.1)
        screen.press("q")


def test_calibration_cannot_be_finished_short(screen, world):
    source = held(world, OPEN, 120)
    with screen.running("hand_mirror", "--calibrate", "--source", source, status=1) as stage:
        screen.wait_until("following")
        screen.press("q")
        time.sleep(0.5)
        assert stage.poll() is None
        screen.press("q")
    assert not CALIBRATION_PATH.exists()


def test_calibration_is_saved_by_q(screen, world):
    gone = np.full((3000, 21, 3), np.nan)
    np.savez("moves.npz", world=np.concatenate([world[:300:3], gone]))
    with screen.running("hand_mirror", "--calibrate", "--source", "moves.npz"):
        screen.wait_until("following")
        screen.wait_until("no hand")
        screen.press("q")
    assert mapping.Calibration.load(CALIBRATION_PATH).side == "right"


def test_recording_pausing_and_undoing(screen):
    with screen.running("collect_teleop", "--source", bundled.RECORDING):
        screen.wait_until("following")
        assert journalled() == 0
        screen.press("space")
        screen.wait_until("recording")
        wait_for(lambda: journalled() > 60)
        screen.press("Return")
        screen.wait_until("following")
        recorded = journalled()
        screen.press("u", "q")
    assert len(np.load(DEMOS_PATH)["obs"]) == recorded - 50


def test_with_a_robot_enter_records_and_space_stops_it(screen, hand, world):
    flags = ("--source", held(world, FIST, 120), "--port", hand.port)
    with screen.running("collect_teleop", *flags):
        wait_for(hand.clenched)
        screen.press("space")
        wait_for(hand.released)
        assert hand.stays_released() and journalled() == 0
        screen.press("space")
        wait_for(hand.clenched)
        screen.press("KP_Enter")
        wait_for(lambda: journalled() > 10)
        screen.press("space")
        wait_for(hand.released)
        screen.press("q")


def test_teaching_walks_on_takes_nudges_and_shows_the_pose_on_the_hand(screen, world):
    source = held(world, 370, 120)
    with (
        WatchedHand() as hand,
        screen.running("collect_teleop", "--teach", "--source", source, "--port", hand.port),
    ):
        screen.wait_until("following")
        screen.press("n", "5", "plus", "minus", "minus", "minus", "Return")
        screen.wait_until("recording")
        wait_for(lambda: abs(hand.firmware.servos[4].position * 90 - 47) < 0.5)
        wait_for(lambda: abs(hand.firmware.servos[5].position * 90 - 54) < 0.5)  # the next pose
        screen.press("space")
        screen.wait_until("released")
        screen.press("q")
    rows = demos.load(DEMOS_PATH).rows
    assert rows["taught"].all() and np.ptp(rows["t"]) == pytest.approx(3, abs=0.5)
    expected = np.add(poses.NAMED["pinch_middle"], [0, 0, 0, 0, -4, 0, 0])
    assert abs(poses.to_joints(rows["actions"]) - expected).max() < 0.01


def test_a_correction_is_made_learned_and_undone_on_the_hand(screen, hand, world, trained):
    def ring_deg():
        return hand.firmware.servos[5].position * 90

    shutil.copy(trained / POLICY_PATH, POLICY_PATH)
    with screen.running("teleop_bc_play", "--source", held(world, 212, 300), "--port", hand.port):
        wait_for(lambda: ring_deg() > 12)
        screen.press("c", "6", *["minus"] * 15)
        screen.wait_until("correcting")
        wait_for(lambda: ring_deg() < 3)
        screen.press("space")
        wait_for(hand.released)
        screen.press("Return")
        assert hand.stays_released()
        screen.press("space")
        wait_for(lambda: ring_deg() > 12)  # the policy has not learned it yet
        screen.press("r")
        wait_for(lambda: ring_deg() < 4 and not hand.released(), 200)
        screen.press("u")
        wait_for(lambda: ring_deg() > 12)
        screen.press("q")


def test_no_special_key_acts_as_a_letter(screen, hand, world):
    special = ["Down", "Left", "Up", "Right", "Prior", "Next", "Home", "End", "Insert", "Delete"]
    special += ["F1", "F2", "F3", "KP_Down", "Menu"]
    with screen.running("hand_mirror", "--source", held(world, FIST, 120), "--port", hand.port):
        wait_for(hand.clenched)
        screen.press("space")
        wait_for(hand.released)
        assert hand.stays_released()
        screen.press(*special)
        assert hand.stays_released()
        screen.press("t")
        wait_for(hand.clenched)
        screen.press("q")


def test_a_window_destroyed_from_outside_ends_the_stage_and_minimising_does_not(
    screen, hand, world
):
    flags = ("--source", held(world, FIST, 120), "--port", hand.port)
    with started(command("hand_mirror", *flags)) as stage:
        wait_for(hand.clenched)
        window = subprocess.check_output(["xdotool", "getactivewindow"], text=True).strip()
        subprocess.run(["xdotool", "windowminimize", "--sync", window], check=True)
        moved = len(hand.motions())
        wait_for(lambda: len(hand.motions()) > moved + 100)
        assert stage.poll() is None and hand.clenched()
        subprocess.run(["xdotool", "windowclose", window], check=True)
        assert stage.wait(30) == 0 or "window was lost" in stage.stderr.read()
    assert hand.released()


def test_a_hung_window_leaves_the_hand_to_ease_open(screen, hand, world):
    flags = ("--source", held(world, FIST, 120), "--port", hand.port)
    with screen.running("hand_mirror", *flags) as stage:
        wait_for(hand.clenched)
        children = psutil.Process(stage.pid).children()
        next(child for child in children if "window" in str(child.cmdline())).suspend()
        wait_for(hand.released)
        stage.send_signal(signal.SIGINT)
    assert hand.positions()[-1][3] < 5


def test_a_dead_x_server_costs_no_file(world, monkeypatch):
    np.savez("moves.npz", world=np.concatenate([world[:300:3], np.full((3000, 21, 3), np.nan)]))
    flags = ("--calibrate", "--source", "moves.npz", "--log", "log.npz", "--record", "view.mp4")
    with x_session("640x480") as (display, server):
        monkeypatch.setenv("DISPLAY", display)
        monkeypatch.delenv("SDL_VIDEODRIVER")
        screen = Screen(display)
        with started(command("hand_mirror", *flags)) as stage:
            screen.wait_until("following")
            screen.wait_until("no hand")
            server.terminate()
            assert stage.wait(30) == 1 and "window was lost" in stage.stderr.read()
    assert mapping.Calibration.load(CALIBRATION_PATH).side == "right"
    assert np.load("log.npz")["followed"].sum() > 20 and os.path.getsize("view.mp4") > 10_000


@pytest.mark.parametrize("answer, frames_kept", [("y", True), ("n", False)])
def test_a_conflicting_take_is_kept_only_on_purpose(screen, world, answer, frames_kept):
    with screen.running("collect_teleop", "--teach", "fist", "--source", held(world, OPEN, 120)):
        screen.wait_until("following")
        screen.press("space")
        screen.wait_until("recording")
        screen.wait_until("following")
        assert journalled() == 0
        screen.press(answer, "q")
    assert DEMOS_PATH.exists() == frames_kept
    if frames_kept:
        rows = demos.load(DEMOS_PATH).rows
        assert rows["replaces"].all() and len(rows) > 30
