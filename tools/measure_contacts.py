"""Measure where the thumb meets each finger in the twin, and write rig/hand/contacts.npz.

python -m tools.measure_contacts      (about a minute)
"""

import numpy as np

from rig.hand import contacts, kinematics
from rig.hand.contacts import NEVER, SHAPE, STEP_DEG, UNITS_PER_DEG, drawn_back
from rig.helpers import config
from rig.sim import vendor_model
from rig.sim.twin import Twin, mujoco

FINGER_DEG = np.arange(20.0, 91, 2)  # none reaches the thumb sooner
FINE_DEG = np.arange(20.0, 90.1, 0.5)
SEEN_MM = 6.0  # gaps are measured up to this, so that a first touch can be interpolated
DIGITS = ("index", "middle", "ring", "pinky")
THUMBS = np.moveaxis(np.indices(SHAPE), 0, -1) * STEP_DEG  # (*SHAPE, 3)
FLOOR = (config.WIRE_FLOOR_DEG,) * 3

MARGIN_MM = 1.0
ARC_MARGIN_MM = 4.0
# Cliffs in the table are filled in to these slopes, in degrees a degree: a cliff would be a jump.
DEPTH_SLOPE, GATE_SLOPE = 0.8, 0.4
DEPTHS_DEG = np.arange(-30.0, 91)
# A fingertip may press on the thumb's tip. That fades out...
PINCH_BY_START = ((52, 60), (1, 0))  # ... as the finger curls, and becomes a short, stiff lever
PINCH_BY_OVERLAP = ((3, 10), (0, 1))  # ... if it only catches the thumb's edge (mm), and hooks it
PINCH_BY_END = ((73, 77), (1, 0))  # ... as the thumb meets the finger's middle, not its tip
PINCH_BY_CURL = ((36, 41), (1, 0))  # ... as the thumb turns its nail to the finger
PINCH_SLOPE = 0.15  # a degree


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

    def overlaps(self, thumb: np.ndarray) -> np.ndarray:
        """(4, FINE_DEG) millimetres by which each finger overlaps the thumb; below 0, the gap."""
        commands = np.column_stack([np.tile(thumb, (len(FINGER_DEG), 1)), *[FINGER_DEG] * 4])
        found, data = np.full((4, len(FINGER_DEG)), -SEEN_MM), self._data
        for column, angles in enumerate(np.radians(kinematics.bend(commands))):
            data.qpos[vendor_model.JOINTS] = angles
            mujoco.mj_kinematics(self._model, data)
            mujoco.mj_collision(self._model, data)
            if data.ncon:
                touched = self._finger_of[data.contact.geom].min(axis=1)
                np.maximum.at(found[:, column], touched, -1000 * data.contact.dist)
        return np.array([np.interp(FINE_DEG, FINGER_DEG, row) for row in found], np.float32)


def on_the_way_back(extreme: np.ufunc, values: np.ndarray) -> np.ndarray:
    """The extreme at this or any lesser flex and curl, so that drawing back is always safe."""
    return extreme.accumulate(extreme.accumulate(values, axis=1), axis=2)


def filled(values: np.ndarray, slope: float, axes: tuple[int, ...] = (0, 1, 2)) -> np.ndarray:
    """The least field that is nowhere below `values`, and nowhere steeper than `slope`."""
    for axis in axes:
        angles = np.arange(SHAPE[axis]) * STEP_DEG
        cone = slope * abs(angles[:, None] - angles)
        values = np.moveaxis((np.moveaxis(values, axis, -1)[..., None, :] - cone).max(-1), -1, axis)
    return values


def depth_in_arc(nearest_mm: np.ndarray) -> np.ndarray:
    """(*SHAPE, 4) overlap with each finger's whole arc -> degrees of drawing back to clear it."""
    beyond = on_the_way_back(np.maximum, nearest_mm) + ARC_MARGIN_MM
    depth, before = np.full(beyond.shape, DEPTHS_DEG[0]), None
    for back in DEPTHS_DEG:
        poses = [drawn_back(thumb, back, FLOOR) for thumb in THUMBS[0].reshape(-1, 3).tolist()]
        nodes = np.minimum(np.divide(poses, STEP_DEG), np.subtract(SHAPE, 1))
        nearest = [rounded(nodes).astype(int).T for rounded in (np.floor, np.ceil)]
        now = np.mean([beyond[:, flex, curl] for _, flex, curl in nearest], 0).reshape(depth.shape)
        if before is not None:
            leaves = (before > 0) & (now <= 0)
            depth[leaves] = back + now[leaves] / (before - now)[leaves]
        before = now
    return filled(depth, DEPTH_SLOPE, axes=(0,))


def save(overlap: np.ndarray) -> None:
    """`overlap` is (*SHAPE, 4, FINE_DEG) millimetres."""
    is_near = overlap >= -MARGIN_MM
    start = np.where(is_near, FINE_DEG, NEVER).min(axis=-1)
    end = np.where(is_near, FINE_DEG, 0).max(axis=-1)
    end = on_the_way_back(np.maximum, np.where(end == FINE_DEG[-1], NEVER, end))
    pinch = np.interp(start, *PINCH_BY_START) * np.interp(THUMBS[..., 2:], *PINCH_BY_CURL)
    pinch *= np.interp(overlap.max(axis=-1), *PINCH_BY_OVERLAP) * np.interp(end, *PINCH_BY_END)

    in_range = FINE_DEG <= config.FINGER_TRAVEL_CAP_DEG
    depth = depth_in_arc(overlap[..., in_range].max(axis=-1))
    gate = -filled(-on_the_way_back(np.minimum, start), GATE_SLOPE)
    gate = gate.clip(None, config.FINGER_TRAVEL_CAP_DEG)
    arcs = np.stack([depth, gate, filled(pinch, PINCH_SLOPE)], axis=-2)
    np.savez_compressed(
        contacts.PATH,
        arcs=np.round(arcs * UNITS_PER_DEG).astype(np.int16),
        spans=np.round(np.stack([start, end], axis=-2)).astype(np.uint8),
    )


def main() -> None:
    gauge = Gauge()
    found = np.array([gauge.overlaps(thumb) for thumb in THUMBS.reshape(-1, 3)])
    save(found.reshape(*SHAPE, 4, -1))


if __name__ == "__main__":
    main()
