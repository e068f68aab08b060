"""Measure where the thumb meets each finger in the twin, and write rig/sim/contacts.npz.

python -m tools.measure_contacts      (about three minutes)
"""

import numpy as np

from rig.sim import contacts, kinematics, vendor_model
from rig.sim.contacts import NEVER, SHAPE, Span
from rig.sim.twin import Twin, mujoco

FINGER_DEG = np.arange(20.0, 91, 2)  # none reaches the thumb sooner
FINE_DEG = np.arange(20.0, 90.1, 0.5)
SEEN_MM = 4.0  # gaps are measured up to this, so that a first touch can be interpolated
DIGITS = ("index", "middle", "ring", "pinky")

CLEARANCE_MM = 1.0
# In motion, a knuckle lags while the other two joints lead, and the thumb's swing overshoots.
LAGS_DEG, MOVING_CLEARANCE_MM, OVERSHOOT_DEG = (0, 12, 24), 2.0, 4.0
# How far a finger may be pulled beyond its first touch. That is for pinches, so it fades out...
PRESS_DEG = 8.0
PRESS_BY_START = ((52, 60), (1, 0))  # ... as the finger curls, and becomes a short, stiff lever
PRESS_BY_OVERLAP = ((3, 10), (0, 1))  # ... if it only catches the thumb's edge (mm), and hooks it
PRESS_BY_END = ((73, 77), (1, 0))  # ... as the thumb meets the finger's middle, not its tip
PRESS_BY_CURL = ((36, 41), (1, 0))  # ... as the thumb turns its nail to the finger


class Gauge:
    def __init__(self) -> None:
        twin = Twin()
        self._model, self._data = model, _ = twin.model, twin.data
        bodies = [model.body(body).name for body in model.geom_bodyid]
        self._finger_of = np.array(
            [next((n for n, digit in enumerate(DIGITS) if digit in body), 4) for body in bodies]
        )
        is_thumb, is_solid = np.array(["thumb" in body for body in bodies]), model.geom_contype > 0
        model.geom_contype[:] = is_solid & is_thumb
        model.geom_conaffinity[:] = is_solid & (self._finger_of < 4)
        model.geom_margin[is_thumb] = model.body_margin[:] = SEEN_MM / 1000
        model.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_MIDPHASE.value  # it has no margins

    def overlaps(self, thumb: np.ndarray, lag: float) -> np.ndarray:
        """(4, FINE_DEG) millimetres by which each finger overlaps the thumb; below 0, the gap."""
        commands = np.column_stack([np.tile(thumb, (len(FINGER_DEG), 1)), *[FINGER_DEG] * 4])
        bent = kinematics.bend(commands)
        fingers = bent[:, 4:].reshape(-1, 4, 3)
        lags = np.minimum(lag, np.minimum(fingers[..., 0], 90 - fingers[..., 1]))
        bent[:, 4:] += (lags[..., None] * (-1, 1, 1)).reshape(-1, 12)
        found, data = np.full((4, len(FINGER_DEG)), -SEEN_MM), self._data
        for column, angles in enumerate(np.radians(bent)):
            data.qpos[vendor_model.JOINTS] = angles
            mujoco.mj_kinematics(self._model, data)
            mujoco.mj_collision(self._model, data)
            if data.ncon:
                touched = self._finger_of[data.contact.geom].min(axis=1)
                np.maximum.at(found[:, column], touched, -1000 * data.contact.dist)
        return np.array([np.interp(FINE_DEG, FINGER_DEG, row) for row in found], np.float32)


def ends(is_inside: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first angle that is inside, and the last at this or any lesser flex and curl."""
    first = np.where(is_inside, FINE_DEG, NEVER).min(axis=-1)
    last = np.where(is_inside, FINE_DEG, 0).max(axis=-1)
    last[last == FINE_DEG[-1]] = NEVER
    return first, np.maximum.accumulate(np.maximum.accumulate(last, axis=1), axis=2)


def spans(overlap: np.ndarray) -> Span:
    """(LAGS_DEG, *SHAPE, 4, FINE_DEG) -> (*SHAPE, 4) for each field."""
    start, end = ends(overlap[0] >= -CLEARANCE_MM)
    curl = np.indices(SHAPE)[2, ..., None] * contacts.STEP_DEG
    press = PRESS_DEG * np.interp(start, *PRESS_BY_START) * np.interp(curl, *PRESS_BY_CURL)
    press *= np.interp(overlap[0].max(axis=-1), *PRESS_BY_OVERLAP) * np.interp(end, *PRESS_BY_END)
    # A thumb that has passed through a finger's arc is inside it: the finger is always in front.
    is_inside = (start == NEVER) & (end > 0)
    start[is_inside], end[is_inside] = NEVER - 1, NEVER

    arc_start, arc_end = ends(overlap.max(axis=0) >= -MOVING_CLEARANCE_MM)
    reach = round(OVERSHOOT_DEG / contacts.STEP_DEG)
    around = (np.arange(SHAPE[0]) + np.arange(-reach, reach + 1)[:, None]).clip(0, SHAPE[0] - 1)
    arc_start, arc_end = arc_start[around].min(axis=0), arc_end[around].max(axis=0)
    return Span(start, end, start + press, arc_start, np.maximum(arc_end, end))


def save(overlap: np.ndarray) -> None:
    table = np.moveaxis(np.round(spans(overlap)).astype(np.uint8), -1, 1)  # packs best this way
    np.savez_compressed(contacts.PATH, spans=np.ascontiguousarray(table))


def main() -> None:
    gauge, thumbs = Gauge(), np.array(list(np.ndindex(SHAPE))) * contacts.STEP_DEG
    found = np.array([[gauge.overlaps(thumb, lag) for thumb in thumbs] for lag in LAGS_DEG])
    save(found.reshape(len(LAGS_DEG), *SHAPE, 4, -1))


if __name__ == "__main__":
    main()
