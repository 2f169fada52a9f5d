"""Options and messages that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

RESUME = "Run the same command again to resume."
# The shell turns `--data prices/*.csv` into one value of the option, and then arguments.
TAKES_MORE_FILES = {"allow_extra_args": True}

End = Annotated[str | None, typer.Option(metavar="DATE", help="Last date, included.")]
ExperimentFile = Annotated[Path, typer.Argument(help="The experiment file.")]
Force = Annotated[bool, typer.Option("--force", help="Replace an existing result.")]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
Plugin = Annotated[
    list[Path] | None,
    typer.Option(metavar="FILE", help="Python file that registers your features; repeatable."),
]
Runtime = Annotated[str, typer.Option(help="onnx or torchscript.")]
Set = Annotated[
    list[str] | None,
    typer.Option(
        "--set", metavar="KEY=VALUE", help="Change a setting, such as costs.commission=0.002."
    ),
]
