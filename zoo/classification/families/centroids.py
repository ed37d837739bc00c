"""Nearest shrunken centroids (Tibshirani, Hastie, Narasimhan and Chu 2002)."""

from collections.abc import Iterator

import numpy as np

from zoo.classification.base import GeneClassifier, LinearRule, Samples
from zoo.classification.statistics import compute_class_means

THRESHOLD_FRACTIONS = np.linspace(0.95, 0, 20)  # of the smallest threshold that excludes every gene


class ShrunkenCentroids(GeneClassifier):
    """Soft-thresholds each class's t statistics, at a threshold selected by inner cross-validation."""

    def learn(self, samples: Samples) -> LinearRule:
        return samples.select_rule(fit_path)


def fit_path(samples: Samples) -> Iterator[LinearRule]:
    """Yield the rule at each of THRESHOLD_FRACTIONS.

    scikit-learn's NearestCentroid recomputes the statistics for every threshold: 117 ms against 13 ms for this path on
    79 samples of 12,625 genes.
    """
    values, sizes, sample_count = samples.values, np.bincount(samples.codes), len(samples.values)
    centroids = compute_class_means(values, samples.codes)
    mean = sizes @ centroids / sample_count
    stds = np.sqrt(((values - centroids[samples.codes]) ** 2).sum(axis=0) / max(sample_count - len(sizes), 1))
    stds += np.median(stds) + 1e-6
    standard_errors = np.sqrt(1 / sizes - 1 / sample_count)
    statistics = ((centroids - mean) / stds).T / standard_errors  # (n_genes, n_classes)
    max_statistics = np.abs(statistics).max(axis=1)
    for threshold in THRESHOLD_FRACTIONS * max_statistics.max():
        genes = np.flatnonzero(max_statistics > threshold)
        offsets = (statistics[genes] - statistics[genes].clip(-threshold, threshold)) * standard_errors
        weights = offsets / stds[genes, None]
        yield LinearRule(genes, weights, np.log(sizes) - mean[genes] @ weights - (offsets**2).sum(axis=0) / 2)
