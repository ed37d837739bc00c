"""Checks that a calibration set's targets are paired with the right landmarks. Arrays are genes x samples.

A simple model's prediction must match its own measured values better than those of other genes and samples. The margin
to expect depends on the platform, the landmarks and the samples' diversity. It is measured on the landmarks and their
leave-one-out predictions, which are always paired correctly.
"""

from typing import NamedTuple, Self

import numpy as np

from zoo.chunks import get_strided_slice
from zoo.errors import InputError
from zoo.metrics.ranks import compute_unit_ranks

MAX_COMPARED_COUNT = 1000  # genes or samples; more would not change the result
MIN_RANKED_TARGET_COUNT = 10
MIN_GENE_COUNT = 3
MIN_MARGIN = 0.1
MARGIN_SAMPLING_ERROR = 3 / 12**0.5  # three SDs of one gene's margin, which is uniform under the null hypothesis
MIN_MARGIN_RATIO = 1 / 3  # targets to landmarks; in real studies it was about 0.5 or more
# Targets that are shifted by a column, or permuted within each tissue, still have the right tissue for most samples.
# But their differences between consecutive samples do not correlate with the predicted differences.
MIN_DIFFERENCE_CORRELATION = 0.15
MIN_DIFFERENCE_Z_SCORE = 6
MIN_DIFFERENCE_RATIO = 0.12  # targets to landmarks; low, as adjacent wells share artefacts that their targets do not
MIN_SIMILARITY_CORRELATION = 0.3  # above this, the samples are paired correctly and the genes must be misordered


class Agreement(NamedTuple):
    """Statistics of a prediction against measured values. Each is NaN where too few values vary.

    A margin is the mean fraction of other genes (or samples) that the matching one outranks in correlation, minus 0.5.
    """

    gene_margin: float
    sample_margin: float
    difference_correlation: float  # of the differences between consecutive samples
    similarity_correlation: float  # of the two sample-by-sample similarity matrices, which ignore the gene order

    @classmethod
    def from_values(cls, predicted: np.ndarray, observed: np.ndarray, min_ranked_count: int) -> Self:
        genes, samples = (get_strided_slice(length, MAX_COMPARED_COUNT) for length in observed.shape)
        predicted, observed = (compute_unit_ranks(values[genes]) for values in (predicted, observed))
        difference_correlation = _correlate_values(np.diff(predicted), np.diff(observed))
        predicted, observed = (compute_unit_ranks(ranks[:, samples]) for ranks in (predicted, observed))
        sample_correlations = compute_unit_ranks(predicted.T) @ compute_unit_ranks(observed.T).T
        upper_triangle = np.triu_indices(len(sample_correlations), 1)
        return cls(
            _compute_margin(predicted @ observed.T, min_ranked_count),
            _compute_margin(sample_correlations, min_ranked_count) if len(predicted) >= min_ranked_count else np.nan,
            difference_correlation,
            _correlate_values((predicted.T @ predicted)[upper_triangle], (observed.T @ observed)[upper_triangle]),
        )


def validate_pairing(
    predicted_targets: np.ndarray, targets: np.ndarray, loo_predictions: np.ndarray, landmarks: np.ndarray
) -> None:
    """Raise InputError if `targets` match their prediction far worse than `landmarks` do. No array may contain NaN."""
    gene_count = min(len(targets), len(landmarks))
    if gene_count < MIN_GENE_COUNT:
        return
    actual = Agreement.from_values(predicted_targets, targets, MIN_RANKED_TARGET_COUNT)
    expected = Agreement.from_values(loo_predictions, landmarks, MIN_GENE_COUNT)
    sampling_error = MARGIN_SAMPLING_ERROR / len(targets) ** 0.5
    min_correlation = max(MIN_DIFFERENCE_CORRELATION, MIN_DIFFERENCE_Z_SCORE / (gene_count * targets.shape[1]) ** 0.5)

    def is_margin_low(margin: float, expected_margin: float) -> bool:
        threshold = min(MIN_MARGIN, MIN_MARGIN_RATIO * expected_margin, expected_margin - sampling_error)
        return expected_margin > MIN_MARGIN and margin < threshold

    if is_margin_low(actual.gene_margin, expected.gene_margin) or is_margin_low(
        actual.sample_margin, expected.sample_margin
    ):
        axis = "genes" if actual.similarity_correlation > MIN_SIMILARITY_CORRELATION else "samples"
        evidence = "the predicted targets match their own measurements hardly better than unrelated ones"
    elif (
        expected.difference_correlation > min_correlation
        and actual.difference_correlation < MIN_DIFFERENCE_RATIO * expected.difference_correlation
    ):
        axis = "samples"
        evidence = "its differences between consecutive samples do not correlate with the predicted differences"
    else:
        return
    raise InputError(
        f"The offline truth is not paired with the offline landmarks: {evidence}. Most likely its {axis} are in "
        "another order. Name the genes and samples in both inputs, or put them in the same order."
    )


def _compute_margin(correlations: np.ndarray, min_ranked_count: int) -> float:
    """Return the margin of the diagonal of `correlations`. Constant inputs have zero correlations, and are ignored."""
    is_informative = correlations.any(axis=1) & correlations.any(axis=0)
    if is_informative.sum() < min_ranked_count:
        return np.nan
    correlations = correlations[np.ix_(is_informative, is_informative)]
    outranked_counts = (correlations < correlations.diagonal()[:, None]).sum(axis=1)
    return float(outranked_counts.mean() / (len(correlations) - 1) - 0.5)


def _correlate_values(x: np.ndarray, y: np.ndarray) -> float:
    return float(np.corrcoef(x.ravel(), y.ravel())[0, 1]) if np.ptp(x) and np.ptp(y) else np.nan
