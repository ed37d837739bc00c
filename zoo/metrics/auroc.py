"""The area under the ROC curve (AUROC), and 95% intervals for its mean over resamples or cohorts."""

import numpy as np
from scipy import stats
from sklearn.metrics import roc_auc_score

GRID_SIZE = 10_001  # of the candidate values from 0 to 1, on which a score interval is evaluated


def compute_auroc(codes: np.ndarray, scores: np.ndarray) -> float:
    """Return the AUROC, from 0 to 1, of `scores` (n_samples, n_classes). It is .5 for constant scores.

    `codes` index the columns. With more than two columns, it is the mean one-vs-rest AUROC of the classes in `codes`.
    """
    classes = [1] if scores.shape[1] == 2 else np.unique(codes)
    return float(np.mean([roc_auc_score(codes == code, np.nan_to_num(scores[:, code])) for code in classes]))


def compute_resampling_interval(
    aurocs: np.ndarray, test_train_ratio: float, class_sizes: np.ndarray
) -> tuple[float, float]:
    """Return a 95% interval for the mean of `aurocs`: the union of two intervals, each of which can be too narrow.

    Nadeau and Bengio's t interval has the variance s^2 (1 / n_resamples + test_train_ratio), which allows for
    overlapping resamples, but has no width if every resample scores 1. `compute_sampling_interval` allows for the
    `class_sizes`, which count independent samples.
    """
    mean, count = aurocs.mean(), len(aurocs)
    margin = stats.t.ppf(0.975, count - 1) * aurocs.std(ddof=1) * np.sqrt(1 / count + test_train_ratio)
    low, high = compute_sampling_interval(mean, [class_sizes], test_train_ratio)
    return max(min(low, mean - margin), 0.0), min(max(high, mean + margin), 1.0)


def compute_sampling_interval(
    mean: float, class_sizes: list[np.ndarray], test_train_ratio: float = 1
) -> tuple[float, float]:
    """Return a 95% score interval for the `mean` AUROC of cohorts with these `class_sizes`.

    Hanley and McNeil's variance is for a fixed classifier. In cross-validation, each of two samples helps to predict
    the other, which multiplies the variance by 2 / (1 + test_train_ratio) at chance. That factor is interpolated to 1
    at an AUROC of 0 or 1.
    """
    aurocs, variances = np.linspace(0, 1, GRID_SIZE)[:, None], np.zeros(GRID_SIZE)
    inflation = 1 + (2 / (1 + test_train_ratio) - 1) * (1 - np.abs(2 * aurocs - 1))
    for sizes in (sizes[sizes > 0] for sizes in class_sizes):
        total = sizes.sum()
        factors = inflation * (1 + (total / 2 - 1) * ((1 - aurocs) / (2 - aurocs) + aurocs / (1 + aurocs)))
        variances += np.sqrt(aurocs * (1 - aurocs) * factors / (sizes * (total - sizes))).mean(axis=1) ** 2
    margins = stats.norm.ppf(0.975) * np.sqrt(variances) / len(class_sizes)
    accepted = aurocs[np.abs(aurocs[:, 0] - mean) <= margins, 0]
    return float(accepted.min(initial=mean)), float(accepted.max(initial=mean))
