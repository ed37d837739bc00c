"""Detection of a table's header: the titles above it, its column names, and any further rows of sample metadata."""

from collections.abc import Iterator
from itertools import accumulate, islice, pairwise, takewhile
from pathlib import Path
from typing import NamedTuple

from zoo.data.annotations import is_range_index
from zoo.data.tokens import is_decimal, is_number, is_text
from zoo.errors import InputError
from zoo.genes.columns import is_annotation_column
from zoo.genes.parsing import are_entrez_ids, count_known_genes
from zoo.io.columns import MIN_ROW_COUNT, classify_columns
from zoo.io.dialects import Role, find_implicit_header, get_role, mask_numbers, parse_columns
from zoo.io.spreadsheet import unescape_formula
from zoo.io.text import Rows, trim_row

MAX_LABEL_COLUMN_COUNT = 40
PREVIEW_COLUMN_COUNT = 200  # the start of a wide row is enough to classify it


class Header(NamedTuple):
    names: list[str] | None
    rows: Rows  # the first rows of values
    width: int
    body_start: int = 0  # the index of the first row after the header
    margin: int = 0  # the number of empty columns on the left, which `names` and the rows here exclude
    metadata_rows: tuple[list[str], ...] = ()
    has_integer_ids: bool = False  # there is no header, and the first column holds Entrez ids or row numbers


class _Body:
    """The properties of a table's rows of values against which the rows above them are classified."""

    def __init__(self, rows: Rows) -> None:
        self.rows = rows = [row for row in rows if any(map(is_number, islice(row, 1, None)))] or rows
        self.width = max(len(trim_row(row)) for row in rows if len(row) == len(rows[0]))  # ignoring ragged rows
        self.numeric_width = _get_numeric_width(rows)
        label_limit = min(len(rows[0]), MAX_LABEL_COLUMN_COUNT)
        self.label_count = min(classify_columns(None, rows, label_limit).samples, default=label_limit)
        self.has_ids = self.label_count > 0 or all(row[0].isdecimal() for row in rows)
        self.has_decimals = all(any(map(is_decimal, row[:PREVIEW_COLUMN_COUNT])) for row in rows)


def find_header(path: Path, head: Rows, line_numbers: list[int]) -> Header:
    """Return the header of a table whose first rows are `head`."""
    if not head:
        raise InputError(f"{path} is empty. Check the step that made it.")
    start = _count_preamble_rows(head)
    margin = min(next((index for index, value in enumerate(row) if value), 0) for row in head[start:])
    location, (first, *rest) = f"{path}, line {line_numbers[start]}", [row[margin:] for row in head[start:]]
    body = _Body(rest or [first])
    if not _is_header(location, trim_row(first), body, bool(rest)):
        body = _Body([first, *rest])
        names, ids = find_implicit_header(body.rows), [row[0] for row in body.rows]
        are_distinct = body.has_ids and body.has_decimals and len(set(ids)) >= max(MIN_ROW_COUNT, len(ids))
        has_integer_ids = are_distinct and not body.label_count and (is_range_index(ids) or max(map(len, ids)) > 2)
        return Header(names, body.rows, body.width, start, margin, (), has_integer_ids)
    header_rows = [first, *takewhile(lambda row: _is_header_continuation(row, first, body), rest)]
    if not (rest := rest[len(header_rows) - 1 :]):
        raise InputError(f"{path} has a header and no rows of values. Check the step that made it.")
    body, start = _Body(rest) if header_rows[1:] else body, start + len(header_rows)
    header_rows = _merge_quantity_row(*header_rows) if header_rows[1:] else header_rows
    name_row = max(header_rows, key=lambda row: len({*row[1:]} - {""}))  # the one that best distinguishes the samples
    names = list(map(unescape_formula, _align_names(location, name_row, body)))
    return Header(names, body.rows, len(names), start, margin, tuple(row for row in header_rows if row is not name_row))


def is_row_count(row: list[str]) -> bool:
    """Return whether `row` is a lone integer, such as a RES file's number of genes."""
    return row[0].isdecimal() and not any(row[1:])


def _count_preamble_rows(head: Rows) -> int:
    """Return the number of title rows. A title ends before the table's last numeric column; so does only R's header."""
    width = _get_numeric_width(head[len(head) // 2 :])
    for count, (row, below) in enumerate(pairwise(head)):
        filled, length, preview = list(filter(None, row)), len(trim_row(row)), below[:PREVIEW_COLUMN_COUNT]
        if not filled or not is_text(filled[0]):
            return count
        precedes_header = sum(map(is_text, preview)) > max(1, sum(map(is_number, preview)))
        is_r_header = length == width - 1 and len(filled) > 1 and not is_decimal(below[0]) and not precedes_header
        is_sample_name = len(row) == 1 and width == 2 and not is_text(below[-1])
        is_gene_row = len(filled) > 2 and all(map(is_number, filled[1:])) and len(row) >= width
        is_full = (length >= width or (len(filled) > 1 and not row[0])) and not (width == 1 and is_text(below[0]))
        if is_full or is_r_header or is_sample_name or is_gene_row:
            return count
    return len(head) - 1


def _is_header(location: str, row: list[str], body: _Body, has_more_rows: bool) -> bool:
    names = row[max(0, body.label_count - (len(row) < body.width)) :][:PREVIEW_COLUMN_COUNT]
    if sum(is_text(name) and name[0] != "#" for name in names) > sum(map(is_number, names)):
        return True
    if not has_more_rows or len(row) < 2:
        return not has_more_rows and bool(row) and all(map(is_text, row))
    # The row is either a header of numbers or the first row of values.
    has_known_name = any(_is_known_name(name) and name not in body.rows[0] for name in row[1:MAX_LABEL_COLUMN_COUNT])
    if has_known_name or is_annotation_column(row[0]) or (body.has_ids and not row[0]):
        return True
    if len(row) > 2 and len(set(row)) == len(row) and not any(map(is_decimal, row[:PREVIEW_COLUMN_COUNT])):
        has_index_name = body.has_ids and is_text(row[0]) and (body.has_decimals or not body.label_count)
        is_numbering = len(row) == body.width - 1 if body.has_ids else is_range_index(row)
        if has_index_name or (body.has_decimals and (is_numbering or are_entrez_ids(row))):
            return True
    first_values = body.rows[0][body.label_count :][:PREVIEW_COLUMN_COUNT]
    if body.label_count and sum(map(is_text, names)) > max(1, sum(map(is_text, first_values))):
        raise InputError(f"{location}: this row mixes text and numbers. If it is the header, call its first column id.")
    return False


def _is_header_continuation(row: list[str], first: list[str], body: _Body) -> bool:
    if is_row_count(row):
        return "" in first[1 : body.numeric_width]
    if body.numeric_width < 2 or any(map(is_number, row[1:])) or count_known_genes(row[: body.label_count]):
        return False
    return not row[0] or _is_known_name(row[0]) or sum(map(is_text, row[body.label_count : body.numeric_width])) > 1


def _merge_quantity_row(samples: list[str], quantities: list[str], *others: list[str]) -> Rows:
    """Return the header rows, with the first two joined if they name each sample or contrast over its quantities."""
    is_quantity = [not column.sample for column in parse_columns(quantities)]
    if len({name for name, flag in zip(quantities, is_quantity, strict=True) if flag}) < 2:
        return [samples, quantities, *others]
    padded = samples + [""] * len(quantities)
    prefixes: Iterator[str] = accumulate(padded, lambda previous, name: name or previous)  # merged cells
    columns = zip(prefixes, quantities, is_quantity, strict=False)
    return [[f"{prefix} {name}".strip() if flag else name or prefix for prefix, name, flag in columns], *others]


def _align_names(location: str, row: list[str], body: _Body) -> list[str]:
    """Return a name for every column. R omits the name of the index column, which shifts all the others."""
    names, row_length = trim_row(row), len(body.rows[0])
    is_short = len(names) == body.width - 1 or (len(names) == len(row) == row_length - 1 >= body.width)
    # Alternatively, a last column of notes has no name. Then the header ends with a series of samples.
    ends_with_series = len(names) > 2 and mask_numbers(names[0]) != mask_numbers(names[-2]) == mask_numbers(names[-1])
    has_unnamed_notes = body.numeric_width < body.width and (len(row) >= row_length or ends_with_series)
    names_index = body.label_count < 2 and bool(names) and is_annotation_column(names[0])
    if is_short and body.has_ids and all(names) and not has_unnamed_notes and not names_index:
        names = ["", *names]
    if len(names) < body.numeric_width:
        raise InputError(
            f"{location}: the header names {len(names):,} of {body.numeric_width:,} columns. Name them all."
        )
    return names + [""] * (body.width - len(names))


def _is_known_name(name: str) -> bool:
    return is_annotation_column(name) or Role.UNKNOWN < get_role(name) <= Role.DETAIL


def _get_numeric_width(rows: Rows) -> int:
    """Return the number of columns up to the last number or, if there is none, up to the last text."""
    widths = [next((len(row) - i for i, value in enumerate(reversed(row)) if is_number(value)), 0) for row in rows]
    return max(widths) or max(len(trim_row(row)) for row in rows)
