"""Parsing and formatting of the numeric rows of a text file, in blocks.

A CSV parser is slow on rows of 100,000 values and fast on one column of a million. So a block of rows is parsed as one
column, with the separator as the line terminator and "inf" between rows. No input may contain an infinite value, so
infinities exactly one row apart prove that every row has the right length.

polars is imported on use, because importing it starts threads, which rules out a later fork.
"""

import io
import json
import logging
import re
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np
from tqdm import tqdm

from zoo.data.matrix import check_size
from zoo.data.stores import FileStore, MemoryStore, Store
from zoo.data.tokens import is_missing, is_number, is_text
from zoo.errors import InputError
from zoo.genes.parsing import count_known_genes
from zoo.io import cache
from zoo.io.compression import get_decompressor
from zoo.io.dialects import SAMPLE_ROLES, get_role
from zoo.io.spreadsheet import unescape_formula
from zoo.io.text import Record, Rows, preview_values, split_record, trim_row

BLOCK_BYTES = 4_000_000
BLOCK_ROW_COUNT = 20_000

log = logging.getLogger("genezoo")


class Block(NamedTuple):
    labels: Rows
    text_rows: Rows  # notes, and rows of sample metadata
    values: np.ndarray


@dataclass(frozen=True)
class RowFormat:
    """The positions and notation of the values in each row of a table."""

    path: Path
    label_columns: Sequence[int]
    value_columns: Sequence[int]
    width: int
    use_float64: bool
    separator: str = "\t"
    padding_count: int = 0  # empty values after `width`
    has_decimal_commas: bool = False


def infer_row_format(
    path: Path,
    head: list[Record],
    separator: str,
    labels: Sequence[int],
    values: Sequence[int],
    width: int,
    use_float64: bool,
) -> RowFormat:
    """Return the format of a table whose first numeric rows are `head`."""
    check_size(path, len(head), len(values))
    padding_count = max(0, len(split_record(path, head[0], separator)) - width)
    has_decimal_commas = _detect_decimal_commas(path, head, separator, values)
    return RowFormat(path, labels, values, width, use_float64, separator, padding_count, has_decimal_commas)


def _detect_decimal_commas(path: Path, head: list[Record], separator: str, columns: Sequence[int]) -> bool:
    """Between semicolons, a comma is the decimal mark and a point may group thousands. Elsewhere it is the reverse."""
    if separator != ";" and not any((b'"' if separator == "," else b",") in record.text for record in head):
        return False
    first_lines = dict[str, int]()
    for record in reversed(head):
        row = preview_values(record, separator)
        first_lines |= {row[index]: record.line for index in columns[: len(row)] if index < len(row)}
    numbers, mark = list(filter(is_number, first_lines)), "." if separator == ";" else ","
    marked = [number for number in numbers if mark in number]
    if marked and all(re.fullmatch(rf"-?[1-9]\d{{0,2}}([{mark}]\d{{3}})+([.,]\d*)?", number) for number in marked):
        number = min(marked, key=first_lines.__getitem__)
        message = f"{path}, line {first_lines[number]}: the {mark!r} in {number!r} may mark decimals or thousands."
        if mark == "," or not all(re.fullmatch(r"-?[12]?\d\.\d+", number) for number in numbers):
            raise InputError(f"{message} Save the file with commas between values, decimal points and no other marks.")
        log.warning("%s Reading it as a decimal point, since every value is then on a log scale.", message)
    return any("," in number for number in numbers)


def read_body(row_format: RowFormat, records: Iterator[Record], use_cache: bool = True) -> tuple[Rows, Rows, Store]:
    """Return each row's labels, the rows of text, and the values. A large file is parsed once, into the cache."""
    path, column_count, labels, text_rows = (
        row_format.path,
        len(row_format.value_columns),
        list[list[str]](),
        list[list[str]](),
    )

    def iter_values() -> Iterator[np.ndarray]:
        progress = tqdm(desc=f"Reading {path.name}", unit=" rows", disable=None, leave=False, delay=1)
        with progress, ThreadPoolExecutor(2) as pool:
            for block in pool.map(partial(_parse_block, row_format), _iter_blocks(records), buffersize=2):
                labels.extend(block.labels)
                text_rows.extend(block.text_rows)
                check_size(path, max(len(labels), 1), column_count, row_format.use_float64)
                progress.update(len(block.values))
                yield block.values
        check_size(path, len(labels), column_count)

    def fill_entry(entry: Path) -> None:
        cache.save_rows(entry, iter_values(), column_count)
        (entry / "labels.json").write_text(json.dumps([labels, text_rows]))

    is_small = path.stat().st_size * (4 if get_decompressor(path) else 1) < cache.MIN_CACHED_BYTES
    if is_small or row_format.use_float64 or not use_cache:
        return labels, text_rows, MemoryStore(np.concatenate(list(iter_values())))
    entry = cache.get_or_create_entry(path, f"text {row_format.label_columns} {row_format.value_columns}", fill_entry)
    labels, text_rows = json.loads((entry / "labels.json").read_bytes())
    return labels, text_rows, cache.load_store(entry)


def _iter_blocks(records: Iterator[Record]) -> Iterator[list[Record]]:
    block, byte_count = [], 0
    for record in records:
        block.append(record)
        byte_count += len(record.text)
        if byte_count >= BLOCK_BYTES or len(block) == BLOCK_ROW_COUNT:
            yield block
            block, byte_count = [], 0
    if block:
        yield block


def _parse_block(row_format: RowFormat, records: list[Record]) -> Block:
    rows = ((record.line, split_record(row_format.path, record, row_format.separator)) for record in records)
    return _parse_regular_block(row_format, records) or parse_rows(row_format, rows)


def _parse_regular_block(row_format: RowFormat, records: list[Record]) -> Block | None:
    """Return the block by the fast path, or None unless every row is labels followed by plain numbers."""
    import polars as pl

    separator, label_count = row_format.separator.encode(), row_format.value_columns[0]
    if (
        label_count + (value_count := len(row_format.value_columns)) != row_format.width
        or max(row_format.label_columns, default=-1) >= label_count
    ):
        return None
    label_pattern = re.compile(rb'(?:(?:"(?:[^"]|"")*+"|[^"%b]*+)[%b]){%d}' % (separator, separator, label_count))
    labels, parts = list[list[str]](), list[bytes | memoryview]([b"inf"])
    for line, text in records:
        if not (prefix := label_pattern.match(text)):
            return None
        row = split_record(row_format.path, Record(line, prefix[0][:-1]), row_format.separator) if label_count else []
        if len(row) != label_count:
            return None
        labels.append([unescape_formula(row[index]) for index in row_format.label_columns])
        parts += [memoryview(text)[prefix.end() :], b"inf"]
    joined = separator.join(parts)
    if row_format.has_decimal_commas:
        if separator == b"," or b"." in joined:
            return None
        joined = joined.replace(b",", b".")
    try:
        frame = pl.scan_csv(
            joined,
            has_header=False,
            eol_char=row_format.separator,
            separator="\n",
            quote_char=None,
            schema={"value": pl.Float64 if row_format.use_float64 else pl.Float32},
            null_values=["NA", "null"] if b"N" in joined or b"u" in joined else None,  # matching costs a third more
        ).collect()
    except pl.exceptions.PolarsError:
        return None
    if len(frame) != 1 + len(records) * (value_count + row_format.padding_count + 1):
        return None
    grid = frame.to_series().to_numpy()[1:].reshape(len(records), -1)
    values = np.ascontiguousarray(grid[:, :value_count])
    return None if np.isinf(values).any() or not np.isnan(grid[:, value_count:-1]).all() else Block(labels, [], values)


def parse_rows(row_format: RowFormat, rows: Iterable[tuple[int, list[str]]]) -> Block:
    """Return the block for (line number, values) pairs, or raise `InputError` with the location of the first error."""
    import polars as pl

    labels, text_rows, tokens, lines = list[list[str]](), list[list[str]](), list[str](), list[int]()
    for line, row in rows:
        if _is_text_row(row_format, row):
            text_rows.append(row)
            continue
        check_row_length(row_format, line, row)
        labels.append([unescape_formula(row[index]) if index < len(row) else "" for index in row_format.label_columns])
        tokens += map(row.__getitem__, row_format.value_columns)
        lines.append(line)
    strings = pl.Series(tokens, dtype=pl.String)
    normalised = (
        strings.str.replace(".", "?", literal=True).str.replace(",", ".") if row_format.has_decimal_commas else strings
    )
    numbers = normalised.cast(pl.Float64 if row_format.use_float64 else pl.Float32, strict=False)
    is_invalid = strings.is_in([token for token in strings.filter(numbers.is_null()).unique() if not is_missing(token)])
    if (errors := (is_invalid | numbers.is_infinite().fill_null(False)).arg_true()).len():
        row_index, column = divmod(errors[0], len(row_format.value_columns))
        location = f"{row_format.path}, line {lines[row_index]}, column {row_format.value_columns[column] + 1}"
        raise InputError(f"{location}: {_describe_invalid_token(tokens[errors[0]], not is_invalid[errors[0]])}")
    return Block(labels, text_rows, numbers.to_numpy().reshape(len(labels), len(row_format.value_columns)))


def _is_text_row(row_format: RowFormat, row: list[str]) -> bool:
    """Return whether `row` is a note or sample metadata. A known gene's row never is, so its errors are reported."""
    name = next(filter(None, row), "")
    values = (row[index] for index in row_format.value_columns if index < len(row))
    if get_role(name) in SAMPLE_ROLES and not count_known_genes([name]):
        is_long_table = len(row_format.value_columns) == 1 and len(row_format.label_columns) > 1
        return not is_long_table and any(map(is_text, values))
    if any(map(is_number, values)) or count_known_genes(row[i] for i in row_format.label_columns if i < len(row)):
        return False
    word_count = sum(is_text(row[i]) and row[i][0] != "#" for i in row_format.value_columns if i < len(row))
    is_sentence = " " in name and (word_count > 0 or len(row) <= row_format.value_columns[-1])
    return is_sentence or (word_count > 1 and bool(row_format.label_columns))


def check_row_length(row_format: RowFormat, line: int, row: list[str]) -> None:
    """Raise `InputError` if a number is missing from the end of `row` or follows it. Trailing text may vary."""
    last_column = row_format.value_columns[-1]
    is_short = len(row) <= last_column
    if is_short or any(map(is_number if last_column == row_format.width - 1 else bool, row[row_format.width :])):
        cause = "The file may be truncated, or a value is missing" if is_short else "Look for a stray separator"
        raise InputError(
            f"{row_format.path}, line {line}: the row has {len(row if is_short else trim_row(row)):,} values where "
            f"{row_format.width:,} are expected. {cause}. Give each sample a value, and write NA for a missing one."
        )


def _describe_invalid_token(token: str, is_infinite: bool) -> str:
    if is_infinite:
        return f"{token[:40]!r} is infinite. Replace it with a number or NA; add 1 before taking logs of zeros."
    if is_number(token):
        return f"{token[:40]!r} is not a number as the first rows write them. Use one decimal mark and no other mark."
    return f"{token[:40]!r} is not a number. Correct it, or write NA."


def write_body(output: IO[bytes], store: FileStore, prefixes: Iterable[bytes], separator: str) -> None:
    """Write one line per row: its prefix, then the shortest digits that parse back to the same float32 values."""
    import polars as pl

    prefixes = iter(prefixes)
    for block in store.iter_row_blocks():
        for chunk in np.array_split(block, min(len(block), 1 + block.size // 1_000_000)):
            column = np.column_stack([chunk, np.full(len(chunk), np.inf, np.float32)]).ravel()
            buffer = io.BytesIO()
            pl.DataFrame({"value": column}).write_csv(buffer, include_header=False, line_terminator=separator)
            text, start = buffer.getvalue(), 0
            for _ in chunk:
                end = text.index(b"i", start)
                output.writelines([next(prefixes), text[start : end - 1], b"\n"])
                start = end + len("inf,")
