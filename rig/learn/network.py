"""The policy's network while it is being trained."""

import numpy as np
import torch
from torch.nn import functional

from rig.helpers import Calibration
from rig.learn.optimiser import Soap
from rig.policy import SIZES, Policy

BATCH = 512
MAX_THREADS = 4  # the matrices are too small to share among more
WHITENING_FLOOR = 0.03  # palms: directions with less spread than this are noise, and stay small
INITIAL_GAIN = 0.6


class Network:
    def __init__(self, typical_obs: np.ndarray, seed: int, few_examples: bool) -> None:
        """With `few_examples`, whitening and SOAP are left off: they would only fit the noise."""
        torch.set_num_threads(min(torch.get_num_threads(), MAX_THREADS))
        self._random = torch.Generator().manual_seed(seed)
        self._mean = typical_obs.mean(axis=0)
        floor = 1.0 if few_examples else WHITENING_FLOOR
        variances, axes = np.linalg.eigh(np.cov(typical_obs.T))
        self._whitening = (axes / np.sqrt(variances + floor**2)).astype(np.float32)
        self._layers = [
            (torch.randn(n + 1, m, generator=self._random) * INITIAL_GAIN / n**0.5).requires_grad_()
            for n, m in zip(SIZES, SIZES[1:], strict=False)
        ]
        self._optimisers = [Soap(layer, rotate=not few_examples) for layer in self._layers]
        self._inputs, self._labels = torch.empty(0, SIZES[0]), torch.empty(0, SIZES[-1])

    def add_examples(self, obs: np.ndarray, labels: np.ndarray) -> None:
        self._inputs = torch.cat([self._inputs, self._whitened(obs)])
        self._labels = torch.cat([self._labels, torch.from_numpy(labels.copy())])

    def train(self, rates: np.ndarray) -> float:
        """One step at each learning rate. Returns the mean squared error along the way."""
        total = 0.0
        for rate in rates.tolist():
            rows = torch.randint(len(self._inputs), (BATCH,), generator=self._random)
            outputs = self._forward(self._inputs.index_select(0, rows))
            loss = functional.mse_loss(outputs, self._labels.index_select(0, rows))
            gradients = torch.autograd.grad(loss, self._layers)
            for optimiser, gradient in zip(self._optimisers, gradients, strict=True):
                optimiser.step(gradient, rate)
            total += loss.item()
        return total / len(rates)

    @torch.no_grad()
    def squared_errors(self, obs: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """(N,), each the mean over the channels."""
        return np.square(self._forward(self._whitened(obs)).numpy() - labels).mean(axis=1)

    def policy(self, calibration: Calibration) -> Policy:
        layers = [layer.detach().numpy().copy() for layer in self._layers]
        return Policy(self._mean, self._whitening, layers, calibration)

    def _whitened(self, obs: np.ndarray) -> torch.Tensor:
        # In torch, so that NumPy's threads do not spin against torch's.
        return torch.from_numpy(obs - self._mean) @ torch.from_numpy(self._whitening)

    def _forward(self, values: torch.Tensor) -> torch.Tensor:
        for layer in self._layers:
            summed = torch.addmm(layer[-1], values, layer[:-1])
            values = torch.sigmoid(summed) if layer is self._layers[-1] else functional.silu(summed)
        return values
