"""Fits the factor model of absolute expression. Matrices have shape (n_samples, n_genes)."""

import numpy as np

from zoo.models.reference.collection import Collection, compute_weights
from zoo.models.reference.expression import ExpressionFactorModel
from zoo.models.reference.factors import PrincipalComponentSketch, QuantisedMatrix, compute_unique_variance
from zoo.models.reference.study_statistics import PartitionTable, compute_column_means, normalise_quantiles

FACTOR_COUNT = 260
BETWEEN_STUDY_SCALE = 0.6  # shrinks the differences between study means, since platform effects inflate them
MIN_STD = 0.02  # log2 units


def fit_expression_model(collection: Collection) -> tuple[ExpressionFactorModel, np.ndarray]:
    """Return the model, and each expression partition's gene means minus the overall means."""
    partitions, gene_indices = collection.expression_partitions, collection.normalisation_genes
    weights, quantiles = compute_weights(partitions), _compute_reference_quantiles(collection)
    moments = []
    for values in collection.iter_values(partitions, "Computing means"):
        normalised = normalise_quantiles(values, gene_indices, quantiles)
        mean = compute_column_means(normalised)
        moments.append((mean, compute_column_means(np.square(normalised - mean))))
    means, variances = np.array(moments, np.float32).transpose(1, 0, 2)
    table = PartitionTable(means, weights)
    deviations = table.compute_deviations()
    offsets = BETWEEN_STUDY_SCALE * deviations
    std = np.sqrt(PartitionTable(variances + np.square(offsets), weights).compute_mean()).clip(MIN_STD)

    sketch = PrincipalComponentSketch(min(FACTOR_COUNT, collection.max_expression_rank))
    for index, values in enumerate(collection.iter_values(partitions, "Fitting expression")):
        centred = normalise_quantiles(values, gene_indices, quantiles) - means[index] + offsets[index]
        sketch.add(np.nan_to_num(centred) / std * np.sqrt(weights[index] / len(values)))
    factors = QuantisedMatrix.from_array(sketch.compute_factors())
    unique_variance = compute_unique_variance(np.ones_like(std), factors)
    return ExpressionFactorModel(table.compute_mean(), std, factors, unique_variance), deviations


def _compute_reference_quantiles(collection: Collection) -> np.ndarray:
    """Return each normalisation gene's value on the common scale: the mean quantile at its mean rank."""
    partitions, gene_indices = collection.expression_partitions, collection.normalisation_genes
    batches = collection.iter_values(partitions, "Computing quantiles")
    means = np.array([compute_column_means(values[:, gene_indices]) for values in batches])
    has_values = np.isfinite(means).any(axis=1)
    quantiles = np.nanquantile(means[has_values], np.linspace(0, 1, len(gene_indices)), axis=1)
    mean_quantiles = np.average(quantiles, axis=1, weights=compute_weights(partitions)[has_values])
    gene_means = np.nan_to_num(compute_column_means(means - compute_column_means(means.T)[:, None]))
    return mean_quantiles[gene_means.argsort().argsort()]
