"""The commands that judge an experiment."""

from pathlib import Path
from typing import Annotated, Any

import typer

from .options import Force, Json, Set

app = typer.Typer()

ExperimentFile = Annotated[Path, typer.Argument(help="The experiment file.")]
Out = Annotated[Path, typer.Option(help="Folder to write, or to resume.")]
Workers = Annotated[int | None, typer.Option(help="Jobs at once. Default: one for each core.")]
Ray = Annotated[str | None, typer.Option(help="The address of a Ray cluster to run them on.")]
Report = Annotated[bool, typer.Option(help="Write the report.")]
_RESUME = "Run the same command again to resume."


@app.command()
def validate(
    experiment: ExperimentFile,
    out: Out,
    workers: Workers = None,
    ray: Ray = None,
    overrides: Set = None,
    report: Report = True,
    force: Force = False,
    json: Json = False,
) -> None:
    """Walk an experiment forward over several seeds, and say whether it has an edge."""
    from .. import workflows
    from .progress import progress_bar

    options = {"overrides": overrides, "workers": workers, "ray": ray, "report": report}
    with progress_bar(interrupted=_RESUME) as progress:
        result = workflows.validate(experiment, out, force=force, progress=progress, **options)
    _print(result.figures, {"report": out / "report.html"} if report else {}, json)


@app.command()
def tune(
    experiment: ExperimentFile,
    out: Out,
    storage: Annotated[
        str | None,
        typer.Option(envvar="BARSTEP_STORAGE", help="A database URL. Default: SQLite, in --out."),
    ] = None,
    workers: Workers = None,
    ray: Ray = None,
    overrides: Set = None,
    report: Report = True,
    force: Force = False,
    json: Json = False,
) -> None:
    """Search for better settings, and judge the best on dates that the search never saw."""
    from .. import workflows
    from .progress import progress_bar

    options = {"overrides": overrides, "workers": workers, "ray": ray, "report": report}
    with progress_bar(interrupted=_RESUME) as progress:
        result = workflows.tune(
            experiment, out, storage=storage, force=force, progress=progress, **options
        )
    files = {"experiment": out / "best.yaml", "policy_file": out / "policy.zip"}
    _print(result.figures, files | ({"report": out / "report.html"} if report else {}), json)


def _print(figures: dict[str, Any], files: dict[str, Path], as_json: bool) -> None:
    from ..engine.reports import validation_summary as summary
    from .terminal import console, print_json, print_table

    if as_json:
        print_json(figures | files)
        return
    for line in [*summary.opening(figures), *summary.search_lines(figures), *figures["warnings"]]:
        console().print(line)
    print_table(summary.account_table(figures))
    print_table(summary.gain_table(figures))
    for name, path in files.items():
        print(f"{name.removesuffix('_file').title()}: {path}")
