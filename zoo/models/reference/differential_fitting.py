"""Fits the factor model of differential expression. Matrices have shape (n_samples, n_genes)."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from zoo.models.reference.collection import SAMPLES_PER_FACTOR, Collection, Partition, cluster_rows, compute_weights
from zoo.models.reference.differential import DifferentialFactorModel, InferenceParams
from zoo.models.reference.expression import ExpressionFactorModel
from zoo.models.reference.factors import (
    PrincipalComponentSketch,
    QuantisedMatrix,
    compute_principal_components,
    compute_unique_variance,
)
from zoo.models.reference.study_statistics import PartitionTable, compute_column_means, normalise_rows

# The time of `expand` is proportional to the first two. Doubling either gains under .003 in correlation.
FACTOR_COUNT, MAX_DIRECTION_COUNT = 800, 1000
MAX_DIRECTIONS_PER_STUDY, STD_PATTERN_COUNT = 60, 48
MAX_EXPRESSION_GROUP_COUNT, MAX_SIGNATURE_GROUP_COUNT = 64, 256  # above these, similar partitions share one weight

# These were selected on held-out studies.
STD_OFFSET = 0.15  # added to a gene's standard deviation in a study, where the mean is 1; unexpressed genes have none
STUDY_STD_EXPONENT = 0.3  # at 1, genes are divided by their standard deviation in the study; at 0, by the pooled one
STD_PRIOR_COUNT = 3  # shrinks a small study's standard deviations toward the pooled ones
STD_PRIOR_WEIGHT = 0.01  # likewise for a gene that few studies of one input type measured
EXPRESSION_COMPRESSION_SCALE, SIGNATURE_COMPRESSION_SCALE = 1, 3  # the scales of the arcsinh transform
# A component's variance v, relative to the study's mean, is divided by (v + offset) ** exponent.
EXPRESSION_WHITENING, SIGNATURE_WHITENING = (1, 0.4), (0.2, 0.75)  # (offset, exponent)
BETWEEN_STUDY_VARIANCE = 0.1  # the weight of the differences between study means, relative to those within studies
IMPUTATION_FACTOR_COUNT, IMPUTATION_PENALTY = 300, 2
OVERFITTING_SLOPE, MAX_OVERFITTING = 6, 0.7  # the excess unique variance in a new study, by factors per sample
TREND_STDS = np.array([[0.1], [0.1]])  # the prior of a signature's log scales along log(std) and mean expression
PATTERN_VARIANCE = 2  # the prior of its log scales along the other patterns, relative to that between studies


def fit_differential_model(
    collection: Collection, expression: ExpressionFactorModel | None, study_means: np.ndarray
) -> DifferentialFactorModel:
    """`study_means` has the centred gene means of each expression partition."""
    partitions, gene_count = collection.partitions, len(collection.genes)
    log_stds = _compute_log_stds(collection)
    std = np.exp(log_stds.compute_mean())
    reader = _ComponentReader(collection, log_stds.weights, std * np.exp(_compute_log_scales(log_stds, partitions)))
    sketch = PrincipalComponentSketch(min(FACTOR_COUNT, gene_count // 2))
    expression_indices, signature_indices = np.split(np.arange(len(partitions)), [len(study_means)])
    variance, groups = np.zeros(gene_count, np.float32), list[np.ndarray]()

    if expression is not None:
        # Expression samples have their own sketch, so that added signatures cannot raise the rank that they keep.
        expression_sketch = PrincipalComponentSketch(min(sketch.count, collection.max_expression_rank))
        variance += reader.add_to_sketch(expression_sketch, expression_indices)[0]
        between = normalise_rows((study_means / std).reshape(1, -1)).reshape(study_means.shape)
        between *= np.sqrt(BETWEEN_STUDY_VARIANCE * reader.weights[expression_indices].mean())
        variance += np.square(between).sum(axis=0)
        expression_sketch.add(between)
        sketch.add(expression_factors := expression_sketch.compute_factors())
        reader = replace(reader, imputation_factors=expression_factors[:IMPUTATION_FACTOR_COUNT])
        features = study_means[:, collection.normalisation_genes]
        groups += cluster_rows(features, MAX_EXPRESSION_GROUP_COUNT, collection.seed)
    if signature_indices.size:
        signature_variance, features = reader.add_to_sketch(sketch, signature_indices)
        variance += signature_variance
        groups += [
            signature_indices[each] for each in cluster_rows(features, MAX_SIGNATURE_GROUP_COUNT, collection.seed)
        ]

    factors = QuantisedMatrix.from_array(sketch.compute_factors())
    directions, study_of_direction = _fit_study_directions(reader, groups, factors.values)
    overfitting = min(OVERFITTING_SLOPE * len(factors.codes) / collection.store.shape[0], MAX_OVERFITTING)
    return DifferentialFactorModel(
        std=std,
        factors=factors,
        unique_variance=compute_unique_variance(variance, factors),
        std_patterns=_fit_std_patterns(log_stds, expression.mean if expression else np.zeros_like(std)),
        study_directions=QuantisedMatrix.from_array(directions),
        study_of_direction=study_of_direction,
        params=InferenceParams(held_out_variance_ratio=1 + overfitting),
    )


@dataclass(frozen=True, eq=False)
class _ComponentReader:
    """Reads each partition as weighted principal components R, such that the sum of R'R is the pooled covariance."""

    collection: Collection
    weights: np.ndarray  # (n_partitions,)
    scales: np.ndarray  # (n_partitions, n_genes): the divisors of the changes
    imputation_factors: np.ndarray | None = None  # (n_factors, n_genes)

    def read(self, index: int) -> np.ndarray:
        partition = self.collection.partitions[index]
        changes = _read_changes(self.collection, partition) / self.scales[index]
        components = _whiten_changes(changes, partition.has_signatures) * np.sqrt(self.weights[index])
        if partition.has_signatures and (factors := self.imputation_factors) is not None:
            # Zeros would understate the covariance of the genes that the study lacks, so they are regressed.
            is_missing = np.isnan(changes).all(axis=0)
            observed = factors[:, ~is_missing]
            gram = observed @ observed.T + IMPUTATION_PENALTY * np.eye(len(factors), dtype=np.float32)
            components[:, is_missing] = np.linalg.solve(gram, factors @ components.T).T @ factors[:, is_missing]
        return components

    def add_to_sketch(self, sketch: PrincipalComponentSketch, indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the variance of each gene in these partitions, and their first components' normalisation genes."""
        variance, first_components = np.zeros(self.scales.shape[1], np.float32), []
        for index in self.collection.track(indices, "Fitting changes"):
            components = self.read(index)
            variance += np.square(components).sum(axis=0)
            sketch.add(components[: max(MAX_DIRECTIONS_PER_STUDY, len(components) // SAMPLES_PER_FACTOR)])
            first_components.append(components[0, self.collection.normalisation_genes])
        return variance, normalise_rows(np.array(first_components))


def _read_changes(collection: Collection, partition: Partition) -> np.ndarray:
    """Return signatures, or expression minus the partition's gene means, with each row centred on its median."""
    changes = collection.read(partition)
    if not partition.has_signatures:
        changes = changes - compute_column_means(changes)
    return changes - np.nanmedian(changes, axis=1, keepdims=True)


def _compute_log_stds(collection: Collection) -> PartitionTable:
    """Return the log of each gene's standard deviation in each partition, with the partitions' offsets removed."""
    log_stds = np.empty((len(collection.partitions), len(collection.genes)), np.float32)
    for index, partition in enumerate(collection.track(collection.partitions, "Computing variances")):
        variance = compute_column_means(np.square(normalise_rows(_read_changes(collection, partition))))
        log_stds[index] = np.log(np.sqrt(variance) + STD_OFFSET)
    table = PartitionTable(log_stds, compute_weights(collection.partitions))
    # The mean log is lower in a small study, which would bias the genes that only small studies measured.
    log_stds -= compute_column_means((log_stds - table.compute_mean()).T)[:, None]
    return table


def _compute_log_scales(log_stds: PartitionTable, partitions: list[Partition]) -> np.ndarray:
    """Return each partition's log divisors, relative to the pooled standard deviations.

    They are the mean deviations of its input type, expression or signatures, plus a fraction of its own.
    """
    deviations = log_stds.compute_deviations()
    has_signatures = np.array([partition.has_signatures for partition in partitions])
    weights = log_stds.weights * np.array([~has_signatures, has_signatures])
    type_means = weights @ deviations / (weights @ np.isfinite(log_stds.values) + STD_PRIOR_WEIGHT)
    baselines = type_means[has_signatures.astype(int)]
    sizes = np.array([[len(partition.sample_indices)] for partition in partitions], np.float32)
    return baselines + STUDY_STD_EXPONENT * sizes / (sizes + STD_PRIOR_COUNT) * (deviations - baselines)


def _whiten_changes(changes: np.ndarray, has_signatures: bool) -> np.ndarray:
    """Return principal components R of the changes, largest first, such that the diagonal of R'R has a mean of 1.

    Rows are normalised and compressed, so that no sample or value dominates. The leading components, which reflect the
    study's design, are shrunk.
    """
    scale = SIGNATURE_COMPRESSION_SCALE if has_signatures else EXPRESSION_COMPRESSION_SCALE
    rows = np.nan_to_num(normalise_rows(np.arcsinh(normalise_rows(changes) / scale)))
    variances, eigenvectors = np.linalg.eigh(rows @ rows.T)
    variances = variances.clip(0) / max(variances.mean(), 1e-12)
    offset, exponent = SIGNATURE_WHITENING if has_signatures else EXPRESSION_WHITENING
    gains = (variances + offset) ** -exponent
    gains /= max(np.sum(gains * variances), 1e-12)
    return (eigenvectors * np.sqrt(gains))[:, ::-1].T @ rows


def _fit_study_directions(
    reader: _ComponentReader, groups: Iterable[np.ndarray], factors: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the largest principal components of the groups, in factor coordinates, and their group indices."""
    norms = np.linalg.norm(factors, axis=1)
    norms = norms.clip(1e-3 * norms.max())
    components = []
    for group in reader.collection.track(groups, "Fitting study directions"):
        sketch, rank = PrincipalComponentSketch(MAX_DIRECTIONS_PER_STUDY), 0
        for index in group:
            sketch.add(scores := reader.read(index) @ factors.T / norms)
            rank += len(scores) // (1 if reader.collection.partitions[index].has_signatures else SAMPLES_PER_FACTOR)
        components.append(sketch.compute_factors()[:rank])
    directions = np.vstack(components)
    group_indices = np.repeat(np.arange(len(components), dtype=np.int16), list(map(len, components)))
    largest = np.sort(np.argsort(-np.linalg.norm(directions, axis=1))[:MAX_DIRECTION_COUNT])
    return directions[largest] / norms, group_indices[largest]


def _fit_std_patterns(log_stds: PartitionTable, mean_expression: np.ndarray) -> QuantisedMatrix:
    """Return two trends, of which the first converts to z-scores, then the principal components of `log_stds`."""
    deviations, trends = log_stds.compute_deviations(), np.array([log_stds.compute_mean(), mean_expression])
    deviations, trends = (rows - rows.mean(axis=1, keepdims=True) for rows in (deviations, trends))
    deviations *= np.sqrt(PATTERN_VARIANCE * log_stds.weights)[:, None]
    patterns = compute_principal_components(deviations, STD_PATTERN_COUNT)
    return QuantisedMatrix.from_array(np.vstack([normalise_rows(trends) * TREND_STDS, patterns]))
