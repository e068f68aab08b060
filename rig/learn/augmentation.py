"""Synthetic hand poses, made from the parts of real ones."""

from collections.abc import Sequence

import numpy as np

from rig.helpers import landmarks

CHUNK = 2000  # poses made at a time, so that they stay in the processor's cache
RECIPE = ("recombined", "from special", "recombined", "from special", "recombined", "from real")
BONE_LENGTH_SPREAD = 0.10  # standard deviation of a bone's log length
DIGIT_TURN_RAD = 0.15  # of a whole digit about its base
BONE_TURN_RAD = 0.14  # of each bone on its own
PALM_TURN_RAD = 0.04  # of the bones from the wrist to each digit's base
NOISE_PALMS = 0.025  # the most that is added to a stored frame, as a standard deviation


def _noise(rng: np.random.Generator, *shape: int) -> np.ndarray:
    return rng.standard_normal(shape, np.float32)


def _vary(bones: np.ndarray, strength: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Other people's proportions and the tracker's noise. `strength` is (N,), about 1."""
    count, strength = len(bones), strength.astype(np.float32)[:, None, None, None]
    turn = _noise(rng, count, 5, 4, 3)
    turn[:, :, 0] *= PALM_TURN_RAD
    turn[:, :, 1:] *= BONE_TURN_RAD
    turn[:, :, 1:] += DIGIT_TURN_RAD * _noise(rng, count, 5, 1, 3)
    stretch = BONE_LENGTH_SPREAD * _noise(rng, count, 5, 4, 1)
    stretch[:, 1:, 0] *= 0.3  # the knuckles stay in a row
    lengths = landmarks.length(bones)[..., None]
    directions = landmarks.unit(bones / lengths + strength * turn)
    return directions * lengths * np.exp(strength * stretch)


def _between(first: np.ndarray, second: np.ndarray, share: np.ndarray) -> np.ndarray:
    """Bones part of the way from one set to another, without shrinking on the way."""
    share = share.astype(np.float32)
    lengths = landmarks.length(first)[..., None]
    lengths += share * (landmarks.length(second)[..., None] - lengths)
    return landmarks.unit(first + share * (second - first)) * lengths


def recombined(obs: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Hands whose every digit lies between that digit in two other frames."""
    bones = landmarks.bones(landmarks.points(obs))
    digit = np.arange(5)
    first, second = (bones[rng.integers(len(obs), size=(count, 5)), digit] for _ in range(2))
    mixed = _between(first, second, rng.uniform(-0.15, 0.6, (count, 5, 1, 1)))
    mixed[:, :, 0] = bones[rng.integers(len(obs), size=count), :, 0]  # one palm, kept whole
    return landmarks.from_bones(_vary(mixed, rng.uniform(0.2, 1.5, count), rng))


def on_the_way(start: np.ndarray, end: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Each pose of `start`, moved a random part of the way to its partner in `end`."""
    first, second = (landmarks.bones(landmarks.points(obs)) for obs in (start, end))
    mixed = _between(first, second, rng.random((len(start), 1, 1, 1)) ** 2)
    return landmarks.from_bones(_vary(mixed, rng.uniform(0.0, 0.8, len(start)), rng))


def summed(
    obs: np.ndarray, actions: np.ndarray, count: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Mixup, with no teacher: a frame, plus part of the way between two others, and the same of
    their actions. So a fist, less the curl of the index finger, points."""
    first, start, end = rng.integers(len(obs), size=(3, count))
    share = rng.uniform(-1, 1, (count, 1)).clip(0).astype(np.float32)  # half stay as they are
    obs, actions = (x[first] + share * (x[end] - x[start]) for x in (obs, actions))
    obs += NOISE_PALMS * rng.random((count, 1), np.float32) * _noise(rng, *obs.shape)
    return obs, actions.clip(0, 1)


def augment(
    real: np.ndarray, special: Sequence[np.ndarray], count: int, rng: np.random.Generator
) -> np.ndarray:
    """About `count` synthetic poses from the `real` ones.

    A third are on the way into one of the `special` sets of poses, where the labels change fastest.
    """
    batches = []
    for number in range(max(count // CHUNK, len(RECIPE))):
        kind = RECIPE[number % len(RECIPE)]
        if kind == "recombined":
            batches.append(recombined(real, CHUNK, rng))
            continue
        starts = special if special and kind == "from special" else [real]
        start = np.vstack([rng.choice(obs, -(-CHUNK // len(starts))) for obs in starts])
        batches.append(on_the_way(start, rng.choice(real, len(start)), rng))
    obs = np.vstack(batches)
    return obs[landmarks.possible(obs)]
