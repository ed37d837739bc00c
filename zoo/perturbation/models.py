"""Loads any model that can expand signatures."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from zoo.diagnostics.signature_check import MIN_MEASURED_COUNT
from zoo.errors import InputError
from zoo.models.reference.conditional import ConditionalModel
from zoo.models.reference.model import ReferenceModel
from zoo.perturbation.linear_models import FixedWeightsModel, LinearResponseModel


@dataclass(frozen=True, eq=False)
class ExpansionModel:
    name: str  # for messages
    genes: pd.DataFrame
    input_count: int  # any of the first `input_count` genes can be an input
    condition_on: Callable[[np.ndarray], ConditionalModel]  # takes the indices of the measured inputs

    @property
    def min_input_count(self) -> int:
        return min(MIN_MEASURED_COUNT, self.input_count)


def load_expansion_model(source: Any, families: str | None = None) -> ExpansionModel:
    """`source` is None or "builtin", a model's directory, a file of the Broad's weights, or a fitted GeneImputer."""
    model: Any
    if source in (None, "builtin"):
        return _from_reference(ReferenceModel.load_builtin(), "the built-in reference")
    if isinstance(source, str | PathLike):
        # These imports are slow, and most jobs use the built-in reference.
        from zoo.loading import load_model
        from zoo.models.family import resolve_families

        model = load_model(source, resolve_families(families) if families else [])
        name = f"the model {Path(source).name}"
    else:
        model, name = source.ensemble_, "the imputer"
    if model.reference:
        return _from_reference(model.reference, name)
    if model.landmark_genes is None or model.target_genes is None:
        raise InputError(f"The genes of {name} have no names, so they cannot be matched. Fit it with gene names.")
    genes = pd.concat([model.landmark_genes, model.target_genes]).fillna("")
    if model.landmark_model is None:
        return ExpansionModel(
            name, genes, model.n_landmarks, partial(FixedWeightsModel, model.predict, model.landmark_genes)
        )
    condition_on = partial(
        LinearResponseModel, model.predict_transformed, model.landmark_model, model.get_interval_offsets()
    )
    return ExpansionModel(name, genes, model.n_landmarks, condition_on)


def _from_reference(reference: ReferenceModel, name: str) -> ExpansionModel:
    return ExpansionModel(name, reference.genes, len(reference.genes), reference.differential.condition_on)
