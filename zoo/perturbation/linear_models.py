"""Expansion by a model of expression profiles: the linear response of an ensemble, or fixed weights."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd

from zoo.diagnostics.signature_check import MIN_MEASURED_COUNT, divide_or_zero
from zoo.errors import InputError
from zoo.genes.matching import get_symbols, match_genes
from zoo.messages import format_truncated_list
from zoo.models.reference.conditional import ConditionalModel
from zoo.models.reference.differential import ConditionalDifferentialModel
from zoo.models.reference.factors import QuantisedMatrix
from zoo.models.reference.model import ReferenceModel
from zoo.preprocessing.landmark_model import LandmarkModel

# A profile model's own regularisation is too weak for signatures, which are far noisier than profiles.
NOISE = 2.5  # as a multiple of the mean landmark's variance
PRIOR_SLOPE = 1.3
TARGET_GAIN = 0.88  # a target's expected change relative to a landmark's, since targets are harder to infer
MIN_PROFILE_PAIR_COUNT = 512  # the linear response is averaged over at least this many pairs of profiles

# Maps landmarks (n_landmarks, n_samples) to targets (n_targets, n_samples).
type PredictFunction = Callable[[np.ndarray], np.ndarray]


class LinearResponseModel(ConditionalModel):
    """The Gaussian model whose covariance is a predictor's average linear response to its landmarks.

    The outputs are the landmarks, then the targets.
    """

    def __init__(
        self,
        predict: PredictFunction,
        landmark_model: LandmarkModel,
        interval_offsets: np.ndarray,
        measured_indices: np.ndarray,
    ) -> None:
        landmark_count, gene_scale = len(landmark_model.std), np.sqrt(landmark_model.std[measured_indices, 0])
        cross_covariance = _compute_cross_covariance(predict, landmark_model)[:, measured_indices] / gene_scale
        covariance = cross_covariance[measured_indices] / gene_scale[:, None]
        loadings = np.linalg.cholesky(covariance.astype(np.float64), upper=True).astype(np.float32)
        noise = NOISE * covariance.diagonal().mean()
        super().__init__(loadings, np.zeros_like(gene_scale), noise, gene_scale, PRIOR_SLOPE)
        self.measured_indices, self.weights = measured_indices, cross_covariance @ self.precision

        # Kernels, neighbours and platform alignment shrink the targets by an unknown factor. So the targets are scaled
        # until their median variance matches that of the landmarks' leave-one-out predictions.
        identity = np.eye(len(covariance), dtype=np.float32)
        loo_weights = (identity - self.precision / self.precision.diagonal()[:, None]) * self.gene_scale
        target_weights = self.weights[landmark_count:]
        loo_variance, target_variance = (
            np.median(np.vecdot(each @ covariance, each), keepdims=True) for each in (loo_weights, target_weights)
        )
        target_weights *= TARGET_GAIN * np.sqrt(divide_or_zero(loo_variance, target_variance))

        widths = (np.sqrt(each, dtype=np.float32) for each in (landmark_model.std[:, 0], np.ptp(interval_offsets, 1)))
        self.relative_widths = np.concatenate([divide_or_zero(each, np.median(each)) for each in widths])[:, None]

    def predict(self, measured: np.ndarray) -> np.ndarray:
        check = self.check(measured)
        return self.weights @ (self.landmark_model.impute_missing(check.compressed) * (check.slope * check.rms))

    def compute_interval_half_widths(self, measured: np.ndarray) -> np.ndarray:
        multiplier = self.check(measured).compute_interval_multiplier(self.relative_widths[self.measured_indices])
        return self.relative_widths * multiplier

    def factorise_linear_weights(self) -> tuple[np.ndarray, np.ndarray]:
        return self.weights, np.diag(self.prior_slope / self.gene_scale[:, 0])


def _compute_cross_covariance(predict: PredictFunction, model: LandmarkModel) -> np.ndarray:
    """Return the covariance of the landmarks and targets with the landmarks, of shape (n_genes, n_landmarks).

    It is computed on antithetic profiles with exactly the covariance of `model`, so it is exact for a linear predictor.
    """
    pair_count = max(len(model.mean), MIN_PROFILE_PAIR_COUNT)
    rotation = np.linalg.qr(np.random.default_rng(0).standard_normal((pair_count, len(model.mean))))[0].T
    cholesky_factor = np.linalg.cholesky(np.linalg.inv(model.precision.astype(np.float64)))
    deviations = (model.std * (cholesky_factor @ rotation) * np.sqrt(pair_count)).astype(np.float32)
    responses = (predict(model.mean + deviations) - predict(model.mean - deviations)) / 2
    return np.vstack([deviations, responses]) @ deviations.T / pair_count


class FixedWeightsModel(ConditionalDifferentialModel):
    """An affine predictor's weights, applied unchanged. The outputs are the landmarks, then the targets.

    The built-in reference provides the landmarks' covariance, which imputes and denoises them. A landmark that the
    reference lacks is modelled as independent of the others.
    """

    has_self_check = False  # the reference's leave-one-out correlation does not describe these weights

    def __init__(self, predict: PredictFunction, landmark_genes: pd.DataFrame, measured_indices: np.ndarray) -> None:
        builtin = ReferenceModel.load_builtin()
        model, indices = builtin.differential, match_genes(landmark_genes, builtin.genes)
        self.landmark_genes, self.can_impute = landmark_genes, indices >= 0

        def select_genes(matrix: QuantisedMatrix) -> QuantisedMatrix:
            return replace(matrix, codes=matrix.codes[:, indices] * self.can_impute)

        landmark_model = replace(
            model,
            std=model.std[indices],
            factors=select_genes(model.factors),
            unique_variance=model.unique_variance[indices],
            std_patterns=select_genes(model.std_patterns),
        )
        super().__init__(landmark_model, measured_indices, None)
        self.can_impute &= self.can_impute[measured_indices].sum() >= MIN_MEASURED_COUNT
        responses = predict(np.eye(len(indices), len(indices) + 1, dtype=np.float32))  # the last column is zero
        self.weights = responses[:, :-1] - responses[:, -1:]

    def predict(self, measured: np.ndarray) -> np.ndarray:
        landmarks = np.full((len(self.can_impute), measured.shape[1]), np.nan, np.float32)
        landmarks[self.measured_indices] = measured
        is_missing = np.isnan(landmarks)
        if (is_required := is_missing.any(axis=1) & ~self.can_impute).any():
            symbols = format_truncated_list(get_symbols(self.landmark_genes[is_required]))
            raise InputError(f"The weights need every landmark, but values are missing for {symbols}.")
        if is_missing.any():
            landmarks[is_missing] = super().predict(measured)[is_missing]
        return np.vstack([landmarks, self.weights @ landmarks])

    def compute_interval_half_widths(self, measured: np.ndarray) -> np.ndarray:
        raise InputError("Published weights have no residuals, so they give no intervals. Use the model `builtin`.")

    def factorise_linear_weights(self) -> tuple[np.ndarray, np.ndarray]:
        landmark_weights = np.matmul(*super().factorise_linear_weights())
        landmark_weights[self.measured_indices] = np.eye(len(self.measured_indices))
        return np.vstack([np.eye(len(landmark_weights), dtype=np.float32), self.weights]), landmark_weights
