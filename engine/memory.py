"""The refusal of data that would not fit."""

import psutil

from .errors import DataError

_SHARE = 1 / 3  # Reading takes about three times the result.


def most_bytes() -> float:
    return _SHARE * psutil.virtual_memory().total


def check_fits(what: str, numbers: float) -> None:
    if 8 * numbers > most_bytes():
        raise DataError(
            f"{what} would take {8 * numbers / 1e9:,.1f} GB, and the limit is a third of this "
            f"machine's memory, {most_bytes() / 1e9:,.1f} GB. "
            "Use fewer symbols, dates or columns, or a longer interval."
        )
