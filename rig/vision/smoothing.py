"""Smoothing that is steady at rest, and has little lag in motion at any speed.

An exponential average lags behind a steady movement. This one first moves on at the channel's
recent speed, so it does not. It jumps to the target only when two frames in a row have moved the
same way by more than the noise, so one bad frame is not taken for a movement. It measures that
noise as it goes: a hand far from the camera is many times noisier than a near one.
"""

import math

import numpy as np

from rig.helpers import config
from rig.sample import Sighting

REST_S = 0.065  # the average's time constant for a still hand
SPEED_S = 0.8  # that of the speed estimate
NOISE_S = 0.5  # that of the noise estimate
LEAST_NOISE, FIRST_NOISE, MOST_NOISE = 0.01, 0.02, 0.06  # of a channel's range
MOVED = 1.15  # an error of this many times the noise, twice in a row, is half taken up at once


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
        self._last = self._step = self._speed = self._error = np.zeros(config.N_CHANNELS)
        self._noise = np.full(config.N_CHANNELS, FIRST_NOISE)
        self._t = 0.0

    def __call__(self, target: np.ndarray, t: float, restart: bool = False) -> np.ndarray:
        """`t` is in seconds, so that it behaves alike at any frame rate."""
        target = target.astype(float)
        if restart or np.isnan(self.value[0]):
            self.value = target
        else:
            self._update(target, max(t - self._t, 1e-3))
        self._last, self._t = target, t
        return self.value

    def _update(self, target: np.ndarray, dt: float) -> None:
        step, error = target - self._last, target - self.value
        # Capped, so that the start of a real movement is not taken for noise.
        change = np.minimum(abs(step - self._step), 3 * self._noise)
        noise = change + (self._noise - change) * math.exp(-dt / NOISE_S)
        self._noise = np.minimum(np.maximum(noise, LEAST_NOISE), MOST_NOISE)
        confirmed = np.minimum(abs(error), np.maximum(self._error * np.sign(error), 0))
        motion = (confirmed / (MOVED * self._noise)) ** 4
        left = (error - self._speed * dt) * math.exp(-dt / REST_S) / (1 + motion)
        # Never past the target, and never away from it: a pinch must not overshoot.
        left = np.minimum(np.maximum(left, np.minimum(error, 0)), np.maximum(error, 0))
        self._speed = step / dt + (self._speed - step / dt) * math.exp(-dt / SPEED_S)
        self.value, self._step, self._error = target - left, step, error
