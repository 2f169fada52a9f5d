"""Where a text table starts, what separates its cells, and what its columns are called."""

import csv
import re
from contextlib import suppress
from typing import Any, NamedTuple

from ...errors import DataError
from .content import CLOCK, is_compact_clock, is_date, is_number, is_stamp, is_ticker
from .table import GROUPED, Vocabulary, plain

_SEPARATORS = "\t;|,"
_STAMP = re.compile(
    GROUPED + r"|\d{5,19}(\.\d+)?|\d{1,4}[-/. ]+\w{1,9}[-/. ]+\d{1,4}([ T].*)?"
    r"|[A-Za-z]{3,9}\.? \d\d?,? \d{4}.*"
)
_METATRADER_STAMP = re.compile(r"\d{4}\.\d\d\.\d\d \d\d:\d\d")
_SYMBOL_LABELS = ("ticker", "tickers", "symbol", "symbols")


class NoHeader(DataError):
    """It may be no table at all, such as a sheet of notes."""


class Header(NamedTuple):
    """lines: those above the first row. names: text, or pairs of a field and a symbol."""

    lines: int
    separator: str
    names: list[Any]


def find_header(source: str, lines: list[str], vocabulary: Vocabulary) -> Header:
    splits = {mark: [cells(line, mark) for line in lines] for mark in _SEPARATORS}
    widest_above, loose = 0, None
    for at in range(len(lines)):
        for mark, rows in splits.items():
            row = rows[at]
            known = set(vocabulary.meanings(row)) - {None}
            if len(row) > 1 and known and (pairs := _two_rows(rows, at, vocabulary)):
                return Header(pairs[0], mark, pairs[1])
            if len(known) > 1 and not any(map(is_date, row)):
                return Header(at + 1, mark, row)
            if loose and _is_dated(row):
                return loose
            # Under a header that was not understood, the columns' order cannot be assumed.
            if not loose and widest_above < 5 and (names := unnamed_columns(rows[at:])):
                return Header(at, mark, names)
            # Neither a row of units, nor one of the symbol LOW, replaces the header above it.
            names_times = bool({"date", "time"} & set(map(vocabulary.meaning, row)))
            if (names_times or not loose) and _is_loose_header(row, known, rows[at + 1 :]):
                loose = Header(at + 1, mark, row)
        widest_above = max(widest_above, *(sum(map(bool, rows[at])) for rows in splits.values()))
    if loose:
        return loose
    if not any(line.strip() for line in lines):
        raise NoHeader(f"{source} is empty. Give a file that holds a table.")
    raise NoHeader(
        f"{source} has no header that names its columns; it starts {lines[0][:60].strip()!r}. "
        "For bars, name them Date, Open, High, Low, Close and Volume, and save it as UTF-8."
    )


def cells(line: str, separator: str) -> list[str]:
    row = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    return [cell.strip() for cell in row]


def unnamed_columns(rows: list[list[str]]) -> list[str] | None:
    """The names for bars with no header: perhaps a symbol, a time, the prices and a volume."""
    row, names = rows[0], []
    if len(row) > 5 and is_ticker(row[0]) and not is_stamp(row[0]) and is_stamp(row[1]):
        names.append("symbol")
    stamp, *values = row[len(names) :] or [""]
    if len(values) < 4 or len(stamp) <= 5 or not _is_dated([stamp, *values]):
        return None
    rows = [other[len(names) + 1 :] for other in rows if len(other) == len(row)]
    is_clock = all(is_compact_clock(other[0].zfill(4)) for other in rows) and len(values) > 4
    if CLOCK.fullmatch(values[0]) or (is_clock and not _is_in_range(rows, 0)):
        names.append("date")
        stamp, rows = f"{stamp} {values[0]}", [other[1:] for other in rows]
    names += ["time", "open", "high", "low", "close"]
    if _METATRADER_STAMP.match(stamp):
        names.append("tickvol")
    elif len(rows[0]) > 5 and _is_in_range(rows, 4):
        names.append("vwap")
    return [*names, "volume", *[""] * len(row)][: len(row)]


def _is_in_range(rows: list[list[str]], column: int) -> bool:
    """Whether it mostly lies between the low and high of rows that start with the open."""
    inside = 0
    for row in rows:
        with suppress(ValueError):
            high, low, value = (float(row[at].replace(",", ".")) for at in (1, 2, column))
            inside += low <= value <= high
    return inside > 0.8 * len(rows)


def _is_dated(row: list[str]) -> bool:
    return len(row) > 1 and (is_date(row[0]) or bool(_STAMP.fullmatch(row[0])))


def _is_loose_header(row: list[str], known: set[Any], below: list[list[str]]) -> bool:
    """One with a single known name, or none over its dates, as a table of closes has."""
    first = next(filter(any, below), [])
    is_plain = all(row) and bool({"date", "time"} & known)  # Its first row may be cut short.
    fits = sum(map(bool, first)) <= len(row) and (is_plain or len(row) <= len(first) + 1)
    has_names = any(re.search(r"\w", cell) for cell in row[1:])  # unlike a row of units
    if not fits or not has_names or _is_dated(row) or any(map(is_stamp, row)):
        return False
    if known or (not row[0] and _is_dated(first)):
        return True
    is_full = len(row) == len(first) and all(row[1:]) and not is_number(row[0])
    return is_full and any(map(is_stamp, first))


def _two_rows(
    rows: list[list[str]], at: int, vocabulary: Vocabulary
) -> tuple[int, list[tuple[str, str]]] | None:
    """yfinance's header: fields, symbols above or below them, and a row that names the dates."""
    for fields, symbols in ((at, at + 1), (at + 1, at), (at, at - 1)):
        if min(fields, symbols) < 0 or max(fields, symbols) >= len(rows):
            continue
        (_, *names), (label, *owners) = rows[fields] or [""], rows[symbols] or [""]
        is_labelled = plain(label) in _SYMBOL_LABELS
        are_words = all(re.search(r"[^\W\d]|^\d{4,6}$", owner) for owner in owners if owner)
        meanings = vocabulary.meanings(names)
        if (
            len(names) == len(owners)
            and {"close", "adj_close"} & set(meanings)
            and not {"date", "time"} & set(map(vocabulary.meaning, [*names, *owners]))
            and not any(map(is_stamp, owners))
            and any(owners)
            and (is_labelled or (not label and are_words))
        ):
            lines = max(fields, symbols) + 1
            lines += any(vocabulary.meaning(r[0]) for r in rows[lines : lines + 1] if r)
            spread = zip(_spread(names), _spread(owners), names, owners, strict=True)
            pairs = (column[:2] if any(column[2:]) else ("", "") for column in spread)
            return lines, [("time", ""), *pairs]
    return None


def _spread(labels: list[str]) -> list[str]:
    """A merged cell has its text only at the left."""
    latest = ""
    return [latest := label or latest for label in labels]
