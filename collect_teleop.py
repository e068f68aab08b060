"""Stage 1: record demonstrations, correct the robot, or teach it whole poses.

    python collect_teleop.py
    python collect_teleop.py --teach
    python collect_teleop.py --teach scissors hook=3,0,0,60,60,60,60
    python collect_teleop.py --headless --source clip.mp4 --teach pinch_index@313-330
    python collect_teleop.py --headless --source clip.mp4 --correct ring=0@207-215
    python collect_teleop.py --list

A correction gives some frames other angles for the joints that it names. A taught pose names all
seven: you hold your own version of the pose that the robot shows.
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
from rig.ui.corrector import Corrector, Nudger
from rig.ui.keys import ENTER
from rig.ui.panel import Panel
from rig.vision.frame import BrokenSource
from rig.vision.smoothing import Smoothing

UNDO_FRAMES = 50
COUNTDOWN_S, TEACH_S = 1.5, 3.0
STILL_S, STILL_WITHIN = 0.3, 1.0  # a take starts once the hand's shape stays within this distance
LONGEST_FRAME_S = 0.25  # a longer gap is time in which no hand was followed
COLLECT_KEYS = "Enter record / pause    c correct    u undo    q save and quit"
TEACH_KEYS = "Enter record    u redo    n skip    1-7 joint    + - nudge    q save and quit"


def record(session: Session, recorder: Recorder, calibration: Calibration) -> None:
    smooth, corrector, covered = (
        Smoothing(),
        Corrector(calibration),
        coverage.Tally(recorder.rows()),
    )
    if recording := session.unattended:
        recorder.start_episode()
    for sample in session:  # source -> tracker -> landmarks.py
        action = mapping.expert(sample.obs, calibration)  # 63 numbers to 7 channels
        channels = smooth(corrector(action, sample), sample)  # held, while you correct it
        session.send(channels, action)  # poses.py -> slew, guards -> SDK -> hand
        if recording and sample.followed and not corrector.is_open:
            recorder.add(sample.obs, action, sample.t, sample.side)  # one row of the .npz
            covered.add(action)
        for key in session.pressed():
            if key == "q":
                return
            if corrector.is_open or key == "c":
                if correction := corrector.press(key):
                    recorder.add_take(correction)
                    recorder.start_episode()
                    print(f"Recorded the correction {correction.name}.")
            elif key == ENTER:
                if recording := not recording:
                    recorder.start_episode()
            elif key == "u":
                recorder.undo(UNDO_FRAMES)
                covered = coverage.Tally(recorder.rows())
        if session.wants_panel():
            panel = recording_panel(channels, covered, len(recorder), recording)
            session.show(corrector.over(panel))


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


@dataclass
class Cue:
    """What the robot should do: a pose to teach, or a correction."""

    name: str  # empty if the user gave only angles
    joints: np.ndarray  # NaN for those that go on mirroring
    frames: range | None = None  # of a labelled file

    def __str__(self) -> str:
        return self.name or poses.name_of(self.joints)


class Notebook:
    """Records a take, unless it would give a known pose a very different command."""

    def __init__(self, recorder: Recorder, calibration: Calibration, replace: bool) -> None:
        self._recorder, self._calibration, self._replace = recorder, calibration, replace
        earlier = takes.split(recorder.earlier)
        self._known, self._count = teaching.current(earlier, calibration), len(earlier)

    def add(self, cue: Cue, seen: list[takes.Seen], on_purpose: bool = False) -> str | None:
        """Returns the known pose that it conflicts with, if any."""
        label = cue.joints, self._calibration, cue.name, on_purpose or self._replace
        new = teaching.Correction.of(
            takes.correction(seen, *label, self._count + 1), self._calibration
        )
        if known := teaching.conflict(new, self._known):
            return known
        self._recorder.add_take(new.take)
        self._known.append(new)
        self._count += 1
        return None

    def undo(self) -> None:
        self._recorder.undo()
        self._known.pop()
        self._count -= 1


def is_too_short(cue: Cue, seen: list[takes.Seen]) -> bool:
    fewest = 1 if np.isnan(cue.joints).any() else teaching.FEWEST_FRAMES
    if len(seen) < fewest:
        print(f"Left out {cue}: a hand was followed in {len(seen)} frames, and it needs {fewest}.")
    return len(seen) < fewest


def label(session: Session, cues: list[Cue], book: Notebook) -> None:
    """With no keys: each cue takes its frames of the source, or else all of them."""
    if cues[1:] and not all(cue.frames for cue in cues):
        raise UserError(
            "With no keys to press, say which frames show what: --teach pinch_index for the whole "
            "source, or --teach pinch_index@313-330 pinch_middle@362-378."
        )
    frames: list[takes.Seen | None] = []
    for sample in session:
        session.send(np.nan_to_num(poses.to_channels(cues[0].joints)))  # the robot shows a pose
        frames.append((sample.obs, sample.t, sample.side) if sample.followed else None)
        if "q" in session.pressed():
            break
    for cue in cues:
        span = cue.frames or range(len(frames))
        if span.stop > len(frames) and not session.abandoned:
            raise BrokenSource(
                f"{cue}@{span[0]}-{span[-1]} goes past the end: the source has "
                f"frames 0 to {len(frames) - 1}. Nothing was recorded."
            )
        seen = [frame for frame in frames[span.start : span.stop] if frame]
        if not is_too_short(cue, seen) and (known := book.add(cue, seen)):
            raise BrokenSource(
                f"Nothing was recorded: the frames for {cue} have the shape of {known}, and "
                "would give it a very different command. If you mean to, add --replace."
            )


def teach(session: Session, lesson: "Lesson") -> None:
    smooth = Smoothing()
    for sample in session:
        action = poses.to_channels(lesson.cue.joints)  # the robot shows the pose, whatever you do
        session.send(smooth(action, sample), action)
        lesson.observe(sample)  # during a take, this frame gets that action
        for key in session.pressed():
            if key == "q":
                return
            lesson.press(key)
        if session.wants_panel():
            session.show(lesson.panel())


class Lesson:
    """Each take: Enter, a countdown, a wait for a still hand, three seconds, and a review."""

    def __init__(self, cues: list[Cue], book: Notebook) -> None:
        self._cues, self._book = cues, book
        self._kept: list[int] = []  # the cue of each take so far
        self._seen: list[takes.Seen] = []
        self._recent: deque[tuple[float, np.ndarray]] = deque()  # times and shapes
        self._held_s = self._t = 0.0
        self._starts_at: float | None = None  # while counting down
        self._conflict = ""  # why the last take was set aside
        self.recording, self._number, self.cue = False, 0, cues[0]
        self._nudger = Nudger(self.cue.joints)

    def observe(self, sample: Sighting) -> None:
        elapsed, self._t = min(sample.t - self._t, LONGEST_FRAME_S), sample.t
        if self._starts_at is not None and self._is_still(sample) and sample.t >= self._starts_at:
            self.recording, self._seen, self._held_s, self._starts_at = True, [], 0.0, None
        if self.recording and sample.followed:
            self._seen.append((sample.obs, sample.t, sample.side))
            self._held_s += elapsed
            if self._held_s >= TEACH_S:
                self._end_take()

    def end(self) -> None:
        if self.recording:
            self._end_take()
        if self._conflict:
            print(f"The last take was not kept: {self._conflict}")

    def press(self, key: str) -> None:
        if key == "y" and self._conflict:
            self._end_take(on_purpose=True)
        elif key == "u" and (self.recording or self._conflict or self._starts_at is not None):
            self._go_to(self._number)
        elif key == "u" and self._kept:
            self._book.undo()
            self._go_to(self._kept.pop())
        elif key == "n":
            self._go_to(self._number + 1)
        elif key == ENTER and self.recording:
            self._end_take()
        elif key == ENTER and self._number < len(self._cues):
            self._starts_at = self._t + COUNTDOWN_S if self._starts_at is None else None
            self._conflict = ""
            self._recent.clear()
        elif not self.recording:
            self._nudger.press(key)
            self.cue.joints = self._nudger.joints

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
        elif self._nudger.picked is None:
            prompt += "press Enter, then make your own version of it and hold it."
        else:
            prompt += f"{self._nudger} Enter records."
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

    def _end_take(self, on_purpose: bool = False) -> None:
        self.recording = False
        if is_too_short(self.cue, self._seen):
            return
        if known := self._book.add(self.cue, self._seen, on_purpose):
            self._conflict = f"That is the shape of {known}, whose command is very different."
        else:
            self._kept.append(self._number)
            self._go_to(self._number + 1)

    def _go_to(self, number: int) -> None:
        self.recording, self._starts_at, self._conflict = False, None, ""
        self._number = min(number, len(self._cues))
        self.cue = self._cues[min(number, len(self._cues) - 1)]
        self._nudger = Nudger(self.cue.joints)


def split_frames(word: str) -> tuple[str, range | None]:
    """TEXT[@FIRST-LAST]"""
    text, labelled, span = word.partition("@")
    ends = re.fullmatch(r"(\d+)-(\d+)", span)
    frames = range(int(ends[1]), int(ends[2]) + 1) if ends else None
    if labelled and not frames:
        raise UserError(f"In {word}, write the first and the last frame like this: @313-330.")
    return text, frames


def read_correction(word: str) -> Cue:
    text, frames = split_frames(word)
    return Cue("", poses.parse_correction(text), frames)


def read_cue(word: str, known: dict[str, np.ndarray]) -> Cue:
    """[NAME=]POSE[@FIRST-LAST]. `known` holds the user's own poses, which come first."""
    text, frames = split_frames(word)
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
    known = {take.name: poses.to_joints(take.action) for take in earlier if take.is_pose}
    cues = [read_cue(word, known) for word in words or poses.PINCHES]
    spans = sorted((cue.frames.start, cue.frames.stop) for cue in cues if cue.frames)
    for (_, stop), (start, _) in itertools.pairwise(spans):
        if start < stop:
            raise UserError(f"Frame {start} is in two ranges. Give each frame one pose at most.")
    return cues


def collect(args: argparse.Namespace) -> None:
    calibration = cli.load_calibration(args)
    drive = bool(args.sim or args.port)  # only when asked: AERO_HAND_PORT alone does not ask
    corrections = [read_correction(word) for word in args.correct or ()]
    has_frames = any("@" in word for word in args.teach or ())
    if (has_frames or corrections) and (drive or not args.headless):
        raise UserError(
            "Frame numbers and --correct need --headless and no robot, so that no frame is "
            "skipped. In the window, c corrects."
        )
    if (args.teach is not None or corrections) and args.hand == config.BOTH:
        raise UserError("Teach with one hand, not --hand both. It then holds for either.")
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
            if args.teach is None and not corrections:
                record(session, recorder, calibration)
            else:
                cues = corrections or read_cues(args.teach, takes.split(recorder.earlier))
                book = Notebook(recorder, calibration, args.replace)
                if session.unattended or has_frames or corrections:
                    label(session, cues, book)
                else:
                    teach(session, lesson := Lesson(cues, book))
                    lesson.end()
        except BrokenSource:
            recorder.discard()  # or a second try with the whole file would double them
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
    if not rows["taught"][len(recorder.earlier) :].all():
        print(coverage.summary(rows["actions"][~rows["taught"]]))
    cli.print_next(
        args, "train_teleop_bc", *cli.unless_default("--data", args.out, config.DEMOS_PATH)
    )


@entry_point
def main() -> None:
    parser = cli.live_parser(__doc__, has_tasks=False)
    parser.add_argument("--out", type=Path, default=config.DEMOS_PATH, metavar="FILE",
        help="the demonstrations to add to (default %(default)s)")  # fmt: skip
    add = parser.add_mutually_exclusive_group().add_argument
    add("--teach", nargs="*", metavar="POSE",
        help="teach these poses (default: the four pinches). A pose is seven angles in degrees, "
        f"or one of {', '.join(poses.NAMED)}. NAME=POSE names it, and POSE@FIRST-LAST labels "
        "frames of a file")  # fmt: skip
    add("--correct", nargs="+", metavar="JOINT=DEG[,JOINT=DEG]@FIRST-LAST",
        help="in those frames of a file, those joints should be at those angles. The joints are "
        f"{', '.join(config.JOINTS)}")  # fmt: skip
    add("--list", action="store_true", help="show the takes in the file")
    add("--remove", nargs="+", type=cli.number(int, 1, 10**9), metavar="N",
        help="move these takes to a file of their own")  # fmt: skip
    parser.add_argument("--replace", action="store_true",
        help="let a take replace a standard pose, or an earlier one")  # fmt: skip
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
