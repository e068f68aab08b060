"""A person at a webcam, simulated: the demonstrator's movements, made by a rendered human hand.

The pictures go through the real tracker, the expert and the wrist's control. The person sees the
table late, misjudges how far to move, and trembles. The tracker learned from these same two
meshes, so it finds them easier than a real hand.
"""

import math
from collections import deque
from functools import cache

import cv2
import numpy as np
import torch

from benchmarks.common import footage
from rig.api import Operator, VisionSettings
from rig.helpers import Calibration, config, landmarks, poses
from rig.sim import table
from rig.tasks.demonstration import Demonstrator
from rig.tasks.robot import FPS
from rig.tasks.wrist_control import FROM_CAMERA, GAIN, WristControl
from tools.hand_network import anatomy, meshes
from tools.hand_network.render import SIZE_PX, Renderer

WIDTH, HEIGHT = 640, 480
FOCAL = math.hypot(WIDTH, HEIGHT) / 2 / math.tan(math.radians(VisionSettings.camera_fov) / 2)
START = np.array([-0.17, 0.03, 0.6])  # of the middle knuckle, in the camera's frame
DELAY_S, CORRECTING_S, CLOSING_S = 0.25, 0.7, 0.4
TREMOR_M, MISJUDGING, SENSOR_NOISE = 0.001, 0.15, 3
SPRITE_PALMS, VIEW_STEP, CLOSURES = 1.6, math.radians(5), 8  # a hand is rendered once for each


def hand_pose(closure):
    """From ready to take a can, with the thumb forward, to closed round one. (5, 7) radians."""
    pose = torch.zeros(5, 7)
    pose[1:, anatomy.YAW] = torch.tensor(anatomy.FINGER_YAW)
    ready, closed = torch.tensor([(4.0, 6, 4), (62, 85, 45)]).deg2rad()
    pose[1:, anatomy.BENDS] = ready.lerp(closed, closure)
    ready, closed = torch.tensor([(0.75, 0.8, 0.05, 0.0), (0.6, 0.8, 0.4, 0.4)])
    pose[0, [anatomy.YAW, *anatomy.BENDS]] = ready.lerp(closed, closure)
    pose[0, anatomy.ROLL] = anatomy.THUMB_ROLL + anatomy.ROLL_PER_PITCH * pose[0, anatomy.PITCH]
    return pose


@cache
def renderer(number):
    mesh = (meshes.libhand, meshes.xr_tools)[number](footage("..", "hand_mesh"))
    return Renderer(mesh, hand_pose(0.0)[None], 1)


class Person:
    """Each number has its own hand, skin, light and room."""

    def __init__(self, number):
        self._number, self._rng = number, np.random.default_rng(number)
        self._palm_m, self._lean = self._rng.uniform(0.08, 0.1), self._rng.uniform(-0.25, 0.25, 2)
        room = self._rng.uniform(40, 200, (5, 7, 1)) + self._rng.uniform(-25, 25, (5, 7, 3))
        room = cv2.resize(room, (WIDTH, HEIGHT), interpolation=cv2.INTER_CUBIC)
        self._room = room.astype(np.float32)
        self._noise = self._rng.normal(0, SENSOR_NOISE, (2 * HEIGHT, WIDTH, 3)).astype(np.float32)
        self._sprite = cache(self._render)

    def picture(self, position, closure):
        """BGR, with the middle knuckle at this position."""
        direction = np.arctan2(position[:2], position[2])
        sprite = self._sprite(*np.rint(direction / VIEW_STEP).tolist(), round(closure * CLOSURES))
        # The sprite is what a camera that was turned towards the hand would see.
        towards = cv2.Rodrigues(np.array([-direction[1], direction[0], 0]))[0]
        pixel = 2 * SPRITE_PALMS * self._palm_m / np.linalg.norm(position) / SIZE_PX
        middle = pixel * (SIZE_PX - 1) / 2
        rays = np.array([[pixel, 0, -middle], [0, pixel, -middle], [0, 0, 1]])
        camera = np.array([[FOCAL, 0, WIDTH / 2], [0, FOCAL, HEIGHT / 2], [0, 0, 1]])
        hand = cv2.warpPerspective(sprite, camera @ towards @ rays, (WIDTH, HEIGHT))
        image = self._room + self._noise[self._rng.integers(HEIGHT) :][:HEIGHT]
        x, y, width, height = cv2.boundingRect((hand[..., 3] > 0).view(np.uint8))
        box = slice(y, y + height), slice(x, x + width)
        image[box] += 255 * hand[box][..., 2::-1] - hand[box][..., 3:] * self._room[box]
        return cv2.convertScaleAbs(image)

    def _render(self, across, down, closure):
        draw = renderer(self._number % 2).draw
        torch.manual_seed(self._number)
        around, tilt = torch.tensor(self._lean + VIEW_STEP * np.array([-across, down])).float()
        view = anatomy.turn(anatomy.Y, around) @ anatomy.turn(anatomy.X, tilt + torch.pi)
        distance = torch.tensor([[START[2] / self._palm_m]]).float()
        half = torch.complex(SPRITE_PALMS / distance, 0 * distance)
        knuckle = slice(landmarks.MIDDLE_MCP, landmarks.MIDDLE_MCP + 1)
        pose = hand_pose(closure / CLOSURES)[None]
        drawn = draw(pose, view[None], distance, knuckle, lambda _: (0 * half, half))
        layers = torch.cat([drawn.pictures * drawn.mask, drawn.mask], dim=1)
        return layers[0].permute(1, 2, 0).contiguous().numpy()


class SimulatedOperator:
    """As rig.tasks.demonstrator, for an episode of Lift. It is its own tracker's source."""

    def __init__(self, env, person, seed):
        self._intent, self._person = Demonstrator(env.unwrapped, wobbles=False), person
        self._rng = np.random.default_rng(seed)
        self._gain = GAIN * (1 + self._rng.uniform(-MISJUDGING, MISJUDGING, 3))
        self._seen = deque(maxlen=1 + round(DELAY_S * FPS))  # observations
        self._meant = deque([table.HOME[:3]], maxlen=self._seen.maxlen + 4)  # and the robot's lag
        self._correction, self._closure = np.zeros(3), 0.0
        self._wrist, self._joints = WristControl(), poses.as_joints("open")
        calibration = Calibration.load(config.BUNDLED_CALIBRATION_PATH)
        self._tracker = Operator(self, "right", calibration)
        self._samples, self.followed = iter(self._tracker), []

    def __len__(self):
        return 10**6  # so that it is taken for a video, on a clock of its own

    def __iter__(self):
        while True:
            moved = (self._meant[-1] - table.HOME[:3] + self._correction) / self._gain
            position = START + FROM_CAMERA.T @ moved + self._rng.normal(0, TREMOR_M, 3)
            yield self._person.picture(position, self._closure)

    def __call__(self, observation):
        self._seen.append(observation)
        if any(self.followed):  # a person waits to be followed
            action = self._intent(self._seen[0])
            self._meant.append(action[:3])
            error = self._meant[0] - self._seen[0]["agent_pos"][:3]
            self._correction += error / (CORRECTING_S * FPS)
            step = (1 if action[9] > 30 else -1) / (CLOSING_S * FPS)
            self._closure = float(np.clip(self._closure + step, 0, 1))
        sample = next(self._samples)
        self.followed.append(sample.followed)
        if sample.followed:
            self._joints = poses.to_joints(sample.channels, poses.FULL_RANGE)
        return np.r_[self._wrist(sample), self._joints].astype(np.float32)

    def close(self):
        self._tracker.close()
