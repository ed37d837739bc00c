"""The fitted model of the automatic classifier: its fit on one or more studies, and its predictions."""

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from zoo.classification.base import LinearRule, Samples
from zoo.classification.discriminants import Calibration, fit_calibrated_rule
from zoo.classification.estimator import TrainingData
from zoo.classification.missing_genes import compute_missing_ratios
from zoo.classification.normalisation_genes import add_normalisation_genes
from zoo.classification.outlier_detection import compute_batch_distance_ratio, compute_distance, fit_whitening
from zoo.classification.predictions import Predictions, Rejection
from zoo.classification.preprocessor import StudyPreprocessor
from zoo.classification.presets import ROBUST_PRESET, SENSITIVE_PRESET, Preset, select_preset
from zoo.classification.splits import get_study_rows, make_inner_folds
from zoo.classification.statistics import compute_class_means, compute_median_std
from zoo.classification.study_normalisation import TrainingStudy, pool_studies

CALIBRATION_FOLD_COUNT = 3


@dataclass(frozen=True)
class PanelModel:
    """Gene axes cover the panel, and values are on the model's scale, to which each study's preprocessor maps."""

    weights: np.ndarray  # (n_genes, n_classes); 0 for a normalisation gene
    bias: np.ndarray  # (n_classes,)
    calibration: Calibration | None  # included in `weights` and `bias`; None if it was not recorded
    preprocessors: list[StudyPreprocessor]
    class_priors: np.ndarray  # (n_classes,): the proportions in training
    class_means: np.ndarray  # (n_classes, n_genes)
    marker_std: float  # the median over the markers, in training
    whitening_matrices: np.ndarray  # (n_studies, n_genes, n_genes)
    distance_thresholds: np.ndarray  # (n_studies,)

    @property
    def is_marker(self) -> np.ndarray:
        return self.weights.any(axis=1)

    @property
    def bounds(self) -> np.ndarray:
        """Every study's `StudyPreprocessor.bounds`, stacked to shape (3 * n_studies, n_genes)."""
        return np.vstack([preprocessor.bounds for preprocessor in self.preprocessors])

    def predict(self, values: np.ndarray) -> Predictions:
        """Predict from the panel's published values. Each sample is preprocessed as its nearest training study."""
        by_study = [self._predict_as_study(values, study) for study in range(len(self.preprocessors))]
        nearest = np.argmin([result[0] for result in by_study], axis=0), np.arange(len(values))
        distance_ratios, missing_ratios, scores, whitened = (np.array(x)[nearest] for x in zip(*by_study, strict=True))
        is_missing = np.isnan(values)
        is_scored = np.isfinite(distance_ratios) & ~is_missing.all(axis=1)
        batch_ratio = compute_batch_distance_ratio(
            whitened[is_scored], distance_ratios[is_scored] <= 1, scores[is_scored].argmax(axis=1)
        )
        if batch_ratio > 1:
            batch_ratio = max(batch_ratio, np.median(distance_ratios[is_scored]))
        ratios = {
            Rejection.SCALE_MISMATCH: np.where(np.isinf(distance_ratios), np.inf, 0),
            Rejection.BATCH_SHIFT: np.full(len(values), batch_ratio),
            Rejection.OUTLIER: distance_ratios,
            Rejection.MISSING_GENES: missing_ratios,
        }
        return Predictions.from_checks(scores, is_missing, ratios)

    def _predict_as_study(self, values: np.ndarray, study: int) -> tuple[np.ndarray, ...]:
        """Return the distance ratios (inf for a scale mismatch), missing ratios, scores and whitened residuals."""
        preprocessor = self.preprocessors[study]
        clipped, unclipped = preprocessor.transform(values)
        scores = clipped @ self.weights + self.bias
        residuals = np.nan_to_num(unclipped - softmax(scores, axis=1) @ self.class_means)
        whitened = residuals @ self.whitening_matrices[study]
        distance_ratios = compute_distance(whitened) / self.distance_thresholds[study]
        distance_ratios[preprocessor.find_scale_mismatches(values)] = np.inf
        deviations = np.array([preprocessor.range.low, preprocessor.range.high]) - preprocessor.range.mean
        missing_ratios = compute_missing_ratios(
            np.isnan(values), scores, preprocessor.scale * self.weights, deviations, preprocessor.normaliser
        )
        return distance_ratios, missing_ratios, scores, whitened


def fit_panel_model(data: TrainingData, seed: int) -> tuple[PanelModel, np.ndarray]:
    """Return the model and the sorted gene indices of its panel."""
    studies, preset = _normalise_studies(data)
    is_usable = np.all([study.is_usable for study in studies], axis=0)
    candidates = np.flatnonzero(is_usable & np.any([study.is_varying for study in studies], axis=0))
    order = np.argsort(data.studies, kind="stable")
    codes, groups = data.codes[order], None if data.groups is None else data.groups[order]
    rule, calibration = LinearRule.make_intercept_only(codes), None
    if len(candidates):
        folds = make_inner_folds(codes, groups, CALIBRATION_FOLD_COUNT, seed)
        rule, calibration = fit_calibrated_rule(Samples(pool_studies(studies, candidates), codes, folds, seed), preset)

    markers = candidates[rule.genes]
    costs = [study.get_normalisation_cost(markers, rule.weights, is_usable) for study in studies]
    panel, term_counts = add_normalisation_genes(markers, costs)
    weights = np.zeros((len(panel), len(rule.bias)))
    weights[np.searchsorted(panel, markers)] = rule.weights
    preprocessors, study_values = [], []
    for study, cost, term_count in zip(studies, costs, term_counts, strict=True):
        preprocessors.append(study.fit_preprocessor(panel, cost.normaliser.select_terms(term_count)))
        study_values.append(preprocessors[-1].transform(study.values[:, panel])[0])

    class_means = compute_class_means(np.vstack(study_values), codes)
    residuals = (values - softmax(values @ weights + rule.bias, axis=1) @ class_means for values in study_values)
    matrices, thresholds = map(np.array, zip(*map(fit_whitening, residuals), strict=True))
    priors, std = np.bincount(codes) / len(codes), compute_median_std(np.vstack(study_values)[:, weights.any(axis=1)])
    return PanelModel(
        weights, rule.bias, calibration, preprocessors, priors, class_means, std, matrices, thresholds
    ), panel


def _normalise_studies(data: TrainingData) -> tuple[list[TrainingStudy], Preset]:
    """Return the studies and the preset. Only SENSITIVE_PRESET, which has no accuracy to spare, skips normalisation."""
    study_rows = get_study_rows(data.studies)
    if len(study_rows) == 1:
        study = TrainingStudy(data.values, data.codes, force=False)
        preset = select_preset(study.logs, data.codes)
        if preset == SENSITIVE_PRESET or study.is_normalised:
            return [study], preset
        del study  # its logs are as large as the values
    return [TrainingStudy(data.values[rows], data.codes[rows], force=True) for rows in study_rows], ROBUST_PRESET
