"""Poses that nobody showed, made from the parts of poses that somebody did."""

import numpy as np

from rig.helpers import landmarks

BONE_LENGTH_SPREAD = 0.10  # standard deviation of a bone's log length
DIGIT_TURN_RAD = 0.15  # of a whole digit about its base
BONE_TURN_RAD = 0.14  # of each bone on its own
PALM_TURN_RAD = 0.04  # of the bones from the wrist to each digit's base


def _poses(bones: np.ndarray) -> np.ndarray:
    hand = np.zeros((len(bones), 21, 3), np.float32)
    hand[:, 1:] = bones.cumsum(axis=2).reshape(-1, 20, 3)
    return landmarks.extract_features(hand)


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
    return _poses(_vary(mixed, rng.uniform(0.2, 1.5, count), rng))


def on_the_way(start: np.ndarray, end: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Each pose of `start`, moved a random part of the way to its partner in `end`."""
    first, second = (landmarks.bones(landmarks.points(obs)) for obs in (start, end))
    mixed = _between(first, second, rng.random((len(start), 1, 1, 1)) ** 2)
    return _poses(_vary(mixed, rng.uniform(0.0, 0.8, len(start)), rng))


def near(obs: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A close neighbour of each pose."""
    bones = landmarks.bones(landmarks.points(obs))
    return _poses(_vary(bones, rng.uniform(0.1, 0.5, len(obs)), rng))
