"""Stage 1: record demonstrations, or teach poses that the expert cannot make.

    python collect_teleop.py
    python collect_teleop.py --teach
    python collect_teleop.py --teach scissors hook=3,0,0,60,60,60,60
    python collect_teleop.py --headless --source clip.mp4 --teach pinch_index@313-330
    python collect_teleop.py --list

While teaching, you hold your own version of the pose that the robot shows, and those frames get
the robot's pose as their action.
"""

import argparse
import itertools
import math
import re
import time
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import config
import poses
from config import UserError
from rig import cli, live
from rig.api import Controller, Operator, Sample
from rig.learn import shapes, teaching
from rig.records import coverage, demos, takes
from rig.records.recorder import Recorder
from rig.sim.contacts import touching
from rig.sim.kinematics import tip_gaps
from rig.stage import Stage
from rig.terminal import entry_point
from rig.ui.keys import ENTER
from rig.ui.panel import Panel
from rig.vision.frame import BrokenSource

UNDO_FRAMES = 50
COUNTDOWN_S, TEACH_S = 1.5, 3.0
STILL_S, STILL_WITHIN = 0.3, 1.0  # a take starts once the hand's shape stays within this distance
NUDGE_DEG = 2.0
RECORD_KEYS = (ENTER, " ")  # with a robot, SPACE stops it and does not come here
KEY_REPEAT_S = 0.15  # a press this soon after the last is the key repeating
LONGEST_FRAME_S = 0.25  # a longer gap is time in which no hand was followed


class Collect(Stage):
    title = "Collect"
    keys = f"Enter record / pause    u undo {UNDO_FRAMES} frames    q save and quit"

    def __init__(self, recorder: Recorder, controller: Controller | None = None) -> None:
        super().__init__(controller)
        self.recorder = recorder
        self.recording = self.unattended = False
        self._pressed_at = -math.inf
        self._recount()

    def begin(self, unattended: bool) -> None:
        self.unattended = unattended
        if unattended:
            self.start()

    def start(self) -> None:
        self.recording = True
        self.recorder.start_episode()

    def toggle(self) -> None:
        if self.recording:
            self.recording = False
        else:
            self.start()

    def end(self) -> None:
        """Called once, after the last frame."""

    def observe(self, sample: Sample) -> None:
        if self.recording and sample.obs is not None and sample.followed:
            self.recorder.add(sample.obs, sample.target, sample.t)
            self._histogram += coverage.histogram(sample.target[None])
            self._kinds += coverage.kinds(sample.target[None])

    def press(self, key: str) -> None:
        if key in RECORD_KEYS:
            before, self._pressed_at = self._pressed_at, time.monotonic()
            if self._pressed_at - before >= KEY_REPEAT_S:
                self.toggle()
        elif key == "u":
            self.recorder.undo(UNDO_FRAMES)
            self._recount()
        else:
            super().press(key)

    def panel(self, sample: Sample) -> Panel:
        advice = next(iter(coverage.missing(self._kinds)), coverage.OTHER_ANGLES)
        lead = "Now" if self.recording else "Press Enter to record, then"
        return Panel(
            f"{len(self.recorder)} new frames. {lead} {advice}.",
            {"your hand": sample.channels},
            visited=self._histogram >= coverage.FRAMES_PER_BIN,
            activity="recording" if self.recording else "",
        )

    def _recount(self) -> None:
        rows = self.recorder.rows()
        actions = rows["actions"][~rows["taught"]]
        self._histogram, self._kinds = coverage.histogram(actions), coverage.kinds(actions)


@dataclass
class Cue:
    """A pose to teach."""

    name: str  # empty if the user gave only angles
    joints: np.ndarray
    frames: range | None = None  # of a labelled file

    def __str__(self) -> str:
        return self.name or poses.name_of(self.joints)


class Teach(Collect):
    """Each take: Enter, a countdown, a wait for a still hand, three seconds, and a review."""

    title = "Teach"
    keys = "Enter record    u redo    n skip    1-7 joint    + - nudge    q save and quit"

    def __init__(self, cues: list[Cue], recorder: Recorder, replace: bool = False) -> None:
        super().__init__(recorder, lambda obs: poses.to_channels(self._cue.joints))
        self._cues, self._cue, self._number = cues, cues[0], 0
        self._replace = replace
        self._takes: list[tuple[int, int]] = []  # each one's cue, and the rows before it
        self._joint: int | None = None
        self._frames_seen = 0
        self._held_s = self._t = 0.0
        self._starts_at: float | None = None  # while counting down
        self._recent: deque[tuple[float, np.ndarray]] = deque()  # times and shapes
        self._conflict = ""  # why the last take was set aside
        self._set_aside = np.zeros(0, demos.ROW)

    def begin(self, unattended: bool) -> None:
        self.unattended = unattended or any(cue.frames for cue in self._cues)
        if self.unattended and len(self._cues) > 1 and not all(cue.frames for cue in self._cues):
            raise UserError(
                "With no keys to press, say which frames show which pose: --teach pinch_index for "
                "the whole source, or --teach pinch_index@313-330 pinch_middle@362-378."
            )
        if self.unattended and not self._cue.frames:
            self.start()

    def start(self) -> None:
        super().start()
        self._takes.append((self._number, len(self.recorder)))
        self._held_s, self._starts_at, self._conflict = 0.0, None, ""

    def toggle(self) -> None:
        if self.recording:
            self._end_take()
        elif self._number < len(self._cues):
            self._starts_at = self._t + COUNTDOWN_S if self._starts_at is None else None
            self._recent.clear()

    def observe(self, sample: Sample) -> None:
        elapsed, self._t = min(sample.t - self._t, LONGEST_FRAME_S), sample.t
        if self._cue.frames:
            self._follow_ranges()
        elif self._starts_at is not None and self._is_still(sample) and self._t >= self._starts_at:
            self.start()
        self._frames_seen += 1
        if self.recording and sample.obs is not None and sample.followed:
            self._add(sample.obs, sample.t, self._replace)
            self._held_s += elapsed
            if self._held_s >= TEACH_S and not self.unattended:
                self._end_take()

    def end(self) -> None:
        if self.recording:
            self._end_take()
        if self._conflict:
            print(f"The last take was not kept: {self._conflict}")

    def check_ranges(self) -> None:
        for cue in self._cues:
            if cue.frames and cue.frames.stop > self._frames_seen:
                raise BrokenSource(
                    f"{cue}@{cue.frames[0]}-{cue.frames[-1]} goes past the end: the source has "
                    f"frames 0 to {self._frames_seen - 1}. Nothing was recorded."
                )

    def press(self, key: str) -> None:
        if self.unattended and key != "q":
            return
        if key == "y" and self._conflict:
            self.start()
            for row in self._set_aside:
                self._add(row["obs"], row["t"], replaces=True)
            self._go_to(self._number + 1)
        elif key == "u" and (self._conflict or self._starts_at is not None):
            self._go_to(self._number)
        elif key == "u" and self._takes:
            self._go_to(self._undo_take())
        elif key == "n":
            if self.recording:
                self._undo_take()
            self._go_to(self._number + 1)
        elif key in "1234567":
            self._joint = int(key) - 1
        elif key in "+=-" and not self.recording:
            self._joint = self._joint or 0
            nudge = np.eye(config.N_JOINTS)[self._joint] * (-NUDGE_DEG if key == "-" else NUDGE_DEG)
            self._cue.joints = (self._cue.joints + nudge).clip(*poses.DEFAULT_SAFE_RANGE)
        elif key in ("q", *RECORD_KEYS):
            super().press(key)

    def panel(self, sample: Sample) -> Panel:
        prompt = f"Pose {self._number + 1} of {len(self._cues)}, {self._cue}: "
        if self._number == len(self._cues):
            prompt = "That was the last pose. Press q to save, or u to redo it."
        elif self.recording:
            prompt += f"hold it, turning your hand a little. {self._held_s:.1f} s"
        elif self._starts_at is not None:
            left = math.ceil(3 * (self._starts_at - self._t) / COUNTDOWN_S)
            prompt += f"make the shape... {left}" if left > 0 else "hold it still."
        elif self._conflict:
            prompt = f"{self._conflict} Enter tries again; y replaces it."
        elif self._joint is None:
            prompt += "hold your own version of it, then press Enter."
        else:
            angle = self._cue.joints[self._joint]
            prompt += f"{config.JOINTS[self._joint]} is at {angle:.0f} degrees. Enter records."
        gaps, touches = tip_gaps(self._cue.joints), touching(self._cue.joints)
        note = f"thumb to {config.CHANNELS[3 + gaps.argmin()]}: {gaps.min():.0f} mm"
        if touches.any():
            note = f"thumb touches {config.CHANNELS[3 + touches.argmax()]}"
        return Panel(
            prompt,
            {"robot's pose": poses.to_channels(self._cue.joints)},
            joints=self._cue.joints,
            note=note,
            activity="recording" if self.recording else "teaching",
        )

    def _is_still(self, sample: Sample) -> bool:
        if sample.obs is None or not sample.followed:
            self._recent.clear()
            return False
        self._recent.append((sample.t, shapes.measures(sample.obs)))
        while len(self._recent) > 1 and self._recent[1][0] <= sample.t - STILL_S:
            self._recent.popleft()
        recent = np.array([shape for _, shape in self._recent])
        has_lasted = self._recent[0][0] <= sample.t - STILL_S
        return sample.still or (
            has_lasted and shapes.distances(recent, recent).max() < STILL_WITHIN
        )

    def _follow_ranges(self) -> None:
        if self.recording and self._frames_seen not in (self._cue.frames or ()):
            self._end_take()
        for cue in self._cues:
            if cue.frames and cue.frames.start == self._frames_seen:
                self._cue = cue
                self.start()

    def _add(self, obs: np.ndarray, t: float, replaces: bool) -> None:
        self.recorder.add(obs, poses.to_channels(self._cue.joints), t, self._cue.name, replaces)

    def _undo_take(self) -> int:
        """Returns the number of its cue."""
        number, rows_before = self._takes.pop()
        self.recorder.undo(len(self.recorder) - rows_before)
        return number

    def _end_take(self) -> None:
        """Keep it, unless it was cut short or would give a known pose a very different command."""
        self.recording = False
        count = len(self.recorder) - self._takes[-1][1]
        if count < teaching.FEWEST_FRAMES:
            print(f"{self._cue}: {count} frames, and training needs {teaching.FEWEST_FRAMES}.")
            if not self.unattended:
                self._undo_take()
            return
        *earlier, take = takes.split(self.recorder.rows())
        known = teaching.conflict(teaching.TaughtPose.of(take), teaching.current(earlier))
        if known is None:
            self._go_to(self._number + 1)
            return
        self._undo_take()
        self._conflict = f"That is the shape of {known}, whose command is very different."
        self._set_aside = take.rows
        if self.unattended:
            raise BrokenSource(
                f"Nothing was recorded: the frames for {self._cue} have the shape of {known}, and "
                "would give it a very different command. If you mean to, add --replace."
            )

    def _go_to(self, number: int) -> None:
        self.recording, self._joint, self._starts_at, self._conflict = False, None, None, ""
        self._number = min(number, len(self._cues))
        self._cue = self._cues[min(number, len(self._cues) - 1)]


def read_cue(word: str, known: dict[str, np.ndarray]) -> Cue:
    """[NAME=]POSE[@FIRST-LAST]. `known` holds the user's own poses, which come first."""
    text, labelled, span = word.partition("@")
    ends = re.fullmatch(r"(\d+)-(\d+)", span)
    frames = range(int(ends[1]), int(ends[2]) + 1) if ends else None
    if labelled and not frames:
        raise UserError(f"In {word}, write the first and the last frame like this: @313-330.")
    name, named, pose = (part.strip() for part in text.rpartition("="))
    if named and not (0 < len(name) <= demos.LONGEST_NAME and name.isprintable()):
        raise UserError(
            f"In {word}, the name needs 1 to {demos.LONGEST_NAME} printable characters."
        )
    if pose in known:
        return Cue(name or pose, known[pose], frames)
    if (standard := pose.lower().replace("-", "_")) in poses.NAMED:
        return Cue(name or standard, poses.parse(pose), frames)
    return Cue(name, poses.parse(pose), frames)


def read_cues(words: list[str], earlier: Sequence[takes.Take] = ()) -> list[Cue]:
    if len(words) == config.N_JOINTS and all(re.fullmatch(r"[\d.]+,?", w) for w in words[1:]):
        words = [",".join(word.rstrip(",") for word in words)]  # seven angles, typed with spaces
    known = {take.name: poses.to_joints(take.action) for take in earlier if take.taught}
    cues = [read_cue(word, known) for word in words or poses.PINCHES]
    spans = sorted((cue.frames.start, cue.frames.stop) for cue in cues if cue.frames)
    for (_, stop), (start, _) in itertools.pairwise(spans):
        if start < stop:
            raise UserError(f"Frame {start} is in two ranges. Give each frame one pose at most.")
    return cues


def collect(args: argparse.Namespace) -> None:
    calibration = cli.load_calibration(args)
    drive = bool(args.sim or args.port)  # only when asked: AERO_HAND_PORT alone does not ask
    if any("@" in word for word in args.teach or ()) and (drive or not args.headless):
        raise UserError("Frame numbers need --headless and no robot, so that no frame is skipped.")
    if args.teach is not None and args.hand == config.BOTH:
        raise UserError("Teach with one hand, not --hand both. The pose then holds for either.")
    if args.log and args.log.resolve() == args.out.resolve():
        raise UserError("--log and --out name the same file. Give --log another name.")

    with cli.open_outputs(args) as outputs, Recorder(args.out, calibration) as recorder:
        for note in recorder.notes:
            print(note)
        stage = Collect(recorder)
        if args.teach is not None:
            cues = read_cues(args.teach, takes.split(recorder.earlier))
            stage = Teach(cues, recorder, args.replace)
        try:
            with (
                Operator(args.source, args.hand, calibration, vision=cli.vision(args)) as operator,
                cli.open_hands(args, drive, operator.is_both) as hands,
            ):
                outcome = live.run(stage, operator, hands, outputs)
            if isinstance(stage, Teach) and not (outcome.abandoned or stage.finished):
                stage.check_ranges()
            stage.end()
        except BrokenSource:
            recorder.undo(len(recorder))  # or a second try with the whole file would double them
            raise
    if not len(recorder):
        hint = "Check the frame numbers." if stage.unattended else "Enter starts a recording."
        message = f"Nothing was recorded. {hint if outcome.followed else outcome.why_none}"
        if stage.unattended:
            raise UserError(message)
        print(message)
        return
    rows = recorder.rows()
    print(f"Added {len(recorder)} frames to {args.out}, which now holds {len(rows)}.")
    if args.teach is None:
        print(coverage.summary(rows["actions"][~rows["taught"]]))
    cli.print_next(
        args, "train_teleop_bc", *cli.unless_default("--data", args.out, config.DEMOS_PATH)
    )


@entry_point
def main() -> None:
    parser = cli.live_parser(__doc__)
    parser.add_argument("--out", type=Path, default=config.DEMOS_PATH, metavar="FILE",
        help="the demonstrations to add to (default %(default)s)")  # fmt: skip
    add = parser.add_mutually_exclusive_group().add_argument
    add("--teach", nargs="*", metavar="POSE",
        help="teach these poses (default: the four pinches). A pose is seven angles in degrees, "
        f"or one of {', '.join(poses.NAMED)}. NAME=POSE names it, and POSE@FIRST-LAST labels "
        "frames of a file")  # fmt: skip
    add("--list", action="store_true", help="show the takes in the file")
    add("--remove", nargs="+", type=cli.number(int, 1, 10**9), metavar="N",
        help="move these takes to a file of their own")  # fmt: skip
    parser.add_argument("--replace", action="store_true",
        help="let a taught pose replace a standard or an earlier one")  # fmt: skip
    args = parser.parse_args()
    if args.remove:
        removed = takes.remove(args.out, set(args.remove))
        both = cli.command("train_teleop_bc", "--data", args.out, removed)
        print(f"Moved them to {removed}. To train with them after all: {both}")
    if args.list or args.remove:
        print(takes.table(demos.load(args.out).rows))
    else:
        collect(args)


if __name__ == "__main__":
    main()
