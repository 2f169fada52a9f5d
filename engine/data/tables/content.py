"""What a cell or a column holds, judged by its content."""

import re

import numpy as np
import pandas as pd

from .table import BLANKS, GROUPED

SAMPLE_ROWS = 200
CLOCK = re.compile(r"\d{1,2}:\d\d(:\d\d(\.\d+)?)?( ?[AP]M)?")
_COMPACT_DATE = r"(19|20)\d\d(0[1-9]|1[0-2])[0-3]\d"
_DATE = re.compile(
    r"(\d{4}(?P<first>[-/.]) ?\d\d?(?P=first) ?\d\d?\.?"
    r"|\d\d?(?P<last>[-/.])\d\d?(?P=last)(\d\d|\d{4})"
    r"|\d\d?[-/ ]?[A-Za-z]{3,9}[-/ ]?(\d\d|\d{4})"
    r"|([A-Za-z]{3,9},? )?[A-Za-z]{3,9}\.? \d\d?,? \d{4}"
    r"|\d{4}[年년] ?\d\d?[月월] ?\d\d?[日일]"
    r")([ T,].*)?"
    rf"|{_COMPACT_DATE}[ T_-]\d\d.*"
)
# A compact date, perhaps with its time; or a Unix time since 1989, from seconds to nanoseconds.
_NUMBERED_STAMP = re.compile(
    rf"({_COMPACT_DATE}(\d{{4}}|\d{{6}})?|([6-9]\d{{8}}|[12]\d{{9}})(\d{{3}}){{0,3}})(\.0+)?|{GROUPED}"
)
DECORATION = "US\\$|USD|EUR|GBP|CHF|[$€£¥₹₩₽元円원'\u2019\\s\u00a0\u202f]"
_NUMBER = re.compile(
    r"[-+(\u2212\u2013]?([.,]?\d[\d.,]*([eE][-+]?\d+|[kKmMbB%万萬亿億])?|inf)[-)]?"
)
_TICKER = re.compile(r"[A-Z0-9^][A-Z0-9.^=/:&_-]{0,19}")


def is_date(cell: str) -> bool:
    """Whether it is written as a date, so that it could not be a number."""
    return bool(_DATE.fullmatch(cell))


def is_stamp(cell: str) -> bool:
    """Whether it is a date, or a number that could stand for one."""
    return is_date(cell) or bool(_NUMBERED_STAMP.fullmatch(cell))


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(re.sub(DECORATION, "", cell)))


def is_ticker(name: str) -> bool:
    """Whether it is spelled as symbols are: in capitals and digits, with no space."""
    return bool(_TICKER.fullmatch(name))


def is_compact_clock(cell: str) -> bool:
    """Such as 930 or 093000, for half past nine."""
    return bool(re.fullmatch(r"([01]?\d|2[0-3])([0-5]\d){1,2}", cell))


def unquoted(cell: str) -> str:
    """Without the marks that keep a spreadsheet from making a number of a code.

    >>> unquoted("'000001"), unquoted('="000001"')
    ('000001', '000001')
    """
    return cell.removeprefix('="').removeprefix("'").strip(' "\t\0')


def sample(cells: pd.Series) -> list[str]:
    """A column's first values, as text. Whole numbers have no decimal point."""
    values = cells.iloc[:SAMPLE_ROWS].dropna()
    if values.isin(BLANKS).all():
        values = cells[~cells.isin(BLANKS)].dropna().iloc[:SAMPLE_ROWS]
    texts = [
        f"{value:.0f}" if isinstance(value, float) and value.is_integer() else str(value).strip()
        for value in values.tolist()
    ]
    return [unquoted(text) for text in texts if text not in BLANKS]


def mostly(flags: list[bool]) -> bool:
    """Most rather than all, so that one bad cell is later refused with its row."""
    return 2 * sum(flags) > len(flags)


def holds_fractions(cells: pd.Series) -> bool:
    """A quick sign of prices or other measurements, which are neither codes nor times of day."""
    if cells.dtype.kind != "f":
        return False
    values = cells.iloc[:SAMPLE_ROWS].to_numpy(float, na_value=np.nan)
    return bool((np.nan_to_num(values) % 1).any())


def holds_dates(cells: pd.Series) -> bool:
    if cells.dtype.kind in "Mfiu":
        return cells.dtype.kind == "M"
    return mostly([is_date(cell) for cell in sample(cells)])


def holds_stamps(cells: pd.Series) -> bool:
    return holds_dates(cells) or mostly([is_stamp(cell) for cell in sample(cells)])


def holds_numbers(cells: pd.Series) -> bool:
    """In any of its rows: a symbol may have words for prices until it lists."""
    if cells.dtype.kind in "fiu":
        return True
    throughout = sample(cells.iloc[:: 1 + len(cells) // SAMPLE_ROWS]) or sample(cells)
    return any(is_number(cell) and not is_date(cell) for cell in throughout)
