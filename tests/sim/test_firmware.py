"""The emulator against the behaviour of the real firmware that the driver relies on."""

import struct

import pytest
from aero_open_sdk import aero_hand as sdk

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


def holding_ma(actuator, *fractions):
    """The current after going to each of these positions in turn."""
    firmware = Firmware(0)
    for second, fraction in enumerate(fractions):
        words = [0, 0, 3815, 0, 0, 0, 0]
        words[actuator] = round(fraction * 65535)
        firmware.exchange(second, frame(sdk.CTRL_POS, *words))
    return abs(6.5 * ask(firmware, len(fractions), sdk.GET_CURR)[actuator])


@pytest.mark.parametrize(
    "actuator, path, least, most",
    [
        *[(actuator, [0.0], 100, 350) for actuator in range(7)],
        *[(3, [at], ma - 30, ma + 30) for at, ma in [(0.05, 500), (0.25, 700), (0.85, 1150)]],
        (6, [1.0], 3100, 3600),
        (1, [0.03], 550, 900),
        (1, [0.5, 0.03], 100, 150),
        (1, [0.2], 900, 1200),
        (1, [0.99], 2500, 2600),
        (0, [0.9], 150, 300),
        (2, [0.74], 230, 810),
    ],
)
def test_currents_follow_the_owners_table(actuator, path, least, most):
    assert least <= holding_ma(actuator, *path) <= most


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
    assert b"ID 0: NO REPLY" in firmware.exchange(41)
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
    expected = [0, 0, 0.058, 0.2, 0, 0, 0] if release_first else [1, 1, -0.05, *[0.95] * 4]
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


@pytest.mark.parametrize("first_generation, position", [(False, 0), (True, 0.8)])
def test_release_lets_the_springs_open_except_on_the_first_firmware(first_generation, position):
    firmware = Firmware(0, first_generation=first_generation)
    firmware.exchange(0, index_to(0.8))
    firmware.exchange(1, frame(sdk.CTRL_TOR))
    assert ask(firmware, 2, sdk.GET_POS)[3] / 65535 == pytest.approx(position, abs=0.001)
    assert first_generation or firmware.servos[3].torque == 5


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
