"""Python inputs: arrays, DataFrames or AnnData of shape (n_samples, n_genes), and annotations of their samples."""

import logging
from typing import Any

import numpy as np
import pandas as pd

from zoo.data.annotations import to_strings
from zoo.data.frames import is_anndata, to_matrix
from zoo.data.matrix import Matrix
from zoo.data.tokens import is_missing_label
from zoo.errors import InputError
from zoo.io.row_filter import filter_gene_rows
from zoo.io.tables import match_sample_names
from zoo.messages import format_truncated_list

log = logging.getLogger("genezoo")


def get_sample_index(X: Any) -> pd.Index | None:
    """Return the sample index of a DataFrame or AnnData, or None for any other input."""
    return X.index if isinstance(X, pd.DataFrame) else X.obs.index if is_anndata(X) else None


def get_sample_names(matrix: Matrix) -> list[str]:
    """Return the sample names of `matrix`, or numbers if it has none."""
    return list(matrix.samples_or_numbers.index)


def read_training_values(X: Any) -> tuple[Any, pd.DataFrame | None]:
    """Return the values of `X` and its genes. An input without names is returned as it is, for scikit-learn to check.

    Columns that are not genes become NaN, so that the genes keep their indices.
    """
    if get_sample_index(X) is None:
        return X, None
    matrix = to_matrix(X, "X")
    values, row_to_gene = matrix.read().T, filter_gene_rows(matrix, (), is_transposed=False).row_to_gene
    if matrix.genes is not None and row_to_gene is not None:
        values[:, row_to_gene < 0] = np.nan
        log.warning("X: ignored %s, which are not genes.", format_truncated_list(matrix.genes.index[row_to_gene < 0]))
    return values, matrix.genes


def check_labels_absent(values: Any, genes: pd.DataFrame | None, labels: Any) -> None:
    """Raise InputError if a named column of `values` equals the numeric `labels`."""
    labels = np.asarray(labels)
    if genes is None or labels.shape != values.shape[:1] or labels.dtype.kind not in "biuf":
        return
    if (columns := genes.index[(values == labels[:, None]).all(axis=0)]).size:
        raise InputError(f"X contains the labels, in its column {columns[0]}. Drop that column.")


def align_to_samples(annotation: Any, index: pd.Index | None, parameter: str) -> Any:
    """Return `annotation`, one value for each sample, in the order of `index` if both have sample names."""
    if isinstance(annotation, pd.DataFrame) and annotation.shape[1] == 1:
        annotation = annotation.iloc[:, 0]
    if index is None or not isinstance(annotation, pd.Series):
        return annotation
    sample_names, annotation_names = to_strings(index), to_strings(annotation.index)
    rows = match_sample_names(sample_names, annotation_names)
    has_default_index = any(names.equals(pd.RangeIndex(len(names))) for names in (index, annotation.index))
    if sample_names == annotation_names or (has_default_index and (rows < 0).any()):
        return annotation
    if (unmatched := np.array(sample_names)[rows < 0]).size:
        raise InputError(
            f"{parameter} lacks {len(unmatched)} of the samples of X ({format_truncated_list(unmatched)}). Its index "
            f"begins with {format_truncated_list(annotation_names, 3)}. Correct the names, or give "
            f"{parameter}.to_numpy() to match by position."
        )
    if (annotation.groupby(annotation_names).nunique(dropna=False) > 1).any():
        raise InputError(f"{parameter} has two values for one sample name. Give each sample a unique name.")
    return annotation.iloc[rows]


def find_missing_labels(labels: Any) -> np.ndarray:
    """Return a mask of the labels that count as missing in a file. It is empty for a numeric array."""
    array = np.asarray(labels)
    if array.ndim != 1 or (array.dtype.kind not in "OU" and not isinstance(labels, pd.Series)):
        return np.zeros(0, bool)
    return np.array([is_missing_label(label) for label in to_strings(array)], bool)
