"""Running the real commands, and reading what reached the emulator's port."""

import ctypes
import gc
import importlib
import io
import logging
import os
import select
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from aero_open_sdk import aero_hand as sdk
from aero_open_sdk.actuations_to_joints import ActuationsToJointsModelCompact
from aero_open_sdk.aero_hand_constants import AeroHandConstants

import config
import mapping
from rig.sim.port import Cable, Emulator

ROOT = Path(__file__).resolve().parent.parent
OPEN, FIST = 295, 268  # frames of the bundled recording
PINCH_FRAMES = (range(313, 331), range(362, 379), range(411, 425), range(454, 473))
BUNDLED = mapping.Calibration.load(config.BUNDLED_CALIBRATION_PATH)


def posix(what):
    return pytest.mark.skipif(sys.platform == "win32", reason=f"Windows has no {what}")


def not_under_wine(why):
    is_wine = sys.platform == "win32" and hasattr(ctypes.cdll.ntdll, "wine_get_version")
    return pytest.mark.skipif(is_wine, reason=f"Wine {why}")


def pseudo_terminal():
    """Where to type, and what a program reads."""
    return (
        os.openpty() if hasattr(os, "openpty") else pytest.skip("Windows has no pseudo-terminals")
    )


def files_up_to(size):
    """For `preexec_fn`: a disk that is full."""
    resource = pytest.importorskip("resource", reason="Windows has no limit on a file's size")
    return lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))


def command(script, *arguments):
    return [sys.executable, str(ROOT / f"{script}.py"), *map(str, arguments)]


def run(script, *arguments, **options):
    options = {"stdin": subprocess.DEVNULL, "timeout": 300} | options
    return subprocess.run(command(script, *arguments), capture_output=True, text=True, **options)


def run_ok(script, *arguments):
    """What a command that must succeed prints. It runs in this process, which has the libraries
    loaded; but not with an emulator, whose thread it would hold up."""
    if "--port" in arguments:
        result = run(script, *arguments)
        assert result.returncode == 0, result.stderr
        return result.stdout
    output, progress = io.StringIO(), logging.getLogger("rig")
    streams = {"stdin": io.StringIO(), "stdout": output, "stderr": io.StringIO()}
    with (
        mock.patch.multiple(sys, argv=command(script, *arguments)[1:], **streams),
        mock.patch.multiple(progress, handlers=[], propagate=True),
    ):
        try:
            importlib.import_module(script).main()
        except SystemExit as exit:
            assert not exit.code
        finally:
            progress.setLevel(logging.NOTSET)
    return output.getvalue()


def refusal(script, *arguments, **options):
    """The one line with which the command fails."""
    result = run(script, *arguments, **options)
    assert result.returncode != 0
    (message,) = result.stderr.strip().splitlines()
    assert message.startswith("Error: ")
    return message


def mirrored(source, *flags):
    """The log of mirroring a source."""
    flags = ("--headless", "--no-robot", "--source", source, "--log", "log.npz", *flags)
    run_ok("hand_mirror", *flags)
    return dict(np.load("log.npz"))


@contextmanager
def started(words, **options):
    options = {"stdin": subprocess.DEVNULL, "stderr": subprocess.PIPE} | options
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True, **options) as process:
        try:
            yield process
        except AssertionError as failure:
            process.kill()
            if process.stderr:
                failure.add_note(f"It said: {process.stderr.read()}")
            raise
        finally:
            process.kill()


def wait_for(condition, patience_s=60, every_s=0.01):
    """The patience is only there to end a test that has hung."""
    deadline = time.monotonic() + patience_s
    while not (result := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(every_s)
    return result


def held(world, frame, seconds, name="held.npz"):
    np.savez(name, world=np.repeat(world[frame][None], round(30 * seconds), axis=0))
    return name


def joints_of(fractions):
    """The joint angles that seven actuator positions (0..1) amount to."""
    low = np.array(AeroHandConstants.actuation_lower_limits)
    high = np.array(AeroHandConstants.actuation_upper_limits)
    actuations = low + np.array(fractions) * (high - low)
    return np.array(ActuationsToJointsModelCompact().hand_joints(actuations.tolist()))


class SerialCable:
    """A pseudo-terminal, which Linux treats as a serial port. Its name survives unplugging."""

    def __init__(self):
        self._folder = tempfile.TemporaryDirectory(prefix="aero-emulator-")
        self.port = str(Path(self._folder.name, "hand"))
        self.plug()

    def plug(self):
        import tty

        self._ours, self._theirs = os.openpty()
        tty.setraw(self._theirs)
        os.set_blocking(self._ours, False)
        os.symlink(os.ttyname(self._theirs), self.port)

    def unplug(self):
        os.unlink(self.port)
        os.close(self._ours)
        os.close(self._theirs)

    def receive(self, timeout_s):
        is_ready = select.select([self._ours], [], [], timeout_s)[0]
        return os.read(self._ours, 4096) if is_ready else b""

    def send(self, data):
        with suppress(BlockingIOError):  # nobody is reading
            os.write(self._ours, data)


class WatchedHand(Emulator):
    def __init__(self, use_socket=False, firmware=None):
        cable = Cable() if use_socket or sys.platform != "linux" else SerialCable()
        super().__init__(firmware, cable)
        self.frames = []
        self.firmware.on_frame = lambda _, opcode, words: self.frames.append((opcode, words))

    def __enter__(self):
        gc.disable()  # a collection in this large process would silence the hand for too long
        return self

    def __exit__(self, *raised):
        super().__exit__(*raised)
        gc.enable()

    def motions(self):
        return [frame for frame in list(self.frames) if frame[0] in (sdk.CTRL_POS, sdk.CTRL_TOR)]

    def positions(self):
        """(N, 7) degrees"""
        sent = [words for opcode, words in self.motions() if opcode == sdk.CTRL_POS]
        return np.array([joints_of(np.array(words) / 65535) for words in sent])

    def stays_released(self):
        """For 300 more requests, which is longer than a key must rest before it re-arms."""
        moved, polled = len(self.positions()), len(self.frames)
        wait_for(lambda: len(self.frames) > polled + 300)
        return len(self.positions()) == moved and self.released()

    def released(self):
        return self.motions()[-1:] == [(sdk.CTRL_TOR, (0,) * 7)]

    def clenched(self):
        return not self.released() and self.firmware.servos[3].position > 0.7
