"""A feature's function, and running it over a panel."""

import inspect
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..data.bars import Bars
from ..errors import FeatureError
from .feature import Feature, Parameters, Scope
from .whole_panel import Panel

REQUIRED = inspect.Parameter.empty


@dataclass(frozen=True)
class Definition:
    """`function` takes one symbol's frame, or the `Bars` if market-wide, then its parameters.

    warm_up: only a window feature states one, from its parameters. It takes a `History`.
    dtype: in which a window feature's values are kept.
    reads_market: a symbol's values depend on the other members' bars too.
    """

    function: Callable[..., Any]
    scope: Scope
    defaults: dict[str, Any]
    needs: tuple[str, ...] = ()
    from_user: bool = False
    columnwise: bool = False  # can compute many symbols at once, from a frame per column
    whole_panel: bool = False  # takes a `Panel`, and gives a frame of times by symbols
    warm_up: Callable[[Parameters], int] | None = None
    dtype: type = np.float64
    reads_market: bool = False

    def stated_warm_up(self, feature: Feature) -> int:
        return feature.change + (self.warm_up(feature.parameters) if self.warm_up else 0)

    def over_windows(self, feature: Feature, history: object) -> np.ndarray:
        """A window feature's values, which other features may share."""
        return _with_change(self.function(history, **feature.parameters), feature.change)

    def evaluate(
        self, feature: Feature, bars: pd.DataFrame | Bars | dict[str, pd.DataFrame]
    ) -> np.ndarray:
        """One float64 per bar, or per bar and symbol; NaN where the feature is undefined."""
        try:
            with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
                values = np.array(self._called(feature, bars), dtype=np.float64)
        except KeyError as error:
            raise FeatureError(
                f"Feature {feature.label} needs the column {error}, which the data lacks. Add it."
            ) from error
        except Exception as error:
            raise FeatureError(
                f"Feature {feature.label} failed with {type(error).__name__}: {error}. "
                "Check its parameters and its function."
            ) from error
        if self.whole_panel and isinstance(bars, Bars):
            if values.shape != bars.present.shape:
                raise FeatureError(
                    f"Feature {feature.label} gave values shaped {values.shape} for {len(bars)} "
                    f"bars of {len(bars.symbols)} symbols. Return a frame shaped like "
                    'bars["close"], with NaN where it is undefined.'
                )
        elif not self.columnwise and values.shape != (len(bars),):
            raise FeatureError(
                f"Feature {feature.label} gave values shaped {values.shape} for {len(bars)} bars. "
                "Return one number for each bar, and NaN where it is undefined."
            )
        values = _with_change(values, feature.change)
        values[np.isinf(values)] = np.nan
        return values

    def _called(self, feature: Feature, bars: pd.DataFrame | Bars | dict[str, pd.DataFrame]) -> Any:
        if self.whole_panel and isinstance(bars, Bars):
            panel = Panel(bars)
            return panel.aligned(self.function(panel, **feature.parameters))
        given = bars.copy(deep=False) if isinstance(bars, pd.DataFrame) else bars
        return self.function(given, **feature.parameters)


def _with_change(values: np.ndarray, lag: int) -> np.ndarray:
    if not lag:
        return values
    changes = np.full(values.shape, np.nan)
    with np.errstate(all="ignore"):
        changes[lag:] = (values[lag:] - values[:-lag]) / abs(values[:-lag])
    return changes


def parameter_defaults(function: Callable[..., Any]) -> dict[str, Any]:
    """The default of each named parameter, in order."""
    return {
        name: parameter.default
        for name, parameter in inspect.signature(function).parameters.items()
        if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    }


def define(
    function: Callable[..., Any], scope: Scope, *needs: str, from_user: bool = False
) -> Definition:
    """A definition whose parameters are those of `function` after the first."""
    defaults = dict(list(parameter_defaults(function).items())[1:])
    return Definition(function, scope, defaults, needs, from_user)
