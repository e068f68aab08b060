"""LeRobot's own commands, in its own environment. `make test-lerobot` runs these."""

import os
import re
import signal
import subprocess
import sys
import time
from importlib.metadata import distributions
from pathlib import Path

import numpy as np
import pytest
from aero_open_sdk import aero_hand as sdk
from lerobot.datasets.lerobot_dataset import LeRobotDataset
from lerobot_robot_aero_hand import AeroHand, AeroHandConfig, AeroWebcam, AeroWebcamConfig
from lerobot_robot_aero_hand.features import CURRENTS, LOST, POSITIONS

from rig import bundled
from rig.api import Latched, UserError
from rig.sim.port import Emulator

GUIDE = Path(__file__).parents[3] / "docs" / "lerobot.md"
SETUP, TELEOPERATE, RECORD, REPLAY, TRAIN, ROLLOUT = re.findall(
    r"```sh\n(.*?)```", GUIDE.read_text(), re.DOTALL
)
CRUSHING_FIST = dict(zip(POSITIONS, (55, 43, 55, 75, 75, 75, 75), strict=True))


@pytest.fixture(scope="module", autouse=True)
def folder(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(path := tmp_path_factory.mktemp("course"))
        for name in "HF_HOME", "XDG_CONFIG_HOME", "AERO_HAND_PORT":
            patch.setenv(name, str(path / name))
        patch.setenv("AERO_MODEL_SOURCE", "wheel")
        patch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
        patch.delenv("DISPLAY", raising=False)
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


def start(command, hand=None):
    """A block of the guide, on the twin or on this emulated hand."""
    robot = f'ROBOT="--robot.type=aero_hand --robot.port={hand.port}"\n' if hand else ""
    return subprocess.Popen(
        ["bash", "-ec", f"{SETUP}{robot}exec {command}"],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def run(command, hand=None):
    with start(command, hand) as process:
        output = process.communicate()[0]
    assert process.returncode == 0, output
    return output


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
    return LeRobotDataset("local/can", root="data/can", video_backend="pyav")


def test_installing_it_leaves_one_opencv_and_no_broken_requirement():
    names = {distribution.name.lower().replace("_", "-") for distribution in distributions()}
    assert {name for name in names if "opencv" in name or "mediapipe" in name} == {
        "opencv-python-headless"
    }
    subprocess.run([sys.executable, "-m", "pip", "check"], check=True)


def test_teleoperating_the_twin():
    assert "Teleop loop time" in run(TELEOPERATE)


def test_a_video_drives_the_hand(hand):
    if not os.environ.get("AERO_FOOTAGE"):
        pytest.skip("needs real footage: set AERO_FOOTAGE (see docs/development.md)")
    video = Path(os.environ["AERO_FOOTAGE"], "clips", "curls_and_pinches.mp4")
    run(f"{TELEOPERATE.strip()} --teleop.source={video}", hand)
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


def test_replaying_it(dataset, hand):
    run(REPLAY)
    run(REPLAY, hand)
    recorded = np.array(dataset.hf_dataset["action"])[
        np.array(dataset.hf_dataset["episode_index"]) == 0
    ]
    assert index_travel(hand).max() == pytest.approx(recorded[:, 3].max(), abs=3)
    assert is_released(hand)


def test_a_trained_policy_drives_the_twin(dataset, hand):
    run(TRAIN)
    run(ROLLOUT)
    run(ROLLOUT, hand)
    assert index_travel(hand).max() > 15 and is_released(hand)


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT])
def test_a_killed_or_interrupted_recording_releases_the_hand(hand, number):
    with start(RECORD.replace("data/can", f"data/{number.name}"), hand) as process:
        wait_for(lambda: index_travel(hand).max(initial=0) > 40)
        process.send_signal(number)
        wait_for(lambda: is_released(hand))
        process.communicate()
    assert is_released(hand)


def test_a_latched_release_ends_the_recording_and_costs_only_its_own_episode(hand):
    command = RECORD.replace("data/can", "data/hot").replace("num_episodes=2", "num_episodes=3")
    with start(command, hand) as process:
        next(line for line in process.stdout if "Recording episode 1" in line)
        hand.firmware.servos[4].temperature_c = 70
        output = process.communicate()[0]
    assert process.returncode and "middle reached" in output and is_released(hand)
    assert LeRobotDataset("local/can", root="data/hot", video_backend="pyav").num_episodes == 1


def test_send_action_returns_what_the_guards_let_through(hand):
    with AeroHand(AeroHandConfig(port=hand.port)) as robot:
        assert robot.get_observation().keys() == robot.observation_features.keys()
        assert robot.send_action(CRUSHING_FIST)["index.pos"] < 10
        wait_for(lambda: robot.send_action(CRUSHING_FIST)["index.pos"] == 75)
        assert robot.send_action(CRUSHING_FIST)["thumb_curl.pos"] < 48
        with pytest.raises(UserError, match="NaN"):
            robot.send_action(CRUSHING_FIST | {"ring.pos": np.nan})
        robot.hand.stop()
        for call in robot.get_observation, lambda: robot.send_action(CRUSHING_FIST):
            with pytest.raises(Latched):
                call()
        assert is_released(hand)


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
        assert robot.send_action(webcam.get_action()) == frozen
        assert frozen["index.pos"] < 40 < webcam.get_action()["index.pos"]


def test_a_cameras_password_is_never_printed():
    source = "--teleop.source=rtsp://admin:hunter2@127.0.0.1:1/stream"
    with start(f"{TELEOPERATE.strip()} {source}") as process:
        output = process.communicate()[0]
    assert "Could not open the camera rtsp://127.0.0.1:1" in output and "hunter2" not in output
