"""The reference model: a collection's covariance between genes, which infers any gene from any others."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

from zoo.errors import InputError
from zoo.models.reference.differential import DifferentialFactorModel
from zoo.models.reference.expression import ExpressionFactorModel, ProfileModel
from zoo.models.reference.fingerprints import SampleFingerprints
from zoo.persistence.schemas.reference import REFERENCE_SCHEMA
from zoo.persistence.serialisation import load_model, save_model

BUILTIN_DIRECTORY = Path(__file__).with_name("builtin")


@dataclass(frozen=True, eq=False)
class ReferenceModel:
    genes: pd.DataFrame
    differential: DifferentialFactorModel
    expression: ExpressionFactorModel | None  # None if it was fitted on signatures only
    fingerprints: SampleFingerprints | None  # None without expression samples, and in formats 1 and 2
    metadata: dict[str, int]  # the numbers of samples, signatures and studies

    @classmethod
    @cache
    def load_builtin(cls) -> ReferenceModel:
        return cls.load(BUILTIN_DIRECTORY)

    @classmethod
    def load(cls, directory: Path) -> ReferenceModel:
        return load_model(directory, REFERENCE_SCHEMA)

    def save(self, directory: Path) -> None:
        save_model(directory, REFERENCE_SCHEMA, self)

    def get_expression_model(self) -> ExpressionFactorModel:
        if self.expression is None:
            raise InputError(
                "This reference was fitted on signatures only, so it cannot predict expression profiles. Use it with "
                "`genezoo expand` or `genezoo signatures`, or fit it again with expression files."
            )
        return self.expression

    def build_profile_model(self, measured_indices: np.ndarray) -> ProfileModel:
        """Return the model that predicts the expression of all other genes from these rows of `genes`."""
        return self.get_expression_model().condition_on(measured_indices)

    def find_training_samples(self, values: np.ndarray, gene_indices: np.ndarray) -> np.ndarray:
        """Return a mask of shape (n_samples,) of the samples that the reference was probably fitted on.

        `values` is expression of shape (n_genes, n_samples). `gene_indices` gives each row's index in `genes`, or -1.
        """
        if self.fingerprints is None:
            return np.zeros(values.shape[1], bool)
        return self.fingerprints.find_matches(values, gene_indices)
