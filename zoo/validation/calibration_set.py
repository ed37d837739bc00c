"""The calibration set (the contest's "offline set"): samples of the target platform, with landmarks and targets."""

import logging
from dataclasses import dataclass, replace
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from zoo.data.annotations import make_annotation_frame, to_strings
from zoo.data.frames import to_matrix
from zoo.data.matrix import Matrix, check_size
from zoo.data.training import MIN_GROUP_COUNT
from zoo.errors import InputError
from zoo.io.tables import read_sample_values
from zoo.messages import format_count, format_truncated_list
from zoo.validation.duplicates import find_unique_samples
from zoo.validation.landmark_reader import FeatureSchema, LandmarkReader
from zoo.validation.pairing import pair_samples
from zoo.validation.read_options import ReadOptions, format_sample
from zoo.validation.scale import validate_scale
from zoo.validation.values import GeneReader, estimate_size_factors, find_nonempty_genes

MIN_SAMPLE_COUNT = 10  # two for each fold
MAX_SAMPLE_COUNT = 5_000  # kernel ridge on the residuals takes cubic time
MIN_DEPTH_GENE_COUNT = 20  # the counts of fewer genes reflect their biology, not the sample's depth

logger = logging.getLogger("genezoo")


@dataclass(frozen=True)
class CalibrationSet:
    landmarks: np.ndarray  # (n_landmarks, n_samples), with NaN for missing values
    targets: np.ndarray  # (n_targets, n_samples), with no NaN
    groups: np.ndarray | None = None  # (n_samples,); the samples of a group stay in one fold
    baseline_scores: np.ndarray | None = None  # (n_targets,); the baseline's ScoreRaw

    def select_samples(self, indices: np.ndarray) -> CalibrationSet:
        """Return a subset. It has no `baseline_scores`, because those describe the full set."""
        groups = None if self.groups is None else self.groups[indices]
        return CalibrationSet(self.landmarks[:, indices], self.targets[:, indices], groups)

    def drop_duplicates(self) -> CalibrationSet:
        indices = find_unique_samples(self.landmarks)
        if not (duplicate_count := self.landmarks.shape[1] - len(indices)):
            return self
        logger.warning(f"Dropped {format_count(duplicate_count, 'duplicate offline sample')}.")
        return self.select_samples(indices)

    def get_validation_error(self) -> str | None:
        """Return why the set cannot be cross-validated, as a phrase that follows "The offline set", or None."""
        sample_count = self.landmarks.shape[1]
        if not MIN_SAMPLE_COUNT <= sample_count <= MAX_SAMPLE_COUNT:
            return f"has {format_count(sample_count, 'sample')}, and needs {MIN_SAMPLE_COUNT} to {MAX_SAMPLE_COUNT:,}"
        if self.groups is not None and (group_count := len(set(self.groups))) < MIN_GROUP_COUNT:
            return f"has {format_count(group_count, 'group')}, and needs at least {MIN_GROUP_COUNT}, or no groups"
        return None


def read_calibration_set(
    landmarks: LandmarkReader, truth: Matrix, target_schema: FeatureSchema, groups: Any, options: ReadOptions
) -> tuple[CalibrationSet, np.ndarray]:
    """Return the calibration set, and the indices in `target_schema` of the targets that `truth` has values for."""
    genes = target_schema.genes
    rows = options.match_rows(genes, target_schema.gene_count, target_schema.source, truth, "targets")
    if genes is not None and (absent_ids := genes.index[rows < 0]).size:
        logger.warning(
            f"{truth.path} lacks {format_count(len(absent_ids), 'target')} ({format_truncated_list(absent_ids)}), "
            "which will not be inferred."
        )
    indices = np.flatnonzero(rows >= 0)
    columns, truth_columns = pair_samples(landmarks.matrix, truth, options)
    check_size(truth.path, len(indices), truth.shape[1], in_memory=True)
    paired_truth = truth.select_samples(truth_columns)
    values = paired_truth.read(rows[indices])
    validate_scale(values, target_schema.scale, truth.path, "truth")
    indices = indices[find_nonempty_genes(truth, rows[indices], np.isnan(values).sum(axis=1), len(columns))]
    del values
    size_factors = estimate_size_factors(paired_truth, rows[indices]) if len(indices) >= MIN_DEPTH_GENE_COUNT else None
    targets = GeneReader.from_matrix(paired_truth, rows[indices], size_factors=size_factors).read()
    group_labels = None if groups is None else _read_groups(groups, landmarks.matrix, columns, options)
    return CalibrationSet(landmarks.read()[:, columns], targets, group_labels), indices


def _read_groups(groups: Any, landmarks: Matrix, columns: np.ndarray, options: ReadOptions) -> np.ndarray:
    """Return the group label of each of `columns`. `groups` is a path, a labelled Series or a sequence."""
    if isinstance(groups, str | PathLike):
        source, labels = groups, read_sample_values(str(groups), landmarks.samples, landmarks.shape[1])
    else:
        source, input_labels = "groups", np.array(to_strings(np.ravel(groups)), object)
        # An empty matrix with the samples of `groups`, so that they are paired by the same rules as the truth's.
        index_matrix = to_matrix(np.zeros((len(input_labels), 1)), source)
        if isinstance(groups, pd.Series | pd.DataFrame):
            index_matrix = replace(index_matrix, sample_table=make_annotation_frame(to_strings(groups.index)))
        landmark_columns, indices = pair_samples(landmarks, index_matrix, ReadOptions(by_position=options.by_position))
        labels = np.full(landmarks.shape[1], "", object)
        labels[landmark_columns] = input_labels[indices]
    labels = labels[columns].astype(str)
    if (labels == "").any():
        sample = format_sample(landmarks.samples, columns[labels == ""][0])
        raise InputError(f"{source} gives no group for {sample} of {landmarks.path}. Give one for each sample.")
    return labels
