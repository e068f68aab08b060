import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import landmarks
import mapping
import poses
from config import UserError
from mapping import Calibration
from rig import bundled
from rig.hand.kinematics import rotation
from tests.support import BUNDLED, OPEN

PEOPLE = np.load(bundled.PEOPLE)


def turned(pose, pivot, last, matrix):
    hand = landmarks.points(pose).copy()
    hand[pivot + 1 : last + 1] = (hand[pivot + 1 : last + 1] - hand[pivot]) @ matrix.T + hand[pivot]
    return hand.reshape(63)


@given(st.integers(0, 620), st.floats(-1.5, 1.5), st.sampled_from([2, 3]))
def test_curling_the_thumbs_tip_leaves_spread_and_swing_exactly_alone(obs, frame, angle, joint):
    curled = turned(obs[frame], joint, 4, rotation(2, angle))
    assert (mapping.raw_signals(curled)[:2] == mapping.raw_signals(obs[frame])[:2]).all()


def test_the_three_thumb_channels_are_separate_signals(obs):
    pose, before = obs[OPEN], mapping.raw_signals(obs[OPEN])
    spread = np.radians(before[0])
    lift = rotation(2, -spread) @ rotation(0, 0.2) @ rotation(2, spread)
    moves = turned(pose, 1, 4, rotation(2, -0.2)), turned(pose, 1, 4, lift)
    for channel, moved in enumerate(moves):
        expected = np.degrees(0.2) * np.eye(7)[channel]
        assert mapping.raw_signals(moved) - before == pytest.approx(expected, abs=0.01)
    change = mapping.raw_signals(turned(pose, 3, 4, rotation(2, 1.2))) - before
    assert np.flatnonzero(abs(change) > 0.01).tolist() == [2]


@pytest.mark.parametrize("finger", range(4))
def test_a_finger_bent_at_the_knuckle_alone_counts(obs, finger):
    hand, knuckle = landmarks.points(obs[OPEN]).copy(), 5 + 4 * finger
    along = landmarks.unit(hand[knuckle])
    square = landmarks.unit((0, 0, 1) - along[2] * along)
    for direction, low, high in (along, 0, 0), (square, 0.25, 0.8):
        hand[knuckle + 1 : knuckle + 4] = hand[knuckle] + np.outer([0.4, 0.65, 0.85], direction)
        assert low <= mapping.expert(hand.reshape(63), BUNDLED)[3 + finger] <= high


def test_counting_fingers_fall_on_the_right_side_of_a_half():
    curled = np.array([[0, 1, 1, 1], [0, 0, 1, 1], [0, 0, 1, 1], [0] * 4, [0] * 4], bool)
    counting = np.isin(PEOPLE["digit"], range(1, 6))
    fingers = mapping.expert(PEOPLE["obs"][counting].astype(float), BUNDLED)[:, 3:]
    assert ((fingers > 0.5) == curled[PEOPLE["digit"][counting] - 1]).mean() >= 0.98


def test_a_typical_open_hand_opens_the_robot():
    channels = mapping.expert(PEOPLE["obs"][PEOPLE["digit"] == 5].astype(float), BUNDLED)
    assert (np.median(poses.to_joints(channels), axis=0) < [30, 15, 10, 5, 5, 5, 5]).all()


def test_invert_flips_one_channel_and_no_hand_stays_no_hand(obs):
    flipped = mapping.expert(obs, replace(BUNDLED, invert=np.arange(7) == 3))
    plain = mapping.expert(obs, BUNDLED)
    assert flipped[:, 3] == pytest.approx(1 - plain[:, 3], abs=1e-6)
    assert (flipped[:, 4] == plain[:, 4]).all()
    assert np.isnan(mapping.expert(np.full(63, np.nan), BUNDLED)).all()


def test_a_glitch_cannot_set_a_range_and_waiting_cannot_shrink_it(obs):
    raw = mapping.raw_signals(obs)
    clean = np.array(mapping.robust_range(raw))
    glitched = np.vstack([raw, np.full((2, 7), 170), np.full((2, 7), -90)])
    assert np.array(mapping.robust_range(glitched)) == pytest.approx(clean, abs=2)
    lo, hi = mapping.robust_range(np.vstack([raw, raw, np.tile(raw[OPEN], (20_000, 1))]))
    assert np.array([lo, hi]) == pytest.approx(clean, abs=3)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_any_editors_file_reads_the_same(encoding, newline):
    Path("c.json").write_text(BUNDLED.to_json(), encoding, newline=newline)
    assert Calibration.load("c.json").to_json() == BUNDLED.to_json()


@pytest.mark.parametrize(
    "old, new, named",
    [
        ('"lo"', '"low"', '"low"'),
        ('"invert"', '"invrt"', '"invrt"'),
        ("false", "False", '"invert"'),
        ("false", '"false"', '"invert"'),
        ("45.5", "45,5", '"hi"'),
        ("45.5", '"45.5"', '"hi"'),
        ("45.5", "NaN", '"hi"'),
        ("45.5", "1.0", "thumb spread"),
        ("45.5", "-60", "thumb spread"),
        ("45.5,", "45.5", '"hi"'),
        ('"hi"', '"lo"', '"lo" stands twice'),
        ('"hi"', "“hi”", "straight double quotes"),
        ("null", '"rihgt"', '"side"'),
        ('"version": 1', '"version": 2', "Upgrade"),
    ],
)
def test_a_typo_names_the_file_and_the_field(old, new, named):
    text = Calibration(np.zeros(7), np.array([45.5] + [50.0] * 6)).to_json()
    Path("c.json").write_text(text.replace(old, new, 1), "utf-8")
    with pytest.raises(UserError, match=f"c.json.*{named}"):
        Calibration.load("c.json")


json_values = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=8) | st.dictionaries(st.text(max_size=3), inner),
    max_leaves=10,
)


@given(st.sampled_from(["version", "lo", "hi", "invert", "side"]), json_values)
def test_any_value_in_any_field_is_refused_or_usable(obs, field, value):
    Path("c.json").write_text(json.dumps(json.loads(BUNDLED.to_json()) | {field: value}))
    try:
        channels = mapping.expert(obs[:3], Calibration.load("c.json"))
    except UserError as error:
        assert "c.json" in str(error)
    else:
        assert (abs(channels - 0.5) <= 0.5).all()
