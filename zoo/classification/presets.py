"""The two hyperparameter presets of the automatic classifier, and the choice between them."""

from dataclasses import dataclass

import numpy as np
from scipy import stats

from zoo.classification.statistics import compute_class_means, compute_variances, find_varying_genes

# A gene is differentially expressed if the classes explain this fraction of its variance, at this significance.
MIN_EXPLAINED_VARIANCE, SIGNIFICANCE_LEVEL = 0.2, 0.001
MIN_DIFFERENTIAL_FRACTION = 0.02  # of the genes: twenty times SIGNIFICANCE_LEVEL
MIN_DIFFERENTIAL_COUNT = 50  # enough for several panels


@dataclass(frozen=True)
class Preset:
    moderation: float  # median SDs added to each gene's SD, so that a nearly constant gene cannot be a strong marker
    relevance_power: float  # a gene's prior SD in the ridge is this power of its covariance with the class
    ridge_penalty: float  # in mean eigenvalues
    use_mixed_model: bool


# For a signal that is weak or confined to a few genes.
SENSITIVE_PRESET = Preset(moderation=1, relevance_power=1, ridge_penalty=1, use_mixed_model=True)
# Favours large changes that many genes share, which transfer between laboratories better than contrasts of a few genes.
ROBUST_PRESET = Preset(moderation=3, relevance_power=2, ridge_penalty=4, use_mixed_model=False)


def select_preset(values: np.ndarray, codes: np.ndarray) -> Preset:
    """Return ROBUST_PRESET if many genes are differentially expressed, since it then costs no accuracy."""
    sizes = np.bincount(codes)
    between = sizes @ (compute_class_means(values, codes) - values.mean(axis=0, dtype=float)) ** 2 / len(values)
    critical_value = stats.beta.isf(SIGNIFICANCE_LEVEL, (len(sizes) - 1) / 2, max(len(values) - len(sizes), 1) / 2)
    is_differential = between > max(MIN_EXPLAINED_VARIANCE, critical_value) * compute_variances(values)
    min_count = max(MIN_DIFFERENTIAL_COUNT, MIN_DIFFERENTIAL_FRACTION * values.shape[1])
    return ROBUST_PRESET if np.sum(is_differential & find_varying_genes(values)) >= min_count else SENSITIVE_PRESET
