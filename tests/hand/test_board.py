"""The states in which a board can be met: any order of plugs, resets, and old firmware."""

import numpy as np
import pytest
from aero_open_sdk import aero_hand as sdk

import config
import poses
from config import UserError
from rig.hand.protocol import NotHomed
from rig.hand.state import LATCHED, State
from tests.hand.virtual import Bench, with_twin

FIST, OPEN, PINCH = (poses.as_joints(name) for name in ("fist", "open", "pinch_ring"))


def homes_and_then_drives(bench):
    with pytest.raises(NotHomed):
        bench.connect()
    bench.may_home = True
    bench.connect(home=True)
    bench.run(4, PINCH)
    assert bench.state is State.FOLLOWING
    assert bench.servos[0].position == pytest.approx(PINCH[0] / 100, abs=0.005)


def test_a_reset_that_skips_homing_ends_the_driving_until_it_is_homed():
    bench = Bench()
    bench.run(1, FIST)
    bench.inject("soft reset")
    bench.run(3, PINCH)
    bench.space()
    bench.run(1, PINCH)
    assert not bench.pulling and "--home" in bench.driver.status().message
    homes_and_then_drives(bench)


def test_a_reset_as_the_port_opens_is_refused():
    with pytest.raises(NotHomed, match="reset"):
        Bench(prepare=lambda firmware: firmware.reset(power_on=False))


@pytest.mark.parametrize("slew", [0.01, 0.05, 1.0])
def test_a_reset_that_nobody_saw_is_found_out_before_the_thumb_has_gone_far(slew):
    bench = Bench(slew)
    bench.driver.close()
    bench.firmware.reset(power_on=False)
    bench.wait(1)
    bench.may_drive_unhomed, furthest = True, 0
    bench.connect()
    for _ in range(100):
        bench.run(0.02, PINCH)
        furthest = max(furthest, bench.servos[0].position)
    assert furthest < 0.12 and not bench.pulling and "reset" in bench.driver.status().message
    homes_and_then_drives(bench)


@pytest.mark.parametrize("released", [False, True])
def test_a_homed_hand_is_never_asked_to_home(released):
    bench = Bench()
    for pose in np.random.default_rng(0).uniform(*poses.DEFAULT_SAFE_RANGE, (12, 7)):
        bench.run(1.5, pose)
        assert bench.state is State.FOLLOWING
        bench.driver.close() if released else bench.driver.close_port()
        bench.wait(2)
        bench.connect()


def test_6_v_after_usb_is_noticed_with_no_run_between_them():
    bench = Bench()
    bench.driver.close()
    bench.firmware.powered = False
    bench.firmware.reset()
    bench.wait(60)
    bench.firmware.powered = True
    bench.wait(5)
    with pytest.raises(NotHomed, match="6 V"):
        bench.connect()
    homes_and_then_drives(bench)


@pytest.mark.parametrize("sees_boot_text", [False, True])
def test_6_v_that_comes_on_while_homing_fails_is_noticed(sees_boot_text):
    bench = Bench()
    bench.driver.close()
    bench.firmware.powered = False
    bench.firmware.reset()
    bench.firmware.powered = True
    for servo in bench.servos:  # the last of its steps still finds the servos, and they hold
        servo.current_mode, servo.torque = False, 500
    if not sees_boot_text:
        bench.wait(1)
    with pytest.raises(UserError, match="6 V"):
        bench.connect()
    bench.wait(40)
    homes_and_then_drives(bench)


def test_homing_with_no_6_v_does_not_count():
    bench = Bench()
    bench.may_home, bench.firmware.powered = True, False
    with pytest.raises(UserError, match="6 V"):
        bench.connect(home=True)


@pytest.mark.parametrize("servo", [0, 1, 3, 6])
def test_the_first_arming_is_gentle_and_finds_a_servo_whose_zero_is_wrong(servo):
    bench, most_ma = Bench(), 0
    bench.firmware.offsets[servo] = -0.2
    bench.wait(0.5)
    for _ in range(200):
        bench.run(0.01, OPEN)
        most_ma = max(most_ma, bench.servos[servo].current_ma)
    assert most_ma < 2300 and not bench.pulling
    assert config.JOINT_NAMES[servo] in bench.driver.status().message
    homes_and_then_drives(bench)


def test_a_hard_grip_as_the_first_move_is_not_taken_for_a_wrong_zero():
    bench = with_twin("card", slew=0.15)
    bench.run(3, [81, 34, 57, 75, 75, 75, 75])
    assert bench.state is State.FOLLOWING


@pytest.mark.parametrize("version", ["0.1.2", "0.1.3", "0.1.4"])
@pytest.mark.parametrize("power_on", [False, True])
def test_old_firmware_is_known_by_its_boot_text_and_remembered(version, power_on):
    bench = Bench()
    bench.driver.close()
    bench.firmware.version = version
    bench.firmware.reset(power_on)
    for _ in range(2):
        with pytest.raises(UserError, match="Flash v0.2.0") as refusal:
            bench.connect()
        assert not isinstance(refusal.value, NotHomed)  # which would offer homing
    bench.firmware.version = "0.2.0"
    bench.firmware.reset()
    bench.connect()


@pytest.mark.parametrize("abd", [3, 50, 98])
def test_no_pose_presses_on_the_wall_of_the_thumbs_flex(abd):
    bench = Bench()
    bench.run(2, [abd, 55, 0, 0, 0, 0, 0])
    assert bench.servos[1].position < bench.servos[1].wall - 0.01
    assert bench.servos[1].current_ma < 2300 and not bench.safety.gripping.any()


def test_a_range_that_reaches_the_wall_backs_off_as_any_joint_would():
    bench = Bench(thumb_range=np.array([[3, 98], [0, 53], [0, 75]]))
    bench.run(3, [3, 53, 0, 0, 0, 0, 0])
    assert bench.safety.gripping[1] and bench.servos[1].current_ma < 2500


@pytest.mark.parametrize("pose", [OPEN, FIST], ids=["open", "fist"])
@pytest.mark.parametrize("phase", np.arange(0, 0.02, 0.004))
@pytest.mark.parametrize("ending", ["space", "close"])
def test_a_released_hand_comes_to_rest_and_does_not_twitch(pose, phase, ending):
    bench = Bench()
    bench.run(1.5 + phase, pose)
    if ending == "space":
        bench.space()
        bench.run(1.5)
    else:
        bench.driver.close()
    for _ in range(200):
        bench.run(0.01) if ending == "space" else bench.wait(0.01)
        assert max(servo.current_ma for servo in bench.servos) < 50


@pytest.mark.parametrize("period", [0.01, 0.01002, 0.00995])
def test_telemetry_cycles_that_our_own_frames_displace_are_no_fault(period):
    bench, skipped, longest = Bench(), 0, 0
    bench.run(1.5, FIST)
    bench.now = bench.firmware._physics_at + 0.0196  # just before a cycle, and in step with them
    for tick in range(600):
        cache = bench.firmware.cache
        bench.safety.set_target([OPEN, FIST][tick // 60 % 2], bench.now)
        bench.driver.tick()
        bench.now += period
        skipped = skipped + 1 if bench.firmware.cache is cache else 0
        longest = max(longest, skipped)
        assert bench.state not in LATCHED
    assert longest >= 3 and bench.counts[sdk.CTRL_POS] > 500
