"""Drop the landmark network's dead channels: the same outputs (to 0.01 mm), a tenth sooner.

Training left over half of the channels in its last blocks with weights of zero. Each block
widens (1x1 convolution), filters (depthwise) and is then read by the next layer; a channel that
no reader gives any weight to need not be computed. The model file itself is never changed.
"""

from collections import defaultdict
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

OP = schema.BuiltinOperator
DEAD_WEIGHT = 1e-5  # live weights are around 0.1
ALIGNMENT = 16  # channels: the kernels work in blocks, so fewer would save nothing


def pruned(network: bytes) -> bytes:
    model = schema.ModelT.InitFromPackedBuf(network, 0)
    graph = _Graph(model)
    for operator in model.subgraphs[0].operators:
        if graph.kind(operator) == OP.DEPTHWISE_CONV_2D:
            graph.prune_block(operator)
    builder = flatbuffers.Builder(len(network))
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    return bytes(builder.Output())


class _Graph:
    def __init__(self, model: Any) -> None:
        self._model, self._tensors = model, model.subgraphs[0].tensors
        self._writer: dict[int, Any] = {}
        self._readers: dict[int, list[Any]] = defaultdict(list)
        for operator in model.subgraphs[0].operators:
            self._writer[operator.outputs[0]] = operator
            for tensor in operator.inputs:
                self._readers[tensor].append(operator)

    def kind(self, operator: Any) -> int | None:
        if operator is None:
            return None
        code = self._model.operatorCodes[operator.opcodeIndex]
        return int(max(code.builtinCode, code.deprecatedBuiltinCode))

    def prune_block(self, depthwise: Any) -> None:
        """Leaves alone any block that is not built as described above."""
        widen: Any = self._writer.get(depthwise.inputs[0])
        activations = [depthwise.inputs[0], depthwise.outputs[0]]
        readers = self._readers[activations[-1]]
        if [self.kind(reader) for reader in readers] == [OP.MEAN]:  # the last block is pooled first
            activations.append(readers[0].outputs[0])
            readers = self._readers[activations[-1]]
        if not (
            readers
            and self.kind(widen) == OP.CONV_2D
            and len(self._readers[activations[0]]) == 1
            and {self.kind(reader) for reader in readers} <= {OP.CONV_2D, OP.FULLY_CONNECTED}
        ):
            return
        # Each constant that has a slice for every channel, and on which axis.
        sliced = [(tensor, 0) for tensor in widen.inputs[1:]]
        sliced += [(tensor, -1) for tensor in depthwise.inputs[1:]]
        sliced += [(reader.inputs[1], -1) for reader in readers]
        if not all(self._is_own_float16(tensor) for tensor, _ in sliced):
            return
        width = self._tensors[activations[0]].shape[-1]
        weights = [self._values(reader.inputs[1]).reshape(-1, width) for reader in readers]
        # Sign-stripped bit patterns sort as the magnitudes do, and far quicker than float16.
        strongest = (np.vstack(weights).view(np.uint16) & 0x7FFF).max(axis=0).view(np.float16)
        count = -(-int((strongest > DEAD_WEIGHT).sum()) // ALIGNMENT) * ALIGNMENT
        if not 0 < count < width:
            return
        kept = np.sort(np.argsort(strongest)[-count:])
        for tensor, axis in sliced:
            values = self._values(tensor).take(kept, axis)
            stored = self._stored(tensor)
            self._model.buffers[stored.buffer].data = values.reshape(-1).view(np.uint8)
            self._reshape(stored, values.shape)
            self._reshape(self._tensors[tensor], values.shape)
        for tensor in activations:
            self._reshape(self._tensors[tensor], (*self._tensors[tensor].shape[:-1], count))

    def _is_own_float16(self, tensor: int) -> bool:
        return (
            self.kind(self._writer.get(tensor)) == OP.DEQUANTIZE
            and self._stored(tensor).type == schema.TensorType.FLOAT16
            and len(self._readers[tensor]) == 1
        )

    def _stored(self, tensor: int) -> Any:
        """Weights are stored as float16, and reach their layer through a DEQUANTIZE."""
        return self._tensors[self._writer[tensor].inputs[0]]

    def _values(self, tensor: int) -> np.ndarray:
        stored = self._stored(tensor)
        return np.frombuffer(self._model.buffers[stored.buffer].data, "<f2").reshape(stored.shape)

    @staticmethod
    def _reshape(tensor: Any, shape: tuple[int, ...]) -> None:
        tensor.shape, tensor.shapeSignature = np.array(shape, np.int32), None
