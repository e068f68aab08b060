import os
import sys
import time

import pytest

from rig.ui import keys
from tests.support import pseudo_terminal, wait_for

SEQUENCES = ["[A", "OR", "OQ", "[5~", "[1;5D", "[[A", "[7$", "[15;2~", "q", "\x1b[B"]


@pytest.mark.parametrize("sequence", SEQUENCES)
def test_a_terminals_special_key_is_no_letter_and_hides_none(sequence):
    assert keys.posix_keys(f"u\x1b{sequence} ") == ["u", keys.SPECIAL, " "]


def test_a_sequence_split_between_two_reads_is_still_one_key(monkeypatch):
    keyboard, terminal = pseudo_terminal()
    monkeypatch.setattr(sys, "stdin", open(terminal))  # noqa: SIM115
    monkeypatch.setattr(keys, "POLL_S", 0.5)
    pressed = []
    with keys.terminal_keys(pressed.append):
        for part in b" ", b"\x1bO", b"Q", b"\x1b":
            time.sleep(0.05)
            os.write(keyboard, part)
        wait_for(lambda: len(pressed) == 3)
    assert pressed == [" ", keys.SPECIAL, keys.ESCAPE]


def test_the_null_device_is_no_terminal(monkeypatch):
    with open(os.devnull) as nothing:
        monkeypatch.setattr(sys, "stdin", nothing)
        assert not keys.has_terminal()


def test_the_windows_terminals_scan_codes_are_no_letters():
    typed = "\xe0Q\xe0R\x00t\x00 q\xe0 "  # Page Down, Insert, Ctrl-Right, Alt-D, q, à, SPACE
    pressed = map(keys.windows_key, ["", *typed], typed)
    assert "".join(pressed) == "q "
