"""Logs that show the robot, and sending them again."""

from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from config import UserError
from rig import bundled
from rig.records import frame_log
from rig.replay import Replay
from tests.support import FIST, ROOT, command, held, mirrored, refusal, run_ok, started, wait_for

JOURNAL = Path("log.npz.journal")


def logging_to(hand, source, *flags):
    flags = ("--headless", "--source", source, "--port", hand.port, "--log", "log.npz", *flags)
    return command("hand_mirror", *flags)


def replay(hand, *flags):
    hand.frames.clear()
    return run_ok("teleop_bc_play", "--headless", "--port", hand.port, "--replay", *flags)


@pytest.fixture
def log(hand, world):
    np.savez("fist.npz", world=world[np.r_[240:270, [270] * 40, 270:300]])
    with started(logging_to(hand, "fist.npz")) as process:
        assert process.wait() == 0
    return dict(np.load("log.npz"))


def test_a_log_holds_what_was_wanted_sent_and_measured(log, hand):
    sent, at_the_port = log["sent"][np.isfinite(log["sent"][:, 0])], hand.positions()
    assert abs(sent[:, None] - at_the_port).max(axis=2).min(axis=1).max() < 0.8
    fist = log["sent"][:, 3] > 74
    assert (log["wanted"] - log["sent"])[fist, 2].max() > 8  # the thumb was kept out of the way
    assert np.nanmax(log["wanted"][:, 3] - log["joints"][:, 3]) > 20 and log["joints"].max() > 74
    assert log["currents"][fist, 3].min() > 900 and log["temperatures"].min() > 20
    assert "following" in log["state"]
    assert Path("log.png").read_bytes().startswith(b"\x89PNG") and not JOURNAL.exists()


def test_with_no_robot_it_has_no_such_columns_and_no_picture(world):
    assert "sent" not in mirrored(held(world, FIST, 0.2)) and not Path("log.png").exists()


def test_a_replay_sends_the_same_path_at_the_same_times(log, hand):
    replay(hand, "log.npz", "--log", "again.npz")
    again = np.load("again.npz")
    assert hand.released() and np.isin(again["t"], log["t"]).all()
    first = log["sent"][np.searchsorted(log["t"], again["t"])]
    followed = again["followed"]
    assert again["wanted"][followed] == pytest.approx(first[followed], abs=0.01)
    assert followed.mean() > 0.5 and hand.positions()[:, 3].max() > 60
    assert "would overwrite" in refusal(
        "teleop_bc_play", "--sim", "--replay", "log.npz", "--log", "log.npz"
    )


def test_a_replay_passes_through_the_guards_and_repeats_a_release(log, hand):
    log["sent"][:] = 55, 43, 55, 1e6, 75, 75, 75
    log["state"][:] = "following"
    log["state"][-15:] = "stalled"
    np.savez("edited.npz", **log)
    replay(hand, "edited.npz", "--log", "again.npz")
    assert hand.positions()[:, 3].max() < 75.5 and hand.positions()[-1, 2] < 48
    assert np.diff(hand.positions()[:, 3]).max() < 3.5
    assert np.load("again.npz")["state"][-1] == "resting"


def test_a_log_with_no_robot_of_any_release_replays_what_was_asked(hand, world):
    np.savez("fist.npz", world=world[[FIST] * 90])
    mirrored("fist.npz")
    replay(hand, "log.npz")
    assert hand.positions()[-1, 3] > 74
    assert len(list(Replay(ROOT / "tests/stored/v1/log.npz").frames())) > 1


@pytest.mark.parametrize("whole_computer", [False, True])
def test_a_crash_keeps_the_log(hand, world, whole_computer):
    with started(logging_to(hand, bundled.RECORDING)) as process:
        wait_for(lambda: JOURNAL.exists() and JOURNAL.stat().st_size > 40 * frame_log.ROW.itemsize)
        helpers = psutil.Process(process.pid).children(recursive=True) * whole_computer
        for helper in [h for h in helpers if "rig.records.log_rescue" in h.cmdline()]:
            with suppress(psutil.NoSuchProcess):  # on Windows it ends with its launcher
                helper.kill()
        process.kill()
        process.communicate()
    if whole_computer:
        with JOURNAL.open("ab") as journal:
            journal.write(b"half a row")
        assert "Recovered" in replay(hand, "log.npz")
    assert len(np.load("log.npz")["sent"]) >= 40 and not JOURNAL.exists()
    assert Path("log.png").exists()


def test_two_stages_cannot_share_a_log(hand):
    first = frame_log.FrameLog(Path("log.npz"))
    flags = "--headless", "--no-robot", "--source", bundled.RECORDING, "--log", "log.npz"
    assert "Another stage" in refusal("hand_mirror", *flags)
    first.save()
    assert not JOURNAL.exists()


def test_what_is_no_log_is_refused_before_the_hand_is_opened():
    assert "smoothed" in refusal("teleop_bc_play", "--replay", bundled.RECORDING)
    assert "no log at" in refusal("teleop_bc_play", "--replay", "none.npz")


@given(
    st.sampled_from(["t", "side", "followed", "still", "smoothed", "world", "sent", "state"]),
    st.sampled_from([None, np.zeros(3), np.array("x"), np.full(4, np.nan), np.ones((4, 7), int)]),
)
def test_a_damaged_log_is_refused_or_gives_finite_commands(name, damage):
    rows = np.zeros(4, frame_log.ROW)
    rows["side"], rows["state"], rows["t"] = "right", "following", np.arange(4)
    arrays = {column: rows[column] for column in rows.dtype.names} | {name: damage}
    np.savez("a.npz", **{column: array for column, array in arrays.items() if array is not None})
    try:
        frames = list(Replay(Path("a.npz")).frames())
    except UserError:
        return
    assert all(np.isfinite(sample.channels).all() for (sample,) in frames if sample.followed)
