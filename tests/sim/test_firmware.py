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


def test_current_rises_with_travel_and_on_the_hard_stop():
    firmware, currents = Firmware(0), []
    firmware.exchange(0, frame(sdk.SET_TOR, 3, 500))
    for second, fraction in enumerate([0.1, 0.8, 1.0]):
        firmware.exchange(second, index_to(fraction))
        currents.append(-6.5 * ask(firmware, second + 1, sdk.GET_CURR)[3])
    assert 300 < currents[0] < currents[1] < 1800 and 3100 < currents[2] < 3600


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
    assert servo.torque_cap == 500  # the heat cap comes only with a motion frame


@pytest.mark.parametrize("first_generation, position", [(False, 0), (True, 0.8)])
def test_release_lets_the_springs_open_except_on_the_first_firmware(first_generation, position):
    firmware = Firmware(0, first_generation=first_generation)
    firmware.exchange(0, index_to(0.8))
    firmware.exchange(1, frame(sdk.CTRL_TOR))
    assert ask(firmware, 2, sdk.GET_POS)[3] / 65535 == pytest.approx(position, abs=0.001)
    assert first_generation or firmware.servos[3].pull == 5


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
    assert text == b"[BOOT] Hand Type: LEFT_HAND\r\n"
    assert firmware.exchange(5).count(frame(sdk.GET_TEMP, *[25] * 7)) == 15
    assert firmware.servos[3].torque_cap == 700
