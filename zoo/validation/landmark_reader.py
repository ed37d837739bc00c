"""Reads the measured landmarks of a matrix in a model's gene order, in batches of samples."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from zoo.chunks import split_into_chunks
from zoo.data.matrix import Matrix
from zoo.errors import InputError
from zoo.genes.columns import get_landmark_flags
from zoo.genes.matching import get_symbols
from zoo.messages import format_count, format_truncated_list
from zoo.metrics.distributions import subsample_columns
from zoo.validation.read_options import ReadOptions, format_sample, make_no_match_error
from zoo.validation.row_order import validate_row_alignment
from zoo.validation.scale import DEFAULT_DEPTH, MAX_LOG_VALUE, Scale, estimate_depth, normalise_counts, validate_scale
from zoo.validation.values import (
    MAX_MISSING_FRACTION,
    compute_max_valid_value,
    needs_depth_normalisation,
    validate_range,
)

BATCH_SIZE = 1024
SUBSAMPLE_CHUNK_COUNT, SUBSAMPLE_CHUNK_SIZE = 160, 25
# With this many landmarks, imputation stays accurate for a larger missing fraction. Real studies lack up to 13%.
LARGE_LANDMARK_COUNT, LARGE_MAX_MISSING_FRACTION = 500, 0.2

logger = logging.getLogger("genezoo")


@dataclass(frozen=True, eq=False)
class LandmarkReader:
    matrix: Matrix
    rows: np.ndarray  # each landmark's row index in `matrix`, or -1 if it is absent
    expected_scale: Scale
    target_depth: float | None  # the depth to which counts are normalised; None for other values

    @property
    def path(self) -> Path:
        return self.matrix.path

    @property
    def samples(self) -> pd.DataFrame | None:
        return self.matrix.samples

    @property
    def n_samples(self) -> int:
        return self.matrix.shape[1]

    def read(self, columns: slice = slice(0, None)) -> np.ndarray:
        """Return validated values, shape (n_landmarks, n_samples), with NaN for absent landmarks and missing values."""
        is_present, landmark_count = self.rows >= 0, len(self.rows)
        matrix = replace(self.matrix, apply_log=False) if self.target_depth else self.matrix
        values = matrix.read(self.rows[is_present], columns)
        missing_counts = np.isnan(values).sum(axis=0) + (~is_present).sum()
        max_fraction = _get_max_missing_fraction(landmark_count)
        if (sparse := np.flatnonzero(missing_counts > max_fraction * landmark_count)).size:
            raise InputError(
                f"{self.path}, {format_sample(self.samples, columns.start + sparse[0])}: {missing_counts[sparse[0]]:,} "
                f"of the {landmark_count:,} landmarks are missing (NaN), and at most {max_fraction:.0%} can be "
                "imputed. Remove that sample."
            )
        if self.target_depth:
            values = normalise_counts(values, estimate_depth(values) / self.target_depth)
        if not self.expected_scale.is_unlogged and (np.abs(values) > MAX_LOG_VALUE).any():
            validate_scale(values, self.expected_scale, self.path)
            validate_range(values, compute_max_valid_value(values), self.matrix, self.rows[is_present], columns.start)
        if is_present.all():
            return values
        padded = np.full((landmark_count, values.shape[1]), np.nan, np.float32)
        padded[is_present] = values
        return padded

    def iter_batches(self) -> Iterator[np.ndarray]:
        return map(self.read, split_into_chunks(self.n_samples, BATCH_SIZE))

    def validate_row_order(self, training_landmarks: np.ndarray) -> None:
        """Raise InputError if a headerless file has a missing or an extra row, compared with `training_landmarks`."""
        file_order = np.argsort(self.rows)[(self.rows < 0).sum() :]
        validate_row_alignment(self.subsample[file_order], subsample_columns(training_landmarks)[file_order], self.path)

    def warn_about_missing(self, genes: pd.DataFrame | None, missing_counts: np.ndarray) -> None:
        """Log the landmarks that were imputed. `missing_counts` has shape (n_landmarks,)."""
        if (rows := np.flatnonzero(missing_counts)).size:
            names = [f"row {row + 1}" for row in rows] if genes is None else get_symbols(genes.iloc[rows])
            logger.warning(
                f"{self.path}: imputed {format_count(missing_counts.sum(), 'missing value')} of "
                f"{format_count(len(rows), 'landmark')} ({format_truncated_list(names)}) from the other landmarks."
            )

    @cached_property
    def subsample(self) -> np.ndarray:
        """All samples of a small matrix, or evenly spaced chunks of a large one, shape (n_landmarks, n_samples)."""
        if self.n_samples <= SUBSAMPLE_CHUNK_COUNT * SUBSAMPLE_CHUNK_SIZE:
            return self.read()
        starts = np.linspace(0, self.n_samples - SUBSAMPLE_CHUNK_SIZE, SUBSAMPLE_CHUNK_COUNT).astype(int)
        return np.hstack([self.read(slice(start, start + SUBSAMPLE_CHUNK_SIZE)) for start in starts.tolist()])


@dataclass(frozen=True, eq=False)
class FeatureSchema:
    """The genes and scale of a model's landmarks or targets."""

    source: Path | str  # the name of the model or training set in messages
    genes: pd.DataFrame | None  # None if the genes are identified by position
    gene_count: int
    scale: Scale
    reference_quantiles: np.ndarray | None = None  # the mean of the training samples' sorted values

    def create_reader(self, matrix: Matrix, options: ReadOptions) -> LandmarkReader:
        """Return a reader of these genes. Raise InputError if `matrix` lacks too many, or is on another scale."""
        rows = options.match_rows(self.genes, self.gene_count, self.source, matrix, "landmarks")
        if self.genes is not None and matrix.genes is not None:
            if (flags := get_landmark_flags(matrix.genes)) is not None:
                rows[~flags[rows]] = -1  # the other rows of an L1000 file are inferred, not measured
            is_absent, max_fraction = rows < 0, _get_max_missing_fraction(self.gene_count)
            if is_absent.all():
                raise make_no_match_error(self.genes, self.source, matrix)
            if is_absent.mean() > max_fraction:
                raise InputError(
                    f"{matrix.path} lacks {is_absent.sum():,} of the {self.gene_count:,} landmarks "
                    f"({format_truncated_list(get_symbols(self.genes[is_absent]))}), and at most {max_fraction:.0%} "
                    "can be imputed. If it uses other ids for them, give `genes=` a gene table."
                )
        target_depth = None
        if needs_depth_normalisation(matrix):
            quantiles = self.reference_quantiles
            target_depth = DEFAULT_DEPTH if quantiles is None else float(estimate_depth(2 ** quantiles[:, None] - 1)[0])
        reader = LandmarkReader(matrix, rows, self.scale, target_depth)
        validate_scale(reader.subsample, self.scale, matrix.path)
        return reader


def _get_max_missing_fraction(landmark_count: int) -> float:
    return LARGE_MAX_MISSING_FRACTION if landmark_count >= LARGE_LANDMARK_COUNT else MAX_MISSING_FRACTION
