"""Train the hand network, on a GPU if there is one.

    python -m tools.hand_network.train MESH_FOLDER FOOTAGE_FOLDER OUT.tflite [STEPS [BATCH_SIZE]]

Renders teach how any shape looks from any side. Real hands keep it at home on real pictures, and
give its landmarks the meaning that MediaPipe's have.
"""

import math
import random
import sys
from collections import deque
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from tqdm import trange

import landmarks
from rig.vision.model import load_networks
from rig.vision.networks import INPUT_PX, PALM_M
from tools.hand_network import anatomy, camera, crops, meshes, render
from tools.hand_network.crops import chance
from tools.hand_network.export import to_litert
from tools.hand_network.footage import Footage
from tools.hand_network.network import Estimate, Network

STEPS, BATCH_SIZE = 10_000, 48  # about five hours on two cores. A GPU can take far more of both
REAL_SHARE, EMPTY_SHARE = 0.16, 0.09  # of a batch
LEFT_SHARE = 0.2  # the tracker mirrors a left hand, so the network need only tell that it is one
CLEAN_SHARE = 0.2  # of the pictures, which the camera leaves alone
RATE, FIRST_LAYERS_SHARE, HEAD_RATE = 0.007, 0.25, 1e-3  # RATE is times the spread of the weights
WARM_UP, RENDERS_ALONE = 0.03, 0.2  # shares of the steps: see `Lessons.take_up_real_poses`
USES, KEPT = 4, 200  # of each render, on average; and the steps for which it is kept
MOST_POSES = 100_000  # for each mesh
RIDGE = (0.002, *[0.01] * 4)  # for each digit


class Batch(NamedTuple):
    pictures: Tensor
    points: Tensor  # (N, 21) complex
    bones: Tensor  # (N, 20, 3) in their usual lengths
    axes: Tensor  # (N, 3, 3)
    has_hand: Tensor  # (N,)
    has_pose: Tensor
    is_left: Tensor


class Lessons:
    def __init__(self, mesh_folder: Path, footage: Footage, poses: int) -> None:
        obs = landmarks.extract_features(np.load(mesh_folder / "named_poses.npz")["world"])
        directions = landmarks.unit(landmarks.bones(landmarks.points(obs)))[:, :, 1:]
        measured = anatomy.fitted(torch.tensor(directions))
        self._renderers = [
            render.Renderer(mesh(mesh_folder), measured, poses)
            for mesh in (meshes.libhand, meshes.xr_tools)
        ]
        self._real = footage
        self._kept: deque[list[Tensor]] = deque(maxlen=KEPT)
        self.lengths = footage.bones[footage.faces_camera].norm(dim=-1).mean(0)[:, None]
        self._real_bones = footage.bones / self.lengths
        self._to_mediapipes: Tensor | None = None

    def batch(self, size: int) -> Batch:
        real, empty = math.ceil(REAL_SHARE * size), math.ceil(EMPTY_SHARE * size)
        hands, mask, points, directions, axes = self._renders(size - real - empty)
        rows = torch.multinomial(self._real.odds, real, replacement=True)
        photos, real_points, real_axes = self._cropped(rows)
        nothing = camera.staged(hands[:empty], mask[:empty], self._real.scenes, has_hand=False)
        pictures = torch.cat([camera.staged(hands, mask, self._real.scenes), photos, nothing])
        pictures = torch.where(
            chance(CLEAN_SHARE, size, 1, 1, 1),
            camera.brightened(pictures),
            camera.filmed(camera.hindered(pictures)),
        )

        def column(rendered: Tensor, photographed: Tensor) -> Tensor:
            return torch.cat([rendered, photographed, torch.zeros_like(rendered[:empty])])

        has_hand, real_has_hand = crops.holds(points), crops.holds(real_points)
        is_left, points = chance(LEFT_SHARE, size), column(points, real_points)
        return Batch(
            torch.where(is_left[:, None, None, None], pictures.flip(-1), pictures),
            torch.where(is_left[:, None], -points.conj(), points),
            column(self._in_mediapipes_terms(directions), self._real_bones[rows]),
            column(axes, real_axes),
            column(has_hand, real_has_hand),
            column(has_hand, real_has_hand & (self._to_mediapipes is not None)),
            is_left,
        )

    def _renders(self, count: int) -> list[Tensor]:
        """Rendering is slow, so each is used several times, before other backgrounds."""
        each = max(count // USES // 2, 1) if self._kept else count
        parts = [renderer(each) for renderer in self._renderers]
        hands, mask, *labels = map(torch.cat, zip(*parts, strict=True))
        both = torch.cat([hands * mask, mask], 1)
        small = functional.interpolate(both, INPUT_PX, mode="bilinear", antialias=True)
        fresh = [small[:, :3] / small[:, 3:].clip(1e-3), small[:, 3:], *labels]
        self._kept.append(fresh)
        older = random.choices(self._kept, k=USES + 1)
        return [torch.cat(values)[:count] for values in zip(fresh, *older, strict=True)]

    @torch.no_grad()
    def take_up_real_poses(self, network: Network) -> None:
        """So far only renders have taught poses. What the network now makes of real palms shows
        how their labels differ from true geometry, and it is a second opinion on each label."""
        ours = torch.zeros_like(self._real_bones)
        for rows in torch.arange(len(ours)).split(64):
            readings = [network(camera.brightened(self._cropped(rows)[0])).bones for _ in range(5)]
            ours[rows] = torch.stack(readings).median(0).values[:, 3:].unflatten(1, (20, 3))
        facing = self._real.faces_camera
        x, y = (
            bones[facing].reshape(-1, 5, 12).transpose(0, 1) for bones in (ours, self._real_bones)
        )
        centred, identity = x - x.mean(1, keepdim=True), torch.eye(12)
        ridge = (
            x.shape[1] * torch.tensor(RIDGE)[:, None, None] * identity / self.lengths.mean() ** 2
        )
        linear = identity + torch.linalg.solve(centred.mT @ centred + ridge, centred.mT @ (y - x))
        self._to_mediapipes = torch.cat([linear, (y - x @ linear).mean(1, keepdim=True)], dim=1)
        agreed = self._in_mediapipes_terms(ours).lerp(
            self._real_bones, self._real.trust[:, None, None]
        )
        self._real_bones = self._real.averaged_over_cameras(agreed)

    def _in_mediapipes_terms(self, directions: Tensor) -> Tensor:
        """The fingers keep their true directions, of which MediaPipe's are a flattened version."""
        if self._to_mediapipes is None:
            return directions
        true = directions.unflatten(1, (5, 4))
        inputs = functional.pad(true.flatten(2), (0, 1), value=1)
        mapped = torch.einsum("ndi,dio->ndo", inputs, self._to_mediapipes).unflatten(2, (4, 3))
        mapped[:, 1:, 1:] = true[:, 1:, 1:] * mapped[:, 1:, 1:].norm(dim=-1, keepdim=True)
        return mapped.flatten(1, 2)

    def _cropped(self, rows: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        points = self._real.points[rows]
        centre, half = crops.around(points)
        pictures = crops.cut(self._real.pictures[rows] / 255, centre, half, INPUT_PX, "border")
        axes = anatomy.turn(anatomy.Z, -half[:, 0].angle()) @ self._real.axes[rows]
        return pictures, (points - centre) / half, axes


def losses(estimate: Estimate, batch: Batch) -> dict[str, Tensor]:
    def distance(error: Tensor) -> Tensor:
        return (error.square().sum(-1) + 0.02**2).sqrt()

    def mean(values: Tensor, counts: Tensor) -> Tensor:
        return (values.reshape(len(counts), -1).mean(1) * counts).sum() / counts.sum().clip(1)

    logistic = functional.binary_cross_entropy_with_logits
    points = distance(estimate.points.unflatten(1, (21, 2)) - torch.view_as_real(batch.points))
    bones = distance(estimate.bones[:, 3:].unflatten(1, (20, 3)) - batch.bones).unflatten(1, (5, 4))
    axes = distance(estimate.axes.unflatten(1, (3, 3)) - batch.axes)
    # The likelihood of each digit's error, if that is exponential with this logarithm of a mean.
    doubt = estimate.doubt + bones[..., 1:].mean(-1).detach() / estimate.doubt.exp()
    sides = logistic(estimate.rightness[:, 0], (~batch.is_left).float(), reduction="none")
    evenly = torch.where(batch.is_left, 0.5 / LEFT_SHARE, 0.5 / (1 - LEFT_SHARE))
    return {
        "points": mean(points, batch.has_hand) * 1.5,
        "thumb": mean(bones[:, 0], batch.has_pose) * 0.7,
        "fingers": mean(bones[:, 1:], batch.has_pose),
        "axes": mean(axes, batch.has_hand & ~batch.is_left) * 0.15,
        "doubt": mean(doubt, batch.has_pose) * 0.03,
        "side": mean(sides * evenly, batch.has_hand) * 0.2,
        "presence": logistic(estimate.presence[:, 0], batch.has_hand.float()) * 0.4,
    }


def optimiser_of(network: Network) -> torch.optim.Optimizer:
    groups: list[dict[str, Any]] = []
    for depth, layer in enumerate([*network.layers, network.placed]):
        assert layer.norm
        rate = RATE * min(FIRST_LAYERS_SHARE + 1.5 * depth / len(network.layers), 1)
        groups.append({"params": [layer.weight], "lr": rate * layer.weight.std().item()})
        groups.append(
            {"params": layer.norm.parameters(), "lr": rate * layer.norm.weight.mean().item() / 2}
        )
    head = (network.hidden, network.direct, network.output)
    groups += [{"params": layer.parameters(), "lr": HEAD_RATE} for layer in head]
    return torch.optim.Adam(groups, betas=(0.9, 0.98), fused=True)


@torch.no_grad()
def finish(network: Network, lengths: Tensor, footage: Footage) -> None:
    """Fold in the normalisation, and the sum of bones into landmarks about MediaPipe's origin."""
    for convolution in *network.layers, network.placed:
        convolution.fold()
    axes = landmarks.canonical(footage.world)[1]
    wrist = torch.tensor((footage.world[:, :1] @ axes).mean(axis=(0, 1)) / PALM_M)
    for layer in network.direct, network.output:
        for values in layer.weight, layer.bias[:, None]:
            rows = values[42:105].unflatten(0, (21, 3))
            rows[1:] = (rows[1:] * lengths[..., None]).unflatten(0, (5, 4)).cumsum(1).flatten(0, 1)
            rows[0] = 0
    network.direct.bias[42:105] += wrist.repeat(21)


def train(mesh_folder: Path, footage_folder: Path, steps: int, batch_size: int) -> Network:
    torch.set_default_device("cuda" if torch.cuda.is_available() else "cpu")
    torch.set_float32_matmul_precision("high")
    torch.backends.cudnn.benchmark = True
    torch.manual_seed(0)
    random.seed(0)
    footage = Footage(footage_folder)
    lessons = Lessons(mesh_folder, footage, min(steps * batch_size // 8, MOST_POSES))
    network = Network(load_networks().hand)
    network.narrow(lessons.batch(batch_size).pictures)
    optimiser = optimiser_of(network)
    rates = [group["lr"] for group in optimiser.param_groups]
    for step in (progress := trange(steps, mininterval=20)):
        if step == round(RENDERS_ALONE * steps):
            lessons.take_up_real_poses(network.eval())
            network.train()
        share = min((step + 1) / steps / WARM_UP, 1 - step / steps)
        for group, rate in zip(optimiser.param_groups, rates, strict=True):
            group["lr"] = rate * share
        batch = lessons.batch(batch_size)
        parts = losses(network(batch.pictures), batch)
        optimiser.zero_grad()
        torch.stack([*parts.values()]).sum().backward()
        optimiser.step()
        if step % 50 == 0:
            progress.set_postfix({name: loss.item() for name, loss in parts.items()}, refresh=False)
    finish(network, lessons.lengths, footage)
    return network


if __name__ == "__main__":
    mesh_folder, footage_folder, out = map(Path, sys.argv[1:4])
    sizes = [*map(int, sys.argv[4:]), *(STEPS, BATCH_SIZE)[len(sys.argv[4:]) :]]
    out.write_bytes(to_litert(train(mesh_folder, footage_folder, *sizes)))
