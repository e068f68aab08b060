"""The trained policy, and its checkpoint, which describes the network that it holds.

Torch can only pickle a layer, which `weights_only=True` refuses, so we describe them.
"""

import copy
import inspect
import io
import json
import os
import pickle
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from rig import bundled
from rig.files import open_archive, replacing
from rig.helpers import Calibration, UserError, config, mapping
from rig.learn import naming, shapes, standard_poses
from rig.learn.naming import NamedPose
from rig.native import loading
from rig.records import migrations

with loading("PyTorch"):
    import torch
    from torch import nn

VERSION = 3
REMEDY = "Make one with train_teleop_bc.py, or name another with --policy."
MOST_NUMBERS = 2**24  # in a checkpoint, or in the output of a layer. Ours has under 2**17


@dataclass(eq=False)
class Policy:
    network: nn.Sequential
    mean: np.ndarray  # (63,)
    whitening: np.ndarray  # (63, 63)
    calibration: Calibration
    named: Sequence[NamedPose] = ()  # for `recognise` alone: the network gives the commands
    metrics: dict[str, Any] = field(default_factory=dict)

    def __call__(self, obs: ArrayLike) -> np.ndarray:
        """(..., 63) -> (..., 7) channels. No hand (NaN) stays NaN."""
        obs = np.asarray(obs)
        values = self.inputs(obs.reshape(-1, obs.shape[-1]))
        for layer in self.network:  # calling a module looks for hooks, which costs a frame 0.1 ms
            values = layer.forward(values)
        return values.detach().numpy().reshape(*obs.shape[:-1], config.N_CHANNELS)

    def inputs(self, obs: ArrayLike) -> torch.Tensor:
        """What the network takes: the pose, whitened."""
        return torch.from_numpy((np.asarray(obs, np.float32) - self.mean) @ self.whitening)

    def recognise(self, obs: np.ndarray) -> str | None:
        """The name of the taught pose or bundled pinch that this (63,) pose shows, if any."""
        pinches = standard_poses.pinches() if self.metrics.get("pinches_closed") else []
        return naming.recognise(shapes.measures(obs), self.named, pinches)

    @property
    def problems(self) -> list[str]:
        """What training found wrong with it."""
        return list(self.metrics.get("problems", ()))

    @property
    def is_safe(self) -> bool:
        """False if training saw it give a common hand shape a very wrong command."""
        return bool(self.metrics.get("safe", True))

    def save(self, path: Path, keep_old: bool = False) -> None:
        linear = [layer for layer in self.network if isinstance(layer, nn.Linear)]
        checkpoint = {
            "version": VERSION,
            "input_mean": torch.tensor(self.mean).contiguous(),
            "input_whitening": torch.tensor(self.whitening).contiguous(),
            "layers": [_describe(layer) for layer in self.network],
            "weights": [_weights_and_bias(layer) for layer in linear],
            "calibration": json.loads(self.calibration.to_json()),
            "poses": [
                {"name": pose.name}
                | {name: torch.tensor(getattr(pose, name)) for name in ("action", "examples")}
                for pose in self.named
            ],
            "metrics": self.metrics,
        }
        content = io.BytesIO()  # torch would turn a full disk into an error of its own
        torch.save(checkpoint, content)
        self._check_reads_back(content.getvalue())
        with replacing(path, keep_old) as file:
            file.write(content.getvalue())

    def _check_reads_back(self, content: bytes) -> None:
        obs = bundled.people().obs[::50]
        try:
            read = self._from_checkpoint(torch.load(io.BytesIO(content), weights_only=True), "it")
            if not np.allclose(read(obs), self(obs), atol=1e-4):
                raise ValueError("it would give other commands")
        except Exception as error:
            raise UserError(
                f"This network cannot be saved ({error}). It must be one nn.Sequential of torch.nn "
                "layers, from 63 inputs to 7 outputs, with finite weights."
            ) from error

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Policy":
        with open_archive(Path(path), "policy checkpoint", REMEDY) as archive:
            if archive.testzip():  # torch does not look at the checksums
                raise ValueError("a checksum is wrong")
            try:
                return cls._from_checkpoint(torch.load(path, "cpu", weights_only=True), path)
            except pickle.UnpicklingError as error:
                raise ValueError(_first_cause(error)) from error

    @classmethod
    def _from_checkpoint(cls, stored: dict[str, Any], where: object) -> "Policy":
        mapping.check_version(where, stored["version"], VERSION)
        if _count_numbers(stored) > MOST_NUMBERS:
            raise ValueError(f"it holds over {MOST_NUMBERS:,} numbers")
        stored = migrations.checkpoint(stored)
        policy = cls(
            _network(stored["layers"], iter(stored["weights"])),
            _array(stored, "input_mean", 63),
            _array(stored, "input_whitening", 63, 63),
            Calibration.from_fields(dict(stored["calibration"]), where),
            [_named_pose(pose) for pose in stored["poses"]],
            _metrics(dict(stored["metrics"])),
        )
        try:
            trial = policy(np.zeros(63))
        except (RuntimeError, ValueError) as error:
            raise ValueError("its network has another shape") from error
        if not np.isfinite(trial).all():
            raise ValueError("its weights are not finite")
        return policy


def _count_numbers(stored: object) -> int:
    """A tensor can claim any size, whatever it takes in the file."""
    if isinstance(stored, dict | list | tuple):
        return sum(map(_count_numbers, stored.values() if isinstance(stored, dict) else stored))
    return stored.numel() if isinstance(stored, torch.Tensor) else 1


def _array(fields: dict[str, Any], name: str, *shape: int) -> np.ndarray:
    """-1 in `shape` is any length."""
    array = np.asarray(fields[name], np.float32)
    sizes = zip(shape, array.shape, strict=False)
    if array.ndim != len(shape) or any(want not in (-1, found) for want, found in sizes):
        raise ValueError(f"`{name}` has shape {array.shape}")
    if not np.isfinite(array).all():
        raise ValueError(f"`{name}` is not finite")
    return array


def _named_pose(pose: dict[str, Any]) -> NamedPose:
    action = _array(pose, "action", config.N_CHANNELS)
    return NamedPose(str(pose["name"]), action, _array(pose, "examples", -1, len(shapes.SCALE)))


def _metrics(metrics: dict[str, Any]) -> dict[str, Any]:
    kinds = {"problems": list, "pinches_closed": list, "takes": list, "safe": bool}
    for name, kind in kinds.items():
        if not isinstance(metrics.get(name, kind()), kind):
            raise ValueError(f"`{name}` in `metrics` is not a {kind.__name__}")
    return metrics


def _first_cause(error: Exception) -> str:
    """Torch's refusal runs to several lines, and advises turning its protection off."""
    before, marker, after = str(error).partition("Unsupported global: ")
    return f"it holds a {after.split()[1]}" if marker else before.partition("\n")[0][:100]


def _weights_and_bias(layer: nn.Linear) -> torch.Tensor:
    bias = torch.zeros(layer.out_features) if layer.bias is None else layer.bias
    return torch.vstack([layer.weight.T, bias]).detach()


def _describe(layer: nn.Module) -> dict[str, Any]:
    """Its class in torch.nn, and what that is built from. Linear layers are in "weights"."""
    if isinstance(layer, nn.Linear):
        return {"type": "Linear"}
    names = inspect.signature(type(layer)).parameters
    values = {name: getattr(layer, name, None) for name in names}
    arguments = {n: v for n, v in values.items() if isinstance(v, int | float | str | tuple)}
    return {"type": type(layer).__name__, "arguments": arguments, "state": dict(layer.state_dict())}


def _network(layers: list[dict[str, Any]], weights: Iterator[torch.Tensor]) -> nn.Sequential:
    """Layers are built on torch's meta device, which takes no memory and no random numbers."""
    network = nn.Sequential()
    for description in layers:
        kind = getattr(nn, description["type"])
        arguments, state = description.get("arguments", {}), description.get("state", {})
        if kind is nn.Linear:
            matrix = next(weights).float()
            arguments = {"in_features": len(matrix) - 1, "out_features": matrix.shape[1]}
            state = {"weight": matrix[:-1].T.contiguous(), "bias": matrix[-1]}
        if not issubclass(kind, nn.Module):
            raise ValueError(f"{description['type']} is no layer")
        with torch.device("meta"):
            layer: nn.Module = kind(**arguments)
        layer.load_state_dict(state, assign=True)
        network.append(layer.requires_grad_(False).eval())
    # Only a number among a layer's arguments can ask for memory that the file does not hold.
    arguments = [value for layer in layers for value in layer.get("arguments", {}).values()]
    if not all(isinstance(value, bool) for value in arguments):
        values = torch.zeros(1, 63, device="meta")
        for layer in copy.deepcopy(network).to("meta"):
            if (values := layer(values)).numel() > MOST_NUMBERS:
                raise ValueError(f"its {type(layer).__name__} gives over {MOST_NUMBERS:,} numbers")
    return network.eval()
