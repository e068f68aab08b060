"""The three tasks, and doing them by webcam."""

import itertools
from dataclasses import replace
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from hypothesis import given
from hypothesis import strategies as st

import config
import poses
import rig.tasks
from benchmarks.common import write_video
from benchmarks.tasks import episode, replaying
from rig import bundled
from rig.api import UserError
from rig.sample import Sighting
from rig.sim import table
from rig.sim.servo import OPEN
from rig.sim.twin import mujoco
from rig.tasks import robot
from rig.tasks.environments import TASKS
from rig.tasks.teleoperation import TaskHand
from rig.tasks.wrist_control import FROM_CAMERA, GAIN, WristControl
from rig.vision.video import Video
from tests.hand.virtual import random_poses
from tests.support import joints_of, refusal, run_ok

each_task = pytest.mark.parametrize("name", config.TASKS)
FIST = np.array(poses.NAMED["fist"], float)


@each_task
@pytest.mark.filterwarnings("ignore:.*symmetric and normalized")  # ours are metres and degrees
def test_gymnasium_accepts_it(name):
    assert tuple(TASKS) == config.TASKS
    check_env(
        gymnasium.make(f"aero/{name}-v0", picture=(64, 48), render_mode="rgb_array").unwrapped
    )


@each_task
def test_the_demonstrator_succeeds_and_only_its_own_seed_repeats_that(name):
    env = gymnasium.make(f"aero/{name}-v0", max_episode_steps=220)
    shown = [episode(env, seed) for seed in range(500, 506)]
    assert all(succeeded for *_, succeeded in shown)
    actions, observations, _ = shown[0]
    assert all(observation in env.observation_space for observation in observations)
    again = episode(env, 500, replaying(actions))[1]
    assert all(
        (a[key] == b[key]).all() for a, b in zip(again, observations, strict=True) for key in a
    )
    assert sum(episode(env, 600 + n, replaying(shown[n % 6][0]))[2] for n in range(12)) <= 4


def test_nothing_but_the_table_and_the_hand_holds_an_object():
    env = gymnasium.make("aero/Lift-v0", max_episode_steps=100)
    actions, observations, _ = episode(env, 0)
    assert observations[-1]["environment_state"][2] > 0.16
    for _ in range(30):
        observation, *_ = env.unwrapped.step(np.r_[actions[-1][:6], poses.NAMED["open"]])
    assert observation["environment_state"][2] < 0.075
    model = env.unwrapped.twin.model
    assert (
        model.eq_type == mujoco.mjtEq.mjEQ_JOINT.value
    ).all()  # those that link a finger's joints
    assert model.geom_friction[1:, 0].max() == 0.3


def test_the_wrong_bin_and_a_can_that_is_still_held_do_not_count():
    env = gymnasium.make("aero/Sort-v0", max_episode_steps=220)
    env.reset(seed=500)
    misled = rig.tasks.demonstrator(env)
    task = env.unwrapped
    misled._task = type("Swapped", (), {"mark": None, "twin": task.twin})
    misled._task.bins = dict(zip(task.bins, reversed(task.bins.values()), strict=True))
    assert not episode(env, 500, misled)[2]
    assert abs(task.twin.position[0] + task.bins[task.twin.name][0]) < table.BIN_HALF

    env = gymnasium.make("aero/Place-v0", max_episode_steps=220)
    actions = np.array(episode(env, 500)[0])
    lets_go = np.flatnonzero(np.diff(actions[:, 9]) < 0)[0]
    assert not episode(env, 500, replaying(actions[:lets_go]))[2]


def test_actions_pass_through_the_slew_and_the_guards():
    task, wrench = TASKS["Lift"](), np.empty(6)
    task.reset(seed=0)
    sent, forces = [], []
    for joints in np.vstack([random_poses(20, 7), [55, 43, 55, 900, 75, 75, 75]]):
        for _ in range(25):
            task.step(np.r_[5, 0, 0.3, 0, 0, 0, joints])
            sent.append(np.r_[task.robot.wrist_sent[:3], task.robot.status().sent])
            forces.append(0)
            for number in np.flatnonzero(
                task.twin._is_hand[task.twin.data.contact.geom].all(axis=1)
            ):
                mujoco.mj_contactForce(task.twin.model, task.twin.data, number, wrench)
                forces[-1] += wrench[0]
    most = np.r_[robot.WRIST_STEP[:3], config.DEFAULT_SLEW * np.array(config.JOINT_LIMITS_DEG)]
    assert (abs(np.diff(sent, axis=0)) <= most + 1e-9).all()
    assert sent[-1][0] == table.REACH[1, 0] and sent[-1][6] == 75 and max(forces) < 20
    with pytest.raises(UserError, match="wrist_x"):
        task.step(FIST)


@given(st.lists(st.floats(5, 40), min_size=7, max_size=7))
def test_joints_wind_the_actuators_as_the_sdk_says(joints):
    assert joints_of(robot.TO_POSITIONS @ joints + OPEN) == pytest.approx(joints, abs=0.1)


@given(st.floats(-170, 170), st.floats(-80, 80), st.floats(-170, 170))
def test_a_wrists_angles_mean_the_same_in_the_physics(lift, roll, pitch, yaw):
    wrist = np.array([0, 0, 1, roll, pitch, yaw])
    assert table.angles_of(table.turn_of(wrist)) == pytest.approx(wrist[3:], abs=1e-6)
    lift.twin.reset(wrist, np.zeros(2))
    mujoco.mj_forward(lift.twin.model, lift.twin.data)
    palm = lift.twin.data.body("palm").xmat.reshape(3, 3)
    assert palm == pytest.approx(table.turn_of(wrist) @ table.HANDSHAKE, abs=1e-6)


@pytest.fixture(scope="module")
def lift():
    task = TASKS["Lift"]()
    task.reset()
    return task


class Waving:
    """An operator's wrist, placed in the table's axes."""

    def __init__(self):
        self.frames = itertools.count()

    def at(self, seconds, position=(0, 0, 0), roll=0, problem=""):
        pose = np.eye(4)
        pose[:3, :3] = FROM_CAMERA.T @ table.turn_of(np.array([0, 0, 0, roll, 0, 0]))
        pose[:3, 3] = FROM_CAMERA.T @ position + (0, 0, 0.6)
        seen = Sighting(t=0, problem=problem, side="right", image=np.zeros(1), locate=lambda: pose)
        return [replace(seen, t=next(self.frames) / 30) for _ in range(round(30 * seconds))]


def test_the_wrist_follows_movement_and_not_a_loss_or_a_letting_go():
    control, waving = WristControl(), Waving()

    def moved(*arguments, **options):
        return [control(sample) for sample in waving.at(*arguments, **options)][-1] - table.HOME

    assert not moved(1, (0.1, 0.1, 0)).any()
    there = np.r_[GAIN * (-0.1, -0.05, 0.05), -45, 0, 0]
    assert moved(3, (0, 0.05, 0.05), roll=-60) == pytest.approx(there, abs=0.001)
    assert moved(1, (0.2, 0, 0), problem="lost") == pytest.approx(there, abs=0.001)
    assert moved(1, (-0.2, 0, 0), roll=20) == pytest.approx(there, abs=0.001)
    control.has_let_go = True
    moved(1, (0.2, 0, 0))
    control.has_let_go = False
    assert moved(1, (0.2, 0, 0)) == pytest.approx(there, abs=0.001)
    assert moved(1, (0.1, 0, 0))[0] == pytest.approx(there[0] - 0.15, abs=0.001)


def test_the_stop_key_stops_the_wrist_too_and_outlasts_a_new_attempt():
    hand, waving = TaskHand("Lift", config.DEFAULT_SLEW), Waving()

    def wrist_after(*arguments):
        for sample in waving.at(*arguments):
            hand.watch(sample)
            hand.follow(FIST)
        return hand.read().twin.wrist

    wrist_after(0.2)
    assert wrist_after(1, (0, 0, 0.1))[2] > 0.25 and hand.read().joints[3] > 70
    hand.toggle()
    assert wrist_after(1)[2] > 0.25 and hand.read().joints[3] < 5
    hand.reset_object()
    assert wrist_after(3, (0, 0, 0.2))[:3] == pytest.approx(table.HOME[:3], abs=0.005)
    assert hand.read().is_latched and hand.read().twin.note.startswith("0 of 1")


def test_a_stage_drives_a_task_from_a_video(curls):
    frames = itertools.islice(Video(curls), 245, 280)
    write_video("fist.mp4", (frame.image[::2, ::2] for frame in frames), 30)
    flags = ("--headless", "--task", "sort", "--log", "log.npz", "--record", "view.mp4")
    run_ok("hand_mirror", "--source", "fist.mp4", *flags)
    assert np.load("log.npz")["joints"][:, 3:].max(axis=0).min() > 50
    *_, last = Video(Path("view.mp4"))
    assert (
        abs(last.image.astype(int) - (96, 118, 138)).max(axis=2) < 12
    ).mean() > 0.03  # its table


@pytest.mark.parametrize(
    "flags, message",
    [
        ((), "camera or a video"),
        (("--port", "COM3"), "--port"),
        (("--hand", "both"), "--hand both"),
    ],
)
def test_what_a_task_cannot_do_is_refused(flags, message):
    source = ("--headless", "--source", bundled.RECORDING)
    assert message in refusal("hand_mirror", *source, "--task", "Lift", *flags)


def test_a_simulated_person_lifts_the_can_through_the_real_tracker(footage, monkeypatch):
    monkeypatch.setenv("AERO_FOOTAGE", str(footage))  # with its drive, as we work in another folder
    if not (footage.parent / "hand_mesh").exists():
        pytest.skip("needs hand_mesh beside the footage (see docs/development.md)")
    from benchmarks.simulated_operator import Person, SimulatedOperator

    env = gymnasium.make("aero/Lift-v0")
    env.reset(seed=20)
    operator = SimulatedOperator(env, Person(2), 20)
    assert episode(env, 20, operator)[2]
    operator.close()
