"""Small tables of text: gene tables, sample pairs, groups and labels."""

import logging
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, dropwhile, islice
from pathlib import Path

import numpy as np
import pandas as pd

from zoo.data.annotations import is_range_index
from zoo.data.tokens import is_missing_label, is_number, normalise_name
from zoo.errors import InputError
from zoo.io.raw_tables import open_typed_table
from zoo.io.spreadsheet import unescape_formula
from zoo.io.text import Rows, find_separator, is_comment, iter_records, split_record, trim_row
from zoo.messages import format_truncated_list

MAX_TABLE_BYTES = 500_000_000
PREVIEW_ROW_COUNT = 1000
MAX_FUZZY_NAME_COUNT = 100_000  # a longer list comes from a database, and is slow to normalise in every way

log = logging.getLogger("genezoo")


def read_rows(path: Path | str) -> Rows:
    """Return rows of equal length, header included, without empty rows, empty columns or titles above the table."""
    rows, byte_count = [], 0
    for row in iter_rows(Path(path)):
        if (byte_count := byte_count + len(row) + sum(map(len, row))) > MAX_TABLE_BYTES:
            raise InputError(
                f"{path} is over {MAX_TABLE_BYTES:,} bytes, too large for a table of names. Check the name."
            )
        rows.append(row)
    width = max(map(len, rows))
    rows = [row + [""] * (width - len(row)) for row in rows]
    columns = [index for index in range(width) if any(row[index] for row in rows)]
    return rows if len(columns) == width else [[row[index] for index in columns] for row in rows]


def iter_rows(path: Path) -> Iterator[list[str]]:
    """Return an iterator over the non-empty rows from the header on, without their trailing empty values."""
    if table := open_typed_table(path):
        rows: Iterator[list[str]] = (row for row in table.iter_rows() if not row[0].startswith(("!", "^")))
        rows = dropwhile(lambda row: row[0].startswith("#"), rows)
    else:
        rows = _iter_text_rows(path)
    rows = filter(None, map(trim_row, rows))
    if not (head := list(islice(rows, PREVIEW_ROW_COUNT))):
        raise InputError(f"{path} is empty. Check the step that made it.")
    modal_width = Counter(map(len, head[::-1])).most_common(1)[0][0]
    return chain(dropwhile(lambda row: len(row) == 1 < modal_width, head), rows)


def _iter_text_rows(path: Path) -> Iterator[list[str]]:
    records = dropwhile(
        is_comment, (record for record in iter_records(path) if not record.text.startswith((b"!", b"^")))
    )
    head = list(islice(records, PREVIEW_ROW_COUNT))
    separator = find_separator(head[-20:], "\t;,")
    for record in chain(head, records):
        row = split_record(path, record, separator)
        yield list(map(unescape_formula, row)) if b"'" in record.text else row


def align_header(rows: Rows) -> Rows:
    """Return `rows` with the header shifted right if it omits the index column, as R's does."""
    header, *body = rows
    is_short = header[0] and not header[-1] and body and all(row[-1] for row in body)
    return [["", *header[:-1]], *body] if is_short else rows


def drop_row_numbers(rows: Rows) -> Rows:
    """Return `rows`, which have a header, without the unnamed first column of row numbers that R and pandas write."""
    rows = align_header(rows)
    is_numbered = len(rows) > 1 and not rows[0][0] and is_range_index([row[0] for row in rows[1:]])
    return [row[1:] for row in rows] if is_numbered else rows


def read_sample_values(
    path: Path | str,
    samples: pd.DataFrame | Sequence[str] | None,
    n_samples: int,
    role: str = "group",
    column: str | None = None,
) -> np.ndarray:
    """Return an object array of shape (n_samples,) with each sample's value, or "" if the table has none.

    A table with a column of sample names is joined by name, and a plain list is taken in sample order. Of several
    value columns, the one named `column` or `role` is used.
    """
    rows = read_rows(path)
    if len(rows) == 1 and len(rows[0]) == n_samples > 1:
        rows = [[value] for value in rows[0]]
    names = None if samples is None else list(samples.index if isinstance(samples, pd.DataFrame) else samples)
    is_numbered_list = len(drop_row_numbers(rows)[0]) == 1 and not find_name_column(rows, names or [])[1]
    if len(rows[0]) > 1 and names is not None and not is_numbered_list:
        return _join_by_name(Path(path), rows, names, role, column)
    has_header = (
        len(rows) == n_samples + 1 and not is_number(rows[0][-1]) and all(row[-1] != rows[0][-1] for row in rows[1:])
    )
    header = rows.pop(0) if has_header else None
    if len(rows) != n_samples:
        raise InputError(
            f"{path} lists {len(rows):,} {role}s for {n_samples:,} samples. Give one per line, in sample order."
        )
    if len(rows[0]) > 1 and not is_range_index([row[0] for row in rows]):
        raise InputError(
            f"{path} has {len(rows[0])} columns, but the expression file names no samples to match them with. "
            f"Give one {role} per line, in sample order."
        )
    index = _select_value_column(Path(path), header, list(range(1, len(rows[0]))) or [0], role, column)
    return np.array([_clean_label(row[index]) for row in rows], dtype=object)


def get_metadata_column(samples: pd.DataFrame | None, name: str, source: Path | str) -> list[str]:
    """Return the metadata column `name`, in any letter case, with "" for missing values."""
    if samples is None or samples.columns.empty:
        raise InputError(f"{source} has no metadata on its samples, so no field {name!r}. Give a sample sheet.")
    matches = [name] if name in samples else [each for each in samples if normalise_name(each) == normalise_name(name)]
    if len(matches) != 1:
        raise InputError(
            f"{source} has no field {name!r}. Its fields are: {format_truncated_list(samples.columns, 200)}."
        )
    labels = {value: _clean_label(value) for value in samples[matches[0]].unique()}
    return list(map(labels.__getitem__, samples[matches[0]].tolist()))


def _clean_label(value: str) -> str:
    """Return `value` in composed Unicode and with single spaces, so that neither makes another group."""
    return "" if is_missing_label(value) else unicodedata.normalize("NFC", " ".join(value.split()))


def _make_r_name(name: str) -> str:
    """Return `name` after R's make.names, which read.table applies to a header: TCGA-01 is TCGA.01, and 1a is X1a."""
    name = normalise_name(name)
    return re.sub(r"[^\w.]", ".", name if re.match(r"[^\W\d_]|\.(?!\d)", name) else "x" + name)


def match_sample_names(names: Sequence[str], available: Sequence[str]) -> np.ndarray:
    """Return the first index in `available` of each name, or -1.

    A name without an exact match may match in another letter case or Unicode form, or as R rewrites it, provided that
    the match is unique on both sides.
    """
    indices = dict.fromkeys(names, -1)
    for index, name in enumerate(available):
        if indices.get(name) == -1:
            indices[name] = index
    for query_key, target_key in (
        (normalise_name,) * 2,
        (normalise_name, _make_r_name),
        (_make_r_name, normalise_name),
    ):
        if -1 not in indices.values() or len(available) > MAX_FUZZY_NAME_COUNT:
            break
        first_indices = {name: index for index, name in reversed(list(enumerate(available)))}
        used_indices, targets = set(indices.values()), _group_names(first_indices, target_key)
        for key, (name, *collisions) in _group_names(indices, query_key).items():
            matches = targets.get(key, [])
            if (
                indices[name] < 0
                and not collisions
                and len(matches) == 1
                and first_indices[matches[0]] not in used_indices
            ):
                indices[name] = first_indices[matches[0]]
    return np.array([indices[name] for name in names], dtype=np.intp)


def _group_names(names: Iterable[str], get_key: Callable[[str], str]) -> dict[str, list[str]]:
    groups = defaultdict(list)
    for name in filter(None, names):
        groups[get_key(name)].append(name)
    return groups


def find_name_column(rows: Rows, names: Sequence[str], skip: int | None = None) -> tuple[int, int]:
    """Return the index of the column, other than `skip`, that matches most `names`, and its match count."""
    names = list(dict.fromkeys(names))
    columns = {index: [row[index] for row in rows] for index in range(len(rows[0])) if index != skip}
    counts = exact_counts = {index: len(set(values).intersection(names)) for index, values in columns.items()}
    if max(exact_counts.values(), default=0) < len(names):
        counts = {index: int((match_sample_names(names, values) >= 0).sum()) for index, values in columns.items()}
    best = max(counts, key=lambda index: (counts[index], exact_counts[index]), default=0)
    return best, counts.get(best, -1)


def _join_by_name(path: Path, rows: Rows, names: list[str], role: str, column: str | None) -> np.ndarray:
    key, match_count = find_name_column(rows, names)
    if not match_count:
        raise InputError(
            f"{path} names none of the samples ({format_truncated_list(names, 3)}); its last row begins "
            f"{format_truncated_list(rows[-1], 2)}. Give a column of their names and one of {role}s."
        )
    if find_name_column(rows[:1], names)[1] == 0:
        rows = align_header(rows)
    header = None if match_sample_names([rows[0][key]], names)[0] >= 0 else rows[0]
    candidates = [index for index in range(len(rows[0])) if index != key]
    if header and len(header) > 2:  # an unnamed column is skipped if it holds row numbers or occasional notes
        candidates = [index for index in candidates if header[index] or (index and all(row[index] for row in rows[1:]))]
    value_index = _select_value_column(path, header, candidates, role, column)
    listed = list(dict.fromkeys(row[key] for row in rows if row[key]))
    matches = [listed[index] if index >= 0 else "" for index in match_sample_names(names, listed)]
    used_names, values = set(matches) - {""}, dict[str, str]()
    for row in (row for row in rows if row[key] in used_names):  # TCGA's sheets have several header rows
        if values.setdefault(row[key], label := _clean_label(row[value_index])) != label:
            raise InputError(
                f"{path} gives the sample {row[key]} two {role}s, {values[row[key]]!r} and {row[value_index]!r}. "
                "Give each sample its own name and one row."
            )
    if inexact := [f"{name} as {match}" for name, match in zip(names, matches, strict=True) if match not in ("", name)]:
        log.info(
            "%s spells %d sample names differently. Reading %s.", path, len(inexact), format_truncated_list(inexact, 2)
        )
    return np.array([values.get(match, "") for match in matches], dtype=object)


def _select_value_column(
    path: Path, header: list[str] | None, candidates: list[int], role: str, column: str | None
) -> int:
    names = [column.casefold()] if column else [role, "class"] if role == "label" else [role]
    matches = [index for name in names for index in candidates if header and header[index].casefold() == name]
    if matches or (len(candidates) == 1 and column is None):
        return (matches or candidates)[0]
    contents = (
        f"Its columns are {format_truncated_list((header[i] for i in candidates), 12)}"
        if header
        else "It has no header"
    )
    if column:
        raise InputError(f"{path} has no column {column!r}. {contents}.")
    raise InputError(
        f"{path} has several columns that could hold the {role}s. {contents}. Name the right one {role!r}."
    )
