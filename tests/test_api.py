"""rig.api as a user's program calls it, and the programs in docs/python.md."""

import os
import re
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import poses
from config import CALIBRATION_PATH, POLICY_PATH
from rig import bundled
from rig.api import Hand, Latched, Operator, UserError
from tests.support import FIST, ROOT, mirrored, posix, started, wait_for

PROGRAMS = re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text("utf-8"), re.S)


def program(source):
    Path("program.py").write_text(source)
    return [sys.executable, "program.py"]


@pytest.fixture(autouse=True)
def importable(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))


def output_of(source):
    result = subprocess.run(program(source), capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


@pytest.fixture
def robot(hand):
    with Hand(hand.port) as connected:
        yield connected


def test_the_sequence_of_poses():
    lines = output_of(PROGRAMS[0]).splitlines()
    reached = [np.fromstring(line.rpartition("[")[2].rstrip("]"), sep=" ") for line in lines]
    wanted = [*map(poses.NAMED.get, ("rock", "paper", "scissors")), [60, 30, 30, 50, 0, 0, 0]]
    assert np.array(reached) == pytest.approx(np.array(wanted), abs=3)


def test_the_stream_of_joints():
    angles = [int(line.split()[-2]) for line in output_of(PROGRAMS[1]).splitlines()]
    assert len(angles) > 590 and angles[0] < 10 and angles[FIST] > 65


def test_closing_until_the_current_rises(hand):
    assert "empty" in output_of(PROGRAMS[2])
    hand.firmware.servos[4].blocked_at = 0.4  # 36 degrees
    angle = int(output_of(PROGRAMS[2].replace("sim=True", repr(hand.port))).split()[2])
    assert 36 < angle < 43 and hand.released()


def test_holding_something():
    assert output_of(PROGRAMS[3]).startswith("The ball is held")


def test_move_to_returns_when_the_thumb_waits_for_a_blocked_finger(hand, robot):
    hand.firmware.servos[3].blocked_at = 0.55
    state = robot.move_to([70, 28, 46, 75, 75, 75, 75])  # the thumb is to lie over the fingers
    assert state.joints[3] < 52 and state.joints[4] > 74 and state.state == "following"


def test_the_helpers(trained):
    for name in POLICY_PATH, CALIBRATION_PATH:
        shutil.copy(trained / name, ".")
    assert output_of(PROGRAMS[4] + "print(degrees.shape)") == "(621, 7)\n"


@pytest.mark.parametrize(
    "pose",
    ["wave", "", [1] * 6, np.ones((1, 7)), [np.nan] + [9] * 6, [np.inf] * 7, ["a"] * 7, {}, 5],
)
def test_a_bad_pose_is_refused_and_moves_nothing(hand, robot, pose):
    for send in robot.move_to, robot.follow:
        with pytest.raises(UserError, match="seven angles"):
            send(pose)
    robot.release()
    assert not len(hand.positions())


@pytest.mark.parametrize("slew", [0, 2, float("nan"), "fast", None])
def test_a_bad_slew_is_refused(slew):
    with pytest.raises(UserError, match="slew"):
        Hand(sim=True, slew=slew)


def test_angles_are_clipped_and_sent_shows_it(hand, robot):
    assert np.isnan(robot.read().sent).all()
    state = robot.move_to(np.array([-50, 0, 0, 400, 30, 0, 0]))
    assert state.sent.tolist() == [3, 2, 2, 75, 30, 2, 2]
    assert state.joints == pytest.approx(state.sent, abs=1)
    assert hand.positions()[-1] == pytest.approx(state.sent, abs=0.5)


def test_a_pose_is_held_however_long_and_a_stream_is_not(hand, robot):
    robot.move_to("scissors")
    time.sleep(6.5)
    assert robot.read().state == "following" and hand.positions()[-1][6] > 74
    robot.follow("scissors")
    wait_for(lambda: robot.read().state == "holding")


def test_move_to_returns_when_blocked(hand, robot):
    hand.firmware.servos[6].blocked_at = 0.4
    state = robot.move_to("scissors")
    assert "gripping with little" in state.message and state.currents.max() < 2500
    assert state.joints[5:] == pytest.approx([75, 36], abs=1)


def test_release_goes_slack_until_the_next_command_and_stop_until_rearm(hand, robot):
    robot.move_to("scissors")
    robot.release()
    assert robot.read().state == "resting" and hand.stays_released()
    robot.move_to("scissors")
    robot.stop()
    robot.follow("fist")
    with pytest.raises(Latched, match="rearm"):
        robot.move_to("fist")
    robot.rearm()
    assert hand.stays_released()  # no old target comes back
    assert robot.move_to("scissors").joints[6] > 74


def test_a_held_pose_is_under_the_guards(hand, robot):
    robot.move_to("scissors")
    hand.firmware.servos[5].temperature_c = 70
    wait_for(lambda: robot.read().state == "hot")
    with pytest.raises(Latched, match="cool"):
        robot.rearm()
    assert hand.released()


def test_one_thread_can_cut_anothers_move_short(hand):
    with (
        ThreadPoolExecutor(1) as thread,
        thread.submit(Hand, hand.port, slew=0.001).result() as robot,
    ):
        moving = thread.submit(robot.move_to, "fist")
        wait_for(lambda: robot.read().state == "following")
        robot.release()
        assert moving.result(10).state == "resting"
    with pytest.raises(UserError, match="closed"):
        robot.move_to("open")


@pytest.mark.parametrize("name", ["SIGKILL", "SIGINT", "SIGSTOP"])
@posix("fork")
def test_a_program_that_dies_or_stops_releases_even_if_its_fork_lives_on(hand, name):
    source = f"""
import os, time; from rig.api import Hand
hand = Hand({hand.port!r}); hand.move_to("fist")
if not os.fork(): os.close(1); os.close(2); time.sleep(60); os._exit(0)
print(flush=True); time.sleep(60)"""
    with started(program(source), start_new_session=True) as user:
        user.stdout.readline()
        assert hand.clenched()
        user.send_signal(getattr(signal, name))
        wait_for(hand.released)
        os.killpg(user.pid, signal.SIGKILL)


def test_a_hand_that_nothing_refers_to_lets_go_and_frees_its_port(hand):
    for _ in range(2):
        assert Hand(hand.port).move_to("fist").joints[3] > 70
        assert hand.released()


@pytest.mark.parametrize("child", ["pass", "hand.close()", "del hand", "hand.move_to('open')"])
@posix("fork")
def test_a_forked_child_leaves_its_parents_hand_alone(hand, child):
    source = f"""
import os, sys, warnings; from rig.api import Hand, UserError
warnings.simplefilter("ignore")
with Hand({hand.port!r}) as hand:
    hand.move_to("fist")
    if not os.fork():
        try: {child}
        except UserError as error: assert "forked" in str(error)
        sys.exit()
    assert os.wait()[1] == 0
    print(hand.read().sent[3], hand.move_to("scissors").state)"""
    assert output_of(source) == "75.0 following\n"


@posix("fork")
def test_a_data_loaders_workers_leave_the_hand_alone():
    source = """
import warnings, torch; from rig.api import Hand
warnings.simplefilter("ignore")
with Hand(sim=True) as hand:
    for batch in torch.utils.data.DataLoader(range(4), num_workers=2):
        hand.move_to("paper")
    print(hand.move_to("scissors").state)"""
    assert output_of(source) == "following\n"


def test_slack_reaches_the_twin_and_not_the_driver():
    with Hand(sim=True, slack=[0, 5, 10, 15]) as hand:
        status = hand.move_to([3, 0, 0, 30, 35, 40, 45])
    assert status.sent[3:].tolist() == [30, 35, 40, 45]
    assert np.ptp(status.twin.angles[4::3]) < 5


@pytest.mark.parametrize("slack", [-1, 99, np.nan, [1, 2], "much", None])
def test_a_bad_slack_is_refused(slack):
    with pytest.raises(UserError, match="slack must be"):
        Hand(sim=True, slack=slack)


def test_a_real_hand_cannot_be_told_its_slack(hand):
    with pytest.raises(UserError, match="found by touch"):
        Hand(hand.port, slack=5)


def test_a_policy_in_degrees_is_refused_and_a_small_overshoot_is_clipped():
    with (
        Operator(bundled.RECORDING, policy=lambda _: poses.NAMED["scissors"]) as operator,
        pytest.raises(UserError, match="0 to 1.*degrees"),
    ):
        next(iter(operator))
    with Operator(bundled.RECORDING, policy=lambda _: [-0.2, *[1.2] * 6]) as operator:
        assert next(iter(operator)).joints[3] == 75


def test_an_operator_gives_what_the_stage_logs(world):
    np.savez("a.npz", world=np.concatenate([np.full((3, 21, 3), np.nan), world]))
    log = mirrored("a.npz")
    with Operator("a.npz") as operator:
        samples = [next(iter(operator)), *operator]
    assert [sample.followed for sample in samples] == log["followed"].tolist()
    channels = np.array([sample.channels for sample in samples])
    assert channels == pytest.approx(log["smoothed"], abs=1e-6, nan_ok=True)
    assert samples[0].world is None and (samples[9].joints == poses.to_joints(channels[9])).all()


def test_any_function_can_be_the_policy_and_its_nan_is_not_followed():
    with Operator(bundled.RECORDING, policy=lambda obs: [obs[0] + 0.5] * 7) as operator:
        assert next(iter(operator)).channels.tolist() == [0.5] * 7
    with Operator(bundled.RECORDING, policy=lambda obs: np.full(7, np.nan)) as operator:
        assert not any(sample.followed for sample in operator)


@pytest.mark.parametrize(
    "arguments, named",
    [
        ({"source": "gone.mp4"}, "gone.mp4"),
        ({"source": -1}, "camera"),
        ({"source": None}, "camera"),
        ({"hand": "Right"}, "hand"),
        ({"policy": "gone.pt"}, "gone.pt"),
        ({"calibration": "gone.json"}, "gone.json"),
    ],
)
def test_an_operators_bad_argument_is_named(arguments, named):
    with pytest.raises(UserError, match=named):
        Operator(**{"source": bundled.RECORDING} | arguments)


def test_they_run_in_a_thread_beside_a_users_own_modules_and_leave_no_trace(footage, trained):
    for name in "config", "poses", "mapping", "landmarks":
        Path(f"{name}.py").write_text("MINE = True")
    source = f"""
import signal, sys, config
from concurrent.futures import ThreadPoolExecutor
sys.modules["mediapipe"] = None
handlers = [signal.getsignal(number) for number in signal.valid_signals()]
from rig.api import Hand, Operator

def work():
    clip, policy = {str(footage / "clips/still_palm.mp4")!r}, {str(trained / POLICY_PATH)!r}
    with Hand(sim=True) as hand, Operator(clip, "right", policy=policy) as operator:
        for sample in operator:
            hand.follow(sample.joints if sample.followed else None)
        return hand.read().state

assert ThreadPoolExecutor(1).submit(work).result() == "following"
assert handlers == [signal.getsignal(number) for number in signal.valid_signals()]
import poses, rig.helpers
assert config.MINE and poses.MINE and rig.helpers.poses.NAMED"""
    assert output_of(source) == ""
