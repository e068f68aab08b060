"""A library that does not load is named, with the remedy for that system."""

import os
from pathlib import Path
from types import SimpleNamespace

import pytest

from config import DEMOS_PATH, UserError
from rig import bundled, native
from rig.hand import profiles
from tests.support import refusal


@pytest.mark.parametrize(
    "system, error, advice",
    [
        ("linux", ImportError("libGL.so.1: cannot open shared object file"), "apt install"),
        ("linux", OSError("libc.so.6: version `GLIBC_2.34' not found"), "Bookworm or later"),
        ("linux", ImportError("version `GLIBCXX_3.4.30' not found"), "Bookworm or later"),
        ("win32", ImportError("DLL load failed while importing cv2"), "Redistributable"),
        ("darwin", ImportError("incompatible architecture"), "Apple silicon"),
        ("win32", ModuleNotFoundError("No module named 'cv2'"), "Install it again"),
    ],
)
def test_the_advice_fits_the_system(monkeypatch, system, error, advice):
    monkeypatch.setattr(native, "sys", SimpleNamespace(platform=system))
    with pytest.raises(UserError, match=advice) as refused, native.loading("It"):
        raise error
    assert ("apt" in str(refused.value)) == ("apt" in advice)


@pytest.mark.parametrize("library", ["cv2", "ai_edge_litert", "mujoco", "torch"])
def test_each_library_fails_with_one_message(library, trained, footage):
    Path(f"{library}.py").write_text("raise OSError('version GLIBC_2.34 not found')")
    arguments = {
        "ai_edge_litert": ("hand_mirror", "--headless", "--source", footage / "left_hands.jpg"),
        "torch": ("train_teleop_bc", "--data", trained / DEMOS_PATH),
    }.get(library, ("hand_mirror", "--headless", "--sim", "--source", bundled.RECORDING))
    assert "Bookworm" in refusal(*arguments, env=os.environ | {"PYTHONPATH": os.getcwd()})


def test_the_tests_have_settings_of_their_own(tmp_path):
    assert profiles.profiles_path().is_relative_to(tmp_path)
