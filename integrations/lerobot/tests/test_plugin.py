"""LeRobot's own commands, in its own environment. `make test-lerobot` runs these."""

import os
import re
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from importlib.metadata import distributions
from pathlib import Path

import numpy as np
import pytest
from aero_open_sdk import aero_hand as sdk
from lerobot.datasets.lerobot_dataset import LeRobotDataset
from lerobot.robots import make_robot_from_config
from lerobot.robots.sim_robot import SimRobotConfig
from lerobot.rollout.robot_wrapper import ThreadSafeRobot
from lerobot_robot_aero_hand import (
    AeroEnvConfig,
    AeroHand,
    AeroHandConfig,
    AeroWebcam,
    AeroWebcamConfig,
)
from lerobot_robot_aero_hand.features import CURRENTS, LOST, POSITIONS

from rig import bundled
from rig.api import Latched, UserError
from rig.sim.port import Emulator

ROOT = Path(__file__).parents[3]
BLOCKS = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/lerobot.md").read_text(), re.DOTALL)
SETUP = BLOCKS[0] + BLOCKS[5]
TELEOPERATE, RECORD, REPLAY, TRAIN, ROLLOUT, TAKE_OVER = BLOCKS[6:]
OUTPUT = Path("output.txt")
CRUSHING_FIST = dict(zip(POSITIONS, (55, 43, 55, 75, 75, 75, 75), strict=True))


@pytest.fixture(scope="module", autouse=True)
def folder(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(path := tmp_path_factory.mktemp("course"))
        for name in "HF_HOME", "XDG_CONFIG_HOME", "AERO_HAND_PORT":
            patch.setenv(name, str(path / name))
        patch.setenv("AERO_MODEL_SOURCE", "wheel")
        patch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
        for name in "DISPLAY", "PYTHONDONTWRITEBYTECODE":
            patch.delenv(name, raising=False)
        signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
        yield path


@pytest.fixture
def hand():
    with Emulator() as emulator:
        emulator.motions = []
        emulator.firmware.on_frame = lambda _, opcode, words: (
            opcode in (sdk.CTRL_POS, sdk.CTRL_TOR) and emulator.motions.append((opcode, words))
        )
        yield emulator


@contextmanager
def start(command, hand=None, stdin=subprocess.DEVNULL):
    """A block of the guide, on the twin or on this emulated hand."""
    robot = f'ROBOT="--robot.type=aero_hand --robot.port={hand.port}"\n' if hand else ""
    words = ["bash", "-ec", f"{SETUP}{robot}exec {command}"]
    with OUTPUT.open("w") as output:
        process = subprocess.Popen(words, stdin=stdin, stdout=output, stderr=output)
    try:
        yield process
    except AssertionError as failure:
        failure.add_note(said()[-3000:])
        raise
    finally:
        process.kill()
        process.wait()


def said():
    return OUTPUT.read_text()


def run(command, hand=None):
    with start(command, hand) as process:
        assert process.wait() == 0
    return said()


def wait_for(condition):
    deadline = time.monotonic() + 120  # only to end a test that has hung
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def index_travel(hand):
    return np.array([words[3] for op, words in hand.motions if op == sdk.CTRL_POS]) * 90 / 65535


def is_released(hand):
    return hand.motions[-1:] == [(sdk.CTRL_TOR, (0,) * 7)]


@pytest.fixture(scope="module")
def dataset(folder):
    run(RECORD)
    return LeRobotDataset("local/aero", root="data/can", video_backend="pyav")


def test_installing_it_leaves_one_opencv_and_no_broken_requirement():
    names = {distribution.name.lower().replace("_", "-") for distribution in distributions()}
    assert {name for name in names if "opencv" in name or "mediapipe" in name} == {
        "opencv-python-headless"
    }
    subprocess.run([sys.executable, "-m", "pip", "check"], check=True)


def test_a_video_drives_the_hand(hand):
    if not os.environ.get("AERO_FOOTAGE"):
        pytest.skip("needs real footage: set AERO_FOOTAGE (see docs/development.md)")
    video = Path(os.environ["AERO_FOOTAGE"], "clips", "curls_and_pinches.mp4")
    assert "Teleop loop time" in run(f"{TELEOPERATE.strip()} --teleop.source={video}", hand)
    assert index_travel(hand).max() > 45 and is_released(hand)


def test_the_dataset_holds_positions_currents_pictures_and_what_was_sent(dataset):
    assert dataset.num_episodes == 2
    assert dataset.features["observation.state"]["names"] == POSITIONS + CURRENTS
    frames = [dataset[number] for number in range(0, len(dataset), 5)]
    state = np.array([frame["observation.state"] for frame in frames])
    action = np.array([frame["action"] for frame in frames])
    gripping = action[action[:, 3] > 45, 3]
    assert np.median(gripping) < 65  # the operator asks for 75, and the can is in the way
    assert state[:, 10].max() > 1800 and abs(action - state[:, :7]).mean() < 3
    pictures = np.array([frame["observation.images.twin"] for frame in frames])
    assert pictures.shape[1:] == (3, 96, 96) and pictures.std(axis=0).max() > 0.1


def test_each_episode_starts_the_clip_again(dataset):
    rows = dataset.hf_dataset.with_format("numpy")[:]
    index = rows["action"][rows["episode_index"] == 1, 3]
    # The first episode ends in the grip. The clip would go on to open, and stay so for a second.
    assert index[:25].min() < 20 and index[45:].min() > 40


def test_replaying_it(dataset, hand):
    run(REPLAY, hand)
    recorded = np.array(dataset.hf_dataset["action"])[
        np.array(dataset.hf_dataset["episode_index"]) == 0
    ]
    assert index_travel(hand).max() == pytest.approx(recorded[:, 3].max(), abs=3)
    assert is_released(hand)


@pytest.fixture(scope="module")
def trained(dataset):
    run(TRAIN)


def test_a_trained_policy_drives_the_hand(trained, hand):
    run(ROLLOUT, hand)
    assert index_travel(hand).max() > 15 and is_released(hand)


def test_a_human_takes_over_from_it(trained, hand):
    keyboard, terminal = os.openpty()
    np.savez("open.npz", world=np.load(bundled.RECORDING)["world"][[295] * 30])
    with start(f"{TAKE_OVER.strip()} --teleop.source=open.npz", hand, terminal) as process:
        wait_for(lambda: index_travel(hand).max(initial=0) > 15)
        os.write(keyboard, b" ")
        wait_for(lambda: "Pausing engine" in said())
        os.write(keyboard, b"\t")
        wait_for(lambda: "Entering correction" in said())
        sent = len(hand.motions)
        wait_for(lambda: len(hand.motions) > sent + 300 and index_travel(hand)[-1] < 5)
        os.write(keyboard, b"\t")
        assert process.wait(120) == 0 and is_released(hand)
    corrections = LeRobotDataset("local/rollout_can", root="data/corrections", video_backend="pyav")
    assert corrections.num_episodes == 1 and corrections[len(corrections) - 1]["action"][3] < 5


def test_the_course_runs_and_gives_a_rate_and_videos():
    short = """EPISODES=2 STEPS=5
        lerobot-eval() { command lerobot-eval "$@" --eval.max_episode_steps=9; }"""
    script = """import sys, pathlib, benchmarks.course
print(benchmarks.course.run(pathlib.Path(sys.argv[1]), sys.argv[2])[0])"""
    words = [sys.executable, "-c", script, Path("short").resolve(), short]
    assert float(subprocess.check_output(words, cwd=ROOT, text=True).split()[-1]) == 0
    assert len(list(Path("short/scored/videos").glob("*/*.mp4"))) == 2
    split = LeRobotDataset("local/aero", root="short/split")
    assert split[len(split) - 1]["observation.environment_state"][2] > 0.16  # the can is up
    assert (split.meta.stats["action"]["std"] > 0.01).all()  # though the wrist never rolls


def test_the_webcam_steers_a_task():
    if not os.environ.get("AERO_FOOTAGE"):
        pytest.skip("needs real footage: set AERO_FOOTAGE (see docs/development.md)")
    video = Path(os.environ["AERO_FOOTAGE"], "clips", "desk_above.mp4")
    robot = make_robot_from_config(SimRobotConfig(env=AeroEnvConfig(pictures=False)))
    with robot, AeroWebcam(AeroWebcamConfig(source=str(video), wrist=True)) as webcam:

        def has_followed():
            robot.send_action(webcam.get_action())
            seen = robot.get_observation()
            return seen["ring.pos"] > 50 and abs(seen["wrist_x.pos"] - 0.33) > 0.01

        wait_for(has_followed)


def test_a_recording_that_failed_in_its_first_episode_can_be_resumed(hand):
    command = RECORD.replace("data/can", "data/empty").replace("episodes=2", "episodes=1").strip()
    hand.firmware.servos[4].temperature_c = 70
    with start(command, hand) as process:
        assert process.wait() and "middle reached" in said()
    run(f"{command} --resume=true --dataset.episode_time_s=1")
    assert LeRobotDataset("local/aero", root="data/empty", video_backend="pyav").num_episodes == 1


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT])
def test_a_killed_or_interrupted_recording_releases_the_hand(hand, number):
    with start(RECORD.replace("data/can", f"data/{number.name}"), hand) as process:
        wait_for(lambda: index_travel(hand).max(initial=0) > 40)
        process.send_signal(number)
        wait_for(lambda: is_released(hand))
        process.wait()
    assert is_released(hand)


def test_a_latched_release_ends_the_recording_and_costs_only_its_own_episode(hand):
    command = RECORD.replace("data/can", "data/hot").replace("num_episodes=2", "num_episodes=3")
    with start(command, hand) as process:
        wait_for(lambda: "Recording episode 1" in said())
        hand.firmware.servos[4].temperature_c = 70
        assert process.wait() and "middle reached" in said() and is_released(hand)
    assert LeRobotDataset("local/aero", root="data/hot", video_backend="pyav").num_episodes == 1


def test_send_action_returns_what_the_guards_let_through(hand):
    with AeroHand(AeroHandConfig(port=hand.port)) as robot:
        assert robot.get_observation().keys() == robot.observation_features.keys()
        assert robot.send_action(CRUSHING_FIST)["index.pos"] < 10
        wait_for(lambda: robot.send_action(CRUSHING_FIST)["index.pos"] > 74.9)
        assert robot.send_action(CRUSHING_FIST)["thumb_curl.pos"] < 48
        with pytest.raises(UserError, match="NaN"):
            robot.send_action(CRUSHING_FIST | {"ring.pos": np.nan})
        robot.hand.stop()
        for call in robot.get_observation, lambda: robot.send_action(CRUSHING_FIST):
            with pytest.raises(Latched):
                call()
        assert is_released(hand)


def test_lerobots_hold_keeps_a_pose_and_an_idle_finger_can_be_normalised(hand):
    with AeroHand(AeroHandConfig(port=hand.port)) as robot:
        wrapped = ThreadSafeRobot(robot)
        wrapped.configure_hold()
        pose = dict(zip(POSITIONS, (3, 3, 3, 33.3, 3, 3, 3), strict=True))
        wait_for(lambda: wrapped.send_action(pose)["index.pos"] > 33.25)
        rows = []
        for _ in range(100):
            wrapped.hold()
            rows.append([*robot.send_action(pose).values(), *wrapped.get_observation().values()])
            time.sleep(0.01)
    assert index_travel(hand)[-1] == pytest.approx(33.3, abs=0.5)
    assert np.std(rows, axis=0).min() > 0.01


def test_a_lost_operator_freezes_the_hand_short_of_its_target(hand):
    np.savez("short.npz", world=np.load(bundled.RECORDING)["world"][262:274])
    with (
        AeroWebcam(AeroWebcamConfig(source="short.npz")) as webcam,
        AeroHand(AeroHandConfig(port=hand.port, slew=0.005)) as robot,
    ):
        wait_for(lambda: robot.send_action(webcam.get_action())["index.pos"] > 3)
        wait_for(lambda: LOST in webcam.get_action())
        frozen = robot.send_action(webcam.get_action())
        time.sleep(0.3)
        assert robot.send_action(webcam.get_action()) == pytest.approx(frozen, abs=0.05)
        assert frozen["index.pos"] < 40 < webcam.get_action()["index.pos"]


def test_a_cameras_password_is_never_printed():
    source = "--teleop.source=rtsp://admin:hunter2@127.0.0.1:1/stream"
    with start(f"{TELEOPERATE.strip()} {source}") as process:
        process.wait()
    assert "Could not open the camera rtsp://127.0.0.1:1" in said() and "hunter2" not in said()
