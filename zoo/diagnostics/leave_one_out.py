"""The self-check: how well a sample's measured genes are predicted from one another. It needs no measured target."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from zoo.metrics.ranks import compute_row_norms

if TYPE_CHECKING:
    from zoo.preprocessing.landmark_model import LandmarkModel
    from zoo.preprocessing.pipeline import TransformedBatch


@dataclass(frozen=True)
class LeaveOneOutResult:
    """In the model's units. Matrices have shape (n_landmarks, n_samples), with NaN, and vectors (n_samples,)."""

    observed: np.ndarray
    predicted: np.ndarray
    standardised_rmse: np.ndarray
    correlation: np.ndarray  # the output column `self_check`

    @classmethod
    def from_batch(cls, batch: TransformedBatch, model: LandmarkModel) -> LeaveOneOutResult:
        """Correlate the deviations from the mean sample, after projecting out that of a flat sample.

        A sample whose genes are all equal deviates in a way that is easy to predict, and so does pure noise.
        """
        basis = np.linalg.qr(np.hstack([np.ones_like(model.mean), model.mean - batch.flat_sample]) / model.std)[0]
        deviations = map(model.standardise, (batch.normalised, batch.loo_predictions))
        correlation = compute_loo_correlation(*(each - basis @ (basis.T @ np.nan_to_num(each)) for each in deviations))
        rmse = model.compute_loo_rmse(batch.normalised, batch.loo_predictions)
        return cls(batch.normalised, batch.loo_predictions, rmse, correlation)

    @property
    def rmse(self) -> np.ndarray:
        return np.sqrt(np.nanmean((self.observed - self.predicted) ** 2, axis=0))


def compute_loo_correlation(observed: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """Return the Pearson correlation of each pair of columns, ignoring NaN. It is 0 for a constant column."""
    is_observed = ~np.isnan(observed)
    counts = np.maximum(is_observed.sum(axis=0), 1)
    left, right = (
        np.where(is_observed, each - np.nansum(each, axis=0) / counts, 0).T for each in (observed, predicted)
    )
    return np.einsum("sl,sl->s", left, right) / compute_row_norms(left) / compute_row_norms(right)
