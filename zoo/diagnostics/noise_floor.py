"""Detection of smoothed input, such as a model's predictions or a low-rank approximation.

The leave-one-out check assumes that each gene has independent measurement noise. Without it, the genes predict one
another far better than they predict unmeasured genes, so the check is too high and its intervals are too narrow.
Independent noise has equal power in every direction, so it sets a floor on the power along the covariance's trailing
eigenvectors. A sample's noise floor is its mean square along those, divided by its mean square over all genes.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

MIN_GENE_COUNT = 100  # with fewer genes, the trailing eigenvectors are too few for a stable estimate
TRAILING_FRACTION = 0.25
# Fractions of the noise floor that the covariance implies. Real signatures and batches of them exceed these.
MIN_SAMPLE_FLOOR, MIN_BATCH_FLOOR = 0.24, 0.8
MIN_BATCH_SIZE = 10  # samples needed to apply MIN_BATCH_FLOOR to their median
# A batch is rank-deficient if the median eigenvalue of its samples' cosine matrix is below this. Real ones exceed .05.
MIN_MEDIAN_EIGENVALUE = 0.002
MIN_RANK_TEST_SIZE = 30  # a smaller batch may be all pairwise contrasts of a few measured conditions


@dataclass(frozen=True, eq=False)
class NoiseFloorDetector:
    """Detects samples without independent noise. Inputs are standardised deviations of shape (n_genes, n_samples)."""

    trailing_eigenvectors: np.ndarray  # (n_genes, n_trailing)
    expected_floor: float

    @classmethod
    def from_covariance(cls, covariance: np.ndarray) -> Self:
        """Build the detector from the covariance of standardised measurements, without any added regularisation."""
        eigenvalues, eigenvectors = np.linalg.eigh(covariance)
        count = max(int(TRAILING_FRACTION * len(covariance)), 1)
        return cls(eigenvectors[:, :count].astype(np.float32), float(eigenvalues[:count].mean() / eigenvalues.mean()))

    def compute_relative_floor(self, standardised: np.ndarray) -> np.ndarray:
        """Return each sample's noise floor over `expected_floor`; NaN for a zero sample or too few genes."""
        values = np.nan_to_num(standardised)
        trailing_power = np.square(self.trailing_eigenvectors.T @ values).mean(axis=0)
        expected_power = self.expected_floor * np.square(values).mean(axis=0)
        return trailing_power / np.where((expected_power > 0) & (len(values) >= MIN_GENE_COUNT), expected_power, np.nan)

    def find_smoothed_samples(self, standardised: np.ndarray) -> np.ndarray:
        """Return a boolean mask of shape (n_samples,). Each sample is tested separately."""
        return self.compute_relative_floor(standardised) < MIN_SAMPLE_FLOOR

    def is_smoothed_batch(self, standardised: np.ndarray) -> bool:
        """Test a batch, or a subsample of a few hundred of its samples. This detects weaker smoothing."""
        floors = self.compute_relative_floor(standardised)
        floors = floors[np.isfinite(floors)]
        return len(floors) >= MIN_BATCH_SIZE and bool(np.median(floors) < MIN_BATCH_FLOOR)


def is_rank_deficient(values: np.ndarray) -> bool:
    """Return whether the distinct columns of `values` (n_genes, n_samples) span under half as many dimensions.

    This detects a low-rank model's output whatever data the model was fitted on. At most n_genes / 2 columns are used.
    """
    columns = np.unique(np.nan_to_num(values[:, : len(values) // 2]), axis=1)
    norms = np.linalg.norm(columns, axis=0)
    columns = columns[:, norms > 0] / norms[norms > 0]
    count = columns.shape[1]
    if count < MIN_RANK_TEST_SIZE:
        return False
    return bool(np.linalg.eigvalsh(columns.T @ columns)[count // 2] < MIN_MEDIAN_EIGENVALUE)
