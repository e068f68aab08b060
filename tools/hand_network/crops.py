"""The tracker's crops, in batches. Points are complex numbers, as in rig.vision.crop."""

import torch
from torch import Tensor

from rig.vision.crop import CROP_LANDMARKS, MARGIN, REACH, UP

SLOPPY_SHARE, SLOPPINESS = 0.25, 3.5  # as after a quick movement, or from the palm detector
ASTRAY_SHARE = 0.16  # of the crops: on a part of the hand, on its arm or beside it
LEAST_INSIDE = 0.6  # of a hand's landmarks, for a crop to hold it


def uniform(low: float, high: float, *shape: int) -> Tensor:
    return low + (high - low) * torch.rand(shape)


def chance(share: float, *shape: int) -> Tensor:
    return torch.rand(shape) < share


def around(points: Tensor) -> tuple[Tensor, Tensor]:
    """(N, 21) landmarks -> (N, 1) twice: a crop's centre, and its x axis from there to its edge.

    It is a little off, as it comes from the frame before.
    """
    count = len(points)
    size = (points - points.mean(1, keepdim=True)).abs().mean(1, keepdim=True)
    points = points + 0.05 * size * torch.randn_like(points)
    up = (points[:, 5] + points[:, 13]) / 4 + points[:, 9] / 2 - points[:, 0]
    turn = 1j * up.sgn()[:, None]
    upright = torch.view_as_real(points[:, CROP_LANDMARKS] / turn)
    low, high = upright.aminmax(dim=1, keepdim=True)
    middle = torch.view_as_complex((low + high) / 2) - 1j * UP * (high - low)[..., 1]
    reach = torch.view_as_real(points / turn - middle).abs().amax((1, 2))[:, None]
    half = turn * (MARGIN * (high - low).amax(-1) / 2).maximum(REACH * reach)
    off = torch.randn(4, count, 1) * torch.where(chance(SLOPPY_SHARE, count, 1), SLOPPINESS, 1)
    shift, twist = 0.055 * torch.complex(*off[:2]), torch.complex(0.06 * off[2], 0.11 * off[3])
    is_astray = chance(ASTRAY_SHARE, count, 1)
    away = torch.polar(uniform(0.2, 1.7, count, 1), torch.pi / 2 + 2 * torch.randn(count, 1))
    twist += is_astray * torch.complex(uniform(-0.8, 0.5, count, 1), 0.6 * torch.randn(count, 1))
    return turn * middle + half * (shift + is_astray * away), half * twist.exp()


def holds(points: Tensor) -> Tensor:
    """(N, 21) landmarks in their crops -> (N,): is there a hand to follow?"""
    return (torch.view_as_real(points).abs().amax(-1) < 1).float().mean(1) > LEAST_INSIDE


def pixel_grid(size: int) -> Tensor:
    """(size, size): each pixel's middle, in a picture whose edges are at -1 and 1."""
    steps = (torch.arange(size) + 0.5) * 2 / size - 1
    return steps + 1j * steps[:, None]


def cut(pictures: Tensor, centre: Tensor, half: Tensor, size: int, outside: str) -> Tensor:
    """From (N, 3, rows, columns), whose edges are at -1 and 1."""
    grid = centre[..., None] + half[..., None] * pixel_grid(size)
    return torch.nn.functional.grid_sample(
        pictures, torch.view_as_real(grid), padding_mode=outside, align_corners=False
    )
