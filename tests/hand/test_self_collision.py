"""What reaches the port, replayed in the vendor's model."""

import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mapping
import poses
from config import POLICY_PATH
from rig import bundled
from rig.api import Hand, Operator
from rig.hand import profiles
from rig.hand.self_collision import SelfCollision
from tests.hand.virtual import Bench, Replay, random_poses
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


@pytest.mark.parametrize("slew, error", [(0.05, 0), (0.15, 0), (1.0, 0), (0.05, 2), (0.05, -2)])
def test_random_pairs_of_poses_are_harmless_and_reached(slew, error):
    replay = Replay(slew, error=[error] * 7)
    for target in random_poses(30, seed=int(100 * slew + error)):
        replay.settle(target, rest_s=0.2)
        assert replay.command == pytest.approx(replay.safety._target, abs=0.7)
    assert harmless(replay.forces)


@pytest.mark.parametrize(
    "seed, last",
    [(1, 104), (1, 731), (3, 218), (1, 440), (12, 351)],
    ids=["a fingertip lands", "a finger overshoots", "the thumb does", "a wedge", "the palm"],
)
def test_near_misses_do_no_harm_at_the_loosest_slew(seed, last):
    replay = Replay(1.0)
    for target in random_poses(1000, seed)[last - 3 : last + 1]:
        replay.settle(target, rest_s=0.3)
    assert max(replay.forces) < 15


def test_an_operator_who_changes_their_mind_on_the_way_does_no_harm():
    replay = Replay(0.15)
    for number, target in enumerate(random_poses(80, seed=5)):
        replay.run(0.05 + 0.07 * (number % 6), target)
    assert harmless(replay.forces)


def test_a_lost_operators_fist_eases_open_without_harm():
    replay = Replay()
    replay.settle([70, 28, 46, 75, 75, 75, 75])  # the thumb lies over the fingers
    replay.run(8)
    assert not replay.pulling and harmless(replay.forces)


@settings(max_examples=25)
@given(any_pose, any_pose, st.sampled_from([0.05, 0.15, 1.0]))
def test_nothing_deadlocks(start, target, slew):
    bench = Bench(slew)
    bench.run(1.5, start)
    bench.run(2, target)
    assert bench.command == pytest.approx(bench.safety._target, abs=0.7)


@given(any_pose, any_pose)
def test_a_substitute_is_itself_free_in_range_and_keeps_closed_fingers_closed(target, now):
    free = SelfCollision(*poses.DEFAULT_SAFE_RANGE).nearest_free(target, now[:3])
    again = SelfCollision(*poses.DEFAULT_SAFE_RANGE).nearest_free(free, now[:3])
    assert (again == free).all() and (free == free.clip(*poses.DEFAULT_SAFE_RANGE)).all()
    assert (free[3:] <= target[3:]).all()
    assert (free[3:] >= target[3:] - 4)[target[3:] >= 70].all()


def test_poses_that_are_free_stay_as_they_are():
    guard = SelfCollision(*poses.DEFAULT_SAFE_RANGE)
    for name in "open", "fist", "paper", "scissors", "power", "tripod", "pinch_little":
        pose = poses.as_joints(name)
        assert (guard.nearest_free(pose, pose[:3]) == pose).all()
    for pose in [98, 52, 60, 0, 0, 0, 0], [70, 20, 35, 75, 75, 75, 75], [3, 52, 30, 60, 60, 60, 60]:
        assert guard.nearest_free(np.array(pose, float), np.zeros(3)).tolist() == pose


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
@pytest.mark.parametrize("too_far", [0, 8])
@pytest.mark.parametrize("start", ["open", "fist"])
def test_pinches_touch_gently_even_if_pressed_too_far(name, too_far, start):
    pinch, replay = poses.as_joints(name), Replay()
    pinch[3 + poses.PINCHES.index(name)] += too_far
    replay.settle(poses.NAMED[start])
    replay.settle(pinch, rest_s=1)
    assert 1 <= replay.forces[-1] <= 8 and replay.command[:3] == pytest.approx(pinch[:3], abs=2.5)


def test_a_unit_with_slack_fingers_pinches_once_that_is_stated():
    pinch, forces = np.add(poses.NAMED["pinch_index"], [0, 0, 0, 10, 0, 0, 0]), []
    for slack in 0, 10:
        replay = Replay(error=[0, 0, 0, *[-10] * 4], slack=slack)
        replay.settle(pinch, rest_s=1)
        forces.append(replay.forces[-1])
    assert forces[0] == 0 and 1 <= forces[1] <= 8
    for target in random_poses(20, seed=2):
        replay.settle(target, rest_s=0.2)
    assert harmless(replay.forces)


@settings(max_examples=8)
@given(st.floats(0, 20))
def test_a_lost_operator_ends_in_a_release_whatever_the_slack(slack):
    bench = Bench(slack=slack)
    bench.run(1.5, poses.NAMED["pinch_index"])
    bench.run(8)
    assert not bench.pulling


def test_a_profiles_slack_reaches_the_driver_and_outlasts_a_new_probe(hand):
    thumb_range, pinch = poses.default_thumb_range(), poses.as_joints("pinch_index")
    pinch[3] += 10
    profiles.save_thumb_range(hand.port, thumb_range)
    with Hand(hand.port) as robot:
        assert abs(robot.move_to(pinch).sent - pinch).max() > 3
    path = profiles.profiles_path()
    path.write_text(path.read_text().replace("]}", '], "finger_slack": [11, 0, 0, 0]}'))
    profiles.save_thumb_range(hand.port, thumb_range)
    with Hand(hand.port) as robot:
        assert robot.move_to(pinch).sent[:4] == pytest.approx(pinch[:4])


def test_the_policys_pinches_touch_gently(trained):
    with Operator(bundled.RECORDING, policy=trained / POLICY_PATH) as operator:
        joints = np.array([sample.joints for sample in operator])
    for frames in PINCH_FRAMES[:3]:
        replay = Replay()
        replay.play(joints[frames.start - 15 : frames[8]])
        replay.settle(joints[frames[8]], rest_s=1)
        assert 1 <= replay.forces[-1] <= 8 and harmless(replay.forces)


def test_a_trembling_target_does_not_chatter():
    noise = np.random.default_rng(0)
    for target in random_poses(48, seed=9)[::4]:
        bench = Bench()
        bench.run(1.8, target)
        shaken, sent = target + noise.normal(0, 0.4, (30, 7)), []
        for pose in shaken:
            bench.run(1 / 30, pose)
            sent.append(bench.command)
        assert np.ptp(sent, axis=0).max() < 6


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
