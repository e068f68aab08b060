"""The One Euro filter (Casiez, Roussel and Vogel, 2012): steady at rest, and quick in motion.

It is an exponential average whose cutoff frequency rises with each channel's speed.
"""

import math

import numpy as np

from rig.helpers import config
from rig.sample import Sighting

MIN_CUTOFF_HZ = 1.0  # of a still hand. Lower is steadier, and slower to start
BETA = 20.0  # more Hz for each range a second. Higher lags less, and lets more noise through
SPEED_CUTOFF_HZ = 0.4


class Smoothing:
    """A Smoother for each hand. It holds its value through frames that are not followed."""

    def __init__(self) -> None:
        self._smoothers = Smoother(), Smoother()

    def __call__(self, target: np.ndarray, sample: Sighting) -> np.ndarray:
        smoother = self._smoothers[sample.number]
        if sample.followed and np.isfinite(target).all():
            smoother(target, sample.t, restart=sample.still)
        return smoother.value.copy()


class Smoother:
    def __init__(self) -> None:
        self.value = np.full(config.N_CHANNELS, np.nan)
        self._speed, self._t = np.zeros(config.N_CHANNELS), 0.0

    def __call__(self, target: np.ndarray, t: float, restart: bool = False) -> np.ndarray:
        """`t` is in seconds, so that it behaves alike at any frame rate."""
        dt, self._t = max(t - self._t, 1e-3), t
        if restart or np.isnan(self.value[0]):
            self.value = target.astype(float)
        else:
            error = target - self.value
            self._speed += _share(SPEED_CUTOFF_HZ, dt) * (error / dt - self._speed)
            self.value = self.value + _share(MIN_CUTOFF_HZ + BETA * abs(self._speed), dt) * error
        return self.value


def _share(cutoff_hz: float | np.ndarray, dt: float) -> float | np.ndarray:
    """Of the way to its input that a low-pass filter goes in `dt` seconds."""
    return 1 / (1 + 1 / (2 * math.pi * cutoff_hz * dt))
