"""The trained network as a LiteRT file, with its weights in float16."""

from collections.abc import Sequence
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from torch import Tensor, nn

from rig.vision.networks import INPUT_PX
from tools.hand_network.network import OP, Convolution, Network

ACTIVATION, TYPE = schema.ActivationFunctionType, schema.TensorType
CREDIT = (
    "Trained from Google's MediaPipe hand landmark network (Apache-2.0). See aero-teleop's NOTICE "
    "for what it learned on."
)


class _Graph:
    def __init__(self) -> None:
        self.model: Any = schema.ModelT()
        self.graph: Any = schema.SubGraphT()
        self.model.version, self.model.description = 3, CREDIT
        self.model.buffers, self.model.operatorCodes = [schema.BufferT()], []
        self.model.subgraphs, self.graph.tensors, self.graph.operators = [self.graph], [], []

    def tensor(self, shape: Sequence[int], kind: int = TYPE.FLOAT32, data: Any = None) -> int:
        tensor = schema.TensorT()
        tensor.shape, tensor.type, tensor.name = list(shape), kind, str(len(self.graph.tensors))
        if data is not None:
            tensor.buffer = len(self.model.buffers)
            self.model.buffers.append(schema.BufferT())
            self.model.buffers[-1].data = np.frombuffer(data.tobytes(), np.uint8)
        self.graph.tensors.append(tensor)
        return len(self.graph.tensors) - 1

    def apply(
        self, kind: int, inputs: list[int], shape: Sequence[int], options: str = "", **values: Any
    ) -> int:
        """Returns the output's tensor."""
        code, operator = schema.OperatorCodeT(), schema.OperatorT()
        code.builtinCode = code.deprecatedBuiltinCode = kind
        code.version = 2 if kind == OP.DEQUANTIZE else 1
        operator.opcodeIndex, operator.inputs = len(self.model.operatorCodes), inputs
        operator.outputs = [self.tensor(shape)]
        if options:
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, options)
            operator.builtinOptions = getattr(schema, f"{options}T")(**values)
        self.model.operatorCodes.append(code)
        self.graph.operators.append(operator)
        return operator.outputs[0]

    def constant(self, values: Tensor) -> int:
        stored = self.tensor(values.shape, TYPE.FLOAT16, values.detach().cpu().half().numpy())
        return self.apply(OP.DEQUANTIZE, [stored], values.shape)

    def integers(self, *values: int) -> int:
        return self.tensor([len(values)], TYPE.INT32, np.array(values, "<i4"))

    def shape(self, tensor: int) -> list[int]:
        return self.graph.tensors[tensor].shape

    def convolve(self, source: int, layer: Convolution) -> int:
        stride, is_depthwise = layer.stride, layer.is_depthwise
        weight = layer.weight.permute(int(is_depthwise), 2, 3, int(not is_depthwise))
        inputs = [source, self.constant(weight), self.constant(layer.bias)]
        size = -(-self.shape(source)[1] // stride)
        shape = [1, size, size, len(layer.weight)]
        activation = ACTIVATION.RELU6 if layer.has_relu else ACTIVATION.NONE
        options = {"strideW": stride, "strideH": stride, "fusedActivationFunction": activation}
        if is_depthwise:
            options["depthMultiplier"] = 1
            return self.apply(
                OP.DEPTHWISE_CONV_2D, inputs, shape, "DepthwiseConv2DOptions", **options
            )
        return self.apply(OP.CONV_2D, inputs, shape, "Conv2DOptions", **options)

    def connect(self, source: int, layer: nn.Linear, activation: int = ACTIVATION.NONE) -> int:
        inputs = [source, self.constant(layer.weight), self.constant(layer.bias)]
        shape, options = [1, layer.out_features], "FullyConnectedOptions"
        return self.apply(
            OP.FULLY_CONNECTED, inputs, shape, options, fusedActivationFunction=activation
        )

    def add(self, one: int, other: int) -> int:
        return self.apply(OP.ADD, [one, other], self.shape(one), "AddOptions")


def to_litert(network: Network) -> bytes:
    graph = _Graph()
    values = [graph.tensor([1, INPUT_PX, INPUT_PX, 3])]
    for layer in network.layers:
        result = graph.convolve(values[-1], layer)
        values.append(graph.add(result, values[-3]) if layer.adds_input else result)
    width, joined = graph.shape(values[-1])[-1], network.hidden.in_features
    pooled = graph.apply(OP.MEAN, [values[-1], graph.integers(1, 2)], [1, width], "ReducerOptions")
    placed, flat = graph.convolve(values[-3], network.placed), [1, joined - width]
    placed = graph.apply(OP.RESHAPE, [placed, graph.integers(*flat)], flat)
    both = graph.apply(
        OP.CONCATENATION, [pooled, placed], [1, joined], "ConcatenationOptions", axis=1
    )
    hidden = graph.connect(both, network.hidden, ACTIVATION.RELU)
    output = graph.add(graph.connect(pooled, network.direct), graph.connect(hidden, network.output))
    graph.graph.inputs, graph.graph.outputs = values[:1], [output]
    builder = flatbuffers.Builder()
    builder.Finish(graph.model.Pack(builder), file_identifier=b"TFL3")
    return bytes(builder.Output())
