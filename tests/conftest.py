import contextlib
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
from rig.vision import tracker_litert
from tests.support import WatchedHand, mirrored, run_ok

os.environ["AERO_MODEL_SOURCE"] = "wheel"
# The tests start hundreds of programs, and the workers already keep every core busy.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
os.environ["OPENBLAS_NUM_THREADS"] = "1"
tracker_litert.MAX_THREADS = 1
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
    monkeypatch.setenv("AERO_SETTINGS", str(tmp_path / "settings"))
    monkeypatch.setenv("AERO_HAND_PORT", str(tmp_path / "no-hand"))
    monkeypatch.delenv("DISPLAY", raising=False)
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")


@pytest.fixture
def holding_open(monkeypatch):
    """As another program would. Only Windows minds, so elsewhere its refusal is imitated."""

    @contextlib.contextmanager
    def hold(path):
        def refusing(move):
            def moved(*paths):
                if Path(path).resolve() in map(Path, paths):
                    raise PermissionError(13, "Access is denied")
                return move(*paths)

            return moved

        with open(path, "rb"), monkeypatch.context() as patch:
            for name in ("rename", "replace") * (os.name != "nt"):
                patch.setattr(os, name, refusing(getattr(os, name)))
            yield

    return hold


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
def shared(tmp_path_factory, worker_id):
    """`shared(name, make)` is a folder in which `make` has been run, once for all the workers."""
    base = tmp_path_factory.getbasetemp()

    def folder_of(name, make):
        folder = (base if worker_id == "master" else base.parent) / name
        with FileLock(f"{folder}.lock"):
            if not (folder / "made").exists():
                folder.mkdir(exist_ok=True)
                with contextlib.chdir(folder):
                    make()
                (folder / "made").touch()
        return folder

    return folder_of


@pytest.fixture(scope="session")
def trained(shared):
    """A folder in which the first three plain commands have been run on the bundled recording."""

    def make():
        source = ("--headless", "--source", bundled.RECORDING)
        run_ok("hand_mirror", *source, "--no-robot", "--calibrate")
        run_ok("collect_teleop", *source)
        run_ok("train_teleop_bc")

    return shared("trained", make)


@pytest.fixture(scope="session")
def log_of(shared, footage):
    """`log_of(name)` is the path of the log of mirroring this footage. It is a source, too."""

    def make(source):
        if source.is_dir():  # every other photo will do
            left_out = {path.name for path in sorted(source.iterdir())[::2]}
            source = shutil.copytree(source, "photos", ignore=lambda *_: left_out)
        mirrored(source)

    return lambda name: shared(Path(name).stem, lambda: make(footage / name)) / "log.npz"
