"""Plain tables before their layout is known: delimited text, or the typed cells of a workbook, Parquet or DataFrame."""

import io
import logging
import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import chain, groupby, islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from zoo.chunks import split_into_chunks
from zoo.data.annotations import to_string
from zoo.data.matrix import check_size
from zoo.data.stores import MemoryStore, Store
from zoo.errors import InputError
from zoo.io.compression import open_decompressed, read_prefix
from zoo.io.headers import Header, find_header
from zoo.io.numeric_text import Block, RowFormat, check_row_length, infer_row_format, parse_rows, read_body
from zoo.io.spreadsheet import unescape_formula
from zoo.io.text import HEAD_ROW_COUNT, Record, Rows, find_separator, is_comment, peek_records, split_record, trim_row
from zoo.messages import format_truncated_list

WORKBOOK_MAGIC = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
PARQUET_MAGIC = b"PAR1"
MIN_MAIN_SHEET_RATIO = 2  # a sheet this many times larger than any other is the table, and the others are notes

log = logging.getLogger("genezoo")


class TextTable:
    """Delimited text. Its body can be read once, by either method."""

    def __init__(self, path: Path, records: Iterator[Record], use_float64: bool) -> None:
        self.path, self.use_float64 = path, use_float64
        self.head, self.records = peek_records(_skip_comments(records))
        self.separator = find_separator(self.head)
        rows = [split_record(path, record, self.separator) for record in self.head]
        self.header = find_header(path, rows, [record.line for record in self.head])

    def read_values(self, label_columns: Sequence[int], value_columns: Sequence[int]) -> tuple[Rows, Rows, Store]:
        """Return each row's labels, the rows of text, and the values of shape (n_rows, len(value_columns))."""
        start, margin = self.header.body_start, self.header.margin
        labels, values = ([margin + index for index in columns] for columns in (label_columns, value_columns))
        width = margin + self.header.width
        row_format = infer_row_format(
            self.path, self.head[start:], self.separator, labels, values, width, self.use_float64
        )
        label_rows, text_rows, store = read_body(row_format, islice(self.records, start, None))
        return label_rows, [row[margin:] for row in text_rows], store

    def read_cells(self, value_columns: Sequence[int]) -> pd.DataFrame:
        """Return the body as strings, with columns numbered from 0. Every row must reach `value_columns`."""
        row_format, rows = RowFormat(self.path, [], value_columns, self.header.width, False), []
        for record in islice(self.records, self.header.body_start, None):
            row = split_record(self.path, record, self.separator)[self.header.margin :]
            if not _is_note(row):
                check_row_length(row_format, record.line, row)
                rows.append(list(map(unescape_formula, row)) if b"'" in record.text else row)
        return pd.DataFrame(rows, dtype=object).reindex(columns=range(self.header.width)).fillna("")


class TypedTable:
    """Cells whose numbers are already numbers. The index of `cells` holds the line numbers for messages."""

    def __init__(self, path: Path, cells: pd.DataFrame, use_float64: bool, names: list[str] | None = None) -> None:
        self.path, self.use_float64, self.names = path, use_float64, names
        self.cells = cells.set_axis(range(cells.shape[1]), axis=1)

    def iter_rows(self) -> Iterator[list[str]]:
        """Yield every row as strings, for a table of names."""
        yield from [self.names] if self.names else []
        for chunk in split_into_chunks(len(self.cells), HEAD_ROW_COUNT):
            yield from map(_format_row, self.cells.iloc[chunk].to_numpy(object))

    @cached_property
    def header(self) -> Header:
        head = list(map(_format_row, self.cells.iloc[:HEAD_ROW_COUNT].to_numpy(object)))
        if self.names and head:
            return Header(self.names, head, len(self.names))
        return find_header(self.path, head, self.cells.index[:HEAD_ROW_COUNT].tolist())

    def read_values(self, label_columns: Sequence[int], value_columns: Sequence[int]) -> tuple[Rows, Rows, Store]:
        body = self.cells.iloc[self.header.body_start :, self.header.margin :]
        row_format = RowFormat(self.path, label_columns, value_columns, self.header.width, self.use_float64)
        cells = body.iloc[:, list(value_columns)]
        dtype = np.float64 if self.use_float64 else np.float32
        if cells.dtypes.map(pd.api.types.is_numeric_dtype).all():
            values = cells.to_numpy(dtype, na_value=np.nan)
            is_numeric = ~np.isinf(values).any(axis=1)
        else:
            values = cells.to_numpy(object)
            is_numeric = np.array([set(map(type, row)) <= {float, int} for row in values])
        labels, blocks = body.iloc[:, list(label_columns)].to_numpy(object), []
        for is_typed, group in groupby(range(len(body)), is_numeric.__getitem__):
            rows = list(group)
            if is_typed:
                blocks.append(Block(list(map(_format_row, labels[rows])), [], values[rows].astype(dtype, copy=False)))
            else:  # text: numbers stored as text, NA, notes or errors
                strings = map(_format_row, body.iloc[rows].to_numpy(object))
                blocks.append(parse_rows(row_format, zip(body.index[rows], strings, strict=True)))
        store = MemoryStore(np.concatenate([block.values for block in blocks]))
        check_size(self.path, *store.shape, in_memory=True)
        text_rows = [row for block in blocks for row in block.text_rows]
        return [row for block in blocks for row in block.labels], text_rows, store

    def read_cells(self, value_columns: Sequence[int]) -> pd.DataFrame:
        body = self.cells.iloc[self.header.body_start :, self.header.margin :]
        is_note = body.iloc[:, 1:].isna().all(axis=1) & body.iloc[:, 0].astype(str).str.contains(" ")
        return body[~is_note].set_axis(range(body.shape[1]), axis=1)


type RawTable = TextTable | TypedTable


def open_typed_table(path: Path, use_float64: bool = False) -> TypedTable | None:
    """Return the table in a workbook or a Parquet file, or None if `path` is neither."""
    if not (prefix := read_prefix(path)).startswith((*WORKBOOK_MAGIC, PARQUET_MAGIC)):
        return None
    with open_decompressed(path) as file:
        content = io.BytesIO(file.read())
    if prefix.startswith(WORKBOOK_MAGIC):
        return TypedTable(path, _read_main_sheet(path, content), use_float64)
    try:
        return make_typed_table(path, pd.read_parquet(content), use_float64)
    except (OSError, ValueError, TypeError, NotImplementedError) as error:
        raise InputError(f"{path} is corrupt, or is not a flat Parquet table ({error}). Write it again.") from error


def make_typed_table(path: Path, frame: pd.DataFrame, use_float64: bool = False) -> TypedTable:
    """Return `frame` as a table whose first columns are its index, unless that is the default one."""
    names, cells = list(frame.columns), frame.set_axis(range(frame.shape[1]), axis=1)
    if any(frame.index.names) or not frame.index.equals(pd.RangeIndex(len(frame))):
        names[:0] = [name or "" for name in frame.index.names]
        cells = cells.rename_axis([None] * frame.index.nlevels).reset_index()
    return TypedTable(path, cells.set_axis(range(2, len(cells) + 2)), use_float64, list(map(to_string, names)))


def _read_main_sheet(path: Path, content: io.BytesIO) -> pd.DataFrame:
    """Return the non-empty rows of the largest visible sheet."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        book = CalamineWorkbook.from_filelike(content)
        names = [sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
        sheets = [book.get_sheet_by_name(name, load_merged_cells=False) for name in names or book.sheet_names]
    except CalamineError as error:
        raise InputError(
            f"{path} is a zip archive or a corrupt workbook ({error}). Extract it, or save it again."
        ) from error
    main, *others = sorted(sheets, key=lambda sheet: -sheet.height * sheet.width)
    if similar := [
        each.name for each in others if MIN_MAIN_SHEET_RATIO * each.height * each.width > main.height * main.width
    ]:
        raise InputError(
            f"{path} has several sheets that could be the table ({format_truncated_list([main.name, *similar])}). "
            "Save the right one as a file of its own, or hide the others."
        )
    if any(sheet.height for sheet in others):
        log.info("%s: reading its largest sheet, %s.", path, main.name)
    rows = enumerate(main.to_python(skip_empty_area=False), 1)
    cells = {line: [np.nan if cell == "" else cell for cell in row] for line, row in rows if set(row) != {""}}
    return pd.DataFrame(list(cells.values()), list(cells), dtype=object)


def _skip_comments(records: Iterator[Record]) -> Iterator[Record]:
    """Drop the comment lines at the top, except the last if it has a separator, since that may be the header."""
    last_comment = None
    for record in records:
        if not is_comment(record):
            is_header = last_comment and re.search(rb"[\t,;].", last_comment.text)
            return chain([last_comment, record] if last_comment and is_header else [record], records)
        last_comment = record
    return iter(())


def _is_note(row: list[str]) -> bool:
    return len(trim_row(row)) == 1 and " " in row[0]


def _format_row(cells: Sequence[Any]) -> list[str]:
    return ["" if pd.isna(cell) is True else to_string(cell) for cell in cells]
