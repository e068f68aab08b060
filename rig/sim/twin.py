"""The physics twin: MuJoCo moves the tendons as the emulated servos wind them.

It is the vendor's model, standing upright. Contact goes back to the servos as current.
"""

import os
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import ArrayLike

os.environ.setdefault("MUJOCO_GL", "disable")  # we draw it ourselves, so look for no OpenGL
import mujoco

from rig.hand.scene import ObjectState, Phase, Scene
from rig.helpers import config
from rig.sim import vendor_model
from rig.sim.objects import OBJECTS, Object
from rig.sim.servo import MA_PER_UNIT, OPEN, Servo

# About 0.59 N m at torque 1000, on a 9 mm pulley. The abd servo turns its joint directly.
STALL_NM, PULLEY_M = 0.59, 0.009
MA_PER_FORCE = 1000 * MA_PER_UNIT / STALL_NM * np.array([1, *[-PULLEY_M] * 6])
# Which of the model's joints bend together: each digit's last two are linked.
LINKED = np.eye(11)[[0, 1, 1, 2, 3, 3, 4, 5, 5, 6, 7, 7, 8, 9, 10, 10]]
SETTLE_STEPS = 150
CONTACT = mujoco.mjtConstraint.mjCNSTR_CONTACT_FRICTIONLESS.value  # the first kind of them

SQUEEZE_N, SQUEEZE_S = 0.3, 0.5  # opposed forces that last this long are a grip
FALLEN_M, OUT_OF_SIGHT_M = 0.04, 0.4  # below where it waited
OFFER_N_PER_M = 150.0  # the spring that holds a waiting object, which the hand can shift
FRICTION = 1.0  # MuJoCo's default. At the model's 0.7 for fingertips, a plain fist drops the can
CONTACT_S = 0.004  # MuJoCo's contacts soften with the mass, and a light object needs them stiff


class Tendons:
    """The hand in a MuJoCo model: the servos wind its tendons, and feel what it touches."""

    def __init__(self, xml: str, slack: ArrayLike = 0.0) -> None:
        """`slack` is the degrees of command by which the fingers lag the vendor's model: one
        figure, or four."""
        self._slack = np.r_[0, 0, 0, np.broadcast_to(slack, 4)] / config.JOINT_LIMITS_DEG
        self.model = mujoco.MjModel.from_xml_string(xml)
        self.data = mujoco.MjData(self.model)
        first = self.model.joint("right_index_mcp_flex").dofadr[0]
        self._joints = slice(first, first + len(LINKED))
        self._moments = np.zeros((self.model.nu, self.model.nv))

    def wind(self, positions: np.ndarray, dt: float) -> None:
        """Run for `dt` seconds with the actuators here, each 0 open to 1 closed."""
        self.data.ctrl[: config.N_JOINTS] = vendor_model.controls(positions - self._slack)
        mujoco.mj_step(self.model, self.data, round(dt / self.model.opt.timestep))

    def angles(self) -> np.ndarray:
        """As Scene.angles."""
        return np.degrees(self.data.qpos[self._joints][vendor_model.JOINTS])

    def load(self, servos: Sequence[Servo]) -> None:
        """Give each what it draws to balance the contacts, by least squares.

        The actuators' own force would not do: most of it is the model's joint damping.
        """
        model, data, torques = self.model, self.data, np.empty(self.model.nv)
        mujoco.mj_mulJacTVec(model, data, torques, data.efc_force * (data.efc_type >= CONTACT))
        loads = np.zeros(len(servos))
        if data.ncon and torques[self._joints].any():
            sparse = data.actuator_moment, data.moment_rownnz, data.moment_rowadr
            mujoco.mju_sparse2dense(self._moments, *sparse, data.moment_colind)
            arms = self._moments[vendor_model.ACTUATORS, self._joints] @ LINKED
            forces = np.linalg.solve(arms @ arms.T, -arms @ (torques[self._joints] @ LINKED))
            loads = np.maximum(forces * MA_PER_FORCE, [-np.inf, *[0] * 6])  # tendons only pull
        for servo, load in zip(servos, loads.tolist(), strict=True):
            servo.load_ma = load


class Twin(Tendons):
    def __init__(
        self, name: str | None = None, thing: Object | None = None, slack: ArrayLike = 0.0
    ) -> None:
        """`thing` takes the place of the object that has this name."""
        super().__init__(
            vendor_model.upright(_object_xml(thing or OBJECTS[name]) if name else ""), slack
        )
        self._offer = _Offer(name, self.model, self.data) if name else None
        self.data.ctrl = vendor_model.controls(np.array(OPEN))
        mujoco.mj_step(self.model, self.data, SETTLE_STEPS)
        self._look(0.0)

    def advance(self, servos: Sequence[Servo], dt: float) -> None:
        self.move(np.array([servo.position for servo in servos]), dt)
        self.load(servos)

    def move(self, positions: np.ndarray, dt: float) -> None:
        self.wind(positions, dt)
        self._look(dt)

    def bring_back(self) -> None:
        """Any thread may ask for the object again."""
        if self._offer:
            self._offer.is_wanted_back = True

    def _look(self, dt: float) -> None:
        """Replace `scene` whole, as other threads read it."""
        contact, wrench = self.data.contact, np.empty(6)
        forces = np.empty(self.data.ncon)
        for number in range(len(forces)):
            mujoco.mj_contactForce(self.model, self.data, number, wrench)
            forces[number] = wrench[0]
        on_object, state = np.zeros(len(forces), bool), None
        if self._offer:
            sign = (contact.geom == self._offer.geom) @ (-1, 1)
            on_object = sign != 0
            state = self._offer.update((contact.frame[:, :3] * (sign * forces)[:, None]), dt)
        self.scene = Scene(
            self.angles(),
            1000 * contact.pos[forces > 0],
            float(forces[~on_object].sum()),
            state,
        )


def _object_xml(thing: Object) -> str:
    def words(values: Iterable[float]) -> str:
        return " ".join(map(str, values))

    offer_s = max((thing.grams / 1000 / OFFER_N_PER_M) ** 0.5, CONTACT_S)
    # With MuJoCo's default friction cone, whatever is held creeps out of the hand.
    return f"""
        <option cone="elliptic" impratio="50" iterations="30" ls_iterations="20"/>
        <worldbody>
          <body name="object" pos="{words(np.divide(thing.position, 1000))}"
                euler="{words(np.radians(thing.turn))}">
            <joint type="free" armature="0.00002" damping="0.0002"/>
            <geom name="object" type="{thing.shape}" size="{words(thing.size_m)}"
                  mass="{thing.grams / 1000}" priority="1" condim="4" friction="{FRICTION} 0.005"
                  solref="{CONTACT_S} 1" solimp="0.99 0.99"/>
          </body>
        </worldbody>
        <equality>
          <weld name="offer" body1="world" body2="object" solref="{offer_s} 1" solimp="0.5 0.5"/>
        </equality>
    """


class _Offer:
    """Holds the object out as a person would, and lets go once the hand has it."""

    def __init__(self, name: str, model: mujoco.MjModel, data: mujoco.MjData) -> None:
        self._name, self._model, self._data = name, model, data
        self.geom, self._weld = model.geom("object").id, model.equality("offer").id
        self._body = model.body("object").id
        is_digit = model.geom_bodyid > model.body("palm").id
        self._digits = np.flatnonzero((is_digit * model.geom_contype)[: self.geom]).tolist()
        self._squeezed_s = 0.0
        self.is_wanted_back = False
        self._enter(Phase.WAITING)

    def update(self, pushes: np.ndarray, dt: float) -> ObjectState:
        """`pushes` is (N, 3) newtons: each contact's normal force on it."""
        force = float(np.linalg.norm(pushes, axis=1).sum())
        opposed = force - np.linalg.norm(pushes.sum(axis=0))
        self._squeezed_s = self._squeezed_s + dt if opposed > SQUEEZE_N else 0.0
        qpos, fallen = self._data.qpos[-7:], self._model.qpos0[-5] - self._data.qpos[-5]
        if self.is_wanted_back:
            self.is_wanted_back = False
            qpos[:], self._data.qvel[-6:] = self._model.qpos0[-7:], 0
            self._enter(Phase.RETURNING)
        elif self._state is Phase.RETURNING and self._is_clear():
            self._enter(Phase.WAITING)
        elif self._state is Phase.WAITING and self._squeezed_s >= SQUEEZE_S:
            self._enter(Phase.HELD)
        elif self._state is Phase.HELD and fallen > FALLEN_M:
            self._enter(Phase.DROPPED)
        elif fallen > OUT_OF_SIGHT_M:
            self._data.qvel[-6:] = 0
            self._data.xfrc_applied[self._body, :3] = self._support
        rotation = np.empty(9)
        mujoco.mju_quat2Mat(rotation, qpos[3:])
        return ObjectState(self._name, self._state, force, 1000 * qpos[:3], rotation.reshape(3, 3))

    @property
    def _support(self) -> np.ndarray:
        return -self._model.body_mass[self._body] * self._model.opt.gravity

    def _enter(self, state: Phase) -> None:
        self._state, is_offered = state, state in (Phase.WAITING, Phase.RETURNING)
        self._data.eq_active[self._weld] = is_offered
        self._data.xfrc_applied[self._body, :3] = self._support * is_offered
        is_solid = state is not Phase.RETURNING
        self._model.geom_contype[self.geom] = self._model.geom_conaffinity[self.geom] = is_solid

    def _is_clear(self) -> bool:
        return all(
            mujoco.mj_geomDistance(self._model, self._data, self.geom, geom, 0.001, None) > 0
            for geom in self._digits
        )
