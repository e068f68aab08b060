import os
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest
from filelock import FileLock
from hypothesis import HealthCheck, settings

import landmarks
from rig import bundled
from tests.support import WatchedHand, run_ok

os.environ["AERO_MODEL_SOURCE"] = "wheel"
# A background job ignores SIGINT, and the programs that the tests start would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
settings.register_profile(
    "quick",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    """Every test works in an empty folder, with no screen, no real hand and no user's profiles."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "settings"))
    monkeypatch.setenv("AERO_HAND_PORT", str(tmp_path / "no-hand"))
    monkeypatch.delenv("DISPLAY", raising=False)


@pytest.fixture
def hand():
    with WatchedHand() as emulator:
        yield emulator


@pytest.fixture(scope="session")
def footage():
    folder = os.environ.get("AERO_FOOTAGE")
    if not folder:
        pytest.skip("needs real footage: set AERO_FOOTAGE (see docs/development.md)")
    return Path(__file__).parent.parent / folder


@pytest.fixture(scope="session")
def curls(footage):
    return footage / "clips" / "curls_and_pinches.mp4"


@pytest.fixture(scope="session")
def ffmpeg():
    return shutil.which("ffmpeg") or pytest.skip("needs ffmpeg to make odd videos")


@pytest.fixture(scope="session")
def world():
    return np.load(bundled.RECORDING)["world"]


@pytest.fixture(scope="session")
def obs(world):
    return landmarks.extract_features(world)


@pytest.fixture(scope="session")
def trained(tmp_path_factory, worker_id):
    """A folder in which the first three plain commands have been run on the bundled recording."""
    base = tmp_path_factory.getbasetemp()
    folder = (base if worker_id == "master" else base.parent) / "trained"  # shared by the workers
    source = ("--headless", "--source", bundled.RECORDING)
    with FileLock(folder.with_suffix(".lock")):
        if not folder.exists():
            folder.mkdir()
            run_ok("hand_mirror", *source, "--no-robot", "--calibrate", cwd=folder)
            run_ok("collect_teleop", *source, cwd=folder)
            run_ok("train_teleop_bc", cwd=folder)
    return folder
