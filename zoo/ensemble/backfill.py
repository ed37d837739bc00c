"""Computes the statistics that a format 1 ensemble did not store, from the samples that it did store."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from zoo.diagnostics.leave_one_out import LeaveOneOutResult
from zoo.diagnostics.uncertainty import GeneValidation
from zoo.ensemble.metadata import OutputUnits
from zoo.metrics.contest import GeneScores
from zoo.metrics.distributions import QuantileMap, subsample_columns
from zoo.preprocessing.pipeline import TransformPipeline
from zoo.preprocessing.platforms import TargetPlatform, TrainingPlatform
from zoo.preprocessing.preprocessor import Adaptation
from zoo.preprocessing.transforms import SampleAdapter

if TYPE_CHECKING:
    from zoo.ensemble.model import Ensemble

MAX_SAMPLE_COUNT = 200


def backfill_format_1(ensemble: Ensemble) -> Ensemble:
    """Return `ensemble` with the values that its migration left None. Its predictions and their units are unchanged."""
    preprocessor, model, pipeline = ensemble.preprocessor, ensemble.landmark_model, ensemble.preprocessor.pipeline
    platform = TrainingPlatform.fit(preprocessor.source_platform.training_subsample)
    # The novelty detector stored standardised samples, of which the last ones are validation samples.
    stored_samples = ensemble.novelty_detector.samples
    landmarks = model.mean + model.std * subsample_columns(
        stored_samples[-len(stored_samples) // 8 :].T, MAX_SAMPLE_COUNT
    )
    predictions = ensemble.predict_transformed(landmarks)
    loo_result = LeaveOneOutResult.from_batch(TransformPipeline(model).transform(landmarks), model)
    target_means = predictions.mean(axis=1)
    if preprocessor.adaptation is not Adaptation.NONE and pipeline.trend:
        adapter = SampleAdapter(platform, model, uses_loo_rmse=False)
        pipeline = replace(pipeline, normalisers=[adapter], trend=replace(pipeline.trend, target_means=target_means))
    scores = GeneScores(ensemble.gene_metrics["correlation"], ensemble.gene_metrics["fraction_rank"])
    uncertainty = replace(
        ensemble.uncertainty,
        loo_rmse=float(np.median(loo_result.standardised_rmse)),
        targets=GeneValidation.from_scores(scores, predictions, target_means),
        landmarks=GeneValidation.from_loo_result(loo_result, model.mean),
    )
    output_map = None
    if ensemble.metadata.units is not OutputUnits.INPUT:
        output_map = QuantileMap.from_matrices(ensemble.members[0].predict(landmarks), predictions)
    target_platform = preprocessor.target_platform
    if target_platform is None and ensemble.calibration_landmarks is not None:
        # The model does not adapt its input, so it must reject batches unlike both its training and calibration sets.
        calibration = ensemble.calibration_landmarks
        pooled = np.hstack([subsample_columns(platform.training_subsample, calibration.shape[1]), calibration])
        target_platform = TargetPlatform.fit(pooled, platform.is_heterogeneous(pooled))
    preprocessor = replace(preprocessor, source_platform=platform, target_platform=target_platform, pipeline=pipeline)
    return replace(ensemble, preprocessor=preprocessor, uncertainty=uncertainty, output_map=output_map)
