"""While a policy plays: store its corrections, train on them, and undo, all beside the loop."""

import io
import logging
import runpy
import sys
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from rig.child import Child, Inbox, Tell
from rig.helpers import UserError
from rig.records import demos, takes
from rig.records.recorder import Recorder

if TYPE_CHECKING:
    from rig.policy import Policy

log = logging.getLogger(__name__)


class Retraining:
    """Its jobs run one after another. `policy` is the one to play, and `news` is for the window."""

    def __init__(self, policy: "Policy", path: Path, data: Path, script: Path) -> None:
        self.policy, self.news = policy, ""
        self._path, self._data, self._script = path, data, script
        self._jobs = ThreadPoolExecutor(1)
        self._trainer: tuple[Child, Iterator[dict[str, Any]]] | None = None  # and its answers
        self._unsaved: list[takes.Take] = []
        self._untrained: list[int] = []  # the runs under which corrections were stored
        self._history: list[tuple[Policy, list[int]]] = []  # each, and the runs that replaced it

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._jobs.shutdown()
        self._stop_trainer()
        self._store()

    def prepare(self) -> None:
        """Start the trainer's process: loading torch takes longer than learning a correction."""
        self._jobs.submit(self._start_trainer)

    def _start_trainer(self) -> tuple[Child, Iterator[dict[str, Any]]]:
        if not self._trainer:
            child = Child(__name__)
            self._trainer = child, child.messages()
        return self._trainer

    def _stop_trainer(self) -> None:
        if self._trainer:
            self._trainer[0].kill()
            self._trainer[0].wait()
            self._trainer = None

    def keep(self, take: takes.Take) -> None:
        def job() -> str:
            self._unsaved.append(take)
            self._store()
            return f"Saved {take.name} in {self._data}. Press r to learn it, or u to undo."

        self._start(job)

    def train(self) -> None:
        self._start(self._train)

    def undo(self) -> None:
        self._start(self._undo)

    def _start(self, job: Callable[[], str]) -> None:
        def run() -> None:
            try:
                self.news = job()
            except Exception as error:  # the robot goes on with the policy that it has
                self.news = str(error)
            log.info("%s", self.news)

        self._jobs.submit(run)

    def _store(self) -> None:
        """One that cannot be stored yet waits for the next try."""
        while self._unsaved:
            with Recorder(self._data, self.policy.calibration) as recorder:
                recorder.add_take(self._unsaved[0])
                self._unsaved.pop(0)
                self._untrained.append(recorder.run)

    def _train(self) -> str:
        self._store()
        self.news = "Learning..."
        with tempfile.TemporaryDirectory() as folder:
            start, result = Path(folder, "the policy in use.pt"), Path(folder, "result.pt")
            self.policy.save(start)
            trainer, answers = self._start_trainer()
            trainer.send([self._script, "--resume", start, f"--data={self._data}", "--out", result])
            if failure := next(answers, {"failure": "Training was killed."})["failure"]:
                self._stop_trainer()
                raise UserError(failure.removeprefix("Error: "))
            policy = self.policy.load(result)
        if problems := policy.problems[len(self.policy.problems) :]:
            raise UserError(
                f"The policy is as it was, as the new one failed a check. {problems[0]}"
            )
        policy.save(self._path, keep_old=True)
        self._history.append((self.policy, self._untrained))
        self.policy, self._untrained = policy, []
        return "Learned. Press u to go back."

    def _undo(self) -> str:
        if self._unsaved:
            return f"Took back {self._unsaved.pop().name}."
        if self._untrained:
            self._remove(self._untrained[-1:])
            self._untrained.pop()
            return "Took back the last correction."
        if not self._history:
            return "There is nothing to undo."
        earlier, runs = self._history[-1]
        self.policy = earlier  # first: it matters more than the files
        self._remove(runs)
        earlier.save(self._path, keep_old=True)
        self._history.pop()
        return "Went back to the earlier policy."

    def _remove(self, runs: list[int]) -> None:
        stored = takes.split(demos.load(self._data).rows)
        if numbers := {take.number for take in stored if take.rows["run"][0] in runs}:
            log.info("Moved what you undid to %s.", takes.remove(self._data, numbers))


def main(inbox: Inbox, tell: Tell) -> None:
    """The trainer's process runs each command line that it is sent, as Python would."""
    import torch

    torch.optim.AdamW([torch.zeros(1)])  # the first one loads half of torch
    for words in inbox:
        sys.argv, sys.stdout, sys.stderr = list(map(str, words)), io.StringIO(), io.StringIO()
        try:
            runpy.run_path(sys.argv[0], run_name="__main__")
        except (SystemExit, Exception) as error:
            tell(failure=str(error) or repr(error))
        else:
            tell(failure="")
