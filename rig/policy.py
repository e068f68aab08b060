"""The trained policy and its checkpoint. Playback reads the .pt without torch, which saves 2 s."""

import io
import json
import pickle
import zipfile
from collections import OrderedDict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from rig.files import open_archive, replacing
from rig.helpers import Calibration, mapping

VERSION = 1
SIZES = (63, 128, 128, 7)
REMEDY = "Make one with train_teleop_bc.py, or name another with --policy."


@dataclass(frozen=True)
class Policy:
    """Whitening, two SiLU layers and a sigmoid output."""

    mean: np.ndarray  # (63,)
    whitening: np.ndarray  # (63, 63)
    layers: list[np.ndarray]  # (inputs + 1, outputs) each: weights, then a row of biases
    calibration: Calibration
    metrics: dict[str, Any] = field(default_factory=dict)

    def __call__(self, obs: ArrayLike) -> np.ndarray:
        """(..., 63) -> (..., 7) channels. No hand (NaN) stays NaN."""
        values = (np.asarray(obs, np.float32) - self.mean) @ self.whitening
        for layer in self.layers:
            summed = values @ layer[:-1] + layer[-1]
            sigmoid = 0.5 + 0.5 * np.tanh(0.5 * summed)  # this form cannot overflow
            values = summed * sigmoid
        return sigmoid

    def save(self, path: Path) -> None:
        import torch

        checkpoint = {
            "version": VERSION,
            "input_mean": torch.tensor(self.mean).contiguous(),
            "input_whitening": torch.tensor(self.whitening).contiguous(),
            "weights": [torch.tensor(layer).contiguous() for layer in self.layers],
            "calibration": json.loads(self.calibration.to_json()),
            "metrics": self.metrics,
        }
        content = io.BytesIO()  # torch would turn a full disk into an error of its own
        torch.save(checkpoint, content)
        with replacing(path) as file:
            file.write(content.getvalue())

    @classmethod
    def load(cls, path: str | Path) -> "Policy":
        with open_archive(Path(path), "policy checkpoint", REMEDY) as archive:
            try:
                stored = _CheckpointReader(archive).load()
            except Exception as error:  # a pickle can fail in any way at all
                raise ValueError(error) from error
            mapping.check_version(path, stored["version"], VERSION)
            arrays = [stored["input_mean"], stored["input_whitening"], *stored["weights"]]
            layer_shapes = [(n + 1, m) for n, m in zip(SIZES, SIZES[1:], strict=False)]
            if [np.shape(array) for array in arrays] != [(63,), (63, 63), *layer_shapes]:
                raise ValueError("its network has another shape")
            if not all(np.isfinite(array).all() for array in arrays):
                raise ValueError("its weights are not finite")
            calibration = Calibration.from_fields(dict(stored["calibration"]), path)
            return cls(arrays[0], arrays[1], arrays[2:], calibration, stored["metrics"])


def _tensor(
    storage: np.ndarray, offset: int, shape: tuple[int, ...], strides: tuple[int, ...], *_: object
) -> np.ndarray:
    # The constructor checks that the view stays inside the storage.
    size = storage.itemsize
    return np.ndarray(shape, storage.dtype, storage, offset * size, [s * size for s in strides])


class _CheckpointReader(pickle.Unpickler):
    """Reads what torch.save wrote, allowing nothing but plain data and float32 tensors."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive
        self._folder = archive.namelist()[0].partition("/")[0]
        super().__init__(io.BytesIO(archive.read(f"{self._folder}/data.pkl")))

    def find_class(self, module: str, name: str) -> Any:
        allowed = {
            "torch._utils._rebuild_tensor_v2": _tensor,
            "torch.FloatStorage": "<f4",
            "collections.OrderedDict": OrderedDict,
        }
        if f"{module}.{name}" not in allowed:
            raise pickle.UnpicklingError(f"it holds a {module}.{name}")
        return allowed[f"{module}.{name}"]

    def persistent_load(self, storage: Any) -> np.ndarray:
        _, dtype, key, *_ = storage
        return np.frombuffer(self._archive.read(f"{self._folder}/data/{key}"), dtype)
