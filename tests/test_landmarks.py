import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import landmarks
from rig.hand.kinematics import rotation

frames = st.integers(0, 620)
angles = st.floats(-np.pi, np.pi)


@given(frames, angles, angles, angles, st.floats(0.01, 1000), st.tuples(*[st.floats(-5, 5)] * 3))
def test_position_orientation_and_size_do_not_matter(world, frame, a, b, c, scale, shift):
    moved = world[frame] @ (rotation(0, a) @ rotation(1, b) @ rotation(2, c)) * scale + shift
    expected = landmarks.extract_features(world[frame])
    assert landmarks.extract_features(moved) == pytest.approx(expected, abs=2e-6)


@given(frames, st.integers(0, 2))
def test_a_left_hand_gives_what_its_mirror_image_gives(world, obs, frame, axis):
    left = world[frame] * np.where(np.arange(3) == axis, -1, 1)
    assert landmarks.extract_features(left, "left") == pytest.approx(obs[frame], abs=1e-6)
    assert landmarks.reflect(landmarks.extract_features(left)) == pytest.approx(
        obs[frame], abs=1e-6
    )


def test_the_canonical_frame(obs):
    hand = landmarks.points(obs)
    assert obs.shape == (621, 63) and obs.dtype == np.float32
    assert not hand[:, 0].any()
    assert abs(hand[:, 9] - (0, 1, 0)).max() < 1e-6
    assert (hand[:, 5, 0] > 0).all() and (hand[:, 17, 0] < 0).all()
    assert not landmarks.curls_backwards(obs) and landmarks.curls_backwards(landmarks.reflect(obs))


@pytest.mark.filterwarnings("error")
def test_a_degenerate_pose_is_no_hand_and_spoils_no_other(world):
    batch = np.repeat(world[:1], 7, axis=0)
    batch[1] = 0
    batch[2] = np.arange(21)[:, None] * (0.01, 0.02, 0.03)  # all on one line
    batch[3, 8], batch[4, 20], batch[5, 9], batch[6, 6] = np.nan, np.inf, batch[5, 0], batch[6, 5]
    before = batch.copy()
    result = landmarks.extract_features(batch, "left")
    assert np.isfinite(result[0]).all() and np.isnan(result[1:]).all()
    assert np.isnan(landmarks.extract_features(batch[1])).all()
    assert np.array_equal(batch, before, equal_nan=True)


def test_bad_arguments_are_named(world):
    with pytest.raises(ValueError, match="21, 3"):
        landmarks.extract_features(world[:, :20])
    with pytest.raises(ValueError, match="left"):
        landmarks.extract_features(world, "both")
