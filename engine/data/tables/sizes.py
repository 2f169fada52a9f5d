"""Whether a file would fit in memory, found out before it is parsed."""

import io
import zipfile
from collections.abc import Iterator
from functools import partial
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ...system.memory import check_fits

_CHUNK_BYTES = 2**22
_CELL_BYTES = 24  # of text, which a number may have without taking more room once it is parsed


def check_rows(source: object, rows: float, columns: int, size: int = 0) -> None:
    """`size` is that of their text."""
    cells = rows * columns
    surplus = max(size - _CELL_BYTES * cells, 0) / 8
    check_fits(f"{source}, with about {rows:,.0f} rows,", cells + surplus)


def check_text(source: str, file: IO[bytes], columns: int) -> None:
    """Count the lines. Neither a file's first ones nor a packed file's stated size bound them."""
    file.seek(0)
    ends, size = np.zeros(2), 0
    for chunk in _chunks(file):
        ends += [np.count_nonzero(np.frombuffer(chunk, np.uint8) == end) for end in b"\r\n"]
        size += len(chunk)
        check_rows(f"The start of {source}", ends.max(), columns, size)


def read_whole(source: object, file: IO[bytes], growth: int = 1) -> io.BytesIO:
    """Its bytes, if they fit when parsing makes `growth` times as much of them."""
    whole = io.BytesIO()
    for chunk in _chunks(file):
        whole.write(chunk)
        check_fits(f"The start of {source}", whole.tell() * growth / 8)
    whole.seek(0)
    return whole


def check_workbook(source: str, file: IO[bytes]) -> None:
    if zipfile.is_zipfile(file):  # All are but .xls, which is not packed.
        with zipfile.ZipFile(file) as archive:
            check_fits(source, sum(entry.file_size for entry in archive.infolist()) / 8)
    file.seek(0)


def check_feather(source: str, file: io.BytesIO) -> None:
    from pyarrow import dataset

    if file.getbuffer()[:6] == b"ARROW1":  # The first version is not packed.
        fragment = dataset.IpcFileFormat().make_fragment(pa.py_buffer(file.getvalue()))  # pyright: ignore[reportPrivateImportUsage]
        check_rows(source, fragment.count_rows(), len(fragment.physical_schema))


def check_parquet(source: object, file: pq.ParquetFile) -> None:
    groups = list(map(file.metadata.row_group, range(file.num_row_groups)))
    rows, size = sum(g.num_rows for g in groups), sum(g.total_byte_size for g in groups)
    check_rows(source, rows, file.metadata.num_columns, size)


def _chunks(file: IO[bytes]) -> Iterator[bytes]:
    return iter(partial(file.read, _CHUNK_BYTES), b"")
