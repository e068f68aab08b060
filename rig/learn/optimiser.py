"""SOAP (Vyas et al., 2024, arXiv:2409.11321): Adam in the eigenbasis of each layer's gradients.

On a network this small the rotations are cheap, and it reaches errors that Adam does not.
"""

import torch

BETAS = (0.95, 0.99)
REFRESH_STEPS = 40  # between eigendecompositions, which cost as much as several steps


class Soap:
    """Optimises one matrix: a layer's weights, with its bias as the last row."""

    def __init__(self, matrix: torch.Tensor, rotate: bool) -> None:
        """Without `rotate` it is plain Adam."""
        self._matrix, self._rotate = matrix, rotate
        self._covariances = [torch.zeros(size, size) for size in matrix.shape]
        self._bases = [torch.eye(size) for size in matrix.shape]
        self._mean, self._square = torch.zeros(matrix.shape), torch.zeros(matrix.shape)
        self._steps = 0

    @torch.no_grad()
    def step(self, gradient: torch.Tensor, rate: float) -> None:
        self._covariances[0].addmm_(gradient, gradient.T, beta=BETAS[1])
        self._covariances[1].addmm_(gradient.T, gradient, beta=BETAS[1])
        if self._rotate and self._steps % REFRESH_STEPS == 0:
            self._refresh()
        self._steps += 1
        left, right = self._bases
        turned = left.T @ gradient @ right
        self._mean.lerp_(turned, 1 - BETAS[0])
        self._square.lerp_(turned.square_(), 1 - BETAS[1])
        debias = (1 - BETAS[1] ** self._steps) ** 0.5 / (1 - BETAS[0] ** self._steps)
        update = self._mean / self._square.sqrt().add_(1e-12)
        self._matrix.addmm_(left @ update, right.T, alpha=-rate * debias)

    def _refresh(self) -> None:
        bases = [torch.linalg.eigh(c.double()).eigenvectors.float() for c in self._covariances]
        left, right = (new.T @ old for new, old in zip(bases, self._bases, strict=True))
        self._mean = left @ self._mean @ right.T
        self._square = left.square() @ self._square @ right.square().T
        self._bases = bases
