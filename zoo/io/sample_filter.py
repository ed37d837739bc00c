"""Selection of a file's samples, by id or by metadata, without reading the others."""

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import batched, chain
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from zoo.data.annotations import clear_missing_markers, make_unique, to_strings
from zoo.data.matrix import Matrix
from zoo.data.tokens import is_text, normalise_value
from zoo.errors import InputError
from zoo.io.tables import align_header, find_name_column, get_metadata_column, iter_rows, match_sample_names, read_rows
from zoo.io.text import Rows
from zoo.messages import format_truncated_list

SHEET_CHUNK_ROW_COUNT = 20_000  # the Broad's instinfo has three million rows

type Conditions = list[tuple[str, list[str]]]  # metadata columns, each with its accepted values
type Where = str | Sequence[str] | Mapping[str, Any]  # `FIELD=A,B` strings, or {field: one value or several}

log = logging.getLogger("genezoo")


@dataclass(frozen=True, eq=False)
class SampleFilter:
    ids: Path | str | Iterable[Any] | None = None  # the sample ids, or a file that lists them
    where: Where = ()
    sample_info: Path | str | pd.DataFrame | None = None  # a table of sample metadata

    def __bool__(self) -> bool:
        return self.ids is not None or bool(self.where) or self.sample_info is not None

    @property
    def files(self) -> list[Path]:
        return [Path(source) for source in (self.ids, self.sample_info) if isinstance(source, str | PathLike)]

    def apply(self, matrix: Matrix) -> Matrix:
        """Return the selected samples, in the order of `ids` or else of the file, with `sample_info` joined."""
        if not self:
            return matrix
        conditions, sheet = parse_conditions(self.where, "where"), None
        metadata = matrix.read_sample_metadata({name.casefold() for name, _ in conditions})
        if metadata is None:
            raise InputError(f"{matrix.path} names no samples, so none can be selected or annotated. Give it a header.")
        indices = (
            np.arange(len(metadata)) if self.ids is None else _find_ids(self.ids, list(metadata.index), matrix.path)
        )
        if self.sample_info is not None:
            sheet, remaining = _filter_sheet(self.sample_info, list(metadata.index[indices]), conditions, matrix.path)
            if len(remaining) < len(conditions):
                indices = indices[metadata.index[indices].isin(sheet.index)]
            conditions = remaining
        for name, values in conditions:
            if name.casefold() not in metadata.columns.str.casefold():
                raise _make_unknown_field_error(name, matrix, sheet)
            column = get_metadata_column(metadata.iloc[indices], name, matrix.path)
            if not (is_match := match_values(column, values)).any():
                raise _make_no_match_error(matrix.path, name, values, column)
            indices = indices[is_match]
        if not np.array_equal(indices, np.arange(len(metadata))):
            log.info("%s: selected %s of its %s samples.", matrix.path, f"{len(indices):,}", f"{len(metadata):,}")
            matrix = matrix.select_samples(indices)
        return matrix if sheet is None else _join_sheet(matrix, sheet)


def parse_conditions(where: Where, option: str) -> Conditions:
    """Return the conditions in `where`, the value of the option that messages call `option`."""
    if isinstance(where, Mapping):
        return [(name, to_strings(list(v) if pd.api.types.is_list_like(v) else [v])) for name, v in where.items()]
    conditions = []
    for condition in [where] if isinstance(where, str) else where or ():
        name, equals, values = map(str.strip, condition.partition("="))
        if not name or not equals:
            raise InputError(f"`{option}=` takes FIELD=VALUE, as in pert_iname=DMSO, and not {condition!r}.")
        # A value may itself contain a comma, as 2,4-dinitrophenol does.
        conditions.append((name, list(dict.fromkeys([values, *map(str.strip, values.split(","))]))))
    return conditions


def match_values(column: Iterable[str], values: Iterable[str]) -> np.ndarray:
    """Return a mask of the elements of `column` that equal one of `values` after `normalise_value`."""
    series, keys = pd.Series(column, dtype=object), set(map(normalise_value, values))
    return series.isin([value for value in series.unique() if normalise_value(value) in keys]).to_numpy()


def _find_ids(ids: Path | str | Iterable[Any], names: list[str], source: Path) -> np.ndarray:
    """Return the indices in `names` of the requested `ids` that are present."""
    if isinstance(ids, str | PathLike):
        rows = read_rows(ids)
        rows = [[value] for value in rows[0]] if len(rows) == 1 else rows
        key = _find_key_column(rows, set(names)) if len(rows[0]) > 1 else 0
        key = find_name_column(rows, names)[0] if key is None else key
        requested = [row[key] for row in rows]
        is_column_name = (
            requested[0].lower().endswith(("id", "ids", "sample", "samples", "name")) or requested[0] == "x"
        )
        if len(requested) > 1 and is_column_name and requested[0] not in names:
            del requested[0]
    else:
        requested = to_strings(np.fromiter(ids, object))
    requested = list(dict.fromkeys(filter(None, requested)))
    indices = match_sample_names(requested, names)
    absent = [name for name, index in zip(requested, indices, strict=True) if index < 0]
    if len(absent) == len(requested):
        raise InputError(
            f"{source} has none of the requested samples ({format_truncated_list(requested, 3)}). "
            f"Its ids look like {format_truncated_list(names[:3])}."
        )
    if absent:
        log.warning("%s lacks %d of the requested samples: %s.", source, len(absent), format_truncated_list(absent))
    return indices[indices >= 0]


def _filter_sheet(
    sample_info: Path | str | pd.DataFrame, names: list[str], conditions: Conditions, source: Path
) -> tuple[pd.DataFrame, Conditions]:
    """Return the sheet's rows for `names` that meet the conditions on its columns, and the remaining conditions."""
    sheet_name = "the table of samples" if isinstance(sample_info, pd.DataFrame) else sample_info
    name_set, key, chunks, observed = set(names), None, [], dict[str, set[str]]()
    for chunk_index, (header, rows) in enumerate(_iter_sheet_chunks(sample_info)):
        if chunk_index == 0 and len(rows) < SHEET_CHUNK_ROW_COUNT:  # a laboratory's own sheet may spell names otherwise
            _normalise_sample_names(rows, names)
        if key is None and (key := _find_key_column(rows, name_set)) is None:
            continue
        chunk = pd.DataFrame([row for row in rows if row[key] in name_set], columns=header, dtype=object)
        for name, values in conditions:
            if name.casefold() in chunk.columns.str.casefold() and len(chunk):
                observed.setdefault(name, set()).update(column := get_metadata_column(chunk, name, sheet_name))
                chunk = chunk[match_values(column, values)]
        chunks.append(chunk.set_index(header[key]))
    if not chunks:
        raise InputError(
            f"{sheet_name} names none of the samples of {source} ({format_truncated_list(names[:3])}). "
            "Give the table that belongs to it."
        )
    if not len(sheet := pd.concat(chunks)):
        name, values = [condition for condition in conditions if condition[0] in observed][-1]
        raise _make_no_match_error(source, name, values, observed[name])
    sheet = sheet[~sheet.reset_index().duplicated().to_numpy()]
    if sheet.index.has_duplicates:
        duplicates = format_truncated_list(sheet.index[sheet.index.duplicated()].unique())
        raise InputError(f"{sheet_name} has differing rows for {duplicates}. Give each sample one row.")
    return clear_missing_markers(sheet), [condition for condition in conditions if condition[0] not in observed]


def _iter_sheet_chunks(sample_info: Path | str | pd.DataFrame) -> Iterator[tuple[list[str], Rows]]:
    """Yield the header with each chunk of rows. All have the same length."""
    if isinstance(sample_info, pd.DataFrame):
        is_unindexed = isinstance(sample_info.index, pd.RangeIndex) and sample_info.index.name is None
        table = sample_info if is_unindexed else sample_info.reset_index(allow_duplicates=True)
        columns = (to_strings(column) for _, column in table.items())
        yield make_unique(map(str, table.columns)), list(map(list, zip(*columns, strict=True)))
        return
    stream = iter_rows(Path(sample_info))
    header, width = next(stream), 0
    if (second := next(stream, None)) and sum(map(bool, header)) < len(second) - 1 and all(map(is_text, second)):
        header = second  # the first row holds headings that span several columns
    elif second:
        stream = chain([second], stream)
    for rows in batched(stream, SHEET_CHUNK_ROW_COUNT, strict=False):
        if not width:
            width = max(len(header), min(map(len, rows)))
            header = make_unique(align_header([(row + [""] * width)[:width] for row in (header, *rows[:100])])[0])
        yield header, [row if len(row) == width else (row + [""] * width)[:width] for row in rows]


def _find_key_column(rows: Rows, names: set[str]) -> int | None:
    """Return the index of the column that has the most `names` verbatim, or None if none has any."""
    counts = [len(names.intersection(column)) for column in zip(*rows, strict=False)]
    return int(np.argmax(counts)) if any(counts) else None


def _normalise_sample_names(rows: Rows, names: list[str]) -> None:
    """Rewrite the sample names in `rows`, in place, as `names` spells them."""
    key = _find_key_column(rows, set(names))
    key = find_name_column(rows, names)[0] if key is None else key
    for row, index in zip(rows, match_sample_names([row[key] for row in rows], names), strict=True):
        row[key] = names[index] if index >= 0 else row[key]


def _join_sheet(matrix: Matrix, sheet: pd.DataFrame) -> Matrix:
    """Return `matrix` with the sheet's columns as sample metadata. They override the file's of the same name."""
    samples = matrix.read_sample_metadata()
    assert samples is not None
    if (absent := samples.index.difference(sheet.index)).size:
        log.warning(
            "%s: the table of samples has no row for %d of them: %s.",
            matrix.path,
            len(absent),
            format_truncated_list(absent),
        )
    existing_names, samples = {name.casefold(): name for name in samples}, samples.copy()
    for name, column in sheet.drop(columns=["", "id"], errors="ignore").reindex(samples.index).items():
        name = existing_names.get(name.casefold(), name)
        samples[name] = np.where(column.isna(), samples.get(name, ""), column)
    return replace(matrix, sample_table=samples)


def _make_unknown_field_error(name: str, matrix: Matrix, sheet: pd.DataFrame | None) -> InputError:
    tables = matrix.read_sample_metadata(indices=np.zeros(1, int)), sheet
    fields = format_truncated_list((field for table in tables if table is not None for field in table), 200)
    remedy = f"The fields are: {fields}" if fields else "Give `sample_info=` the instinfo or siginfo table"
    return InputError(f"The samples of {matrix.path} have no field {name!r}. {remedy}.")


def _make_no_match_error(source: Path, name: str, values: list[str], column: Iterable[str]) -> InputError:
    observed = format_truncated_list(sorted(set(column)), 12)
    return InputError(f"{source}: no remaining sample has {name} = {values[0]}. Its values are: {observed}.")
