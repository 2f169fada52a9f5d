"""Delimited text to a frame."""

import io
import re
import warnings
from itertools import islice
from typing import IO, Any

import charset_normalizer
import pandas as pd

from ..errors import DataError
from .header import Header, cells, find_header
from .sizes import check_rows, check_text
from .table import BLANKS, Vocabulary

_HEAD_BYTES, _HEAD_LINES = 2**20, 60
_SYMBOLS = "category"
_NO_NUMBER = re.compile(r"[^\W\d_]{2}|\d[-/:]\d")
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]


def read_text(source: str, file: IO[bytes], size: int, vocabulary: Vocabulary) -> pd.DataFrame:
    """`size` is in bytes, and may fall short for a packed file."""
    head = file.read(_HEAD_BYTES) + file.readline(_HEAD_BYTES)
    head = head[: len(head) // 2 * 2] if len(head) > _HEAD_BYTES else head
    found = charset_normalizer.from_bytes(head, cp_isolation=_ENCODINGS, threshold=1.0).best()
    if found is None:
        raise UnicodeError
    text = io.StringIO(str(found), newline=None)
    header = find_header(source, lines := list(islice(text, _HEAD_LINES)), vocabulary)
    if size > len(head):
        rows = (len(lines) + sum(1 for _ in text)) * size / len(head)
        check_rows(source, rows, len(header.names))
    check_text(source, file, len(header.names))

    meanings = vocabulary.meanings([n[0] if isinstance(n, tuple) else n for n in header.names])
    types = _column_types(header, meanings, lines[header.lines :])
    try:
        frame = _read_rows(file, found.encoding, header, types)
    except ValueError:
        # Beside a decimal comma, a volume of 1.200 is not what the parser takes it for.
        types = [kind if kind == _SYMBOLS else str for kind in types]
        frame = _read_rows(file, found.encoding, header, types)
    frame.index += header.lines + 1
    if len(shifted := frame.iloc[:, -1].dropna()):
        raise DataError(
            f"{source}, row {shifted.index[0]}: more cells than the header's {len(types)}. "
            f"Put quotes around any value that contains '{header.separator}'."
        )
    return frame.iloc[:, :-1].set_axis(pd.Index(header.names), axis="columns")


def _column_types(header: Header, meanings: list[str | None], sample: list[str]) -> list[Any]:
    first = next(filter(any, (cells(line, header.separator) for line in sample)), [])
    types: list[Any] = []
    number = str if any(f"{header.separator} " in line for line in sample) else float
    for at, meaning in enumerate(meanings):
        cell = first[at] if at < len(first) and first[at] not in BLANKS else ""
        if meaning in ("date", "time"):  # Left to pandas, text is read twice as fast.
            types.append(str if "E+" in cell else None)
        elif meaning == "symbol" or (not meaning and _NO_NUMBER.search(cell)):
            types.append(_SYMBOLS if meaning else None)
        else:
            types.append(number)
    return types


def _read_rows(file: Any, encoding: str, header: Header, types: list[Any]) -> pd.DataFrame:
    encoding = "utf-8-sig" if encoding == "utf_8" else encoding
    file.seek(0)
    text = io.TextIOWrapper(file, encoding)
    for _ in range(header.lines):  # `skiprows` would count a title with a line break as one.
        text.readline()
    # Only given a path does pandas use all cores.
    by_path = isinstance(file, io.BufferedReader) and header.lines <= 1
    # A spare column takes a trailing separator; anything else in it is a shifted row.
    dtypes = dict(enumerate([*types, _SYMBOLS]))
    blanks: Any = {at: [""] if kind == _SYMBOLS else BLANKS for at, kind in dtypes.items()}
    try:
        with warnings.catch_warnings(action="ignore"):
            return pd.read_csv(
                file.name if by_path else text,
                sep=header.separator,
                encoding=encoding,
                skiprows=header.lines * by_path,
                header=None,
                names=list(dtypes),
                index_col=False,
                dtype={at: kind for at, kind in dtypes.items() if kind},
                keep_default_na=False,
                na_values=blanks,
                skip_blank_lines=False,
                skipinitialspace=float not in types,
            )
    finally:
        text.detach()
