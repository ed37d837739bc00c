"""A batch of landmarks in a transform pipeline, and the protocol of the pipeline's steps."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np


@dataclass(frozen=True)
class LandmarkBatch:
    """Matrices have shape (n_landmarks, n_samples), and vectors (n_samples,)."""

    measured: np.ndarray  # the input of the pipeline
    values: np.ndarray  # the landmarks after the steps so far
    flat_sample: np.ndarray  # (n_landmarks, 1): a sample whose genes are all equal, after the steps so far
    output_scale: np.ndarray  # the size of one unit of `values` in the units of `measured`
    is_adapted: np.ndarray  # whether the sample is treated as not from the training platform
    shift_weight: np.ndarray  # from 0 for the training platform's noise to 1 for another platform's
    loo_predictions: np.ndarray | None = None

    @classmethod
    def from_landmarks(cls, landmarks: np.ndarray, is_cross_platform: bool = False) -> LandmarkBatch:
        is_adapted = np.full(landmarks.shape[1], is_cross_platform)
        flat_sample, output_scale = np.zeros((len(landmarks), 1), np.float32), np.ones(len(is_adapted), np.float32)
        return cls(landmarks, landmarks, flat_sample, output_scale, is_adapted, is_adapted.astype(np.float32))


class Transform(Protocol):
    """A fitted pipeline step. Its result for a sample does not depend on the other samples of the batch."""

    def transform(self, batch: LandmarkBatch) -> tuple[LandmarkBatch, Any]:
        """Return the transformed batch, and the state that `inverse_transform` needs for these samples."""

    def inverse_transform(self, targets: np.ndarray, state: Any) -> np.ndarray:
        """Return `targets`, of shape (n_targets, n_samples), in the units before this step. May modify `targets`."""
