"""How much of what a hand can do a set of actions covers, and what to record next."""

import numpy as np

from rig.helpers import config

BINS = 10
FRAMES_PER_BIN = 3
ENOUGH_SPAN, ENOUGH_SPREAD = 0.6, 0.1  # of a channel: its range and its standard deviation
ENOUGH_FRAMES = 15  # of each kind of pose
SUGGESTIONS = (
    *(f"curl the {finger} finger alone" for finger in config.CHANNELS[3:]),
    "make a fist",
    "curl two or three fingers together",
    "spread the thumb wide",
    "bring the thumb in beside the index finger",
    "swing the thumb across the palm",
    "curl the tip of the thumb",
    "move slowly through half-curled poses",
)
OTHER_ANGLES = "do it again with the hand tilted or turned a little"


def histogram(actions: np.ndarray) -> np.ndarray:
    """(N, 7) -> (7, BINS) counts."""
    bins = (actions * BINS).astype(int).clip(0, BINS - 1) + BINS * np.arange(config.N_CHANNELS)
    return np.bincount(bins.ravel(), minlength=config.N_CHANNELS * BINS).reshape(-1, BINS)


def covered(actions: np.ndarray) -> np.ndarray:
    """(7,): the share of each channel's range that was visited."""
    return (histogram(actions) >= FRAMES_PER_BIN).mean(axis=1)


def kinds(actions: np.ndarray) -> np.ndarray:
    """How many of the (N, 7) actions do what each of SUGGESTIONS asks."""
    spread, swing, curl, fingers = *actions.T[:3], actions[:, 3:]
    curled = fingers > 0.55
    count = curled.sum(axis=1)
    alone = curled & (count == 1)[:, None]
    halfway = (abs(fingers - 0.5) < 0.2).sum(axis=1) >= 2
    several = (count == 2) | (count == 3)
    thumb = [spread > 0.8, spread < 0.2, swing > 0.7, curl > 0.7]
    return np.column_stack([alone, count == 4, several, *thumb, halfway]).sum(axis=0)


def missing(counts: np.ndarray) -> list[str]:
    return [text for text, count in zip(SUGGESTIONS, counts, strict=True) if count < ENOUGH_FRAMES]


class Tally:
    """What the mirrored rows of a recording cover, kept up as it grows."""

    def __init__(self, rows: np.ndarray) -> None:
        actions = rows["actions"][~rows["taught"]]
        self._histogram, self._kinds = histogram(actions), kinds(actions)

    def add(self, action: np.ndarray) -> None:
        self._histogram += histogram(action[None])
        self._kinds += kinds(action[None])

    def visited(self) -> np.ndarray:
        return self._histogram >= FRAMES_PER_BIN

    def advice(self) -> str:
        return next(iter(missing(self._kinds)), OTHER_ANGLES)


def summary(actions: np.ndarray) -> str:
    lines = [f"{'channel':14}{'min':>7}{'max':>7}{'span':>7}{'std':>7}"]
    weak = []
    for name, values in zip(config.CHANNELS, actions.T, strict=True):
        span, spread = np.ptp(values), values.std()
        lines.append(f"{name:14}{values.min():7.2f}{values.max():7.2f}{span:7.2f}{spread:7.2f}")
        if span < ENOUGH_SPAN or spread < ENOUGH_SPREAD:
            weak.append(name)
    lines.append(f"Under-exercised: {', '.join(weak)}." if weak else "Every channel was exercised.")
    if advice := missing(kinds(actions)):
        lines.append(f"Worth adding: {'; '.join(advice)}.")
    return "\n".join(lines)
