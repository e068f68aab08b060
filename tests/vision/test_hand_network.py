"""The tool that trains a hand network."""

import pytest
import torch

from rig.vision.model import load_networks
from tools.hand_network.export import to_litert
from tools.hand_network.layout import INPUT_PX
from tools.hand_network.network import Network
from tools.hand_network.trial import Reader


@torch.no_grad()
def test_the_exported_network_gives_what_the_trained_one_does():
    torch.manual_seed(0)
    pictures = torch.nn.functional.interpolate(torch.rand(4, 3, 9, 9), INPUT_PX, mode="bilinear")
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
    assert Reader(to_litert(network)).outputs(pictures[:1]) == pytest.approx(expected, abs=0.05)
    assert expected.std() > 0.15
