"""Keep the thumb and the fingers from crushing each other, at a pose and on the way to it.

One law: a finger stays short of its gate, or else the thumb stays out of that finger's arc (see
rig.hand.contacts). A slack finger only lags behind on the same arc, so the law holds at any slack.
Opening a finger and drawing the thumb back never break it, so there is no deadlock.

Angles are degrees of command. On seven numbers at every tick, plain Python is quicker than NumPy.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rig.hand.contacts import arcs_at, drawn_back

Angles = Sequence[float]
FINGERS = range(4)

GIVE = 2.25  # see `nearest_free`. A step in a target moves a joint up to GIVE + 1 times as far
FIST_DEG = 72.0  # a finger that is asked for this much gives no way
PRESS_DEG = 8.0  # how far beyond its gate a fingertip may press on the thumb's
FULL_PRESS = 0.9  # of that, for a pinch that is meant

APPROACH_S = 0.05  # the time constant with which a joint closes a gap
TOLERANCE_DEG = 2.0  # added to every gap, or a joint would never close it
STAND_OFF_DEG = 7.0  # the gap that a digit leaves for the other to move in
SPRINGINESS = 0.3  # the thumb overshoots when it stops, so it uses this share of its other gaps
FINGER_HASTE = 1.5  # a finger overshoots less: it is this much quicker, and stands off less
TRAIL_S = 0.08  # the time constant with which a digit trails its servos


class Free(NamedTuple):
    joints: np.ndarray
    pinches: np.ndarray  # (4,) bool: this finger is asked to press on the thumb, with no other near
    past_gate: np.ndarray  # (4,)


def nearest_free(target: np.ndarray, lowest: Angles, slack: Angles = (0,) * 4) -> Free:
    """`target` if it keeps the law, and else a pose that does. It is continuous in `target`.

    Who gives way: the finger, by up to GIVE times the lesser of the thumb's depth in its arc and
    its own way to a fist. The thumb draws back for the rest. So a pinch that is pressed too far
    stays a pinch, and a fist closes fully. A pinching finger goes further by its `slack`.
    """
    thumb, fingers = target[:3].tolist(), target[3:].tolist()
    depth, gate, pinch = arcs_at(*thumb)
    give = [GIVE * max(min(FIST_DEG - fingers[n], depth[n]), 0) for n in FINGERS]
    for _ in range(2):  # again, as flex or curl may have come to the end of its range
        if (back := max(depth[n] + min(fingers[n] - give[n] - gate[n], 0) for n in FINGERS)) > 0:
            thumb = drawn_back(thumb, back, lowest)
            depth, gate, pinch = arcs_at(*thumb)
    asked = [_share(fingers[n] - gate[n]) for n in FINGERS]
    # A pinch is lighter if it could wedge the thumb against another fingertip.
    meets = [
        asked[n] * _share(min(depth[n] + STAND_OFF_DEG, FIST_DEG - fingers[n])) for n in FINGERS
    ]
    press = [pinch[n] * asked[n] / (1 + sum(meets) - meets[n]) ** 2 for n in FINGERS]
    near = [min(depth[n], fingers[n] - gate[n]) > -STAND_OFF_DEG for n in FINGERS]
    for n in FINGERS:
        beyond = fingers[n] - give[n] if depth[n] <= TOLERANCE_DEG else 0
        fingers[n] = min(fingers[n], max(gate[n] + press[n] * PRESS_DEG, beyond))
        fingers[n] += press[n] * slack[n]
    pinches = [press[n] > FULL_PRESS and sum(near) == 1 for n in FINGERS]
    return Free(np.array([*thumb, *fingers]), np.array(pinches), np.subtract(fingers, gate))


def clearance(joints: np.ndarray) -> float:
    """How far a pose is from breaking the law; below 0 if it does."""
    depth, gate, _ = arcs_at(*joints[:3].tolist())
    return min(max(g - f, -d) for d, g, f in zip(depth, gate, joints[3:].tolist(), strict=True))


class Barrier:
    """Keeps the law on the way, as a control barrier function: a joint's speed follows its gap."""

    def __init__(self, lowest: Angles, start: np.ndarray) -> None:
        self._lowest, self._trail = lowest, start.tolist()

    def limit(
        self, command: np.ndarray, goal: np.ndarray, position: np.ndarray, dt: float
    ) -> np.ndarray:
        """The furthest that the command may go in `dt` seconds, towards a free `goal`."""
        now, to = command.tolist(), goal.tolist()
        self._trail = trail = [
            _towards(was, angle, (abs(angle - was) + TOLERANCE_DEG) * dt / TRAIL_S)
            for was, angle in zip(self._trail, position.tolist(), strict=True)
        ]
        depth, gate, _ = arcs_at(*now[:3])
        trail_depth, trail_gate, _ = arcs_at(*trail[:3])
        goal_depth, goal_gate, _ = arcs_at(*to[:3])
        to_go = max(abs(to[j] - at[j]) for j in range(3) for at in (now, trail))
        unsettled = min(to_go / (2 * STAND_OFF_DEG), 1)

        def step(joint: int, heading: float, gap: float) -> float:
            return _towards(now[joint], heading, max(gap + TOLERANCE_DEG, 0) * dt / APPROACH_S)

        fingers, closed, thumb_gap = [], [], math.inf
        for n, j in enumerate(range(3, 7)):
            deepest, furthest = max(depth[n], trail_depth[n]), max(now[j], trail[j])
            touch = min(gate[n], trail_gate[n], goal_gate[n])
            passes = goal_depth[n] <= TOLERANCE_DEG
            most = touch + (0 if passes else max(to[j] - goal_gate[n], 0) * (1 - unsettled))
            stop = most - STAND_OFF_DEG / FINGER_HASTE * unsettled
            if furthest > most + TOLERANCE_DEG or (passes and to[j] > stop):
                closed.append(n)
            to_come = STAND_OFF_DEG + SPRINGINESS * max(touch - max(furthest, to[j]), 0)
            thumb_gap = min(thumb_gap, max(most - furthest, -deepest), to_come)

            heading, gap = to[j], FINGER_HASTE * max(touch - now[j], 0)
            if passes and deepest <= TOLERANCE_DEG:  # the thumb is out of its arc
                gap = max(gap, FINGER_HASTE * (STAND_OFF_DEG - deepest))
            else:
                has_passed = passes and depth[n] < 2 * TOLERANCE_DEG
                heading = min(heading, max(stop, now[j]) if has_passed else stop)
            if heading < now[j]:
                gap = (
                    (2 * STAND_OFF_DEG + gap) / SPRINGINESS if deepest > TOLERANCE_DEG else math.inf
                )
            fingers.append(step(j, heading, gap))

        thumb = to[:3]
        if closed:  # it swings past them drawn back
            here = arcs_at(now[0], to[1], to[2])[0]
            back = max(here[n] for n in closed) + min(abs(to[0] - now[0]), STAND_OFF_DEG)
            if back > TOLERANCE_DEG / 2:
                thumb = drawn_back(thumb, back - TOLERANCE_DEG / 2, self._lowest)
        room = max(thumb_gap, 0)
        for j in range(3):
            gap = min(thumb_gap, SPRINGINESS * (abs(thumb[j] - now[j]) + room))
            draws_back = j > 0 and thumb[j] < now[j]
            thumb[j] = step(j, thumb[j], room + STAND_OFF_DEG / 2 if draws_back else gap)
        return np.array([*thumb, *fingers])


def _share(degrees: float) -> float:
    return min(max(1.5 * degrees / PRESS_DEG, 0), 1)


def _towards(start: float, end: float, most: float) -> float:
    return min(max(end, start - most), start + most)
