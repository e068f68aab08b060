"""The per-frame log of --log, which is itself a landmark source."""

from pathlib import Path

import numpy as np

from rig.files import check_output, open_archive, write_npz
from rig.helpers import UserError, config
from rig.sample import Sample

VERSION = 1
ROW = np.dtype(
    [
        ("world", "<f4", (21, 3)),
        ("t", "<f8"),
        ("side", "<U5"),
        ("still", "?"),
        ("followed", "?"),
        ("target", "<f4", (config.N_CHANNELS,)),
        ("smoothed", "<f4", (config.N_CHANNELS,)),
        ("latency", "<f4"),
    ]
)


class FrameLog:
    def __init__(self, path: Path) -> None:
        check_output(path, "--log", ".npz")
        if path.exists() and path.stat().st_size:
            with open_archive(path, "log", "Give --log another name.") as archive:
                if "latency.npy" not in archive.namelist():
                    raise UserError(f"{path} is not a log. Give --log another name.")
        self.path = path
        self._rows = bytearray()

    def add(self, sample: Sample) -> None:
        world = np.nan if sample.world is None else sample.world
        seen = (world, sample.t, sample.side, sample.still, sample.followed)
        row = (*seen, sample.target, sample.channels, sample.latency)
        self._rows += np.array(row, ROW).tobytes()

    def save(self) -> None:
        if self._rows:
            rows = np.frombuffer(self._rows, ROW)
            arrays = {name: rows[name] for name in ROW.names or ()}
            write_npz(self.path, VERSION, arrays, keep_old=True)

    def discard(self) -> None:
        self._rows.clear()
