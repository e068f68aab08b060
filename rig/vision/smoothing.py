"""A speed-adaptive exponential average: slow and steady at rest, next to no lag in motion."""

import math

import numpy as np

from rig.helpers import config

REST_S = 0.2  # the average's time constant for a still hand
SPEED_S = 0.1  # that of the speed estimate, in which noise cancels and real motion adds up
NOISE = np.array([1.3, 2.5, 1.3, 1.0, 1.0, 1.0, 1.0])  # each channel's jitter against a finger's
MOVING_PER_S = 0.33 * NOISE  # at this speed, or this far behind, the average is half let go
BEHIND = 0.07 * NOISE


class Smoother:
    def __init__(self) -> None:
        self.value = np.full(config.N_CHANNELS, np.nan)
        self._last = self._speed = np.zeros(config.N_CHANNELS)
        self._t = 0.0

    def __call__(self, target: np.ndarray, t: float, restart: bool = False) -> np.ndarray:
        """`t` is in seconds, so that it behaves alike at any frame rate."""
        if restart or np.isnan(self.value[0]):
            self.value = target.copy()
        else:
            dt = max(t - self._t, 1e-3)
            speed = (target - self._last) / dt
            self._speed = speed + (self._speed - speed) * math.exp(-dt / SPEED_S)
            error = target - self.value
            motion = (self._speed / MOVING_PER_S) ** 4 + (error / BEHIND) ** 4
            self.value = target - error * math.exp(-dt / REST_S) / (1 + motion)
        self._last, self._t = target.copy(), t
        return self.value
