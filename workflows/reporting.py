"""`barstep report`."""

from collections import Counter
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

from ..engine.errors import OutputError
from ..engine.files import check_output, staged
from ..engine.progress import Progress, silent
from ..engine.reports.run import TEARSHEET, Run, read_run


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

    Without `out`, a single run folder gets its `tearsheet.html` if it has none.
    """
    if not runs:
        raise OutputError("There is nothing to report on. Give at least one run.")
    titled = _by_title(runs)
    page = None if out is None else Path(out)
    if page is None and len(runs) == 1 and not isinstance(runs[0], Run):
        page = Path(runs[0]) / TEARSHEET
        if page.exists() and not force:
            return Report(titled, page)
    if page is not None:
        check_output(page, force)
        progress("Writing the report", 0.0)
        from ..engine.reports.pages import comparison_page, run_page

        html = comparison_page(titled) if len(runs) > 1 else run_page(*titled.values())
        with staged(page) as scratch:
            scratch.write_text(html, encoding="utf-8")
    return Report(titled, page)


def _by_title(sources: tuple[Run | str | PathLike, ...]) -> dict[str, Run]:
    titled, seen = {}, Counter()
    for source in sources:
        run = source if isinstance(source, Run) else read_run(source)
        name = run.settings["name"] if isinstance(source, Run) else Path(source).resolve().name
        seen[name] += 1
        titled[run.labelled(name if seen[name] == 1 else f"{name} {seen[name]}")] = run
    return titled
