"""What each column of a table of bars means, and whose it is."""

import re
from dataclasses import replace
from typing import Any, NamedTuple

from ..errors import DataError, listed
from ..tables.table import KEYS, Table, Vocabulary, plain
from .panel import FIELDS, PRICES

VOCABULARY = Vocabulary(
    {
        "date": "date,day date,trade date,trading day,observation date",
        "time": "time,datetime,timestamp,open time,date time,gmt time,local time",
        "symbol": "symbol,ticker,tic,pair",
        "open": "open,open price,opening price",
        "high": "high,high price",
        "low": "low,low price",
        "close": "close,close price,close last,closing price",
        "adj_close": "adj close,adjusted close",
        "volume": "volume,vol",
        # Not yfinance's "Dividends" and "Stock Splits": its prices already include them.
        "dividend": "dividend,div cash,dividend amount",
        "split": "split,split factor,split coefficient",
    },
    # The other languages are those of Stooq's and Investing.com's national sites.
    stand_ins={
        "time": "datum,data,fecha,dates,unix timestamp,unix,index,level 0,t",
        "open": "eröffnung,eröffn,ouverture,ouv,apertura,abertura,otwarcie",
        "high": "hoch,plus haut,máximo,máxima,massimo,najwyższy",
        "low": "tief,plus bas,mínimo,mínima,minimo,najniższy",
        "close": "price,last,last price,schluss,schlusskurs,zuletzt,clôture,dernier,cierre,"
        "último,chiusura,fechamento,zamknięcie",
        "volume": "tickvol,tick volume,volume from,volumen,wolumen",
    },
)
NUMBERS = (*PRICES, "adj_close", "volume", "dividend", "split")
_LETTERS = dict(zip("ohlcv", FIELDS, strict=True))


class Layout(NamedTuple):
    """`table` has unique labels. `fields` gives each symbol's, or under None those of any row's."""

    table: Table
    fields: dict[str | None, dict[str, str]]
    is_wide: bool = False


def column_name(name: object) -> str:
    """The one spelling of a column: its meaning, or else the user's name in lower case."""
    return VOCABULARY.meaning(name) or str(name).strip().lower()


def named_columns(table: Table) -> list[str]:
    """Each column's meaning, or else its name in lower case."""
    found = [str(name).strip() for name in table.frame.columns]
    meanings = VOCABULARY.meanings(found)
    names = [meaning or name.lower() for meaning, name in zip(meanings, found, strict=True)]
    if not {"date", "time"} & set(names):
        if names[:1] != [""]:
            raise _lacking(table, "date or time")
        names[0] = "time"
    return names


def layout_of(table: Table) -> Layout:
    if table.frame.columns.nlevels > 1:
        return _by_symbol(table, _two_levels(table))
    found, names = [str(name).strip() for name in table.frame.columns], named_columns(table)
    if _LETTERS.keys() - {"v"} <= set(names) and "close" not in names and len(names) < 10:
        names = [_LETTERS.get(name, name) for name in names]
    if {"close", "adj_close"} & set(names):
        return _by_symbol(table, [(None, name) for name in _with_base_volume(table, names)])
    is_key = [name in ("date", "time") or not name for name in names]
    values = [name for name, key in zip(found, is_key, strict=True) if not key]
    if "symbol" in names or 2 * sum(map(bool, map(VOCABULARY.meaning, values))) >= len(values):
        raise _lacking(table, "close")
    readings = ({name: _symbol_and_field(name, order) for name in values} for order in (1, -1))
    pairs = max(readings, key=lambda reading: sum(bool(field) for _, field in reading.values()))
    if is_wide := not any(field in ("close", "adj_close") for _, field in pairs.values()):
        numeric = {name: _starts_with_number(table, at) for at, name in enumerate(found)}
        pairs = {name: (name, "close" * numeric[name]) for name in values}
    owners = [
        (None, n) if key else pairs[f] for f, n, key in zip(found, names, is_key, strict=True)
    ]
    return _by_symbol(table, owners)._replace(is_wide=is_wide)


def _starts_with_number(table: Table, column: int) -> bool:
    cells = table.frame.iloc[:, column]
    return cells.dtype.kind in "fiu" or bool(
        cells.dropna()[:9].astype(str).str.match(r"\W*\d").any()
    )


def _lacking(table: Table, needed: str) -> DataError:
    return DataError(
        f"{table.source} has no {needed} column; its columns are "
        f"{listed(table.frame.columns, 12)}. Add one, or rename the one that holds it."
    )


def _two_levels(table: Table) -> list[tuple[str | None, str]]:
    others = [tuple(map(str, pair[:2])) for pair in table.frame.columns[1:]]
    closes = [{column_name(pair[level]) for pair in others} for level in (0, 1)]
    field = 0 if {"close", "adj_close"} & closes[0] else 1
    owners = [(pair[1 - field], column_name(pair[field])) for pair in others]
    return [(None, "time"), *owners]


def _symbol_and_field(name: str, order: int) -> tuple[str | None, str]:
    """Of `AAPL.Close`; or in the `order` -1, of `Close_AAPL` and `('Close', 'AAPL')`."""
    bare = re.sub(r"^\('|'\)$", "", name)
    for cut in re.finditer(r"', '|[-_. :]+", bare):
        symbol, field = (bare[: cut.start()], bare[cut.end() :])[::order]
        meaning = "adj_close" if plain(field) == "adjusted" else VOCABULARY.meaning(field)
        if meaning in NUMBERS:
            return symbol, meaning
    return None, ""


def _with_base_volume(table: Table, names: list[str]) -> list[str]:
    """Of several volumes, the one that counts the symbol itself."""
    frame, spellings = table.frame, [plain(name) for name in names]
    symbols: Any = frame.iloc[:9, names.index("symbol")] if "symbol" in names else [table.name]
    better = [
        at
        for at, spelling in enumerate(spellings)
        if (unit := spelling.removeprefix("volume")) not in ("", spelling)
        and any(re.search(rf"(^|_){unit}[-_/]?[a-z]{{3}}", str(s).lower()) for s in symbols)
    ]
    old = names.index("volume") if "volume" in names else None
    # MetaTrader has no traded volume for currencies, only a count of ticks.
    if "tickvol" in spellings and old is not None and frame.iloc[:, old].isin([0, "0"]).all():
        return [{"tickvol": "volume", "volume": ""}.get(plain(name), name) for name in names]
    if len(better) != 1:
        return names
    return [
        "volume" if at == better[0] else "quote_volume" if at == old else name
        for at, name in enumerate(names)
    ]


def _by_symbol(table: Table, owners: list[tuple[str | None, str]]) -> Layout:
    fields: dict[str | None, dict[str, str]] = {}
    labels: dict[str, int] = {}
    for at, (symbol, name) in enumerate(owners):
        label = name if symbol is None else f"{name} of {symbol}"
        if not name or (label in labels and name not in (*KEYS, *NUMBERS)):
            continue  # Charts export several indicators under one name.
        if label in labels:
            both = listed(table.frame.columns[[labels[label], at]])
            raise DataError(f"{table.source}: {both} all mean {label}. Keep only one.")
        labels[label] = at
        if name not in KEYS:
            fields.setdefault(symbol, {})[name] = label
    fields = {symbol: own for symbol, own in fields.items() if own.keys() & set(NUMBERS)}
    for own in fields.values() or [{}]:
        if "close" not in own and "adj_close" not in own:
            raise _lacking(table, "close")
        if "close" not in own:  # Then no other price can be put on the adjusted close's basis.
            for name in PRICES:
                own.pop(name, None)
            own["close"] = own["adj_close"]
    frame = table.frame.iloc[:, list(labels.values())].set_axis(list(labels), axis="columns")
    return Layout(replace(table, frame=frame), fields)
