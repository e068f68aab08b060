"""The physics of rig.sim.table."""

from collections.abc import Iterable

import numpy as np

from rig.hand.scene import ObjectState, Phase
from rig.sim import table, vendor_model
from rig.sim.objects import OBJECTS
from rig.sim.twin import Tendons, mujoco

STEP_S = 1 / 150
# Each of the wrist's joints is a servo: stiffness, damping and most force, in SI units.
SLIDES, HINGES = (3000, 130, 40), (40, 1.8, 6)
# MuJoCo takes the larger of two frictions. The first is the vendor's, for its own cube.
OBJECT_FRICTION, TABLE_FRICTION = 0.3, 0.4
ROLLING_M = 0.0005  # resistance to rolling, as on a mat. With none, a can would wobble for ever
SI = np.r_[[1] * 3, [np.pi / 180] * 3]
AXES = {"x": "1 0 0", "y": "0 1 0", "z": "0 0 1", "yaw": "0 0 1", "pitch": "1 0 0", "roll": "0 1 0"}
QPOS = [0, 1, 2, 5, 4, 3]  # from table.WRIST's order to that of AXES, and back


class TableTwin(Tendons):
    def __init__(self, name: str, bins: Iterable[tuple[float, float]]) -> None:
        joints = "".join(
            f'<joint name="{joint}" type="{"slide" if n < 3 else "hinge"}" axis="{axis}" '
            f'armature="{1 if n < 3 else 0.02}" damping="0" frictionloss="0" limited="false"/>'
            for n, (joint, axis) in enumerate(AXES.items())
        )
        mount = f'{joints}<inertial pos="0 0 0" mass="0.01" diaginertia="1e-5 1e-5 1e-5"/>'
        super().__init__(vendor_model.upright(_xml(name, bins), mount, "0.5 -0.5 -0.5 -0.5"))
        self.name, self._geom = name, self.model.geom("object").id
        self._is_hand = (
            self.model.body_rootid[self.model.geom_bodyid]
            == self.model.body_rootid[self.model.body("palm").id]
        )

    def reset(self, wrist: np.ndarray, position: np.ndarray) -> None:
        """Stand the object at this (2,) position."""
        mujoco.mj_resetData(self.model, self.data)
        self.data.qpos[:6] = (wrist * SI)[QPOS]
        self.data.qpos[-7:-4] = *position, OBJECTS[self.name].half_size[2] / 1000
        self.steer(wrist)

    def steer(self, wrist: np.ndarray) -> None:
        self.data.ctrl[-6:] = (wrist * SI)[QPOS]

    @property
    def wrist(self) -> np.ndarray:
        return self.data.qpos[QPOS] / SI

    @property
    def position(self) -> np.ndarray:
        """(3,) of the object's centre."""
        return self.data.qpos[-7:-4].copy()

    @property
    def turn(self) -> np.ndarray:
        """(3, 3) from the object's frame to the table's."""
        return self.data.geom_xmat[self._geom].reshape(3, 3).copy()

    def touches(self) -> np.ndarray:
        """(N, 3): where the hand touches the object."""
        geoms = self.data.contact.geom
        is_grip = (geoms == self._geom).any(axis=1) & self._is_hand[geoms].any(axis=1)
        return self.data.contact.pos[is_grip]

    def object(self) -> ObjectState:
        phase = Phase.HELD if len(self.touches()) else Phase.WAITING
        return ObjectState(self.name, phase, np.nan, 1000 * self.position, self.turn)


def _xml(name: str, bins: Iterable[tuple[float, float]]) -> str:
    thing, half, height = OBJECTS[name], table.BIN_HALF, table.BIN_HEIGHT / 2
    walls = "".join(
        f'<geom type="box" pos="{x + side * dx} {y + side * dy} {height}" '
        f'size="{dy + table.WALL} {dx + table.WALL} {height}" friction="{TABLE_FRICTION}"/>'
        for x, y in bins
        for dx, dy in ((half, 0), (0, half))
        for side in (-1, 1)
    )
    servos = "".join(
        f'<position joint="{joint}" kp="{kp}" kv="{kv}" forcerange="{-most} {most}"/>'
        for joint, (kp, kv, most) in zip(AXES, [SLIDES] * 3 + [HINGES] * 3, strict=True)
    )
    contact = f'solref="{2 * STEP_S} 1" solimp="0.99 0.99"'
    # With MuJoCo's default friction cone, whatever is held creeps out of the hand.
    return f"""
        <option timestep="{STEP_S}" cone="elliptic" impratio="50" iterations="30"
                ls_iterations="20" tolerance="1e-6"/>
        <worldbody>
          <geom type="plane" size="0 0 1" condim="6"
                friction="{TABLE_FRICTION} 0.005 {ROLLING_M}" priority="1" {contact}/>
          {walls}
          <body name="object">
            <freejoint/>
            <geom name="object" type="{thing.shape}" size="{" ".join(map(str, thing.size_m))}"
                  mass="{thing.grams / 1000}" friction="{OBJECT_FRICTION} 0.005" condim="4"
                  solmix="1000" {contact}/>
          </body>
        </worldbody>
        <actuator>{servos}</actuator>
    """
