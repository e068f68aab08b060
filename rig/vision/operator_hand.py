"""Which of the hands in view is the operator's, whether it is left or right, and its pose."""

import math

import numpy as np

from rig.helpers import config, landmarks
from rig.vision.detection import Detection, Tracker
from rig.vision.frame import Frame, Observation

SURE_VOTES = 8.0  # confident frames that settle a side, and that it takes to give a hand up
POINTING_DOWN = 0.7  # cosine of the angle from straight down
HANGING_BELOW = 0.65  # of the picture's height, for the wrist
HANGING_PALM = 0.1  # of the picture's height: a palm this small is on a body, far from the camera
# A search is dearer than following. Each frame earns 1, so an empty room costs no more than a hand,
# and the savings let us search every frame just after losing one.
SEARCH_COST, COST_PER_HAND, MOST_SAVED = 1.6, 1.0, 20.0

NO_HAND = "hold a hand up to the camera"
SHOW_PALM = "show your palm"


def _downwardness(hand: Detection) -> float:
    dx, dy = hand.pixels[landmarks.MIDDLE_MCP] - hand.pixels[landmarks.WRIST]
    return float(dy / max(math.hypot(dx, dy), 1e-6))


def _hangs(hand: Detection, height: int) -> bool:
    wrist, knuckle = hand.pixels[[landmarks.WRIST, landmarks.MIDDLE_MCP]]
    by_the_body = wrist[1] > HANGING_BELOW * height or math.dist(wrist, knuckle) < (
        HANGING_PALM * height
    )
    return _downwardness(hand) > POINTING_DOWN and bool(by_the_body)


class OperatorHand:
    """Picks one hand and keeps to it. Once its side is settled, the other is never followed."""

    def __init__(self, tracker: Tracker | None, side: str | None) -> None:
        self.side = side
        self.ignored = ""  # why a hand that was in view was passed over, the last time one was
        self._tracker = tracker
        self._side_is_given = side is not None
        self._hand: Detection | None = None
        self._votes = 0.0  # for right, against left
        self._leaning = side or "right"  # the best guess so far
        self._savings = MOST_SAVED
        self._absence = NO_HAND
        self._validator = landmarks.PoseValidator()

    def see(self, frame: Frame) -> Observation:
        if frame.still:  # photos have no past, and may be of different hands
            self._hand, self._savings, self._validator = None, MOST_SAVED, landmarks.PoseValidator()
            self.side = self.side if self._side_is_given else None
        if frame.problem:
            return Observation(frame.problem, self._leaning)
        if frame.image is None:
            self._leaning = frame.side if frame.side in config.SIDES else self._leaning
            return self._judge(frame, frame.world, None, frame.side)
        self._savings = min(self._savings + 1, MOST_SAVED)
        self._hand = self._follow(frame.image) or self._search(frame.image, frame.still)
        if self._hand is None:
            return Observation(self._absence, self._leaning)
        return self._judge(frame, self._hand.world, self._hand.pixels, self.side or self._leaning)

    def _follow(self, image: np.ndarray) -> Detection | None:
        hand = self._tracker.follow(image, self._hand) if self._tracker and self._hand else None
        if hand is None:
            return None
        self._votes = min(max(self._votes + 2 * hand.rightness - 1, -SURE_VOTES), SURE_VOTES)
        if abs(self._votes) > 1:  # more than one frame's worth
            self._leaning = "right" if self._votes > 0 else "left"
        if abs(self._votes) < SURE_VOTES:
            return hand
        self.side = self.side or self._leaning
        return hand if self._leaning == self.side else None  # the crop slid on to the other hand

    def _search(self, image: np.ndarray, still: bool) -> Detection | None:
        if self._tracker is None or self._savings < SEARCH_COST:
            return None
        in_view = self._tracker.search(image)
        self._savings -= SEARCH_COST + COST_PER_HAND * len(in_view)
        if self.side:
            wanted = [hand for hand in in_view if hand.side == self.side]
        else:
            wanted = [hand for hand in in_view if still or not _hangs(hand, len(image))]
        self._absence = NO_HAND
        if in_view and not wanted:
            self._pass_over()
        if not wanted:
            return None
        hand = min(wanted, key=lambda hand: (_downwardness(hand) > 0, -hand.size))
        self._votes, self._leaning = 2 * hand.rightness - 1, hand.side
        return hand

    def _pass_over(self) -> None:
        other = "left" if self.side == "right" else "right"
        if self.side:
            self._absence = f"show your {self.side} hand, or run with --hand {other}"
        else:
            self._absence = "raise a hand, or name it with --hand"
        self.ignored = self._absence

    def _judge(
        self, frame: Frame, world: np.ndarray | None, pixels: np.ndarray | None, side: str
    ) -> Observation:
        if world is None or np.isnan(obs := landmarks.extract_features(world, side))[0]:
            return Observation(NO_HAND, self._leaning)
        if self.side not in (None, side):
            self._pass_over()
            return Observation(self._absence, self._leaning)
        believed = self._validator.accepts(obs, frame.t)
        return Observation("" if believed else SHOW_PALM, side, world, pixels, obs)
