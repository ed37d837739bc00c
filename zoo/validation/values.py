"""Validates the values that a model is fitted on: their range, their missing values and their sequencing depth."""

import logging
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from zoo.data.matrix import Matrix
from zoo.errors import InputError
from zoo.messages import format_count, format_truncated_list
from zoo.validation.read_options import format_gene, format_location, format_sample, read_first_samples
from zoo.validation.scale import (
    MAX_LOG_VALUE,
    Scale,
    detect_scale,
    estimate_depth,
    is_centred_on_zero,
    normalise_counts,
)

MAX_MISSING_FRACTION = 0.1  # of a matrix, or of one sample's landmarks; imputing more would distort the result
MAX_MEDIAN_MULTIPLE = 3  # no log value exceeds this multiple of the median, but placeholders such as 9999 and -666 do

logger = logging.getLogger("genezoo")


@dataclass(frozen=True, eq=False)
class GeneReader:
    """Reads some genes of a matrix in chunks, and imputes each missing value with its gene's mean."""

    matrix: Matrix
    rows: np.ndarray
    columns: np.ndarray | None  # None selects all samples
    max_valid_value: float  # in absolute value
    size_factors: np.ndarray | None  # of all samples of `matrix`, if it holds counts

    @classmethod
    def from_matrix(
        cls, matrix: Matrix, rows: np.ndarray, columns: np.ndarray | None = None, size_factors: np.ndarray | None = None
    ) -> Self:
        if columns is not None and np.array_equal(columns, np.arange(matrix.shape[1])):
            columns = None
        return cls(matrix, rows, columns, compute_max_valid_value(read_first_samples(matrix)), size_factors)

    def select_samples(self, indices: np.ndarray) -> Self:
        return replace(self, columns=indices if self.columns is None else self.columns[indices])

    def read(self, genes: slice = slice(None), max_missing_fraction: float = 1) -> np.ndarray:
        """Return the values of `genes`, shape (n_genes, n_samples). `max_missing_fraction` applies to each sample."""
        rows = self.rows[genes]
        if self.size_factors is None:
            values = self.matrix.read(rows)
        else:
            values = normalise_counts(replace(self.matrix, apply_log=False).read(rows), self.size_factors)
        if not -self.max_valid_value <= values.min() <= values.max() <= self.max_valid_value:  # also true for NaN
            validate_range(values, self.max_valid_value, self.matrix, rows)
            is_missing = np.isnan(values)
            if (fractions := is_missing.mean(axis=0)).max() > max_missing_fraction:
                raise InputError(
                    f"{self.matrix.path}, {format_sample(self.matrix.samples, fractions.argmax())}: "
                    f"{fractions.max():.0%} of its landmarks are missing (NaN), and the limit is "
                    f"{max_missing_fraction:.0%}. Remove that sample."
                )
            for row in np.flatnonzero(is_missing.any(axis=1)):
                values[row, is_missing[row]] = values[row, ~is_missing[row]].mean()
        return values if self.columns is None else values.take(self.columns, axis=1)


def compute_max_valid_value(values: np.ndarray) -> float:
    """Return the largest absolute value that is plausible among `values`. Unlogged values have no limit."""
    if detect_scale(values).is_unlogged or np.isnan(values).all():
        return np.inf
    return max(MAX_LOG_VALUE, MAX_MEDIAN_MULTIPLE * float(np.nanmedian(np.abs(values))))


def validate_range(
    values: np.ndarray, max_valid_value: float, matrix: Matrix, rows: np.ndarray, first_column: int = 0
) -> None:
    """Raise InputError for a value out of range. `values` were read from `rows` of `matrix`, from `first_column` on."""
    if (is_out_of_range := np.abs(values) > max_valid_value).any():
        row, column = np.argwhere(is_out_of_range)[0]
        hint = "If the sample is not logged, log-transform it."
        if is_centred_on_zero(values):
            hint = "If the values are z-scores or fold changes, use `genezoo expand` (zoo.expand)."
        raise InputError(
            f"{format_location(matrix, rows[row], first_column + column)}: {values[row, column]:g} cannot be log "
            f"expression, whose limit here is {max_valid_value:g}. If it encodes a missing value, delete it. {hint}"
        )


def needs_depth_normalisation(matrix: Matrix) -> bool:
    """Return whether `matrix` holds counts that are to be log-transformed."""
    return matrix.apply_log and detect_scale(read_first_samples(replace(matrix, apply_log=False))) is Scale.COUNTS


def estimate_size_factors(matrix: Matrix, rows: np.ndarray) -> np.ndarray | None:
    """Return each sample's depth over `rows`, divided by the median depth, or None if no normalisation is needed."""
    if not needs_depth_normalisation(matrix):
        return None
    depths = estimate_depth(replace(matrix, apply_log=False).read(rows))
    return depths / np.median(depths)


def find_nonempty_genes(matrix: Matrix, rows: np.ndarray, missing_counts: np.ndarray, sample_count: int) -> np.ndarray:
    """Return a mask of the `rows` that have any value. Raise InputError if too many of their values are missing.

    An empty row of a headerless matrix is an error too, because dropping it would shift the later genes.
    """
    is_nonempty = missing_counts < sample_count
    if (empty_rows := rows[~is_nonempty]).size:
        if matrix.genes is None or not is_nonempty.any():
            gene = format_gene(matrix.genes, empty_rows[0])
            raise InputError(f"{matrix.path}, {gene}: every value is missing (NaN). Give values for that gene.")
        empty_ids = format_truncated_list(matrix.genes.index[empty_rows])
        logger.warning(f"{matrix.path}: dropped genes with no values ({empty_ids}).")
    missing_count = int(missing_counts[is_nonempty].sum())
    if (fraction := missing_count / (is_nonempty.sum() * sample_count)) > MAX_MISSING_FRACTION:
        raise InputError(
            f"{matrix.path}: {fraction:.0%} of the values are missing (NaN), and the limit is "
            f"{MAX_MISSING_FRACTION:.0%}. Remove the samples or genes with the most missing values."
        )
    if missing_count:
        logger.warning(f"{matrix.path}: imputed {format_count(missing_count, 'missing value')} with gene means.")
    return is_nonempty
