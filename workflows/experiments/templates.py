"""`barstep init`: commented experiment files."""

import json
import os
import re
from os import PathLike
from pathlib import Path
from string import Template

import yaml

from ...engine.data.tables.files import files_at
from ...engine.errors import SettingsError, suggest
from ...engine.features import DEFAULT_FEATURES
from ...engine.system.outputs import reserved, write_text
from ..data.reading import as_download

_RECIPES = Path(__file__).parent / "recipes"


def init(
    recipe: str = "default",
    data: str | PathLike | None = None,
    out: str | PathLike = "experiment.yaml",
    *,
    force: bool = False,
) -> Path:
    """Write a commented experiment file that trains on `data`, and return its path.

    A `members.csv` beside the data becomes its universe.
    """
    out = Path(out)
    with reserved(out, force):
        location = "prices/" if data is None else _location(data, out)
        text = experiment_text(recipe, out.name, location)
        if data is not None and (members := _members_beside(data)):
            text = _with_members(text, _location(members, out))
        write_text(out, text)
    return out


def _location(data: str | PathLike, out: Path) -> str:
    """As the experiment file at `out` names it."""
    if not isinstance(data, str | PathLike):
        raise SettingsError(
            f"An experiment file needs a path to its bars, not a {type(data).__name__}. "
            "Give one, or pass train a dict of settings in place of a file."
        )
    if as_download(data):
        return str(data)
    files_at(path := Path(data).expanduser())
    is_near = path.resolve().is_relative_to(out.resolve().parent.parent)
    return os.path.relpath(path, out.parent) if is_near else str(path.absolute())


def _members_beside(data: str | PathLike) -> Path | None:
    """Without its members, an index's data lets a policy hold stocks before they joined."""
    members = Path(data).expanduser().parent / "members.csv"
    return members if not as_download(data) and members.is_file() else None


def _with_members(text: str, location: str) -> str:
    """The line goes in place of the recipe's example of one, or else at the end."""
    quoted = json.dumps(location, ensure_ascii=False)
    line = f"universe: {{members: {quoted}}}  # found beside the data"
    text, examples = re.subn(r"(?m)^# universe: .*", lambda _: line, text)
    return text if examples else f"{text}\n{line}\n"


def experiment_text(
    recipe: str,
    name: str,
    data: str,
    start: str = "null",
    end: str = "null",
    turbulence: float | None = None,
) -> str:
    recipes = {path.stem: path for path in _RECIPES.glob("*.yaml")}
    if recipe not in recipes:
        remedy = "Put --data before the path to your bars." if Path(recipe).exists() else ""
        raise SettingsError(f"Unknown recipe '{recipe}'. {remedy or suggest(recipe, recipes)}")
    features = (yaml.safe_dump(entry, default_flow_style=True) for entry in DEFAULT_FEATURES)
    return Template(recipes[recipe].read_text(encoding="utf-8")).substitute(
        name=json.dumps(name, ensure_ascii=False)[1:-1],
        data=json.dumps(data, ensure_ascii=False),
        start=start,
        end=end,
        turbulence=json.dumps(turbulence),
        features="".join(f"  - {entry}" for entry in features).rstrip(),
    )
