"""Which of the hands in view is the operator's, whether it is left or right, and its pose."""

import math
from collections.abc import Sequence

import numpy as np

from rig.helpers import config, landmarks
from rig.vision.detection import Detection, Tracker
from rig.vision.frame import Frame, Observation
from rig.vision.visibility import OVERLAPPING, overlap, why_not_visible

# Each frame votes for a side, from -1 (surely left) to 1 (surely right).
CONFIRMING_VOTES = 1.5  # before a new hand is followed
TRUSTED_VOTES = 3.0  # with fewer, the tracker takes longer over each frame to be sure
SURE_VOTES = 8.0  # settle the side, and are the most that a hand can have
CONFIRMING_S = 0.03  # that a new hand must last: one false detection must never arm the robot
REMEMBERED_S = 2.0  # for which a hand keeps its votes after it was last seen
SAME_PLACE = 1.0  # hand sizes
# A tracked hand is dropped if it is this likely to be the other, when the two coincide or are near.
DOUBT_AS_ONE, DOUBT_WHEN_NEAR = 0.1, 0.7
POINTING_DOWN = 0.7  # cosine of the angle from straight down
HANGING_BELOW = 0.65  # of the picture's height, for the wrist
HANGING_PALM = 0.1  # of the picture's height: a palm this small is on a body, far from the camera
# A search costs several frames of following. Each frame earns 1, so an empty room costs no more
# than a hand, and the savings let us search every frame just after losing one.
SEARCH_COST, COST_PER_HAND, MOST_SAVED = 2.5, 2.0, 40.0

NO_HAND = "hold a hand up to the camera"
NOT_CONFIRMED = "hold your hand in view"
SHOW_PALM = "show your palm"


def _downwardness(hand: Detection) -> float:
    dx, dy = hand.pixels[landmarks.MIDDLE_MCP] - hand.pixels[landmarks.WRIST]
    return float(dy / max(math.hypot(dx, dy), 1e-6))


def _hangs(hand: Detection, height: int) -> bool:
    wrist, knuckle = hand.pixels[[landmarks.WRIST, landmarks.MIDDLE_MCP]]
    is_low = wrist[1] > HANGING_BELOW * height
    is_small = math.dist(wrist, knuckle) < HANGING_PALM * height
    return _downwardness(hand) > POINTING_DOWN and bool(is_low or is_small)


class _Track:
    """One hand through time."""

    def __init__(self, hand: Detection, t: float) -> None:
        self.votes, self.side = 0.0, hand.side
        self.found_at, self.confirmed = t, False
        self.update(hand, t)

    def update(self, hand: Detection, t: float) -> None:
        self.hand, self.seen_at = hand, t
        self.votes = min(max(self.votes + 2 * hand.rightness - 1, -SURE_VOTES), SURE_VOTES)
        if abs(self.votes) > 1:  # more than one frame's worth
            self.side = "right" if self.votes > 0 else "left"


class OperatorHand:
    """Picks one hand and keeps to it. Once its side is settled, the other is never followed."""

    def __init__(self, tracker: Tracker | None, side: str | None) -> None:
        self.side = side
        self.ignored = ""  # why a hand that was in view was passed over, the last time one was
        self._tracker = tracker
        self._side_is_given = side is not None
        self._shown_side = side or "right"  # of the last hand that was followed
        self._absence = NO_HAND
        self._forget()

    def _forget(self) -> None:
        self.track: _Track | None = None
        self._recent: list[_Track] = []  # followed or not
        self.savings = MOST_SAVED
        self._validator = landmarks.PoseValidator()

    def keep_up(self, frame: Frame) -> None:
        if frame.still:  # photos have no past, and may be of different hands
            self._forget()
            self.side = self.side if self._side_is_given else None
        self.savings = min(self.savings + 1, MOST_SAVED)
        if frame.image is not None and self._tracker:
            self.track = (
                None if frame.problem else self._follow(self._tracker, frame.image, frame.t)
            )

    def observe(self, frame: Frame, covered: bool) -> Observation:
        if frame.image is None or self._tracker is None:
            return self._judge(frame, None, frame.side, frame.problem)
        if frame.problem:
            return Observation(frame.problem, self._shown_side)
        if (track := self.track) is None:
            return Observation(self._absence, self._shown_side)
        problem = OVERLAPPING if covered else ""
        if not frame.still:
            problem = problem or why_not_visible(frame.image, track.hand.pixels)
            problem = problem or ("" if track.confirmed else NOT_CONFIRMED)
        side = self.side or track.side
        return self._judge(frame, track.hand, side, problem)

    def _follow(self, tracker: Tracker, image: np.ndarray, t: float) -> _Track | None:
        if (track := self.track) is None:
            return None
        verify = not track.confirmed or abs(track.votes) < TRUSTED_VOTES
        side = self.side or track.side
        hand = tracker.follow(image, track.hand, side, verify)
        if hand is None:
            return None
        track.update(hand, t)
        if abs(track.votes) == SURE_VOTES:
            self.side = self.side or track.side
        if self.side not in (None, track.side):
            return None  # mislabelled, or the crop slid on to the other hand
        is_sure = abs(track.votes) >= CONFIRMING_VOTES
        track.confirmed |= is_sure and t - track.found_at >= CONFIRMING_S
        track.confirmed &= side == track.side  # or its landmarks were read as the other hand's
        return track

    def choose(self, found: list[Detection], frame: Frame, height: int) -> _Track | None:
        self._recent = [track for track in self._recent if frame.t - track.seen_at < REMEMBERED_S]
        in_view = [self._track_of(hand, frame.t) for hand in found]
        self.savings -= SEARCH_COST + COST_PER_HAND * len(in_view)
        if self.side:
            wanted = [track for track in in_view if track.side == track.hand.side == self.side]
        else:
            wanted = [t for t in in_view if frame.still or not _hangs(t.hand, height)]
        self._absence = NO_HAND
        if in_view and not wanted:
            self._pass_over()
        return min(wanted, key=lambda t: (_downwardness(t.hand) > 0, -t.hand.size), default=None)

    def _track_of(self, hand: Detection, t: float) -> _Track:
        """A hand that is found where one has just been keeps that one's votes."""
        earlier = [track for track in self._recent if track.seen_at < t]
        track = min(earlier, key=lambda track: hand.distance_to(track.hand), default=None)
        if track is None or hand.distance_to(track.hand) > SAME_PLACE:
            self._recent.append(_Track(hand, t))
            return self._recent[-1]
        track.found_at, track.confirmed = t, False
        track.update(hand, t)
        return track

    def _pass_over(self) -> None:
        other = "left" if self.side == "right" else "right"
        if self.side:
            self._absence = f"show your {self.side} hand, or run with --hand {other}"
        else:
            self._absence = "raise a hand, or name it with --hand"
        self.ignored = self._absence

    def _judge(self, frame: Frame, hand: Detection | None, side: str, problem: str) -> Observation:
        world, pixels = (hand.world, hand.pixels) if hand else (frame.world, None)
        if world is None or side not in config.SIDES:
            return Observation(problem or NO_HAND, self._shown_side)
        if np.isnan(obs := landmarks.extract_features(world, side))[0]:
            return Observation(NO_HAND, self._shown_side)
        if self.side not in (None, side):
            self._pass_over()
            return Observation(self._absence, self._shown_side)
        stock = hand.uncorrected if hand and hand.is_turned else None
        uncorrected = stock and (lambda: landmarks.extract_features(stock(), side))
        if not self._validator.accepts(obs, frame.t, uncorrected):
            problem = problem or SHOW_PALM
        if not problem:
            self._shown_side = side
        return Observation(problem, side, world, pixels, obs)


class OperatorHands:
    """One hand; or the left and the right, which share a tracker and are never confused."""

    def __init__(self, tracker: Tracker | None, sides: Sequence[str | None]) -> None:
        self.hands = [OperatorHand(tracker, side) for side in sides]
        self.tracker = tracker
        self._searched: Frame | None = None

    def see(self, frame: Frame) -> list[Observation]:
        """While one is in view, the other is left to `search`: that can wait for the commands."""
        for hand in self.hands:
            hand.keep_up(frame)
        tracked = self._tracked()
        covered = len(tracked) == 2 and overlap(*(hand.pixels for hand in tracked))
        if len(tracked) == 2:
            self._keep_apart(*tracked)
        if not tracked:
            self.search(frame)
        return [hand.observe(frame.of(hand.side), covered) for hand in self.hands]

    def search(self, frame: Frame) -> None:
        """For those that are lost, once a frame, if a search can be afforded."""
        if self.tracker is None or frame.image is None or frame.problem or frame is self._searched:
            return
        lost = [hand for hand in self.hands if not hand.track]
        if lost and all(hand.savings >= SEARCH_COST for hand in lost):
            self._searched, known = frame, self._tracked()
            found = self.tracker.search(frame.image, known)
            found = [new for new in found if not any(map(new.coincides_with, known))]
            for hand in lost:
                hand.track = hand.choose(found, frame, len(frame.image))

    def _tracked(self) -> list[Detection]:
        return [hand.track.hand for hand in self.hands if hand.track]

    def _keep_apart(self, left: Detection, right: Detection) -> None:
        """Where hands meet, a crop can slide from one to the other. Such a hand is lost at once."""
        if left.distance_to(right) < SAME_PLACE:
            most = DOUBT_AS_ONE if left.coincides_with(right) else DOUBT_WHEN_NEAR
            for hand, doubt in zip(self.hands, (left.rightness, 1 - right.rightness), strict=True):
                if doubt > most:
                    hand.track = None
