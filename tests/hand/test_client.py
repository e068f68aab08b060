"""The driver's own process, over a port, under real stages that die in real ways."""

import os
import select
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
import serial
from aero_open_sdk import aero_hand as sdk

import poses
from config import UserError
from rig.api import Hand
from rig.hand import ports, profiles
from rig.hand.wire import BLIND_RELEASE, LinkError, Wire
from rig.sim.firmware import Firmware
from tests.support import (
    FIST,
    OPEN,
    ROOT,
    WatchedHand,
    command,
    held,
    posix,
    pseudo_terminal,
    refusal,
    run,
    run_ok,
    started,
    wait_for,
)


@pytest.fixture
def mirror_a_fist(hand, world):
    source = held(world, FIST, 120)
    return command("hand_mirror", "--headless", "--source", source, "--port", hand.port)


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP", "SIGKILL", "SIGSEGV", "SIGSTOP"])
@posix("signals to send to a process")
def test_the_hand_is_released_however_the_stage_ends(hand, mirror_a_fist, name):
    with started(mirror_a_fist, start_new_session=True) as stage:
        wait_for(hand.clenched)
        os.killpg(stage.pid, getattr(signal, name))
        wait_for(hand.released)
        if name in ("SIGINT", "SIGTERM", "SIGHUP"):
            assert stage.wait() == 0
    # Released as it stood, not after the five seconds for a lost hand.
    assert hand.positions()[-1][3] > 62


def test_a_stage_that_is_killed_releases(hand, mirror_a_fist):
    with started(mirror_a_fist) as stage:
        wait_for(hand.clenched)
        stage.kill()
        wait_for(hand.released)
    assert hand.positions()[-1][3] > 62


def test_an_exception_releases(hand, mirror_a_fist):
    script = f"""
import sys; sys.path.insert(0, {str(ROOT)!r}); import hand_mirror
hand_mirror.Smoothing = lambda: lambda target, sample: target * (1 // (sample.t < 1.5))
hand_mirror.main()"""
    result = subprocess.run([sys.executable, "-c", script, *mirror_a_fist[2:]], capture_output=True)
    assert b"ZeroDivisionError" in result.stderr
    assert hand.released() and hand.positions()[-1][3] > 62


def test_a_hung_stage_leaves_the_hand_to_ease_open(hand, mirror_a_fist):
    script = f"""
import sys, time; sys.path.insert(0, {str(ROOT)!r}); import hand_mirror
hand_mirror.Smoothing = lambda: lambda target, sample: time.sleep(99 * (sample.t > 1.5)) or target
hand_mirror.main()"""
    with started([sys.executable, "-c", script, *mirror_a_fist[2:]]) as stage:
        wait_for(hand.clenched)
        wait_for(hand.released)
        assert stage.poll() is None and hand.positions()[-1][3] < 5


@pytest.mark.skipif(sys.platform != "linux", reason="finds the driver through /proc")
def test_a_killed_driver_is_replaced_to_release_the_hand(hand, mirror_a_fist):
    with started(mirror_a_fist) as stage:
        wait_for(hand.clenched)
        driver = Path(f"/proc/{stage.pid}/task/{stage.pid}/children").read_text()
        os.kill(int(driver), signal.SIGKILL)
        assert stage.wait() == 1 and "released" in stage.stderr.read()
    assert hand.released()


@pytest.mark.parametrize("script", ["hand_mirror", "collect_teleop"])
def test_space_and_q_work_from_the_terminal(hand, mirror_a_fist, script):
    keyboard, terminal = pseudo_terminal()
    with started(command(script, *mirror_a_fist[2:]), stdin=terminal) as stage:
        wait_for(hand.clenched)
        os.write(keyboard, b"\x1b[A\x1b[[A  ")  # special keys, then a double press
        wait_for(hand.released)
        assert hand.stays_released()
        os.write(keyboard, b" ")
        wait_for(hand.clenched)
        os.write(keyboard, b"q")
        assert stage.wait() == 0
    assert hand.released()


@pytest.mark.parametrize("use_socket", [False, True])
def test_unplugging_reconnects_and_releases(use_socket):
    fist = np.array(poses.NAMED["fist"])
    with WatchedHand(use_socket) as hand, Hand(hand.port) as robot:
        wait_for(lambda: robot.follow(fist) or hand.clenched())
        hand.plugged = False
        wait_for(lambda: "unplugged" in robot.read().message)
        hand.plugged = True
        wait_for(lambda: robot.follow(fist) or "reconnecting" not in robot.read().message)
        assert hand.released() and robot.read().state == "fault"


def test_a_write_times_out_if_the_port_is_full_and_not_if_we_were_held_up(monkeypatch):
    os_write = os.write
    ours, theirs = pseudo_terminal()
    wire = Wire(ports.open_port(ports.Unit(os.ttyname(theirs), None)), time.perf_counter)
    with monkeypatch.context() as patch:
        patch.setattr(os, "write", lambda *arguments: time.sleep(0.2) or os_write(*arguments))
        wire.release_blindly()
    assert os.read(ours, 999) == BLIND_RELEASE
    with pytest.raises(LinkError, match="a write to the hand"):
        for _ in range(10**4):
            wire.release_blindly()
    with pytest.raises(LinkError, match="timed out"):
        wire.release_blindly()
    wire.close()
    os.close(ours)
    os.close(theirs)


def test_the_twin_rides_out_a_computer_that_keeps_its_driver_waiting():
    others = set(psutil.Process().children())
    with Hand(sim=True, slew=1, object="can") as twin:
        (driver,) = set(psutil.Process().children()) - others
        for number in range(30):
            twin.send(["power", "open"][number // 5 % 2])  # raises if it has latched
            driver.suspend()
            time.sleep(0.3)
            driver.resume()
        assert twin.move_to("open").joints[3] < 5


def test_a_busy_or_missing_port_has_its_own_message(hand, world):
    flags = ("--headless", "--source", held(world, FIST, 1))
    with Hand(hand.port):
        assert "busy" in refusal("hand_mirror", *flags, "--port", hand.port)
    assert "There is no port" in refusal("hand_mirror", *flags)  # from AERO_HAND_PORT


@pytest.mark.parametrize(
    "system, error, advice",
    [
        ("linux", (13, "could not open port"), "dialout"),
        ("darwin", (16, "could not open port"), "is busy. Close"),
        (
            "win32",
            ("port 'COM3': PermissionError(13, 'Accès refusé.', None, 5)",),
            "is busy. Close",
        ),
        ("win32", ("port 'COM3': FileNotFoundError(2, 'Introuvable.', None, 2)",), "is no port"),
        ("win32", ("port 'COM3': OSError(22, 'The semaphore...', None, 121)",), "Plug it in again"),
    ],
)
def test_each_systems_error_gets_its_own_advice(monkeypatch, system, error, advice):
    def deny(*_, **__):
        raise serial.SerialException(*error)

    monkeypatch.setattr(serial, "serial_for_url", deny)
    monkeypatch.setattr(ports, "sys", SimpleNamespace(platform=system))
    with pytest.raises(UserError, match=advice):
        ports.open_port(ports.Unit("COM3", None))


def test_a_macs_tty_finds_the_profile_of_its_cu(monkeypatch):
    listed = SimpleNamespace(device="/dev/cu.usbmodem101", serial_number="AA")
    monkeypatch.setattr(ports.list_ports, "comports", lambda: [listed])
    assert ports.find_unit("/dev/tty.usbmodem101").key == "AA"


@pytest.mark.skipif(sys.platform != "linux", reason="imitates macOS on Linux")
def test_the_twin_needs_no_baud_rate_which_a_macs_pseudo_terminal_refuses(monkeypatch, tmp_path):
    Path("sitecustomize.py").write_text("import os; del os.openpty")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    with Hand(sim=True) as twin:
        assert twin.move_to("scissors").joints[6] > 70


def test_the_port_is_found_by_usb_id_and_the_profile_follows_the_port_opened(monkeypatch):
    def port(device, vid, number):
        return SimpleNamespace(device=device, vid=vid, pid=0x1001, serial_number=number)

    listed = [port("COM1", 0x1234, "other")]
    monkeypatch.setattr(ports.list_ports, "comports", lambda: listed)
    with pytest.raises(UserError, match="No hand found"):
        ports.find_unit("auto")
    listed.append(port("COM7", 0x303A, "AA"))
    assert ports.find_unit("auto") == ports.Unit("COM7", "AA")
    listed.append(port("COM8", 0x303A, "BB"))
    with pytest.raises(UserError, match="Several.*COM7.*COM8"):
        ports.find_unit("auto")
    assert ports.find_unit("COM8").key == "BB"


def test_the_robot_is_connected_last(hand):
    assert "no nothing.mp4" in refusal(
        "hand_mirror", "--source", "nothing.mp4", "--port", hand.port
    )
    assert hand.frames == []


def test_probing_finds_a_stall_and_the_profile_then_bounds_the_thumb(hand):
    hand.firmware.servos[0].blocked_at = 0.6
    assert "badly homed" in run_ok("hand_mirror", "--probe", "--port", hand.port)
    highest = profiles.thumb_range_of(hand.port)[:, 1]
    assert highest == pytest.approx([55, 44, 75], abs=1)
    assert hand.released() and hand.firmware.caps[0][1] == 350
    hand.frames.clear()
    with Hand(hand.port) as robot:
        wait_for(lambda: robot.follow(np.full(7, 100.0)) or hand.clenched())
        wait_for(lambda: robot.follow([100] * 3 + [0] * 4) or robot.read().joints[0] > 54)
    assert hand.positions()[:, 0].max() < 56


def test_probing_refuses_a_hand_that_strains_at_rest(hand):
    hand.firmware.servos[1].jammed = True
    assert "--home" in refusal("hand_mirror", "--probe", "--port", hand.port)
    assert not profiles.profiles_path().exists()


def test_homing_is_sent_once_on_request(hand):
    hand.firmware.homing_s = 0.5
    run_ok("hand_mirror", "--home", "--port", hand.port)
    assert [opcode for opcode, _ in hand.frames].count(sdk.HOMING_MODE) == 1


def test_check_reports_each_part_and_moves_nothing(hand, world):
    flags = ("--check", "--source", held(world, FIST, 1), "--port", hand.port)
    output = run_ok("hand_mirror", *flags)
    assert output.count("ok  ") == 5 and "power is on" in output
    hand.firmware.powered = False
    result = run("hand_mirror", *flags)
    assert result.returncode == 1 and "6 V" in result.stdout and "cable" in result.stdout
    assert hand.frames and not hand.motions()


def test_check_does_not_vouch_for_the_still_readings_of_a_released_hand(hand, world):
    Hand(hand.port).close()
    output = run_ok("hand_mirror", "--check", "--source", held(world, FIST, 1), "--port", hand.port)
    assert "neither power nor temperature is confirmed" in output and "power is on" not in output


@pytest.fixture
def unhomed(world):
    """A hand that an earlier run met with no 6 V. That is on now."""
    firmware = Firmware(time.perf_counter())
    firmware.powered, firmware.homing_s = False, 0.3
    with WatchedHand(firmware=firmware) as hand:
        flags = ("--headless", "--source", held(world, FIST, 2), "--port", hand.port)
        message = refusal("hand_mirror", *flags)
        assert "6 V" in message and "not been homed" in message
        firmware.powered = True
        yield hand, flags


def test_a_hand_that_started_without_6_v_is_refused_until_it_is_homed(unhomed):
    hand, flags = unhomed
    assert "--home" in refusal("hand_mirror", *flags)
    assert "--home" in run("hand_mirror", "--check", *flags).stdout and not hand.motions()
    run_ok("hand_mirror", "--home", "--port", hand.port)
    run_ok("hand_mirror", *flags)
    assert hand.positions()[-1][3] > 62


@pytest.mark.parametrize("answer, homed", [(b"y\n", True), (b"\n", False)])
def test_homing_is_offered_in_a_terminal(unhomed, answer, homed):
    hand, flags = unhomed
    keyboard, terminal = pseudo_terminal()
    os.write(keyboard, answer)
    assert "Home it now?" in run("hand_mirror", *flags, stdin=terminal).stdout
    opcodes = [opcode for opcode, _ in hand.frames]
    assert (sdk.HOMING_MODE in opcodes) == (sdk.CTRL_POS in opcodes) == homed


def test_a_port_whose_time_changes_is_still_not_homed(unhomed):
    hand, flags = unhomed
    if os.path.exists(hand.port):
        os.chmod(hand.port, 0o600)
    assert "--home" in refusal("hand_mirror", *flags)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells when a port was plugged in")
def test_plugging_usb_in_again_ends_the_need_to_home(unhomed):
    hand, flags = unhomed
    hand.plugged = False
    wait_for(lambda: not os.path.exists(hand.port))
    hand.firmware.reset()  # the board runs from USB
    hand.plugged = True
    wait_for(lambda: os.path.exists(hand.port))
    assert "Driving" in run_ok("hand_mirror", *flags)


def test_probing_passes_a_healthy_hand(hand):
    output = run_ok("hand_mirror", "--probe", "--port", hand.port)
    highest = profiles.thumb_range_of(hand.port)[:, 1]
    assert highest.tolist() == [98, 44, 75] and "badly homed" not in output


@pytest.mark.parametrize(
    "url",
    [
        "socket://hand.invalid:7777",
        "SOCKET://192.0.2.1:7777",
        "rfc2217://[2001:db8::1]:7777",
        "socket://127.0.0.1.hand.invalid:7777",
        "socket://localhost@hand.invalid:7777",
        "socket://:7777",
    ],
)
def test_a_port_across_a_network_is_refused_before_it_is_opened(url):
    with pytest.raises(UserError, match="network between the guards"):
        ports.find_unit(url)


@pytest.mark.parametrize("host", ["localhost", "127.0.0.1", "[::1]"])
def test_a_socket_on_this_machine_is_allowed(host):
    assert ports.find_unit(f"socket://{host}:7777").port == f"socket://{host}:7777"


def test_ctrl_z_releases_and_after_fg_the_hand_waits_and_the_keys_work(hand, mirror_a_fist):
    keyboard, terminal = pseudo_terminal()
    shell = ["setsid", "--ctty", "bash", "--norc", "--noprofile", "-i"]
    environment = os.environ | {"HISTFILE": os.devnull}
    with started(shell, stdin=terminal, stderr=terminal, env=environment) as bash:

        def press(text):
            while select.select([keyboard], [], [], 0)[0]:  # or the terminal would fill up
                os.read(keyboard, 4096)
            os.write(keyboard, text.encode())

        press(shlex.join(mirror_a_fist) + "\n")
        wait_for(hand.clenched)
        press("\x1a")
        wait_for(hand.released)
        assert hand.positions()[-1][3] > 62
        press("fg; exit\n")
        assert hand.stays_released()
        press(" ")
        wait_for(hand.clenched)
        press("q")
        assert bash.wait(30) == 0


def test_a_stray_print_in_the_driver_does_not_reach_its_channel(hand, monkeypatch, tmp_path):
    Path("sitecustomize.py").write_text(
        "import threading, time\n"
        "print('at start-up', end='', flush=True)\n"
        "def chatter():\n"
        "    while not time.sleep(0.05): print('later', flush=True)\n"
        "threading.Thread(target=chatter, daemon=True).start()\n"
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    with Hand(hand.port) as robot:
        assert robot.move_to("fist").joints[3] == pytest.approx(75, abs=1)


def test_each_photo_is_held_until_the_robot_has_reached_it(hand, world):
    np.savez("photos.npz", world=world[[FIST, OPEN] * 2], still=[True] * 4)
    run_ok("hand_mirror", "--headless", "--source", "photos.npz", "--port", hand.port)
    index = hand.positions()[:, 3]
    ends = index[(index > 70) | (index < 10)] > 70
    assert np.count_nonzero(np.diff(ends)) == 4  # from rest: fist, open, fist, open


def test_the_emulator_runs_alone_and_serves_one_program_at_a_time():
    with started([sys.executable, "-m", "rig.emulator"], cwd=ROOT) as emulator:
        port = emulator.stdout.readline().strip()
        for _ in range(2):
            with Hand(port) as robot:
                assert robot.move_to("scissors").joints[6] > 70
                with pytest.raises(UserError, match="busy"):
                    Hand(port)
