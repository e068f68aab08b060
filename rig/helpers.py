"""The four helper modules, for the code in `rig/`.

Their names are common ones. A user's own `config.py` comes before ours on Python's search path, so
ours are imported here with the user's set aside, and the names are then handed back.
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

__all__ = ["ROOT", "Calibration", "UserError", "config", "landmarks", "mapping", "poses"]

ROOT = Path(__file__).resolve().parent.parent


def _is_shadowed(name: str) -> bool:
    spec = sys.modules[name].__spec__ if name in sys.modules else find_spec(name)
    return not (spec and spec.origin and Path(spec.origin).resolve().parent == ROOT)


@contextmanager
def _ours_first(*names: str) -> Iterator[None]:
    shadowed = list(filter(_is_shadowed, names))
    theirs = {name: sys.modules.pop(name) for name in shadowed if name in sys.modules}
    sys.path.insert(0, str(ROOT))
    try:
        yield
    finally:
        sys.path.remove(str(ROOT))
        for name in shadowed:
            sys.modules.pop(name, None)
        sys.modules.update(theirs)


with _ours_first("config", "landmarks", "mapping", "poses"):
    import config
    import landmarks
    import mapping
    import poses
    from config import UserError
    from mapping import Calibration
