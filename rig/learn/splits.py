"""Split rows into training, validation and test, keeping neighbouring frames together."""

from typing import NamedTuple

import numpy as np

PARTS = 7  # one part in this many is for the test, and another for validation
LONGEST_BLOCK = 150  # rows: 5 s
MARGIN = 20  # rows dropped on each side of a block: 0.7 s, or one person's photos
FEWEST_HELD_OUT = 10  # rows
COVERING_SPAN = 0.4  # of a channel
EPISODES_TO_SPARE_TWO = 5  # with fewer, training could not do without a second one


class Split(NamedTuple):
    train: np.ndarray  # row numbers
    validation: np.ndarray  # chooses the best epoch
    test: np.ndarray  # is reported


def covers(actions: np.ndarray) -> np.ndarray:
    """(N, 7) -> (7,) bool: the channels that move enough for an error on them to mean anything."""
    return actions.max(axis=0, initial=0) - actions.min(axis=0, initial=1) >= COVERING_SPAN


def covering(episode: np.ndarray, actions: np.ndarray, rng: np.random.Generator) -> Split:
    """Of several splits, the one that both trains and tests the most channels."""
    shifts = np.arange(0, PARTS, 0.5)
    splits = (split(kept, rng, shift) for kept in (episode, 0 * episode) for shift in shifts)
    return max(splits, key=lambda s: (covers(actions[s.train]) & covers(actions[s.test])).sum())


def split(episode: np.ndarray, rng: np.random.Generator, shift: float = 0) -> Split:
    """Whole episodes are held out if there are enough; else blocks, moved on by `shift` blocks."""
    rows = np.arange(len(episode))
    block = int(np.clip(len(rows) // PARTS, 1, LONGEST_BLOCK))
    count = len(np.unique(episode))
    held_out = []
    for fewest_episodes, part in (2, 5), (EPISODES_TO_SPARE_TWO, 2):
        held = _episodes(episode[rows], rng) if count >= fewest_episodes else np.zeros(0, bool)
        dropped = held
        if held.sum() < FEWEST_HELD_OUT:
            period = min(PARTS * block, max(len(rows), PARTS))
            position = (np.arange(len(rows)) - round((part + shift) * block)) % period
            margin = min(MARGIN, block // 2)
            held = position < block
            dropped = (position < block + margin) | (position >= period - margin)
        held_out.append(rows[held])
        rows = rows[~dropped]
    return Split(rows, held_out[1], held_out[0])


def _episodes(episode: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A mask of whole episodes that make up about one part. The longest always stays."""
    numbers, sizes = np.unique(episode, return_counts=True)
    order = rng.permutation(np.delete(np.arange(len(numbers)), sizes.argmax()))
    before = np.cumsum(sizes[order]) - sizes[order]
    return np.isin(episode, numbers[order[before < len(episode) / PARTS]])
