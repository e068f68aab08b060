"""Train rig/vision/correction.npz.

    python -m tools.train_correction PALMS.npz RENDERS.npz...

The files come from tools.measure_palms and tools.render_hands. Renders teach how a shape looks
from any side. Real palms teach MediaPipe's proportions, so that stored files keep their meaning.
"""

import sys
from pathlib import Path

import numpy as np
import torch
from torch import nn

import landmarks
import mapping
from rig.vision import correction

HIDDEN, STEPS, BATCH_SIZE = 256, 12_000, 128
REAL_PER_BATCH = 14
LEARNING_RATE, WEIGHT_DECAY = 4e-3, 0.3
INPUT_NOISE = 0.2  # standard deviations: renders are cleaner than real pictures
HUBER_DELTA = 0.15  # bone lengths
LEAST_SPREAD = 0.1  # of an input, so that a nearly constant one is not magnified
FIRST_HELD_OUT = 4500  # photo number: half of the people are left for testing
CURLED_DEG = 45.0
RIDGE_THUMB, RIDGE_FINGER, RIDGE_PIXELS = 0.002, 0.01, 30.0
CREDIT = (
    "Trained on renders of LibHand (Marin Šarić, CC-BY-3.0) in poses from handy.js (MIT), and on "
    "the Sign Language Digits Dataset (Apache-2.0) and a clip of dex-retargeting (MIT)."
)


def bones_of(obs: np.ndarray) -> np.ndarray:
    return landmarks.bones(landmarks.points(obs))


def ridge(x: np.ndarray, y: np.ndarray, strength: float) -> np.ndarray:
    """(inputs + 1, outputs): the affine map from x to y, drawn towards the identity."""
    centred, identity = x - x.mean(axis=0), np.eye(x.shape[1])
    change = np.linalg.solve(
        centred.T @ centred / len(x) + strength * identity, centred.T @ (y - x) / len(x)
    )
    weights = identity + change
    return np.vstack([weights, y.mean(axis=0) - x.mean(axis=0) @ weights])


class Model:
    """Inputs -> each bone, as a multiple of its usual length."""

    def __init__(self, inputs: np.ndarray, lengths: np.ndarray) -> None:
        self.mean = np.median(inputs, axis=0)
        self.scale = np.maximum(inputs.std(axis=0), LEAST_SPREAD)
        self.lengths = lengths  # (5, 4, 1) palms
        self.network = nn.Sequential(
            nn.Linear(len(self.mean), HIDDEN),
            nn.SiLU(),
            nn.Linear(HIDDEN, HIDDEN),
            nn.SiLU(),
            nn.Linear(HIDDEN, 60),
        )

    def _tensor(self, inputs: np.ndarray) -> torch.Tensor:
        limit = correction.INPUT_LIMIT
        return torch.tensor((inputs - self.mean) / self.scale).float().clip(-limit, limit)

    def bones(self, inputs: np.ndarray) -> np.ndarray:
        outputs = self.network(self._tensor(inputs)).detach().numpy()
        return outputs.reshape(-1, 5, 4, 3) * self.lengths

    def fit(self, sets: list[tuple[np.ndarray, np.ndarray, int]], steps: int) -> None:
        """Each set is inputs, their bones, and how many of them go into a batch."""
        tensors = [
            (self._tensor(x), torch.tensor(y / self.lengths).float().flatten(1), count)
            for x, y, count in sets
        ]
        optimiser = torch.optim.AdamW(
            self.network.parameters(), weight_decay=WEIGHT_DECAY, fused=True
        )
        schedule = torch.optim.lr_scheduler.OneCycleLR(
            optimiser, LEARNING_RATE, steps, pct_start=0.05
        )
        for _ in range(steps):
            batch = [(x, y, torch.randint(len(x), (count,))) for x, y, count in tensors]
            inputs = torch.cat([x[rows] for x, _, rows in batch])
            outputs = self.network(inputs + INPUT_NOISE * torch.randn_like(inputs))
            wanted = torch.cat([y[rows] for _, y, rows in batch])
            optimiser.zero_grad()
            nn.functional.smooth_l1_loss(outputs, wanted, beta=HUBER_DELTA).backward()
            optimiser.step()
            schedule.step()

    def layers(self, to_metres: np.ndarray) -> list[np.ndarray]:
        """With the sum of bones into landmarks, and then `to_metres`, folded into the last."""
        linear = [layer for layer in self.network if isinstance(layer, nn.Linear)]
        layers = [torch.vstack([one.weight.T, one.bias]).detach().numpy() for one in linear]
        points = np.zeros((HIDDEN + 1, 21, 3))
        points[:, 1:] = (
            (layers[-1].reshape(-1, 5, 4, 3) * self.lengths).cumsum(2).reshape(-1, 20, 3)
        )
        points = points @ to_metres[:-1]
        points[-1] += to_metres[-1]
        return [*layers[:-1], points.reshape(-1, 63)]


def in_mediapipes_proportions(true: np.ndarray, ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    """Map the renders' `true` bones as `ours` map to `theirs` on real palms, digit by digit.

    The fingers keep their true directions, of which MediaPipe's are a flattened version.
    """
    mapped = np.empty_like(true)
    for digit in range(5):
        x, y, z = (bones[:, digit].reshape(-1, 12) for bones in (ours, theirs, true))
        affine = ridge(x, y, RIDGE_FINGER if digit else RIDGE_THUMB)
        mapped[:, digit] = (z @ affine[:-1] + affine[-1]).reshape(-1, 4, 3)
    lengths = landmarks.length(mapped[:, 1:, 1:])[..., None]
    mapped[:, 1:, 1:] = landmarks.unit(true[:, 1:, 1:]) * lengths
    return mapped


def train(palms_path: str, render_paths: list[str], out: Path) -> None:
    torch.set_num_threads(1)
    torch.manual_seed(0)
    renders = [np.load(path) for path in render_paths]
    points = np.concatenate([file["estimates"] for file in renders])
    truths = np.concatenate([file["truths"] for file in renders]).repeat(points.shape[1], axis=0)
    rendered = correction.inputs(points.reshape(-1, 21, 3))[0]
    found = np.isfinite(rendered).all(axis=1)
    rendered, true_bones = rendered[found], bones_of(truths[found])

    palms = dict(np.load(palms_path))
    palms = {name: values[palms["photo"] < FIRST_HELD_OUT] for name, values in palms.items()}
    to_full = ridge(palms["quick"].reshape(-1, 63), palms["full"].reshape(-1, 63), RIDGE_PIXELS)
    facing = palms["digit"] != 0  # the digit 0 is signed side-on
    mirror = np.where(palms["is_left"][facing, None, None], landmarks.MIRROR, 1)
    real, axes = correction.inputs(palms["quick"][facing] * mirror)
    world = palms["world"][facing] * mirror
    obs = landmarks.extract_features(world)
    real_bones = bones_of(obs)
    lengths = landmarks.length(real_bones).mean(axis=0)[..., None]

    model = Model(rendered, lengths)
    model.fit([(rendered, landmarks.unit(true_bones) * lengths, BATCH_SIZE)], STEPS // 4)
    ours = model.bones(real)
    targets = in_mediapipes_proportions(landmarks.unit(true_bones) * lengths, ours, real_bones)
    # MediaPipe under-reads a tightly curled finger in a small photo, so there we keep our own.
    curled = (mapping.raw_signals(obs)[:, 3:] > CURLED_DEG) & (palms["digit"][facing, None] > 0)
    real_bones[:, 1:, 1:][curled] = ours[:, 1:, 1:][curled]
    model.fit([(rendered, targets, BATCH_SIZE), (real, real_bones, REAL_PER_BATCH)], STEPS)

    # The turn, scale and shift from the canonical frame to MediaPipe's world, in the image's axes.
    source, target = landmarks.points(obs).reshape(-1, 3), (world @ axes).reshape(-1, 3)
    left, _, right = np.linalg.svd((source - source.mean(axis=0)).T @ target)
    turn = left @ right * landmarks.canonical(world)[2].mean()
    layers = model.layers(np.vstack([turn, (target - source @ turn).mean(axis=0)]))
    arrays = {f"layer{n}": layer.astype(np.float16) for n, layer in enumerate(layers[:-1])}
    arrays |= {
        f"layer{len(arrays)}": layers[-1],
        "mean": model.mean,
        "scale": model.scale,
        "to_full": to_full,
    }
    single = {
        name: a if a.dtype == np.float16 else a.astype(np.float32) for name, a in arrays.items()
    }
    np.savez_compressed(out, allow_pickle=False, credit=CREDIT, **single)


if __name__ == "__main__":
    train(sys.argv[1], sys.argv[2:], correction.WEIGHTS)
