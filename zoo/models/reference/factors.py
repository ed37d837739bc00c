"""Low-rank factors: a streaming principal component sketch, 8-bit storage, and conditioning on measured genes."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

# A merge is cubic in the number of buffered rows and discards some variance; these values balance the two.
BUFFER_ROW_COUNT = 1700
OVERSAMPLING_ROW_COUNT = 260
MAX_CODE = 127


@dataclass(frozen=True, eq=False)
class QuantisedMatrix:
    """A matrix stored at one byte per value, with one quantisation step per row."""

    codes: np.ndarray  # int8
    steps: np.ndarray  # (n_rows, 1)

    @classmethod
    def from_array(cls, values: np.ndarray) -> Self:
        steps = np.abs(values).max(axis=1, keepdims=True, initial=1e-12) / MAX_CODE
        return cls(np.rint(values / steps).astype(np.int8), steps.astype(np.float32))

    @cached_property
    def values(self) -> np.ndarray:
        return self.codes * self.steps

    def select_columns(self, indices: np.ndarray) -> np.ndarray:
        """Return `values[:, indices]` without decoding the other columns."""
        return self.codes.take(indices, axis=1) * self.steps


def condition_factors(loadings: np.ndarray, noise: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the posterior covariance of b and the precision of x, for x = S'b + e with b standard normal.

    S is `loadings`, of shape (n_factors, n_measured), and e has the diagonal covariance N = diag(`noise`). The results
    are C = (I + S N^-1 S')^-1 and N^-1 - N^-1 S' C S N^-1.
    """
    weighted = loadings / noise
    posterior = np.linalg.inv(np.eye(len(loadings)) + weighted.astype(np.float64) @ loadings.T).astype(np.float32)
    precision = -weighted.T @ posterior @ weighted
    precision[np.diag_indices_from(precision)] += 1 / noise
    return posterior, precision


def compute_unique_variance(variance: np.ndarray, factors: QuantisedMatrix) -> np.ndarray:
    """Return the part of each gene's `variance` that the factors do not explain."""
    return (variance - np.square(factors.values).sum(axis=0)).clip(0)


def compute_principal_components(rows: np.ndarray, count: int) -> np.ndarray:
    """Return at most `count` leading right singular vectors of `rows`, each scaled by its singular value."""
    return np.linalg.eigh(rows @ rows.T)[1][:, : -count - 1 : -1].T @ rows


class PrincipalComponentSketch:
    """Accumulates rows R in bounded memory, and returns the `count` factors F for which F'F approximates R'R."""

    def __init__(self, count: int) -> None:
        self.count = count
        self._buffer = list[np.ndarray]()

    def add(self, rows: np.ndarray) -> None:
        retained_count = self.count + OVERSAMPLING_ROW_COUNT
        if sum(map(len, self._buffer)) > retained_count + BUFFER_ROW_COUNT:
            self._buffer = [compute_principal_components(np.vstack(self._buffer), retained_count)]
        self._buffer.append(rows.astype(np.float32))

    def compute_factors(self) -> np.ndarray:
        return compute_principal_components(np.vstack(self._buffer), self.count)
