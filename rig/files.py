"""Reading archives and replacing files without losing anything."""

import glob
import itertools
import logging
import os
import time
import zipfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from filelock import FileLock, Timeout

from rig.helpers import UserError, mapping

MAX_UNPACKED_BYTES = 512 * 2**20  # over 1.2 million frames of demonstrations: 11 hours at 30 fps
WRONG_KIND = "{} has no `{}`, so it is the wrong kind of file. {}"
HELD_S = 1.0  # a virus scanner lets go of a new file within this

log = logging.getLogger(__name__)


class HeldOpen(UserError):
    """Windows replaces no file that a program has open. The new one is `spare`."""

    def __init__(self, path: Path, spare: Path) -> None:
        super().__init__(f"{path} is open in another program, so the new one is {spare.name}.")
        self.spare = spare


@contextmanager
def replacing(path: Path, keep_old: bool = False) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once it is whole and on disk.

    With `keep_old`, a file that is already there gets another name.
    """
    with draft_of(path, keep_old) as draft, draft.open("wb") as file:
        yield file


@contextmanager
def draft_of(path: Path, keep_old: bool = False) -> Iterator[Path]:
    """As `replacing`, for writers that want a name."""
    final = path.resolve()  # through a symbolic link, not over it
    draft = final.with_name(f".{final.stem}.{os.getpid()}.draft{final.suffix}")
    try:
        final.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield draft
            with draft.open("rb+") as file:
                os.fsync(file.fileno())
            if not _take_place(draft, final, keep_old):
                held = HeldOpen(path, draft.rename(unused_name(final)))
                if not keep_old:
                    raise held
                log.info("%s", held)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise cannot_write(path, error) from error


def _take_place(draft: Path, final: Path, keep_old: bool) -> bool:
    for _ in range(10):
        with suppress(PermissionError):
            if keep_old and final.exists() and final.stat().st_size:
                kept = final.rename(unused_name(final))
                log.info("Kept the earlier %s as %s.", final.name, kept.name)
            draft.replace(final)
            return True
        time.sleep(HELD_S / 10)
    return False


def unused_name(path: Path) -> Path:
    """For a.npz, the first of a.1.npz, a.2.npz... that does not exist."""
    names = (path.with_name(f"{path.stem}.{n}{path.suffix}") for n in itertools.count(1))
    return next(name for name in names if not os.path.lexists(name))


def journal_of(path: Path) -> Path:
    return path.resolve().with_name(path.resolve().name + ".journal")


@contextmanager
def locked(path: Path, busy: str, patience_s: float = 0) -> Iterator[None]:
    """Be the only writer of `path`, and clear away the drafts that killed writers left."""
    final = path.resolve()
    with ExitStack() as cleanup:
        try:
            final.parent.mkdir(parents=True, exist_ok=True)
            cleanup.enter_context(FileLock(final.with_name(f".{final.name}.lock"), patience_s))
            for draft in final.parent.glob(f".{glob.escape(final.stem)}.*.draft{final.suffix}"):
                if draft.name.removeprefix(f".{final.stem}.").partition(".draft")[0].isdigit():
                    draft.unlink()
        except Timeout as error:
            raise UserError(busy) from error
        except OSError as error:
            raise cannot_write(path, error) from error
        yield


def save_figure(path: Path, draw: Callable[[], Any], what: str, title: str = "") -> None:
    """A failure is only reported: the data matters, and its picture does not.

    It replaces a picture that has this `title` in it. Any other file there gets another name.
    """
    is_ours = False
    with suppress(OSError), path.open("rb") as earlier:
        is_ours = bool(title) and title.encode() in earlier.read(1024)
    try:
        figure = draw()
        with replacing(path, keep_old=not is_ours) as file:
            figure.savefig(file, format="png", metadata={"Title": title})
        log.info("There is a picture of %s in %s.", what, path)
    except Exception as error:
        log.info("Could not save a picture of %s: %s", what, error)


def cannot_write(path: Path, error: OSError) -> UserError:
    is_denied = isinstance(error, PermissionError)
    remedy = "Close any program that has it open" if is_denied else "Free some space"
    return UserError(
        f"Cannot write {path}: {error.strerror or error}. What was there is unchanged. "
        f"{remedy}, or choose another place."
    )


def check_output(path: Path, flag: str, suffix: str) -> None:
    """Fail before the work, not after it, if its result could not be saved."""
    if path.suffix.lower() != suffix or path.is_dir():
        raise UserError(f"{flag} {path} must name a file that ends in {suffix}.")
    folder = next(parent for parent in path.resolve().parents if parent.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise UserError(f"{flag} {path}: cannot write in {folder}. Choose another place.")


@contextmanager
def open_archive(path: Path, kind: str, remedy: str) -> Iterator[zipfile.ZipFile]:
    """A zip file (.npz, .pt, .task). Whatever is wrong with its content becomes one message."""
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
                raise UserError(
                    f"{path} unpacks to more than the limit of {MAX_UNPACKED_BYTES >> 20} MB. "
                    "Split it, or use another file."
                )
            yield archive
    except UserError:
        raise
    except FileNotFoundError as error:
        raise UserError(f"There is no {kind} at {path}. {remedy}") from error
    except (IsADirectoryError, PermissionError) as error:
        advice = remedy if path.is_dir() else "Close any program that has locked it."
        raise UserError(f"Cannot read {path}: {error.strerror}. {advice}") from error
    except Exception as error:  # zipfile, NumPy's headers and pickles each fail in many ways
        raise UserError(f"{path} is damaged, or is not a {kind} ({error}). {remedy}") from error


def read_npz(
    path: Path, kind: str, main_array: str, newest_version: int, remedy: str
) -> dict[str, np.ndarray]:
    arrays = {}
    with open_archive(path, kind, remedy) as archive:
        if main_array not in (name.removesuffix(".npy") for name in archive.namelist()):
            raise UserError(WRONG_KIND.format(path, main_array, remedy))
        for member in archive.infolist():
            with archive.open(member) as file:
                array = np.lib.format.read_array(file, allow_pickle=False)
            arrays[member.filename.removesuffix(".npy")] = array
        if "version" in arrays:
            mapping.check_version(path, arrays["version"].item(), newest_version)
    return arrays


def write_npz(path: Path, version: int, arrays: dict[str, Any], keep_old: bool = False) -> None:
    with replacing(path, keep_old) as file:
        np.savez(file, allow_pickle=False, version=version, **arrays)


def checked_array(
    path: Path, arrays: dict[str, np.ndarray], name: str, shape: tuple[int, ...], remedy: str
) -> np.ndarray:
    """The named array, if it holds numbers and has this shape, in which -1 is any length."""
    if name not in arrays:
        raise UserError(WRONG_KIND.format(path, name, remedy))
    array = arrays[name]
    fits = array.ndim == len(shape) and all(
        want in (-1, found) for want, found in zip(shape, array.shape, strict=True)
    )
    if not fits or array.dtype.kind not in "biuf":
        wanted = str(shape).replace("-1", "N")
        raise UserError(
            f"{path}: `{name}` must be numbers of shape {wanted}, "
            f"not {array.dtype} of shape {array.shape}. {remedy}"
        )
    return array
