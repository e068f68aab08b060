import numpy as np
import pytest

from rig.vision.smoothing import Smoother


def ours_and_usual(values, fps):
    smoother, usual = Smoother(), values.copy()
    for n in range(1, len(values)):
        usual[n] = 0.7 * values[n] + 0.3 * usual[n - 1]
    return np.array([smoother(row, n / fps) for n, row in enumerate(values)]), usual


@pytest.mark.parametrize("fps", [25, 30, 60])
def test_less_lag_and_less_jitter_than_the_usual_average(fps):
    wave = np.tile(0.5 + 0.4 * np.sin(2 * np.pi * np.arange(4 * fps) / fps)[:, None], 7)
    ours, usual = ours_and_usual(wave, fps)
    assert abs(ours - wave).mean() < 0.5 * abs(usual - wave).mean()
    ours, usual = ours_and_usual(np.random.default_rng(0).normal(0.5, 0.008, (500, 7)), fps)
    assert ours[fps:].std() < 0.8 * usual[fps:].std()


def test_a_jump_is_followed_at_once_without_overshoot_even_with_no_time_between():
    smoother = Smoother()
    smoother(np.zeros(7), 1.0)
    after = smoother(np.ones(7), 1.0)
    assert (after > 0.99).all() and (after <= 1).all()
