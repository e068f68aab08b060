"""Keep the thumb and the fingers from crushing each other, at a pose and on the way to it.

Only the thumb can meet another digit. A finger that meets it is either in front of it or curled
under it, and changes sides only while the thumb is clear of its arc. Two moves are always possible,
so there is no deadlock: a finger in front can open, and the thumb can draw back from one under it.

Angles are degrees of command. On seven numbers at every tick, plain Python is quicker than NumPy.
"""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from rig.helpers import config
from rig.sim import contacts
from rig.sim.contacts import NEVER, Span, least_spans, spans_at

Angles = Sequence[float]
FINGERS = range(4)

# By a finger's target, how far it stops short before the thumb has to move instead: a pinch that is
# pressed too hard stays a pinch, and a fist closes fully.
FINGER_GIVES_DEG = ((60.0, 70.0), (12.0, 0.0))
# With another finger this close, the thumb could wedge against it. A pinch then presses this far.
CROWDED_DEG, CROWDED_PRESS_DEG = 4, 3
UNDER_MARGIN_DEG = 5  # a substitute leaves this much more room over a finger, which may be slack
RETHINK_DEG = 2.0  # a blocked target that only trembles this much keeps its substitute
LOYALTY = 0.3  # how much it counts that a substitute is near where the thumb already is
SEARCH_STEP_DEG = 4.0

STILL_DEG = 6.0  # a joint with no further than this to go counts as still
TOLERANCE_DEG = 2.0  # neighbouring poses of the table differ by about this
LOOK_AHEAD_DEG = 8.0
TRAIL_S, TRAIL_DEG_S = 0.08, 30.0  # the joints trail their servos: time constant, and least speed
DRAWN_BACK = (1.0, 0.8, 0.6, 0.4, 0.2, 0.0)  # shares of the thumb's flex and curl, to pass a finger

# The table holds for joints that keep up with their commands and do not overshoot. So the slew is
# capped while the thumb is within the fingers' reach, and further while a finger is near it.
ANY_SLEW = np.ones(7)
WITHIN_REACH_SLEW = np.array([0.1, 0.15, 0.1, 1, 1, 1, 1])
FINGER_SLEW = 0.075  # a finger's servo can do no more than 0.077
NEAR_SLEW = np.array([0.05, 0.1, 0.075, *[FINGER_SLEW] * 4])
CLOSE_SLEW = np.array([*NEAR_SLEW[:3], 1, 1, 1, 1])  # only an overshoot would bring them together
THUMB_OVERSHOOT_DEG, FINGER_OVERSHOOT_DEG = 8.0, 4.0
# A fingertip that hits the thumb at speed does so with several times the force of the pinch.
LANDING_SLEW = ((2.0, 10.0), (0.025, FINGER_SLEW))  # by the degrees to go before it touches
PALM_DEG = 55.0  # a finger that is flung further than this overshoots, and hits the palm


class Room(NamedTuple):
    """What one finger needs: no thumb that it would meet at `low` and beyond."""

    finger: int
    low: int
    is_moving: bool = False
    front: int = NEVER + 1  # ... unless the finger can get this far in front of it

    def is_taken(self, span: Span) -> Any:
        """`span` is this finger's, for one pose of the thumb or for an array of them."""
        brushes = self.is_moving and (span.end == 0) & (span.arc_end > self.low)
        return (span.end > self.low) & (span.pressed < self.front) | brushes


class SelfCollision:
    def __init__(self, lowest: np.ndarray, highest: np.ndarray) -> None:
        """The safe range, (7,) each."""
        contacts.prepare()
        self._lowest = self._trail = lowest.tolist()
        ends = zip(lowest[:3], highest[:3], strict=True)
        axes = [np.append(np.arange(low, high, SEARCH_STEP_DEG), high) for low, high in ends]
        self._poses = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, 3)
        self._terms = np.vstack([self._poses.T, (self._poses**2).sum(axis=1)]).astype(np.float32)
        table = np.ascontiguousarray(contacts.table_at(self._poses).transpose(1, 2, 0))
        self._penalty = lru_cache(256)(
            lambda room: room.is_taken(Span(*table[room.finger])) * np.float32(1e6)
        )
        self._refuge: Angles | None = None
        self._blocked_target = self._substitute = np.full(len(lowest), np.nan)

    def nearest_free(self, target: np.ndarray, thumb: np.ndarray) -> np.ndarray:
        """`target` itself if it is free. `thumb` is where the thumb is now."""
        if abs(target - self._blocked_target).max() <= RETHINK_DEG:
            return self._substitute
        self._blocked_target = np.full(len(target), np.nan)
        wanted, fingers = target[:3].tolist(), target[3:].tolist()
        if not any(s.start < f < s.end for s, f in zip(spans_at(wanted), fingers, strict=True)):
            return target
        least = (fingers - np.interp(fingers, *FINGER_GIVES_DEG)).tolist()
        rooms = [
            Room(n, max(int(fingers[n]) - UNDER_MARGIN_DEG, 0), front=math.ceil(least[n]))
            for n in FINGERS
        ]
        moved = self._nearest_thumb(wanted, thumb.tolist(), rooms)
        self._substitute = np.array([*moved, *_stopped(fingers, spans_at(moved))])
        if (self._substitute != target).any():
            self._blocked_target = target
        return self._substitute

    def steer(
        self, position: np.ndarray, goal: np.ndarray, dt: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Where to head now, on the way to a free `goal`, and each joint's greatest slew."""
        now, to = position.tolist(), goal.tolist()
        self._trail = trail = [_trailing(*pair, dt) for pair in zip(self._trail, now, strict=True)]
        thumb, thumb_trail, thumb_goal = now[:3], trail[:3], to[:3]
        fingers, goals = now[3:], to[3:]
        lows, highs = list(map(min, fingers, trail[3:])), list(map(max, fingers, trail[3:]))
        way = least_spans(thumb_trail, thumb, thumb_goal)
        near = [n for n in FINGERS if max(highs[n], goals[n]) > way[n].arc_start]
        if not near:
            self._refuge = None
            return goal, _clear_slew(list(map(max, highs, goals)), thumb_trail, thumb, thumb_goal)

        before, here, there = spans_at(thumb_trail), spans_at(thumb), spans_at(thumb_goal)
        is_there = max(_apart(thumb, thumb_goal), _apart(thumb_trail, thumb_goal)) <= STILL_DEG
        rooms, under = [], []
        for n in near:
            is_in_front = here[n].end and fingers[n] < (here[n].pressed + here[n].end) / 2 + 1
            ends_in_front = goals[n] < there[n].end
            if ends_in_front and not is_there:  # a finger that pressed on a moving thumb hooks it
                goals[n] = min(goals[n], way[n].start)
            low, high = min(lows[n], goals[n]), max(highs[n], goals[n])
            is_moving = high - low > STILL_DEG
            is_still = is_there and not is_moving
            if ends_in_front and (
                is_in_front or is_still or highs[n] <= way[n].start + TOLERANCE_DEG
            ):
                continue
            rooms.append(Room(n, 0 if is_in_front and not is_still else int(low), is_moving))
            if not is_in_front:
                under.append(rooms[-1])

        aim = self._aim(thumb_goal, thumb, rooms)
        if aim is thumb_goal and is_there and _is_free(here, rooms) and _is_free(before, rooms):
            if any(room.is_moving for room in rooms):  # a press would shift the thumb into it
                for n in set(near) - {room.finger for room in rooms}:
                    goals[n] = min(goals[n], max(there[n].start, fingers[n]))
            slew = NEAR_SLEW.copy()
            for n in near:
                if max(fingers[n], there[n].arc_start) < goals[n] < there[n].end:
                    slew[3 + n] = np.interp(there[n].start - fingers[n], *LANDING_SLEW)
            return np.array([*aim, *goals]), slew

        heading = self._past(thumb, aim, under)
        way = least_spans(thumb_trail, thumb, heading)
        soon = least_spans(thumb, _towards(thumb, heading, LOOK_AHEAD_DEG))
        for n in set(FINGERS) - {room.finger for room in under}:
            # A finger in front gives way, and the thumb waits for it.
            goals[n] = min(goals[n], way[n].start, max(way[n].arc_start, fingers[n]))
            if highs[n] > soon[n].start + TOLERANCE_DEG:
                heading = thumb
        for room in under:  # the others wait until the thumb has left their arc
            n = room.finger
            if taken := [span for span in (here[n], before[n]) if room.is_taken(span)]:
                if goals[n] < fingers[n] > way[n].arc_start:
                    goals[n] = max(goals[n], min(fingers[n], max(s.arc_end for s in taken)))
                elif fingers[n] < max(s.end or s.arc_end for s in taken):
                    goals[n] = min(goals[n], max(way[n].arc_start, fingers[n]))
        return np.array([*heading, *goals]), NEAR_SLEW

    def _aim(self, goal: Angles, thumb: Angles, rooms: list[Room]) -> Angles:
        """The goal, or a refuge from the fingers. That is kept until it is reached, since the
        fingers that count change on the way, and the thumb could waver between two for ever."""
        if _is_free(spans_at(goal), rooms):
            self._refuge = None
            return goal
        kept = self._refuge
        if not (kept and _apart(thumb, kept) > TOLERANCE_DEG and _is_free(spans_at(kept), rooms)):
            kept = self._refuge = self._nearest_thumb(goal, thumb, rooms)
        return kept

    def _past(self, thumb: Angles, aim: Angles, rooms: list[Room]) -> Angles:
        """Where the thumb heads: drawn back as little as will let it swing past these fingers."""
        if not rooms or _apart(thumb, aim) <= STILL_DEG:
            return aim
        steps = math.ceil(abs(aim[0] - thumb[0]) / SEARCH_STEP_DEG)
        swing = [aim[0] + (thumb[0] - aim[0]) * step / steps for step in reversed(range(steps))]
        for share in DRAWN_BACK:
            flex, curl = (max(share * aim[n], self._lowest[n]) for n in (1, 2))
            if all(_is_free(spans_at((abd, flex, curl)), rooms) for abd in [thumb[0], *swing]):
                break
        reached, now = thumb[0], (max(flex, thumb[1]), max(curl, thumb[2]))
        for abd in swing:
            if not _is_free(spans_at((abd, *now)), rooms):
                break
            reached = abd
        return reached, flex, curl

    def _nearest_thumb(self, wanted: Angles, thumb: Angles, rooms: list[Room]) -> Angles:
        """The pose nearest to `wanted` that leaves each finger its room."""
        if _is_free(spans_at(wanted), rooms):
            return wanted
        centre = (w + LOYALTY * (t - w) for w, t in zip(wanted, thumb, strict=True))
        distances = np.array([*(-2 * c for c in centre), 1], np.float32) @ self._terms
        for room in rooms:
            distances += self._penalty(room)
        found = self._poses[distances.argmin()].tolist()
        for most in (3, 2, 1):  # the table is finer than the search
            nearer = _towards(found, wanted, most * contacts.STEP_DEG * 0.7)
            if _is_free(spans_at(nearer), rooms):
                return nearer
        return found


def short_of_the_palm(command: np.ndarray, dt: float) -> np.ndarray:
    """How far each of the four fingers may close from this command, in this time."""
    step = FINGER_SLEW * config.JOINT_LIMITS_DEG[-1] * dt / config.SLEW_PERIOD_S
    return np.maximum(command[3:] + step, PALM_DEG)


def _clear_slew(fingers: Angles, trail: Angles, thumb: Angles, goal: Angles) -> np.ndarray:
    """For a thumb whose way to its goal is clear of fingers that close this far."""
    abd, flex, curl = (angle + THUMB_OVERSHOOT_DEG for angle in goal)
    least_abd = max(abd - 2 * THUMB_OVERSHOOT_DEG, 0)  # the swing can overshoot either way
    spans = least_spans(trail, thumb, goal, (abd, flex, curl), (least_abd, flex, curl))
    if any(f + FINGER_OVERSHOOT_DEG > s.arc_start for f, s in zip(fingers, spans, strict=True)):
        return CLOSE_SLEW
    return WITHIN_REACH_SLEW if any(span.start < NEVER for span in spans) else ANY_SLEW


def _stopped(fingers: Angles, spans: Sequence[Span]) -> list[float]:
    """Fingers in front stop at the thumb. One may press: two would squeeze it between them."""
    pairs = list(zip(fingers, spans, strict=True))
    stopped = [finger if finger >= span.end else min(finger, span.start) for finger, span in pairs]
    n = max(FINGERS, key=lambda n: (stopped[n] < fingers[n], spans[n].pressed - spans[n].start))
    if stopped[n] < fingers[n]:
        others = [(stopped[m], spans[m]) for m in FINGERS if m != n]
        is_crowded = any(span.arc_start <= f < span.arc_end + CROWDED_DEG for f, span in others)
        most = spans[n].start + CROWDED_PRESS_DEG if is_crowded else NEVER
        stopped[n] = min(fingers[n], spans[n].pressed, most)
    return stopped


def _is_free(spans: Sequence[Span], rooms: list[Room]) -> bool:
    return not any(room.is_taken(spans[room.finger]) for room in rooms)


def _apart(one: Angles, other: Angles) -> float:
    return max(abs(one[0] - other[0]), abs(one[1] - other[1]), abs(one[2] - other[2]))


def _towards(start: Angles, end: Angles, most: float) -> list[float]:
    return [min(max(b, a - most), a + most) for a, b in zip(start, end, strict=True)]


def _trailing(trail: float, angle: float, dt: float) -> float:
    gap = abs(angle - trail) * (1 - dt / TRAIL_S) - TRAIL_DEG_S * dt
    return angle if gap <= 0 else angle - math.copysign(gap, angle - trail)
