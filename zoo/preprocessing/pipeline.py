"""The transform pipeline: measured landmarks to a model's input, and its prediction back to the measured units."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from zoo.preprocessing.batch import LandmarkBatch, Transform
from zoo.preprocessing.landmark_model import LandmarkModel
from zoo.preprocessing.trend import TrendCorrection


@dataclass(frozen=True)
class TransformedBatch:
    values: np.ndarray  # the model's input: shape (n_landmarks, n_samples), without NaN
    normalised: np.ndarray  # the landmarks between the two stages of the pipeline, with NaN
    loo_predictions: np.ndarray  # of `normalised`
    flat_sample: np.ndarray  # a sample whose genes are all equal, in the units of `normalised`
    output_scale: np.ndarray  # (n_samples,): the size of one model unit in output units
    is_cross_platform: np.ndarray  # (n_samples,)
    states: list[Any]  # of each step


@dataclass(frozen=True)
class TransformPipeline:
    """Two stages of steps, with the leave-one-out predictions between them, and then imputation.

    `normalisers` bring the landmarks to the model's units. `correctors` and `trend` remove what remains of another
    platform. They follow the leave-one-out predictions, whose errors therefore include that platform's biases.
    """

    landmark_model: LandmarkModel
    normalisers: Sequence[Transform] = ()
    correctors: Sequence[Transform] = ()
    trend: TrendCorrection | None = None
    is_cross_platform: bool = False  # every sample is; otherwise a normaliser may flag some
    restores_units: bool = True  # False if the model was calibrated to predict in the output's units

    def transform(self, landmarks: np.ndarray) -> TransformedBatch:
        """Transform `landmarks`, of shape (n_landmarks, n_samples), which may contain NaN."""
        batch, states = LandmarkBatch.from_landmarks(landmarks, self.is_cross_platform), []
        for step in self.normalisers:
            batch, state = step.transform(batch)
            states.append(state)
        normalised, loo_predictions = batch, self._predict_loo(batch)
        batch = replace(batch, loo_predictions=loo_predictions)
        for step in self._second_stage:
            batch, state = step.transform(batch)
            states.append(state)
        return TransformedBatch(
            values=self.landmark_model.impute_missing(batch.values),
            normalised=normalised.values,
            loo_predictions=loo_predictions,
            flat_sample=normalised.flat_sample,
            output_scale=batch.output_scale if self.restores_units else np.ones_like(batch.output_scale),
            is_cross_platform=batch.shift_weight > 0,
            states=states,
        )

    def inverse_transform(self, targets: np.ndarray, batch: TransformedBatch) -> np.ndarray:
        """Return the prediction `targets` of `batch` in output units. May modify `targets`."""
        if self.restores_units:
            steps = [*self.normalisers, *self._second_stage]
            for step, state in zip(reversed(steps), reversed(batch.states), strict=True):
                targets = step.inverse_transform(targets, state)
        return targets

    @property
    def _second_stage(self) -> list[Transform]:
        return [*self.correctors, *([self.trend] if self.trend else [])]

    def _predict_loo(self, batch: LandmarkBatch) -> np.ndarray:
        """Interpolate by `shift_weight` between the training platform's model and the noisier one of `trend`."""
        if self.trend and self.is_cross_platform:
            return self.trend.noisy_model.predict_loo(batch.values)
        predictions = batch.loo_predictions
        if predictions is None:
            predictions = self.landmark_model.predict_loo(batch.values)
        if self.trend and (is_shifted := batch.shift_weight > 0).any():
            noisy_predictions = self.trend.noisy_model.predict_loo(batch.values[:, is_shifted])
            predictions[:, is_shifted] += batch.shift_weight[is_shifted] * (
                noisy_predictions - predictions[:, is_shifted]
            )
        return predictions
