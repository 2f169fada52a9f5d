"""Folders for work in progress, which do not outlast their process for long.

A write is committed by one rename: of the folder of its drafts, to `ready`. The next writer that
comes across the scratch folder of a dead process moves what is ready into place, and deletes the
rest. A reader changes nothing.
"""

import hashlib
import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

from filelock import FileLock

PREFIX = ".barstep-"
_LOCK, _READY, _REPLACED, _WORK = "lock", "ready", "replaced", "work"
_TIME_TO_LOCK = 60  # seconds, for a new folder
_GLANCE = 0.5  # seconds. `recover` holds a lock for an instant, which must not turn a writer away.


@contextmanager
def scratch_folder(parent: Path | None = None) -> Iterator[Path]:
    """An empty folder inside `parent`, by default the system's temporary one."""
    recover(parent := parent or Path(tempfile.gettempdir()))
    scratch = Path(tempfile.mkdtemp(prefix=PREFIX, dir=parent))
    try:
        with FileLock(scratch / _LOCK):
            (scratch / _WORK).mkdir()
            try:
                yield scratch / _WORK
            finally:
                _move_into_place(scratch)  # The rest of a commit that was interrupted.
    finally:
        if not any(scratch.glob(f"{_READY}/*")):
            shutil.rmtree(scratch, ignore_errors=True)


def commit(work: Path) -> None:
    """Move all that is in a scratch folder into the `parent` that it was made in."""
    for path in (*work.rglob("*"), work):
        _flush(path)
    work.rename(work.with_name(_READY))
    _flush(work.parent)
    _move_into_place(work.parent)


def recover(parent: Path) -> None:
    """Finish or drop the writes that dead processes left in `parent`."""
    for scratch in parent.resolve().glob(f"{PREFIX}*"):
        with suppress(OSError):  # It may be in use, or another user's.
            if scratch.suffix == f".{_LOCK}":
                with _held(scratch, timeout=0):
                    continue
            entries = [entry for entry in scratch.iterdir() if entry.name != _LOCK]
            is_new = not entries and time.time() - scratch.stat().st_mtime < _TIME_TO_LOCK
            if not is_new and not any(map(Path.is_symlink, [scratch, *scratch.iterdir()])):
                with FileLock(scratch / _LOCK, timeout=0):
                    _move_into_place(scratch)
                shutil.rmtree(scratch)


def committed(path: Path) -> Path:
    """Where the last finished write of `path` lies: there, unless it has yet to be moved there."""
    target = path.resolve()
    drafts = (ready / target.name for ready in target.parent.glob(f"{PREFIX}*/{_READY}"))
    # As in `recover`, no link is followed.
    return next((draft for draft in drafts if draft.exists() and draft.resolve() == draft), path)


def readable(path: Path) -> Path:
    """`path`, or its finished draft if a kill in the instant of replacing left nothing there."""
    return path if path.exists() else committed(path)


def lock_on(target: Path) -> AbstractContextManager[None]:
    """The right to write `target`, or else `Timeout`. It cannot outlast its process."""
    name = hashlib.sha256(os.fsencode(target.name)).hexdigest()[:16]
    return _held(target.parent / f"{PREFIX}{name}.{_LOCK}", _GLANCE)


@contextmanager
def _held(path: Path, timeout: float) -> Iterator[None]:
    """Hold a lock whose file is deleted afterwards."""
    flags = os.O_CREAT | os.O_RDONLY | getattr(os, "O_NOFOLLOW", 0)
    while True:
        with os.fdopen(os.open(path, flags, 0o666)) as before, FileLock(path, timeout=timeout):
            # The last holder may have deleted the file, and a lock on that would keep nobody out.
            if path.exists() and os.path.samestat(os.fstat(before.fileno()), path.stat()):
                try:
                    yield
                finally:
                    with suppress(OSError):
                        path.unlink()
                return


def _move_into_place(scratch: Path) -> None:
    ready, replaced = scratch / _READY, scratch / _REPLACED
    if not (drafts := sorted(ready.glob("*"))):
        return
    for new in drafts:
        target, old = scratch.parent / new.name, replaced / new.name
        try:
            if target.is_dir() and new.is_dir():  # No rename replaces a folder.
                replaced.mkdir(exist_ok=True)
                target.rename(old)
            new.replace(target)
        except OSError:  # It is reported as failed, so it must not happen later.
            shutil.rmtree(ready)
            if old.exists() and not target.exists():
                old.rename(target)
            raise
    _flush(scratch.parent)


def _flush(path: Path) -> None:
    """Otherwise a power cut can leave the new name on an empty file."""
    if path.is_dir():
        with suppress(OSError):  # Not every file system can flush a folder.
            _sync(path, os.O_RDONLY)
    else:
        _sync(path, os.O_RDWR)


def _sync(path: Path, flags: int) -> None:
    descriptor = os.open(path, flags)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
