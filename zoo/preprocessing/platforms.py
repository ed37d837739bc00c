"""Detects how a batch differs from the training platform. Landmarks have shape (n_landmarks, n_samples), with NaN.

The test is the leave-one-out RMSE after the batch is given the training set's distribution, which removes its units. If
it is still high, the platform measures genes differently, or the biology is far from any in training. Against RNA-seq,
arrays had an RMSE from 1.4, another RNA-seq pipeline from 1.0, and unseen tissues up to .9, but leukaemia 1.1.
"""

from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property

import numpy as np

from zoo.linalg.kernels import compute_squared_distances
from zoo.linalg.standardisation import StandardisedLandmarks
from zoo.metrics.distributions import (
    QuantileMap,
    compute_mean_gene_correlation,
    compute_mean_quantiles,
    compute_positive_std,
    compute_quantile_distance,
    compute_sample_quantiles,
    compute_sample_ranks,
    quantile_normalise,
    subsample_columns,
)
from zoo.metrics.ranks import compute_unit_ranks
from zoo.preprocessing.landmark_model import LandmarkModel

MIN_LANDMARK_COUNT = 10  # fewer landmarks do not define a distribution, so their platform is not tested
MIN_BATCH_SAMPLE_COUNT = 8  # for a correlation or a slope across samples
MAX_STORED_SAMPLE_COUNT = 3000  # training samples that represent the platform
HOLDOUT_STRIDE = 8  # of those samples, to measure the platform's own leave-one-out RMSE
# Another platform's landmarks are mostly noise, as a measurement of what the training platform would have read. This
# variance of the standardised landmarks gave differences between wells the right size on real plates.
CROSS_PLATFORM_NOISE_VARIANCE = 3.0

# Thresholds of the leave-one-out RMSE, in SDs of a landmark.
MIN_CROSS_PLATFORM_RMSE = 0.95  # about the error of a prediction that ignores the sample
MEDIAN_RMSE_FACTOR = 1.5  # the threshold is at least this multiple of the training samples' median
P90_RMSE_FACTOR = 1.25  # that of a single sample is at least this multiple of their 90th percentile...
SAMPLE_RMSE_MARGIN = 4  # ...and is raised by this over sqrt(n_landmarks), about six standard errors
SINGLE_TISSUE_RMSE_FACTOR = 1.4  # raises it for one tissue with a familiar distribution, such as leukaemia
# The shift weight rises from 0 at the platform's threshold of the leave-one-out RMSE to 1 at this multiple of it, so
# that similar samples get similar predictions. Past it, a sample is adapted even if its distribution is familiar.
FULL_SHIFT_RMSE_RATIO = 1.4
MAX_ADAPTED_FRACTION = 0.2  # adapting more of a batch's samples, but not all, would distort their differences
MAX_CENTRED_RMSE_RATIO = 0.75  # of a centred batch to the threshold: RNA-seq pipelines reached .63, and arrays 1.0

# Thresholds of distances between quantile vectors, in SDs of the training platform's.
BATCH_DISTANCE_FACTOR = 1.5  # times a training sample's distance from the mean, which one tissue's also has
NEIGHBOUR_DISTANCE_FACTOR, MIN_NEIGHBOUR_DISTANCE = 3, 0.25  # times the 99th percentile in training, and its minimum
SUMMARY_QUANTILES = np.linspace(0.05, 0.95, 9)

MIN_HETEROGENEITY = 0.16  # single tissues and studies had up to .14, and mixtures of several from .17
MIN_RELATIVE_HETEROGENEITY = 0.7  # of the training set's
MIN_HETEROGENEOUS_SAMPLE_COUNT = 30  # for a gene's mean and SD

# A batch is not from a target platform if its quantile distance exceeds MAX_DISTANCE, or exceeds MAX_NEAR_DISTANCE and
# is DISTANCE_RATIO times its distance from the training platform.
MAX_DISTANCE, MAX_NEAR_DISTANCE, DISTANCE_RATIO = 1.0, 0.6, 3
MAX_CORRELATION_DEFICIT = 0.2  # by which it may correlate better with the training platform's centroid
MIN_CORRELATION_RATIO, MIN_CORRELATED_SAMPLE_COUNT = 0.6, 10  # fewer samples may be of one unusual tissue


class ShiftType(Enum):
    SAME = auto()
    OTHER_UNITS = auto()  # the same measurements, through a monotone function
    GENE_OFFSETS = auto()  # those plus a constant for each gene, as from another RNA-seq pipeline
    OTHER_PLATFORM = auto()


@dataclass(frozen=True)
class TrainingPlatform:
    training_subsample: np.ndarray  # for a reference, only the mean sample
    quantiles: np.ndarray
    model: LandmarkModel
    loo_rmse: float  # the median of held-out training samples
    max_batch_loo_rmse: float  # a batch whose median exceeds it is from another platform
    max_sample_loo_rmse: float  # the same for a single sample
    max_neighbour_distance: float  # from a sample's quantile vector to the nearest training sample's
    noise_variance: float  # to add to `model` for a batch from another platform

    @classmethod
    def fit(cls, landmarks: np.ndarray) -> TrainingPlatform:
        samples = np.ascontiguousarray(subsample_columns(landmarks, MAX_STORED_SAMPLE_COUNT))
        is_held_out = np.arange(samples.shape[1]) % HOLDOUT_STRIDE == 0
        model = LandmarkModel.fit(StandardisedLandmarks(samples[:, ~is_held_out]))
        median_rmse, p90_rmse = np.quantile(model.compute_loo_rmse(samples[:, is_held_out]), [0.5, 0.9]).tolist()
        batch_rmse = max(MIN_CROSS_PLATFORM_RMSE, MEDIAN_RMSE_FACTOR * median_rmse)
        sample_rmse = max(batch_rmse * (1 + SAMPLE_RMSE_MARGIN / len(samples) ** 0.5), P90_RMSE_FACTOR * p90_rmse)
        quantiles, summaries = compute_mean_quantiles(samples), _summarise_quantiles(compute_sample_quantiles(samples))
        squared_distances = compute_squared_distances(summaries, summaries)
        np.fill_diagonal(squared_distances, np.inf)
        p99_distance = float(np.quantile(squared_distances.min(axis=1), 0.99) / len(SUMMARY_QUANTILES)) ** 0.5
        distance = max(
            NEIGHBOUR_DISTANCE_FACTOR * p99_distance / compute_positive_std(quantiles), MIN_NEIGHBOUR_DISTANCE
        )
        return cls(
            samples, quantiles, model, median_rmse, batch_rmse, sample_rmse, distance, CROSS_PLATFORM_NOISE_VARIANCE
        )

    @classmethod
    def from_gaussian(cls, model: LandmarkModel, quantiles: np.ndarray) -> TrainingPlatform:
        """Return the platform of a reference, whose `model` includes any platform's noise. No sample belongs to it."""
        loo_rmse = float(np.sqrt((1 / model.precision.diagonal()).mean()))
        return cls(model.mean, quantiles, model, loo_rmse, 0, 1e-6, -1, 0)

    @property
    def has_samples(self) -> bool:
        return self.training_subsample.shape[1] > 1

    @cached_property
    def ranks(self) -> np.ndarray:
        return compute_sample_ranks(self.training_subsample)

    @cached_property
    def _quantile_summaries(self) -> np.ndarray:
        return _summarise_quantiles(compute_sample_quantiles(self.training_subsample))

    @cached_property
    def _min_heterogeneity(self) -> float:
        return max(MIN_HETEROGENEITY, MIN_RELATIVE_HETEROGENEITY * compute_heterogeneity(self.training_subsample))

    def is_heterogeneous(self, landmarks: np.ndarray) -> bool:
        """Return whether a batch is about as varied as the training set, so that genes' moments are comparable."""
        return compute_heterogeneity(landmarks) >= self._min_heterogeneity

    def find_unfamiliar_distributions(self, quantiles: np.ndarray) -> np.ndarray:
        """Return a mask of the columns of `quantiles` that are far from every training sample's quantile vector."""
        squared_distances = compute_squared_distances(_summarise_quantiles(quantiles), self._quantile_summaries)
        distances = np.sqrt(squared_distances.min(axis=1) / len(SUMMARY_QUANTILES))
        return distances > compute_positive_std(self.quantiles) * self.max_neighbour_distance

    def detect_shift(self, landmarks: np.ndarray, is_calibration_set: bool = False) -> tuple[ShiftType, str]:
        """Return how a batch differs from this platform, and a description of the evidence.

        Alignment can erase one tissue's biology, so such a batch has a higher threshold. A calibration set does not:
        its measured targets restore whatever alignment removes.
        """
        if len(landmarks) < MIN_LANDMARK_COUNT:
            return ShiftType.SAME, f"there are fewer than {MIN_LANDMARK_COUNT} landmarks"
        landmarks = subsample_columns(landmarks)
        quantiles = compute_mean_quantiles(landmarks)
        converted = QuantileMap.from_quantiles(quantiles, self.quantiles)(landmarks)
        raw_rmses = self.model.compute_loo_rmse(landmarks)
        converted_rmse, normalised_rmse = (
            float(np.median(self.model.compute_loo_rmse(values)))
            for values in (converted, quantile_normalise(landmarks, self.quantiles))
        )
        rmse = min(converted_rmse, normalised_rmse)
        distance = compute_quantile_distance(quantiles[:, None], self.quantiles)
        evidence = (
            f"the leave-one-out RMSE of the landmarks is {rmse:.2f} SD ({self.loo_rmse:.2f} in training), "
            f"and their quantiles differ from the training set's by {distance:.2f} SD"
        )
        if rmse > self.max_batch_loo_rmse and (
            rmse > SINGLE_TISSUE_RMSE_FACTOR * self.max_batch_loo_rmse
            or is_calibration_set
            or np.mean(raw_rmses > FULL_SHIFT_RMSE_RATIO * self.max_sample_loo_rmse) > MAX_ADAPTED_FRACTION
            or self.find_unfamiliar_distributions(compute_sample_quantiles(landmarks)).mean() >= 0.5
            or self.is_heterogeneous(landmarks)
        ):
            return ShiftType.GENE_OFFSETS if self._differs_by_offsets(converted) else ShiftType.OTHER_PLATFORM, evidence
        is_distant = distance > BATCH_DISTANCE_FACTOR * compute_quantile_distance(
            self.training_subsample, self.quantiles
        )
        unit_ratio = compute_positive_std(quantiles) / compute_positive_std(self.quantiles)
        return (
            ShiftType.OTHER_UNITS
            if is_distant and converted_rmse * unit_ratio < np.median(raw_rmses)
            else ShiftType.SAME,
            evidence,
        )

    def _differs_by_offsets(self, landmarks: np.ndarray) -> bool:
        """Return whether a constant for each gene, rather than noise, explains a high leave-one-out RMSE.

        The RMSE must be low once the batch is centred. A homogeneous batch passes that test on any platform, so this
        platform's noise level must also predict the differences between samples better than another platform's does.
        """
        if landmarks.shape[1] < MIN_BATCH_SAMPLE_COUNT:
            return False
        landmarks = self.model.impute_missing(landmarks)
        centred = landmarks - landmarks.mean(axis=1, keepdims=True) + self.model.mean
        if np.median(self.model.compute_loo_rmse(centred)) >= MAX_CENTRED_RMSE_RATIO * self.max_batch_loo_rmse:
            return False
        correlation, noisy_correlation = (
            compute_mean_gene_correlation(model.predict_loo(landmarks), landmarks)
            for model in (self.model, self.model.add_noise(self.noise_variance))
        )
        return correlation > noisy_correlation


@dataclass(frozen=True)
class TargetPlatform:
    """Summary statistics of the platform that an aligned model was fitted for. It stores no sample.

    Different biology also moves a batch, so only large differences are a mismatch. Real platforms differ by more.
    """

    quantiles: np.ndarray
    centroid: np.ndarray  # the mean of the samples' ranks
    centroid_correlation: float  # of the median sample; 0 if the samples were too homogeneous to estimate it

    @classmethod
    def fit(cls, landmarks: np.ndarray, is_heterogeneous: bool) -> TargetPlatform:
        ranks = compute_sample_ranks(subsample_columns(landmarks))
        centroid = ranks.mean(axis=0)
        correlation = compute_centroid_correlation(ranks, centroid) if is_heterogeneous else 0.0
        return cls(compute_mean_quantiles(landmarks), centroid, correlation)

    def get_mismatch(self, landmarks: np.ndarray, source: TrainingPlatform) -> str | None:
        """Return the evidence that `landmarks` are not from this platform, or None."""
        if len(landmarks) < MIN_LANDMARK_COUNT:
            return None
        distance, source_distance = (compute_quantile_distance(landmarks, each.quantiles) for each in (self, source))
        if distance > min(MAX_DISTANCE, max(MAX_NEAR_DISTANCE, DISTANCE_RATIO * source_distance)):
            return f"their quantiles differ from that platform's by {distance:.2f} SD"
        ranks = compute_sample_ranks(subsample_columns(landmarks))
        correlation = compute_centroid_correlation(ranks, self.centroid)
        source_correlation = compute_centroid_correlation(ranks, source.ranks.mean(axis=0))
        evidence = f"their correlation with that platform's mean sample is {correlation:.2f}"
        if source.has_samples and correlation < source_correlation - MAX_CORRELATION_DEFICIT:
            return f"{evidence}, and with the training set's {source_correlation:.2f}"
        if (
            len(ranks) >= MIN_CORRELATED_SAMPLE_COUNT
            and correlation < MIN_CORRELATION_RATIO * self.centroid_correlation
        ):
            return f"{evidence}, and that of its own samples {self.centroid_correlation:.2f}"
        return None


def compute_heterogeneity(landmarks: np.ndarray) -> float:
    """Return the median nearest-neighbour Spearman correlation minus the upper tertile of all pairwise correlations.

    Noise lowers both terms alike. The tertile makes a batch that is mostly one tissue homogeneous.
    """
    if landmarks.shape[1] < MIN_HETEROGENEOUS_SAMPLE_COUNT:
        return 0.0
    ranks = np.unique(compute_sample_ranks(subsample_columns(landmarks)), axis=0)  # a duplicate is not a neighbour
    correlations = ranks @ ranks.T
    np.fill_diagonal(correlations, -1)
    return float(np.median(correlations.max(axis=1)) - np.quantile(correlations, 2 / 3))


def compute_centroid_correlation(ranks: np.ndarray, centroid: np.ndarray) -> float:
    """Return the median Spearman correlation between a row of `ranks` and `centroid`."""
    return float(np.median(ranks @ compute_unit_ranks(centroid[None])[0]))


def _summarise_quantiles(quantiles: np.ndarray) -> np.ndarray:
    """Return the SUMMARY_QUANTILES of each column, of shape (n_samples, len(SUMMARY_QUANTILES))."""
    return np.ascontiguousarray(quantiles[np.rint(SUMMARY_QUANTILES * (len(quantiles) - 1)).astype(int)].T)
