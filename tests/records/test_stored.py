"""Files as each release wrote them. They must go on opening whole."""

import pytest

from mapping import Calibration
from rig.hand import profiles
from rig.policy import Policy
from rig.records import demos
from tests.support import ROOT

V1 = ROOT / "tests" / "stored" / "v1"


def test_version_1(monkeypatch):
    calibration = Calibration.load(V1 / "calibration.json")
    assert (calibration.lo[0], calibration.hi[6], calibration.side) == (6.05, 77.86, "right")

    rows = demos.load(V1 / "demos.npz", calibration).rows  # the last two are in its journal
    assert rows["episode"].tolist() == [0, 0, 0, 0, 1, 1] == rows["taught"].tolist()
    assert (rows["actions"][:4, 3:] > 0.8).all() and (rows["actions"][4:] == 0.25).all()

    policy = Policy.load(V1 / "teleop_policy.pt")
    expected = [0.523, 0.644, 0.435, 0.678, 0.004, 0.001, 0.001]
    assert policy(rows["obs"][4]) == pytest.approx(expected, abs=0.001)
    assert policy.calibration.labels_like(calibration)

    monkeypatch.setattr(profiles, "profiles_path", lambda: V1 / "hands.json")
    profile = profiles.find_profile(profiles.load_profiles(), "emulator")
    assert profile.tolist() == [[3, 98], [0, 53], [0, 75]]
