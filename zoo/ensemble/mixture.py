"""The per-gene weighted sum of fitted families."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from zoo.ensemble.residual_ridge import predict_residuals
from zoo.ensemble.tail_shrinkage import TailShrinkage
from zoo.models.family import FittedFamily
from zoo.parallel import BLAS_COLUMN_MULTIPLE, map_row_chunks

MAX_SUBSET_FRACTION = 0.9  # A copy of a model for a larger fraction of its targets is not worth the memory.


@dataclass(frozen=True)
class Mixture:
    """The prediction is `offset` + the weighted sum of the families' predictions + the predicted residuals.

    `weights` maps a family's name to an array of shape (n_targets,). `residual_model` is a state for
    `predict_residuals`. If there is a `tail_shrinkage`, its inverse is applied last.
    """

    weights: dict[str, np.ndarray]
    offset: np.ndarray
    residual_model: dict[str, Any] | None = None
    tail_shrinkage: TailShrinkage | None = None


class _Member(NamedTuple):
    """A model with the weight of each of its outputs. `indices` are the targets that it predicts, or None for all."""

    model: FittedFamily
    weights: np.ndarray
    indices: np.ndarray | None = None

    def drop_unused_targets(self) -> _Member:
        indices = np.flatnonzero(self.weights)
        model = self.model.select_targets(indices) if len(indices) < MAX_SUBSET_FRACTION * len(self.weights) else None
        return _Member(model, self.weights[indices], indices) if model else self

    def add_prediction(self, values: np.ndarray, landmarks: np.ndarray) -> None:
        prediction = self.model.predict(landmarks)

        def add_rows(rows: slice) -> None:
            values[rows if self.indices is None else self.indices[rows]] += self.weights[rows, None] * prediction[rows]

        map_row_chunks(add_rows, prediction.shape)


@dataclass(frozen=True)
class MixturePredictor:
    """A `Predictor` for a mixture of `models`. `mean` and `std` standardise the residual model's input."""

    mixture: Mixture
    models: Sequence[FittedFamily]
    mean: np.ndarray
    std: np.ndarray

    @cached_property
    def _members(self) -> list[_Member]:
        return [_Member(model, self.mixture.weights[model.family.name]).drop_unused_targets() for model in self.models]

    def predict(self, landmarks: np.ndarray) -> np.ndarray:
        """Return the targets, with shape (n_targets, n_samples), for complete landmarks in the training set's units."""
        n_samples, mixture = landmarks.shape[1], self.mixture
        # The padding makes the rounding of a sample's prediction independent of the batch size.
        landmarks = np.pad(landmarks, ((0, 0), (0, -n_samples % BLAS_COLUMN_MULTIPLE)), "edge")
        if mixture.residual_model:
            values = predict_residuals(mixture.residual_model, (landmarks - self.mean) / self.std)
            values += mixture.offset[:, None]
        else:
            values = np.repeat(mixture.offset[:, None], landmarks.shape[1], axis=1)
        for member in self._members:
            member.add_prediction(values, landmarks)
        return (mixture.tail_shrinkage.inverse_transform(values) if mixture.tail_shrinkage else values)[:, :n_samples]
