"""Take up a finger's slack in a pinch: close on until its current shows the thumb, and remember.

Safety does not rest on this. It acts only where fingertips meet, which gives way by the degree.
"""

import numpy as np

from rig.helpers import config

SEARCH_DEG_S = 20.0  # the finger trails its servo by about 0.1 s, so it overshoots by 2 degrees
FULL_PRESS = 0.9  # of self_collision.Free.press


class Slack:
    def __init__(self) -> None:
        self.degrees = np.zeros(4)  # how much further than the model's each finger must close
        self._felt_at = np.zeros(4)
        self._is_numb = np.zeros(4, bool)

    def feel(
        self, press: np.ndarray, is_there: np.ndarray, currents: np.ndarray, dt: float
    ) -> None:
        """(4,) each. `is_there`: the finger and the thumb have come as far as they were told."""
        pinching = press > FULL_PRESS
        if not pinching.any():
            return
        touches, strains = currents > config.TOUCH_MA, currents > config.OVERCURRENT_MA
        searches = pinching & is_there & ~touches & ~self._is_numb
        self.degrees += SEARCH_DEG_S * dt * (1 * searches - (pinching & strains))
        self.degrees = self.degrees.clip(0)
        self._felt_at = np.where(pinching & touches, self.degrees, self._felt_at)
        # With no touch at any slack, the current may be hiding it: do not press so hard again.
        failed = self.degrees > config.MOST_SLACK_DEG
        self._is_numb |= failed
        self.degrees[failed] = self._felt_at[failed]
