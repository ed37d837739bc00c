"""Rejects input that is not expression of a model's landmarks. Any numbers can be aligned, so this check is first.

On every platform, genes keep roughly their order within a sample. The median sample's maximum rank correlation with a
training sample was at least .38 for real studies and plates, and at most .17 for shuffled rows, transposed files, Ct
values and z-scores. Landmarks have shape (n_landmarks, n_samples) and may contain NaN.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from zoo.errors import InputError
from zoo.metrics.distributions import compute_sample_ranks, subsample_columns
from zoo.preprocessing.platforms import MIN_LANDMARK_COUNT, TrainingPlatform, compute_centroid_correlation
from zoo.validation.scale import is_centred_on_zero

THRESHOLD_FRACTION = 0.25  # of the way from a shuffled sample's maximum correlation to a training sample's
MIN_CORRELATION_RANGE = 0.3  # between those two; below it, the training set's genes have no consistent order
SAMPLE_COUNT = 200  # enough for a median
# Correlations with the mean training sample. A tissue's z-scores can resemble that tissue's samples, but not the mean.
MAX_REVERSED_CORRELATION, MAX_UNRELATED_CORRELATION = -0.25, 0.15
TRANSPOSED_VARIANCE_RATIO = 4  # expression varies far more between genes than between samples
DIFFERENTIAL_HINT = "Its values look like z-scores or log fold changes. For those, use `genezoo expand` (zoo.expand)."


@dataclass(frozen=True)
class ExpressionValidator:
    platform: TrainingPlatform
    min_correlation: float  # -1 if the training set cannot support the check

    @classmethod
    def fit(cls, platform: TrainingPlatform) -> ExpressionValidator:
        ranks = platform.ranks
        if ranks.shape[1] < MIN_LANDMARK_COUNT:
            return cls(platform, -1)
        queries = np.resize(subsample_columns(ranks.T, SAMPLE_COUNT).T, (SAMPLE_COUNT, ranks.shape[1]))
        shuffled = np.median((np.random.default_rng(0).permuted(queries, axis=1) @ ranks.T).max(axis=1))
        genuine = np.median(np.partition(queries @ ranks.T, -2, axis=1)[:, -2]) if platform.has_samples else 1
        if genuine - shuffled <= MIN_CORRELATION_RANGE:
            return cls(platform, -1)
        return cls(platform, float(shuffled + THRESHOLD_FRACTION * (genuine - shuffled)))

    def compute_max_correlations(self, landmarks: np.ndarray) -> np.ndarray:
        """Return each sample's maximum Spearman correlation with a training sample, of shape (n_samples,)."""
        return (compute_sample_ranks(landmarks) @ self.platform.ranks.T).max(axis=1)

    def validate(self, landmarks: np.ndarray, source: Path | str) -> None:
        """Raise InputError, with the probable cause, unless the median sample is expression of the landmarks."""
        if self.min_correlation == -1:
            return
        landmarks = subsample_columns(landmarks, SAMPLE_COUNT)
        correlation = float(np.median(self.compute_max_correlations(landmarks)))
        mean_correlation = compute_centroid_correlation(
            compute_sample_ranks(landmarks), self.platform.ranks.mean(axis=0)
        )
        if correlation < self.min_correlation:
            cause = (
                f": its samples' maximum correlation with a training sample is {correlation:.2f}, and the minimum for "
                f"any platform is {self.min_correlation:.2f}. {_describe_probable_cause(landmarks, mean_correlation)}"
            )
        elif (
            mean_correlation < MAX_UNRELATED_CORRELATION
            and is_centred_on_zero(landmarks)
            and not is_centred_on_zero(self.platform.quantiles)
        ):
            cause = f". {DIFFERENTIAL_HINT}"
        else:
            return
        raise InputError(
            f"{source} does not look like expression of these landmarks{cause} "
            "If the values are correct as they are, pass `any_platform=True`."
        )


def _describe_probable_cause(landmarks: np.ndarray, mean_correlation: float) -> str:
    if mean_correlation < MAX_REVERSED_CORRELATION:
        return "Its values fall as expression rises, as qPCR Ct values do. Subtract them from 40."
    if is_centred_on_zero(landmarks):
        return DIFFERENTIAL_HINT
    values = np.ma.masked_invalid(landmarks)
    if values.mean(axis=0).var() > TRANSPOSED_VARIANCE_RATIO * values.mean(axis=1).var():
        return "Its samples' means vary and its genes' means do not, so it is most likely transposed."
    return "Most likely its genes are in another order, or its ids match the wrong genes."
