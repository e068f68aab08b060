"""The guard against self-collision, judged by the forces in the vendor's model."""

import subprocess
import sys

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import mapping
import poses
from config import POLICY_PATH
from rig import bundled
from rig.api import Hand, Operator
from rig.hand import profiles
from rig.sim import servo
from tests.hand.virtual import PROBED_RANGE, Bench, Replay, random_poses, with_twin
from tests.support import BUNDLED, FIST, PINCH_FRAMES, ROOT

OPEN = poses.NAMED["open"]
any_pose = st.tuples(*(st.floats(*ends) for ends in poses.DEFAULT_SAFE_RANGE.T)).map(np.array)


def harmless(forces):
    return np.percentile(forces, 99) < 10 and max(forces) < 20


@pytest.fixture(scope="module")
def recording():
    with Operator(bundled.RECORDING, calibration=BUNDLED) as operator:
        return np.array([sample.joints for sample in operator])


@pytest.mark.parametrize("slew", [0.05, 1.0])
def test_the_recordings_fist_crushes_the_thumb_only_without_the_guard(recording, slew):
    for guarded in True, False:
        replay = Replay(slew, guarded=guarded)
        replay.play(recording[230:310])
        replay.play(recording[590:])
        assert harmless(replay.forces) == guarded


@pytest.mark.parametrize(
    "hand",
    [
        {"slack": 0},
        {"slack": 7, "slew": 0.15},
        {"slack": 12},
        {"slack": 15, "slew": 1.0},
        {"slack": [15, 0, 11, 4], "thumb_range": PROBED_RANGE},
        {"slack": 5, "error": [2] * 7},
        {"slack": 5, "error": [-2] * 7},
    ],
    ids=str,
)
def test_random_pairs_of_poses_are_harmless_at_any_slack(hand):
    replay = Replay(**hand)
    for target in random_poses(16, len(str(hand)), hand.get("thumb_range")):
        replay.settle(target, rest_s=0.2)
    assert harmless(replay.forces)


def test_random_poses_crush_a_slack_hands_thumb_without_the_guard():
    replay = Replay(slack=12, guarded=False)
    for target in random_poses(30, seed=2):
        replay.settle(target, rest_s=0.2)
    assert max(replay.forces) > 50


@pytest.mark.parametrize("slack", [0, 15])
def test_an_operator_who_changes_their_mind_on_the_way_does_no_harm(slack):
    replay = Replay(0.15, slack=slack)
    for number, target in enumerate(random_poses(48, seed=5)):
        replay.run(0.05 + 0.07 * (number % 6), target)
    assert harmless(replay.forces)


def test_a_lost_operators_fist_eases_open_without_harm():
    replay = Replay()
    replay.settle([70, 28, 46, 75, 75, 75, 75])  # the thumb lies over the fingers
    replay.run(8)
    assert not replay.pulling and harmless(replay.forces)


def sent_for(*targets, slew=0.15):
    bench = Bench(slew)
    for target in targets:
        bench.run(2, target)
    return bench.command


@settings(max_examples=10)
@given(any_pose, any_pose, st.sampled_from([0.05, 0.15, 1.0]))
def test_where_a_pose_ends_up_does_not_depend_on_the_one_before(start, target, slew):
    """So nothing deadlocks. Fingers may differ, as pinches on the way find this hand numb."""
    assert sent_for(start, target, target, slew=slew)[:3] == pytest.approx(
        sent_for(target)[:3], abs=2
    )


@settings(max_examples=10)
@given(any_pose, st.integers(0, 6))
@example(np.array([63, 30, 38, 60, 60, 53, 60.0]), 5)
@example(np.array([63, 30, 38, 0, 0, 53, 0.0]), 5)
def test_a_small_step_makes_a_small_change(pose, joint):
    bench = with_twin(slew=0.15)
    bench.run(2.5, pose)
    before = bench.command
    bench.run(1.5, pose + 3 * np.eye(7)[joint])
    assert abs(bench.command - before).max() < 11


@pytest.mark.parametrize(
    "pose",
    [
        *map(poses.NAMED.get, ("fist", "paper", "scissors", "power", "tripod", "pinch_little")),
        (98, 44, 60, 0, 0, 0, 0),
        (3, 44, 30, 60, 60, 60, 60),
    ],
)
def test_a_pose_that_is_clear_is_sent_as_it_is(pose):
    assert sent_for(pose) == pytest.approx(np.maximum(pose, 2), abs=0.7)


@pytest.mark.parametrize("start", [OPEN, (90, 45, 45, 0, 0, 0, 0), poses.NAMED["pinch_index"]])
def test_a_fist_closes_fully_and_hardly_later(obs, start):
    fist, seconds = poses.to_joints(mapping.expert(obs[FIST], BUNDLED)), []
    for guarded in False, True:
        replay = Replay(guarded=guarded)
        replay.settle(start)
        seconds.append(replay.settle(fist))
    assert replay.command[3:] == pytest.approx([75] * 4, abs=0.4)
    assert seconds[1] <= seconds[0] + 0.3 and replay.forces[-1] == 0


@pytest.mark.parametrize("name", poses.PINCHES[:3])
@pytest.mark.parametrize(
    "slack, start, too_far", [(0, "fist", 8), (7, "open", 0), (14, "open", 0), (14, "fist", 8)]
)
def test_pinches_touch_gently_at_any_slack(name, slack, start, too_far, monkeypatch):
    monkeypatch.setattr(servo, "NOISE_UNITS", 23)  # the 150 mA by which an owner's currents ripple
    pinch, bench = poses.as_joints(name), with_twin(slack=slack)
    pinch[3 + poses.PINCHES.index(name)] += too_far
    bench.run(1, poses.NAMED[start])
    bench.run(3, pinch)
    assert 1 <= bench.forces[-1] <= 8 and max(bench.forces) < 20


def test_a_pinch_is_remembered_and_closes_at_once_the_next_time():
    bench, seconds = with_twin(slack=14), []
    for _ in range(2):
        bench.run(1, OPEN)
        start = bench.now
        while bench.forces[-1] < 1 and bench.now < start + 5:
            bench.run(1 / 30, poses.NAMED["pinch_index"])
        seconds.append(bench.now - start)
        bench.run(0.5, poses.NAMED["pinch_index"])
    assert seconds[1] < seconds[0] - 0.1


def test_a_hasty_operators_pinches_close_after_a_few_tries():
    bench, forces = with_twin(slack=14), []
    for _ in range(5):
        bench.run(0.8, OPEN)
        bench.run(0.9, poses.NAMED["pinch_index"])
        forces.append(bench.forces[-1])
    assert forces[0] == 0 and 1 <= forces[-1] <= 8


@pytest.mark.parametrize("name", poses.PINCHES[:3])
def test_a_hand_whose_currents_hide_a_touch_is_searched_once_and_not_harmed(name):
    replay = Replay()
    replay.run(4, poses.NAMED[name])
    assert max(replay.forces) < 20
    replay.run(1, OPEN)
    replay.forces.clear()
    replay.run(4, poses.NAMED[name])
    assert max(replay.forces) < 10 and replay.forces[-1] > 1


@settings(max_examples=3)
@given(st.floats(0, 15))
def test_a_lost_operator_ends_in_a_release_whatever_the_slack(slack):
    bench = with_twin(slack=slack)
    bench.run(1.5, poses.NAMED["pinch_index"])
    bench.run(8)
    assert not bench.pulling


def test_a_profiles_slack_is_kept_and_changes_no_command(hand):
    thumb_range, pose = poses.default_thumb_range(), [60, 40, 55, 55, 55, 55, 55]
    profiles.save_thumb_range(hand.port, thumb_range)
    with Hand(hand.port) as robot:
        sent = robot.move_to(pose).sent
    path = profiles.profiles_path()
    path.write_text(path.read_text().replace("]}", '], "finger_slack": [20, 0, 20, 0]}'))
    profiles.save_thumb_range(hand.port, thumb_range)
    assert "finger_slack" in path.read_text()
    with Hand(hand.port) as robot:
        assert robot.move_to(pose).sent == pytest.approx(sent) != pose


def test_the_policys_pinches_touch_gently(trained):
    with Operator(bundled.RECORDING, policy=trained / POLICY_PATH) as operator:
        joints = np.array([sample.joints for sample in operator])
    for frames in PINCH_FRAMES[:3]:
        bench = with_twin(slack=12)
        bench.play(joints[frames.start - 15 : frames[8]])
        bench.run(2, joints[frames[8]])
        assert 1 <= bench.forces[-1] <= 8 and harmless(bench.forces)


@pytest.mark.parametrize(
    "pose",
    [(88, 45, 58, 0, 66, 55, 66), (80, 41, 44, 65, 66, 61, 64), *random_poses(32, seed=9)[::8]],
)
def test_a_trembling_operator_does_not_throw_the_thumb(pose):
    bench = with_twin()
    bench.tremble(pose, 2.5)
    assert np.ptp(bench.tremble(pose, 3, seed=1), axis=0).max() < 10


def test_driving_a_real_hand_loads_no_mujoco(hand):
    script = (
        "import sys, psutil; from rig.api import Hand\n"
        f"with Hand({hand.port!r}) as hand:\n"
        "    hand.move_to([55, 43, 55, 75, 75, 75, 75])\n"
        "    for process in psutil.Process(), *psutil.Process().children():\n"
        "        print(*(area.path for area in process.memory_maps()))"
    )
    loaded = subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True)
    assert loaded.count("\n") == 2 and "numpy" in loaded and "mujoco" not in loaded
