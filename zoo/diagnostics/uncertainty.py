"""Transfers the errors on the validation samples to new samples, through their leave-one-out errors."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import ndtri

from zoo.diagnostics.intervals import COVERAGE, calibrate_interval_offsets
from zoo.diagnostics.leave_one_out import LeaveOneOutResult
from zoo.metrics.contest import GeneScores, compute_gene_scores
from zoo.metrics.distributions import impute_row_means
from zoo.preprocessing.landmark_model import LandmarkModel

MIN_INTERVAL_SAMPLE_COUNT = 20  # validation samples, to observe a 5% tail
# A sample's errors scale as this power of its leave-one-out RMSE, since a prediction averages out some of the noise.
WIDTH_EXPONENT = 0.75
MAX_WIDTH_FACTOR = 4  # in either direction; past it, the sample is invalid or a training sample
MAX_BIASED_WIDTH_FACTOR = 1.5  # the rest of a platform's error is bias, which is as large in genes that vary little
# On another platform, 90% of real studies' targets were within about this multiple of their landmarks' RMSE.
BIAS_FACTOR = 2.1
# A study can have gene-specific biases and still be taken for the training platform. The bias term is therefore phased
# in between these multiples of the validation samples' leave-one-out RMSE.
BIAS_RMSE_RATIOS = (1.5, 2.0)


@dataclass(frozen=True)
class GeneValidation:
    """Per-gene results on the validation samples, each of shape (n_genes,)."""

    correlation: np.ndarray
    fraction_rank: np.ndarray
    prediction_std: np.ndarray
    mean: np.ndarray  # in the training set

    @classmethod
    def from_scores(cls, scores: GeneScores, predictions: np.ndarray, means: np.ndarray) -> GeneValidation:
        return cls(scores.correlation, scores.fraction_rank, predictions.std(axis=1), np.ravel(means))

    @classmethod
    def from_loo_result(cls, result: LeaveOneOutResult, means: np.ndarray) -> GeneValidation:
        predicted = impute_row_means(result.predicted)
        return cls.from_scores(compute_gene_scores(predicted, impute_row_means(result.observed)), predicted, means)


@dataclass(frozen=True)
class UncertaintyModel:
    interval_offsets: np.ndarray | None  # (n_targets, 2): from a prediction to its bounds, at the median `loo_rmse`
    loo_rmse: float  # the standardised median of the validation samples
    targets: GeneValidation
    landmarks: GeneValidation
    # Models of earlier formats keep the intervals that they were saved with.
    scales_with_loo_rmse: bool = True  # on the validated platform too
    detects_bias: bool = True  # from the leave-one-out RMSE alone
    bias_factor: float = BIAS_FACTOR

    @classmethod
    def fit(
        cls,
        residuals: np.ndarray,
        folds: np.ndarray,
        loo_result: LeaveOneOutResult,
        targets: GeneValidation,
        landmark_means: np.ndarray,
    ) -> UncertaintyModel:
        """`residuals` are the cross-fitted errors of the validation samples, of shape (n_targets, n_samples)."""
        loo_rmse, offsets = max(float(np.median(loo_result.standardised_rmse)), 1e-6), None
        if len(folds) >= MIN_INTERVAL_SAMPLE_COUNT:
            factors = _compute_width_factors(loo_result.standardised_rmse / loo_rmse)
            offsets = calibrate_interval_offsets(residuals / factors, folds)
        return cls(offsets, loo_rmse, targets, GeneValidation.from_loo_result(loo_result, landmark_means))

    @classmethod
    def from_gaussian(
        cls, model: LandmarkModel, loo_rmse: float, mean: np.ndarray, std: np.ndarray, residual_std: np.ndarray
    ) -> UncertaintyModel:
        """Return the expected validation results of a Gaussian with this `model` and these moments of the targets."""
        variances = np.linalg.inv(model.precision.astype(np.float64)).diagonal()  # including the noise

        def make_validation(explained_variance: np.ndarray, mean: np.ndarray, std: np.ndarray) -> GeneValidation:
            explained = np.sqrt(np.maximum(explained_variance, 0))
            correlation = explained / np.sqrt(variances.mean())
            return GeneValidation(correlation, np.ones_like(explained), explained * np.ravel(std), np.ravel(mean))

        offsets = (np.outer(residual_std, [-1, 1]) * ndtri((1 + COVERAGE) / 2)).astype(np.float32)
        targets = make_validation(1 - (residual_std / std) ** 2, mean, std)
        landmarks = make_validation(variances - 1 / model.precision.diagonal(), model.mean, model.std)
        return cls(offsets, loo_rmse, targets, landmarks)

    def compute_bias_weights(self, samples: pd.DataFrame) -> np.ndarray:
        """Return how far each sample is from another platform than the validation samples, from 0 to 1."""
        weights = np.interp(samples["standardised_loo_rmse"] / self.loo_rmse, BIAS_RMSE_RATIOS, (0, 1))
        return np.where(samples["is_cross_platform"], 1, self.detects_bias * weights)

    def compute_offsets(self, side: int, samples: pd.DataFrame) -> np.ndarray:
        """Return the offsets to the lower (`side` 0) or upper (1) bounds, of shape (n_targets, n_samples).

        `samples` is `PredictionBatch.samples`. The validated width is scaled by the sample's leave-one-out RMSE, and
        a bias that is equal for all genes is added in quadrature.
        """
        assert self.interval_offsets is not None
        weights = self.compute_bias_weights(samples)
        factors = _compute_width_factors(samples["standardised_loo_rmse"].to_numpy() / self.loo_rmse)
        factors += weights * (np.minimum(factors, MAX_BIASED_WIDTH_FACTOR) - factors)
        factors = np.where((weights > 0) | self.scales_with_loo_rmse, factors, 1).astype(np.float32)
        total_variance = (self.bias_factor * samples["loo_rmse"].to_numpy()) ** 2
        # A few very wide intervals dominate the mean, which would leave too little bias for the other genes.
        variances = self.interval_offsets**2
        typical_variance = np.median(variances) if self.detects_bias else np.mean(variances)
        bias_variance = weights * np.maximum(total_variance - factors**2 * typical_variance, 0)
        widths = np.sqrt((self.interval_offsets[:, side, None] * factors) ** 2 + bias_variance.astype(np.float32))
        return widths * (samples["output_scale"].to_numpy(np.float32) * (1 if side else -1))


def _compute_width_factors(rmse_ratios: np.ndarray) -> np.ndarray:
    return (rmse_ratios**WIDTH_EXPONENT).clip(1 / MAX_WIDTH_FACTOR, MAX_WIDTH_FACTOR)
