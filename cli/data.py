"""The commands for market data."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import typer

from .options import Force, Json, Set

app = typer.Typer(help="Check, convert and download market data.", no_args_is_help=True)

Paths = Annotated[list[str], typer.Argument(help="Files, folders or globs of bars.")]
Symbol = Annotated[str | None, typer.Option(help="The symbol of a file that names none.")]
_MOST_SYMBOLS = 40


@app.command()
def show(paths: Paths, symbol: Symbol = None, overrides: Set = None, json: Json = False) -> None:
    """Say what was understood of the data, and what looks wrong."""
    from .. import workflows
    from .progress import progress_bar

    with progress_bar() as progress:
        facts = workflows.show_data(paths, symbol=symbol, overrides=overrides, progress=progress)
    _print(facts, json)


@app.command("import")
def import_(
    paths: Paths,
    out: Annotated[Path, typer.Option(help="Parquet file to write.")],
    symbol: Symbol = None,
    overrides: Set = None,
    force: Force = False,
    json: Json = False,
) -> None:
    """Write the data as one Parquet file."""
    from .. import workflows
    from .progress import progress_bar

    with progress_bar() as progress:
        facts = workflows.import_data(
            paths, out, symbol=symbol, overrides=overrides, force=force, progress=progress
        )
    _print(facts, json)


@app.command()
def fetch(
    source: Annotated[str, typer.Argument(help="binance, alpaca, yahoo, tiingo or edgar.")],
    out: Annotated[
        Path, typer.Option(help="Parquet file to write or update; for edgar, a folder.")
    ],
    symbols: Annotated[list[str] | None, typer.Argument(help="Default: those in the file.")] = None,
    interval: Annotated[str | None, typer.Option(help="Such as 5m or 1h. Default: 1d.")] = None,
    start: Annotated[str | None, typer.Option(help="First date.")] = None,
    end: Annotated[str | None, typer.Option(help="Last date. Default: the latest bar.")] = None,
    overrides: Set = None,
    force: Force = False,
    json: Json = False,
) -> None:
    """Download bars. Run it again to resume, or to update the file."""
    from .. import workflows
    from .progress import progress_bar

    with progress_bar(interrupted="Run the same command again to resume.") as progress:
        facts = workflows.fetch_data(
            source,
            symbols or (),
            out,
            interval=interval,
            start=start,
            end=end,
            overrides=overrides,
            force=force,
            progress=progress,
        )
    _print(facts, json)


@app.command()
def pairs(
    paths: Paths,
    start: Annotated[str | None, typer.Option(help="First date.")] = None,
    end: Annotated[str | None, typer.Option(help="Last date, included.")] = None,
    overrides: Set = None,
    json: Json = False,
) -> None:
    """Rank the pairs of symbols by cointegration, allowing for how many were tested."""
    from .. import workflows
    from .terminal import print_json, print_table

    table = workflows.scan_pairs(paths, start=start, end=end, overrides=overrides)
    if json:
        plain = table.astype(object).where(table.ne(-math.inf) & table.notna(), None)
        print_json({"pairs": plain.to_dict("records")})
        return
    rows = [
        [f"{first}, {second}", f"{bars:,}", *(f"{number:.3g}" for number in figures)]
        for first, second, bars, *figures in table.head(_MOST_SYMBOLS).to_numpy()
    ]
    print_table([["Pair", "Bars", "Hedge", "Statistic", "p", "p, adjusted"], *rows])
    passed = (table["adjusted"] < 0.05).sum()
    print(f"Cointegrated at 95%, allowing for the {len(table):,} pairs tested: {passed}.")


def _print(facts: Mapping[str, Any], as_json: bool) -> None:
    from ..engine.errors import listed
    from .terminal import console, print_json, print_table

    if as_json:
        print_json(facts)
        return
    if "files" in facts:
        print(f"Wrote {listed(facts['files'])}.")
        return
    say, symbols = console().print, facts["symbols"]
    say(
        f"{facts['bars']:,} bars of {facts['interval']}, {facts['start']} to {facts['end']}. "
        f"Calendar: {facts['calendar']}, {facts['periods_per_year']:,.0f} bars a year."
    )
    say(f"Columns: {listed(facts['columns'], 30)}.")
    rows = [
        [
            name,
            f"{own['bars']:,}",
            own["start"],
            own["end"],
            f"{own['last_close']:,.8g}",
            own["price_basis"],
        ]
        for name, own in symbols.items()
    ]
    print_table([["Symbol", "Bars", "From", "To", "Last close", "Prices"], *rows[:_MOST_SYMBOLS]])
    if len(rows) > _MOST_SYMBOLS:
        say(f"And {len(rows) - _MOST_SYMBOLS:,} more symbols, which --json lists.")
    for finding in facts["findings"]:
        say(f"{finding['level'].replace('info', 'note').title()}: {finding['text']}")
    if all(finding["level"] == "info" for finding in facts["findings"]):
        say("Nothing looks wrong.")
    if changes := facts.get("fetched"):
        again = [symbol for symbol, change in changes.items() if change["refetched"]]
        say(f"New bars: {sum(change['new_bars'] for change in changes.values()):,}.")
        if again:
            say(f"Fetched again, as a split or a dividend changed their past: {listed(again)}.")
    if "file" in facts:
        print(f"File: {facts['file']}")
