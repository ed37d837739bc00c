"""Standardised training landmarks, with their Gram matrix and principal axes."""

from functools import cached_property

import numpy as np

from zoo.chunks import split_into_chunks
from zoo.linalg.solvers import Spectrum
from zoo.parallel import map_row_chunks

SAMPLE_CHUNK_SIZE = 4096  # Bounds the size of temporaries that would otherwise be as large as the landmarks.


class StandardisedLandmarks:
    """`values` has shape (n_landmarks, n_samples), and rows of mean 0 and standard deviation 1.

    `mean` and `std` have shape (n_landmarks, 1). A constant landmark has `std` 1.
    """

    def __init__(self, landmarks: np.ndarray) -> None:
        self.mean, self.std = np.empty((2, len(landmarks), 1), np.float32)
        self.values: np.ndarray = np.empty(landmarks.shape, np.float32)

        def standardise_rows(rows: slice) -> None:
            self.mean[rows] = landmarks[rows].mean(axis=1, keepdims=True, dtype=np.float64)
            centred = np.subtract(landmarks[rows], self.mean[rows], out=self.values[rows])
            std = np.sqrt(np.square(centred).mean(axis=1, keepdims=True))
            self.std[rows] = np.where(std > 0, std, 1)
            centred /= self.std[rows]

        map_row_chunks(standardise_rows, landmarks.shape)

    @cached_property
    def gram(self) -> np.ndarray:
        """`values @ values.T` in float64."""
        gram = np.zeros((len(self.values),) * 2)
        for samples in split_into_chunks(self.values.shape[1], SAMPLE_CHUNK_SIZE):
            chunk = self.values[:, samples].astype(np.float64)
            gram += chunk @ chunk.T
        return gram

    @cached_property
    def spectrum(self) -> Spectrum:
        return Spectrum.from_matrix(self.gram)

    def get_principal_axes(self, n_components: int) -> np.ndarray:
        """Return the leading principal axes in float32, with shape (n_components, n_landmarks)."""
        return np.ascontiguousarray(self.spectrum.vectors[:, :n_components].T, np.float32)
