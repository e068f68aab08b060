"""Files as each release wrote them. They must go on opening whole."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import poses
from mapping import Calibration
from rig import bundled
from rig.hand import profiles
from rig.policy import Policy
from rig.records import demos
from tests.support import ROOT, run_ok

V1 = ROOT / "tests" / "stored" / "v1"


def test_version_1(monkeypatch):
    calibration = Calibration.load(V1 / "calibration.json")
    assert (calibration.lo[0], calibration.hi[6], calibration.side) == (6.05, 77.86, "right")

    rows = demos.load(V1 / "demos.npz").rows  # the last two are in its journal
    assert rows["episode"].tolist() == [0, 0, 0, 0, 1, 1] == rows["taught"].tolist()
    assert (rows["actions"][:4, 3:] > 0.8).all() and (rows["actions"][4:] == 0.25).all()

    policy = Policy.load(V1 / "teleop_policy.pt")
    expected = [0.523, 0.644, 0.435, 0.678, 0.004, 0.001, 0.001]
    assert policy(rows["obs"][4]) == pytest.approx(expected, abs=0.001)
    assert policy.calibration.labels_like(calibration)

    monkeypatch.setattr(profiles, "profiles_path", lambda: V1 / "hands.json")
    profile = profiles.thumb_range_of("emulator")
    assert profile.tolist() == [[3, 98], [0, 53], [0, 75]]


def test_adding_to_a_file_of_version_1_keeps_all_that_it_held():
    shutil.copytree(V1, "v1")
    path = Path("v1/demos.npz")
    before = demos.load(path)
    run_ok("collect_teleop", "--headless", "--source", bundled.RECORDING, "--out", path)
    after = demos.load(path)
    assert after.rows[:6].tobytes() == before.rows.tobytes() and len(after.rows) > 500
    assert after.calibrations[after.rows["run"][0]] == np.load(V1 / "demos.npz")["calibration"]


def test_version_2_and_its_journal():
    stored = demos.load(V1.with_name("v2") / "demos.npz")
    assert stored.rows["pose"].tolist() == [""] * 4 + ["wave"] * 3
    assert stored.rows["corrected"].sum(axis=1).tolist() == [0] * 4 + [7] * 3
    assert stored.rows["t"] * 30 == pytest.approx(range(7)) and len(stored.calibrations) == 2


def test_a_checkpoint_of_version_2(obs):
    policy = Policy.load(V1.with_name("v2") / "teleop_policy.pt")
    assert poses.to_joints(policy(obs[115])) == pytest.approx([70, 10, 50, 20, 60, 20, 60], abs=4)
    assert [policy.recognise(obs[n]) for n in (115, 320, 295)] == ["wave", "pinch_index", None]
