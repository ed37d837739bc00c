"""The scikit-learn interface that all classifiers share: input validation, and genes matched by name."""

import logging
from dataclasses import dataclass
from itertools import compress
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, OneToOneFeatureMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_consistent_length, check_is_fitted, validate_data

from zoo.classification import array_inputs, input_validation
from zoo.classification.gene_lookup import match_panel
from zoo.classification.splits import get_study_rows
from zoo.data.annotations import make_numbered_names, to_strings
from zoo.data.frames import to_annotated_matrix
from zoo.data.matrix import Matrix
from zoo.errors import InputError
from zoo.genes.table import GeneTable
from zoo.parallel import limit_blas_threads

_ARRAY_CHECKS: dict[str, Any] = {"dtype": (np.float64, np.float32), "ensure_all_finite": "allow-nan"}
MIN_THREADED_VALUE_COUNT = 10_000_000  # the matrix products of a smaller study are too short to gain from threads

log = logging.getLogger("genezoo")


@dataclass(frozen=True)
class TrainingData:
    """Validated training samples. `values` (n_samples, n_genes) is on each study's published scale."""

    values: np.ndarray
    codes: np.ndarray
    groups: np.ndarray | None
    studies: np.ndarray

    def select_rows(self, rows: np.ndarray) -> TrainingData:
        groups = None if self.groups is None else self.groups[rows]
        return TrainingData(self.values[rows], self.codes[rows], groups, self.studies[rows])


class PanelClassifier(ClassifierMixin, BaseEstimator):
    """A classifier whose predictions read only the genes of its panel, so that `get_support()` is exact."""

    def __init__(self, random_state: int | None = 0) -> None:
        self.random_state = random_state

    def _fit_panel(self, data: TrainingData, seed: int) -> np.ndarray:
        """Fit the model, and return the indices of the genes that its predictions need."""
        raise NotImplementedError

    def _fit(self, X: Any, y: Any, groups: Any, studies: Any) -> Self:
        index, (values, genes) = array_inputs.get_sample_index(X), array_inputs.read_training_values(X)
        y, groups, studies = (
            array_inputs.align_to_samples(annotation, index, name)
            for name, annotation in {"y": y, "groups": groups, "studies": studies}.items()
        )
        array_inputs.check_labels_absent(values, genes, y)
        sample_names = None if index is None else to_strings(index)
        if (is_unlabelled := array_inputs.find_missing_labels(y)).any():
            check_consistent_length(values, y, groups, studies)
            all_names = np.array(sample_names or make_numbered_names(len(is_unlabelled)))
            input_validation.warn_of_unlabelled(all_names[is_unlabelled].tolist(), "y")
            values, groups, studies = (
                None if array is None else np.asarray(array)[~is_unlabelled] for array in (values, groups, studies)
            )
            y, sample_names = list(compress(y, ~is_unlabelled)), all_names[~is_unlabelled].tolist()
        values, labels = validate_data(self, values, y, **_ARRAY_CHECKS)
        check_classification_targets(labels)
        check_consistent_length(labels, groups, studies)
        classes, codes = np.unique(labels, return_inverse=True)
        if len(classes) < 2:
            raise InputError(f"y has only one class, {classes[0]}. A classifier needs two or more.")
        sample_names = sample_names or make_numbered_names(len(values))
        return self.fit_validated(_validate_data(values, codes, groups, studies, sample_names, genes), classes, genes)

    def fit_validated(self, data: TrainingData, classes: Any = None, genes: pd.DataFrame | None = None) -> Self:
        """Fit without validation. `classes` names the codes, and `genes` holds the genes' ids and annotations."""
        self.n_features_in_ = data.values.shape[1]
        self.classes_ = np.unique(data.codes) if classes is None else np.asarray(classes)
        with limit_blas_threads(data.values.size < MIN_THREADED_VALUE_COUNT):
            self.panel_ = self._fit_panel(data, int(check_random_state(self.random_state).randint(2**31 - 1)))
        self.genes_ = None if genes is None else genes.iloc[self.panel_]
        if genes is not None:
            self.feature_names_in_ = genes.index.to_numpy(object)
        return self

    def get_support(self, indices: bool = False) -> np.ndarray:
        """Return the genes on which predictions depend, as a mask (n_genes,) or as indices."""
        check_is_fitted(self)
        return self.panel_.copy() if indices else np.isin(np.arange(self.n_features_in_), self.panel_)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Return the names of the panel's genes. Unnamed genes are called x0, x1 and so on."""
        check_is_fitted(self)
        return OneToOneFeatureMixin.get_feature_names_out(self, input_features)[self.panel_]

    def find_panel_rows(self, matrix: Matrix, table: GeneTable | None = None) -> np.ndarray:
        """Return the panel's row indices in `matrix`: by name or, unless both have gene names, by position."""
        if matrix.genes is not None and self.genes_ is not None:
            return match_panel(self.genes_, matrix.genes, matrix.path, table)
        if matrix.shape[0] != self.n_features_in_:
            raise InputError(
                f"{matrix.path if matrix.genes is None else 'The training file'} has no gene names, so genes are "
                f"matched by position. But {matrix.path} has {matrix.shape[0]:,} and the training file had "
                f"{self.n_features_in_:,}. Give the same genes in the same order, or name them."
            )
        if matrix.genes is not None or self.genes_ is not None:
            log.warning("%s or the model has no gene names, so the genes are assumed in training order.", matrix.path)
        return self.panel_

    def _to_matrix(self, X: Any) -> Matrix:
        check_is_fitted(self)
        if array_inputs.get_sample_index(X) is None:
            X = check_array(X, **_ARRAY_CHECKS)
            if self.genes_ is None:
                validate_data(self, X, reset=False, skip_check_array=True)
        return to_annotated_matrix(X, "X")

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy. A sample with no call counts as an error."""
        y = array_inputs.align_to_samples(y, array_inputs.get_sample_index(X), "y")
        return super().score(X, y, sample_weight)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


def _validate_data(
    values: np.ndarray, codes: np.ndarray, groups: Any, studies: Any, samples: list[str], genes: pd.DataFrame | None
) -> TrainingData:
    study_codes, study_names = pd.factorize(np.zeros(len(codes)) if studies is None else np.asarray(studies))
    if (study_codes < 0).any():
        raise InputError("`studies=` has missing values. Give each sample its study.")
    input_validation.check_values(values, samples, genes, study_codes, "X")
    input_validation.check_confounding(codes, study_codes, list(study_names), "X")
    if np.any([np.isnan(np.fmax.reduce(values[rows])) for rows in get_study_rows(study_codes)], axis=0).all():
        raise InputError("X has no gene that is measured in every study. Give all studies the same type of gene id.")
    groups = input_validation.merge_duplicate_groups(values, groups, study_codes, samples, "X")
    return TrainingData(values, codes, groups, study_codes)
