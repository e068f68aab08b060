"""Older formats, brought up to today's as they are opened. Nothing else knows of them.

Calibrations and hand profiles have one format. An older log only lacks arrays that are optional.
"""

import json
from typing import Any

import numpy as np

# Format 1 of the journal held this many of today's columns.
JOURNAL_1_COLUMNS = 6


def demonstrations(arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Format 1 has one calibration, with which it relabelled every row."""
    if "calibrations" in arrays:
        return arrays
    runs = np.unique(arrays.get("run", 0))
    return arrays | {
        "calibration_runs": runs,
        "calibrations": arrays["calibration"].repeat(len(runs)),
    }


def journal_header(version: int, text: bytes) -> dict[str, Any]:
    """Format 2 held only the calibration, and format 1 not even that."""
    fields = json.loads(text or '""')
    if version < 3:
        fields = {"calibration": fields, "own": {}}
    return fields | {"columns": JOURNAL_1_COLUMNS if version == 1 else None}


def checkpoint(stored: dict[str, Any]) -> dict[str, Any]:
    """Format 1 did not describe its network, which was always this, and named no poses."""
    if stored["version"] > 1:
        return stored
    layers = ("Linear", "SiLU", "Linear", "SiLU", "Linear", "Sigmoid")
    return stored | {"layers": [{"type": name} for name in layers], "poses": []}
