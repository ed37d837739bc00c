"""An inference task. Every interface builds it here, from files, DataFrames, AnnData objects or arrays."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Protocol, Self, runtime_checkable

import numpy as np
import pandas as pd

from zoo.data.matrix import Matrix
from zoo.data.training import TrainingData
from zoo.errors import InputError
from zoo.genes.matching import match_genes
from zoo.io.reading import open_raw_matrix
from zoo.messages import format_truncated_list
from zoo.validation.calibration_set import CalibrationSet, read_calibration_set
from zoo.validation.landmark_reader import FeatureSchema, LandmarkReader
from zoo.validation.landmark_selection import find_measured_genes, select_landmarks, validate_landmark_count
from zoo.validation.overlap import remove_calibration_overlap, remove_training_overlap
from zoo.validation.pairing import pair_samples
from zoo.validation.read_options import ReadOptions, select_genes
from zoo.validation.scale import Scale
from zoo.validation.scoring_inputs import read_baseline_scores
from zoo.validation.training_set import (
    StreamedTrainingData,
    compute_training_digest,
    drop_empty_genes,
    open_training_set,
)

MIN_REFERENCE_GENE_COUNT = 20  # fewer genes cannot determine a sample's units


class PretrainedModel(Protocol):
    """A model of the targets given the landmarks, which replaces the training set of a task."""

    @property
    def reference_quantiles(self) -> np.ndarray:
        """The expected sorted landmark values of a sample, shape (n_landmarks,)."""

    @property
    def landmark_means(self) -> np.ndarray:
        """The mean of each landmark, shape (n_landmarks, 1)."""

    def select_targets(self, indices: np.ndarray) -> Self: ...


@runtime_checkable
class Reference(Protocol):
    """A pretrained model that can predict its other genes from any subset of them."""

    @property
    def genes(self) -> pd.DataFrame: ...

    def build_profile_model(self, measured_indices: np.ndarray) -> PretrainedModel: ...


@dataclass(frozen=True, eq=False)
class TaskInputs:
    """The inputs of a task, named as the public options are. Each matrix is a path or a Matrix."""

    training: Any  # landmarks and targets; or only landmarks, if `targets` is given; or a Reference
    test: Any = None  # the landmarks of the samples to predict
    landmarks: Any = None  # with `truth`, the calibration set
    truth: Any = None
    ref_scores: Any = None
    groups: Any = None
    read_options: ReadOptions = field(default_factory=ReadOptions)
    n_landmarks: int | None = None  # the landmarks are this many leading training rows, if nothing else identifies them
    targets: Any = None

    @property
    def files(self) -> dict[str, Path]:
        inputs = vars(self) | vars(self.read_options)
        return {role: source for role, source in inputs.items() if isinstance(source, Path)}


@dataclass(frozen=True, eq=False)
class Task:
    training: TrainingData | PretrainedModel
    calibration_set: CalibrationSet | None = None
    test: LandmarkReader | None = None
    landmark_genes: pd.DataFrame | None = None
    target_genes: pd.DataFrame | None = None
    digest: str = ""  # of a training file's values and its landmark selection
    reference: Reference | None = None  # the model that `training` was derived from, if it is pretrained

    def remove_overlap(self) -> Task:
        """Return the task with disjoint training, calibration and test sets. Call this before any fit."""
        calibration_set = self.calibration_set and self.calibration_set.drop_duplicates()
        if calibration_set and (error := calibration_set.get_validation_error()):
            raise InputError(f"The offline set {error}. Change it, or omit it.")
        if calibration_set and self.test:
            calibration_set = remove_calibration_overlap(calibration_set, self.test)
        training = self.training
        if isinstance(training, TrainingData):
            training = remove_training_overlap(training, calibration_set, self.test)
        return replace(self, training=training, calibration_set=calibration_set)


@dataclass(frozen=True, eq=False)
class _TrainingSource:
    training: StreamedTrainingData | PretrainedModel
    landmarks: FeatureSchema
    targets: FeatureSchema
    landmark_values: np.ndarray  # the training landmarks, or a pretrained model's means as a single sample
    digest: str = ""
    reference: Reference | None = None

    def create_task(self, test: LandmarkReader | None) -> Task:
        return Task(self.training, None, test, self.landmarks.genes, self.targets.genes, self.digest, self.reference)


def read_task(inputs: TaskInputs) -> Task:
    """Return the task of `inputs`, with genes matched and samples paired. Raise InputError if they are inconsistent."""
    if (inputs.landmarks is None) != (inputs.truth is None):
        raise InputError("The offline set needs both `landmarks=` and `truth=`.")
    if inputs.truth is None and (inputs.groups is not None or inputs.ref_scores is not None):
        raise InputError("`groups=` and `ref_scores=` describe the offline set. Give both `landmarks=` and `truth=`.")
    options = inputs.read_options
    # Open the small inputs first, so that their errors are reported before the training set is parsed.
    test, calibration, truth = (
        None if path is None else open_raw_matrix(path) for path in (inputs.test, inputs.landmarks, inputs.truth)
    )
    training = inputs.training if isinstance(inputs.training, Reference) else open_raw_matrix(inputs.training)
    test, calibration = (matrix and options.open(matrix, "landmarks", training.genes) for matrix in (test, calibration))
    measured = [matrix for matrix in (test, calibration) if matrix]
    if isinstance(training, Reference):
        source = _open_reference(training, measured, options)
    else:
        source = _open_training(inputs, training, measured)
    test_reader, calibration_reader = (
        source.landmarks.create_reader(matrix, options) if matrix else None for matrix in (test, calibration)
    )
    if options.row_names or (source.landmarks.genes is None and inputs.targets is None):
        for reader in filter(None, (test_reader, calibration_reader)):
            reader.validate_row_order(source.landmark_values)
    task = source.create_task(test_reader)
    if not (calibration_reader and truth):
        return task

    landmark_count = source.landmarks.gene_count
    truth = options.open(truth, "truth", training.genes, n_landmarks=landmark_count)
    calibration_set, indices = read_calibration_set(calibration_reader, truth, source.targets, inputs.groups, options)
    genes = select_genes(source.targets.genes, indices)
    if inputs.ref_scores is not None:
        scores = read_baseline_scores(inputs.ref_scores, genes, len(indices), options, truth.path, landmark_count)
        calibration_set = replace(calibration_set, baseline_scores=scores)
    if len(indices) < source.targets.gene_count:
        task = replace(task, training=source.training.select_targets(indices), target_genes=genes)
    return replace(task, calibration_set=calibration_set)


def create_reference_task(reference: Reference, test: Matrix, options: ReadOptions) -> Task:
    """Return the task of predicting `test`, which `options` has opened, with `reference`."""
    source = _open_reference(reference, [test], options)
    return source.create_task(source.landmarks.create_reader(test, options))


def _open_training(inputs: TaskInputs, matrix: Matrix, measured: list[Matrix]) -> _TrainingSource:
    options, digest = inputs.read_options, ""
    matrix, store_digest = drop_empty_genes(options.open(matrix, "training", measured[0].genes if measured else None))
    if inputs.targets is None:
        is_landmark = select_landmarks(matrix, measured, options, inputs.n_landmarks)
        opened = open_training_set(matrix, np.flatnonzero(is_landmark), matrix, np.flatnonzero(~is_landmark))
        digest = compute_training_digest(matrix, store_digest, np.flatnonzero(is_landmark))
    else:
        targets, _ = drop_empty_genes(options.open(inputs.targets, "training"))
        validate_landmark_count(np.arange(matrix.shape[0] + targets.shape[0]) < matrix.shape[0], matrix.path)
        _validate_disjoint_genes(matrix, targets)
        columns = pair_samples(matrix, targets, ReadOptions(by_position=options.by_position))
        opened = open_training_set(matrix, np.arange(matrix.shape[0]), targets, np.arange(targets.shape[0]), columns)
    training, landmark_schema, target_schema = opened
    return _TrainingSource(training, landmark_schema, target_schema, training.landmarks, digest)


def _validate_disjoint_genes(landmarks: Matrix, targets: Matrix) -> None:
    if landmarks.genes is None or targets.genes is None:
        return
    if (shared_ids := targets.genes.index[match_genes(targets.genes, landmarks.genes) >= 0]).size:
        raise InputError(
            f"{landmarks.path} and {targets.path} both contain {format_truncated_list(shared_ids)}. "
            f"A landmark cannot also be a target: drop it from {targets.path}."
        )


def _open_reference(reference: Reference, measured: list[Matrix], options: ReadOptions) -> _TrainingSource:
    """The landmarks are whichever of the reference's genes were measured."""
    source = "the reference"
    if not measured:
        raise InputError("A reference is conditioned on the genes that were measured. Give some landmarks.")
    if unnamed := next((matrix for matrix in measured if matrix.genes is None), None):
        fix = "Give a DataFrame." if options.by_position else "Give `row_names=` a file that lists them."
        raise InputError(f"{unnamed.path} does not name its genes, and a reference matches genes only by name. {fix}")
    is_landmark = find_measured_genes(reference.genes, source, measured, options)
    validate_landmark_count(is_landmark, source)
    if (landmark_count := int(is_landmark.sum())) < MIN_REFERENCE_GENE_COUNT:
        raise InputError(
            f"{measured[0].path} has {landmark_count} of the reference's genes, and at least "
            f"{MIN_REFERENCE_GENE_COUNT} are needed. If it uses other ids for them, give `genes=` a gene table."
        )
    model = reference.build_profile_model(np.flatnonzero(is_landmark))
    genes = reference.genes.drop(columns="is_landmark", errors="ignore")
    landmarks = FeatureSchema(source, genes[is_landmark], landmark_count, Scale.LOG, model.reference_quantiles)
    targets = FeatureSchema(source, genes[~is_landmark], len(genes) - landmark_count, Scale.LOG)
    return _TrainingSource(model, landmarks, targets, model.landmark_means, reference=reference)
