"""Recordings last: through undo, crashes, full disks, rivals and recalibration."""

import inspect
import json
import shutil
import subprocess
import sys
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import landmarks
import mapping
from config import DEMOS_PATH, UserError
from rig import bundled, files
from rig.policy import Policy
from rig.records import demos, takes
from rig.records.recorder import Recorder
from rig.vision.landmark_file import Landmarks
from tests.support import BUNDLED, ROOT, files_up_to, refusal, run_ok

COLLECT = ("collect_teleop", "--headless", "--source", bundled.RECORDING)


def record(recorder, obs, taught=False):
    seen = [(pose, number / 30, "right") for number, pose in enumerate(obs)]
    if taught:
        recorder.add_take(takes.correction(seen, np.full(7, 30), BUNDLED, "wave"))
        return
    recorder.start_episode()
    for pose, t, side in seen:
        recorder.add(pose, mapping.expert(pose, BUNDLED), t, side)


def stored():
    return demos.load(DEMOS_PATH).rows


@pytest.fixture
def earlier(obs):
    with Recorder(DEMOS_PATH, BUNDLED) as recorder:
        record(recorder, obs[:100])
    return stored()


def test_undo_never_touches_an_earlier_recording(earlier, obs):
    with Recorder(DEMOS_PATH, BUNDLED) as recorder:
        record(recorder, obs[100:170])
        assert [recorder.undo(50) or len(recorder) for _ in range(3)] == [20, 0, 0]
        record(recorder, obs[200:210])
    rows = stored()
    assert (rows[:100] == earlier).all() and (rows["obs"][100:] == obs[200:210]).all()
    assert rows["episode"][-1] > rows["episode"][0]
    assert not demos.journal_of(DEMOS_PATH).exists()


def test_kill_9_loses_nothing_and_doubles_nothing(earlier, obs):
    script = f"""
import os, sys; sys.path.insert(0, {str(ROOT)!r})
import numpy as np, landmarks, mapping
from config import DEMOS_PATH
from rig import bundled
from rig.records.recorder import Recorder
BUNDLED = mapping.Calibration.load(mapping.default_calibration_path())
{inspect.getsource(record)}
obs = landmarks.extract_features(np.load(bundled.RECORDING)["world"])
recorder = Recorder(DEMOS_PATH, BUNDLED)
record(recorder, obs[100:200])
recorder.undo(50); record(recorder, obs[150:180])
os._exit(9)"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 9
    with demos.journal_of(DEMOS_PATH).open("ab") as journal:
        journal.write(b"half a row")
    assert (stored()["obs"] == obs[:180]).all()
    assert list(demos.load(DEMOS_PATH).calibrations.values()) == [BUNDLED.to_json()] * 2
    assert "recovered 80 frames" in run_ok(*COLLECT)
    assert (np.load(DEMOS_PATH)["obs"][:180] == obs[:180]).all() and len(stored()) == 180 + 600


def test_an_array_of_the_users_own_outlasts_a_crash_and_keeps_its_shape(earlier, obs):
    with Recorder(DEMOS_PATH, BUNDLED, force=(2,)) as recorder:
        recorder.add(obs[0], np.zeros(7), 0, force=[3, 4])
        journal = demos.journal_of(DEMOS_PATH).read_bytes()
    demos.save(DEMOS_PATH, demos.Demos(earlier))
    demos.journal_of(DEMOS_PATH).write_bytes(journal)
    assert stored()["force"][-1].tolist() == [3, 4] and np.isnan(stored()["force"][:-1]).all()
    for own in {"force": (3,)}, {"obs": (3,)}:
        with pytest.raises(UserError, match="another name"):
            Recorder(DEMOS_PATH, BUNDLED, **own)
    assert len(stored()) == 101


@pytest.mark.parametrize("room_bytes, least", [(80_000, 280), (250_000, 800)])
def test_a_full_disk_loses_nothing(earlier, obs, room_bytes, least):
    if least > 700:  # so that the journal fits, and the file does not
        with Recorder(DEMOS_PATH, BUNDLED) as recorder:
            record(recorder, obs[:200])

    assert "Cannot write" in refusal(*COLLECT, preexec_fn=files_up_to(room_bytes))
    assert len(stored()) >= least and (stored()[:100] == earlier).all()
    assert not list(Path("data").glob("*draft*"))


def test_while_a_notebook_has_the_file_the_rows_wait_in_the_journal(earlier, holding_open):
    with holding_open(DEMOS_PATH):
        for runs in 1, 2:
            output = run_ok(*COLLECT)
            assert "open in another program" in output and "journal" in output
            assert len(stored()) == 100 + 600 * runs and len(np.load(DEMOS_PATH)["obs"]) == 100
    run_ok(*COLLECT)
    saved = np.load(DEMOS_PATH)
    assert np.bincount(saved["episode"]).tolist() == [100, 600, 600, 600]
    assert len(saved["calibrations"]) == 4 and list(Path("data").glob("teleop*")) == [DEMOS_PATH]


def test_a_second_collector_is_refused_and_the_first_goes_on(earlier, obs):
    with Recorder(DEMOS_PATH, BUNDLED) as recorder:
        record(recorder, obs[:10])
        assert "Another collector" in refusal(*COLLECT)
        record(recorder, obs[:10])
    assert len(stored()) == 120


def test_stored_rows_never_change_and_each_run_keeps_its_calibration(earlier, obs):
    new = replace(BUNDLED, hi=BUNDLED.hi + 15)
    Path("new.json").write_text(new.to_json())
    run_ok(*COLLECT, "--calibration", "new.json")
    assert stored()[:100].tobytes() == earlier.tobytes()
    saved = np.load(DEMOS_PATH)
    for run, text in zip(saved["calibration_runs"], saved["calibrations"], strict=True):
        own = saved["run"] == run
        calibration = mapping.Calibration.from_fields(json.loads(text), "")
        expected = mapping.expert(saved["obs"][own], calibration)
        assert saved["actions"][own] == pytest.approx(expected, abs=1e-6)
    assert saved["calibrations"].tolist() == [BUNDLED.to_json(), new.to_json()]
    assert saved["calibration"] == new.to_json()


def test_files_combine_with_their_episodes_apart(earlier):
    one = demos.load(DEMOS_PATH)
    assert demos.combine([one, one])["episode"].tolist() == [0] * 100 + [1] * 100


def test_a_mirrored_foreign_file_is_reflected_and_never_added_to(obs):
    np.savez("foreign.npz", obs=landmarks.reflect(obs), actions=np.full((621, 7), 0.25))
    loaded = demos.load(Path("foreign.npz"))
    assert loaded.foreign and "mirrored" in loaded.notes[0]
    assert (loaded.rows["obs"] == obs).all() and (loaded.rows["actions"] == 0.25).all()
    assert "cannot add" in refusal(*COLLECT, "--out", "foreign.npz")


@pytest.mark.parametrize(
    "change, message",
    [
        ({"obs": np.zeros((100, 62))}, r"\(N, 63\)"),
        ({"actions": np.zeros((99, 7))}, r"\(100, 7\)"),
        ({"actions": np.full((100, 7), np.nan)}, "NaN"),
        ({"actions": np.full((100, 7), 45.0)}, "0 to 1"),
        ({"obs": np.zeros((100, 63))}, "not poses"),
        ({"obs": np.array([{}] * 100)}, "damaged"),
        ({"calibration": "{"}, "calibration"),
        ({"version": 4}, "Upgrade"),
    ],
)
def test_bad_demonstrations_are_refused_and_left_as_they_are(earlier, change, message):
    np.savez(DEMOS_PATH, **dict(np.load(DEMOS_PATH)) | change)
    before = DEMOS_PATH.read_bytes()
    with pytest.raises(UserError, match=message):
        Recorder(DEMOS_PATH, BUNDLED)
    assert DEMOS_PATH.read_bytes() == before


def test_an_archive_past_the_limit_is_refused_unread():
    with (
        zipfile.ZipFile("huge.npz", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open("obs.npy", "w") as member,
    ):
        for _ in range(files.MAX_UNPACKED_BYTES // 2**20 + 1):
            member.write(bytes(2**20))
    assert "limit of 512 MB" in refusal("train_teleop_bc", "--data", "huge.npz")


READERS = {
    "teleop_policy.pt": lambda path: Policy.load(path).network[2].weight.numpy(),
    "data/teleop_demos.npz": lambda path: demos.load(path).rows["obs"],
    bundled.RECORDING: lambda path: np.array([frame.world for frame in Landmarks(path)]),
}


@pytest.mark.parametrize("name", READERS, ids=["checkpoint", "demonstrations", "landmarks"])
@given(place=st.integers(-600, 600) | st.integers(0, 140_000), cut=st.booleans())
def test_a_damaged_file_is_refused_or_reads_the_same(trained, name, place, cut):
    path = Path(shutil.copy(trained / name, "copy.bin"))
    whole, content = READERS[name](path), bytearray(path.read_bytes())
    content[place % len(content)] ^= 0x5A
    path.write_bytes(content[: place % len(content)] if cut else content)
    try:
        read = READERS[name](path)
    except UserError as error:
        assert "copy.bin" in str(error)
    else:
        assert (read == whole).all()
