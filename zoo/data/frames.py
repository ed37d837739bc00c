"""Conversion of arrays, DataFrames and AnnData, which have samples as rows, to a genes x samples `Matrix`."""

from copy import deepcopy
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from zoo.data.annotations import PLATFORM_ROW_COLUMN, is_range_index, to_annotation_frame
from zoo.data.matrix import Matrix, check_size
from zoo.data.stores import MemoryOrder, MemoryStore, Store
from zoo.errors import InputError

_RESULT_FLAGS = ("is_differential", "is_prefiltered")


@dataclass(frozen=True, eq=False)
class SparseStore:
    """A CSR array of shape (n_samples, n_genes), which is made dense only for the part that is read."""

    values: Any
    in_file = False

    @property
    def shape(self) -> tuple[int, int]:
        return self.values.shape[1], self.values.shape[0]

    def read(self, rows: np.ndarray, columns: slice, order: MemoryOrder = "C") -> np.ndarray:
        return self.values[columns][:, rows].T.toarray(order="C")


def is_anndata(table: Any) -> bool:
    return all(hasattr(table, name) for name in ("X", "obs", "var"))


def to_matrix(table: Any, name: str, layer: str | None = None) -> Matrix:
    """Return `table` (n_samples, n_genes) as a `Matrix` that messages call `name`. `layer` is an AnnData layer."""
    genes = samples = None
    attributes = table.uns if is_anndata(table) else getattr(table, "attrs", {})
    if isinstance(table, pd.Series):
        table = table.to_frame()
    if is_anndata(table):
        if layer:
            check_layer(name, layer, list(table.layers))
        genes, samples = _get_annotations(table.var), _get_annotations(table.obs)
        table = table.layers[layer] if layer else table.X
    elif isinstance(table, pd.DataFrame):
        genes, samples = (_get_annotations(pd.DataFrame(index=index)) for index in (table.columns, table.index))
        if genes is not None and table.columns.name == PLATFORM_ROW_COLUMN:
            genes[PLATFORM_ROW_COLUMN] = genes.index
    is_differential, is_prefiltered = (bool(attributes.get(flag)) for flag in _RESULT_FLAGS)
    store = _make_store(table, name)
    return Matrix(Path(name), store, genes, samples, is_differential=is_differential, is_prefiltered=is_prefiltered)


def get_result_flags(matrix: Matrix) -> dict[str, bool]:
    """Return the entries for `DataFrame.attrs` or `AnnData.uns` by which `to_matrix` recognises a result table."""
    return {flag: True for flag in _RESULT_FLAGS if getattr(matrix, flag)}


def to_annotated_matrix(table: Any, name: str, layer: str | None = None) -> Matrix:
    """Return `to_matrix(table)`, with the text columns of a DataFrame as sample metadata."""
    if isinstance(table, pd.DataFrame):
        is_text = ~table.dtypes.map(pd.api.types.is_numeric_dtype).to_numpy(bool)
        for index in np.flatnonzero(is_text):
            values = table.iloc[:, index].dropna()
            is_text[index] = 2 * pd.to_numeric(values, errors="coerce").count() < len(values)
        if is_text.any() and not is_text.all():
            samples = _get_annotations(table.loc[:, is_text])
            return replace(to_matrix(table.loc[:, ~is_text], name), sample_table=samples)
    return to_matrix(table, name, layer)


def copy_attachments(source: Any, sample_names: pd.Index | None) -> dict[str, Any]:
    """Return copies of the `uns` of an AnnData and of its `obsm` for `sample_names`, as keyword arguments of AnnData.

    `obsm` is omitted if `sample_names` is None, or if repeated names do not identify the rows.
    """
    attachments = {"uns": deepcopy(dict(source.uns))}
    if sample_names is not None and (source.obs.index.is_unique or source.obs.index.equals(sample_names)):
        rows = source.obs.index.get_indexer(sample_names) if source.obs.index.is_unique else np.arange(len(source.obs))
        if (rows >= 0).all():
            attachments["obsm"] = {key: getattr(value, "iloc", value)[rows] for key, value in source.obsm.items()}
    return attachments


def check_layer(source: Path | str, layer: str, layers: list[str]) -> None:
    """Raise `InputError` if `layer` is not one of `layers`."""
    if layer not in layers:
        names = ", ".join(filter(None, layers)) or "none"
        raise InputError(f"{source} has no layer {layer!r}. Its layers are: {names}. Correct `layer=`.")


def _make_store(table: Any, name: str) -> Store:
    from scipy import sparse

    try:
        if hasattr(table, "to_memory"):  # the sparse X of a backed AnnData
            table = table.to_memory()
        if sparse.issparse(table):
            values = sparse.csr_array(table, dtype=np.float32)
        elif isinstance(table, pd.DataFrame):
            values = table.to_numpy(np.float32, na_value=np.nan)
        else:
            values = np.asarray(table, np.float32)
    except (ValueError, TypeError) as error:
        raise InputError(f"{name} holds values that are not numbers ({error}). Give only expression values.") from error
    if values.ndim != 2:
        raise InputError(f"{name} has {values.ndim} dimension(s). Reshape your data to samples x genes.")
    check_size(Path(name), values.shape[1], values.shape[0])
    stored = values.data if sparse.issparse(values) else values
    if any(np.isinf(extreme.reduce(stored, axis=None, initial=0)) for extreme in (np.fmin, np.fmax)):  # needs no copy
        raise InputError(f"{name} holds infinite values. Correct them, or set them to NaN to mark them as missing.")
    return SparseStore(values) if sparse.issparse(values) else MemoryStore(values.T)


def _get_annotations(table: pd.DataFrame) -> pd.DataFrame | None:
    """Return None for a default index with no columns: pandas and AnnData number unnamed rows from 0."""
    annotations = to_annotation_frame(table)
    ids = annotations.index.tolist()
    is_unnamed = not ids or (ids[0] == "0" and is_range_index(ids) and not table.shape[1])
    return None if is_unnamed else annotations
