"""Older formats, brought up to today's as they are opened. Nothing else knows of them.

Calibrations and hand profiles have one format. An older log only lacks arrays that are optional.
"""

import json
from typing import Any

import numpy as np

JOURNAL_COLUMNS = {1: 6, 2: 9}  # by format: the first so many of today's


def demonstrations(arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Format 1 has one calibration, with which it relabelled every row."""
    if "calibrations" in arrays:
        return arrays
    runs = np.unique(arrays.get("run", 0))
    return arrays | {
        "calibration_runs": runs,
        "calibrations": arrays["calibration"].repeat(len(runs)),
    }


def whole_poses(rows: np.ndarray) -> None:
    """Before format 3, a taught row spoke of all seven channels."""
    rows["corrected"][rows["taught"] & ~rows["corrected"].any(axis=1)] = True


def journal(version: int, header: bytes, body: bytes, row: np.dtype) -> tuple[dict, bytes]:
    """Formats 1 and 2 held one run. The header of 2 was its calibration, and 1 had none."""
    if version > 2:
        return json.loads(header), body
    old = np.dtype(row.descr[: JOURNAL_COLUMNS[version]])
    rows = np.zeros(len(body) // old.itemsize, row)
    rows[list(old.names or ())] = np.frombuffer(body, old, len(rows))
    whole_poses(rows)
    calibrations = dict.fromkeys(rows["run"][:1].tolist(), json.loads(header)) if header else {}
    return {"calibrations": calibrations, "own": {}}, rows.tobytes()


def checkpoint(stored: dict[str, Any]) -> dict[str, Any]:
    """Format 1 did not describe its network, which was always this, and named no poses."""
    if stored["version"] > 1:
        return stored
    layers = ("Linear", "SiLU", "Linear", "SiLU", "Linear", "Sigmoid")
    return stored | {"layers": [{"type": name} for name in layers], "poses": []}
