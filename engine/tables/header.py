"""Where a text table starts, what separates its cells, and what its columns are called."""

import csv
import re
from typing import Any, NamedTuple

from ..errors import DataError
from .table import GROUPED, Vocabulary, plain

POSITIONAL = ("time", "open", "high", "low", "close", "volume")
_SEPARATORS = "\t;|,"
_STAMP = re.compile(
    GROUPED + r"|\d{5,19}(\.\d+)?|\d{1,4}[-/. ]+\w{1,9}[-/. ]+\d{1,4}([ T].*)?"
    r"|[A-Za-z]{3,9}\.? \d\d?,? \d{4}.*"
)
_CLOCK = re.compile(r"\d{1,2}:\d\d(:\d\d)?")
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
            if len(known) > 1:
                return Header(at + 1, mark, row)
            if _is_dated(row):
                if loose:
                    return loose
                # Under a header that was not understood, the columns' order cannot be assumed.
                if widest_above < 5 <= len(row) and len(row[0]) > 5:
                    names = ["date"] * bool(_CLOCK.fullmatch(row[1])) + list(POSITIONAL)
                    return Header(at, mark, (names + [""] * len(row))[: len(row)])
            elif _is_loose_header(row, known, rows[at + 1 :]):
                loose = Header(at + 1, mark, row)
        widest_above = max(widest_above, *(sum(map(bool, rows[at])) for rows in splits.values()))
    if loose:
        return loose
    if not any(line.strip() for line in lines):
        raise NoHeader(f"{source} is empty. Give a file that holds a table.")
    raise NoHeader(
        f"{source} has no header that names its columns; it starts {lines[0][:60].strip()!r}. "
        "For bars, name them Date, Open, High, Low, Close and Volume."
    )


def cells(line: str, separator: str) -> list[str]:
    row = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    return [cell.strip() for cell in row]


def _is_dated(row: list[str]) -> bool:
    return len(row) > 1 and bool(_STAMP.fullmatch(row[0]))


def _is_loose_header(row: list[str], known: set[Any], below: list[list[str]]) -> bool:
    """One with a single known name, or none over its dates, as a table of closes has."""
    first = next(filter(any, below), [])
    fits = len(row) > 1 and sum(map(bool, first)) <= len(row) <= len(first) + 1
    has_names = any(re.search(r"\w", cell) for cell in row[1:])  # unlike a row of units
    return fits and has_names and bool(known or (not row[0] and _is_dated(first)))


def _two_rows(
    rows: list[list[str]], at: int, vocabulary: Vocabulary
) -> tuple[int, list[tuple[str, str]]] | None:
    """yfinance's header: fields, symbols above or below them, and a row that names the dates."""
    for fields, symbols in ((at, at + 1), (at + 1, at), (at, at - 1)):
        if min(fields, symbols) < 0 or max(fields, symbols) >= len(rows):
            continue
        (_, *names), (label, *owners) = rows[fields] or [""], rows[symbols] or [""]
        is_labelled = plain(label) in _SYMBOL_LABELS
        are_words = all(re.search(r"[^\W\d]", owner) for owner in owners if owner)
        meanings = vocabulary.meanings(names)
        if (
            len(names) == len(owners)
            and {"close", "adj_close"} & set(meanings)
            and not {"date", "time"} & {*meanings, *vocabulary.meanings(owners)}
            and any(owners)
            and (is_labelled or (not label and are_words))
        ):
            lines = max(fields, symbols) + 1
            lines += any(vocabulary.meaning(r[0]) for r in rows[lines : lines + 1] if r)
            spread = zip(_spread(names), _spread(owners), names, owners, strict=True)
            pairs = (own[:2] if any(own[2:]) else ("", "") for own in spread)
            return lines, [("time", ""), *pairs]
    return None


def _spread(labels: list[str]) -> list[str]:
    """A merged cell has its text only at the left."""
    latest = ""
    return [latest := label or latest for label in labels]
