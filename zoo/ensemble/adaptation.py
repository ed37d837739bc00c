"""Adapts a fitted ensemble to a batch, from the batch's landmarks alone. The result treats each sample separately."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from zoo.metrics.distributions import compute_mean_gene_correlation, subsample_columns
from zoo.models.predictor import Predictor
from zoo.preprocessing.batch_calibration import fit_calibrated_pipeline
from zoo.preprocessing.decision import PlatformDecision, decide_platform
from zoo.preprocessing.platforms import MIN_BATCH_SAMPLE_COUNT, ShiftType
from zoo.preprocessing.preprocessor import Adaptation
from zoo.preprocessing.transforms import GeneScaler, fit_gene_scalers
from zoo.preprocessing.trend import TrendCorrection

if TYPE_CHECKING:
    from zoo.ensemble.model import Ensemble

DETECTION_SAMPLE_COUNT = 200  # enough for a median, and quick enough to run before every prediction
# In a homogeneous batch from another platform, a profile model's leave-one-out correlation overstates its accuracy on
# the targets by about this much, relative to the differential model's.
HOMOGENEOUS_CORRELATION_BIAS = 0.04

log = logging.getLogger("genezoo")


def adapt_to_platform(ensemble: Ensemble, landmarks: np.ndarray) -> Ensemble:
    """Return an ensemble of the training platform calibrated to `landmarks`, if those are a batch from another one."""
    platform = ensemble.preprocessor.source_platform
    if ensemble.preprocessor.adaptation is not Adaptation.PER_BATCH or landmarks.shape[1] < MIN_BATCH_SAMPLE_COUNT:
        return ensemble
    if platform.detect_shift(subsample_columns(landmarks, DETECTION_SAMPLE_COUNT))[0] is not ShiftType.OTHER_PLATFORM:
        return ensemble
    decision = decide_platform(platform, None, landmarks, "auto")
    if not decision.has_domain_shift:
        return ensemble
    log.info(decision.description)
    return log_adaptation(calibrate_without_refit(ensemble, landmarks, decision), decision)


def log_adaptation(ensemble: Ensemble, decision: PlatformDecision) -> Ensemble:
    """Log what the platform description of `ensemble` adds to that of `decision`, and return `ensemble`."""
    if addition := ensemble.metadata.platform.removeprefix(decision.description).strip():
        log.info(addition)
    return ensemble


def calibrate_without_refit(ensemble: Ensemble, landmarks: np.ndarray, decision: PlatformDecision) -> Ensemble:
    """Return `ensemble`, whose members were not fitted for another platform, calibrated and blended for `landmarks`."""
    model, quantiles = ensemble.landmark_model, decision.source_platform.quantiles
    gene_scalers = fit_gene_scalers(decision.gene_alignment_samples, quantiles, model.mean, model.std)
    ensemble = replace(
        ensemble,
        preprocessor=replace(ensemble.preprocessor, target_platform=decision.target_platform),
        metadata=replace(ensemble.metadata, platform=decision.description, describes_test=False),
    )
    return blend_with_reference(calibrate_to_batch(ensemble, landmarks, quantiles, gene_scalers), landmarks)


def calibrate_to_batch(
    ensemble: Ensemble,
    landmarks: np.ndarray,
    quantiles: np.ndarray,
    gene_scalers: Sequence[GeneScaler],
    noisy_ridge: Predictor | None = None,
) -> Ensemble:
    """Return `ensemble` with the pipeline for `landmarks`, a batch from another platform.

    `noisy_ridge` is ridge regression with that platform's noise variance as its penalty. Without it, the members were
    not fitted for noisy landmarks, so the pipeline denoises them.
    """
    noise_variance, target_means = (
        ensemble.preprocessor.source_platform.noise_variance,
        ensemble.uncertainty.targets.mean,
    )
    trend = TrendCorrection(ensemble.landmark_model, target_means, noise_variance, denoises=noisy_ridge is None)
    predict_linear = noisy_ridge.predict if noisy_ridge else None
    pipeline = fit_calibrated_pipeline(
        subsample_columns(landmarks), quantiles, gene_scalers, trend, ensemble.predict_transformed, predict_linear
    )
    return replace(ensemble, preprocessor=replace(ensemble.preprocessor, pipeline=pipeline, adaptation=Adaptation.NONE))


def blend_with_reference(ensemble: Ensemble, landmarks: np.ndarray, loo_correlation: float | None = None) -> Ensemble:
    """Return `ensemble` with its reference blend fitted to `landmarks`, unless a calibration set describes them.

    `loo_correlation` is the members' mean leave-one-out correlation across these samples; by default the pipeline's.
    """
    is_calibrated = ensemble.calibration_landmarks is not None and ensemble.metadata.describes_test
    if not ensemble.reference_blend or is_calibrated or landmarks.shape[1] < MIN_BATCH_SAMPLE_COUNT:
        return ensemble
    landmarks, pipeline = subsample_columns(landmarks), ensemble.preprocessor.pipeline
    batch = pipeline.transform(landmarks)
    if loo_correlation is None:
        loo_correlation = compute_mean_gene_correlation(batch.loo_predictions, batch.normalised)
    if pipeline.is_cross_platform and not ensemble.preprocessor.source_platform.is_heterogeneous(landmarks):
        loo_correlation -= HOMOGENEOUS_CORRELATION_BIAS
    blend = ensemble.reference_blend.fit(
        landmarks,
        lambda: pipeline.inverse_transform(ensemble.predict_transformed(batch.values), batch),
        loo_correlation,
        is_bounded=not pipeline.is_cross_platform,
    )
    metadata = ensemble.metadata
    if blend.weight:
        description = (
            f"By the self-check, the reference predicts {blend.weight:.0%} of each difference between samples."
        )
        metadata = replace(metadata, platform=f"{metadata.platform} {description}")
    return replace(ensemble, reference_blend=blend, metadata=metadata)
