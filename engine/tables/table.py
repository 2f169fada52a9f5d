"""A table as it was found, and what its column names mean."""

import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..errors import DataError

KEYS = ("date", "time", "symbol")
GROUPED = r"\d{1,3}(?:[,. \xa0]\d{3}){3,}"  # a Unix time with thousands separators
BLANKS = ["", "null", "NULL", "NaN", "nan", "NA", "N/A", "n/a", "#N/A", "None", "-", "--", "."]


def plain(name: object) -> str:
    """A name without its case, accents, punctuation and unit.

    >>> plain("Eröffn."), plain("<DATE>"), plain("Close (USD)"), plain("4. close")
    ('eroffn', 'date', 'close', 'close')
    """
    bare = re.sub(r"^\d\. |(?<=\w) ?\((?:[A-Z]{3}|[$€£¥])\)$", "", str(name).strip())
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKD", bare).lower())


class Vocabulary:
    """Each meaning's names, with commas between.

    A name among the `stand_ins` has its meaning only in a table with no better one.
    """

    def __init__(self, names: Mapping[str, str], stand_ins: Mapping[str, str] = {}) -> None:
        self._names, self._stand_ins = (
            {plain(name): meaning for meaning, own in group.items() for name in own.split(",")}
            for group in (names, stand_ins)
        )

    def meaning(self, name: object) -> str | None:
        return self._names.get(plain(name))

    def meanings(self, names: list[str]) -> list[str | None]:
        found = [self.meaning(name) for name in names]
        spellings = [plain(name) for name in names]
        for spelling, meaning in self._stand_ins.items():
            taken = {"date", "time"} if meaning == "time" else {meaning}
            if spelling in spellings and not taken & set(found):
                found[spellings.index(spelling)] = meaning
        return found


@dataclass(frozen=True)
class Table:
    """The frame's index counts rows as a spreadsheet shows them.

    name: of its file or sheet. Under two rows of headers, its columns have two levels.
    """

    source: str
    frame: pd.DataFrame
    name: str

    def fault(self, row: object, problem: str) -> DataError:
        return DataError(f"{self.source}, row {row}: {problem}")

    def first_row(self, where: np.ndarray | pd.Series) -> int:
        return int(self.frame.index.to_numpy()[np.argmax(where)])
