"""Delimited text to a frame."""

import io
import re
import warnings
from itertools import islice
from typing import IO, Any

import charset_normalizer
import pandas as pd
import pyarrow as pa
from pandas.errors import ParserWarning
from pyarrow import csv

from ..errors import DataError
from ..memory import check_fits
from .header import Header, cells, find_header
from .table import BLANKS, KEYS, Vocabulary

_HEAD_BYTES, _HEAD_LINES = 2**20, 60
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]


def read_text(source: str, file: IO[bytes], size: int, vocabulary: Vocabulary) -> pd.DataFrame:
    """`size` is in bytes, unpacked."""
    head = file.read(_HEAD_BYTES) + file.readline(_HEAD_BYTES)
    head = head[: len(head) // 2 * 2] if len(head) > _HEAD_BYTES else head
    found = charset_normalizer.from_bytes(head, cp_isolation=_ENCODINGS, threshold=1.0).best()
    if found is None:
        raise UnicodeError
    text = io.StringIO(str(found), newline=None)
    header = find_header(source, lines := list(islice(text, _HEAD_LINES)), vocabulary)
    if size > len(head):
        rows = (len(lines) + sum(1 for _ in text)) * size / len(head)
        check_fits(f"{source}, with about {rows:,.0f} rows,", rows * len(header.names))

    meanings = vocabulary.meanings([n[0] if isinstance(n, tuple) else n for n in header.names])
    try:
        frame = _as_numbers(file, found.encoding, header, meanings, lines[header.lines :])
    except pa.ArrowInvalid:
        # Beside a decimal comma, a volume of 1.200 is not what a parser takes it for.
        frame = _as_text(source, file, found.encoding, header, meanings)
    frame.index += header.lines + 1
    return frame.set_axis(pd.Index(header.names), axis="columns")


def _as_numbers(
    file: IO[bytes], encoding: str, header: Header, meanings: list[str | None], sample: list[str]
) -> pd.DataFrame:
    """Only for even rows of plainly written numbers."""
    first = next(filter(any, (cells(line, header.separator) for line in sample)), [])
    types: dict[str, Any] = {}
    for at, (meaning, cell) in enumerate(zip(meanings, first + [""] * len(meanings), strict=False)):
        is_word = not meaning and cell not in BLANKS and re.search(r"[^\W\d_]{2}", cell)
        types[str(at)] = pa.large_string() if meaning in KEYS or is_word else pa.float64()
    file.seek(0)
    table = csv.read_csv(
        file,
        csv.ReadOptions(skip_rows=header.lines, column_names=list(types), encoding=encoding),
        csv.ParseOptions(delimiter=header.separator, ignore_empty_lines=False),
        csv.ConvertOptions(column_types=types, null_values=BLANKS),
    )
    return table.to_pandas(split_blocks=True, self_destruct=True)


def _as_text(
    source: str, file: IO[bytes], encoding: str, header: Header, meanings: list[str | None]
) -> pd.DataFrame:
    file.seek(0)
    text = io.TextIOWrapper(file, "utf-8-sig" if encoding == "utf_8" else encoding)
    for _ in range(header.lines):
        text.readline()
    # A spare column takes a trailing separator; anything else in it is a shifted row.
    blanks: Any = {at: [""] if m == "symbol" else BLANKS for at, m in enumerate([*meanings, None])}
    with warnings.catch_warnings(action="ignore", category=ParserWarning):
        frame = pd.read_csv(
            text,
            sep=header.separator,
            header=None,
            names=list(blanks),
            index_col=False,
            dtype=str,
            keep_default_na=False,
            na_values=blanks,
            skip_blank_lines=False,
            skipinitialspace=True,
        )
    if len(shifted := frame.iloc[:, -1].dropna()):
        raise DataError(
            f"{source}, row {shifted.index[0] + header.lines + 1}: more cells than the header's "
            f"{len(meanings)}. Put quotes around any value that contains '{header.separator}'."
        )
    return frame.iloc[:, :-1]
