"""Results appear whole or not at all, and never replace another by accident."""

import os
import tempfile
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import Timeout

from ..errors import OutputError, listed
from .atomic_writes import PREFIX, commit, lock_on, recover, scratch_folder


def expanded(path: str | Path) -> Path:
    """With `~` written out. `Path.expanduser` fails on a name such as `~prices.csv`."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def check_output(path: Path, force: bool, folder_of: Collection[str] = ()) -> None:
    """Refuse, before any long work, an output that could not or should not be written.

    A folder output names the files it may hold in `folder_of`, so that `force` deletes no others.
    """
    recover(path.resolve().parent)
    if path.is_dir():
        if not folder_of:
            raise OutputError(f"{path} is a folder. Give a file name.")
        recover(path)
        names = {e.name for e in path.iterdir() if not e.name.startswith((PREFIX, ".DS_Store"))}
        if others := sorted(names - set(folder_of)):
            raise OutputError(
                f"{path} holds other files ({listed(others, 3)}). Give a new or empty folder."
            )
        force = force or not names
    elif path.exists() and folder_of:
        raise OutputError(f"{path} is a file. Give a new or empty folder.")
    if path.exists() and not force:
        raise OutputError(f"{path} already exists. Choose another name, or pass --force.")
    nearest = next(folder for folder in path.absolute().parents if folder.exists())
    with _reporting_failure(path), tempfile.TemporaryFile(dir=nearest):
        pass


@contextmanager
def reserved(path: Path, force: bool, folder_of: Collection[str] = ()) -> Iterator[None]:
    """`check_output`, and keep other commands from `path` until the block ends."""
    with ExitStack() as held:
        with _reporting_failure(path):
            target = path.resolve()
            for folder in reversed(target.parents):
                if not folder.exists():
                    folder.mkdir(exist_ok=True)
                    held.callback(_remove_if_empty, folder)
            try:
                held.enter_context(lock_on(target))
            except Timeout:
                raise OutputError(
                    f"{path} is being written by another command. "
                    "Wait for it, or choose another name."
                ) from None
        check_output(path, force, folder_of)
        yield


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()


@contextmanager
def staged(path: Path) -> Iterator[Path]:
    """Yield a scratch path to write a file or folder at; on success, move it to `path`.

    What is written beside the scratch path goes beside `path`, all of it or none.
    """
    with _reporting_failure(path):
        target = path.resolve()
        target.parent.mkdir(parents=True, exist_ok=True)
        with scratch_folder(target.parent) as work:
            yield work / target.name
            commit(work)


def write_text(path: Path, text: str) -> None:
    with staged(path) as scratch:
        scratch.write_text(text, encoding="utf-8")


def discard(path: Path) -> None:
    """Delete a file or folder, if it is there, without ever leaving a part of it."""
    if path.exists():
        with _reporting_failure(path), scratch_folder(path.parent) as work:
            path.rename(work / path.name)


@contextmanager
def _reporting_failure(path: Path) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        # torch hides a failed write behind its own error, and an inner write names a scratch path.
        cause = error
        while cause and not isinstance(cause, OSError):
            is_wrapper = isinstance(cause, OutputError | RuntimeError)
            cause = cause.__context__ if is_wrapper else None
        if not cause or isinstance(cause, Timeout):  # That is no fault of the disk.
            raise
        reason = os.strerror(cause.errno) if cause.errno else cause
        raise OutputError(
            f"Cannot write {path}: {reason}. Check the folder and its free space."
        ) from cause
