"""Features by name: barstep's, `ta`'s and the user's."""

import runpy
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar

from ..data.bars.parsing.columns import column_name
from ..data.fundamentals.ratios import RATIOS
from ..errors import FeatureError, suggest
from .builtin import BUILT_IN
from .definition import REQUIRED, Definition, define
from .feature import Feature, Parameters, Scope
from .indicators import INDICATORS

MAX_WINDOW = 100_000  # bars

Function = TypeVar("Function", bound=Callable[..., Any])

_DEFINITIONS = INDICATORS | BUILT_IN
FAMILIES: dict[str, Parameters] = {
    "covariances": {"window": 720},
    "indicators": {"max_correlation": 0.7, "bars": 720, "change": 0},
}


def register_feature(name: str, scope: Scope = "symbol") -> Callable[[Function], Function]:
    """Make a function a feature that experiments can name.

    It takes one symbol's bars as a frame (with `scope="market"`, the whole `Bars`), then any
    parameters, and returns a number for each bar. It may use that bar and earlier ones only.

    >>> @register_feature("range_share")
    ... def range_share(bars, window=10):
    ...     return ((bars["high"] - bars["low"]) / bars["close"]).rolling(window).mean()
    """
    if not isinstance(name, str) or scope not in ("symbol", "market"):
        raise FeatureError('Write @register_feature("name"), with scope "symbol" or "market".')
    if name.lower() in (INDICATORS | BUILT_IN).keys() - {*RATIOS, "covariance"}:
        raise FeatureError(f"barstep already has a feature '{name}'. Choose another name.")

    def register(function: Function) -> Function:
        _DEFINITIONS[name.lower()] = define(function, scope, from_user=True)
        return function

    return register


def load_plugin(path: str | PathLike) -> None:
    """Run a Python file that registers features."""
    if not Path(path).is_file():
        raise FeatureError(f"No such plugin file: {path}. Check the path.")
    if (folder := str(Path(path).resolve().parent)) not in sys.path:
        sys.path.append(folder)  # Like a script, it may import modules beside it.
    try:
        runpy.run_path(str(path))
    except Exception as error:
        raise FeatureError(
            f"Plugin {path} failed with {type(error).__name__}: {error}. Correct it."
        ) from error


@contextmanager
def plugins_on_trial(paths: Iterable[str | PathLike]) -> Iterator[None]:
    """Load plugins, and forget what they registered if the block fails."""
    before = dict(_DEFINITIONS)
    try:
        for path in paths:
            load_plugin(path)
        yield
    except Exception:
        _DEFINITIONS.clear()
        _DEFINITIONS.update(before)
        raise


def own_features() -> dict[str, Definition]:
    """What users have registered, for another process to `restore_features` from."""
    return {name: definition for name, definition in _DEFINITIONS.items() if definition.from_user}


def restore_features(definitions: dict[str, Definition]) -> None:
    _DEFINITIONS.update(definitions)


def feature_names() -> list[str]:
    """Every feature that can be asked for by name."""
    return sorted(_DEFINITIONS.keys() - {"column", "covariance"})


def definition_of(feature: Feature) -> Definition:
    if feature.name not in _DEFINITIONS:
        raise FeatureError(
            f"The policy uses the plugin feature '{feature.name}', and a policy file holds "
            "no code. Pass the file that registers it with --plugin, or import that file first."
        )
    return _DEFINITIONS[feature.name]


def resolve(request: Parameters) -> Feature:
    """A request as a feature with every parameter filled in, so new defaults cannot change it."""
    given = dict(request)
    name = str(given.pop("name")).lower()
    if name not in _DEFINITIONS:
        raise FeatureError(
            f"Unknown feature '{name}'. {suggest(name, feature_names())} "
            f"For a column of the data, write {{column: {name}}}."
        )
    definition = _DEFINITIONS[name]
    change = 0 if "change" in definition.defaults else given.pop("change", 0)
    _check_value(name, "change", change, 0)
    for key, value in given.items():
        if key not in definition.defaults:
            raise FeatureError(
                f"Feature {name} has no parameter '{key}'. {suggest(key, definition.defaults)}"
            )
        if not definition.from_user:
            _check_value(name, key, value, definition.defaults[key])
    parameters = definition.defaults | given
    if missing := [key for key, value in parameters.items() if value is REQUIRED]:
        raise FeatureError(f"Feature {name} needs the parameter '{missing[0]}'. Add it.")
    # A user's default may be any object; it stays with the function.
    plain = {k: v for k, v in parameters.items() if isinstance(v, int | float | str | None)}
    columns = (column_name(plain["column"]),) if name == "column" else definition.needs
    return Feature(
        name=name,
        parameters=plain,
        scope=definition.scope,
        columns=columns,
        change=int(change or 0),
    )


def is_family(request: Parameters) -> bool:
    """Whether it stands for many features. A user's feature of the same name overrides that."""
    return str(request["name"]).lower() in FAMILIES.keys() - _DEFINITIONS.keys()


def check_requests(requests: Iterable[Parameters]) -> None:
    """Refuse a mistyped feature without waiting for the data."""
    for request in requests:
        if not is_family(request):
            resolve(request)


def _check_value(name: str, key: str, value: object, default: object) -> None:
    if type(default) is not int or key == "window_dev":
        return
    least = min(default, 1)
    if type(value) is not int or not least <= value <= MAX_WINDOW:
        raise FeatureError(
            f"Feature {name}: {key} is {value!r}, but must be a whole number from {least} to "
            f"{MAX_WINDOW:,}."
        )
