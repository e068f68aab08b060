"""Our smoothing against an exponential average of 0.7, on several people and at several speeds."""

import itertools

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from benchmarks.common import clip
from rig.api import Operator
from rig.vision.smoothing import Smoother

PEOPLE = {
    "near": [("curls_and_pinches", "right")],
    "still": [("still_palm", "right")],
    "at a desk": [("desk_above", "right"), ("desk_side", "right")],
    "signing": [("idle_other_hand", "right")]
    + list(itertools.product(("two_hands_apart", "two_hands_touching"), ("left", "right"))),
}
SPEEDS = (0.1, 0.2, 0.3, 1.0)  # ranges a second
AT_REST = 0.04  # the most that a channel's running median moves in 7 frames


def runs_of(name, hand):
    """(times, raw channels) for each stretch of followed frames."""
    with Operator(clip(name), hand) as operator:
        stretches = [
            list(s) for followed, s in itertools.groupby(operator, lambda s: s.followed) if followed
        ]
    return [
        (np.array([s.t for s in run]), np.array([s.target for s in run], float))
        for run in stretches
        if len(run) > 12
    ]


def filtered(times, raw):
    smoother = Smoother()
    ours = [smoother(value, t) for t, value in zip(times, raw, strict=True)]
    return np.array([ours, list(itertools.accumulate(raw, lambda old, new: 0.3 * old + 0.7 * new))])


def jitter_and_lag(runs):
    """For ours and the average: frame-to-frame change at rest, and seconds behind in motion."""
    changes, behind, weight = [], 0, 0
    for times, raw in runs:
        both = filtered(times, raw)
        median = np.median(
            sliding_window_view(np.pad(raw, ((2, 2), (0, 0)), "edge"), 5, 0), axis=-1
        )
        moved = np.ptp(sliding_window_view(np.pad(median, ((3, 3), (0, 0)), "edge"), 7, 0), axis=-1)
        changes.append(np.diff(both, axis=1)[:, moved[1:] < AT_REST])
        speed = np.gradient(median, times, axis=0)  # lag: the shift that best explains the error
        behind, weight = behind + ((raw - both) * speed).sum(axis=(1, 2)), weight + (speed**2).sum()
    return np.hstack(changes).std(axis=1), behind / weight


def ramp_lag(speed, fps, noise):
    """The worst channel's seconds behind a steady movement over half the range, after a rest."""
    times = np.arange(0, 1 + 0.5 / speed, 1 / fps)
    raw = 0.25 + speed * (times[:, None] - 1).clip(0) + np.resize(noise, (len(times), 7))
    return (raw - filtered(times, raw))[:, times > 1].mean(axis=1).max(axis=1) / speed


def main():
    people = {who: [run for one in clips for run in runs_of(*one)] for who, clips in PEOPLE.items()}
    for who, runs in people.items():
        jitter, lag = jitter_and_lag(runs)
        print(
            f"{who:10} resting jitter x{jitter[0] / jitter[1]:.2f}; "
            f"lag {1000 * lag[0]:.1f} against {1000 * lag[1]:.1f} ms (x{lag[0] / lag[1]:.2f})"
        )
    still = people["still"][-1][1][-90:]
    noises = {"no noise": 0, "a still hand's noise": still - still.mean(axis=0)}
    noises["white noise of 0.01"] = np.random.default_rng(0).normal(0, 0.01, (400, 7))
    for (name, noise), fps in itertools.product(noises.items(), (30, 60)):
        lags = [f"{1000 * ramp_lag(speed, fps, noise)[0]:.0f}" for speed in SPEEDS]
        print(f"Lag at {SPEEDS} ranges a second, {fps} fps, {name}: {', '.join(lags)} ms")


if __name__ == "__main__":
    main()
