"""Corrections of single joints: where they apply, making them, and learning them."""

import logging
import runpy
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import landmarks
import poses
import teleop_bc_play
from config import DEMOS_PATH, POLICY_PATH, UserError
from rig import bundled
from rig.learn import comparison, naming, shapes, standard_poses
from rig.policy import Policy
from rig.records import demos, takes
from rig.records.recorder import Recorder
from rig.retraining import Retraining
from rig.sample import Sighting
from rig.ui.corrector import Corrector
from rig.ui.keys import ENTER
from rig.ui.panel import Panel
from tests.learn.test_teaching import COLLECT, EXPERT, take_of, teacher_of
from tests.support import BUNDLED, OPEN, ROOT, refusal, run_ok, wait_for

RING, CURL, MOMENT = 5, slice(192, 238), slice(207, 216)
# All of the rest, but for the frames in which a fist starts just as that curl does.
ELSEWHERE = np.r_[0:192, 238:251, 253:604, 606:621]


def assert_only_the_ring_is_freed(before, after, percentile=99):
    """A network strays a little in a few frames, where the teacher does in none."""
    change = abs(after - before)
    assert before[CURL, RING].max() > 0.25 and after[CURL, RING].max() <= 0.12
    assert np.delete(change[CURL], RING, axis=1).max() <= 0.03
    assert (np.percentile(change[ELSEWHERE], percentile, axis=0) <= 0.02).all()


@pytest.mark.parametrize("frames", [MOMENT, slice(212, 213), slice(198, 212), CURL], ids=str)
def test_a_correction_carries_along_its_movement_and_no_further(obs, frames):
    teacher = teacher_of(take_of(obs[frames], "ring=0"))
    assert_only_the_ring_is_freed(EXPERT(obs), teacher(obs), percentile=100)


@given(st.sampled_from([22, 68, 115, 165, 212, 268]), st.integers(0, 6), st.integers(-25, 25))
def test_any_correction_has_no_step_and_leaves_other_joints_alone(obs, frame, joint, nudge):
    joints = np.full(7, np.nan)
    joints[joint] = (poses.to_joints(EXPERT(obs[frame])) + nudge).clip(*poses.DEFAULT_SAFE_RANGE)[
        joint
    ]
    seen = [(one, 0, "right") for one in obs[frame - 3 : frame + 3]]
    teacher = teacher_of(takes.correction(seen, joints, BUNDLED))
    movement = np.linspace(obs[OPEN], obs[frame], 120)
    change = poses.to_joints(teacher(movement)) - poses.to_joints(EXPERT(movement))
    assert poses.to_joints(teacher(obs[[frame]]))[0, joint] == pytest.approx(joints[joint], abs=0.1)
    assert abs(np.delete(change, joint, axis=1)).max() < 0.01
    assert abs(change[0]).max() < 0.5 and abs(np.diff(change[:, joint])).max() < 3


def test_the_later_of_two_wins_only_the_joints_that_they_share(obs, caplog):
    first, second = take_of(obs[MOMENT], "ring=0,little=75"), take_of(obs[212:220], "ring=40", 2)
    with caplog.at_level(logging.INFO, "rig"):
        joints = poses.to_joints(teacher_of(first, second)(obs[208:222]))
    assert abs(joints[:, 5:] - (40, 75)).max() < 0.1
    assert "take 1 (ring=0,little=75) disagrees with take 2 (ring=40)" in caplog.text


def test_corrections_are_stored_listed_and_removed_as_takes():
    words = ("Ring.pos=0@207-215", "thumb_cmc_abd=90, thumb_curl=50@16-30", "little=70@210-212")
    run_ok(*COLLECT, "--correct", *words)
    lines = run_ok("collect_teleop", "--remove", 1).splitlines()[-2:]
    assert [line.split()[3:] for line in lines] == [
        ["15", "thumb_cmc_abd=90,thumb_curl=50"],
        ["3", "little=70"],
    ]
    stored = np.load(DEMOS_PATH)
    assert stored["corrected"][0].tolist() == [0, 1, 1, 0, 0, 0, 0]
    assert stored["actions"][:15, 3:] == pytest.approx(EXPERT(stored["obs"][:15])[:, 3:])
    assert "open hand" in refusal(*COLLECT, "--correct", "ring=0@207-215", "index=70@285-300")
    assert "past the end" in refusal(*COLLECT, "--correct", "ring=0@600-621")
    assert len(demos.load(DEMOS_PATH).rows) == 18


@pytest.mark.parametrize(
    "text",
    ["pinky=0", "ring", "ring=", "ring=nan", "ring=0.3", "ring=91", "ring=12,5", "ring=0,ring=4"],
)
def test_a_bad_correction_is_refused(text):
    with pytest.raises(UserError, match="joint|degrees|twice"):
        poses.parse_correction(text)


def test_resuming_learns_a_correction_and_keeps_the_policy_that_it_replaces(trained, obs):
    shutil.copytree(trained, ".", dirs_exist_ok=True)
    run_ok(*COLLECT, "--correct", "ring=0@207-215")
    said = run_ok("train_teleop_bc", "--resume", POLICY_PATH)
    assert "In take 2 (ring=0): 2" in said and "--compare teleop_policy.1.pt" in said
    assert Path("teleop_policy.1.pt").read_bytes() == (trained / POLICY_PATH).read_bytes()
    before, after = map(Policy.load, ("teleop_policy.1.pt", POLICY_PATH))
    assert_only_the_ring_is_freed(before(obs), after(obs))
    assert "no new correction" in refusal("train_teleop_bc", "--resume", POLICY_PATH)

    table = run_ok("teleop_bc_play", *COLLECT[1:], "--no-robot", "--compare", "teleop_policy.1.pt")
    (row,) = (line.split() for line in table.splitlines() if line.startswith("ring"))
    assert float(row[3]) == pytest.approx(abs(after(obs) - before(obs))[:, RING].max(), abs=0.001)
    assert Path("teleop_policy.compare.png").stat().st_size > 20_000


def test_the_largest_differences_are_each_of_another_moment():
    differences = np.zeros(300)
    differences[[10, 12, 100, 200, 250]] = 20, -30, 10, 2, np.nan
    assert comparison.largest_differences(np.arange(300) / 30, differences) == [12, 100]


class Playing:
    def __init__(self, obs):
        self.corrector, self.obs, self.t = Corrector(BUNDLED), obs, 0

    def show(self, frames, number=0):
        commands = []
        for one in self.obs[frames]:
            self.t += 1 / 30
            sample = Sighting(t=self.t, problem="", side="right", number=number, obs=one)
            commands.append(poses.to_joints(self.corrector(EXPERT(one), sample)))
        return np.array(commands)

    def press(self, keys):
        return [self.corrector.press(key) for key in keys][-1]


def test_the_key_holds_the_robot_and_takes_the_shapes_of_that_moment(obs):
    playing = Playing(obs)
    held = playing.show(range(190, 213))[-1]
    playing.press("c")
    assert playing.show(range(213, 270)) == pytest.approx(np.tile(held, (57, 1)), abs=0.01)
    assert playing.press(ENTER) is None  # nothing has been nudged
    playing.press("6" + "-" * 15)
    assert playing.show([270])[0] == pytest.approx([*held[:5], 0, held[6]], abs=0.01)
    take = playing.press(ENTER)
    assert take.name == "ring=0" and (take.rows["obs"] == obs[207:213]).all()
    back = playing.show([268] * 40)
    assert np.diff(back, axis=0).max() < 3 and back[0, RING] < 1 and back[-1, RING] == 75


def test_cancelling_and_a_conflict_give_no_correction(obs):
    playing = Playing(obs)
    playing.press("c")
    assert not playing.corrector.is_open  # no hand yet
    playing.show(range(285, 300))
    assert playing.press("c4++c") is None and not playing.corrector.is_open
    playing.show([OPEN] * 40)
    assert playing.press("c4" + "+" * 30 + ENTER) is None
    assert "the open hand" in playing.corrector.over(Panel()).prompt
    assert playing.press("y").rows["replaces"].all()


def test_undo_while_collecting_takes_a_correction_whole_and_alone(obs):
    with Recorder(DEMOS_PATH, BUNDLED) as recorder:
        for _ in range(2):
            recorder.start_episode()
            for frame in range(20):
                recorder.add(obs[frame], EXPERT(obs[frame]), frame / 30)
            recorder.add_take(take_of(obs[MOMENT], "ring=0"))
        assert [recorder.undo(50) or len(recorder) for _ in range(4)] == [49, 29, 20, 0]


def test_retraining_beside_the_loop_and_undoing_it(trained, obs):
    shutil.copytree(trained, ".", dirs_exist_ok=True)
    first = Policy.load(POLICY_PATH)
    with Retraining(first, POLICY_PATH, DEMOS_PATH, teleop_bc_play.TRAINING_SCRIPT) as retraining:
        with demos.locked(DEMOS_PATH):
            retraining.keep(take_of(obs[MOMENT], "ring=0"))
            wait_for(lambda: "Another collector" in retraining.news)
        retraining.keep(take_of(obs[60:76], "index=75"))
        retraining.undo()
        retraining.train()
        wait_for(lambda: retraining.news.startswith("Learned"), 300)
        assert_only_the_ring_is_freed(first(obs), retraining.policy(obs))
        assert (Policy.load(POLICY_PATH)(obs) == retraining.policy(obs)).all()
        retraining.undo()
    assert retraining.policy is first and (Policy.load(POLICY_PATH)(obs) == first(obs)).all()
    assert not demos.load(DEMOS_PATH).rows["taught"].any()


def lesson(obs, person):
    """The three throws, facing the camera. No one source has all three."""
    people, digit = bundled.people().obs, np.load(bundled.PEOPLE)["digit"]
    throws = obs[258:278], people[digit == 5][[person]], people[digit == 2][[person]]
    named = zip(("rock", "paper", "scissors"), map(shapes.measures, throws), strict=True)
    return [naming.NamedPose(name, np.zeros(7), examples) for name, examples in named]


def names(obs, named):
    pinches = standard_poses.pinches()
    return np.array([naming.recognise(s, named, pinches) or "" for s in shapes.measures(obs)])


@pytest.mark.parametrize("person", [3, 60, 111])
def test_strangers_throws_are_named_from_behind(obs, log_of, person):
    right = []
    for name in "rock", "paper", "scissors":
        log = np.load(log_of(f"from_behind/{name}"))
        sides = zip(log["world"][log["followed"]], log["side"][log["followed"]], strict=True)
        throws = np.array([landmarks.extract_features(world, side) for world, side in sides])
        right.append((names(throws, lesson(obs, person)) == name).sum() / len(log["t"]))
    assert np.mean(right) >= 0.95 and min(right) >= 0.9


def test_other_shapes_are_not_taken_for_a_throw(obs):
    people, digit = bundled.people().obs, np.load(bundled.PEOPLE)["digit"]
    others = [people[digit == number][::4] for number in (1, 4, 6, 7, 8, 9)]
    for seen in *others, obs[np.r_[16:31, 60:76, 107:124, 156:174, 207:223]]:
        assert np.isin(names(seen, lesson(obs, 3)), ("rock", "paper", "scissors")).mean() < 0.1


def test_the_game_is_played_with_either_hand(trained, world, obs, monkeypatch, capsys):
    policy = Policy.load(trained / POLICY_PATH)
    policy.named = lesson(obs, 3)
    policy.save(POLICY_PATH)
    nobody = np.full((60, 21, 3), np.nan)
    visitors = np.vstack([world[[268] * 45], nobody, world[[OPEN] * 45] * (-1, 1, 1)])
    np.savez("visitors.npz", world=visitors, side=["right"] * 75 + ["left"] * 75)
    monkeypatch.setattr(sys, "argv", ["game", "visitors.npz"])
    monkeypatch.setattr("random.choice", lambda _: "scissors")
    runpy.run_path(str(ROOT / "examples/rock_paper_scissors.py"))
    assert capsys.readouterr().out.splitlines() == [
        "You: rock. Robot: scissors. Won by: you. You 1, robot 0.",
        "You: paper. Robot: scissors. Won by: robot. You 1, robot 1.",
    ]
