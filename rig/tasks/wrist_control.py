"""From the operator's wrist, as one camera sees it, to the twin's. It works as a mouse does: only
movement counts, so nothing jumps when a hand is found, and an error in depth does no harm."""

import numpy as np

from rig.sample import Sighting
from rig.sim import table

FROM_CAMERA = -np.array([[1, 0, 0], [0, 0, 1], [0, 1, 0]])  # which faces the operator
GAIN = np.array([1.5, 1.0, 1.5])  # least in depth, which is measured worst
ACROSS_S, DEPTH_S, TURN_S = 0.05, 0.25, 0.25  # time constants of the smoothing
DEAD_DEG = 15.0  # closing a hand seems to turn it by up to this much


class WristControl:
    def __init__(self) -> None:
        self.pose, self.has_let_go = table.HOME.copy(), False
        self._t: float | None = None  # of the last frame, if it was followed

    def recentre(self, pose: np.ndarray) -> None:
        """Wherever the operator's wrist is next seen stands for this pose."""
        self.pose, self._t = pose.copy(), None

    def __call__(self, sample: Sighting) -> np.ndarray:
        """(6,). It stays as it is while the hand is lost, or has let go."""
        wrist = sample.wrist if sample.followed and not self.has_let_go else None
        if wrist is None or not wrist[2, 3] > 0:
            self._t = None
            return self.pose
        # A direction is measured far better than a distance, so the two are smoothed apart.
        seen, turn = np.r_[wrist[:2, 3] / wrist[2, 3], wrist[2, 3]], FROM_CAMERA @ wrist[:3, :3]
        if self._t is None:
            self._seen, self._turn, self._start = seen, turn, (turn, self.pose[3:])
            self._t = sample.t
        dt, self._t, before = sample.t - self._t, sample.t, self._position()
        shares = 1 - np.exp(-dt / np.array([ACROSS_S, ACROSS_S, DEPTH_S, TURN_S]))
        self._seen = self._seen + shares[:3] * (seen - self._seen)
        self._turn = self._turn + shares[3] * (turn - self._turn)
        angles = table.angles_of(self._turn @ self._start[0].T)
        angles = self._start[1] + angles - angles.clip(-DEAD_DEG, DEAD_DEG)
        position = self.pose[:3] + GAIN * (self._position() - before)
        self.pose = np.r_[position, angles].clip(*table.REACH)
        return self.pose

    def _position(self) -> np.ndarray:
        return FROM_CAMERA @ (np.r_[self._seen[:2], 1] * self._seen[2])
