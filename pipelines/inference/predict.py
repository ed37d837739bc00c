"""The `predict` job: apply a saved model to a file of landmarks."""

from pathlib import Path
from typing import cast

from pipelines.inference.outputs import Outputs, write_predictions
from pipelines.model_uris import resolve_model_path
from pipelines.optional_run import start_optional_run
from zoo.ensemble.model import Ensemble
from zoo.io.atomic import write_atomically
from zoo.io.companions import record_companions
from zoo.io.sample_filter import SampleFilter
from zoo.loading import BUILTIN, load_model, prepare_prediction
from zoo.models.family import resolve_families
from zoo.validation.read_options import ReadOptions


def predict_file(
    model_source: str,
    landmarks: Path,
    outputs: Outputs,
    read_options: ReadOptions,
    *,
    samples: SampleFilter,
    families: str | None,
    any_platform: bool,
    scheduler: str | None,
    track: bool,
) -> None:
    inputs = {"model": model_source, "landmarks": landmarks}
    params = inputs | {"output": outputs.path, "where": samples.where}
    subject = f"{landmarks.name} with {Path(model_source).name}"
    with start_optional_run(track, "predict", params, subject, {"landmarks": landmarks}) as run:
        with resolve_model_path(model_source) as path:
            outputs.validate_paths([landmarks, path, *read_options.files, *samples.files])
            custom_families = resolve_families(families) if families else []
            loaded = load_model(BUILTIN if model_source == BUILTIN else path, custom_families)
        model, reader = prepare_prediction(loaded, landmarks, read_options, samples, any_platform)
        diagnostics = write_predictions(model, reader, outputs, scheduler)
        if not (outputs.report or run):
            return
        from pipelines.inference.results import log_prediction
        from pipelines.reports.prediction import render_prediction_report

        ensemble = cast(Ensemble, model) if model.metadata else None
        files = render_prediction_report(ensemble, diagnostics, inputs, outputs.path)
        if outputs.report:
            with write_atomically(outputs.report) as staged_path:
                staged_path.write_bytes(files["report.html"])
            record_companions(outputs.path, [outputs.report])
        if run:
            if ensemble and ensemble.metadata.run:
                run.add_run_link("Model's run", ensemble.metadata.run)
            log_prediction(run, ensemble, diagnostics, outputs.path, files)
