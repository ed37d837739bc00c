"""Pipeline steps that change the units of the landmarks, and the matching normalisation of a training set."""

from dataclasses import dataclass, replace

import numpy as np

from zoo.data.training import TrainingData
from zoo.metrics.distributions import QuantileMap, compute_positive_std, compute_sample_quantiles, quantile_normalise
from zoo.parallel import map_row_chunks
from zoo.preprocessing.batch import LandmarkBatch
from zoo.preprocessing.landmark_model import LandmarkModel
from zoo.preprocessing.platforms import FULL_SHIFT_RMSE_RATIO, TrainingPlatform

MAX_SAMPLE_SCALE = 3  # a training sample that needs a larger factor is an outlier, and is not fully normalised
MAX_GENE_SCALE = 10  # limits the amplification of a gene that is nearly constant on one platform


@dataclass(frozen=True)
class UnitConversion:
    """One monotone map for all samples, which preserves the differences between their distributions."""

    batch_quantiles: np.ndarray
    model_quantiles: np.ndarray

    def transform(self, batch: LandmarkBatch) -> tuple[LandmarkBatch, None]:
        values = QuantileMap.from_quantiles(self.batch_quantiles, self.model_quantiles)(batch.values)
        scale = compute_positive_std(self.batch_quantiles) / compute_positive_std(self.model_quantiles)
        return replace(batch, values=values, output_scale=scale * batch.output_scale), None

    def inverse_transform(self, targets: np.ndarray, state: None) -> np.ndarray:
        return QuantileMap.from_quantiles(self.model_quantiles, self.batch_quantiles)(targets)


@dataclass(frozen=True)
class QuantileNormaliser:
    """Gives every sample the distribution `quantiles`. A later step or the model determines the output's units."""

    quantiles: np.ndarray

    def transform(self, batch: LandmarkBatch) -> tuple[LandmarkBatch, None]:
        flat_sample = quantile_normalise(batch.flat_sample, self.quantiles)
        return replace(batch, values=quantile_normalise(batch.values, self.quantiles), flat_sample=flat_sample), None

    def inverse_transform(self, targets: np.ndarray, state: None) -> np.ndarray:
        return targets


@dataclass(frozen=True)
class GeneScaler:
    """An affine map of each landmark. It has no counterpart for the targets."""

    scale: np.ndarray  # (n_landmarks, 1)
    offset: np.ndarray

    def transform(self, batch: LandmarkBatch) -> tuple[LandmarkBatch, None]:
        values, flat_sample = (matrix * self.scale + self.offset for matrix in (batch.values, batch.flat_sample))
        return replace(batch, values=values, flat_sample=flat_sample), None

    def inverse_transform(self, targets: np.ndarray, state: None) -> np.ndarray:
        return targets


@dataclass(frozen=True)
class SampleAdapter:
    """Quantile-normalises the samples that are unlike the training platform's, and sets their shift weights.

    The prediction of such a sample is mapped back through its own distribution.
    """

    platform: TrainingPlatform
    landmark_model: LandmarkModel
    uses_loo_rmse: bool = True  # whether a sample with a familiar distribution can be adapted; False in format 1

    def transform(self, batch: LandmarkBatch) -> tuple[LandmarkBatch, tuple[np.ndarray, np.ndarray]]:
        """The state is the mask of the adapted samples, and their quantile vectors."""
        platform, model, threshold = self.platform, self.landmark_model, self.platform.max_sample_loo_rmse
        quantiles, loo_predictions = compute_sample_quantiles(batch.values), model.predict_loo(batch.values)
        is_adapted = platform.find_unfamiliar_distributions(quantiles)
        if self.uses_loo_rmse:
            is_adapted |= model.compute_loo_rmse(batch.values, loo_predictions) > FULL_SHIFT_RMSE_RATIO * threshold
        batch, quantiles = replace(batch, loo_predictions=loo_predictions), quantiles[:, is_adapted]
        if is_adapted.any():
            values, scale, shift_weight = batch.values.copy(), batch.output_scale.copy(), batch.shift_weight.copy()
            values[:, is_adapted] = normalised = quantile_normalise(values[:, is_adapted], platform.quantiles)
            loo_predictions[:, is_adapted] = normalised_predictions = model.predict_loo(normalised)
            excess = model.compute_loo_rmse(normalised, normalised_predictions) / threshold - 1
            shift_weight[is_adapted] = (excess / (FULL_SHIFT_RMSE_RATIO - 1)).clip(0, 1)
            scale[is_adapted] *= quantiles.std(axis=0) / compute_positive_std(platform.quantiles)
            batch = replace(batch, values=values, output_scale=scale, is_adapted=is_adapted, shift_weight=shift_weight)
        return batch, (is_adapted, quantiles)

    def inverse_transform(self, targets: np.ndarray, state: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
        is_adapted, quantiles = state
        if is_adapted.any():
            columns = slice(None) if is_adapted.all() else is_adapted
            targets[:, columns] = QuantileMap.from_quantiles(self.platform.quantiles, quantiles)(targets[:, columns])
        return targets


def fit_gene_scalers(
    landmarks: np.ndarray | None, quantiles: np.ndarray, mean: np.ndarray, std: np.ndarray
) -> list[GeneScaler]:
    """Return the step that gives each gene of a heterogeneous batch this `mean` and `std`, or no step for None.

    The step applies after quantile normalisation to `quantiles`.
    """
    if landmarks is None:
        return []
    values = np.ma.masked_invalid(quantile_normalise(landmarks, quantiles))
    batch_std = np.ma.masked_less(values.std(axis=1, keepdims=True), 1e-6)
    scale = (std / batch_std).clip(1 / MAX_GENE_SCALE, MAX_GENE_SCALE).filled(1)
    offset = (mean - scale * values.mean(axis=1, keepdims=True)).filled(0)
    return [GeneScaler(scale.astype(np.float32), offset.astype(np.float32))]


def normalise_training_samples(training: TrainingData) -> TrainingData:
    """Return `training` with each sample scaled and shifted to a common landmark median and interquartile range.

    Quantile-normalised samples all have one location and scale, so a model for them must not depend on either.
    """
    landmarks = training.landmarks
    quartiles = np.empty((3, training.n_samples), np.float32)
    quartile_indices = [(len(landmarks) - 1) * quarter // 4 for quarter in (1, 2, 3)]

    def compute_quartiles(samples: slice) -> None:
        quartiles[:, samples] = np.sort(landmarks[:, samples].T.copy(), axis=1)[:, quartile_indices].T

    map_row_chunks(compute_quartiles, landmarks.shape[::-1])
    low, median, high = quartiles
    median_range = np.median(high - low)
    scale = np.divide(median_range, high - low, out=np.ones_like(low), where=(high > low) & (median_range > 0))
    scale = scale.clip(1 / MAX_SAMPLE_SCALE, MAX_SAMPLE_SCALE)
    offset = np.median(median) - scale * median

    def normalise_rows(rows: np.ndarray) -> np.ndarray:
        normalised = rows * scale
        normalised += offset
        return normalised

    return training.map_targets(normalise_rows(landmarks), normalise_rows)
