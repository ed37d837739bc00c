"""Fitting for all targets when the calibration set has measured only some of them."""

from dataclasses import replace

import numpy as np
import pandas as pd

from zoo.diagnostics.intervals import compute_residual_quantiles
from zoo.ensemble.fitting import fit_ensemble
from zoo.ensemble.model import Ensemble
from zoo.ensemble.settings import FitSettings
from zoo.metrics.contest import compute_gene_scores
from zoo.metrics.distributions import QuantileMap
from zoo.validation.calibration_set import CalibrationSet
from zoo.validation.task import Task


def fit_with_partial_calibration(task: Task, settings: FitSettings, validated: Ensemble) -> Ensemble:
    """Return an ensemble that predicts every target of `task`, all in the units of the calibration set's truth.

    `validated` was fitted on the same calibration set, whose truth has a row for each target of `validated`. The other
    targets get surrogate truth: the prediction of an uncalibrated ensemble, mapped to the units of the truth by a
    quantile map that is fitted on the measured targets. Surrogate truth cannot validate a prediction, so those targets
    have no validation scores. Their intervals and expected scores are those of the surrogate on the measured targets.
    """
    calibration_set = task.calibration_set
    assert calibration_set and task.target_genes is not None and validated.target_genes is not None
    measured_indices = task.target_genes.index.get_indexer(validated.target_genes.index)
    predicted = fit_ensemble(replace(task, calibration_set=None), settings).predict(calibration_set.landmarks)
    truth = QuantileMap.from_matrices(predicted[measured_indices], calibration_set.targets)(predicted)
    pooled_offsets = compute_residual_quantiles((calibration_set.targets - truth[measured_indices]).reshape(1, -1))
    surrogate_scores = compute_gene_scores(truth[measured_indices], calibration_set.targets)
    truth[measured_indices] = calibration_set.targets
    ensemble = fit_ensemble(
        replace(task, calibration_set=CalibrationSet(calibration_set.landmarks, truth, calibration_set.groups)),
        settings,
    )
    if ensemble.calibration_landmarks is None:  # the calibration set was not used, so no score depends on the surrogate
        return ensemble

    is_measured = np.isin(np.arange(ensemble.n_targets), measured_indices)
    gene_metrics = pd.DataFrame(validated.gene_metrics, measured_indices).reindex(range(ensemble.n_targets))
    gene_metrics["model"] = ensemble.gene_metrics["model"]
    gene_metrics = gene_metrics.fillna({"validated_on": "no measured values", "well_inferred": False}).infer_objects()
    uncertainty, targets = ensemble.uncertainty, ensemble.uncertainty.targets
    offsets = uncertainty.interval_offsets
    correlation = np.where(is_measured, targets.correlation, surrogate_scores.correlation.mean())
    fraction_rank = np.where(is_measured, targets.fraction_rank, surrogate_scores.fraction_rank.mean())
    validation = f"{validated.metadata.validation} ({len(measured_indices):,} of the targets)"
    return replace(
        ensemble,
        gene_metrics={
            name: column.to_numpy() if pd.api.types.is_numeric_dtype(column) else column.tolist()
            for name, column in gene_metrics.items()
        },
        leaderboard=validated.leaderboard,
        metadata=replace(ensemble.metadata, scores=validated.metadata.scores, validation=validation),
        uncertainty=replace(
            uncertainty,
            interval_offsets=None if offsets is None else np.where(is_measured[:, None], offsets, pooled_offsets),
            targets=replace(targets, correlation=correlation, fraction_rank=fraction_rank),
        ),
    )
