import os
import sys
import time

import cv2
import pytest

from rig.ui import keys, window_process
from tests.support import wait_for

SEQUENCES = ["[A", "OR", "OQ", "[5~", "[1;5D", "[[A", "[7$", "[15;2~", "q", "\x1b[B"]


@pytest.mark.parametrize("sequence", SEQUENCES)
def test_a_terminals_special_key_is_no_letter_and_hides_none(sequence):
    assert keys.posix_keys(f"u\x1b{sequence} ") == ["u", keys.SPECIAL, " "]


def test_a_sequence_split_between_two_reads_is_still_one_key(monkeypatch):
    keyboard, terminal = os.openpty()
    monkeypatch.setattr(sys, "stdin", open(terminal))  # noqa: SIM115
    monkeypatch.setattr(keys, "POLL_S", 0.5)
    pressed = []
    with keys.terminal_keys(pressed.append):
        for part in b" ", b"\x1bO", b"Q", b"\x1b":
            time.sleep(0.05)
            os.write(keyboard, part)
        wait_for(lambda: len(pressed) == 3)
    assert pressed == [" ", keys.SPECIAL, keys.ESCAPE]


def test_the_windows_terminals_scan_codes_are_no_letters():
    typed = "\xe0Q\xe0R\x00t\x00 q\xe0 "  # Page Down, Insert, Ctrl-Right, Alt-D, q, à, SPACE
    pressed = map(keys.windows_key, ["", *typed], typed)
    assert "".join(pressed) == "q "


@pytest.mark.parametrize(
    "code, key",
    [(-1, ""), (0xFF54, ""), (0x280000, ""), (0xF701, ""), (ord("q"), "q"), (0x100020, " ")],
    ids=["none", "Down on X", "Down on Windows", "Down on macOS", "q", "SPACE with Num Lock"],
)
def test_the_windows_key_codes(code, key):
    assert window_process.key_of(code) == key


@pytest.mark.parametrize("platform, is_open", [("darwin", True), ("win32", False)])
def test_an_invisible_window_is_only_minimised_on_macos(monkeypatch, platform, is_open):
    monkeypatch.setattr(cv2, "getWindowProperty", lambda *_: 0.0)
    monkeypatch.setattr(window_process.sys, "platform", platform)
    assert window_process.is_open() == is_open
