"""The hand on a simulated arm, which a simulated leader moves."""

import sys
from dataclasses import dataclass

import numpy as np
import pytest
from lerobot.robots import Robot, RobotConfig
from lerobot.scripts import lerobot_record
from lerobot.teleoperators import TeleoperatorConfig
from lerobot_robot_aero_hand import AeroHandConfig, AeroOnArm, AeroOnArmConfig
from lerobot_robot_aero_hand.features import CURRENTS, POSITIONS
from lerobot_robot_aero_hand.teleoperator import OneWay
from test_plugin import CRUSHING_FIST, folder, hand, is_released, wait_for  # noqa: F401

from rig import bundled
from rig.api import Latched


@RobotConfig.register_subclass("elbow")
@dataclass(kw_only=True)
class ElbowConfig(RobotConfig):
    speed: float = 2.0  # degrees a step


class Elbow(Robot):
    config_class, name, is_calibrated, is_connected = ElbowConfig, "elbow", True, False
    observation_features = action_features = {"elbow.pos": float}
    calibrate = configure = as_it_stops = staticmethod(lambda: None)

    def __init__(self, config):
        super().__init__(config)
        self.config, self.angle, self.has_failed = config, 0.0, False

    def connect(self, calibrate=True):
        self.is_connected = True

    def get_observation(self):
        if self.has_failed:
            raise ConnectionError("the elbow does not answer")
        return {"elbow.pos": self.angle}

    def send_action(self, action):
        (wanted,) = action.values()
        self.angle += np.clip(wanted - self.angle, -self.config.speed, self.config.speed)
        return {"elbow.pos": self.angle}

    def disconnect(self):
        self.as_it_stops()
        self.is_connected = False


@TeleoperatorConfig.register_subclass("leader")
@dataclass(kw_only=True)
class LeaderConfig(TeleoperatorConfig):
    pass


class Leader(OneWay):
    config_class, name, is_connected = LeaderConfig, "leader", False
    action_features = {"elbow.pos": float}
    connect = disconnect = staticmethod(lambda **_: None)

    def get_action(self):
        return {"elbow.pos": 30.0}


def test_a_leader_and_the_webcam_record_one_dataset(monkeypatch):
    np.savez("fist.npz", world=np.load(bundled.RECORDING)["world"][[268] * 300])
    flags = """lerobot-record --robot.type=aero_on_arm --robot.hand.sim=true --robot.arm.type=elbow
        --robot.arm.speed=3 --teleop.type=composite --teleop.base.type=aero_webcam
        --teleop.base.source=fist.npz --teleop.arm.type=leader --play_sounds=false
        --dataset.repo_id=local/arm --dataset.root=data/arm --dataset.single_task=Wave
        --dataset.push_to_hub=false --dataset.num_episodes=1 --dataset.episode_time_s=3"""
    monkeypatch.setattr(sys, "argv", flags.split())
    dataset = lerobot_record.record()
    assert dataset.features["action"]["names"] == [*POSITIONS, "arm_elbow.pos"]
    assert dataset.features["observation.state"]["names"] == [
        *POSITIONS,
        *CURRENTS,
        "arm_elbow.pos",
    ]
    assert (
        dataset.meta.stats["action"]["min"][-1] == 3
        and dataset.meta.stats["action"]["max"][-1] == 30
    )
    assert dataset.meta.stats["observation.state"]["max"][3] > 50


@pytest.mark.parametrize("fault", [ConnectionError, Latched])
def test_a_fault_in_either_stops_both_and_the_hand_first(hand, fault):  # noqa: F811
    config = AeroOnArmConfig(arm=ElbowConfig(), hand=AeroHandConfig(port=hand.port))
    with AeroOnArm(config) as robot:
        robot.arm.as_it_stops = lambda: wait_for(lambda: is_released(hand))
        wait_for(lambda: robot.send_action(CRUSHING_FIST | {"arm_elbow.pos": 9})["index.pos"] > 30)
        robot.arm.has_failed = fault is ConnectionError
        hand.firmware.servos[4].temperature_c = 70 if fault is Latched else 30
        with pytest.raises(fault):
            wait_for(lambda: not robot.get_observation())
        assert is_released(hand) and not robot.arm.is_connected and not robot.is_connected
