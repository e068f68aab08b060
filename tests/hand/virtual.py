"""The real driver and SDK against the firmware model, on a simulated clock, with a referee.

The referee sees only the frames that the firmware parses, and fails on any broken rule.
"""

import math
from collections import Counter
from dataclasses import replace
from types import SimpleNamespace
from unittest import mock

import numpy as np
import serial
from aero_open_sdk import aero_hand as sdk

import config
import poses
from config import UserError
from rig.hand import motion, self_collision
from rig.hand.driver import Driver
from rig.hand.homing import HomingRecord
from rig.hand.self_collision import Free
from rig.hand.state import LATCHED
from rig.sim.firmware import Firmware
from rig.sim.objects import OBJECTS
from rig.sim.twin import Twin
from rig.sim.vendor_model import STEP_S
from tests.support import joints_of

RANGES = np.array(config.JOINT_LIMITS_DEG)
ROUNDING_DEG = 0.7  # the wire nudges a position by up to 0.4% of its actuator's range


class VirtualPort:
    rts = dtr = True
    write_timeout = config.WRITE_TIMEOUT_S

    def __init__(self, bench):
        self.bench, self.buffer, self.plug = bench, b"", bench.plug_count

    def _exchange(self, data=b""):
        if not self.bench.plugged or self.plug != self.bench.plug_count:
            raise serial.SerialException("device disconnected")
        if lost_s := self.bench.hold_ups and self.bench.hold_ups():
            self.bench.now += lost_s
            self.bench.firmware.busy_until = self.bench.now + 0.005  # the reply was held up too
        self.buffer += self.bench.firmware.exchange(self.bench.now, data)

    @property
    def in_waiting(self):
        self._exchange()
        return len(self.buffer)

    def read(self, size):
        if self.in_waiting < size:
            self.bench.now += 0.002
            self._exchange()
        data, self.buffer = self.buffer[:size], self.buffer[size:]
        return data

    def write(self, data):
        cut, self.bench.cut_next_write = self.bench.cut_next_write, None
        if cut is not None:
            self.bench.torn = True
            self._exchange(data[:cut])
            raise serial.SerialTimeoutException("Write timeout")
        self._exchange(data)
        return len(data)

    def close(self):
        if self.rts and self.bench.plugged:  # as on Windows
            self.bench.firmware.reset(power_on=False)
        self.plug = None


class Bench:
    def __init__(self, slew=config.DEFAULT_SLEW, thumb_range=None, prepare=lambda firmware: None):
        self.now, self.slew = 0.0, slew
        self.plugged, self.plug_count, self.cut_next_write, self.torn = True, 0, None, False
        self.limits = poses.safe_range(thumb_range)
        self.hold_ups = None  # gives the seconds that the driver loses at each use of the port
        self.counts = Counter()
        self.last_motion = None  # opcode
        self.command, self.commanded_at, self.released_at = None, None, None
        self.may_home, self.may_drive_unhomed, self.words = False, False, None
        self.firmware = Firmware(self.now)
        self.firmware.on_frame = self._referee
        self.servos = self.firmware.servos
        prepare(self.firmware)
        self.homing = HomingRecord(None)
        self._thumb_range = thumb_range
        self.connect()

    def connect(self, home=False):
        self.driver = Driver(self._open, lambda: self.now, self.homing)
        self.driver.connect(home)
        self.driver.start(self.slew, self._thumb_range)
        self.safety = self.driver.safety

    def _open(self):
        if not self.plugged:
            raise UserError("There is no port.")
        return VirtualPort(self)

    def _referee(self, now, opcode, words):
        self.counts[opcode] += 1
        assert opcode not in (sdk.TRIM_MODE, sdk.SET_ID_MODE, 0x04)
        assert opcode != sdk.HOMING_MODE or self.may_home
        torn, self.torn = self.torn, False
        if opcode == sdk.CTRL_TOR:
            assert words == (0,) * 7
            self.last_motion, self.command, self.released_at = opcode, None, now
        elif opcode == sdk.CTRL_POS:
            self.last_motion, self.words = opcode, words
            if not torn:  # the zeros that end a torn frame come with a release right behind them
                self._judge_position(now, joints_of(np.array(words) / 65535))

    def _judge_position(self, now, joints):
        assert self.safety.state not in LATCHED
        assert self.firmware.homed or self.may_drive_unhomed
        in_step = self.firmware._torque_commands or self.command is not None
        assert in_step, "the first position since connecting or a reset must follow a release"
        assert all(
            caps[1] in (config.GENTLE_TORQUE, config.TORQUE_CAP) for caps in self.firmware.caps
        )
        assert (joints > -ROUNDING_DEG).all() and (joints < RANGES + ROUNDING_DEG).all()
        if self.command is None:
            before = joints_of([cached[sdk.GET_POS] / 65535 for cached in self.firmware.cache])
            before = before.clip(0, RANGES)
            # Springs go on opening the hand while a late reply is on its way.
            drift = 700 * (self.firmware.reply_delay_s + self.firmware.split_s)
            allowed = config.ENTRY_STEP_DEG + drift
        else:
            before = self.command
            # A frame that was held up leaves the next one less time.
            seconds = max(now - self.commanded_at, config.MAX_STEP_S if self.hold_ups else 0)
            allowed = self.slew * RANGES * seconds / config.SLEW_PERIOD_S
        assert (abs(joints - before) <= allowed + 2 * ROUNDING_DEG).all()
        outside = abs(joints - joints.clip(*self.limits))
        was_outside = abs(before - before.clip(*self.limits)) + (
            allowed if self.command is None else 0
        )
        assert (outside <= was_outside + 2 * ROUNDING_DEG).all()
        self.command, self.commanded_at = joints, now

    @property
    def pulling(self):
        return self.last_motion == sdk.CTRL_POS

    @property
    def state(self):
        return self.safety.state

    def run(self, seconds, target="no frames", fps=30):
        """Tick as the driver's process does, with this target arriving at this rate."""
        end, frame_at = self.now + seconds, math.inf if isinstance(target, str) else self.now
        while self.now < end:
            if self.now >= frame_at:
                self.safety.set_target(target, self.now)
                frame_at = self.now + 1 / fps
            tick_at = self.now + 1 / config.DRIVER_HZ
            self.driver.tick()
            self.now = max(self.now, min(tick_at, frame_at, end))
            self._ticked()

    def wait(self, seconds):
        """With no driver: whatever the board prints is lost."""
        self.now += seconds
        self.firmware.exchange(self.now)

    def _ticked(self):
        pass

    def play(self, targets, fps=30):
        for target in targets:
            self.run(1 / fps, target, fps)

    def settle(self, target, rest_s=0.4, patience_s=6):
        """Returns the seconds until the command stopped changing."""
        start = changed_at = self.now
        rests_at = self.command
        while self.now < changed_at + rest_s:
            assert self.now < start + patience_s, f"it never came to rest on the way to {target}"
            self.run(1 / 30, target)
            if rests_at is None or abs(rests_at - self.command).max() > ROUNDING_DEG:
                rests_at, changed_at = self.command, self.now
        return changed_at - start

    def tremble(self, pose, seconds, seed=0):
        """Hold a pose with 1 degree of noise on each joint. Returns what was sent at each frame."""
        sent = []
        for noise in np.random.default_rng(seed).normal(0, 1, (round(30 * seconds), 7)):
            self.run(1 / 30, pose + noise)
            sent.append(self.command)
        return np.array(sent)

    def space(self):
        self.safety.toggle(self.now)
        self.run(0.001)

    def inject(self, fault, number=3):
        """`number` picks the servo, or the count of bytes."""
        firmware, servo = self.firmware, self.servos[number % 7]
        if fault in ("reset", "soft reset"):
            firmware.reset(power_on=fault == "reset")
            self.command = None
        elif fault == "unplug":
            self.plugged = False
            self.plug_count += 1
        else:
            owner, name, value = {
                "block": (servo, "blocked_at", 0.3),
                "jam": (servo, "jammed", True),
                "heat": (servo, "temperature_c", 70.0),
                "loose cable": (servo, "loose", True),
                "no power": (firmware, "powered", False),
                "mute": (firmware, "mute", True),
                "late": (firmware, "reply_delay_s", 0.03),
                "too late": (firmware, "reply_delay_s", 0.4),
                "split": (firmware, "split_s", 0.015),
                "lose bytes": (firmware, "bytes_to_lose", 1 + number % 15),
                "torn write": (self, "cut_next_write", number % 16),
            }[fault]
            setattr(owner, name, value)

    def mend(self):
        self.plugged, self.firmware.powered, self.firmware.mute = True, True, False
        self.firmware.reply_delay_s = self.firmware.split_s = 0.0
        for servo in self.servos:
            servo.blocked_at, servo.jammed, servo.loose = math.inf, False, False
            servo.temperature_c = 30.0


class Unguarded:
    """In place of rig.hand.self_collision."""

    Barrier = staticmethod(lambda *_: SimpleNamespace(limit=lambda _, goal, *__: goal))
    nearest_free = staticmethod(
        lambda target, *_: Free(target.copy(), np.zeros(4, bool), np.zeros(4))
    )
    clearance = staticmethod(lambda _: math.inf)


class Replay(Bench):
    """What reaches the port also drives the vendor's model directly, as if servos had no limits.
    No contact comes back as current, so this is also a hand whose currents hide every touch.

    `error` is degrees by which each of this unit's joints differs from the model's.
    """

    def __init__(self, slew=config.DEFAULT_SLEW, error=0, guarded=True, slack=0, thumb_range=None):
        super().__init__(slew, thumb_range)
        self.twin, self._replayed_at = Twin(slack=slack), self.now
        self._error, self._guard = (
            np.array(error) / RANGES,
            self_collision if guarded else Unguarded,
        )
        self.forces, self.sent = [], []  # newtons at each step of the physics; degrees at each tick

    def run(self, *arguments):
        with mock.patch.object(motion, "self_collision", self._guard):
            super().run(*arguments)

    def _ticked(self):
        if self.words:
            self.sent.append(self.command)
            positions = (np.array(self.words) / 65535 + self._error).clip(0, 1)
            while self._replayed_at < self.now:
                self._replayed_at += STEP_S
                self.twin.move(positions, STEP_S)
                self.forces.append(self.twin.scene.self_force)


class WatchedTwin(Twin):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.forces = []

    def advance(self, servos, dt):
        super().advance(servos, dt)
        self.forces.append(self.scene.self_force)


def with_twin(name=None, thing=None, slew=config.DEFAULT_SLEW, slack=0, thumb_range=None):
    """As --sim: the twin behind the firmware."""
    twin = WatchedTwin(name, thing, slack)
    bench = Bench(slew, thumb_range, lambda firmware: setattr(firmware, "twin", twin))
    bench.forces = twin.forces
    return bench


GRIPS = {"power": "can", "tripod": "ball", "key": "card"}


def placings(name, count, seed=0):
    """Each up to 3 mm and 5 degrees from the usual, along and about every axis."""
    random, usual = np.random.default_rng(seed), OBJECTS[name]
    for _ in range(count):
        position, turn = usual.position + random.uniform(-3, 3, 3), random.uniform(-5, 5, 3)
        yield replace(usual, position=tuple(position), turn=tuple(usual.turn + turn))


def holds(name, thing, targets, seconds):
    """Play the targets, and keep the last. Once the grip has settled, is it held for this long?"""
    bench = with_twin(name, thing)
    bench.run(0.3, poses.NAMED["open"])
    bench.play(targets)
    bench.run(2.5, targets[-1])
    currents = []
    for _ in range(10 * seconds):
        bench.run(0.1, targets[-1])
        held = bench.firmware.twin.scene.object
        if held.state != "held" or not held.force or bench.state in LATCHED:
            return False
        currents.append(bench.driver.status().currents)
    return bool((np.percentile(currents, 95, axis=0) <= config.OVERCURRENT_MA).all())


def random_poses(count, seed, thumb_range=None):
    """Every third has fingers fully open or closed, and every fourth the thumb across the palm."""
    random, limits = np.random.default_rng(seed), poses.safe_range(thumb_range)
    joints = random.uniform(*limits, (count, 7))
    joints[::3, 3:] = random.choice([0, 75, 75], joints[::3, 3:].shape)
    joints[::4, :3] = random.uniform((30, 20, 25), limits[1, :3], joints[::4, :3].shape)
    return joints


PROBED_RANGE = np.array([(3, 98), (0, 53), (0, 75)])  # the most that any --probe has saved
LINK_FAULTS = ("reset", "soft reset", "unplug", "mute", "too late", "lose bytes", "torn write")
FREEZES = ("no power", "loose cable")
FAULTS = (*LINK_FAULTS, *FREEZES, "block", "jam", "heat", "late", "split")
