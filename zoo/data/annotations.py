"""Annotation frames: the ids and metadata of a matrix's genes or samples, as strings with "" for missing values."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from zoo.data.tokens import MISSING_MARKER

PLATFORM_ROW_COLUMN = "ID_REF"  # marks the ids as a GEO platform's own, even if they look like Entrez ids
PLATFORM_COLUMN = "platform_id"


def make_annotation_frame(ids: Iterable[str], columns: Iterable[tuple[str, Iterable[str]]] = ()) -> pd.DataFrame:
    """Return a frame indexed by `ids`, from (name, values) pairs. Repeated and empty names are made unique."""
    columns = list(columns)
    names = make_unique(["id", *(name or "annotation" for name, _ in columns)])[1:]
    data = {name: list(values) for name, (_, values) in zip(names, columns, strict=True)}
    return pd.DataFrame(data, index=pd.Index(list(ids), dtype=object, name="id"), columns=names, dtype=object)


def to_annotation_frame(table: pd.DataFrame) -> pd.DataFrame:
    """Return `table` with its index, column names and values converted to strings."""
    columns = [(str(name), to_strings(values)) for name, values in table.items()]
    return make_annotation_frame(to_strings(table.index), columns)


def to_strings(values: Any) -> list[str]:
    """Return bytes, numbers or categories as strings, with "" for missing values."""
    values = values.to_flat_index().to_numpy(object) if isinstance(values, pd.Index) else np.asarray(values)
    codes, uniques = pd.factorize(values)
    strings = [to_string(value) for value in (uniques.tolist() if uniques.dtype.kind in "SO" else uniques)]
    return np.array([*strings, ""], dtype=object)[codes].tolist()


def to_string(value: Any) -> str:
    """Return one value as a string. An integral float loses its ".0", because Entrez ids often arrive as floats."""
    if isinstance(value, bytes):
        return value.decode(errors="replace").strip()
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    return str(value).strip()


def make_unique(names: Iterable[str]) -> list[str]:
    """Return `names` with a suffix on each duplicate: a, a.1, a.2."""
    duplicate_counts: dict[str, int] = {}
    for name in names:
        unique_name = name
        while unique_name in duplicate_counts:
            duplicate_counts[name] += 1
            unique_name = f"{name}.{duplicate_counts[name]}"
        duplicate_counts[unique_name] = 0
    return list(duplicate_counts)


def make_numbered_names(count: int) -> list[str]:
    """Return "1", "2", ... as the names of unnamed samples."""
    return [str(index + 1) for index in range(count)]


def is_range_index(names: Sequence[str]) -> bool:
    """Return whether `names` count up from 0 or 1, as the default index of R, pandas and AnnData does."""
    return names[0] in ("0", "1") and all(name == str(index) for index, name in enumerate(names, int(names[0])))


def fill_placeholder_ids(table: pd.DataFrame | None, count: int, axis_name: str) -> pd.DataFrame:
    """Return `table`, or placeholder ids for a format that requires ids. `axis_name` is "row" or "column"."""
    if table is not None:
        return table
    return make_annotation_frame(f"unnamed_{axis_name}_{index + 1}" for index in range(count))


def drop_placeholder_ids(table: pd.DataFrame | None) -> pd.DataFrame | None:
    """Return None if every id of `table` comes from `fill_placeholder_ids`, otherwise `table`."""
    if table is None or all(name.startswith(("unnamed_row_", "unnamed_column_")) for name in table.index):
        return None
    return table


def clear_missing_markers(table: pd.DataFrame) -> pd.DataFrame:
    """Return `table` with "" in place of the Broad's marker of missing metadata: -666, -666.0 or -666.00."""
    return table.mask(table.isin([MISSING_MARKER + zeros for zeros in ("", ".0", ".00", ",0", ",00")]), "")
