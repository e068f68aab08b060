"""Poses that a hand can make, in batches. Lengths are palms, in the frame of landmarks.py.

A pose is (5, 7) radians: for each digit, from the thumb, the angles named below.
"""

from collections.abc import Callable

import torch
from torch import Tensor

YAW, PITCH, SPREAD, ROLL, SIDEWAYS, SECOND, THIRD = range(7)
BENDS = [PITCH, SECOND, THIRD]
X, Y, Z = range(3)
# Degrees at the knuckle and at the other two joints, and then the standard deviation of each.
FINGER_SHAPES = {
    "straight": (2, 3, 2, 9, 5, 4),
    "fist": (72, 100, 55, 12, 8, 15),
    "on the palm": (55, 100, 30, 14, 10, 15),
    "hook": (2, 85, 55, 12, 16, 15),
    "hinge": (68, 6, 3, 14, 7, 5),
    "curve": (20, 35, 22, 14, 14, 12),
    "circle": (42, 58, 32, 12, 14, 12),
    "any": (35, 50, 28, 30, 35, 22),
}
SHAPE_ODDS = ((8, 1, 1, 2, 2, 2, 2, 2), (5, 8, 2, 1, 1, 1, 1, 2))  # of a pose's two shapes
# Radians of yaw, pitch and the two bends, and their standard deviations.
THUMB_SHAPES = {
    "out": (0.85, 0.2, 0.05, -0.1, 0.15, 0.15, 0.15, 0.2),
    "beside": (0.42, 0.25, 0.35, 0.05, 0.08, 0.12, 0.15, 0.15),
    "forward": (0.45, 0.8, 0.1, 0.05, 0.2, 0.15, 0.18, 0.25),
    "across": (0.2, 0.55, 0.8, 0.6, 0.12, 0.15, 0.2, 0.4),
    "any": (0.55, 0.45, 0.35, 0.45, 0.28, 0.28, 0.3, 0.5),
}
FINGER_YAW, FINGER_FAN = (0.03, -0.03, -0.11, -0.2), (0.22, 0.03, -0.14, -0.4)
THUMB_ROLL, ROLL_PER_PITCH = -0.95, -0.7  # it turns its pad to the fingers as it rises
THUMB_LIMITS = (-0.1, -0.1, 0, -2.2, -0.35, -0.25, -0.5), (1.2, 1.1, 0, -0.5, 0.45, 1.15, 1.45)
FINGER_LIMITS = (-0.4, -0.4, -0.6, -0.3, 0, -0.1, -0.15), (0.3, 1.6, 0.5, 0.3, 0, 1.95, 1.45)
RADIUS, PALM_THICKNESS = 0.088, 0.2  # of a finger; from the palm's plane to a digit lying on it
SETTLING_STEPS = 70


def turn(axis: int, radians: Tensor) -> Tensor:
    """(...) -> (..., 3, 3)"""
    a, b = (axis + 1) % 3, (axis + 2) % 3
    matrix = torch.eye(3).repeat(*radians.shape, 1, 1)
    matrix[..., a, a] = matrix[..., b, b] = radians.cos()
    matrix[..., a, b], matrix[..., b, a] = -radians.sin(), radians.sin()
    return matrix


def frames_of(pose: Tensor) -> Tensor:
    """(N, 5, 7) -> (N, 5, 3, 3, 3): each bone's axes, with y along it and z to its pad."""
    yaw, pitch, spread, roll, sideways, second, third = pose.unbind(-1)
    base = turn(Z, -yaw) @ turn(X, pitch) @ turn(Z, -spread) @ turn(Y, roll)
    middle = base @ turn(Z, sideways) @ turn(X, second)
    return torch.stack([base, middle, middle @ turn(X, third)], dim=2)


def joints_of(frames: Tensor, bases: Tensor, lengths: Tensor) -> Tensor:
    """(N, 5, 4, 3), from each digit's (..., 5, 3) base and the (..., 5, 3) lengths of its bones."""
    reach = (frames[..., Y] * lengths[..., None]).cumsum(2)
    return bases[..., None, :] + torch.nn.functional.pad(reach, (0, 0, 1, 0))


def _draw(shapes: dict[str, tuple], choices: Tensor) -> Tensor:
    mean, deviation = torch.tensor(list(shapes.values())).float()[choices].chunk(2, dim=-1)
    noise = torch.randn_like(mean)
    if choices.ndim == 2:  # the fingers mostly do the same
        noise = 0.55 * noise + 0.83 * noise[:, :1].roll(1, 0)
    return mean + deviation * noise


def _made_up(count: int) -> Tensor:
    """As in sign language, the fingers take one of two shapes, and the thumb its own."""
    pose = torch.zeros(count, 5, 7)
    odds = torch.tensor(SHAPE_ODDS).float()
    first, second = torch.multinomial(odds, count, replacement=True)[..., None]
    share = torch.tensor([0.75, 0.55, 0.4, 0.45]) + (torch.rand(count, 1) < 0.15)
    choices = torch.where(torch.rand(count, 4) < share, first, second)
    choices = torch.where(torch.rand(count, 4) < 0.06, torch.randint(8, (count, 4)), choices)
    pose[:, 1:, BENDS] = _draw(FINGER_SHAPES, choices).deg2rad()
    pose[:, 1:, YAW] = torch.tensor(FINGER_YAW)
    fan = (1.6 * torch.rand(count, 1) - 0.45).clip(0, 1) * torch.tensor(FINGER_FAN)
    pose[:, 1:, SPREAD] = (fan + 0.04 * torch.randn(count, 4)) * pose[:, 1:, PITCH].cos()
    pose[:, 0, [YAW, *BENDS]] = _draw(THUMB_SHAPES, torch.randint(5, (count,)))
    pose[:, 0, ROLL] = THUMB_ROLL + ROLL_PER_PITCH * pose[:, 0, PITCH]
    pose[:, 0, SIDEWAYS] = 0.1 * torch.randn(count)
    return pose


def _descend(start: Tensor, cost: Callable[[Tensor], Tensor], steps: int) -> Tensor:
    lowest, highest = torch.tensor([THUMB_LIMITS, *[FINGER_LIMITS] * 4]).unbind(1)
    pose = start.clip(lowest, highest).requires_grad_()
    optimiser = torch.optim.Adam([pose], betas=(0.7, 0.95))
    for step in range(steps):
        optimiser.param_groups[0]["lr"] = 0.06 * (1 - step / steps)
        optimiser.zero_grad()
        unturned = pose[:, 0, ROLL] - THUMB_ROLL - ROLL_PER_PITCH * pose[:, 0, PITCH]
        (cost(pose) + 0.1 * unturned.square().sum()).backward()
        optimiser.step()
        pose.data = pose.data.clip(lowest, highest)
    return pose.detach()


def fitted(directions: Tensor) -> Tensor:
    """The poses whose bones have these (N, 5, 3, 3) directions."""
    start = _made_up(len(directions))
    start[..., BENDS], start[..., SPREAD] = 0.5, 0

    def cost(pose: Tensor) -> Tensor:
        error = (frames_of(pose)[..., Y] - directions).square().sum()
        return error + 0.3 * (pose - start)[:, 1:, [YAW, ROLL]].square().sum()

    return _descend(start, cost, 200)


def random_poses(count: int, measured: Tensor, bases: Tensor, lengths: Tensor) -> Tensor:
    """Made-up and `measured` poses, and some between. In some the thumb touches a finger, and in
    none do the digits pass through each other or the palm."""
    pose, rows = _made_up(count), torch.arange(count)
    theirs = measured[torch.randint(len(measured), (count,))] + 0.07 * torch.randn_like(pose)
    pose = torch.where(torch.rand(count, 1, 1) < 0.25, theirs, pose)
    pose = pose.lerp(pose.roll(1, 0), (torch.rand(count, 1, 1) - 0.75).clip(0) * 2)
    # The thumb holds a curled finger down, or meets the tip of a bent one.
    bend = pose[:, 1:, PITCH] + pose[:, 1:, SECOND]
    preference = torch.rand(count, 4) + torch.tensor([0.3, 0.25, 0.1, 0])
    finger = (preference * (bend > 0.9)).argmax(1)
    touches = (bend[rows, finger] > 0.9) & (torch.rand(count) < 0.55)
    holds = (bend[rows, finger] > 2.3)[:, None]
    stiffness = torch.full((5, 7), 0.25)
    stiffness[0], stiffness[1:, [YAW, ROLL]] = 0.015, 2
    digit = torch.arange(5).repeat_interleave(9)
    are_apart = digit[:, None] < digit
    along = torch.tensor([0.35, 0.7, 1.0])[:, None]

    def cost(moved: Tensor) -> Tensor:
        frames = frames_of(moved)
        joints = joints_of(frames, bases, lengths)
        balls = (joints[:, :, :3, None] + along * joints.diff(dim=2)[:, :, :, None]).flatten(1, 3)
        overlap = (1.9 * RADIUS - torch.cdist(balls, balls)).relu() * are_apart
        outer = balls.unflatten(1, (5, 9))[:, :, 4:]
        over_palm = (outer[..., X] < 0.3) & (outer[..., Y] < 0.9)
        sunk = (PALM_THICKNESS - outer[..., Z]).relu() * over_palm
        own, axes = joints[rows, 1 + finger], frames[rows, 1 + finger]
        back = own[:, 1:3].mean(1) - 2 * RADIUS * axes[:, 1, :, Z]
        aim = torch.where(holds, back, own[:, 3] + 1.2 * RADIUS * axes[:, 2, :, Z])
        missed = (joints[:, 0, 3] - aim).square().sum(1) * touches
        strain = (stiffness * (moved - pose).square()).sum()
        return strain + 12 * (overlap.square().sum() + sunk.square().sum()) + 3 * missed.sum()

    return _descend(pose, cost, SETTLING_STEPS)
