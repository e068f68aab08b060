"""Pictures of hands whose pose is known: points through a depth buffer, lit afterwards."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

import landmarks
from tools.hand_network import anatomy, crops, meshes
from tools.hand_network.anatomy import X, Y, Z, turn
from tools.hand_network.crops import chance, uniform

SIZE_PX, SHADOW_PX = 160, 96
CAMERA_PALMS = (3.5, 14)
DEPTH_STEPS = 2000  # in a palm
FAR = 4.0  # palms behind the hand's middle
DARKEST_SKIN, LIGHTEST_SKIN = (0.27, 0.16, 0.11), (0.95, 0.77, 0.68)
GLOVED_SHARE = 0.13
TIP_INSET = 0.05  # palms: MediaPipe's fingertip is on the pad


class Renders(NamedTuple):
    pictures: Tensor  # (N, 3, size, size) RGB from 0 to 1
    mask: Tensor  # (N, 1, size, size)
    points: Tensor  # (N, 21) complex, with the picture's edges at -1 and 1
    directions: Tensor  # (N, 20, 3) of the bones, in the hand's own frame
    axes: Tensor  # (N, 3, 3) of that frame, in the picture's


def random_views(count: int) -> Tensor:
    """From the hand's frame to x right, y down and z away. Some face the palm or the back."""
    around = uniform(-torch.pi, torch.pi, count)
    squarely = torch.pi * chance(0.35, count) + 0.3 * torch.randn(count)
    tilt = uniform(-1, 1, count).asin() * torch.where(chance(0.35, count), 0.45, 1)
    is_square = chance(0.25, count)
    around, tilt = torch.where(is_square, squarely, around), tilt * (1 - 0.6 * is_square)
    return turn(X, tilt) @ turn(Y, around) @ turn(X, torch.tensor(torch.pi))


class Renderer:
    def __init__(self, mesh: meshes.Mesh, measured: Tensor, poses: int) -> None:
        rest, normals, weights, self._skins, skeleton, self._frames, self._thumb_shift = (
            torch.tensor(values).float() for values in vars(mesh).values()
        )
        self._joints = skeleton[landmarks.CHAINS[:, 1:]]
        self._lengths = self._joints.diff(dim=1).norm(dim=-1)
        self._poses = anatomy.random_poses(poses, measured, self._joints[:, 0], self._lengths)
        # Skinning is then one product with each bone's (4, 3) move.
        self._rest, self._palmar = rest, normals[:, Z].clip(0) * (rest[:, Y] > 0)
        self._points = (
            weights[..., None] * functional.pad(rest, (0, 1), value=1)[:, None]
        ).flatten(1)
        self._normals = (weights[..., None] * functional.pad(normals, (0, 1))[:, None]).flatten(1)

    def __call__(self, count: int) -> Renders:
        poses = self._poses[torch.randint(len(self._poses), (count,))]
        return self.draw(poses, random_views(count), uniform(*CAMERA_PALMS, count, 1))

    def draw(
        self,
        poses: Tensor,
        view: Tensor,
        distance: Tensor,
        looking_at: slice = slice(None),
        crop: Callable[[Tensor], tuple[Tensor, Tensor]] = crops.around,
    ) -> Renders:
        """The camera is (N, 1) palms from the mean of the landmarks that it is `looking_at`."""
        count, (moves, skeleton) = len(poses), self._posed(poses)
        middle = skeleton[:, looking_at].mean(1, keepdim=True)
        moves[:, :, 3] -= middle
        moves = moves.flatten(1, 2) @ view.mT
        normals = self._normals @ moves
        sleeve = self._rest[:, Y] < uniform(-2.2, 0.1, count, 1)
        plump = 0.009 * torch.randn(count, 1) - 0.002 + sleeve * uniform(0, 0.1, count, 1)
        points = torch.addcmul(self._points @ moves, plump[..., None], normals)

        marks = _projected((skeleton - middle) @ view.mT, distance)
        centre, half = crop(marks)
        flat = torch.view_as_real((_projected(points, distance) - centre) / half)
        seen, mask = _nearest(flat, points[..., Z] + 2 * FAR * (normals[..., Z] > 0.4), SIZE_PX)

        def at(values: Tensor) -> Tensor:
            return values.gather(1, seen[..., None].expand(-1, -1, 3))

        colour = self._colours(seen, sleeve.gather(1, seen))
        lit = _lit(colour, at(points), functional.normalize(at(normals), dim=-1), points, mask)
        pictures, mask = (v.mT.unflatten(2, (SIZE_PX, SIZE_PX)) for v in (lit, mask[..., None]))
        own = _canonical_axes(skeleton)
        bones = skeleton[:, 1:] - skeleton[:, landmarks.PARENTS]
        axes = turn(Z, -half[:, 0].angle()) @ view @ own
        directions = functional.normalize(bones @ own, dim=-1)
        return Renders(pictures, mask.float(), (marks - centre) / half, directions, axes)

    def _posed(self, poses: Tensor) -> tuple[Tensor, Tensor]:
        """(N, bones, 4, 3) moves, and (N, 21, 3) landmarks, with proportions of their own."""
        count, frames = len(poses), anatomy.frames_of(poses)
        girth = (torch.randn(count, 1, 3) * torch.tensor([0.06, 0, 0.09])).exp()
        palm = torch.diag_embed(girth).repeat(1, 3, 1, 1)
        # The outer palm cups as the little finger comes forward.
        cup = turn(Y, uniform(-0.05, 0.3, count) * (0.3 + frames[:, 4, 0, Z, Y].clip(0)))
        palm[:, 1] = cup @ palm[:, 1]
        wrist = turn(X, 0.5 * torch.randn(count)) @ turn(Z, 0.22 * torch.randn(count))
        palm[:, 2] = wrist @ palm[:, 2] * uniform(0.92, 1.12, count, 1, 1)
        bases = (palm[:, [0, 0, 0, 1, 1]] @ self._joints[:, 0, :, None])[..., 0]
        stretch = (0.05 * torch.randn(count, 1, 1) + 0.03 * torch.randn(count, 5, 3)).exp()
        joints = anatomy.joints_of(frames, bases, self._lengths * stretch)
        scales = torch.stack([torch.ones_like(stretch), stretch, torch.ones_like(stretch)], -1)
        turns = frames * scales[..., None, :] @ self._frames.mT
        shifts = joints[:, :, :3] - (turns @ self._joints[:, :3, :, None])[..., 0]
        digits = torch.cat([turns.mT, shifts[..., None, :]], dim=-2).flatten(1, 2)
        moves = torch.cat([digits, functional.pad(palm.mT, (0, 0, 0, 1))], dim=1)
        joints[:, 0, 0] += self._thumb_shift
        joints[:, :, 3] -= TIP_INSET * frames[:, :, 2, :, Y]
        return moves, functional.pad(joints.flatten(1, 2), (0, 0, 1, 0))

    def _colours(self, seen: Tensor, in_sleeve: Tensor) -> Tensor:
        count, is_gloved = len(seen), chance(GLOVED_SHARE, len(seen), 1, 1)
        skins = len(self._skins)
        bare = torch.randint(min(skins, 2), (count, 1))
        pattern = self._skins[
            torch.where(is_gloved[:, 0], torch.randint(skins, (count, 1)), bare), seen
        ]
        pattern = pattern.clip(0.2, 1.8) ** (uniform(0.3, 1.7, count, 1, 1) * (1 - 0.7 * is_gloved))
        lightness = uniform(0, 1, count, 1, 1) ** 0.75
        palm = uniform(0, 0.6, count, 1, 1) * (1 - lightness) * self._palmar[seen][..., None]
        skin = torch.tensor(DARKEST_SKIN).lerp(torch.tensor(LIGHTEST_SKIN), lightness + palm)
        skin = skin * (0.04 * torch.randn(count, 1, 3)).exp()
        dyes = torch.rand(2, count, 1, 3).lerp(
            torch.rand(2, count, 1, 1), torch.rand(2, count, 1, 1) ** 2
        )
        waves = self._rest[seen] @ (torch.randn(count, 3, 6) * uniform(3, 30, count, 1, 6))
        blotches = (waves + uniform(0, 7, count, 1, 6)).sin().mean(-1, keepdim=True)
        hand = torch.where(is_gloved, dyes[0], skin) * pattern
        hand = hand * (1 + uniform(0, 0.15, count, 1, 1) * blotches)
        return torch.where(in_sleeve[..., None], dyes[1] * (1 + 0.5 * blotches), hand)


def _projected(points: Tensor, distance: Tensor) -> Tensor:
    return torch.view_as_complex(points[..., :2] / (distance + points[..., Z])[..., None])


def _canonical_axes(skeleton: Tensor) -> Tensor:
    y = functional.normalize(skeleton[:, landmarks.MIDDLE_MCP], dim=-1)
    normal = skeleton[:, landmarks.INDEX_MCP].cross(skeleton[:, landmarks.LITTLE_MCP], dim=-1)
    x = functional.normalize(y.cross(normal, dim=-1), dim=-1)
    return torch.stack([x, y, x.cross(y, dim=-1)], dim=-1)


def _cells(flat: Tensor, size: int) -> Tensor:
    """In a buffer with a border, where whatever falls outside ends up."""
    column, row = ((flat + 1) * size / 2 + 1.5).clip(0, size + 2).long().unbind(-1)
    return row * (size + 3) + column


def _nearest(flat: Tensor, depth: Tensor, size: int) -> tuple[Tensor, Tensor]:
    """(N, size * size) twice: each pixel's point, which covers 2 by 2, and whether there is one."""
    count, points = depth.shape
    keys = ((depth + FAR) * DEPTH_STEPS).long() * points + torch.arange(points)
    nothing = round(2 * FAR * DEPTH_STEPS) * points
    buffer = torch.full((count, (size + 3) ** 2), nothing)
    buffer.scatter_reduce_(1, _cells(flat, size), keys, "amin")
    square = buffer.unflatten(1, (size + 3, size + 3))[:, 1:-1, 1:-1]
    square = square[:, 1:].minimum(square[:, :-1])
    keys = square[..., 1:].minimum(square[..., :-1]).flatten(1)
    return keys % points, keys < nothing


def _lit(colour: Tensor, seen: Tensor, normals: Tensor, points: Tensor, mask: Tensor) -> Tensor:
    """A main light that casts shadows, a fill light, and darker creases. All are (N, pixels, 3)."""
    count = len(seen)
    towards = torch.tensor([0, 0, -1.0])
    main, fill = functional.normalize(towards + 0.85 * torch.randn(2, count, 1, 3), dim=-1)
    across = functional.normalize(main.cross(torch.randn(count, 1, 3), dim=-1), dim=-1)
    from_light = torch.cat([across / 1.5, main.cross(across, dim=-1) / 1.5, -main], dim=1).mT
    casting, caught = points[:, ::2] @ from_light, (seen + 0.04 * normals) @ from_light
    nearest = torch.full((count, (SHADOW_PX + 3) ** 2), FAR)
    nearest.scatter_reduce_(1, _cells(casting[..., :2], SHADOW_PX), casting[..., Z], "amin")
    is_lit = caught[..., Z] < nearest.gather(1, _cells(caught[..., :2], SHADOW_PX)) + 0.04
    is_lit |= (caught[..., :2].abs() > 1).any(-1)

    def blurred(values: Tensor, width: int) -> Tensor:
        picture = values.reshape(count, 1, SIZE_PX, SIZE_PX)
        for shape in (width, 1), (1, width):
            padding = shape[0] // 2, shape[1] // 2
            picture = functional.avg_pool2d(picture, shape, 1, padding, count_include_pad=False)
        return picture.reshape(count, -1, 1)

    depth = seen[..., Z] * mask
    behind = depth[..., None] - blurred(depth, 13) / blurred(mask.float(), 13).clip(1e-3)
    crease = 1 - (behind * uniform(1, 7, count, 1, 1)).clip(0, 0.6)
    shadow = blurred(is_lit.float(), 5).lerp(
        blurred(is_lit.float(), 15), uniform(0, 1, count, 1, 1)
    )
    wrap, ambient = uniform(0, 0.5, count, 1, 1), uniform(0.15, 0.85, count, 1, 1)
    direct = ((normals @ main.mT + wrap) / (1 + wrap)).clip(0) * shadow
    soft = (0.6 + 0.4 * normals @ fill.mT) * crease
    soft = soft * (1 - uniform(0, 0.5, count, 1, 1) * (1 + normals[..., Z:]))
    light = (1.15 * ambient * soft + (1.1 - ambient) * direct).clip(1e-3)
    # Light that has passed through skin is red.
    light = light ** (0.8 + uniform(0, 0.25, count, 1, 1) * torch.tensor([-0.8, 0.3, 0.5]))
    halfway = functional.normalize(main + towards, dim=-1)
    gloss = (normals @ halfway.mT).clip(0) ** uniform(6, 40, count, 1, 1) * shadow
    return (colour * light + uniform(0, 0.5, count, 1, 1) ** 2 * gloss).clip(0, 1)
