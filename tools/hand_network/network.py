"""Google's landmark network in torch, made narrower, with a head of our own."""

from typing import Any, NamedTuple

import numpy as np
import torch
from ai_edge_litert import schema_py_generated as schema
from torch import Tensor, nn
from torch.nn import functional

from rig.vision.networks import INPUT_PX, OUTPUTS

OP = schema.BuiltinOperator
# The channels kept inside each block. Google's has 24 to 1152, of which many are dead.
WIDTHS = (24, 48, 96, 112, 176, 192, 384, 384, 400, 512, 512, 512, 496, 448, 384, 512)
PLACED, HIDDEN = 24, 384  # channels that keep their place in the picture; units of the head
GOOGLES_PX = 168  # at which our crop has the scale that Google's network knows


class Convolution(nn.Module):
    """Padded as TensorFlow does it."""

    def __init__(self, weight: Tensor, bias: Tensor, stride: int, is_depthwise: bool) -> None:
        super().__init__()
        self.weight, self.bias = nn.Parameter(weight), nn.Parameter(bias)
        self.stride, self.is_depthwise = stride, is_depthwise
        self.has_relu = self.adds_input = False  # the input of its block
        self.norm: nn.BatchNorm2d | None = None

    def forward(self, values: Tensor) -> Tensor:
        values = self.convolved(values)
        values = self.norm(values) if self.norm else values + self.bias[:, None, None]
        return functional.relu6(values) if self.has_relu else values

    def convolved(self, values: Tensor) -> Tensor:
        padding = self.weight.shape[-1] - 1 - (values.shape[-1] - 1) % self.stride
        if padding % 2:
            values, padding = functional.pad(values, [padding // 2, padding // 2 + 1] * 2), 0
        groups = len(self.weight) if self.is_depthwise else 1
        return functional.conv2d(values, self.weight, None, self.stride, padding // 2, 1, groups)

    def normalise(self, mean: Tensor, deviation: Tensor) -> None:
        """Put back the batch normalisation that Google folded in. The layer then goes on giving
        outputs like these, though its input changes in size and width."""
        self.norm = nn.BatchNorm2d(len(mean), momentum=0.05)
        self.norm.weight.data, self.norm.bias.data = deviation, mean
        self.weight.data /= self.weight.flatten(1).norm(dim=1).clip(1e-6)[:, None, None, None]
        self.bias.requires_grad_(False)

    def fold(self) -> None:
        assert (
            self.norm and self.norm.running_mean is not None and self.norm.running_var is not None
        )
        gain = self.norm.weight / (self.norm.running_var + self.norm.eps).sqrt()
        self.weight.data *= gain[:, None, None, None]
        self.bias.data, self.norm = self.norm.bias - gain * self.norm.running_mean, None


class Estimate(NamedTuple):
    """As rig.vision.networks.OUTPUTS describes them, with any left hand's pose mirrored."""

    points: Tensor
    bones: Tensor  # each in its usual length, after three unused numbers; landmarks once trained
    axes: Tensor
    presence: Tensor
    rightness: Tensor
    doubt: Tensor


class Network(nn.Module):
    def __init__(self, google: bytes) -> None:
        super().__init__()
        layers, self._last = _read(google)
        self.layers: Any = nn.ModuleList(layers)

    def features(self, pictures: Tensor) -> list[Tensor]:
        """The input, and each layer's output."""
        values = [pictures.contiguous(memory_format=torch.channels_last)]
        for layer in self.layers:
            values.append(layer(values[-1]) + values[-3] if layer.adds_input else layer(values[-1]))
        return values

    @torch.no_grad()
    def narrow(self, pictures: Tensor) -> None:
        """Keep the channels that matter most on these pictures, and add the head."""
        values = self.features(functional.interpolate(pictures, GOOGLES_PX, mode="bilinear"))
        outputs = [
            torch.std_mean(layer.convolved(source) + layer.bias[:, None, None], (0, 2, 3))
            for layer, source in zip(self.layers, values, strict=False)
        ]
        readers = [*(layer.weight for layer in self.layers[1:]), self._last]
        filters = [number for number, layer in enumerate(self.layers) if layer.is_depthwise]
        for number, width in zip(filters, WIDTHS, strict=True):
            read = readers[number]
            matters = values[number + 1].std((0, 2, 3)) * read.flatten(1).norm(dim=0)
            kept = matters.topk(width).indices.sort().values
            read.data = read[:, kept]
            for n in number - 1, number:
                self.layers[n].weight.data = self.layers[n].weight[kept]
                outputs[n] = outputs[n][0][kept], outputs[n][1][kept]
        for layer, (deviation, mean) in zip(self.layers, outputs, strict=True):
            layer.normalise(mean, deviation)

        self.placed = Convolution(
            torch.randn(PLACED, values[-3].shape[1], 1, 1), torch.zeros(PLACED), 1, False
        )
        self.placed.normalise(torch.zeros(PLACED), torch.ones(PLACED))
        self.hidden = nn.Linear(WIDTHS[-1] + PLACED * (INPUT_PX // 32) ** 2, HIDDEN)
        self.direct = nn.Linear(WIDTHS[-1], sum(OUTPUTS.values()))
        self.output = nn.Linear(HIDDEN, sum(OUTPUTS.values()))
        for zeros in *self.direct.parameters(), *self.output.parameters():
            zeros.zero_()
        # Google's judgement of presence and of side is where ours starts from.
        logits = self.direct.weight[-7:-5]
        logits[:] = self._last[[1, 0]] / 2
        self.direct.bias[-7:-5] = -logits @ values[-1].mean((0, 2, 3))[kept] + 2

    def forward(self, pictures: Tensor) -> Estimate:
        assert pictures.shape[-1] == INPUT_PX
        with torch.autocast(pictures.device.type, torch.bfloat16, enabled=pictures.is_cuda):
            values = self.features(pictures)
        pooled = values[-1].float().mean((2, 3))
        placed = self.placed(values[-3].float()).permute(0, 2, 3, 1).flatten(1)
        hidden = self.hidden(torch.cat([pooled, placed], dim=1)).relu()
        return Estimate(*(self.direct(pooled) + self.output(hidden)).split([*OUTPUTS.values()], 1))


def _read(network: bytes) -> tuple[list[Convolution], Tensor]:
    """Its convolutions, and the weights with which its heads read the last."""
    model = schema.ModelT.InitFromPackedBuf(network, 0)
    graph, constants, layers, heads = model.subgraphs[0], {}, [], []
    for operator in graph.operators:
        code, options = model.operatorCodes[operator.opcodeIndex], operator.builtinOptions
        kind = max(code.builtinCode, code.deprecatedBuiltinCode)
        if kind == OP.DEQUANTIZE:
            stored = graph.tensors[operator.inputs[0]]
            values = np.frombuffer(model.buffers[stored.buffer].data, "<f2").reshape(stored.shape)
            constants[operator.outputs[0]] = torch.tensor(values.astype(np.float32))
        elif kind == OP.FULLY_CONNECTED:
            heads.append(constants[operator.inputs[1]])
        elif kind in (OP.CONV_2D, OP.DEPTHWISE_CONV_2D):
            weight, bias = (constants[tensor] for tensor in operator.inputs[1:])
            weight = weight.permute(*(0, 3) if kind == OP.CONV_2D else (3, 0), 1, 2).contiguous()
            layer = Convolution(weight, bias, int(options.strideW), kind != OP.CONV_2D)
            layer.has_relu = bool(options.fusedActivationFunction)
            layers.append(layer)
        elif kind == OP.ADD:
            layers[-1].adds_input = True
    return layers, torch.cat(heads)
