"""GCTX: the matrix in /0/DATA/0/matrix, with ids and metadata under /0/META/ROW (genes) and /0/META/COL."""

import unicodedata
from collections.abc import Collection, Iterable
from functools import partial

import h5py
import numpy as np
import pandas as pd

from zoo.data.annotations import (
    clear_missing_markers,
    drop_placeholder_ids,
    make_annotation_frame,
    make_unique,
    to_strings,
)
from zoo.data.matrix import ALL, Indices, Matrix
from zoo.data.tokens import MISSING_MARKER
from zoo.errors import InputError
from zoo.io.hdf5 import AnnotationGetter, Hdf5Source, Hdf5Store, escape_dataset_name, write_values

MATRIX_PATH = "0/DATA/0/matrix"
MAX_POINT_COUNT = 5000  # HDF5 selects more elements than this more slowly than it reads the entire dataset
_UTF8_GROUP = "0/UTF8"  # cmapPy reads only ASCII metadata, so the exact text of other metadata is stored here
_AXES = {"ROW": "row (gene)", "COL": "column (sample)"}


def read_gctx(source: Hdf5Source, use_float64: bool = False) -> Matrix:
    with source.open() as file:
        store = Hdf5Store.from_dataset(source, file[MATRIX_PATH], use_float64)
        for (axis, description), count in zip(_AXES.items(), store.shape, strict=True):
            ids = file.get(f"0/META/{axis}/id")
            if not isinstance(ids, h5py.Dataset):
                raise InputError(f"{source.path} has no {description} ids. Write it again with /0/META/{axis}/id.")
            if ids.size != count:
                raise InputError(
                    f"{source.path}: /0/META/{axis}/id has {ids.size or 0:,} {description} ids, but the matrix has "
                    f"{count:,}. Write it again with the matrix as samples x genes."
                )
    # There may be a million samples, so their metadata is read on demand.
    return Matrix(source.path, store, _read_annotations(source, "ROW"), partial(_read_annotations, source, "COL"))


def _read_annotations(
    source: Hdf5Source, axis: str, column_names: Collection[str] | None = None, indices: Indices = ALL
) -> pd.DataFrame | None:
    with source.open() as file:
        group = file[f"0/META/{axis}"]

        def read_column(name: str) -> list[str]:
            values, exact = to_strings(_read_elements(group[name], indices)), file.get(f"{_UTF8_GROUP}/{axis}/{name}")
            if exact is None or exact.size != group[name].size:
                return values
            # The exact text applies only if no other program has changed the ASCII value since.
            pairs = zip(values, to_strings(_read_elements(exact, indices)), strict=True)
            return [text if value in (_to_ascii(text), _escape_non_ascii(text)) else value for value, text in pairs]

        columns = [
            (name, read_column(name))
            for name, dataset in group.items()
            if name != "id" and isinstance(dataset, h5py.Dataset) and dataset.size == group["id"].size
            if not dataset.dtype.names and (column_names is None or name.casefold() in column_names)
        ]
        return drop_placeholder_ids(clear_missing_markers(make_annotation_frame(read_column("id"), columns)))


def _read_elements(dataset: h5py.Dataset, indices: Indices) -> np.ndarray:
    if isinstance(indices, slice) or dataset.ndim != 1 or len(indices) > MAX_POINT_COUNT:
        return np.ravel(dataset)[indices]
    sorted_indices, inverse = np.unique(indices, return_inverse=True)
    return dataset[sorted_indices][inverse]


def write_gctx(
    file: h5py.File,
    batches: Iterable[np.ndarray],
    shape: tuple[int, int],
    get_annotations: AnnotationGetter,
    exact_ids: bool,
) -> None:
    file.attrs["version"] = np.bytes_("GCTX1.0")
    write_values(file, MATRIX_PATH, batches, shape)
    for axis, table in zip(_AXES, get_annotations(), strict=True):
        group = file.create_group(f"0/META/{axis}", track_order=True)
        names = make_unique(["id", *map(escape_dataset_name, table.columns)])
        for name, column in zip(names, [table.index, *(column for _, column in table.items())], strict=True):
            values = [value or MISSING_MARKER for value in column.tolist()]
            if exact_ids and name == "id":
                values = [value.encode() for value in values]
            elif not "".join(values).isascii():
                file[f"{_UTF8_GROUP}/{axis}/{name}"] = np.array([value.encode() for value in values])
                transliterated = list(map(_to_ascii, values))
                is_lossless = len(set(transliterated)) == len(set(values))
                values = transliterated if is_lossless else list(map(_escape_non_ascii, values))
            group[name] = np.array(values, dtype=bytes)


def _to_ascii(text: str) -> str:
    """Return `text` in ASCII: 10 µM becomes 10 uM, and accents are dropped."""
    letters = unicodedata.normalize("NFKD", text).replace("\N{GREEK SMALL LETTER MU}", "u")
    return _escape_non_ascii("".join(letter for letter in letters if not unicodedata.combining(letter))).strip()


def _escape_non_ascii(text: str) -> str:
    return text.encode("ascii", "backslashreplace").decode()
