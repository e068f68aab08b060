import shutil
import signal
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import mapping
import poses
from config import DEMOS_PATH, PINCH_GAP_MM, POLICY_PATH, UserError
from rig import bundled
from rig.learn import splits, teacher
from rig.policy import Policy
from rig.sim.kinematics import pinch_gaps
from tests.support import (
    BUNDLED,
    OPEN,
    PINCH_FRAMES,
    command,
    mirrored,
    refusal,
    run_ok,
    started,
)

ELSEWHERE = np.r_[0:300, 485:500, 530:621]


@pytest.fixture(scope="module")
def policy(trained):
    return Policy.load(trained / POLICY_PATH)


def gaps(channels):
    return pinch_gaps(poses.to_joints(channels))


@given(st.lists(st.integers(1, 900), min_size=1, max_size=12).filter(lambda s: sum(s) >= 60))
def test_held_out_frames_have_no_neighbour_in_training(sizes):
    episode = np.repeat(np.arange(len(sizes)), sizes)
    parts = splits.split(episode, np.random.default_rng(0))
    assert all(map(len, parts)) and len(parts.train) > 0.2 * len(episode)
    for one, other in (parts.train, parts.test), (parts.train, parts.validation), parts[1:]:
        for step in range(-3, 4):
            shared = np.intersect1d(one + step, other)
            assert (episode[shared] != episode[shared - step]).all()


def test_whole_episodes_are_held_out_when_there_are_several():
    episode = np.repeat([4, 7, 9], [600, 300, 350])
    parts = splits.split(episode, np.random.default_rng(0))
    assert not set(episode[parts.test]) & set(episode[np.r_[parts.train, parts.validation]])


def test_the_four_plain_commands_give_a_mirror_that_pinches(policy, obs):
    for finger, frames in enumerate(PINCH_FRAMES):
        assert gaps(policy(obs[frames]))[:, finger].max() <= PINCH_GAP_MM
        assert gaps(mapping.expert(obs[frames], policy.calibration))[:, finger].min() > PINCH_GAP_MM
        closing = gaps(policy(np.linspace(obs[OPEN], obs[frames[8]], 41)))[:, finger]
        assert np.diff(closing).max() < 2 and -np.diff(closing).min() < 0.15 * closing[0]
    assert abs(policy(obs) - mapping.expert(obs, policy.calibration))[ELSEWHERE].mean() < 0.02
    assert policy(obs[258:278])[:, 3:].min() > 0.85
    assert np.mean(policy.metrics["pinches_closed"]) >= 0.95


def test_other_poses_of_other_people_are_not_pinches(policy):
    people = np.load(bundled.PEOPLE)
    channels, digit = policy(people["obs"]), people["digit"]
    assert (gaps(channels[np.isin(digit, (3, 4, 5))]).min(axis=1) <= PINCH_GAP_MM).mean() <= 0.01
    assert (channels[digit == 1, 4:] > 0.5).mean() > 0.95


def test_expert_only_copies_the_expert_on_strangers(footage):
    for name in "curls_and_pinches", "desk_above", "desk_side":
        run_ok("collect_teleop", "--headless", "--source", footage / "clips" / f"{name}.mp4")
    run_ok("train_teleop_bc", "--expert-only")
    strangers = bundled.people()[0]
    errors = abs(Policy.load(POLICY_PATH)(strangers) - mapping.expert(strangers, BUNDLED))
    assert errors.mean() <= 0.006 and errors.mean(axis=0).max() <= 0.012


def test_three_seconds_teach_a_new_pose_and_own_teaching_beats_the_bundled(trained, world, obs):
    shutil.copytree(trained / "data", "data")
    new_poses = {"70,10,50,20,60,20,60": range(107, 115), "20,45,10,70,0,0,40": range(313, 322)}
    for pose, frames in new_poses.items():
        np.savez("take.npz", world=np.resize(world[frames], (90, 21, 3)))
        run_ok("collect_teleop", "--headless", "--source", "take.npz", "--teach", pose)
    assert run_ok("train_teleop_bc").count("Your pose") == 2
    policy = Policy.load(POLICY_PATH)
    for pose, frames in new_poses.items():
        later = obs[frames.stop : frames.stop + 8]  # the same hold, in frames that were not taught
        assert abs(poses.to_joints(policy(later)) - poses.parse(pose)).max() < 5
    away = np.r_[0:98, 135:300, 530:621]
    assert abs(policy(obs) - mapping.expert(obs, BUNDLED))[away].mean() < 0.02


def test_teaching_the_same_shape_again_replaces_the_old_pose(obs):
    takes = [(obs[107:115], np.full(7, 0.2)), (obs[112:122], np.full(7, 0.9))]
    label = teacher.Teacher(BUNDLED, own=teacher.own_lessons(takes))
    assert label(obs[108:120]) == pytest.approx(0.9, abs=0.01)


def test_labelled_frames_of_a_clip_and_labelled_photos_are_taught(footage):
    cues = ("pinch_index@313-330", "pinch_middle@362-378")
    run_ok("collect_teleop", "--headless", "--source", bundled.RECORDING, "--teach", *cues)
    photos = footage / "digits" / "6"
    run_ok("collect_teleop", "--headless", "--source", photos, "--teach", "pinch_little")
    saved = np.load(DEMOS_PATH)
    fingers = gaps(saved["actions"]).argmin(axis=1).tolist()
    assert saved["taught"].all()
    assert fingers == [0] * 18 + [1] * 17 + [3] * mirrored(photos)["followed"].sum()
    assert "Your pose" in run_ok("train_teleop_bc", "--epochs", 2)
    assert "Too few" in refusal("train_teleop_bc", "--expert-only")


def test_a_bare_file_is_cloned_as_it_is_and_a_seed_repeats(obs):
    actions = 1 - mapping.expert(obs, BUNDLED)
    np.savez("bare.npz", obs=obs, actions=actions)
    for name in "a.pt", "b.pt":
        flags = ("--data", "bare.npz", "--epochs", 5, "--out", name)
        assert "plain cloning" in run_ok("train_teleop_bc", *flags)
    assert abs(Policy.load("a.pt")(obs) - actions).mean() < 0.04
    assert (Policy.load("a.pt")(obs) == Policy.load("b.pt")(obs)).all()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_run_leaves_the_earlier_checkpoint(trained, number):
    shutil.copy(trained / POLICY_PATH, POLICY_PATH)
    with started(command("train_teleop_bc", "--data", trained / DEMOS_PATH)) as training:
        assert "Training" in training.stderr.read(12)
        training.send_signal(number)
        assert "Traceback" not in training.stderr.read() and training.wait() != 0
    assert POLICY_PATH.read_bytes() == (trained / POLICY_PATH).read_bytes()


def test_torch_reads_the_checkpoint_as_we_do(trained, policy, obs):
    stored = torch.load(trained / POLICY_PATH, weights_only=True)
    values = (torch.tensor(obs) - stored["input_mean"]) @ stored["input_whitening"]
    for layer in stored["weights"]:
        summed = values @ layer[:-1] + layer[-1]
        values = torch.nn.functional.silu(summed)
    assert policy(obs) == pytest.approx(torch.sigmoid(summed).numpy(), abs=1e-5)
    assert policy(obs[0]).shape == (7,) and policy(obs[:6].reshape(2, 3, 63)).shape == (2, 3, 7)
    losses = stored["metrics"]["losses"]["validation"]
    assert stored["metrics"]["best_epoch"] == np.argmin(losses)
    assert (trained / "teleop_policy.png").stat().st_size > 20_000


@pytest.mark.parametrize(
    "change, message",
    [
        ({"version": 2}, "Upgrade"),
        ({"input_mean": torch.full((63,), torch.nan)}, "not finite"),
        ({"weights": [torch.zeros(3, 3)]}, "another shape"),
        ({"metrics": Path("code")}, "pathlib"),
    ],
)
def test_a_wrong_checkpoint_is_refused(trained, change, message):
    torch.save(torch.load(trained / POLICY_PATH, weights_only=True) | change, "odd.pt")
    with pytest.raises(UserError, match=message):
        Policy.load("odd.pt")
