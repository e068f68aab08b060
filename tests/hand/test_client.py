"""The driver's own process, over a pseudo-terminal, under real stages that die in real ways."""

import os
import signal
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import serial
from aero_open_sdk import aero_hand as sdk

import poses
from config import UserError
from rig.hand import ports, profiles
from rig.hand.client import Robot, Settings
from tests.support import (
    FIST,
    ROOT,
    WatchedHand,
    command,
    held,
    joints_of,
    refusal,
    run,
    run_ok,
    started,
    wait_for,
)


@pytest.fixture
def hand():
    with WatchedHand() as emulator:
        yield emulator


@pytest.fixture
def mirror_a_fist(hand, world):
    source = held(world, FIST, 120)
    return command("hand_mirror", "--headless", "--source", source, "--port", hand.port)


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP", "SIGKILL", "SIGSEGV", "SIGSTOP"])
def test_the_hand_is_released_however_the_stage_ends(hand, mirror_a_fist, name):
    with started(mirror_a_fist, start_new_session=True) as stage:
        wait_for(hand.clenched)
        os.killpg(stage.pid, getattr(signal, name))
        wait_for(hand.released)
        if name in ("SIGINT", "SIGTERM", "SIGHUP"):
            assert stage.wait() == 0
    if name != "SIGSTOP":  # released as it stood, not after the five seconds for a lost hand
        assert hand.motions()[-2][1][3] > 0.7 * 65535


def test_an_exception_releases(hand, mirror_a_fist):
    script = f"""
import sys; sys.path.insert(0, {str(ROOT)!r}); import hand_mirror
hand_mirror.Mirror.observe = lambda self, step: 1 / (step.frame.t < 1.5)
hand_mirror.main()"""
    result = subprocess.run([sys.executable, "-c", script, *mirror_a_fist[2:]], capture_output=True)
    assert b"ZeroDivisionError" in result.stderr
    assert hand.released() and hand.motions()[-2][1][3] > 0.7 * 65535


@pytest.mark.parametrize("method", ["hand_mirror.Mirror.observe", "rig.ui.display.Display.show"])
def test_a_hung_stage_leaves_the_hand_to_ease_open(hand, mirror_a_fist, method):
    script = f"""
import sys, time; sys.path.insert(0, {str(ROOT)!r}); import hand_mirror, rig.ui.display
original = {method}
{method} = lambda *a: time.sleep(99) if a[1].frame.t > 1.5 else original(*a)
hand_mirror.main()"""
    with started([sys.executable, "-c", script, *mirror_a_fist[2:]]) as stage:
        wait_for(hand.clenched)
        wait_for(hand.released)
        assert stage.poll() is None and hand.motions()[-2][1][3] < 0.05 * 65535


@pytest.mark.skipif(sys.platform != "linux", reason="finds the driver through /proc")
def test_a_killed_driver_is_replaced_to_release_the_hand(hand, mirror_a_fist):
    with started(mirror_a_fist) as stage:
        wait_for(hand.clenched)
        driver = Path(f"/proc/{stage.pid}/task/{stage.pid}/children").read_text()
        os.kill(int(driver), signal.SIGKILL)
        assert stage.wait() == 1 and "released" in stage.stderr.read()
    assert hand.released()


def test_space_and_q_work_from_the_terminal(hand, mirror_a_fist):
    keyboard, terminal = os.openpty()
    with started(mirror_a_fist, stdin=terminal) as stage:
        wait_for(hand.clenched)
        os.write(keyboard, b"\x1b[A  ")  # an arrow key, then a double press
        wait_for(hand.released)
        moved, polled = len(hand.motions()), len(hand.frames)
        wait_for(lambda: len(hand.frames) > polled + 250)
        assert len(hand.motions()) == moved
        os.write(keyboard, b" ")
        wait_for(hand.clenched)
        os.write(keyboard, b"q")
        assert stage.wait() == 0
    assert hand.released()


@pytest.mark.parametrize("use_socket", [False, True])
def test_unplugging_reconnects_and_releases(use_socket):
    fist = np.array(poses.NAMED["fist"])
    with WatchedHand(use_socket) as hand, Robot(Settings(hand.port)) as robot:
        wait_for(lambda: robot.follow(fist) or hand.clenched())
        hand.plugged = False
        wait_for(lambda: "unplugged" in robot.status.message)
        hand.plugged = True
        wait_for(lambda: robot.follow(fist) or "reconnecting" not in robot.status.message)
        assert hand.released() and robot.status.state == "fault"


def test_a_busy_or_missing_port_has_its_own_message(hand, world):
    flags = ("--headless", "--source", held(world, FIST, 1))
    with Robot(Settings(hand.port)):
        assert "busy" in refusal("hand_mirror", *flags, "--port", hand.port)
    assert "There is no port" in refusal("hand_mirror", *flags)  # from AERO_HAND_PORT


def test_no_permission_has_its_own_message(monkeypatch):
    def deny(*_, **__):
        raise serial.SerialException(13, "could not open port")

    monkeypatch.setattr(serial, "serial_for_url", deny)
    with pytest.raises(UserError, match="dialout"):
        ports.open_port(ports.Unit("ttyACM0", None))


def test_the_port_is_found_by_usb_id_and_the_profile_follows_the_port_opened(monkeypatch):
    def port(device, vid, number):
        return SimpleNamespace(device=device, vid=vid, pid=0x1001, serial_number=number)

    listed = [port("COM1", 0x1234, "other")]
    monkeypatch.setattr(ports.list_ports, "comports", lambda: listed)
    with pytest.raises(UserError, match="No hand found"):
        ports.find_unit(None)
    listed.append(port("COM7", 0x303A, "AA"))
    assert ports.find_unit(None) == ports.Unit("COM7", "AA")
    listed.append(port("COM8", 0x303A, "BB"))
    with pytest.raises(UserError, match="Several.*COM7.*COM8"):
        ports.find_unit(None)
    assert ports.find_unit("COM8").key == "BB"


def test_the_robot_is_connected_last(hand):
    assert "no nothing.mp4" in refusal(
        "hand_mirror", "--source", "nothing.mp4", "--port", hand.port
    )
    assert hand.frames == []


def test_probing_finds_a_stall_and_the_profile_then_bounds_the_thumb(hand):
    hand.firmware.servos[0].blocked_at = 0.6
    assert "badly homed" in run_ok("hand_mirror", "--probe", "--port", hand.port)
    highest = profiles.find_profile(profiles.load_profiles(), hand.port)[:, 1]
    assert highest == pytest.approx([55, 53, 75], abs=1)
    assert hand.released() and hand.firmware.servos[0].torque_cap == 350
    hand.frames.clear()
    with Robot(Settings(hand.port)) as robot:
        wait_for(lambda: robot.follow(np.full(7, 100.0)) or hand.clenched())
        wait_for(lambda: robot.follow(np.full(7, 100.0)) or robot.status.joints[0] > 54)
    assert max(joints_of(np.array(words) / 65535)[0] for _, words in hand.motions()) < 56


def test_probing_refuses_a_hand_that_strains_at_rest(hand):
    hand.firmware.servos[1].jammed = True
    assert "badly homed" in refusal("hand_mirror", "--probe", "--port", hand.port)
    assert not profiles.profiles_path().exists()


def test_homing_is_sent_once_on_request(hand):
    hand.firmware.homing_s = 0.5
    run_ok("hand_mirror", "--home", "--port", hand.port)
    assert [opcode for opcode, _ in hand.frames].count(sdk.HOMING_MODE) == 1


def test_check_reports_each_part_and_moves_nothing(hand, world):
    flags = ("--check", "--source", held(world, FIST, 1), "--port", hand.port)
    assert run_ok("hand_mirror", *flags).count("ok  ") == 5
    hand.firmware.powered = False
    result = run("hand_mirror", *flags)
    assert result.returncode == 1 and "6 V" in result.stdout
    assert hand.frames and not hand.motions()


def test_the_emulator_runs_alone_and_the_stock_sdk_can_use_it():
    with started([sys.executable, "-m", "rig.emulator"], cwd=ROOT) as emulator:
        stock = sdk.AeroHand(emulator.stdout.readline().strip())
        assert wait_for(stock.get_actuator_temperatures) == [25.0] * 7
        stock.close()
        emulator.send_signal(signal.SIGINT)
        assert emulator.wait() == 0
