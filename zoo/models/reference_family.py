"""A reference as a model family: its correlations between genes, with the training set's means and SDs."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import ClassVar

import numpy as np
import pandas as pd

from zoo.genes.matching import match_genes
from zoo.models.family import Params, State, get_default_params
from zoo.models.ols import LinearFamily
from zoo.models.reference.expression import ProfileModel
from zoo.models.reference.model import ReferenceModel
from zoo.models.ridge import Ridge
from zoo.models.statistics import TrainingStatistics

BUILTIN = "builtin"
MIN_MATCHED_LANDMARK_COUNT = 20
MIN_MATCHED_FRACTION = 0.5  # of the landmarks; with fewer, the names most likely match by accident


@dataclass(frozen=True, eq=False)
class MatchedReference:
    """A reference, and the index in its genes of each landmark and target of a task, or -1."""

    model: ReferenceModel
    landmark_indices: np.ndarray
    target_indices: np.ndarray

    @classmethod
    def from_genes(
        cls, model: ReferenceModel, landmark_genes: pd.DataFrame, target_genes: pd.DataFrame
    ) -> MatchedReference:
        indices = match_genes(pd.concat([landmark_genes, target_genes]).fillna(""), model.genes)
        indices[pd.Index(indices).duplicated()] = -1
        return cls(model, *np.split(indices, [len(landmark_genes)]))

    @cached_property
    def profile_model(self) -> ProfileModel:
        """The model of all other genes of the reference, given the matched landmarks."""
        return self.model.build_profile_model(self.landmark_indices[self.landmark_indices >= 0])

    @property
    def target_rows(self) -> np.ndarray:
        """The row in `profile_model` of each matched target."""
        other_genes = np.setdiff1d(np.arange(len(self.model.genes)), self.landmark_indices)
        return np.searchsorted(other_genes, self.target_indices[self.target_indices >= 0])

    @property
    def has_all_genes(self) -> bool:
        return bool(min(self.landmark_indices.min(), self.target_indices.min()) >= 0)

    def find_training_samples(self, landmarks: np.ndarray) -> np.ndarray:
        """Return a mask of the columns of `landmarks` that the reference was fitted on."""
        return self.model.find_training_samples(landmarks, self.landmark_indices)


def match_reference(
    params: Params, landmark_genes: pd.DataFrame | None, target_genes: pd.DataFrame | None
) -> MatchedReference | None:
    """Return the reference that the family's `params` name, or None if it lacks these genes or they have no names."""
    if landmark_genes is None or target_genes is None:
        return None
    source = params.get("source", BUILTIN)
    model = ReferenceModel.load_builtin() if source == BUILTIN else ReferenceModel.load(Path(source))
    reference = MatchedReference.from_genes(model, landmark_genes, target_genes)
    min_count = max(MIN_MATCHED_LANDMARK_COUNT, MIN_MATCHED_FRACTION * len(landmark_genes))
    has_genes = (reference.landmark_indices >= 0).sum() >= min_count and (reference.target_indices >= 0).any()
    return reference if has_genes else None


class ReferenceFamily(LinearFamily):
    """Predicts each standardised target with the reference's weights, and a target that it lacks with ridge."""

    name = "reference"
    defaults: ClassVar[Params] = {"source": BUILTIN}  # or a reference's directory

    def __init__(self, reference: MatchedReference | None = None) -> None:
        self.reference = reference

    def fit(self, shared: TrainingStatistics, params: Params, seed: int) -> State:
        reference = self.reference
        if reference and (reference.target_indices >= 0).all():
            weights = np.zeros((shared.n_targets, len(reference.landmark_indices)), np.float32)
        else:
            weights = Ridge().fit(shared, get_default_params(Ridge(), shared.has_domain_shift), seed)["weights"]
        if reference:
            model, is_landmark = reference.profile_model, reference.landmark_indices >= 0
            targets, rows = np.flatnonzero(reference.target_indices >= 0), reference.target_rows
            scales = np.sqrt(shared.moments.squares[targets] / shared.n_samples) / model.std[rows]
            weights[targets] = 0
            weights[np.ix_(targets, is_landmark)] = scales[:, None] * model.weights[rows]
        return {"mean": shared.moments.mean, "weights": weights}
