"""Each row of docs/safety.md, through the real SDK. The bench's referee judges every frame too."""

import struct

import numpy as np
import pytest
from aero_open_sdk import aero_hand as sdk
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

import config
import poses
from config import UserError
from rig.hand.homing import NO_POWER
from rig.hand.protocol import NotHomed
from rig.hand.state import LATCHED, State
from rig.hand.wire import BLIND_RELEASE, without_opcodes
from rig.sim.firmware import FRAME, Firmware
from tests.hand.virtual import FAULTS, FREEZES, LINK_FAULTS, Bench
from tests.support import joints_of

FIST, OPEN = np.array(poses.NAMED["fist"], float), np.array(poses.NAMED["open"], float)


@pytest.fixture
def bench():
    return Bench()


@pytest.fixture
def closed(bench):
    bench.run(1.5, FIST)
    assert bench.command == pytest.approx(FIST, abs=0.1)
    return bench


def test_connecting_waits_out_a_slow_homing_and_learns_the_side():
    def booting(firmware):
        firmware.side, firmware.homing_s = "left", 9.0
        firmware.reset()

    bench = Bench(prepare=booting)
    assert bench.now > 9 and bench.driver.side == "left"
    assert bench.last_motion is None
    bench.run(0.1, FIST)
    assert [servo.torque for servo in bench.servos] == [350] * 7
    bench.run(1, FIST)
    assert [servo.torque for servo in bench.servos] == [500] * 7


@pytest.mark.parametrize(
    "name, value, message",
    [("powered", False, "6 V"), ("mute", True, "No reply"), ("version", "0.1.0", "v0.2.0")],
)
def test_connecting_names_what_is_wrong(name, value, message):
    with pytest.raises(UserError, match=message):
        Bench(prepare=lambda firmware: setattr(firmware, name, value))


@pytest.mark.parametrize("left_over", range(1, 16))
def test_connecting_realigns_after_another_programs_partial_frame(left_over):
    bench = Bench(prepare=lambda firmware: firmware.exchange(0, bytes(left_over)))
    bench.run(1.5, FIST)
    assert bench.command == pytest.approx(FIST, abs=0.1)


def left_closed(firmware):
    for servo in firmware.servos[3:]:
        servo.position = servo.target = 0.92


def test_arming_ramps_from_the_measured_pose_even_with_a_loose_slew():
    bench = Bench(slew=1.0, prepare=left_closed)
    while bench.command is None:
        bench.run(0.001, OPEN)
    assert 75 < bench.command[3] < 0.92 * 90  # springs have had a tick or two since the release
    start = bench.command[3]
    bench.run(0.2, OPEN)
    assert start - bench.command[3] == pytest.approx(0.2 * 30 * config.RAMP_SLEW * 90, abs=2)
    bench.run(1, OPEN)
    bench.run(0.05, [3, 0, 0, 50, 0, 0, 0])  # caught up, so the loose slew applies
    assert bench.command[3] == pytest.approx(50, abs=0.1)


def test_a_pose_left_by_another_program_is_released():
    bench = Bench(prepare=left_closed)
    bench.run(1.5)
    assert bench.servos[3].position <= 0


@pytest.mark.parametrize("fps", [6, 30, 120])
def test_the_slew_is_the_same_at_any_frame_rate(bench, fps):
    bench.run(0.4, FIST, fps)
    assert bench.command[3] == pytest.approx(2 + 0.4 * 30 * 0.05 * 90, abs=2)


def test_a_units_own_range_bounds_the_thumb_and_a_held_pose_is_sent_again():
    bench = Bench(thumb_range=np.array([[10, 40], [5, 30], [0, 20]]))
    bench.run(2, [1e9] * 7)
    assert bench.command == pytest.approx([40, 30, 20, 75, 75, 75, 75], abs=0.1)
    sent = bench.counts[sdk.CTRL_POS]
    bench.run(1, [1e9] * 7)
    assert bench.counts[sdk.CTRL_POS] - sent >= 100


@pytest.mark.parametrize("loss", [None, [np.nan] * 7, [np.inf] * 7, "no frames"])
def test_a_lost_hand_freezes_then_eases_open_releases_and_follows_again(bench, loss):
    bench.run(0.2, FIST)
    on_the_way = bench.command[3]
    bench.run(0.11 if loss == "no frames" else 0.001, loss)
    frozen = bench.command.copy()
    assert frozen[3] <= on_the_way + (15 if loss == "no frames" else 0)
    bench.run(4.7, loss)
    assert bench.state is State.HOLDING and (bench.command == frozen).all()
    bench.run(0.4, loss)
    assert bench.state is State.OPENING and 5 < bench.command[3] < frozen[3]
    bench.run(2, loss)
    assert not bench.pulling
    bench.run(1.5, FIST)
    assert bench.command == pytest.approx(FIST, abs=0.1)


def test_space_releases_at_once_and_only_a_deliberate_press_rearms(closed):
    closed.space()
    assert not closed.pulling
    for pause in [0.66] + [0.03] * 60 + [0.3]:  # the key held down, then pressed again
        closed.run(pause, FIST)
        closed.space()
        assert not closed.pulling
    closed.run(10, FIST)
    assert not closed.pulling
    closed.space()
    closed.run(0.1, FIST)
    assert closed.pulling and closed.command[3] < 20


def test_a_press_that_a_guard_beat_to_it_does_not_rearm(closed):
    closed.inject("lose bytes")
    while closed.state is not State.FAULT or not closed.safety.link_is_up:
        closed.run(0.01, FIST)
    closed.space()
    closed.run(1, FIST)
    assert not closed.pulling


@pytest.mark.parametrize("servo, slew", [*zip(range(7), [1.0, 0.05] * 4, strict=False), (0, 0.05)])
def test_gripping_backs_off_and_keeps_holding(servo, slew):
    bench, grip = Bench(slew), [40, 30, 30, 75, 75, 75, 75]
    bench.servos[servo].blocked_at = 0.2
    bench.run(2.5, grip)
    for _ in range(25):
        bench.run(0.1, grip)
        assert bench.state is State.FOLLOWING
        assert bench.servos[servo].current_ma < config.OVERCURRENT_MA
    assert bench.servos[servo].position > 0.19 and bench.servos[servo].current_ma > 1500
    assert f"gripping with {config.JOINT_NAMES[servo]}:" in bench.driver.status().message
    bench.mend()
    bench.run(1, OPEN)
    bench.run(1.5, grip)
    assert bench.command == pytest.approx(grip, abs=0.1)


def test_a_grip_tightens_again_as_its_object_settles(bench):
    bench.inject("block")
    bench.run(3, FIST)
    bench.servos[3].blocked_at += 0.03
    bench.run(1, FIST)
    assert bench.servos[3].position == pytest.approx(0.33)
    assert 1500 < bench.servos[3].current_ma < config.OVERCURRENT_MA


def test_a_joint_that_is_backing_off_opens_as_soon_as_it_is_asked_to(bench):
    bench.inject("block")
    while not bench.safety.gripping.any():
        bench.run(0.01, FIST)
    gripping_at = bench.command[3]
    bench.run(0.15, OPEN)
    assert bench.command[3] < gripping_at - 15


@pytest.mark.parametrize("start, target", [(80, 10), (10, 80)])
def test_a_swing_goes_on_once_its_obstacle_has_gone(bench, start, target):
    bench.run(1.5, [start, *OPEN[1:]])
    bench.servos[0].jammed = True
    bench.run(0.5, [target, *OPEN[1:]])
    assert bench.safety.gripping[0]
    bench.mend()
    bench.run(1.5, [target, *OPEN[1:]])
    assert bench.command[0] == pytest.approx(target, abs=0.1) and not bench.safety.gripping.any()


def test_a_short_surge_changes_nothing(closed):
    closed.inject("jam")
    closed.run(0.25, FIST)
    closed.mend()
    closed.run(0.2, FIST)
    assert closed.command == pytest.approx(FIST, abs=0.1)


def test_a_stall_that_backing_off_does_not_cure_is_released_and_latched(closed):
    closed.inject("jam")
    closed.run(2.2, FIST)
    assert closed.pulling
    closed.run(0.2, FIST)
    assert not closed.pulling and "index is stalled" in closed.driver.status().message
    closed.mend()
    closed.run(8, FIST)
    assert not closed.pulling


def test_heat_warns_then_latches_until_it_has_cooled(closed):
    closed.servos[4].temperature_c = 56
    closed.run(0.1, FIST)
    assert closed.pulling and "middle servo is getting hot" in closed.driver.status().message
    closed.servos[4].temperature_c = 65
    closed.run(0.05, FIST)
    assert closed.state is State.HOT and not closed.pulling
    closed.servos[4].temperature_c = 60
    closed.run(1, FIST)
    closed.space()
    closed.mend()
    closed.run(1, FIST)
    assert not closed.pulling
    closed.space()
    closed.run(0.1, FIST)
    assert closed.pulling


@pytest.mark.parametrize("fault", [fault for fault in LINK_FAULTS if fault != "soft reset"])
@pytest.mark.parametrize("number", [1, 13])
def test_a_link_fault_stops_recovers_and_waits_for_the_operator(closed, fault, number):
    closed.inject(fault, number)
    closed.run(0.3, FIST)
    assert closed.state is State.FAULT
    assert not closed.pulling or fault in ("unplug", "reset")  # then nothing can reach it yet
    closed.mend()
    closed.run(8, FIST)
    assert closed.safety.link_is_up and not closed.pulling
    closed.space()
    closed.run(1.5, FIST)
    assert closed.command == pytest.approx(FIST, abs=0.1)


@pytest.mark.parametrize("fault", FREEZES)
@pytest.mark.parametrize("pose", [FIST, OPEN], ids=["fist", "open"])
def test_frozen_readings_latch_a_release_and_rearming_waits_for_live_ones(fault, pose):
    bench = Bench(slew=1.0)
    bench.run(1.5, pose)
    bench.inject(fault)
    bench.run(0.4, pose)
    assert bench.state is State.FAULT and not bench.pulling
    for _ in range(3):
        bench.run(2, pose)
        bench.space()
        bench.run(0.1, pose)
        message = bench.driver.status().message
        assert "6 V" in message and "cable" in message and not bench.pulling
    bench.mend()
    bench.run(2, pose)
    assert not bench.pulling and all(abs(servo.torque) == 5 for servo in bench.servos)
    bench.space()
    bench.run(0.2, FIST)
    assert 10 < bench.command[3] < 35


@pytest.mark.parametrize("fault", FREEZES)
def test_readings_that_froze_while_released_are_found_out_by_holding_still(bench, fault):
    bench.run(2)
    bench.inject(fault)
    bench.run(2, FIST)
    assert bench.state is State.FAULT and not bench.pulling
    bench.run(1)
    bench.space()
    bench.run(2, FIST)
    assert bench.state is State.FAULT and bench.driver.status().sent.max() < 25


@pytest.mark.parametrize("seconds", [0.1, 0.11, 0.2, 0.21, 0.29])
def test_a_short_loss_of_power_does_not_snap_the_hand_shut(closed, seconds):
    closed.inject("no power")
    closed.run(seconds, FIST)
    sagged = closed.servos[3].position
    closed.mend()
    for _ in range(20):
        closed.run(0.01, FIST)
        assert closed.servos[3].position < sagged + 0.06
    assert closed.state is State.FAULT


def test_a_new_connection_does_not_trust_a_frozen_pose(closed):
    closed.inject("loose cable")
    closed.driver.close()
    closed.now += 2  # six springs open their joints, while the readings still show a fist
    sent = closed.counts[sdk.CTRL_POS]
    closed.connect()
    closed.run(1, FIST)
    assert closed.counts[sdk.CTRL_POS] == sent and "frozen" in closed.driver.status().message


def test_a_released_hand_with_quite_still_readings_is_healthy(bench):
    bench.run(30)
    assert not bench.driver.readings_change()
    bench.run(15, FIST)
    assert bench.state is State.FOLLOWING and bench.driver.readings_change()


def test_after_a_reset_that_nobody_saw_no_servo_runs_to_its_stop(closed):
    closed.space()
    closed.run(1)
    closed.inject("soft reset")
    closed.wait(0.1)
    closed.may_drive_unhomed = True
    closed.connect()
    for _ in range(100):
        closed.run(0.01, OPEN)
        assert max(servo.position for servo in closed.servos[1:]) < 0.15


def test_closing_the_port_does_not_reset_the_board(closed):
    closed.driver.close()
    assert b"BOOT" not in closed.firmware.exchange(closed.now + 1)


def test_a_hand_that_booted_with_no_6_v_is_not_driven_until_it_is_homed(closed):
    closed.inject("no power")
    closed.inject("reset")
    closed.run(50, FIST)
    assert "6 V" in closed.driver.status().message
    closed.mend()
    closed.run(5, FIST)
    closed.space()
    closed.run(1, FIST)
    assert closed.state is State.FAULT and "--home" in closed.driver.status().message
    with pytest.raises(NotHomed):
        closed.connect()
    closed.may_home = True
    closed.connect(home=True)
    closed.run(1.5, FIST)
    assert closed.command == pytest.approx(FIST, abs=0.1)


def test_plugging_usb_in_again_with_6_v_on_counts_as_homing(closed):
    closed.homing.needed = NO_POWER
    closed.inject("reset")
    closed.run(8, FIST)
    assert closed.safety.link_is_up and not closed.homing.needed


@pytest.mark.parametrize("waiting", range(6 * 16))
def test_the_blind_release_lands_at_every_alignment_while_the_loop_is_busy(waiting):
    firmware, frames = Firmware(0), []
    firmware.on_frame = lambda _, opcode, words: opcode and frames.append((opcode, words))
    firmware.busy_until = 1
    firmware.exchange(0, bytes(waiting) + BLIND_RELEASE)
    firmware.exchange(2)
    assert frames == [(sdk.CTRL_TOR, (0,) * 7)]


@pytest.mark.parametrize("left_over", range(16))
def test_connecting_realigns_with_the_slow_loop_of_a_released_hand_with_no_6_v(left_over):
    def slow(firmware):
        firmware.exchange(0, FRAME.pack(sdk.CTRL_TOR, *[0] * 8))
        firmware.powered = False
        firmware.exchange(0, bytes(left_over))

    assert Bench(prepare=slow).now < 3


@pytest.mark.parametrize("servo, abd", [(1, 3), (1, 98), (2, 60), (3, 3)])
def test_a_joint_goes_all_the_way_once_its_obstacle_has_gone(bench, servo, abd):
    target = [abd, 44, 30, 30, 0, 0, 0]
    bench.run(2, target)
    free = bench.command
    bench.servos[servo].blocked_at = bench.servos[servo].position - 0.15
    bench.run(3, target)
    assert bench.command[servo] < free[servo] - 5
    bench.mend()
    bench.run(3, target)
    assert bench.command == pytest.approx(free, abs=0.1) and not bench.safety.gripping.any()


@pytest.mark.parametrize("fault", ["late", "split"])
def test_slow_replies_are_ridden_out(fault):
    bench = Bench()
    bench.inject(fault)
    bench.run(4, FIST)
    assert bench.command == pytest.approx(FIST, abs=0.1)


@pytest.mark.parametrize("slew", [0.05, 1.0])
def test_a_busy_computer_is_not_taken_for_a_fault_in_the_hand(slew):
    bench, random = Bench(slew), np.random.default_rng(0)
    bench.hold_ups = lambda: random.choice([0.07, 0.3, 2.5]) * (random.random() < 0.015)
    for number in range(30):
        bench.safety.set_target([OPEN, FIST][number % 2], bench.now, hold=True)
        for _ in range(random.integers(60)):
            bench.run(0.01 * random.random())
        assert bench.state not in LATCHED, bench.safety.reason


def test_one_high_reading_before_a_hold_up_is_not_a_stall(closed):
    closed.inject("jam")
    closed.run(0.05, FIST)
    closed.mend()
    closed.now += 2.5
    closed.run(0.5, FIST)
    assert closed.state is State.FOLLOWING and closed.command == pytest.approx(FIST, abs=0.1)


@pytest.mark.parametrize("fault", [None, "mute", "lose bytes", "torn write"])
def test_closing_releases_even_over_a_bad_link(closed, fault):
    if fault:
        closed.inject(fault)
    closed.driver.close()
    assert not closed.pulling


@given(st.lists(st.floats(0, 100), min_size=7, max_size=7))
def test_no_byte_of_a_position_is_a_dangerous_opcode(target):
    bench = Bench(slew=1.0, thumb_range=np.array([[0, 100], [0, 55], [0, 90]]))
    frames = []
    bench.firmware.on_frame = lambda _, opcode, words: frames.append((opcode, words))
    bench.run(0.8, target)
    payloads = b"".join(struct.pack("<7H", *w) for op, w in frames if op == sdk.CTRL_POS)
    assert payloads and not set(payloads) & {0x01, 0x02, 0x03, 0x04, 0x11, 0x12}


def test_avoiding_opcodes_hardly_moves_a_position():
    for word in range(65536):
        moved = struct.unpack("<2B7H", without_opcodes(struct.pack("<2B7H", 0x11, 0, *[word] * 7)))[
            2
        ]
        assert abs(moved - word) <= 256
    assert joints_of([0] * 3 + [256 / 65535] * 4)[3] < 0.4


class AnyOrder(RuleBasedStateMachine):
    @initialize(slew=st.sampled_from([0.01, 0.05, 0.15, 1.0]))
    def connect(self, slew):
        self.bench = Bench(slew)
        self.bench.firmware.homing_s = 0.5
        self.must_stay_released = False

    @rule(
        target_pose=st.lists(st.floats(-20, 120), min_size=7, max_size=7)
        | st.lists(st.floats(), min_size=6, max_size=7),
        seconds=st.sampled_from([0.01, 0.3, 1.0, 3.0]),
        fps=st.sampled_from([6, 30, 120]),
    )
    def follow(self, target_pose, seconds, fps):
        self.bench.run(seconds, target_pose, fps)

    @rule(seconds=st.sampled_from([0.1, 1.0, 6.0]))
    def frames_stop(self, seconds):
        self.bench.run(seconds)

    @rule()
    def space(self):
        was_latched = self.bench.state in LATCHED
        self.bench.space()
        assert was_latched or self.bench.state in LATCHED
        self.must_stay_released = False

    @rule(fault=st.sampled_from(FAULTS), number=st.integers(0, 15))
    def fault(self, fault, number):
        self.bench.inject(fault, number)

    @rule()
    def mend(self):
        self.bench.mend()

    @invariant()
    def only_space_ends_a_latch(self):
        assert self.bench.state in LATCHED or not self.must_stay_released
        self.must_stay_released = self.bench.state in LATCHED

    @invariant()
    def a_latched_hand_that_can_be_reached_is_released(self):
        if self.bench.state in LATCHED and self.bench.safety.link_is_up:
            assert not self.bench.pulling


TestAnyOrder = AnyOrder.TestCase
TestAnyOrder.settings = settings(max_examples=15, stateful_step_count=25)
