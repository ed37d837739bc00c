"""Opens a training set for streaming, from one matrix of all genes or from a landmark matrix and a target matrix."""

import json
import logging
from dataclasses import replace
from typing import Any, Self, SupportsIndex

import numpy as np
import pandas as pd
import xxhash

from zoo.chunks import get_strided_slice
from zoo.data.matrix import Matrix
from zoo.data.stores import summarise_store
from zoo.data.training import TrainingData
from zoo.errors import InputError
from zoo.io.gene_major import to_gene_major
from zoo.messages import format_count
from zoo.metrics.distributions import MAX_SUMMARY_SAMPLES, compute_mean_quantiles
from zoo.validation.duplicates import find_unique_samples
from zoo.validation.landmark_reader import FeatureSchema
from zoo.validation.read_options import format_sample, read_first_samples, select_genes
from zoo.validation.scale import Scale, detect_scale, find_mixed_scale_samples
from zoo.validation.values import GeneReader, estimate_size_factors, find_nonempty_genes

MIN_TRAINING_SAMPLE_COUNT = 6  # four to fit and two to validate
MIN_DUPLICATE_GENE_COUNT = 15  # fewer landmarks can agree by chance, so this many targets are compared too
MAX_MISSING_LANDMARK_FRACTION = 0.3  # of a sample; more mean-imputed landmarks would not explain its targets

logger = logging.getLogger("genezoo")


class StreamedTrainingData(TrainingData):
    """Training data that pickles as its readers, so that a worker reads the landmarks from shared storage."""

    readers: tuple[GeneReader, GeneReader] | None = None  # None in a copy made by `dataclasses.replace`

    @classmethod
    def from_readers(cls, landmarks: GeneReader, targets: GeneReader, values: np.ndarray | None = None) -> Self:
        """`values` are the result of `landmarks.read()`, if the caller has it."""
        values = landmarks.read() if values is None else np.ascontiguousarray(values)
        training = cls(values, len(targets.rows), targets.read)
        training.readers = landmarks, targets
        return training

    def select_targets(self, indices: np.ndarray) -> Self:
        assert self.readers
        landmarks, targets = self.readers
        return self.from_readers(landmarks, replace(targets, rows=targets.rows[indices]), self.landmarks)

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        return (self.from_readers, self.readers) if self.readers else super().__reduce_ex__(protocol)


def open_training_set(
    landmark_matrix: Matrix,
    landmark_rows: np.ndarray,
    target_matrix: Matrix,
    target_rows: np.ndarray,
    columns: tuple[np.ndarray | None, np.ndarray | None] = (None, None),
) -> tuple[StreamedTrainingData, FeatureSchema, FeatureSchema]:
    """Return the training data, and the schemas of its landmarks and targets. `columns` pair two matrices' samples.

    Duplicate samples are dropped, because they would leak into validation and into the choice of penalties.
    """
    size_factors = target_size_factors = estimate_size_factors(landmark_matrix, landmark_rows)
    if size_factors is not None and target_matrix is not landmark_matrix:
        # A few targets cannot determine a sample's depth, so they use that of its landmarks.
        target_size_factors = np.ones(target_matrix.shape[1], size_factors.dtype)
        target_size_factors[columns[1]] = size_factors[columns[0]]
    landmarks = GeneReader.from_matrix(landmark_matrix, landmark_rows, columns[0], size_factors)
    targets = GeneReader.from_matrix(target_matrix, target_rows, columns[1], target_size_factors)

    values = compared = landmarks.read(max_missing_fraction=MAX_MISSING_LANDMARK_FRACTION)
    if len(values) < MIN_DUPLICATE_GENE_COUNT:
        compared = np.vstack([values, targets.read(get_strided_slice(len(target_rows), MIN_DUPLICATE_GENE_COUNT))])
    indices = find_unique_samples(compared)
    if duplicate_count := values.shape[1] - len(indices):
        logger.warning(f"{landmark_matrix.path}: dropped {format_count(duplicate_count, 'duplicate sample')}.")
        landmarks, targets = landmarks.select_samples(indices), targets.select_samples(indices)
        values = values[:, indices]

    landmark_schema = _make_schema(landmarks, _detect_landmark_scale(landmarks), compute_mean_quantiles(values))
    target_schema = _make_schema(targets, detect_scale(read_first_samples(target_matrix)[target_rows]))
    return StreamedTrainingData.from_readers(landmarks, targets, values), landmark_schema, target_schema


def _make_schema(reader: GeneReader, scale: Scale, quantiles: np.ndarray | None = None) -> FeatureSchema:
    genes = select_genes(reader.matrix.genes, reader.rows)
    return FeatureSchema(reader.matrix.path, genes, len(reader.rows), scale, quantiles)


def _detect_landmark_scale(reader: GeneReader) -> Scale:
    values = reader.matrix.read(reader.rows, slice(0, MAX_SUMMARY_SAMPLES))
    scale = detect_scale(values)
    if (mixed := np.flatnonzero(find_mixed_scale_samples(values))).size:
        raise InputError(
            f"{reader.matrix.path}, {format_sample(reader.matrix.samples, mixed[0])}: the values look like "
            f"{detect_scale(values[:, mixed])}, unlike those of most other samples. Put all samples on one scale."
        )
    if scale.is_unlogged:
        logger.warning(f'{reader.matrix.path}: the values look like {scale}. Models fit better with `log="training"`.')
    return scale


def drop_empty_genes(matrix: Matrix) -> tuple[Matrix, str]:
    """Return `matrix` in gene-major storage without the genes that have no values, and the digest of its store."""
    if matrix.shape[1] < MIN_TRAINING_SAMPLE_COUNT:
        raise InputError(
            f"{matrix.path} has {format_count(matrix.shape[1], 'sample')}, and a training set needs at least "
            f"{MIN_TRAINING_SAMPLE_COUNT}. Check the order of the arguments."
        )
    matrix = to_gene_major(matrix)
    summary = summarise_store(matrix.store)
    missing_counts = np.array(summary.missing_counts)
    if matrix.row_to_gene is not None:  # an aggregated gene has no more missing values than its most complete row
        missing_counts = pd.Series(missing_counts).groupby(matrix.row_to_gene).min().loc[0:].to_numpy()
    is_nonempty = find_nonempty_genes(matrix, np.arange(matrix.shape[0]), missing_counts, matrix.shape[1])
    return matrix.aggregate_rows(np.where(is_nonempty, np.cumsum(is_nonempty) - 1, -1)), summary.digest


def compute_training_digest(matrix: Matrix, store_digest: str, landmark_rows: np.ndarray) -> str:
    """Return a hash of the training values and the landmark selection. Stored tuning runs are looked up by it."""
    ids = None if matrix.genes is None else matrix.genes.index
    key = [store_digest, matrix.shape, matrix.apply_log, landmark_rows.tolist()]
    key += [None if part is None else part.tolist() for part in (matrix.row_to_gene, ids)]
    return xxhash.xxh3_128_hexdigest(json.dumps(key).encode())
