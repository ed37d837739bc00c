"""Saving and logging the results of tuning and prediction. A model's directory is written before its MLflow run."""

import logging
from collections.abc import Mapping
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from pipelines.reports.genes import export_gene_table
from pipelines.reports.model import format_summary, get_best_family, render_model_report
from zoo.diagnostics.prediction import PredictionDiagnostics
from zoo.ensemble.model import Ensemble

if TYPE_CHECKING:
    from pipelines.tracking import Run

REGISTERED_NAME = "genezoo-ensemble"

log = logging.getLogger("genezoo")


def save_tuned_model(
    run: Run, ensemble: Ensemble, trials: pd.DataFrame, inputs: Mapping[str, Path], model_directory: Path | None
) -> None:
    """Log and register the ensemble, and save it in `model_directory`, if set. `inputs` maps roles to files."""
    summary, files = format_summary(ensemble), render_model_report(ensemble, inputs, trials)
    log.info(summary)
    if model_directory:
        save_model(ensemble, model_directory, files)
    file_names = ", ".join(path.name for path in inputs.values())
    run.add_description(summary, ensemble.metadata.platform, f"Tuned on {file_names}, in {len(trials):,} trials.")
    _log_validation(run, ensemble)
    run.log_artifacts(files)
    # The signature has a count, because MLflow takes seconds to write and to parse a column for each of 11,350 genes.
    if uri := run.register_model(partial(ensemble.save, artifacts=files), REGISTERED_NAME, ensemble.n_targets):
        log.info(f"Registered the model as {uri}.")
    elif not model_directory:  # the store failed, and this would otherwise lose the model
        save_model(ensemble, Path(f"{REGISTERED_NAME}-{run.id}"), files)


def save_model(ensemble: Ensemble, directory: Path, report_files: Mapping[str, bytes]) -> None:
    ensemble.save(directory, report_files)
    log.info(f"Saved the model in {directory}, with its gene table and report.")


def log_prediction(
    run: Run,
    ensemble: Ensemble | None,
    diagnostics: PredictionDiagnostics,
    output: Path,
    report_files: Mapping[str, bytes],
) -> None:
    """Log a prediction's description, metrics and report, and the validation results of its model."""
    run.add_description(diagnostics.headline(), f"Wrote {output}, in {diagnostics.units} units. {diagnostics.platform}")
    if ensemble:
        summary = format_summary(ensemble)
        run.add_description(summary and f"Model: {summary}")
        _log_validation(run, ensemble)
    samples = diagnostics.samples
    metrics = {
        "samples": len(samples),
        "outliers": samples["outlier"].sum(),
        "self_check": samples["self_check"].median(),
    }
    if diagnostics.estimate:
        metrics["estimated_score_raw"] = diagnostics.estimate.score_raw
    run.log(metrics=metrics)
    run.log_artifacts(report_files)


def _log_validation(run: Run, ensemble: Ensemble) -> None:
    run.log_artifacts(ensemble.export_tables() | export_gene_table(ensemble.get_gene_table()))
    if (scores := ensemble.metadata.scores) is None:
        return
    metrics = {name: value for name, value in asdict(scores).items() if value is not None}
    if scores.score_raw_ols is not None:
        metrics["gain_over_ols"] = scores.score_raw - scores.score_raw_ols
    # Scores on the training platform get another name, so that the UI does not rank them with the target platform's.
    prefix = "validation_" if ensemble.metadata.describes_test else "training_platform_"
    run.log(
        metrics={prefix + name: value for name, value in metrics.items()},
        tags={"genezoo.best_family": get_best_family(ensemble)},
    )
