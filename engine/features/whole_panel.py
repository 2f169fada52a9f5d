"""What a user's function over the whole panel is given."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

import pandas as pd

from ..data.bars import Bars


class Panel(Mapping[str, pd.DataFrame]):
    """Each column of the bars as a frame of times by symbols, NaN where there is no bar.

    The frames are copies, so a function cannot spoil the bars.
    """

    def __init__(self, bars: Bars) -> None:
        self._bars, self._frames = bars, {}
        self._times = pd.DatetimeIndex(bars.times, name="time")
        self._symbols = pd.Index(bars.symbols, name="symbol")

    def __getitem__(self, name: str) -> pd.DataFrame:
        if name not in self._frames:
            self._frames[name] = self._frame(self._bars.columns[name])
        return self._frames[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._bars.columns)

    def __len__(self) -> int:
        return len(self._bars.columns)

    @cached_property
    def members(self) -> pd.DataFrame:
        """True where a symbol is in the universe."""
        return self._frame(self._bars.in_universe)

    @cached_property
    def groups(self) -> pd.DataFrame:
        """A row for each symbol, and a column for each kind of group, such as sector."""
        return pd.DataFrame(self._bars.groups, self._symbols)

    def aligned(self, result: Any) -> Any:
        """A frame's columns back in the order of the symbols, which grouping may have changed."""
        if not isinstance(result, pd.DataFrame) or not result.columns.isin(self._symbols).all():
            return result
        return result.reindex(columns=self._symbols)

    def _frame(self, values: Any) -> pd.DataFrame:
        return pd.DataFrame(values, self._times, self._symbols, copy=True)
