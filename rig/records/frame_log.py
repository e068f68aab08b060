"""The per-frame log of --log, which is itself a landmark source."""

from pathlib import Path

import numpy as np

from rig.files import check_output, open_archive, write_npz
from rig.helpers import UserError
from rig.stage import Step

ROW = np.dtype(
    [
        ("world", "<f4", (21, 3)),
        ("t", "<f8"),
        ("side", "<U5"),
        ("still", "?"),
        ("followed", "?"),
        ("target", "<f4", (7,)),
        ("smoothed", "<f4", (7,)),
        ("latency", "<f4"),
    ]
)


class FrameLog:
    def __init__(self, path: Path) -> None:
        check_output(path, "--log", ".npz")
        if path.exists() and path.stat().st_size:
            with open_archive(path, "log", "Give --log another name.") as archive:
                if "latency.npy" not in archive.namelist():
                    raise UserError(
                        f"{path} is not a log, and would be lost. Give --log another name."
                    )
        self.path = path
        self._rows = bytearray()

    def add(self, step: Step) -> None:
        frame, pose = step.frame, step.pose
        world = np.nan if pose.world is None else pose.world
        seen = (world, frame.t, pose.side, frame.still, not pose.problem)
        self._rows += np.array((*seen, step.target, step.smoothed, step.latency), ROW).tobytes()

    def save(self) -> None:
        if self._rows:
            rows = np.frombuffer(bytes(self._rows), ROW)
            write_npz(self.path, **{name: rows[name] for name in ROW.names or ()})
