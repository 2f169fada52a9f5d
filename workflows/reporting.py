"""`barstep report`."""

from collections import Counter
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

from ..brokers.paper.records.folder import JOURNAL
from ..engine.errors import OutputError
from ..engine.reports.run import METRICS, TEARSHEET, Run, read_run, write_run
from ..engine.system.atomic_writes import readable
from ..engine.system.outputs import reserved, staged, write_text
from ..engine.system.progress import Progress, silent


@dataclass(frozen=True)
class Report:
    """The runs by title, and the page that shows them."""

    runs: dict[str, Run]
    page: Path | None


def report(
    *runs: Run | str | PathLike,
    out: str | PathLike | None = None,
    force: bool = False,
    progress: Progress = silent,
) -> Report:
    """Report on one run, or compare several, as one HTML page at `out`.

    Without `out`, a single run folder gets its `tearsheet.html` if it has none, and a single
    session folder gets all the files of a run, brought up to date. Otherwise they are only read.
    """
    if not runs:
        raise OutputError("There is nothing to report on. Give at least one run.")
    page = None if out is None else Path(out)
    titled = _by_title(runs, progress)
    if page is None and len(runs) == 1 and not isinstance(runs[0], Run):
        page = readable(Path(runs[0])) / TEARSHEET
        if _is_session(runs[0]):
            with staged(page.with_name(METRICS)) as scratch:
                write_run(next(iter(titled.values())), scratch.parent)
            force = True
        if page.exists() and not force:
            return Report(titled, page)
    if page is not None:
        with reserved(page, force):
            progress("Writing the report", 0.0)
            from ..engine.reports.pages import comparison_page, run_page

            html = comparison_page(titled) if len(runs) > 1 else run_page(*titled.values())
            write_text(page, html)
    return Report(titled, page)


def _is_session(folder: str | PathLike) -> bool:
    return (Path(folder) / JOURNAL).is_file()


def _read(folder: str | PathLike, progress: Progress) -> Run:
    if not _is_session(folder):
        return read_run(folder)
    from .sessions import read_session

    return read_session(folder, progress)


def _by_title(sources: tuple[Run | str | PathLike, ...], progress: Progress) -> dict[str, Run]:
    titled, seen = {}, Counter()
    for source in sources:
        run = source if isinstance(source, Run) else _read(source, progress)
        name = run.settings["name"] if isinstance(source, Run) else Path(source).resolve().name
        seen[name] += 1
        titled[run.labelled(name if seen[name] == 1 else f"{name} {seen[name]}")] = run
    return titled
