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
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import config
import mapping
import poses
from config import UserError
from mapping import Calibration
from rig import cli
from rig.hand.contacts import touching
from rig.hand.kinematics import tip_gaps
from rig.learn import shapes, teaching
from rig.records import coverage, demos, takes
from rig.records.recorder import Recorder
from rig.sample import Sighting
from rig.session import Session
from rig.terminal import entry_point
from rig.ui.keys import ENTER
from rig.ui.panel import Panel
from rig.vision.frame import BrokenSource
from rig.vision.smoothing import Smoothing

UNDO_FRAMES = 50
COUNTDOWN_S, TEACH_S = 1.5, 3.0
STILL_S, STILL_WITHIN = 0.3, 1.0  # a take starts once the hand's shape stays within this distance
NUDGE_DEG = 2.0
LONGEST_FRAME_S = 0.25  # a longer gap is time in which no hand was followed
COLLECT_KEYS = f"Enter record / pause    u undo {UNDO_FRAMES} frames    q save and quit"
TEACH_KEYS = "Enter record    u redo    n skip    1-7 joint    + - nudge    q save and quit"


def record(session: Session, recorder: Recorder, calibration: Calibration) -> None:
    smooth, covered = Smoothing(), coverage.Tally(recorder.rows())
    if recording := session.unattended:
        recorder.start_episode()
    for sample in session:  # source -> tracker -> landmarks.py
        action = mapping.expert(sample.obs, calibration)  # 63 numbers to 7 channels
        channels = smooth(action, sample)
        session.send(channels, action)  # poses.py -> slew, guards -> SDK -> hand
        if recording and sample.followed:
            recorder.add(sample.obs, action, sample.t)  # one row of the .npz
            covered.add(action)
        for key in session.pressed():
            if key == "q":
                return
            if key == ENTER:
                if recording := not recording:
                    recorder.start_episode()
            elif key == "u":
                recorder.undo(UNDO_FRAMES)
                covered = coverage.Tally(recorder.rows())
        if session.wants_panel():
            session.show(recording_panel(channels, covered, len(recorder), recording))


def recording_panel(
    channels: np.ndarray, covered: coverage.Tally, frames: int, recording: bool
) -> Panel:
    lead = "Now" if recording else "Press Enter to record, then"
    return Panel(
        f"{frames} new frames. {lead} {covered.advice()}.",
        {"your hand": channels},
        visited=covered.visited(),
        activity="recording" if recording else "",
    )


def teach(session: Session, lesson: "Lesson") -> None:
    smooth = Smoothing()
    for sample in session:
        action = poses.to_channels(lesson.cue.joints)  # the robot shows the pose, whatever you do
        session.send(smooth(action, sample), action)
        lesson.observe(sample)  # during a take, it adds a row with that action
        for key in session.pressed():
            if key == "q":
                return
            lesson.press(key)
        if session.wants_panel():
            session.show(lesson.panel())
    if not session.abandoned:
        lesson.check_ranges()


@dataclass
class Cue:
    """A pose to teach."""

    name: str  # empty if the user gave only angles
    joints: np.ndarray
    frames: range | None = None  # of a labelled file

    def __str__(self) -> str:
        return self.name or poses.name_of(self.joints)


class Lesson:
    """Each take: Enter, a countdown, a wait for a still hand, three seconds, and a review."""

    def __init__(
        self, cues: list[Cue], recorder: Recorder, unattended: bool, replace: bool = False
    ) -> None:
        self.recorder, self.recording = recorder, False
        self._cues, self.cue, self._number = cues, cues[0], 0
        self._replace = replace
        self._takes: list[tuple[int, int]] = []  # each one's cue, and the rows before it
        self._joint: int | None = None
        self._frames_seen = 0
        self._held_s = self._t = 0.0
        self._starts_at: float | None = None  # while counting down
        self._recent: deque[tuple[float, np.ndarray]] = deque()  # times and shapes
        self._conflict = ""  # why the last take was set aside
        self._set_aside = np.zeros(0, demos.ROW)
        self.unattended = unattended or any(cue.frames for cue in self._cues)
        if self.unattended and len(self._cues) > 1 and not all(cue.frames for cue in self._cues):
            raise UserError(
                "With no keys to press, say which frames show which pose: --teach pinch_index for "
                "the whole source, or --teach pinch_index@313-330 pinch_middle@362-378."
            )
        if self.unattended and not self.cue.frames:
            self.start()

    def start(self) -> None:
        self.recording = True
        self.recorder.start_episode()
        self._takes.append((self._number, len(self.recorder)))
        self._held_s, self._starts_at, self._conflict = 0.0, None, ""

    def toggle(self) -> None:
        if self.recording:
            self._end_take()
        elif self._number < len(self._cues):
            self._starts_at = self._t + COUNTDOWN_S if self._starts_at is None else None
            self._recent.clear()

    def observe(self, sample: Sighting) -> None:
        elapsed, self._t = min(sample.t - self._t, LONGEST_FRAME_S), sample.t
        if self.cue.frames:
            self._follow_ranges()
        elif self._starts_at is not None and self._is_still(sample) and self._t >= self._starts_at:
            self.start()
        self._frames_seen += 1
        if self.recording and sample.followed:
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
        if self.unattended:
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
            self.cue.joints = (self.cue.joints + nudge).clip(*poses.DEFAULT_SAFE_RANGE)
        elif key == ENTER:
            self.toggle()

    def panel(self) -> Panel:
        prompt = f"Pose {self._number + 1} of {len(self._cues)}, {self.cue}: "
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
            prompt += "press Enter, then make your own version of it and hold it."
        else:
            angle = self.cue.joints[self._joint]
            prompt += f"{config.JOINT_NAMES[self._joint]} is at {angle:.0f} degrees. Enter records."
        gaps, touches = tip_gaps(self.cue.joints), touching(self.cue.joints)
        note = f"thumb to {config.CHANNELS[3 + gaps.argmin()]}: {gaps.min():.0f} mm"
        if touches.any():
            note = f"thumb touches {config.CHANNELS[3 + touches.argmax()]}"
        return Panel(
            prompt,
            {"robot's pose": poses.to_channels(self.cue.joints)},
            joints=self.cue.joints,
            robot_note=note,
            activity="recording" if self.recording else "teaching",
        )

    def _is_still(self, sample: Sighting) -> bool:
        if not sample.followed:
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
        if self.recording and self._frames_seen not in (self.cue.frames or ()):
            self._end_take()
        for cue in self._cues:
            if cue.frames and cue.frames.start == self._frames_seen:
                self.cue = cue
                self.start()

    def _add(self, obs: np.ndarray, t: float, replaces: bool) -> None:
        self.recorder.add(obs, poses.to_channels(self.cue.joints), t, self.cue.name, replaces)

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
            print(f"{self.cue}: {count} frames, and training needs {teaching.FEWEST_FRAMES}.")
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
                f"Nothing was recorded: the frames for {self.cue} have the shape of {known}, and "
                "would give it a very different command. If you mean to, add --replace."
            )

    def _go_to(self, number: int) -> None:
        self.recording, self._joint, self._starts_at, self._conflict = False, None, None, ""
        self._number = min(number, len(self._cues))
        self.cue = self._cues[min(number, len(self._cues) - 1)]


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

    title, keys = ("Collect", COLLECT_KEYS) if args.teach is None else ("Teach", TEACH_KEYS)
    with (
        Session(args, title, calibration.side, keys, drive) as session,
        Recorder(args.out, calibration) as recorder,
    ):
        for note in recorder.notes:
            print(note)
        try:
            if args.teach is None:
                record(session, recorder, calibration)
            else:
                cues = read_cues(args.teach, takes.split(recorder.earlier))
                lesson = Lesson(cues, recorder, session.unattended, args.replace)
                teach(session, lesson)
                lesson.end()
        except BrokenSource:
            recorder.undo(len(recorder))  # or a second try with the whole file would double them
            raise
    if not len(recorder):
        hint = "Check the frame numbers." if session.unattended else "Enter starts a recording."
        message = f"Nothing was recorded. {session.why_none or hint}"
        if session.unattended:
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
