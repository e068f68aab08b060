import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rig.vision.smoothing import Smoother


def ours_and_usual(values, fps):
    smoother, usual = Smoother(), values.copy()
    for n in range(1, len(values)):
        usual[n] = 0.7 * values[n] + 0.3 * usual[n - 1]
    return np.array([smoother(row, n / fps) for n, row in enumerate(values)]), usual


@pytest.mark.parametrize("fps", [25, 30, 60])
def test_no_more_lag_and_less_jitter_than_the_usual_average(fps):
    wave = np.tile(0.5 + 0.4 * np.sin(2 * np.pi * np.arange(4 * fps) / fps)[:, None], 7)
    slower = wave[:: max(fps // 30, 1)]  # the average is meant for 30 fps
    usual_lag = abs(ours_and_usual(slower, fps)[1] - slower).mean()
    assert abs(ours_and_usual(wave, fps)[0] - wave).mean() < usual_lag
    ours, usual = ours_and_usual(np.random.default_rng(0).normal(0.5, 0.008, (500, 7)), fps)
    assert ours[fps:].std() < 0.8 * usual[fps:].std()


@pytest.mark.parametrize("fps", [15, 30, 60])
@pytest.mark.parametrize("speed", [0.1, 0.2, 0.3, 1.0])
@pytest.mark.parametrize("noise", [0, 0.01])
def test_a_careful_movement_lags_under_40_ms(fps, speed, noise):
    ramp = 0.2 + speed * (np.arange(0, 1 + 0.6 / speed, 1 / fps)[:, None] - 1).clip(0)
    values = ramp + np.random.default_rng(0).normal(0, noise, (len(ramp), 7))
    assert (values - ours_and_usual(values, fps)[0])[fps:].mean(axis=0).max() / speed < 0.04


def test_a_jump_is_there_a_frame_later():
    values = np.tile(np.array([0.1] * 9 + [0.9] * 3)[:, None], 7)
    assert ours_and_usual(values, 30)[0][10, 0] > 0.88


@given(st.lists(st.tuples(st.floats(0, 1), st.floats(0, 2)), min_size=2, max_size=30))
def test_it_never_overshoots_or_moves_away(frames):
    smoother, t = Smoother(), 0.0
    before = smoother(np.full(7, 0.5), t)[0]
    for target, gap in frames:
        value = smoother(np.full(7, target), t := t + gap)[0]
        assert min(before, target) - 1e-9 <= value <= max(before, target) + 1e-9
        before = value
