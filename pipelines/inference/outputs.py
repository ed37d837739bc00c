"""Streaming prediction: batches of landmarks from a reader, through a model, to the output files."""

import logging
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from tqdm import tqdm

from pipelines import cluster
from zoo.data.annotations import fill_placeholder_ids
from zoo.diagnostics.prediction import PredictionDiagnostics
from zoo.errors import InputError
from zoo.io.atomic import check_output, create_staging_directory, write_output_set
from zoo.io.companions import get_companion_path
from zoo.io.spreadsheet import to_csv
from zoo.io.writing import check_writable, supports_metadata, write_matrix
from zoo.messages import format_count
from zoo.models.predictor import ProfilePredictor
from zoo.validation.landmark_reader import LandmarkReader

log = logging.getLogger("genezoo")


@dataclass(frozen=True)
class Outputs:
    path: Path
    with_landmarks: bool = False
    intervals: bool = False
    novelty: Path | None = None
    report: Path | None = None

    @property
    def interval_paths(self) -> list[Path]:
        """The files of the interval bounds, if requested: out.lower.csv and out.upper.csv for out.csv."""
        return [get_companion_path(self.path, name, same_format=True) for name in ("lower", "upper") if self.intervals]

    def validate_paths(self, inputs: Iterable[Path | None], model_directory: Path | None = None) -> None:
        """Raise InputError if an output is not writable, or conflicts with an input, the model or another output."""
        check_writable(self.path)
        inputs, paths = list(inputs), [self.path, *self.interval_paths, *filter(None, [self.novelty, self.report])]
        for path in paths:
            check_output(path, inputs)
            if model_directory and path.resolve().is_relative_to(model_directory.resolve()):
                raise InputError(f"{path} is inside the model directory {model_directory}. Choose a path outside it.")
        if len({path.resolve() for path in paths}) < len(paths):
            raise InputError(f"The output paths must be distinct: {', '.join(map(str, paths))}.")

    def validate_model(self, model: ProfilePredictor) -> None:
        """Raise InputError if `model` cannot produce one of the outputs."""
        if self.intervals:
            model.get_interval_offsets()
        if self.novelty and model.landmark_model is None:
            raise InputError("--novelty is unavailable for published weights, which include no model of the landmarks.")


def write_predictions(
    model: ProfilePredictor, reader: LandmarkReader, outputs: Outputs, scheduler: str | None
) -> PredictionDiagnostics:
    """Predict every sample of `reader`, write all `outputs` but the report atomically, and return the diagnostics."""
    outputs.validate_model(model)
    landmark_row_count = model.n_landmarks if outputs.with_landmarks else 0
    shape = landmark_row_count + model.n_targets, reader.n_samples
    genes = _concatenate_genes(model) if outputs.with_landmarks else model.target_genes
    accumulator = model.create_accumulator(reader)

    def get_sample_metadata() -> pd.DataFrame | None:
        if model.landmark_model is None or not supports_metadata(outputs.path):
            return reader.samples
        samples = fill_placeholder_ids(reader.samples, reader.n_samples, "column")
        self_checks = accumulator.get_sample_table()["self_check"].to_numpy()
        return samples.assign(self_check=np.char.mod("%.3f", self_checks).astype(object))

    with (
        write_output_set(outputs.path) as files,
        cluster.open_parallel_map(scheduler) as parallel_map,
        create_staging_directory(outputs.path) as batch_directory,
        tqdm(None, "Predicting", reader.n_samples, unit="sample", disable=None, leave=False) as progress,
    ):

        def iter_predictions() -> Iterator[np.ndarray]:
            for index, batch in enumerate(parallel_map(model.predict_batch, reader.iter_batches())):
                accumulator.add(batch)
                values = np.vstack([batch.landmarks, batch.values]) if outputs.with_landmarks else batch.values
                if outputs.intervals:
                    np.save(batch_directory / f"{index}.npy", values)
                progress.update(values.shape[1])
                yield values

        def iter_bounds(bound_index: int) -> Iterator[np.ndarray]:
            for index, offsets in enumerate(accumulator.iter_interval_offsets(bound_index)):
                values = np.load(batch_directory / f"{index}.npy")
                values[landmark_row_count:] += offsets
                yield values

        write_matrix(files.stage(outputs.path), iter_predictions(), shape, genes, get_sample_metadata)
        for bound_index, path in enumerate(outputs.interval_paths):
            write_matrix(
                files.stage(path, is_optional=True), iter_bounds(bound_index), shape, genes, get_sample_metadata
            )
        accumulator.log_warnings()
        diagnostics = accumulator.get_diagnostics()
        if outputs.novelty:
            files.stage(outputs.novelty, is_optional=True).write_bytes(to_csv(diagnostics.samples))
    size = f"{format_count(shape[0], 'gene')} x {format_count(shape[1], 'sample')}"
    log.info(f"Wrote {outputs.path}: {size}, in {diagnostics.units} units.")
    if model.metadata and diagnostics.platform != model.metadata.platform:
        log.info(diagnostics.platform)
    log.info(diagnostics.headline())
    return diagnostics


def _concatenate_genes(model: ProfilePredictor) -> pd.DataFrame | None:
    """Return the landmarks and then the targets, flagged so that readers can tell measured from inferred rows."""
    if model.landmark_genes is None or model.target_genes is None:
        return None
    return pd.concat([model.landmark_genes.assign(pr_is_lm="1"), model.target_genes.assign(pr_is_lm="0")]).fillna("")
