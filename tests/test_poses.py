import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import config
import poses
from config import UserError
from rig.hand import contacts, kinematics, profiles


@given(st.lists(st.floats(), min_size=7, max_size=7))
def test_any_channels_give_joints_in_the_safe_range(channels):
    joints = poses.to_joints(channels)
    assert (joints[3:] >= 0).all() and (joints[3:] <= config.FINGER_TRAVEL_CAP_DEG).all()
    for ranges in config.THUMB_SAFE_RANGE.values():
        assert all(low <= angle <= high for angle, (low, high) in zip(joints, ranges, strict=False))


def test_spread_and_swing_cross_over():
    assert poses.to_joints([1, 0, 0, 0, 0, 0, 0]) == pytest.approx([3, 0, 0, 0, 0, 0, 0])
    assert poses.to_joints([1, 0.5, 0, 0, 0, 0, 0])[:2] == pytest.approx([50, 0])
    assert poses.to_joints([0.2, 0, 0, 0, 0, 0, 0])[:2] == pytest.approx([3, 44])


@pytest.mark.parametrize("name", poses.NAMED)
def test_named_poses_survive_the_safe_range_and_only_pinches_touch(name):
    joints = poses.to_joints(poses.to_channels(poses.parse(name)))
    assert joints == pytest.approx(poses.NAMED[name], abs=1e-4)
    if name not in ("power", "key"):
        assert contacts.pinching(joints).tolist() == [name == pinch for pinch in poses.PINCHES]


@pytest.mark.parametrize(
    "text", ["wave", "1,2,3", "0,.5,1,0,0,0,0", "200,0,0,0,0,0,0", "nan," * 6 + "5"]
)
def test_a_bad_pose_is_refused(text):
    with pytest.raises(UserError, match="degrees"):
        poses.parse(text)


@pytest.mark.parametrize(
    "joints, thumb, little",
    [
        ([0] * 7, [136.693, 5.587, 67.162], [-47.98, -2.26, 183.666]),
        ([0, 55, 0, 90, 90, 90, 90], [71.161, -22.561, 123.279], [-34.32, -19.629, 65.573]),
        ([75, 25, 30, 50, 0, 0, 0], [15.369, -84.905, 95.346], [-47.98, -2.26, 183.666]),
    ],
)
def test_forward_kinematics_match_the_vendors_model(joints, thumb, little):
    digits = kinematics.digits(np.repeat(joints, [1, 1, 2, 3, 3, 3, 3]))
    assert [*digits[0][-1], *digits[4][-1]] == pytest.approx(thumb + little, abs=0.002)


def test_profiles_keep_each_other_and_survive_a_windows_editor():
    narrow = np.array([[3.0, 60], [0, 40], [0, 30]])
    profiles.save_thumb_range("AA:BB:01", narrow)
    profiles.save_thumb_range('odd "name"', narrow + 1)
    path = profiles.profiles_path()
    path.write_text(path.read_text(), "utf-16", newline="\r\n")
    assert (profiles.thumb_range_of("aabb01") == narrow).all()
    assert (profiles.thumb_range_of('odd "name"') == narrow + 1).all()
    assert profiles.thumb_range_of("AA:BB:02") is None


@pytest.mark.parametrize(
    "old, new, named",
    [
        ("60.0", "160", "thumb_cmc_abd"),
        ("60.0", "1", "thumb_cmc_abd"),
        ("b_curl", "b_crul", "crul"),
        ("]}", '], "finger_slack": 12}', "finger_slack"),
        (', "thumb_curl": [0.0, 30.0]', "", r'add "thumb_curl": \[0.0, 60.0]'),
    ],
)
def test_a_typo_in_a_profile_names_the_file_and_the_field(old, new, named):
    profiles.save_thumb_range("AA", np.array([[3.0, 60], [0, 40], [0, 30]]))
    path = profiles.profiles_path()
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(UserError, match=f"hands.json.*{named}"):
        profiles.load_profiles()
