"""Which column is the traded volume."""

import re
from typing import Any

import numpy as np

from ...tables.table import Table, plain

_TICKS = ("tickvol", "tickvolume")


def with_base_volume(table: Table, names: list[str]) -> list[str]:
    """Of several volumes, the one that counts the symbol itself."""
    frame, spellings = table.frame, [plain(name) for name in names]
    symbols: Any = frame.iloc[:9, names.index("symbol")] if "symbol" in names else [table.name]
    better = [
        at
        for at, spelling in enumerate(spellings)
        if (unit := spelling.removeprefix("volume")) not in ("", spelling)
        and any(re.search(rf"(^|_){unit}[-_/]?[a-z]{{3}}", str(s).lower()) for s in symbols)
    ]
    if len(better) != 1:
        return names
    old = names.index("volume") if "volume" in names else None
    return [
        "volume" if at == better[0] else "quote_volume" if at == old else name
        for at, name in enumerate(names)
    ]


def with_ticks(columns: dict[str, np.ndarray], owners: np.ndarray | int) -> dict[str, np.ndarray]:
    """A count of ticks stands in for the volume of a symbol that has none, as a currency has.

    Only such a symbol has a `tick_volume`, which tells fills that its volume limits no order.
    """
    name = next((name for name in columns if plain(name) in _TICKS), None)
    if name is None:
        return columns
    columns = dict(columns)
    ticks = columns.pop(name)
    volume = columns.get("volume", np.zeros_like(ticks))
    owners = np.broadcast_to(owners, ticks.shape)
    is_traded = (np.bincount(owners, (volume > 0) & (volume != ticks)) > 0)[owners]
    columns["volume"] = np.where(is_traded, volume, ticks)
    if is_traded.any():
        columns["ticks" if name == "tick_volume" else name] = ticks
    if not is_traded.all():
        columns["tick_volume"] = np.where(is_traded, np.nan, ticks)
    return columns
