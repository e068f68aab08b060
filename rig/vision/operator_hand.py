"""Which of the hands in view is the operator's, whether it is left or right, and its pose."""

import math
from collections.abc import Sequence

import numpy as np

from rig.helpers import config, landmarks, mapping
from rig.vision.detection import Detection, Tracker
from rig.vision.frame import Frame, Observation
from rig.vision.visibility import OVERLAPPING, overlap, why_not_visible

# Each frame votes for a side, from -1 (surely left) to 1. This many confirm a hand, and settle it.
CONFIRMING_VOTES, SURE_VOTES = 1.5, 8.0
CONFIRMING_S = 0.03  # that a new hand must last: one false detection must never arm the robot
# A lost hand comes back within these metres of where it was: an arm can be raised or lowered
# unseen, and other people stand to the side. Its size has then changed by this ratio at most.
SIDEWAYS_M, UP_OR_DOWN_M, SIZE_RATIO = 0.28, 0.9, 1.5
SCALE_RATE = 0.15  # for each frame
OFFER_S, OPEN_DEG = 1.0, 35.0  # any other must be held up for this long, with no finger bent more
EAGER_S, IDLE_EVERY = 1.0, 3  # it searches in each frame after any hand was seen; later, less often

NO_HAND = "hold a hand up to the camera"
NOT_CONFIRMED = "hold your hand in view"
NOT_OFFERED = "to take over, hold your hand up, open, for a second"
SHOW_PALM = "show your palm"


def _is_offered(hand: Detection) -> bool:
    bends = mapping.raw_signals(landmarks.extract_features(hand.world, hand.side))[3:]
    return hand.downwardness < 0 and bool(bends.max() < OPEN_DEG)


class _Track:
    """One hand through time."""

    def __init__(self, hand: Detection, t: float) -> None:
        self.votes, self.side, self.confirmed = 0.0, hand.side, False
        self.found_at = self.open_since = t
        self.update(hand)

    def update(self, hand: Detection) -> None:
        self.hand = hand
        self.votes = min(max(self.votes + 2 * hand.rightness - 1, -SURE_VOTES), SURE_VOTES)
        if abs(self.votes) > 1:  # more than one frame's worth
            self.side = "right" if self.votes > 0 else "left"


class OperatorHand:
    """Picks one hand and keeps to it. Once its side is settled, the other is never followed; or,
    for config.ANY, not until this one is lost or lowered."""

    def __init__(self, side: str | None) -> None:
        self._takes_any = side == config.ANY
        self.side = self._given_side = side = None if self._takes_any else side
        self.track: _Track | None = None
        self.ignored = ""  # why a hand that was in view was passed over, the last time one was
        self._shown_side = side or "right"  # of the last hand that was followed
        self._absence = NO_HAND
        self._last: Detection | None = None  # the operator's hand
        self._scale = 0.0  # its usual pixels for each metre
        self._last_at = self.seen_at = 0.0  # when that was followed, and when any hand was seen

    @property
    def is_found(self) -> bool:
        return self.track is not None and (self.track.confirmed or self._could_be(self.track.hand))

    def keep_up(self, frame: Frame, tracker: Tracker) -> None:
        # Photos have no past, and may be of different hands.
        if frame.still or (frame.problem and self._takes_any):
            self.side = self._given_side
        if frame.still or frame.problem or frame.image is None:
            self.track = None
            return
        if track := self.track:
            self.seen_at = frame.t
            if track.confirmed:
                hand = tracker.follow(frame.image, track.hand, self.side or track.side)
            else:
                hand = tracker.look_at(frame.image, track.hand)
            self.track = track if hand and self._goes_on(track, hand, frame.t) else None
        if self._takes_any and (not self.track or self.track.hand.hangs(len(frame.image))):
            self.track = self.side = None

    def look_back(self, image: np.ndarray, t: float, tracker: Tracker) -> None:
        """For a while after a loss, where it was."""
        if self._last and t - self._last_at < EAGER_S:
            hand = tracker.look_at(image, self._last)
            is_lowered = hand and self._takes_any and hand.hangs(len(image))
            if hand and hand.side == self._shown_side and self._could_be(hand) and not is_lowered:
                self.track = _Track(hand, t)

    def choose(self, found: list[Detection], frame: Frame, height: int) -> None:
        if self.side:
            wanted = [hand for hand in found if hand.side == self.side]
        else:
            wanted = [hand for hand in found if frame.still or not hand.hangs(height)]
        self._absence = NO_HAND
        if found and not wanted:
            self.seen_at = frame.t
            self._pass_over()
        best = max(wanted, key=self._claim, default=None)
        if best and not (self.track and self._claim(self.track.hand)[:2] >= self._claim(best)[:2]):
            self.track = _Track(best, frame.t)

    def observe(self, frame: Frame, covered: bool) -> Observation:
        if frame.image is None:
            frame = frame.of(self._shown_side if self._takes_any else self.side)
            if self._takes_any and frame.other and not frame.has_hand:
                frame = frame.other
            return self._judge(frame, None, frame.side, frame.problem)
        if (track := self.track) is None:
            return Observation(frame.problem or self._absence, self._shown_side)
        problem = OVERLAPPING if covered else ""
        if not frame.still:
            problem = problem or why_not_visible(frame.image, track.hand.pixels)
            if not track.confirmed:
                problem = problem or (NOT_CONFIRMED if self.is_found else NOT_OFFERED)
            elif not problem and (self._last or abs(track.votes) == SURE_VOTES):  # not a glimpse
                self._remember(track.hand, frame.t)
        return self._judge(frame, track.hand, self.side or track.side, problem)

    def _remember(self, hand: Detection, t: float) -> None:
        """Its scale is averaged, as the last frames before a loss are the worst."""
        rate = SCALE_RATE if self._last and self._could_be(hand) else 1
        self._scale += rate * (hand.scale - self._scale)
        self._last, self._last_at = hand, t

    def _could_be(self, hand: Detection) -> bool:
        """Is it where the operator's hand could be, at about its size?"""
        if self._last is None:
            return True
        x, y = (hand.pixels - self._last.pixels)[landmarks.MIDDLE_MCP] / self._scale
        is_near = math.hypot(x / SIDEWAYS_M, y / UP_OR_DOWN_M) < 1
        return is_near and 1 / SIZE_RATIO < hand.scale / self._scale < SIZE_RATIO

    def _claim(self, hand: Detection) -> tuple[bool, bool, bool, float]:
        could_be = self._could_be(hand)
        return could_be, not could_be and _is_offered(hand), hand.downwardness < 0, hand.scale

    def _goes_on(self, track: _Track, hand: Detection, t: float) -> bool:
        read_as = (self.side or track.side) if track.confirmed else hand.side
        track.update(hand)
        if abs(track.votes) == SURE_VOTES:
            self.side = self.side or track.side
        if self.side not in (None, track.side):
            return False  # mislabelled, or the crop slid on to the other hand
        if not track.confirmed:
            track.open_since = track.open_since if _is_offered(hand) else t
            is_sure = abs(track.votes) >= CONFIRMING_VOTES and t - track.found_at >= CONFIRMING_S
            track.confirmed = is_sure and (self._could_be(hand) or t - track.open_since >= OFFER_S)
        track.confirmed &= read_as == track.side  # or its landmarks are the other hand's
        return True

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
        if not (problem or landmarks.possible(obs)):
            problem = SHOW_PALM
        if not problem:
            self._shown_side = side
        return Observation(problem, side, world, pixels, obs, hand.doubt if hand else None)


class OperatorHands:
    """One hand; or the left and the right, which share a tracker and are never confused."""

    def __init__(self, tracker: Tracker | None, sides: Sequence[str | None]) -> None:
        self.tracker, self.hands = tracker, [OperatorHand(side) for side in sides]
        self._frames = 0
        self._searched: Frame | None = None

    def see(self, frame: Frame) -> list[Observation]:
        """While one is in view, the other is left to `search`: that can wait for the commands."""
        self._frames += 1
        if self.tracker:
            for hand in self.hands:
                hand.keep_up(frame, self.tracker)
        if not self._tracked():
            self.search(frame)
        tracked = self._tracked()
        covered = len(tracked) == 2 and overlap(*(hand.pixels for hand in tracked))
        if covered:  # a crop can slide from one to the other. Such a hand is lost at once
            for hand, seen in zip(self.hands, tracked, strict=True):
                hand.track = hand.track if seen.side == hand.side else None
        return [hand.observe(frame, covered) for hand in self.hands]

    def search(self, frame: Frame) -> None:
        """For those that are lost, once a frame at most."""
        lost = [hand for hand in self.hands if not hand.is_found]
        is_eager = lost == self.hands and any(frame.t < hand.seen_at + EAGER_S for hand in lost)
        is_due = is_eager or frame.still or self._frames % IDLE_EVERY == 0
        if not (lost and is_due and self.tracker) or frame is self._searched:
            return
        self._searched = frame
        if frame.image is not None and not frame.problem:
            for hand in lost:
                hand.look_back(frame.image, frame.t, self.tracker)
            lost, known = [hand for hand in lost if not hand.is_found], self._tracked()
            found = self.tracker.search(frame.image, known) if lost else []
            found = [new for new in found if not any(map(new.coincides_with, known))]
            for hand in lost:
                hand.choose(found, frame, len(frame.image))

    def _tracked(self) -> list[Detection]:
        return [hand.track.hand for hand in self.hands if hand.track]
