"""Maps predictions to the units of a batch from another platform, for which no target was measured.

    output = target_levels + target_scales * slope * (prediction - target_centres), moved to the sample's own level

Models shrink differences between samples, and more so on an unknown platform. `target_scales` gives each target the
standard deviation that a linear model predicts for it. `slope` is the sample's regression of its landmarks' differences
from the batch on their leave-one-out predictions: a strong treatment is mostly signal, and a weak one mostly noise.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from zoo.metrics.distributions import (
    QuantileMap,
    compute_mean_quantiles,
    compute_positive_std,
    compute_row_medians,
    compute_sample_quantiles,
)
from zoo.parallel import map_row_chunks
from zoo.preprocessing.batch import LandmarkBatch
from zoo.preprocessing.landmark_model import estimate_slopes
from zoo.preprocessing.pipeline import TransformPipeline
from zoo.preprocessing.platforms import MIN_BATCH_SAMPLE_COUNT
from zoo.preprocessing.transforms import GeneScaler, QuantileNormaliser
from zoo.preprocessing.trend import TrendCorrection

MAX_SCALE_RATIO = 4  # of one target's scale or one sample's slope to the typical one
PRIOR_LANDMARK_COUNT = 50  # the weight of the pooled slope in each sample's slope
# The output follows a sample's own location and scale once its quantiles differ from the batch's by about this many
# SDs. In a homogeneous batch such differences are technical, and the targets share them. In a heterogeneous one, tissue
# alone moves the landmarks by up to .3, and the targets do not follow.
HOMOGENEOUS_LEVEL_TOLERANCE, HETEROGENEOUS_LEVEL_TOLERANCE = 0.03, 0.6
# A shift of all targets together is mostly the training platform's normalisation. Other platforms show half of it.
COMMON_SHIFT_FRACTION = 0.5

type PredictFunction = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class SlopeModel:
    """The regression of normalised landmarks on their leave-one-out predictions, both centred on a batch."""

    landmark_medians: np.ndarray  # (n_landmarks, 1)
    prediction_medians: np.ndarray
    pooled_slope: float = 1
    prior_weight: float = 0  # of `pooled_slope`, as a sum of squares

    @classmethod
    def fit(cls, landmarks: np.ndarray, loo_predictions: np.ndarray) -> SlopeModel:
        model = cls(compute_row_medians(landmarks), compute_row_medians(loo_predictions))
        observed, predicted = model._subtract_medians(landmarks, loo_predictions)
        pooled_slope = float(estimate_slopes(observed.ravel(), predicted.ravel(), 0, 1e-12))
        prior_weight = float(np.median(np.nansum(predicted**2, axis=0))) * PRIOR_LANDMARK_COUNT / len(landmarks)
        return replace(model, pooled_slope=max(pooled_slope, 0.01), prior_weight=max(prior_weight, 1e-12))

    def estimate_relative_slopes(self, landmarks: np.ndarray, loo_predictions: np.ndarray) -> np.ndarray:
        """Return each sample's slope divided by the pooled slope, of shape (n_samples,)."""
        slopes = estimate_slopes(
            *self._subtract_medians(landmarks, loo_predictions), self.pooled_slope, self.prior_weight
        )
        return (slopes / self.pooled_slope).clip(1 / MAX_SCALE_RATIO, MAX_SCALE_RATIO)

    def _subtract_medians(self, landmarks: np.ndarray, loo_predictions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        predicted = loo_predictions - self.prediction_medians
        return landmarks - self.landmark_medians, predicted - np.nanmean(predicted, axis=0)


@dataclass(frozen=True)
class BatchCalibration:
    batch_quantiles: np.ndarray
    output_scale: float  # the size of one model unit in the batch's units
    level_tolerance: float
    slope_model: SlopeModel | None  # None if the batch had too few samples
    target_levels: np.ndarray  # (n_targets, 1), as are the next two
    target_centres: np.ndarray
    target_scales: np.ndarray

    def transform(self, batch: LandmarkBatch) -> tuple[LandmarkBatch, np.ndarray]:
        """The state has shape (3, n_samples): the factor of the differences, and the scale and offset of the levels."""
        quantiles = compute_sample_quantiles(batch.measured)
        mean, std = self.batch_quantiles.mean(), compute_positive_std(self.batch_quantiles)
        squared_distance = ((quantiles - self.batch_quantiles[:, None]) ** 2).mean(axis=0) / std**2
        weight = squared_distance**2 / (squared_distance**2 + self.level_tolerance**4)
        scale = 1 + weight * (quantiles.std(axis=0) / std - 1)
        offset = mean * (1 - scale) + weight * (quantiles.mean(axis=0) - mean)
        assert batch.loo_predictions is not None
        slopes = (
            self.slope_model.estimate_relative_slopes(batch.values, batch.loo_predictions) if self.slope_model else 1
        )
        state = np.array([slopes * scale, scale, offset], np.float32)
        return replace(batch, output_scale=self.output_scale * scale), state

    def inverse_transform(self, targets: np.ndarray, state: np.ndarray) -> np.ndarray:
        factor, scale, offset = state

        def scale_differences(genes: slice) -> None:
            targets[genes] -= self.target_centres[genes]
            targets[genes] *= self.target_scales[genes] * factor

        def add_levels(genes: slice) -> None:
            targets[genes] += self.target_levels[genes] * scale + offset

        map_row_chunks(scale_differences, targets.shape)
        offset = offset - (1 - COMMON_SHIFT_FRACTION) * targets.mean(axis=0, dtype=np.float64).astype(np.float32)
        map_row_chunks(add_levels, targets.shape)
        return targets


def fit_calibrated_pipeline(
    landmarks: np.ndarray,
    quantiles: np.ndarray,
    gene_scalers: Sequence[GeneScaler],
    trend: TrendCorrection,
    predict: PredictFunction,
    predict_linear: PredictFunction | None = None,
) -> TransformPipeline:
    """Return the pipeline for the batch `landmarks`, which is quantile-normalised to `quantiles`.

    `predict` is the model. `predict_linear` predicts the targets as `trend.noisy_model` predicts the landmarks; by
    default the model itself does.
    """
    model = trend.landmark_model
    pipeline = TransformPipeline(model, [QuantileNormaliser(quantiles)], gene_scalers, trend, is_cross_platform=True)
    batch_quantiles, batch = compute_mean_quantiles(landmarks), pipeline.transform(landmarks)
    prediction = pipeline.inverse_transform(predict(batch.values), batch)

    trend_pipeline = replace(pipeline, normalisers=(), correctors=())
    median_landmarks = np.median(trend.noisy_model.impute_missing(batch.normalised), axis=1, keepdims=True)
    median_sample = trend_pipeline.transform(median_landmarks)
    levels = trend_pipeline.inverse_transform((predict_linear or predict)(median_sample.values), median_sample)

    output_scale = compute_positive_std(batch_quantiles) / compute_positive_std(quantiles)
    scales, slope_model = np.full(levels.shape, output_scale, np.float32), None
    if landmarks.shape[1] >= MIN_BATCH_SAMPLE_COUNT:
        if predict_linear:
            linear_prediction = pipeline.inverse_transform(predict_linear(batch.values), batch)
            ratios = linear_prediction.std(axis=1) / np.maximum(prediction.std(axis=1), 1e-6)
            scales[:, 0] *= np.minimum(ratios, MAX_SCALE_RATIO * np.median(ratios))
        scaled = (
            replace(trend_pipeline, normalisers=gene_scalers).transform(batch.normalised) if gene_scalers else batch
        )
        scales *= SlopeModel.fit(batch.normalised, scaled.loo_predictions).pooled_slope
        slope_model = SlopeModel.fit(batch.normalised, batch.loo_predictions)
    calibration = BatchCalibration(
        batch_quantiles,
        output_scale,
        HETEROGENEOUS_LEVEL_TOLERANCE if gene_scalers else HOMOGENEOUS_LEVEL_TOLERANCE,
        slope_model,
        QuantileMap.from_quantiles(quantiles, batch_quantiles)(levels),
        compute_row_medians(prediction),
        scales,
    )
    return replace(pipeline, correctors=[calibration, *gene_scalers])
