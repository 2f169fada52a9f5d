"""Numbers as spreadsheets write them: currency signs, thousands separators, decimal commas."""

import numpy as np
import pandas as pd

from .table import NUMBERS, Table

_DECORATION = "[$€£¥'\u2019\\s\u00a0\u202f]"
_SPELLINGS = {
    ".": r"[-+]?(\d*|[1-9]\d{0,2}(,\d{2,3})*,\d{3})(\.\d*)?([eE][-+]?\d+)?",
    ",": r"[-+]?(\d*|[1-9]\d{0,2}(\.\d{3})+)(,\d*)?([eE][-+]?\d+)?",
}


def parse_numbers(table: Table, names: list[str]) -> dict[str, np.ndarray]:
    """The named columns as float64. One of the user's own that holds text is left out."""
    frame = table.frame
    texts = {
        name: _undecorated(frame[name].dropna().astype(str), own=name not in NUMBERS)
        for name in names
        if not pd.api.types.is_numeric_dtype(frame[name])
    }
    fits = {
        name: {mark: text.str.fullmatch(spelling) for mark, spelling in _SPELLINGS.items()}
        for name, text in texts.items()
    }
    for name in texts:
        unreadable = ~(fits[name]["."] | fits[name][","])
        if unreadable.any() and name in NUMBERS:
            row = unreadable.idxmax()
            raise table.fault(row, f"{name} is {frame.at[row, name]!r}, not a number. Correct it.")
        if unreadable.any():
            del fits[name]
    numbers = {n: frame[n].to_numpy(np.float64, na_value=np.nan) for n in names if n not in texts}
    mark = _decimal_mark(table, fits, numbers)
    for name in fits:
        plain = texts[name].str.replace("," if mark == "." else ".", "").str.replace(",", ".")
        numbers[name] = (
            pd.Series(pd.to_numeric(plain, errors="coerce"))
            .reindex(frame.index)
            .to_numpy(np.float64)
        )
    return numbers


def _undecorated(cells: pd.Series, own: bool) -> pd.Series:
    cells = cells.str.replace(_DECORATION, "", regex=True).str.replace("\u2212", "-")
    cells = cells.str.replace(r"^\((.*)\)$", r"-\1", regex=True)
    cells = cells.str.replace(r"^(.+)-$", r"-\1", regex=True)
    # A formula of the user's own has no value on some rows; a price must have one.
    return cells[~cells.str.fullmatch(r"#[A-Z/0]+[!?]?")] if own else cells


def _decimal_mark(
    table: Table, fits: dict[str, dict[str, pd.Series]], numbers: dict[str, np.ndarray]
) -> str:
    """The one decimal mark that every cell of the table agrees with."""
    marks = [mark for mark in _SPELLINGS if all(fit[mark].all() for fit in fits.values())]
    if len(marks) == 1:
        return marks[0]
    if not marks:
        name = next(name for name, fit in fits.items() if not fit["."].all())
        row = fits[name]["."].idxmin()
        raise table.fault(
            row,
            f"{name} is {table.frame.at[row, name]!r}, but other rows use a decimal point. "
            "Use one decimal mark throughout.",
        )
    if any((np.nan_to_num(values) % 1 != 0).any() for values in numbers.values()):
        return "."
    for name in fits.keys() - {"volume"}:
        cells = table.frame[name].dropna().astype(str)
        if (marked := cells.str.contains(",")).any():
            row = marked.idxmax()
            raise table.fault(
                row,
                f"the comma in {name} {cells[marked].iloc[0]!r} could mark decimals or thousands. "
                "Save the numbers with a decimal point and no thousands separator.",
            )
    return "."
