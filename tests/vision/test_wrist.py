import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import landmarks
from rig.api import Operator, UserError, VisionSettings
from rig.hand.kinematics import X, Y, Z, rotation
from rig.vision import wrist
from tests.support import OPEN, mirrored

angles = st.floats(-3, 3)


@given(
    angles,
    angles,
    angles,
    st.floats(-0.3, 0.3),
    st.floats(0.3, 1.5),
    st.floats(50, 100),
    st.booleans(),
)
def test_a_known_pose_is_recovered(obs, a, b, c, across, depth, fov, is_left):
    hand = 0.09 * landmarks.points(obs[OPEN]) * ((-1, 1, 1) if is_left else 1)
    turn, position = (
        rotation(X, a) @ rotation(Y, b) @ rotation(Z, c),
        np.array([across, 0, 1]) * depth,
    )
    points = hand @ turn.T + position
    pixels = points[:, :2] / points[:, 2:] * 400 / math.tan(math.radians(fov / 2)) + (320, 240)
    as_seen = (points - points[0]) @ rotation(Y, math.atan(across))  # as if it were straight ahead
    pose = wrist.locate(as_seen, pixels, "left" if is_left else "right", (480, 640), fov)
    assert np.linalg.norm(pose[:3, 3] - position) < 0.1 * depth
    assert np.trace(pose[:3, :3].T @ turn) > 2.9 and np.linalg.det(pose[:3, :3]) == pytest.approx(1)


def test_a_palm_faces_the_camera_from_a_likely_distance_that_the_fov_corrects(footage):
    palm = footage / "clips" / "still_palm.mp4"
    usual, narrow = (mirrored(palm, *flags)["wrist"][-1] for flags in ([], ["--camera-fov", 40]))
    assert 0.15 < usual[2, 3] < 0.8 and usual[2, 2] < -0.5 and usual[1, 1] > 0.7  # fingers down
    assert narrow[2, 3] / usual[2, 3] == pytest.approx(math.tan(0.611) / math.tan(0.349), rel=0.1)


def test_landmarks_alone_have_no_wrist_and_a_wrong_fov_is_refused(world):
    np.savez("a.npz", world=world[:3])
    with Operator("a.npz") as operator:
        assert [sample.wrist for sample in operator] == [None] * 3
    with pytest.raises(UserError, match="degrees"):
        VisionSettings(camera_fov=1.2)
