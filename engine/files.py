"""Results appear whole or not at all, and never replace another by accident."""

import shutil
import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from .errors import OutputError, listed


def check_output(path: Path, force: bool, folder_of: Collection[str] = ()) -> None:
    """Refuse, before any long work, an output that could not or should not be written.

    A folder output names the files it may hold in `folder_of`, so that `force` deletes no others.
    """
    if path.is_dir():
        if not folder_of:
            raise OutputError(f"{path} is a folder. Give a file name.")
        names = {entry.name for entry in path.iterdir()} - {".DS_Store"}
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
def staged(path: Path) -> Iterator[Path]:
    """Yield a scratch path to write a file or folder at; on success, move it to `path`."""
    with _reporting_failure(path):
        path = path.resolve()
        path.parent.mkdir(parents=True, exist_ok=True)
        scratch = Path(tempfile.mkdtemp(prefix=f".{path.name}.", dir=path.parent))
        new, old = scratch / f"new{path.suffix}", scratch / "old"
        try:
            yield new
            if path.is_dir():
                path.rename(old)
            new.replace(path)
        finally:
            if old.exists() and not path.exists():
                old.rename(path)
            shutil.rmtree(scratch, ignore_errors=True)


@contextmanager
def _reporting_failure(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise OutputError(
            f"Cannot write {path}: {error.strerror or error}. Check the folder and its free space."
        ) from error
