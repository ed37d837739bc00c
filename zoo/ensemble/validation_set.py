"""The samples and folds that candidates are validated on. Matrices are genes x samples."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from zoo.chunks import get_strided_slice
from zoo.diagnostics.leave_one_out import LeaveOneOutResult
from zoo.ensemble.calibrated_candidates import CalibratedCandidates
from zoo.ensemble.candidates import Candidates
from zoo.ensemble.folds import assign_folds, encode_groups
from zoo.ensemble.metadata import ValidationMode
from zoo.ensemble.residual_ridge import ResidualKernelRidge
from zoo.metrics.approximate import ScoreFunction, make_validation_scorer
from zoo.metrics.distributions import QuantileMap, compute_mean_quantiles, compute_quantile_distance, impute_row_means
from zoo.models.predictor import Predictor
from zoo.preprocessing.decision import PlatformDecision
from zoo.preprocessing.landmark_model import LandmarkModel
from zoo.preprocessing.pipeline import TransformPipeline
from zoo.preprocessing.platforms import ShiftType
from zoo.validation.calibration_set import CalibrationSet
from zoo.validation.pairing_check import validate_pairing

# A calibration set's targets are in other units than the training set's if either limit is exceeded.
MAX_QUANTILE_DISTANCE = 0.5  # from the prediction's quantiles, in SDs
MAX_HETEROGENEOUS_BIAS = 0.25  # of the median gene, in SDs of its error, plus two standard errors
MAX_HOMOGENEOUS_BIAS = 1.2  # one tissue's genes are also biased by its biology
MIN_QUANTILE_GENE_COUNT, MAX_TESTED_GENE_COUNT = 50, 2000


@dataclass(frozen=True, eq=False)
class ValidationSet:
    mode: ValidationMode
    landmarks: np.ndarray  # transformed
    loo_result: LeaveOneOutResult
    targets: np.ndarray
    groups: np.ndarray
    folds: np.ndarray
    residual_model: ResidualKernelRidge | None = None  # in the mode PAIRED, as is the next field
    output_map: QuantileMap | None = None  # from the training set's units to those of `targets`

    @classmethod
    def from_held_out(
        cls, landmarks: np.ndarray, targets: np.ndarray, model: LandmarkModel, seed: int
    ) -> ValidationSet:
        loo_result = LeaveOneOutResult.from_batch(TransformPipeline(model).transform(landmarks), model)
        groups = encode_groups(None, targets.shape[1])
        return cls(ValidationMode.HELD_OUT, landmarks, loo_result, targets, groups, assign_folds(groups, seed))

    @classmethod
    def from_calibration_set(
        cls,
        calibration_set: CalibrationSet,
        pipeline: TransformPipeline,
        linear_model: Predictor,
        decision: PlatformDecision,
        seed: int,
    ) -> ValidationSet:
        """Raise InputError if the prediction of `linear_model` shows that the targets are not paired correctly."""
        model, targets = pipeline.landmark_model, calibration_set.targets
        batch = pipeline.transform(calibration_set.landmarks)
        prediction = linear_model.predict(batch.values)
        validate_pairing(
            prediction, targets, impute_row_means(batch.loo_predictions), impute_row_means(batch.normalised)
        )
        groups = encode_groups(calibration_set.groups, targets.shape[1])
        folds = assign_folds(groups, seed)
        fields = batch.values, LeaveOneOutResult.from_batch(batch, model), targets, groups, folds
        is_heterogeneous = decision.source_platform.is_heterogeneous(calibration_set.landmarks)
        is_shifted = decision.has_domain_shift or decision.shift_type is not ShiftType.SAME
        if not (is_shifted or _has_other_units(targets, prediction, is_heterogeneous)):
            return cls(ValidationMode.JOINED, *fields)
        residual_model = ResidualKernelRidge(
            model.standardise(batch.values), targets, folds, prediction, is_heterogeneous
        )
        return cls(ValidationMode.PAIRED, *fields, residual_model, QuantileMap.from_matrices(prediction, targets))

    @cached_property
    def scorer(self) -> ScoreFunction:
        return make_validation_scorer(self.targets)

    @property
    def description(self) -> str:
        return f"{len(self.folds):,} {'held-out' if self.mode is ValidationMode.HELD_OUT else 'offline'} samples"

    def make_candidates(self, predictions: dict[str, np.ndarray]) -> Candidates:
        """`predictions` has each family's prediction of these samples."""
        if self.residual_model:
            return CalibratedCandidates(predictions, self.residual_model)
        return Candidates(predictions, self.folds)


def _has_other_units(targets: np.ndarray, prediction: np.ndarray, is_heterogeneous: bool) -> bool:
    genes = get_strided_slice(len(targets), MAX_TESTED_GENE_COUNT)
    targets, prediction = targets[genes], prediction[genes]
    errors = targets - prediction
    bias = float(np.median(np.abs(errors.mean(axis=1)) / np.maximum(errors.std(axis=1), 1e-6)))
    max_bias = MAX_HETEROGENEOUS_BIAS if is_heterogeneous else MAX_HOMOGENEOUS_BIAS
    return bias > max_bias + 2 / targets.shape[1] ** 0.5 or (
        len(targets) >= MIN_QUANTILE_GENE_COUNT
        and compute_quantile_distance(targets, compute_mean_quantiles(prediction)) > MAX_QUANTILE_DISTANCE
    )
