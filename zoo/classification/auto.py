"""The automatic classifier: a short, self-normalising gene panel with a reject option."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from zoo.classification.alignment import Alignment, AlignMethod
from zoo.classification.array_inputs import get_sample_index, get_sample_names
from zoo.classification.equation import EQUATION_FILE_NAME, build_equation, serialise_equation
from zoo.classification.estimator import PanelClassifier, TrainingData
from zoo.classification.input_validation import check_magnitude
from zoo.classification.panel_model import fit_panel_model
from zoo.classification.predictions import Predictions
from zoo.classification.state import ClassifierState
from zoo.data.matrix import Matrix
from zoo.io.gene_table import load_gene_table
from zoo.persistence.schemas.classifier import CLASSIFIER_SCHEMA
from zoo.persistence.serialisation import load_model, save_model


class AutoClassifier(PanelClassifier):
    """A sparse linear classifier without hyperparameters.

    `X` is an array, a DataFrame or AnnData of shape (n_samples, n_genes), logged or not, with NaN for missing values.
    For prediction, a DataFrame or AnnData needs only the panel's genes, in any order. The prediction methods take:

    - `align`: for samples from another laboratory, "cohort" if they include every class, or "controls".
    - `genes`: a gene table that translates the ids of `X`.
    - `controls`: the known controls, as a boolean mask, sample names, or "FIELD=VALUE" for a metadata column of `X`.
    - `control_class`: their class, if neither VALUE nor the class names identify it.
    """

    def fit(self, X: Any, y: Any, groups: Any = None, studies: Any = None) -> Self:
        """Fit the classifier. `groups` gives each sample's patient, and `studies` its study, which sets its scale."""
        return self._fit(X, y, groups, studies)

    def _fit_panel(self, data: TrainingData, seed: int) -> np.ndarray:
        self.model_, panel = fit_panel_model(data, seed)
        self.metadata_: dict[str, Any] = {}
        return panel

    @property
    def class_names(self) -> list[str]:
        return [str(name) for name in self.classes_]

    def predict(
        self, X: Any, align: AlignMethod = None, genes: Any = None, *, controls: Any = None, control_class: Any = None
    ) -> np.ndarray:
        """Return each sample's class. A sample with no call gets "", or -1 if the classes are numbers."""
        codes = self.predict_matrix(self._to_matrix(X), Alignment(align, controls, control_class), genes).codes
        if (codes >= 0).all():
            return self.classes_[codes]
        no_call = "" if isinstance(self.classes_[0], str) else min(-1, int(self.classes_[0]) - 1)
        return np.append(self.classes_, no_call)[codes]

    def predict_proba(
        self, X: Any, align: AlignMethod = None, genes: Any = None, *, controls: Any = None, control_class: Any = None
    ) -> np.ndarray:
        """Return probabilities (n_samples, n_classes). Those of a sample with no call are shrunk towards uniform."""
        return self.predict_matrix(self._to_matrix(X), Alignment(align, controls, control_class), genes).probabilities

    def calls(
        self, X: Any, align: AlignMethod = None, genes: Any = None, *, controls: Any = None, control_class: Any = None
    ) -> pd.DataFrame:
        """Return the table that `genezoo classify predict` writes: label and probabilities, empty without a call."""
        alignment, index = Alignment(align, controls, control_class), get_sample_index(X)
        table = self.predict_matrix(self._to_matrix(X), alignment, genes, require_scores=True).to_frame(self.classes_)
        return table if index is None else table.set_axis(index)

    def predict_matrix(
        self, matrix: Matrix, alignment: Alignment, genes: Any = None, require_scores: bool = False
    ) -> Predictions:
        """Return the predictions for `matrix`, and warn of the samples with no call.

        With `require_scores`, raise InputError if every sample is empty or on the wrong scale.
        """
        rows, sample_names = self.find_panel_rows(matrix, load_gene_table(genes)), get_sample_names(matrix)
        if alignment.method:
            predictions = alignment.predict(self.model_, self.class_names, matrix, rows)
        else:
            values = matrix.read(rows).T
            check_magnitude(values, sample_names, self.genes_, matrix.path)
            predictions = self.model_.predict(values)
        if require_scores:
            predictions.check_any_scored(matrix.path)
        predictions.log_warnings(sample_names, matrix.path)
        return predictions

    def get_equation(self) -> dict[str, Any]:
        """Return the content of `equation.json`, with NumPy arrays in place of lists of numbers."""
        check_is_fitted(self)
        return build_equation(self.model_, self.get_feature_names_out().tolist(), self.class_names)

    def save(self, directory: str | os.PathLike[str], artifacts: Mapping[str, bytes] | None = None) -> None:
        """Write the model, its `metadata_`, its equation and the files `artifacts`. Nothing is pickled."""
        artifacts = {EQUATION_FILE_NAME: serialise_equation(self.get_equation()), **(artifacts or {})}
        state = ClassifierState(
            random_state=self.random_state if isinstance(self.random_state, int) else None,
            classes=self.classes_.tolist(),
            gene_count=self.n_features_in_,
            gene_ids=None if self.genes_ is None else list(self.feature_names_in_),
            panel_indices=self.panel_,
            panel_genes=self.genes_,
            model=self.model_,
            metadata=self.metadata_,
        )
        save_model(Path(directory), CLASSIFIER_SCHEMA, state, artifacts)

    @classmethod
    def load(cls, directory: str | os.PathLike[str]) -> Self:
        """Return the classifier that `save` or `genezoo classify train` wrote to `directory`."""
        state: ClassifierState = load_model(Path(directory), CLASSIFIER_SCHEMA)
        classifier = cls(state.random_state)
        classifier.classes_, classifier.n_features_in_ = np.array(state.classes), state.gene_count
        classifier.panel_, classifier.genes_ = state.panel_indices, state.panel_genes
        classifier.model_, classifier.metadata_ = state.model, state.metadata
        if state.gene_ids is not None:
            classifier.feature_names_in_ = np.array(state.gene_ids, dtype=object)
        return classifier
