"""The command that measures an experiment's features."""

from pathlib import Path
from typing import Annotated, Any

import typer

from ..engine.research import HORIZONS
from .options import ExperimentFile, Force, Json, Set

MOST_ROWS = 15

app = typer.Typer()


@app.command()
def features(
    experiment: ExperimentFile,
    out: Annotated[Path | None, typer.Option(help="HTML file to write.")] = None,
    horizon: Annotated[
        list[int] | None,
        typer.Option(metavar="BARS", help="Length of the returns; repeatable. Default: 1, 5, 20."),
    ] = None,
    overrides: Set = None,
    force: Force = False,
    json: Json = False,
) -> None:
    """Measure each feature against later returns. It reads only the training dates."""
    from .. import workflows
    from .progress import progress_bar
    from .terminal import print_json

    options = {"horizons": horizon or HORIZONS, "overrides": overrides, "force": force}
    with progress_bar() as progress:
        report = workflows.features(experiment, out, progress=progress, **options)
    if json:
        print_json(report.figures | {"report": report.page})
    else:
        _show(report.figures, report.page)


def _show(figures: dict[str, Any], page: Path | None) -> None:
    from ..engine.reports.features import summary
    from .terminal import console, print_table

    for line in [*summary.opening(figures), *figures["warnings"]]:
        console().print(line)
    for name, entries in figures["views"].items():
        shown = summary.strongest_first(entries)[:MOST_ROWS]
        console().print(f"\n{summary.HEADINGS[name]}. {summary.QUESTIONS[name]}")
        if len(shown) < len(entries):
            console().print(
                f"These are the {len(shown)} of {len(entries):,} with the largest t-statistics. "
                "--out and --json give all."
            )
        print_table(summary.correlation_table(shown, figures["horizons"]))
        print_table(summary.trading_table(shown))
    if figures["views"]:
        for line in (summary.key(figures["horizons"]), summary.chance(figures), summary.LIMITS):
            console().print(line)
    if page:
        print(f"Report: {page}")
