"""Predicts the differences between a batch's samples with a reference's differential model.

Within a batch, platform biases cancel, and a sample's difference from the batch's median is a signature. Without a
calibration set, the self-check decides how far that model's prediction replaces the ensemble's own.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import softmax

from zoo.metrics.distributions import compute_mean_gene_correlation, compute_row_medians
from zoo.models.predictor import Predictor
from zoo.models.reference.differential import ConditionalDifferentialModel, DifferentialFactorModel
from zoo.preprocessing.pipeline import TransformedBatch

# Of the softmax over Fisher-transformed leave-one-out correlations. On real studies, an equal blend was best when
# they were equal, and the better model alone was best when they differed by .05.
TEMPERATURE = 0.02
MIN_WEIGHT = 0.1  # a smaller weight does not repay the time of a second prediction
MAX_DISTANCE_RATIO = 1.5  # to the largest difference in the batch; a sample beyond it does not belong to the batch


def compute_self_check_weight(correlation: float, other_correlation: float) -> float:
    """Return the weight of a model against another, from their mean leave-one-out correlations across samples."""
    weight = softmax(np.arctanh(np.clip([correlation, other_correlation], -0.999, 0.999)) / TEMPERATURE)[0]
    return float(weight if MIN_WEIGHT < weight < 1 - MIN_WEIGHT else round(weight))


@dataclass(frozen=True, eq=False)
class ReferenceBlend:
    differential: DifferentialFactorModel
    landmark_indices: np.ndarray  # in the reference's genes, or -1
    target_indices: np.ndarray
    # The result of `fit`. Medians are over the batch, of shape (n_genes, 1).
    weight: float = 0
    landmark_medians: np.ndarray | None = None
    target_offsets: np.ndarray | None = None  # move the reference's prediction to the ensemble's medians
    max_distance: float | None = None  # the RMS difference past which a sample is not blended
    reference_predictor: Predictor | None = None  # replaces `differential` in the prediction of the targets

    def fit(
        self, landmarks: np.ndarray, predict: Callable[[], np.ndarray], ensemble_correlation: float, is_bounded: bool
    ) -> ReferenceBlend:
        """Return the blend for the batch `landmarks`, whose targets the ensemble's `predict` returns.

        `ensemble_correlation` is the ensemble's mean leave-one-out correlation across these samples. `is_bounded` is
        for a model that will also predict unrelated batches.
        """
        medians = compute_row_medians(landmarks)
        differences = (landmarks - medians)[self.landmark_indices >= 0]
        correlation = compute_mean_gene_correlation(self._conditional.predict_loo(differences), differences)
        if not (weight := compute_self_check_weight(correlation, ensemble_correlation)):
            return replace(self, weight=0)
        blend = replace(
            self,
            weight=weight,
            reference_predictor=None,
            landmark_medians=medians,
            target_offsets=compute_row_medians(predict()),
            max_distance=MAX_DISTANCE_RATIO * float(_compute_rms(differences).max()) if is_bounded else None,
        )
        blend.__dict__["_conditional"] = self._conditional  # depends on no fitted field
        return blend

    @property
    def replaces_prediction(self) -> bool:
        return self.weight == 1 and self.max_distance is None and bool((self.target_indices >= 0).all())

    def blend_targets(self, landmarks: np.ndarray, predictions: np.ndarray | None) -> np.ndarray:
        """Return the blended targets, overwriting `predictions`. Those may be None if `replaces_prediction`."""
        assert self.target_offsets is not None
        differences, weights = self._compute_differences(landmarks)
        is_matched = self.target_indices >= 0
        rows = slice(None) if is_matched.all() else is_matched
        if self.reference_predictor:
            targets = self.reference_predictor.predict(landmarks)
        else:
            targets = self._conditional.predict(differences)
        targets += self.target_offsets[rows]
        if predictions is None:
            return targets
        targets -= predictions[rows]
        targets *= weights
        predictions[rows] += targets
        return predictions

    def blend_loo_pair(self, landmarks: np.ndarray, batch: TransformedBatch) -> tuple[np.ndarray, np.ndarray]:
        """Return the landmarks and their leave-one-out predictions, each blended as the targets are, in model units."""
        differences, weights = self._compute_differences(landmarks)
        weight, scale, is_matched = weights.mean(), np.median(batch.output_scale), self.landmark_indices >= 0
        observed, predicted = batch.normalised.copy(), batch.loo_predictions.copy()
        for values, blended in ((observed, differences), (predicted, self._conditional.predict_loo(differences))):
            values[is_matched] = (1 - weight) * values[is_matched] + weight / scale * blended
        return observed, predicted

    def _compute_differences(self, landmarks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the matched landmarks' differences from the batch, and each sample's weight."""
        assert self.landmark_medians is not None
        differences = (landmarks - self.landmark_medians)[self.landmark_indices >= 0]
        is_in_batch = _compute_rms(differences) <= (self.max_distance or np.inf)
        return differences, (self.weight * is_in_batch).astype(np.float32)

    @cached_property
    def _conditional(self) -> ConditionalDifferentialModel:
        indices = (each[each >= 0] for each in (self.landmark_indices, self.target_indices))
        return self.differential.condition_on(*indices)


def _compute_rms(values: np.ndarray) -> np.ndarray:
    return np.sqrt(np.nanmean(values**2, axis=0))
