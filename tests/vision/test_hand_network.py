"""The tool that trains a hand network."""

import numpy as np
import pytest
import torch

from rig.vision import crop, networks
from rig.vision.model import load_networks
from tools.hand_network import crops
from tools.hand_network.export import to_litert
from tools.hand_network.network import Network


@torch.no_grad()
def test_the_exported_network_gives_what_the_trained_one_does():
    torch.manual_seed(0)
    pictures = torch.nn.functional.interpolate(
        torch.rand(4, 3, 9, 9), networks.INPUT_PX, mode="bilinear"
    )
    pictures = (255 * pictures).round() / 255
    network = Network(load_networks().hand)
    network.narrow(pictures)
    for layer in network.direct, network.output:
        layer.reset_parameters()
    for layer in *network.layers, network.placed:
        layer.norm.momentum = 1
    network(pictures)
    expected = torch.cat(network.eval()(pictures[:1]), dim=1)[0].numpy()
    for layer in *network.layers, network.placed:
        layer.fold()
    rgb = (255 * pictures[0]).round().byte().permute(1, 2, 0).contiguous().numpy()
    assert networks.Network(to_litert(network), 1).run(rgb)[0] == pytest.approx(expected, abs=0.05)
    assert expected.std() > 0.15


@pytest.mark.parametrize("frame", [5, 70, 268, 320, 515])
def test_it_trains_on_crops_around_the_one_that_the_tracker_cuts(world, frame):
    torch.manual_seed(0)
    pixels = 1000 * world[frame, :, :2].astype(float) + 300
    centres, halves = crops.around(torch.tensor(pixels @ (1, 1j)).cfloat().repeat(2000, 1))
    centre, half = (complex(v.real.median(), v.imag.median()) for v in (centres, halves))
    typical = crop.Crop(centre, 2 * abs(half), np.sign(half))
    assert typical.distance_to(crop.around_landmarks(pixels)) < 0.03
