"""The twin behind the firmware, the real SDK and the driver, on a simulated clock."""

import numpy as np
import pytest

import poses
from config import POLICY_PATH, UserError
from rig import bundled
from rig.api import Hand, Operator
from rig.hand import contacts, kinematics
from rig.hand.scene import Phase, Scene
from rig.hand.state import State
from rig.sim import vendor_model
from rig.sim.objects import OBJECTS
from tests.hand.virtual import GRIPS, holds, placings, random_poses, with_twin
from tests.support import refusal, wait_for

OPEN = poses.NAMED["open"]


def scene(bench):
    return bench.firmware.twin.scene


def test_the_drawn_bends_are_the_twins_and_the_knuckle_closes_first():
    bench = with_twin(slew=0.15)
    for pose in random_poses(12, seed=1):
        bench.run(2.2, pose)
        if not scene(bench).self_force:
            assert kinematics.bend(bench.command) == pytest.approx(scene(bench).angles, abs=4)
    knuckle, *outer = kinematics.bend([0, 0, 0, 35, 0, 0, 0])[4:7]
    assert knuckle > 65 and outer == [0, 0]


@pytest.mark.parametrize("name", poses.PINCHES)
def test_the_table_and_the_drawing_agree_with_the_twin_on_a_pinch(name):
    bench, pose = with_twin(), poses.as_joints(name)
    bench.run(2, pose)
    estimate, touches = Scene.estimate(pose), name != "pinch_little"
    assert bool(scene(bench).self_force) == contacts.touching(pose).any() == touches
    assert len(estimate.contacts) == touches
    if touches:
        assert np.linalg.norm(estimate.contacts - scene(bench).contacts.mean(axis=0)) < 25


def test_contact_shows_up_as_current():
    currents = []
    for name in None, "cube":
        bench = with_twin(name)
        bench.run(2, [64, 20, 28, 40, 0, 0, 0])
        currents.append(bench.driver.status().currents[3])
    assert currents[0] < 1000 and currents[1] > currents[0] + 300


@pytest.mark.parametrize("grip, name", GRIPS.items())
def test_each_named_grip_holds_its_object(grip, name):
    assert all(holds(name, thing, [poses.NAMED[grip]], seconds=4) for thing in placings(name, 2))


@pytest.mark.parametrize("name", ["can", "cube"])
def test_the_recordings_fist_holds_the_can_and_its_pinch_the_cube(trained, name):
    np.savez("clip.npz", world=bundled.pick_up(name, seconds=8)[: 8 * 30])
    with Operator("clip.npz", policy=trained / POLICY_PATH) as operator:
        joints = [sample.joints for sample in operator]
    # One placing is chaotic: a tenth of a degree in the policy can change its outcome.
    things = [OBJECTS[name], *placings(name, 5)]
    assert sum(holds(name, thing, joints, seconds=3) for thing in things) >= 2


def test_a_trembling_operator_keeps_hold_of_the_ball():
    bench = with_twin("ball")
    bench.tremble(poses.NAMED["tripod"], 45)
    assert scene(bench).object.state is Phase.HELD and scene(bench).object.force > 1


def test_an_object_waits_is_held_falls_and_returns_only_to_an_open_hand():
    bench = with_twin("can")
    bench.run(3, OPEN)
    assert scene(bench).object.state is Phase.WAITING
    assert scene(bench).object.position == pytest.approx(OBJECTS["can"].position, abs=5)
    bench.run(3, poses.NAMED["power"])
    assert scene(bench).object.state is Phase.HELD and scene(bench).object.force > 5
    bench.run(2, OPEN)
    assert scene(bench).object.state is Phase.DROPPED and scene(bench).object.position[2] < -100
    bench.run(2, poses.NAMED["fist"])
    bench.firmware.twin.bring_back()
    bench.run(1, poses.NAMED["fist"])
    assert scene(bench).object.state is Phase.RETURNING and not scene(bench).object.force
    bench.run(2, OPEN)
    assert scene(bench).object.state is Phase.WAITING
    bench.run(3, poses.NAMED["power"])
    assert scene(bench).object.state is Phase.HELD


@pytest.mark.parametrize("name", OBJECTS)
def test_flailing_at_an_object_neither_stalls_the_hand_nor_upsets_the_physics(name):
    bench = with_twin(name, slew=0.15)
    for number, pose in enumerate(random_poses(8, seed=3)):
        bench.run(3 if number % 4 == 0 else 0.7, pose)
        assert bench.state is State.FOLLOWING
        bench.firmware.twin.bring_back()
    assert not bench.firmware.twin.data.warning.number.any()


def test_a_program_gets_the_same():
    with Hand(sim=True, object="ball") as hand:
        assert hand.read().twin.object.state == "waiting"
        hand.move_to("tripod")
        wait_for(lambda: hand.read().twin.object.state == "held")
        twin = hand.read().twin
        assert twin.object.force > 1 and len(twin.contacts) >= 2 and twin.angles.shape == (16,)
        hand.release()
        wait_for(lambda: hand.read().twin.object.state == "dropped")
        hand.reset_object()
        wait_for(lambda: hand.read().twin.object.state == "waiting")


def test_an_object_needs_the_twin_and_a_known_name():
    with pytest.raises(UserError, match="can, ball, cube, card"):
        Hand(sim=True, object="teapot")
    with pytest.raises(UserError, match="sim=True"):
        Hand(object="can")
    flags = "--headless", "--no-robot", "--object", "can", "--source", bundled.RECORDING
    assert "--sim" in refusal("hand_mirror", *flags)


def test_the_model_is_fetched_once_and_a_changed_one_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(vendor_model, "cached_path", lambda: tmp_path / "model.xml")
    content = vendor_model.load()
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    assert vendor_model.load() == content
    vendor_model.cached_path().write_bytes(content.replace(b"10000", b"99999"))
    with pytest.raises(UserError, match="SHA-256. Delete"):
        Hand(sim=True)
    vendor_model.cached_path().unlink()
    with pytest.raises(UserError, match="Check the network"):
        Hand(sim=True)
