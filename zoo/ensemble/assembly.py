"""Builds an ensemble from a fitted stack and its validation results."""

from dataclasses import replace
from typing import Any

import numpy as np

import zoo
from zoo.diagnostics.novelty import NoveltyDetector
from zoo.diagnostics.score_estimation import compute_null_correlation
from zoo.diagnostics.uncertainty import MIN_INTERVAL_SAMPLE_COUNT, GeneValidation, UncertaintyModel
from zoo.ensemble.metadata import EnsembleMetadata, OutputUnits, ValidationMode, ValidationScores
from zoo.ensemble.model import Ensemble
from zoo.ensemble.settings import FitSettings
from zoo.ensemble.stacking import StackResult
from zoo.ensemble.validation_set import ValidationSet
from zoo.metrics.contest import compute_score_final, compute_score_total
from zoo.models.family import FittedFamily, Params
from zoo.preprocessing.preprocessor import Preprocessor
from zoo.validation.task import Task


def create_metadata(
    task: Task, settings: FitSettings, platform: str, params: dict[str, Params], describes_test: bool
) -> EnsembleMetadata:
    """Return the metadata of an ensemble without validation samples."""
    return EnsembleMetadata(
        genezoo=zoo.__version__,
        platform=platform,
        units=OutputUnits.INPUT,
        mode=ValidationMode.REFERENCE,
        validation="no samples",
        describes_test=describes_test,
        seed=settings.seed,
        stack=settings.stack,
        align=settings.align,
        blend=None,
        params=params,
        tuned=False,
        scores=None,
        training=task.digest,
    )


def assemble_ensemble(
    task: Task,
    metadata: EnsembleMetadata,
    preprocessor: Preprocessor,
    members: list[FittedFamily],
    validation: ValidationSet,
    stack: StackResult,
    training_landmarks: np.ndarray,
    target_means: np.ndarray,
) -> Ensemble:
    """`training_landmarks` are standardised, and `target_means` are in the training set's units."""
    calibration_set, model, targets = task.calibration_set, preprocessor.landmark_model, validation.targets
    score_raw = stack.scores.raw
    gene_metrics: dict[str, Any] = vars(stack.scores) | {"score_raw": score_raw}
    scores = ValidationScores(float(score_raw.mean()), stack.mae, stack.standard_error)
    baseline = calibration_set.baseline_scores if calibration_set else None
    if baseline is None and stack.baseline_scores:
        baseline = stack.baseline_scores.raw
    if baseline is not None:
        total, final = compute_score_total(score_raw, baseline), compute_score_final(score_raw, baseline)
        scores = replace(scores, score_raw_ols=float(baseline.mean()), score_total=total, score_final=final)
        gene_metrics["gain_over_ols"] = score_raw - baseline
    gene_metrics["model"] = stack.selected_names
    gene_metrics["validated_on"] = "the platform served" if metadata.describes_test else "the training platform only"
    if metadata.describes_test and len(targets) > 1 and targets.shape[1] >= MIN_INTERVAL_SAMPLE_COUNT:
        gene_metrics["well_inferred"] = stack.scores.correlation > compute_null_correlation(stack.deviations, targets)
    target_validation = GeneValidation.from_scores(stack.scores, stack.values, target_means)
    units = OutputUnits.CALIBRATION if validation.mode is ValidationMode.PAIRED else metadata.units
    return Ensemble(
        preprocessor,
        members,
        stack.mixture,
        NoveltyDetector.fit(training_landmarks, model.standardise(validation.landmarks), validation.folds),
        UncertaintyModel.fit(
            targets - stack.values, validation.folds, validation.loo_result, target_validation, model.mean
        ),
        gene_metrics,
        stack.leaderboard,
        replace(
            metadata,
            units=units,
            mode=validation.mode,
            validation=validation.description,
            blend=stack.blend,
            scores=scores,
        ),
        calibration_set.landmarks if calibration_set else None,
        task.landmark_genes,
        task.target_genes,
        validation.output_map,
    )
