"""Stage 1: record demonstrations, or teach poses that the expert cannot make.

    python collect_teleop.py
    python collect_teleop.py --teach
    python collect_teleop.py --teach scissors 60,30,30,50,50,0,0
    python collect_teleop.py --headless --source clip.mp4 --teach pinch_index@313-330

While teaching, you hold your own version of the pose that the robot shows, and those frames get
the robot's pose as their action.
"""

import itertools
import math
import re
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import config
import poses
from config import UserError
from rig import cli, live
from rig.api import Controller, Operator, Sample
from rig.records import coverage, demos
from rig.records.recorder import Recorder
from rig.stage import Stage
from rig.terminal import entry_point
from rig.ui.panel import Panel
from rig.vision.frame import BrokenSource

UNDO_FRAMES = 50
TEACH_S = 3.0
NUDGE_DEG = 2.0
KEY_REPEAT_S = 0.15  # a SPACE this soon after the last is the key repeating
LONGEST_FRAME_S = 0.25  # a longer gap is time in which no hand was followed


class Collect(Stage):
    title = "Collect"
    keys = f"SPACE record / pause    u undo {UNDO_FRAMES} frames    q save and quit"
    torque_keys = "t"

    def __init__(self, recorder: Recorder, controller: Controller | None = None) -> None:
        super().__init__(controller)
        self.recorder = recorder
        self.recording = self.unattended = False
        self._space_at = -math.inf
        self._recount()

    def begin(self, unattended: bool) -> None:
        self.unattended = unattended
        if unattended:
            self.start()

    def start(self) -> None:
        self.recording = True
        self.recorder.start_episode()

    def observe(self, sample: Sample) -> None:
        if self.recording and sample.obs is not None and sample.followed:
            self.recorder.add(sample.obs, sample.target, sample.t)
            self._histogram += coverage.histogram(sample.target[None])
            self._kinds += coverage.kinds(sample.target[None])

    def press(self, key: str) -> None:
        if key == " ":
            before, self._space_at = self._space_at, time.monotonic()
            if self._space_at - before < KEY_REPEAT_S:
                return
            if self.recording:
                self.recording = False
            else:
                self.start()
        elif key == "u":
            self.recorder.undo(UNDO_FRAMES)
            self._recount()
        else:
            super().press(key)

    def panel(self, sample: Sample) -> Panel:
        advice = next(iter(coverage.missing(self._kinds)), coverage.OTHER_ANGLES)
        lead = "Now" if self.recording else "Press SPACE to record, then"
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
    name: str
    joints: np.ndarray
    frames: range | None = None  # of a labelled file


class Teach(Collect):
    title = "Teach"
    keys = "SPACE record    u redo    n skip    1-7 joint    + - nudge    q save and quit"

    def __init__(self, cues: list[Cue], recorder: Recorder) -> None:
        super().__init__(recorder, lambda obs: poses.to_channels(self._cue.joints))
        self._cues, self._cue, self._number = cues, cues[0], 0
        self._takes: list[tuple[int, int]] = []  # each one's cue, and the rows before it
        self._joint: int | None = None
        self.frames_seen = 0
        self._held_s = self._last_t = 0.0

    def begin(self, unattended: bool) -> None:
        self.unattended = unattended or any(cue.frames for cue in self._cues)
        if self.unattended and len(self._cues) > 1 and not all(cue.frames for cue in self._cues):
            raise UserError(
                "With no keys to press, say which frames show which pose: --teach pinch_index for "
                "the whole source, or --teach pinch_index@313-330 pinch_middle@362-378."
            )
        if self.unattended:
            self.start()

    def start(self) -> None:
        super().start()
        self._takes.append((self._number, len(self.recorder)))
        self._held_s = 0.0

    def observe(self, sample: Sample) -> None:
        frame, self.frames_seen = self.frames_seen, self.frames_seen + 1
        elapsed, self._last_t = min(sample.t - self._last_t, LONGEST_FRAME_S), sample.t
        if self._cue.frames:
            self._cue = next((c for c in self._cues if frame in (c.frames or ())), self._cue)
            self.recording = frame in (self._cue.frames or ())
        if self.recording and sample.obs is not None and sample.followed:
            action = poses.to_channels(self._cue.joints)
            self.recorder.add(sample.obs, action, sample.t, self._cue.name[: demos.LONGEST_NAME])
            self._held_s += elapsed
            if self._held_s >= TEACH_S and not self.unattended:
                self._go_to(self._number + 1)

    def press(self, key: str) -> None:
        if key == "u" and self._takes:
            number, rows_before = self._takes.pop()
            self.recorder.undo(len(self.recorder) - rows_before)
            self._go_to(number)
        elif key == "n":
            self._go_to(self._number + 1)
        elif key in "1234567":
            self._joint = int(key) - 1
        elif key in "+=-" and not self.recording:
            self._joint = self._joint or 0
            nudge = np.eye(config.N_JOINTS)[self._joint] * (-NUDGE_DEG if key == "-" else NUDGE_DEG)
            self._cue.joints = (self._cue.joints + nudge).clip(*poses.DEFAULT_SAFE_RANGE)
        elif key == "q" or (key == " " and self._number < len(self._cues)):
            super().press(key)

    def panel(self, sample: Sample) -> Panel:
        prompt = f"Pose {self._number + 1} of {len(self._cues)}, {self._cue.name}: "
        if self._number == len(self._cues):
            prompt = "That was the last pose. Press q to save, or u to redo it."
        elif self.recording:
            prompt += f"hold it, turning your hand a little. {self._held_s:.1f} s"
        elif self._joint is None:
            prompt += "hold your own version of it, then press SPACE."
        else:
            angle = self._cue.joints[self._joint]
            prompt += f"{config.JOINTS[self._joint]} is at {angle:.0f} degrees. SPACE records."
        bars = {"robot's pose": poses.to_channels(self._cue.joints)}
        activity = "recording" if self.recording else "teaching"
        return Panel(prompt, bars, joints=self._cue.joints, activity=activity)

    def _go_to(self, number: int) -> None:
        self.recording, self._joint = False, None
        self._number = min(number, len(self._cues))
        self._cue = self._cues[min(number, len(self._cues) - 1)]


def read_cues(words: list[str]) -> list[Cue]:
    if len(words) == config.N_JOINTS and all(re.fullmatch(r"[\d.]+,?", word) for word in words):
        words = [",".join(word.rstrip(",") for word in words)]  # seven angles, typed with spaces
    cues = []
    for word in words or poses.PINCHES:
        pose, labelled, span = word.partition("@")
        ends = re.fullmatch(r"(\d+)-(\d+)", span)
        frames = range(int(ends[1]), int(ends[2]) + 1) if ends else None
        if labelled and not frames:
            raise UserError(f"In {word}, write the first and the last frame like this: @313-330.")
        cues.append(Cue(pose, poses.parse(pose), frames))
    spans = sorted((cue.frames.start, cue.frames.stop) for cue in cues if cue.frames)
    for (_, stop), (start, _) in itertools.pairwise(spans):
        if start < stop:
            raise UserError(f"Frame {start} is in two ranges. Give each frame one pose at most.")
    return cues


def check_ranges(cues: list[Cue], frame_count: int) -> None:
    for cue in cues:
        if cue.frames and cue.frames.stop > frame_count:
            raise BrokenSource(
                f"{cue.name}@{cue.frames[0]}-{cue.frames[-1]} goes past the end: the source has "
                f"frames 0 to {frame_count - 1}. Nothing was recorded."
            )


@entry_point
def main() -> None:
    parser = cli.live_parser(__doc__)
    parser.add_argument(
        "--out",
        type=Path,
        default=config.DEMOS_PATH,
        metavar="FILE",
        help="the demonstrations to add to (default %(default)s)",
    )
    parser.add_argument(
        "--teach",
        nargs="*",
        metavar="POSE",
        help=f"teach these poses (default: the four pinches). A pose is seven angles in degrees, "
        f"or one of {', '.join(poses.NAMED)}. POSE@FIRST-LAST labels frames of a file",
    )
    args = parser.parse_args()
    calibration = cli.load_calibration(args)
    cues = None if args.teach is None else read_cues(args.teach)
    drive = bool(args.sim or args.port)  # only when asked: AERO_HAND_PORT alone does not ask
    if any(cue.frames for cue in cues or ()) and (drive or not args.headless):
        raise UserError("Frame numbers need --headless and no robot, so that no frame is skipped.")
    if args.log and args.log.resolve() == args.out.resolve():
        raise UserError("--log and --out name the same file. Give --log another name.")

    with cli.open_outputs(args) as outputs, Recorder(args.out, calibration) as recorder:
        for note in recorder.notes:
            print(note)
        stage = Teach(cues, recorder) if cues else Collect(recorder)
        stage.keys += "    t torque" * drive
        try:
            with (
                Operator(args.source, args.hand, calibration, vision=cli.vision(args)) as operator,
                cli.open_hand(args, drive) as hand,
            ):
                outcome = live.run(stage, operator, hand, outputs)
            if isinstance(stage, Teach) and cues and not (outcome.abandoned or stage.finished):
                check_ranges(cues, stage.frames_seen)
        except BrokenSource:
            recorder.undo(len(recorder))  # or a second try with the whole file would double them
            raise
    if not len(recorder):
        hint = "Check the frame numbers." if stage.unattended else "SPACE starts a recording."
        message = f"Nothing was recorded. {hint if outcome.followed else outcome.why_none}"
        if stage.unattended:
            raise UserError(message)
        print(message)
        return
    rows = recorder.rows()
    print(f"Added {len(recorder)} frames to {args.out}, which now holds {len(rows)}.")
    if not cues:
        print(coverage.summary(rows["actions"][~rows["taught"]]))
    cli.print_next(
        args, "train_teleop_bc", *cli.unless_default("--data", args.out, config.DEMOS_PATH)
    )


if __name__ == "__main__":
    main()
