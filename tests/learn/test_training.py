import copy
import functools
import operator
import os
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import mapping
import poses
import train_teleop_bc
from config import DEMOS_PATH, POLICY_PATH, UserError
from rig import bundled
from rig.api import Operator
from rig.hand.contacts import pinching
from rig.hand.kinematics import tip_gaps
from rig.learn import dataset, splits
from rig.policy import Policy
from rig.records import demos
from rig.records.recorder import Recorder
from tests.support import (
    BUNDLED,
    OPEN,
    PINCH_FRAMES,
    ROOT,
    command,
    held,
    mirrored,
    not_under_wine,
    posix,
    refusal,
    run,
    run_ok,
    started,
)

ELSEWHERE = np.r_[0:300, 485:500, 530:621]


@pytest.fixture(scope="module")
def policy(trained):
    return Policy.load(trained / POLICY_PATH)


def gaps(channels):
    return tip_gaps(poses.to_joints(channels))


def closed(channels):
    return pinching(poses.to_joints(channels))


@given(
    st.lists(st.integers(1, 900), min_size=1, max_size=12).filter(lambda s: sum(s) >= 60),
    st.integers(0, 13),
)
def test_held_out_frames_have_no_neighbour_in_training(sizes, shift):
    episode = np.repeat(np.arange(len(sizes)), sizes)
    parts = splits.split(episode, np.random.default_rng(0), shift / 2)
    assert all(map(len, parts)) and len(parts.train) > 0.2 * len(episode)
    for one, other in (parts.train, parts.test), (parts.train, parts.validation), parts[1:]:
        for step in range(-3, 4):
            shared = np.intersect1d(one + step, other)
            assert (episode[shared] != episode[shared - step]).all()


def test_whole_episodes_are_held_out_when_there_are_several():
    episode = np.repeat([4, 7, 9], [600, 300, 350])
    parts = splits.split(episode, np.random.default_rng(0))
    assert not set(episode[parts.test]) & set(episode[np.r_[parts.train, parts.validation]])


def test_a_channel_that_the_test_frames_do_not_move_gets_no_figure(obs):
    np.savez("a.npz", obs=obs[:235], actions=mapping.expert(obs[:235], BUNDLED) * np.r_[[1] * 6, 0])
    table = run_ok("train_teleop_bc", "--data", "a.npz", "--epochs", 1).splitlines()
    assert [line.split()[1:3] for line in table if line.startswith("little")] == [["-", "-"]]
    assert np.isfinite(Policy.load(POLICY_PATH).metrics["mae"]).sum() >= 2


def test_a_policy_mirrors_and_pinches_on_a_clip_and_people_that_it_never_saw(obs):
    everyone = bundled.people()
    half = len(everyone.obs) // 2
    seen, unseen = everyone[np.arange(half - 20)], everyone[np.arange(half, 2 * half)]
    rng = np.random.default_rng(0)
    data = dataset.with_teacher(np.zeros(0, demos.ROW), [], seen, BUNDLED, rng)
    policy, _ = train_teleop_bc.train(data, BUNDLED, train_teleop_bc.EPOCHS, seed=0)
    for finger, (name, frames) in enumerate(zip(poses.PINCHES, PINCH_FRAMES, strict=True)):
        assert closed(policy(obs[frames]))[:, finger].mean() > 0.8
        assert not closed(mapping.expert(obs[frames], BUNDLED))[:, finger].any()
        closing = gaps(policy(np.linspace(obs[OPEN], obs[frames[8]], 41)))[:, finger]
        assert np.diff(closing).max() < 4 and -np.diff(closing).min() < 0.15 * closing[0]
        assert closed(policy(unseen.obs[unseen.pose == name]))[:, finger].mean() > 0.9
    assert abs(policy(obs) - mapping.expert(obs, BUNDLED))[ELSEWHERE].mean() < 0.025
    assert policy(obs[258:278])[:, 3:].min() > 0.85
    assert not closed(policy(unseen.obs[unseen.pose == "open"])).any()
    assert (policy(unseen.obs[unseen.pose == "pointing"])[:, 4:] > 0.5).mean() > 0.95


def test_the_default_policy_passes_its_checks_and_names_the_pinches(trained, policy, obs):
    assert policy.is_safe and not policy.problems
    assert np.isfinite(policy.metrics["mae"]).all()  # its test frames move every channel
    with Operator(bundled.RECORDING, policy=trained / POLICY_PATH) as operator:
        names = np.array([sample.pose for sample in operator])
    for finger, (name, frames) in enumerate(zip(poses.PINCHES, PINCH_FRAMES, strict=True)):
        assert set(names[frames]) == {name}
        assert closed(policy(obs[frames]))[:, finger].all()  # its own recording
    assert set(names[np.r_[0:10, 60:76, 105:125, 258:278, 285:304]]) == {None}


def test_expert_only_copies_the_expert_on_strangers(log_of):
    for name in "curls_and_pinches", "desk_above", "desk_side":
        run_ok("collect_teleop", "--headless", "--source", log_of(f"clips/{name}.mp4"))
    run_ok("train_teleop_bc", "--expert-only")
    strangers = bundled.people().obs
    errors = abs(Policy.load(POLICY_PATH)(strangers) - mapping.expert(strangers, BUNDLED))
    assert errors.mean() <= 0.005 and errors.mean(axis=0).max() <= 0.01


def teach(world, frames, *arguments):
    np.savez("take.npz", world=world[frames])
    return run("collect_teleop", "--headless", "--source", "take.npz", "--teach", *arguments)


def test_taught_poses_are_learned_named_and_change_nothing_else(trained, world, obs):
    shutil.copytree(trained / "data", "data")
    # Each was started early, with the hand still open. The second replaces the index pinch.
    taught = {
        "wave=70,10,50,20,60,20,60": range(107, 115),
        "집기=20,45,10,70,0,0,40": range(313, 322),
    }
    for pose, frames in taught.items():
        take = np.r_[285:300, np.resize(frames, 75)]
        assert not teach(world, take, pose, *["--replace"] * (frames.start == 313)).returncode
    assert run_ok("train_teleop_bc", "--epochs", 25).count("Your pose") == 2
    policy = Policy.load(POLICY_PATH)
    for pose, frames in taught.items():
        name, angles = pose.split("=")
        later = obs[frames.stop : frames.stop + 8]  # the same hold, in frames that were not taught
        assert abs(poses.to_joints(policy(later)) - poses.parse(angles)).max() < 5
        assert set(map(policy.recognise, later)) == {name}
    away = np.r_[0:98, 135:300, 530:621]
    assert abs(policy(obs) - mapping.expert(obs, BUNDLED))[away].mean() < 0.02
    assert policy(obs[285:304])[:, 3:].max() < 0.2 and not policy.problems


def test_a_conflicting_take_of_format_1_is_named_and_trains_only_on_purpose(trained, obs):
    stored = dict(np.load(trained / DEMOS_PATH))
    old = {name: stored[name] for name in ("obs", "actions", "episode", "taught", "calibration")}
    old["taught"][280:300], old["actions"][280:300] = True, poses.to_channels(poses.NAMED["fist"])
    np.savez("old.npz", version=1, **old)
    message = refusal("train_teleop_bc", "--data", "old.npz")
    assert "take 2 (fist)" in message and "open hand" in message and not POLICY_PATH.exists()
    run_ok("train_teleop_bc", "--data", "old.npz", "--replace", "--epochs", 10)
    assert Policy.load(POLICY_PATH)(obs[OPEN])[3:].min() > 0.9


@pytest.fixture
def one_pose(obs):
    np.savez(
        "one.npz",
        obs=np.resize(obs[105:125], (90, 63)),
        actions=np.resize(mapping.expert(obs[105:125], BUNDLED), (90, 7)),
    )
    return "--data", "one.npz", "--epochs", 3


def test_a_policy_that_fails_names_the_gap_and_leaves_the_good_one(trained, one_pose):
    shutil.copy(trained / POLICY_PATH, POLICY_PATH)
    result = run("train_teleop_bc", *one_pose)
    assert result.returncode == 1 and "does not hold the fist" in result.stdout
    assert POLICY_PATH.read_bytes() == (trained / POLICY_PATH).read_bytes()
    assert not Policy.load("teleop_policy.failed.pt").is_safe


def test_an_unsafe_policy_reaches_a_real_hand_only_by_force(one_pose, hand, world):
    assert "not safe" in run_ok("train_teleop_bc", *one_pose)
    flags = ("--headless", "--source", held(world, OPEN, 0.5))
    assert "--force" in refusal("teleop_bc_play", *flags, "--port", hand.port)
    with pytest.raises(UserError, match="force=True"):
        Operator(bundled.RECORDING, policy=POLICY_PATH)
    assert not hand.frames and "failed a check" in run_ok("teleop_bc_play", *flags, "--sim")
    run_ok("teleop_bc_play", *flags, "--port", hand.port, "--force")
    assert len(hand.positions())


def test_a_taught_file_beside_a_foreign_one_is_learned(world, obs):
    np.savez("foreign.npz", obs=obs, actions=mapping.expert(obs, BUNDLED))
    teach(world, np.resize(range(107, 115), 90), "70,10,50,20,60,20,60")
    run_ok("train_teleop_bc", "--data", DEMOS_PATH, "foreign.npz", "--epochs", 20)
    joints = poses.to_joints(Policy.load(POLICY_PATH)(obs[115:123]))
    assert abs(joints - [70, 10, 50, 20, 60, 20, 60]).max() < 6


def test_plain_clones_what_is_stored_and_learns_from_the_held_out_take_too(obs):
    with Recorder(DEMOS_PATH, BUNDLED) as recorder:
        for frames, level in (range(0, 130), 0.2), (range(258, 278), 0.8):
            recorder.start_episode()
            for frame in frames:
                recorder.add(obs[frame], np.full(7, level), frame / 30)
    run_ok("train_teleop_bc", "--plain", "--epochs", 10)
    policy = Policy.load(POLICY_PATH)
    assert policy.metrics["test_frames"] >= 20
    assert abs(policy(obs[:130]) - 0.2).mean() < 0.02 > abs(policy(obs[258:278]) - 0.8).mean()


def test_plain_is_safe_on_an_ordinary_recording_and_a_taught_label_wins(trained, obs):
    shutil.copytree(trained / "data", "data")
    source = ("--headless", "--source", bundled.RECORDING)
    run_ok("collect_teleop", *source, "--teach", "pinch_index@313-330")
    assert "lacks the pointing hand." in run_ok("train_teleop_bc", "--plain", "--epochs", 15)
    policy = Policy.load(POLICY_PATH)
    assert not policy.problems and closed(policy(obs[313:331]))[:, 0].all()


def test_a_students_change_to_the_network_is_what_plays(trained, obs):
    script = (ROOT / "train_teleop_bc.py").read_text("utf-8")
    script = script.replace("HIDDEN = 128", "HIDDEN = 200")
    script = script.replace(
        "nn.SiLU()", "nn.LayerNorm(HIDDEN), nn.LeakyReLU(0.3), nn.Dropout(0.05)"
    )
    Path("mine.py").write_text(script, "utf-8")
    words = [sys.executable, "mine.py", "--data", trained / DEMOS_PATH, "--epochs", "4"]
    subprocess.run(words, check=True, env=os.environ | {"PYTHONPATH": str(ROOT)})
    policy = Policy.load(POLICY_PATH)
    assert "200" in repr(policy.network) and "negative_slope=0.3" in repr(policy.network)
    assert abs(policy(obs) - mapping.expert(obs, BUNDLED))[ELSEWHERE].mean() < 0.05


def test_a_network_that_would_not_read_back_is_not_saved(policy):
    class Sigmoid(torch.nn.Module):
        def forward(self, values):
            return values.clip(0, 1)

    changed = replace(policy, network=torch.nn.Sequential(*policy.network[:-1], Sigmoid()))
    with pytest.raises(UserError, match="cannot be saved"):
        changed.save(POLICY_PATH)
    assert not POLICY_PATH.exists()


def test_labelled_frames_of_a_clip_and_labelled_photos_are_taught(footage):
    cues = ("pinch_index@313-330", "pinch_middle@362-378")
    run_ok("collect_teleop", "--headless", "--source", bundled.RECORDING, "--teach", *cues)
    photos = Path("photos")
    photos.mkdir()
    for photo in sorted(footage.glob("digits/6/*"))[:30]:
        shutil.copy(photo, photos)
    run_ok("collect_teleop", "--headless", "--source", photos, "--teach", "pinch_little")
    saved = np.load(DEMOS_PATH)
    fingers = gaps(saved["actions"]).argmin(axis=1).tolist()
    assert saved["taught"].all()
    assert fingers == [0] * 18 + [1] * 17 + [3] * mirrored(photos)["followed"].sum()
    assert "Your pose" in run_ok("train_teleop_bc", "--epochs", 2)
    assert "Too few" in refusal("train_teleop_bc", "--expert-only")


def test_a_foreign_file_is_cloned_as_it_is_and_a_seed_repeats(obs):
    actions = 1 - mapping.expert(obs, BUNDLED)
    np.savez("foreign.npz", obs=obs, actions=actions)
    for name in "a.pt", "b.pt":
        flags = ("--data", "foreign.npz", "--epochs", 5, "--out", name)
        assert "plain cloning" in run_ok("train_teleop_bc", *flags)
    assert abs(Policy.load("a.pt")(obs) - actions).mean() < 0.04
    assert (Policy.load("a.pt")(obs) == Policy.load("b.pt")(obs)).all()


@posix("signals to send to a process")
def test_an_interrupted_run_leaves_the_earlier_checkpoint(trained):
    shutil.copy(trained / POLICY_PATH, POLICY_PATH)
    with started(command("train_teleop_bc", "--data", trained / DEMOS_PATH)) as training:
        assert "Training" in training.stderr.read(12)
        training.send_signal(signal.SIGINT)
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
    assert (trained / "teleop_policy.png").stat().st_size > 20_000


@pytest.mark.parametrize(
    "change, message",
    [
        ({"version": 4}, "Upgrade"),
        ({"input_mean": torch.full((63,), torch.nan)}, "not finite"),
        ({"weights": [torch.zeros(3, 3)] * 3}, "another shape"),
        ({"metrics": Path("code")}, "pathlib"),
        ({"metrics": {"problems": 3}}, "problems"),
        ({"input_mean": torch.zeros(1).expand(10**9)}, "numbers"),
        ({"input_whitening": torch.zeros(63)}, "input_whitening"),
        ({"layers": [{"type": "ZeroPad1d", "arguments": {"padding": 10**9}}]}, "numbers"),
        ({"poses": [{"name": "a", "action": [0], "examples": []}]}, "action"),
    ],
)
@not_under_wine("corrupts its heap when torch raises an error in C++")
def test_a_wrong_checkpoint_is_refused(trained, change, message):
    torch.save(torch.load(trained / POLICY_PATH, weights_only=True) | change, "odd.pt")
    with pytest.raises(UserError, match=message):
        Policy.load("odd.pt")


def fields_of(stored, path=()):
    yield path
    if isinstance(stored, dict | list):
        for key in stored if isinstance(stored, dict) else range(min(len(stored), 2)):
            yield from fields_of(stored[key], (*path, key))


@pytest.mark.parametrize("value", [None, "text", -1, [], {}, torch.zeros(2)], ids=repr)
@not_under_wine("corrupts its heap when torch raises an error in C++")
def test_a_checkpoint_with_any_field_edited_is_refused_or_drives(trained, value):
    original = torch.load(trained / POLICY_PATH, weights_only=True)
    for *parents, key in filter(None, fields_of(original)):
        stored = copy.deepcopy(original)
        functools.reduce(operator.getitem, parents, stored)[key] = value
        torch.save(stored, "odd.pt")
        with suppress(UserError), Operator(bundled.RECORDING, policy="odd.pt") as person:
            assert np.isfinite(next(iter(person)).joints).all()
