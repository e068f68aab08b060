"""The poses that every policy should know, as the bundled people make them."""

from functools import cache

import numpy as np

from rig import bundled
from rig.helpers import landmarks, poses
from rig.learn import regions, shapes

# What the robot is expected to do for each, in degrees.
JOINTS = {
    "open": poses.NAMED["open"],
    "fist": poses.NAMED["fist"],
    "pointing": (15, 25, 30, 0, 75, 75, 75),
} | {name: poses.NAMED[name] for name in poses.PINCHES}
DESCRIPTIONS = {"open": "the open hand", "fist": "the fist", "pointing": "the pointing hand"} | {
    name: f"the {name.removeprefix('pinch_')} pinch" for name in poses.PINCHES
}
# A shape is a standard pose if this many examples of that pose are within this distance of it.
NEIGHBOURS, SAME_POSE = 5, 2.0
SURE_PINCH = 0.9  # of the pinch rule's weight
INDEX, MIDDLE = 1, 2  # of landmarks.bones


def _fists(pointing: np.ndarray) -> np.ndarray:
    """No photo shows a fist, so curl each pointing hand's index finger like its middle finger."""
    bones = landmarks.bones(landmarks.points(pointing))
    lengths = landmarks.length(bones[:, INDEX, 1:])[..., None]
    bones[:, INDEX, 1:] = landmarks.unit(bones[:, MIDDLE, 1:]) * lengths
    return landmarks.from_bones(bones)


def examples(people: bundled.People) -> dict[str, np.ndarray]:
    """(N, 63) for each name, leaving out those that the tracker clearly got wrong."""
    found = {name: people.obs[people.pose == name] for name in JOINTS if name != "fist"}
    found["fist"] = _fists(found["pointing"])
    return {name: found[name][shapes.held(shapes.measures(found[name]))] for name in JOINTS}


@cache
def example_shapes() -> dict[str, np.ndarray]:
    return {name: shapes.measures(obs) for name, obs in examples(bundled.people()).items()}


@cache
def rest() -> np.ndarray:
    """(11,) the usual open hand."""
    return np.median(example_shapes()["open"], axis=0)


def distances(hand_shapes: np.ndarray, rank: int = 1) -> np.ndarray:
    """(N, 11) -> (N, poses): how far each shape is from each standard pose."""
    return np.column_stack(
        [shapes.nearest(hand_shapes, s, rank) for s in example_shapes().values()]
    )


@cache
def pinches() -> list[regions.PinchRegion]:
    return regions.pinch_regions(bundled.people())


def classify(hand_shapes: np.ndarray) -> np.ndarray:
    """(N, 11) -> (N,) names; empty where a shape is no standard pose."""
    apart = distances(hand_shapes, NEIGHBOURS)
    names = np.array(list(JOINTS))[apart.argmin(axis=1)]
    names[apart.min(axis=1) > SAME_POSE] = ""
    for pinch in pinches():  # whatever the default policy takes for a pinch is one
        names[pinch.weight(hand_shapes) > SURE_PINCH] = pinch.name
    return names
