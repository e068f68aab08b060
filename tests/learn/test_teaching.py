"""Takes from operators who are early, late and sloppy."""

import shutil
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import collect_teleop
import mapping
import poses
from config import DEMOS_PATH, UserError
from rig import bundled
from rig.api import VisionSettings
from rig.learn import shapes, standard_poses, teaching
from rig.learn.teacher import Teacher
from rig.records import demos, takes
from rig.records.recorder import Recorder
from rig.ui.keys import ENTER
from rig.watcher import Watcher
from tests.support import BUNDLED, OPEN, ROOT, refusal, run_ok

COLLECT = ("collect_teleop", "--headless", "--source", bundled.RECORDING)
PINCH, MIDDLE_CURLED = np.resize(range(313, 331), 60), np.resize(range(105, 125), 60)


EXPERT = partial(mapping.expert, calibration=BUNDLED)


def take_of(obs, pose, number=1):
    joints = (poses.parse_correction if "=" in pose else poses.parse)(pose)
    return takes.correction([(one, 0, "right") for one in obs], joints, BUNDLED, number=number)


def teacher_of(*taught):
    return Teacher(EXPERT, corrections=[c.region for c in teaching.current(taught, BUNDLED)])


@given(st.lists(st.sampled_from([*range(0, 300), *range(358, 500)]), max_size=30), st.booleans())
def test_stray_frames_up_to_a_third_change_nothing(obs, strays, early):
    frames = np.r_[strays, PINCH] if early else np.r_[PINCH, strays]
    pose = "20,45,10,70,0,0,40"
    sloppy = teacher_of(take_of(obs[frames.astype(int)], pose))
    assert sloppy(obs) == pytest.approx(teacher_of(take_of(obs[PINCH], pose))(obs), abs=1e-3)


@pytest.mark.parametrize("frames", [range(60, 76), range(105, 125), range(154, 175), range(16, 31)])
def test_a_taught_pose_changes_only_shapes_like_its_own(obs, frames):
    taught = teacher_of(take_of(obs[frames], "90,10,50,40,40,75,75"))
    assert abs(poses.to_joints(taught(obs[frames[3:]])) - [90, 10, 50, 40, 40, 75, 75]).max() < 1
    for examples in standard_poses.examples(bundled.people()).values():
        assert abs(taught(examples) - EXPERT(examples)).max() < 0.01


def test_teaching_the_same_shape_again_replaces_the_old_pose(obs):
    first, second = take_of(obs[105:118], "open"), take_of(obs[112:125], "fist")
    assert teacher_of(first, second)(obs[108:120])[:, 3:] == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize(
    "frames, pose, named",
    [
        (range(285, 304), "fist", "the open hand"),
        (range(285, 304), "90,50,60,0,0,0,0", "the open hand"),
        (range(258, 278), "paper", "the fist"),
        (range(313, 331), "scissors", "the index pinch"),
        (range(362, 379), "3,0,0,0,51,0,0", "the middle pinch"),
        (range(411, 425), "pinch_middle", "the ring pinch"),
        (range(454, 473), "open", "the little pinch"),
        (np.r_[285:304, 313:331], "pinch_index", "the open hand"),  # pressed far too early
        (range(112, 125), "open", "take 7 (scissors)"),
        (range(285, 304), "paper", None),
        (range(258, 278), "rock", None),
        (range(313, 331), "70,26,37,55,0,0,0", None),
        (range(60, 76), "fist", None),
        (range(285, 304), "index=60", "the open hand"),
        (range(258, 278), "little=0", "the fist"),
        (range(313, 331), "thumb_cmc_abd=3", "the index pinch"),
        (range(313, 331), "index=56", None),
        (range(112, 125), "index=75", None),  # a part of a taught pose is simply corrected
    ],
)
def test_a_take_that_would_change_a_known_pose_is_named(obs, frames, pose, named):
    earlier = teaching.current([take_of(obs[105:118], "scissors", number=7)], BUNDLED)
    new = teaching.Correction.of(take_of(obs[frames], pose), BUNDLED)
    assert teaching.conflict(new, earlier) == named


def test_peoples_poses_are_told_apart():
    people = bundled.people()
    found = standard_poses.classify(shapes.measures(people.obs))
    assert (found == people.pose)[people.pose != ""].mean() > 0.96
    assert (found[np.isin(np.load(bundled.PEOPLE)["digit"], (2, 3, 4))] == "").mean() > 0.97


def test_a_conflict_records_nothing_unless_it_is_on_purpose():
    cues = ("--teach", "pinch_index@313-330", "fist@285-303")
    message = refusal(*COLLECT, *cues)
    assert "open hand" in message and "--replace" in message
    assert not len(demos.load(DEMOS_PATH).rows)
    run_ok(*COLLECT, *cues, "--replace")
    assert len(demos.load(DEMOS_PATH).rows) == 18 + 19


def test_a_take_waits_for_the_countdown_and_for_a_still_hand(world):
    # Enter with the hand still open; it then moves for longer than the countdown, and holds.
    restless = np.resize([OPEN, 65, 160, 268], 60)
    np.savez("a.npz", world=world[np.r_[[OPEN] * 20, restless, PINCH, PINCH]])
    with Recorder(DEMOS_PATH, BUNDLED) as recorder:
        book = collect_teleop.Notebook(recorder, BUNDLED, replace=False)
        lesson = collect_teleop.Lesson(collect_teleop.read_cues(["pinch_index"]), book)
        lesson.press(ENTER)
        for (sample,) in Watcher("a.npz", None, None, VisionSettings()).frames(real_time=False):
            lesson.observe(sample)
        assert lesson.panel().robot_note == "thumb touches index"
    frames = np.load(DEMOS_PATH)["t"] * 30
    assert 80 + 8 <= frames[0] < 80 + 12 and len(frames) == pytest.approx(90, abs=1)


def test_takes_are_listed_and_removed_recoverably():
    run_ok(*COLLECT)
    run_ok(*COLLECT, "--teach", "my wave=70,10,50,20,60,20,60@105-124", "pinch-ring@411-424")
    run_ok(*COLLECT, "--teach", "my wave@108-120")  # a name, once given, stands for its pose
    before = demos.load(DEMOS_PATH).rows
    lines = [line.split(maxsplit=4) for line in run_ok("collect_teleop", "--list").splitlines()[1:]]
    assert [(line[0], *line[3:]) for line in lines[1:]] == [
        ("2", "20", "my wave"),
        ("3", "14", "pinch_ring"),
        ("4", "13", "my wave"),
    ]
    assert np.datetime64(lines[0][1]) > np.datetime64("2026")
    assert "no take 9" in refusal("collect_teleop", "--remove", 2, 9)
    assert "teleop_demos.removed.1.npz" in run_ok("collect_teleop", "--remove", 2, 3)
    kept, removed = (
        demos.load(p).rows for p in (DEMOS_PATH, Path("data/teleop_demos.removed.1.npz"))
    )
    assert np.r_[kept[:-13], removed, kept[-13:]].tobytes() == before.tobytes()


def test_a_take_that_is_only_in_a_journal_of_format_1_can_be_removed():
    shutil.copytree(ROOT / "tests/stored/v1", "v1")
    assert "not stored" in run_ok("collect_teleop", "--out", "v1/demos.npz", "--remove", 2)
    assert len(demos.load(Path("v1/demos.npz")).rows) == 4


@pytest.mark.parametrize("word", ["=fist", "a" * 25 + "=fist", "a\nb=fist", "wave=", "wave=1,2"])
def test_a_bad_name_or_pose_is_refused(word):
    with pytest.raises(UserError, match="name|pose"):
        collect_teleop.read_cues([word])
