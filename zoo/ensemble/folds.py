"""Cross-validation folds that keep each group of samples together."""

import numpy as np

FOLD_COUNT = 5


def encode_groups(groups: np.ndarray | None, n_samples: int) -> np.ndarray:
    """Return each sample's group as an integer from 0. If `groups` is None, each sample is its own group."""
    if groups is None:
        return np.arange(n_samples)
    return np.unique(np.asarray(groups).astype(str), return_inverse=True)[1]


def assign_folds(groups: np.ndarray, seed: int) -> np.ndarray:
    """Return each sample's fold. Groups are added to the smallest fold by decreasing size, with ties in random order.

    This is the algorithm of scikit-learn's `GroupKFold`, whose import would add about a second to every fit.
    """
    group_sizes = np.bincount(groups)
    order = np.random.default_rng(seed).permutation(len(group_sizes))
    fold_sizes, group_folds = np.zeros(FOLD_COUNT, int), np.empty(len(group_sizes), int)
    for group in order[np.argsort(-group_sizes[order], kind="stable")]:
        group_folds[group] = fold_sizes.argmin()
        fold_sizes[group_folds[group]] += group_sizes[group]
    return group_folds[groups]
