"""What stands between a hand and the network: a scene, things in the way, and a poor camera.

Pictures are (N, 3, size, size), RGB from 0 to 1.
"""

import torch
from torch import Tensor
from torch.nn import functional

from rig.vision.networks import DIM, MOST_GAIN
from tools.hand_network import crops
from tools.hand_network.crops import chance, pixel_grid, uniform

LEAVES = 10  # shapes in a made-up background
PAD_PX = 16  # so that blur does not wrap round


def _each(low: float, high: float, count: int) -> Tensor:
    return uniform(low, high, count, 1, 1, 1)


def _paint(count: int) -> Tensor:
    return torch.rand(count, 3, 1, 1).lerp(_each(0, 1, count), _each(0, 1, count) ** 0.5)


def _shape(size: int, centre: Tensor, length: Tensor, width: Tensor) -> Tensor:
    """(N, 1, size, size): a bar or an oval, turned any way, with a soft edge."""
    count = len(centre)
    own = (pixel_grid(size) - centre) * (1j * _each(0, 7, count)).exp()
    x, y = own.real.abs() / length, own.imag.abs() / width
    reach = torch.where(chance(0.5, count, 1, 1, 1), x.maximum(y), x.hypot(y))
    return ((1 - reach) * width * size / 2 + 0.5).clip(0, 1)


def _anywhere(count: int, within: float) -> Tensor:
    return torch.complex(_each(-within, within, count), _each(-within, within, count))


def backgrounds(scenes: Tensor, count: int, size: int) -> Tensor:
    """Parts of these (M, 3, rows, columns) photos, plain walls, and clutter."""
    half = torch.polar(uniform(0.25, 1, count, 1) ** 2, uniform(0, 7, count, 1))
    photos = scenes[torch.randint(len(scenes), (count,))].float() / 255
    picture = crops.cut(photos, _anywhere(count, 0.8)[..., 0, 0], half, size, "reflection")
    picture = picture.lerp(_paint(count), _each(-1.5, 2, count).clip(0, 0.97))
    is_cluttered = chance(0.4, count, 1, 1, 1)
    for leaf in range(LEAVES):
        shape = _shape(
            size, _anywhere(count, 1.2), _each(0.1, 1.5, count), _each(0.15, 0.8, count) ** 2
        )
        filling = picture.roll(leaf + 1, 0) if leaf % 2 else _paint(count)
        picture = picture.lerp(filling, shape * is_cluttered * chance(0.6, count, 1, 1, 1))
    return picture


def staged(hands: Tensor, mask: Tensor, scenes: Tensor, has_hand: bool = True) -> Tensor:
    """Before a background, which may hold the hand's shadow, part of another hand, or a face."""
    count, size = len(hands), hands.shape[-1]
    picture = backgrounds(scenes, count, size)
    # Skin behind skin: a face, a neck or an arm.
    tone = (hands * mask).sum((2, 3), keepdim=True) / mask.sum((2, 3), keepdim=True).clip(1)
    skin = tone * (
        picture.roll(1, 0).mean(1, keepdim=True) * _each(0, 1, count) + _each(0.5, 0.9, count)
    )
    oval = _shape(size, _anywhere(count, 1), _each(0.6, 1.5, count), _each(0.3, 1, count))
    picture = picture.lerp(skin, oval * chance(0.15, count, 1, 1, 1))
    away = torch.polar(uniform(1.1, 2, count, 1), uniform(0, 7, count, 1))
    half = torch.polar(uniform(0.8, 1.4, count, 1), uniform(0, 7, count, 1))
    other = crops.cut(torch.cat([hands, mask], 1).roll(1, 0), away * half, half, size, "zeros")
    picture = picture.lerp(other[:, :3], other[:, 3:] * chance(0.15, count, 1, 1, 1))
    if not has_hand:
        return picture
    offset = _anywhere(count, 0.25)[..., 0, 0]
    shadow = crops.cut(
        functional.avg_pool2d(mask, 8), offset, torch.ones_like(offset), size, "zeros"
    )
    return (picture * (1 - shadow * _each(-0.7, 0.6, count).clip(0))).lerp(hands, mask)


def hindered(pictures: Tensor) -> Tensor:
    """Some are behind a pen or a small object, and some partly out of the picture."""
    count, size = len(pictures), pictures.shape[-1]
    pen = _shape(size, _anywhere(count, 0.55), _each(0.5, 2, count), _each(0.02, 0.14, count))
    thing = _shape(size, _anywhere(count, 0.8), _each(0.1, 0.4, count), _each(0.1, 0.3, count))
    for shape, share in (pen, 0.14), (thing, 0.06):
        pictures = pictures.lerp(_paint(count), shape * chance(share, count, 1, 1, 1))
    outwards, grid = (1j * uniform(0, 7, count, 1, 1)).exp(), pixel_grid(size)
    edge = uniform(0.35, 1, count, 1, 1) + 2 * chance(0.88, count, 1, 1)
    grid = grid - outwards * ((grid / outwards).real - edge).clip(0)
    return functional.grid_sample(
        pictures, torch.view_as_real(grid), padding_mode="border", align_corners=False
    )


def filmed(pictures: Tensor) -> Tensor:
    """With any colour, exposure, blur and noise."""
    count, size = len(pictures), pictures.shape[-1]

    def sometimes(share: float, most: float) -> Tensor:
        return _each(0, most, count) * chance(share, count, 1, 1, 1)

    grey = pictures.mean(1, keepdim=True)
    hue, colour = sometimes(0.12, 2 * torch.pi), pictures - grey
    colour = colour * hue.cos() + (colour.roll(1, 1) - colour.roll(-1, 1)) * hue.sin() / 3**0.5
    pictures = grey + colour * _each(0.4, 1.5, count) * (1 + sometimes(0.1, 1)) * chance(
        0.96, count, 1, 1, 1
    )
    slope = (pixel_grid(size) * _anywhere(count, 0.2)).real
    exposure = (0.07 * torch.randn(count, 3, 1, 1) + _each(-0.35, 0.4, count) + slope).exp()
    pictures = (pictures * exposure).clip(1e-4, 1) ** _each(-0.35, 0.35, count).exp()
    pictures = pictures.lerp(pictures.mean((2, 3), keepdim=True), sometimes(0.3, 0.4))

    # Blur of focus, of few pixels and of movement, and sharpening, as one product of frequencies.
    padded = size + 2 * PAD_PX
    cycles = torch.fft.rfftfreq(padded) + 1j * torch.fft.fftfreq(padded)[:, None]

    def gaussian(pixels: Tensor) -> Tensor:
        return (-2 * (torch.pi * pixels * cycles.abs()) ** 2).exp()

    softness = sometimes(0.55, 1.35) ** 2
    streak = torch.polar(sometimes(0.3, 1) ** 1.5 * 0.2 * size, _each(0, 7, count))
    sharpening = 1 + sometimes(0.3, 1.2) * (1 - gaussian(0.8 + softness))
    passed = gaussian(softness) * (cycles * streak).real.sinc() * sharpening
    spectrum = torch.fft.rfft2(functional.pad(pictures, [PAD_PX] * 4, "replicate")) * passed
    grain = torch.randn(count, 1, padded, padded) + sometimes(0.5, 1) * torch.randn(
        count, 3, padded, padded
    )
    coarseness = sometimes(0.6, 1.2)
    darkness = 1 - sometimes(0.25, 0.88)
    noise = _each(0, 1, count) ** 2 * (0.025 + 0.02 * (1 - darkness)) * (1 + 1.5 * coarseness)
    spectrum = spectrum * darkness + torch.fft.rfft2(grain) * gaussian(coarseness) * noise
    pictures = torch.fft.irfft2(spectrum)[..., PAD_PX:-PAD_PX, PAD_PX:-PAD_PX]
    return brightened((pictures.clip(0, 1) * 255).round() / 255)


def brightened(pictures: Tensor) -> Tensor:
    """As the tracker does it."""
    brightest = functional.adaptive_avg_pool2d(pictures, 16).amax((1, 2, 3), keepdim=True)
    return pictures * (DIM / 255 / brightest.clip(1e-3)).clip(1, MOST_GAIN)
