"""Cosine similarity of signatures, plain or whitened by a sample of the library. Arrays are signatures x genes.

Most signatures of a library share a few directions, such as growth arrest or a plate effect, and these say little about
any one treatment. Whitening scales principal axis k of the library by sqrt((r + w_min) / (r + w_k)), where w are the
leading eigenvalues of the sample's cosine matrix and r is WHITENING_RIDGE. All other directions keep their length.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

AXIS_COUNT = 24  # 16 to 200 retrieve equally well, and each costs one more column of the product with the library
WHITENING_RIDGE = 2  # the mean eigenvalue is 1, so directions that only one or two signatures follow are hardly scaled
CLIP_RMS_MULTIPLE = 1.5
MIN_SQUARED_NORM = 1e-30


def clip_outliers(signatures: np.ndarray) -> np.ndarray:
    """Return `signatures`, clipped in place to CLIP_RMS_MULTIPLE times each one's root mean square."""
    limits = CLIP_RMS_MULTIPLE * np.sqrt(np.vecdot(signatures, signatures) / signatures.shape[1])[:, None]
    return np.maximum(np.minimum(signatures, limits, out=signatures), -limits, out=signatures)


def _compute_norms(signatures: np.ndarray) -> np.ndarray:
    return np.sqrt(np.maximum(np.vecdot(signatures, signatures), MIN_SQUARED_NORM))[:, None]


@dataclass(frozen=True)
class LibraryGeometry:
    """The leading principal axes of a library, and the inner product that scales them."""

    axes: np.ndarray  # (n_axes, n_genes), orthonormal
    variances: np.ndarray  # (n_axes,): the share of a signature's squared norm along each axis, above the noise floor
    squared_scales: np.ndarray  # (n_axes,), all 1 without whitening

    @classmethod
    def fit(cls, sample: np.ndarray, *, whiten: bool) -> Self:
        """Return the geometry of `sample`, of shape (n_signatures, n_genes)."""
        unit_sample = sample / _compute_norms(sample)
        eigenvalues, eigenvectors = np.linalg.eigh(unit_sample @ unit_sample.T)
        is_leading = (eigenvalues > 1e-2) & (np.arange(len(sample)) >= len(sample) - AXIS_COUNT)
        eigenvalues, eigenvectors = eigenvalues[is_leading], eigenvectors[:, is_leading]
        floor = eigenvalues.min(initial=len(sample))
        squared_scales = (WHITENING_RIDGE + floor) / (WHITENING_RIDGE + eigenvalues)
        axes = (eigenvectors / np.sqrt(eigenvalues)).T @ unit_sample
        return cls(axes, (eigenvalues - floor) / len(sample), squared_scales if whiten else np.ones_like(eigenvalues))

    def prepare_queries(self, queries: np.ndarray) -> np.ndarray:
        """Return vectors, shaped as `queries`, whose plain product with a signature is the scaled inner product."""
        unit_queries = queries / _compute_norms(queries)
        duals = unit_queries + (unit_queries @ self.axes.T * (self.squared_scales - 1)) @ self.axes
        return duals / np.sqrt(np.maximum(np.vecdot(duals, unit_queries), MIN_SQUARED_NORM))[:, None]

    def measure(self, signatures: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each signature's scaled norm and its hubness, both of shape (n_signatures,).

        Hubness is the root mean square cosine that a signature is expected to have with the library's others.
        """
        norms = _compute_norms(signatures)
        squared_projections = np.square(signatures @ self.axes.T / norms)
        squared_ratios = np.maximum(1 + squared_projections @ (self.squared_scales - 1), MIN_SQUARED_NORM)
        shared_variances = squared_projections @ (self.variances * self.squared_scales**2) / squared_ratios
        return norms[:, 0] * np.sqrt(squared_ratios), np.sqrt(shared_variances + 1 / signatures.shape[1])
