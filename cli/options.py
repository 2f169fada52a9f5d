"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

Force = Annotated[bool, typer.Option("--force", help="Replace an existing result.")]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
Plugin = Annotated[
    list[Path] | None, typer.Option(help="Python file that registers your features.")
]
Runtime = Annotated[str, typer.Option(help="onnx or torchscript.")]
Set = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Change a setting: costs.commission=0.002."),
]
