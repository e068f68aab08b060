"""Measure how far one unit's thumb can go: a slow sweep at low torque, watching the current."""

import time
from collections import deque
from dataclasses import replace

import numpy as np

from rig.hand.client import Client, Latched
from rig.hand.protocol import Settings
from rig.hand.state import Status
from rig.helpers import UserError, config, poses

STEP_S = 0.02
SETTLE_S = 0.4
SAMPLES = 7  # currents are judged by the median of this many, so one spike decides nothing
THUMB = slice(0, 3)
REST = poses.DEFAULT_SAFE_RANGE[0]
# We look for what is in the way before the end stops, and before flex's wall.
SWEEP_ENDS = np.r_[poses.DEFAULT_SAFE_RANGE[1, :2], poses.FULL_TRAVEL_DEG[2]]
REHOME = "It looks badly homed: clear the space around it, run with --home, and probe again."


def gentle(settings: Settings) -> Settings:
    """The settings with which to connect for `measure`."""
    return replace(
        settings,
        slew=config.PROBE_SLEW,
        torque_caps=config.PROBE_TORQUE,
        thumb_range=np.column_stack([REST[THUMB], SWEEP_ENDS]).tolist(),
    )


def measure(hand: Client) -> np.ndarray:
    """(3, 2) degrees: the lowest and highest safe angle of each thumb joint."""
    try:
        _check_at_rest(hand)
        highest = [_sweep(hand, REST, joint) for joint in range(THUMB.stop)]
        # Then each on top of those before it: tendons are tightest with the thumb across the palm.
        for joint in range(1, THUMB.stop):
            start = np.r_[highest[:joint], REST[joint:]]
            highest[joint] = min(highest[joint], _sweep(hand, start, joint))
        hand.move_to(REST)
    except Latched as error:
        raise UserError(
            f"Probing stopped, and nothing was saved: {hand.read().message}."
        ) from error
    return np.column_stack([REST[THUMB], highest])


def warning(thumb_range: np.ndarray) -> str:
    """What to tell the user about a measured range; empty if it is good."""
    needed = np.max([poses.NAMED[name][THUMB] for name in poses.PINCHES], axis=0)
    short = thumb_range[:, 1] < needed - 2 * config.PROBE_MARGIN_DEG
    joint = config.JOINT_NAMES[short.argmax()]
    return f"{joint} stalls early, so some pinches will not close. {REHOME}" if short.any() else ""


def _sample(hand: Client, target: np.ndarray) -> Status:
    hand.follow(target)
    time.sleep(STEP_S)
    if (status := hand.read()).is_latched:
        raise Latched
    return status


def _check_at_rest(hand: Client) -> None:
    hand.move_to(REST)
    at_rest = np.median([_sample(hand, REST).currents for _ in range(3 * SAMPLES)], axis=0)
    if at_rest.max() > config.REST_MA:
        name = config.JOINT_NAMES[at_rest.argmax()]
        raise UserError(f"{name} draws {at_rest.max():.0f} mA with the hand open. {REHOME}")


def _sweep(hand: Client, start: np.ndarray, joint: int) -> float:
    """The furthest that `joint` goes from `start` with the thumb's currents low."""
    status = hand.move_to(start)
    target = start.copy()
    target[joint] = end = SWEEP_ENDS[joint]
    furthest, advanced_at = start[joint], time.monotonic()
    recent = deque([status.currents[THUMB]] * SAMPLES, SAMPLES)
    angles = deque([status.joints[joint]] * SAMPLES, SAMPLES)
    while (np.median(recent, axis=0) <= config.PROBE_STOP_MA).all():
        status = _sample(hand, target)
        recent.append(status.currents[THUMB])
        angles.append(status.joints[joint])
        if angles[-1] > furthest + 1:
            furthest, advanced_at = angles[-1], time.monotonic()
        elif time.monotonic() - advanced_at > SETTLE_S:  # there, or stuck at a low current
            if angles[-1] > end - config.PROBE_MARGIN_DEG:
                return float(end)
            break
    hand.move_to(start)
    return float(max(np.median(angles) - config.PROBE_MARGIN_DEG, start[joint]))
