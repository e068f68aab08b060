"""Take up a finger's slack in a pinch: close on until its current shows the thumb, and remember.

Safety does not rest on the current. Until that rises, a finger goes no further than would be
harmless on a hand with no slack.
"""

import numpy as np

from rig.hand.self_collision import Free
from rig.helpers import config

SEARCH_DEG_S = 20.0
AGAIN_DEG_S = 100.0  # over what an earlier, short pinch has searched
BLIND_DEG = config.MOST_SLACK_DEG + 3  # past its gate, where the slackest finger has just touched
HINT_MA = 1250.0  # at a pinch's angle, an empty finger draws about 900
PATIENCE_S = 0.25  # at BLIND_DEG, as a finger trails its servo


class Slack:
    def __init__(self) -> None:
        self.degrees = np.zeros(4)  # how much further than the model's each finger must close
        self._felt_at, self._searched = np.zeros(4), np.zeros(4)
        self._blind_s = np.zeros(4)

    def feel(self, free: Free, is_there: np.ndarray, currents: np.ndarray, dt: float) -> None:
        """(4,) each. `is_there`: the finger and the thumb have come as far as they were told."""
        if not (free.pinches.any() or self._searched.any()):  # nothing to feel for, or to forget
            return
        touches, strains = currents > config.TOUCH_MA, currents > config.OVERCURRENT_MA
        searches = free.pinches & is_there & ~touches
        is_blind = (free.past_gate >= BLIND_DEG) & (currents < HINT_MA)
        speed = np.where(self.degrees < self._searched, AGAIN_DEG_S, SEARCH_DEG_S)
        self.degrees += dt * (
            speed * (searches & ~is_blind) - SEARCH_DEG_S * (free.pinches & strains)
        )
        self.degrees = self.degrees.clip(0, config.MOST_SLACK_DEG)
        is_felt = free.pinches & touches
        self._felt_at = np.where(is_felt, self.degrees, self._felt_at)
        self._searched = np.maximum(self._searched * ~is_felt, self.degrees)
        # With no touch at any slack, the current may be hiding it: do not press so hard again.
        self._blind_s += dt * (searches & is_blind)
        self._blind_s *= ~is_felt
        gives_up = (self._blind_s > PATIENCE_S) | (free.past_gate <= 0)
        self.degrees = np.where(gives_up, self._felt_at, self.degrees)
