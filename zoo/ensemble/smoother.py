"""Kernel ridge with an intercept as a linear smoother, so that one inverse serves every fold, gene and family.

Let P be the inverse of kernel + penalty x I, projected so that P 1 = 0. The fit to values y has dual weights P y. The
fit without the samples A predicts them as y[A] - P[A, A]^-1 (P y)[A]. It equals the fit to all samples with y[A]
replaced by those predictions.
"""

import numpy as np
from scipy.linalg import inv

from zoo.parallel import limit_blas_threads

MAX_SINGLE_THREAD_SIZE = 1000  # Threads do not speed up a system with fewer samples.


def compute_precision(kernel: np.ndarray, penalty: float) -> np.ndarray:
    """Return P, with shape (n_samples, n_samples)."""
    with limit_blas_threads(len(kernel) <= MAX_SINGLE_THREAD_SIZE):
        precision = inv(kernel + penalty * np.eye(len(kernel)), overwrite_a=True, assume_a="pos")
    row_sums = precision.sum(axis=1)
    precision -= np.outer(row_sums, row_sums / row_sums.sum())
    return precision


def compute_out_of_fold_smoother(precision: np.ndarray, folds: np.ndarray, train_mask: np.ndarray) -> np.ndarray:
    """Return the float32 matrix S of shape (n_samples, n_samples + n_folds) that gives out-of-fold predictions.

    `train_mask[i, k]` is True if the model of fold k is fitted on sample i. The last `n_folds` elements of y @ S are
    the offsets: each model's mean prediction over all samples. The others are each sample's prediction by the model of
    its fold, minus that model's offset.
    """
    n_samples, n_folds = train_mask.shape
    smoother = np.zeros((n_samples + n_folds, n_samples), np.float32)
    for fold, is_training in enumerate(train_mask.T):
        excluded = np.flatnonzero(~is_training)
        is_in_fold, rows = folds[excluded] == fold, precision[excluded]
        rhs = np.column_stack([np.eye(len(excluded))[:, is_in_fold], np.full(len(excluded), 1 / n_samples)])
        with limit_blas_threads(n_samples <= MAX_SINGLE_THREAD_SIZE):
            weights = -np.linalg.solve(rows[:, excluded], rhs).T @ rows
        offset_weights = weights[-1] + 1 / n_samples
        smoother[excluded[is_in_fold]] = is_training * (weights[:-1] - offset_weights)
        smoother[n_samples + fold] = is_training * offset_weights
    return smoother.T
