"""The `run` job: fit an ensemble or reuse a tuned one, and predict the test samples."""

import logging
from dataclasses import replace
from pathlib import Path

from pipelines import tracking
from pipelines.inference.outputs import Outputs, write_predictions
from pipelines.inference.results import log_prediction, save_model
from pipelines.inference.tuning_runs import TuningLookup, TuningRun, select_tuning_run
from pipelines.reports.model import format_summary, render_model_report
from pipelines.reports.prediction import render_prediction_report
from zoo.data.training import TrainingData
from zoo.ensemble.fitting import fit_ensemble
from zoo.ensemble.model import Ensemble
from zoo.ensemble.partial_calibration import fit_with_partial_calibration
from zoo.ensemble.settings import FitSettings
from zoo.errors import InputError
from zoo.loading import is_model_source, load_model
from zoo.models.family import get_default_params
from zoo.persistence.storage import validate_destination
from zoo.validation.overlap import find_test_overlap
from zoo.validation.task import Task, TaskInputs, read_task

LOGGED_SETTINGS = ("stack", "align", "seed")

log = logging.getLogger("genezoo")


def fit_and_predict(
    inputs: TaskInputs,
    outputs: Outputs,
    settings: FitSettings,
    lookup: TuningLookup,
    *,
    model_directory: Path | None,
    scheduler: str | None,
    demo: bool,
) -> None:
    settings.resolve_families()  # validates the settings before a run is created
    files = inputs.files
    outputs.validate_paths(files.values(), model_directory)
    if model_directory:
        validate_destination(model_directory, files.values())
    params = files | {"training": inputs.training, "output": outputs.path}
    with tracking.start_run("run", params, f"{inputs.test.name} from {Path(inputs.training).name}", files, demo) as run:
        task = read_task(_load_reference(inputs) if is_model_source(inputs.training) else inputs)
        assert task.test
        if tuning_run := select_tuning_run(task, settings, lookup):
            run.log(tags={"genezoo.tune": tuning_run.id})
            run.add_run_link("Tuning run", tuning_run.id)
        ensemble = _reuse_tuning_run(tuning_run, task, settings) if tuning_run else fit_ensemble(task, settings)
        metadata = ensemble.metadata
        metadata.run = metadata.run or run.id
        run.log({"families": list(metadata.params)} | {name: getattr(metadata, name) for name in LOGGED_SETTINGS})

        diagnostics = write_predictions(ensemble, task.test, outputs, scheduler)
        ensemble, is_new = ensemble.add_expected_scores(diagnostics), metadata.run == run.id
        if summary := format_summary(ensemble):
            log.info(f"Model: {summary}")
        model_files = render_model_report(ensemble, files) if model_directory or is_new else {}
        if model_directory:
            save_model(ensemble, model_directory, model_files)
        if is_new:
            model_files["model.html"] = model_files.pop("report.html")
            run.log_artifacts(model_files)
        report_files = render_prediction_report(ensemble, diagnostics, files, outputs.path)
        log_prediction(run, ensemble, diagnostics, outputs.path, report_files)


def _load_reference(inputs: TaskInputs) -> TaskInputs:
    """Return the inputs with the reference model that `inputs.training` names in place of a training set."""
    reference = load_model(inputs.training).reference
    if reference is None:
        raise InputError(f"{inputs.training} is a fitted model, not a training set. Apply it with `genezoo predict`.")
    return replace(inputs, training=reference)


def _reuse_tuning_run(tuning_run: TuningRun, task: Task, settings: FitSettings) -> Ensemble:
    """Return the tuned ensemble, or refit with its hyperparameters and calibration set if it is not usable as is."""
    tuned, test, training = tuning_run.ensemble, task.test, task.training
    assert test and isinstance(training, TrainingData)
    log.info(f"Using the tuning run {tuning_run.id}.")
    calibration_set, reasons = None, []
    if tuned.calibration_landmarks is not None:
        # The stored copy has priority because it includes the groups, which the command may omit.
        calibration_set = tuning_run.load_calibration_set() or task.calibration_set
        if (overlap := find_test_overlap(tuned.calibration_landmarks, test)).any():
            reasons.append(f"it was fitted on the truth of {overlap.sum():,} of the samples to predict")
    if (overlap := find_test_overlap(training.landmarks, test)).any():
        reasons.append(f"{overlap.sum():,} of its training samples are among the samples to predict")
    if reasons and tuned.calibration_landmarks is not None and not calibration_set:
        raise InputError(
            f"The tuning run {tuning_run.id} must be refitted because {reasons[0]}, but it stored no copy of its "
            "offline set. Pass its --landmarks and --truth again; only the overlapping samples are then excluded."
        )
    if is_partial := tuned.n_targets < training.n_targets:
        reasons.append(f"its offline set has truth for only {tuned.n_targets:,} of the {training.n_targets:,} targets")
        if not calibration_set:
            reasons.append("it stored no copy of that set, so the output is not calibrated")
    if calibration_set and not tuning_run.has_requested_families:
        reasons.append(f"it tuned other families ({', '.join(tuned.metadata.params)})")
    if not reasons:
        log.info(tuned.metadata.platform)
        return tuned.disable_adaptation() if settings.any_platform else tuned.adapt_to_batch(test.subsample)

    reused = "hyperparameters and offline set" if calibration_set else "hyperparameters"
    log.warning(f"Refitting with the {reused} of the tuning run: {'; '.join(reasons)}.")
    task, settings = replace(task, calibration_set=calibration_set), _get_tuned_settings(tuning_run, settings)
    if is_partial and calibration_set:
        return fit_with_partial_calibration(task, settings, tuned)
    return fit_ensemble(task, settings)


def _get_tuned_settings(tuning_run: TuningRun, settings: FitSettings) -> FitSettings:
    metadata = tuning_run.ensemble.metadata
    tuned_families = [family for family in settings.resolve_families() if family.name in metadata.params]
    params = {  # a run of an earlier version may have parameters that were since removed
        family.name: {
            name: value
            for name, value in metadata.params[family.name].items()
            if name in get_default_params(family, False)
        }
        for family in tuned_families
    }
    families = list(map(type, tuned_families)) if tuning_run.has_requested_families else settings.families
    return FitSettings(families, metadata.stack, metadata.align, metadata.seed, params, settings.any_platform)
