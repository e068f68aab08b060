"""The emulator against the behaviour of the real firmware that the driver relies on."""

import struct

import pytest
from aero_open_sdk import aero_hand as sdk
from aero_open_sdk.joints_to_actuations import JointsToActuationsModel

from rig.sim.firmware import FRAME, Firmware


def frame(opcode, *words):
    return FRAME.pack(opcode, 0, *words, *[0] * (7 - len(words)))


def ask(firmware, now, opcode):
    return struct.unpack(
        "<2B7h" if opcode == sdk.GET_CURR else "<2B7H", firmware.exchange(now, frame(opcode))
    )[2:]


def index_to(fraction):
    return frame(sdk.CTRL_POS, 0, 0, 3815, round(fraction * 65535))


def test_a_servo_moves_at_its_speed_and_holds_for_ever():
    firmware = Firmware(0)
    firmware.exchange(0, index_to(0.8))
    assert ask(firmware, 0.205, sdk.GET_POS)[3] / 65535 == pytest.approx(
        0.2 * 667 / 288.16, abs=0.01
    )
    assert ask(firmware, 60, sdk.GET_POS)[3] / 65535 == pytest.approx(0.8, abs=0.001)


@pytest.mark.parametrize("flex, presses", [(44, False), (48, True)])
def test_thumb_flex_meets_its_wall_where_the_sdk_puts_45_to_48_degrees(flex, presses):
    firmware = Firmware(0)
    travel = JointsToActuationsModel().thumb_actuations(0, flex, 0, 0)[1]
    firmware.exchange(0, frame(sdk.CTRL_POS, 0, round(65535 * travel / 104.125), 3815))
    assert (abs(6.5 * ask(firmware, 1, sdk.GET_CURR)[1]) > 2000) == presses


def test_positions_are_whole_encoder_counts_as_in_an_owners_log():
    firmware = Firmware(0)
    firmware.exchange(0, frame(sdk.CTRL_POS, 1380, 2000, 3815))
    assert ask(firmware, 1, sdk.GET_POS)[:2] == (1382, 1994)


def test_a_reset_that_skips_homing_changes_the_thumbs_scale_and_not_its_readings():
    firmware = Firmware(0)
    firmware.reset(power_on=False)
    firmware.exchange(1, frame(sdk.CTRL_POS, 32768, 32768, 3815))
    assert ask(firmware, 2, sdk.GET_POS)[:2] == pytest.approx([32768] * 2, abs=64)
    travels = [2 * servo.position for servo in firmware.servos[:2]]
    assert travels == pytest.approx([0.90, 1.095], abs=0.002)


def test_a_hand_that_is_released_once_twitches():
    firmware, currents = Firmware(0), []
    firmware.exchange(0, frame(sdk.CTRL_TOR))
    for tick in range(20):
        firmware.exchange(5 + tick / 100)
        currents.append(firmware.servos[3].current_ma)
    assert set(currents) == {32.5, 1300}


def test_a_held_pose_has_noisy_currents_and_one_loose_cable_freezes_every_reading():
    firmware = Firmware(0)
    firmware.exchange(0, index_to(0.8))
    samples = [ask(firmware, 1 + n / 10, sdk.GET_CURR) for n in range(50)]
    assert all(one != other for one, other in zip(samples, samples[1:], strict=False))
    firmware.servos[6].loose = True
    firmware.exchange(5.9, index_to(0.2))
    assert ask(firmware, 8, sdk.GET_CURR) == samples[-1]
    assert ask(firmware, 8, sdk.GET_POS)[3] / 65535 == pytest.approx(0.8, abs=0.001)
    assert firmware.servos[3].position == pytest.approx(0.2, abs=0.001)


def test_a_boot_with_no_6_v_homes_nothing_and_reads_zero():
    firmware = Firmware(0)
    firmware.powered = False
    firmware.reset()
    assert b"[Init]" not in firmware.exchange(41)
    assert ask(firmware, 42, sdk.GET_TEMP) == (0,) * 7
    firmware.powered = True
    assert ask(firmware, 43, sdk.GET_TEMP) == (25,) * 7 and not firmware.homed


def test_with_no_6_v_a_released_hand_answers_slowly():
    firmware = Firmware(0)
    firmware.exchange(0, frame(sdk.CTRL_TOR))
    firmware.powered = False
    assert len(firmware.exchange(1, frame(sdk.GET_TEMP) * 30) + firmware.exchange(1.5)) // 16 == 7
    assert len(firmware.exchange(9)) // 16 == 9  # the rest did not fit in the queue


@pytest.mark.parametrize("release_first", [False, True])
def test_after_a_reset_that_skips_homing_a_position_drives_released_servos_to_their_stops(
    release_first,
):
    firmware = Firmware(0)
    firmware.exchange(0, frame(sdk.CTRL_TOR))
    firmware.reset(power_on=False)
    firmware.exchange(1, frame(sdk.CTRL_TOR) * release_first + index_to(0.2))
    firmware.exchange(3)
    positions = [servo.position for servo in firmware.servos]
    expected = [0, 0, 0.058, 0.2, 0, 0, 0] if release_first else [1, 0.887, -0.05, *[0.95] * 4]
    assert positions == pytest.approx(expected, abs=0.001)


@pytest.mark.parametrize(
    "torque, shortest, longest", [(1000, 15, 25), (700, 80, 150), (500, 600, 9e9)]
)
def test_a_stall_reaches_the_cut_out_in_the_time_that_owners_report(torque, shortest, longest):
    firmware, seconds = Firmware(0), 0
    servo = firmware.servos[3]
    servo.jammed = True
    firmware.exchange(0, frame(sdk.SET_TOR, 3, torque) + index_to(0.5))
    while servo.temperature_c < 79.5 and seconds < 620:
        firmware.exchange(seconds := seconds + 1)
    assert shortest < seconds < longest
    firmware.exchange(seconds, index_to(0.5))
    assert servo.torque == 500  # the heat cap comes only with a motion frame


@pytest.mark.parametrize("version, position", [("0.2.0", 0), ("0.1.0", 0.8)])
def test_release_lets_the_springs_open_except_on_the_first_firmware(version, position):
    firmware = Firmware(0, version=version)
    firmware.exchange(0, index_to(0.8))
    firmware.exchange(1, frame(sdk.CTRL_TOR))
    assert ask(firmware, 2, sdk.GET_POS)[3] / 65535 == pytest.approx(position, abs=0.05)


def test_a_partial_frame_turns_data_into_homing():
    firmware, opcodes = Firmware(0), []
    firmware.on_frame = lambda _, opcode, __: opcodes.append(opcode)
    firmware.exchange(0, bytes(14) + frame(sdk.CTRL_POS, 0x5001) * 2)
    assert opcodes == [0, sdk.HOMING_MODE]


def test_a_reset_prints_text_queues_256_bytes_and_forgets_the_caps():
    firmware = Firmware(0, side="left")
    assert firmware.exchange(0, frame(sdk.SET_TOR, 9, 1)) == frame(sdk.SET_TOR, 0xFFFF)
    firmware.exchange(0, frame(sdk.SET_TOR, 3, 300))
    firmware.reset()
    text = firmware.exchange(1, index_to(0.5) + frame(sdk.GET_TEMP) * 20)
    assert text.decode() == "[BOOT] Hand Type: LEFT_HAND\r\n[BOOT] Power-on detected → homing\r\n"
    assert firmware.exchange(5).count(frame(sdk.GET_TEMP, *[25] * 7)) == 15
    assert firmware.servos[3].torque == 700
