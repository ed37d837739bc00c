"""The base class of the models that infer every gene's change from a fixed set of measured genes."""

from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np

from zoo.chunks import get_strided_slice
from zoo.diagnostics.noise_floor import NoiseFloorDetector
from zoo.diagnostics.signature_check import SignatureCheck, compute_rms, divide_or_zero
from zoo.models.reference.factors import compute_principal_components, condition_factors
from zoo.preprocessing.landmark_model import LandmarkModel

MAX_DETECTOR_GENE_COUNT = 1000  # the detector's eigendecomposition is cubic in this
# These were selected on replicate L1000 plates.
SPECIFIC_VARIANCE_RATIO = 3  # the variance of gene-specific change over the explained variance
RETAINED_FRACTION_LIMITS = (0.35, 0.6)
DENOISING_DEGREES_OF_FREEDOM = 6


class ConditionalModel(ABC):
    """A Gaussian model in which measured / gene_scale has the covariance S'S + diag(noise), up to a scale factor.

    `measured` always has shape (n_measured, n_signatures), with NaN for missing values. Each signature is treated
    separately, and every result is in the units of its input.
    """

    has_self_check = True
    held_out_variance_ratio = 1.0  # a lower bound on the unique variance in a new study, relative to the fitted one

    def __init__(
        self,
        loadings: np.ndarray,
        unique_variance: np.ndarray,
        added_noise: float,
        gene_scale: np.ndarray,
        prior_slope: float,
    ) -> None:
        """`loadings` is S, of shape (n_factors, n_measured), and noise = `unique_variance` + `added_noise`."""
        self.loadings, self.unique_variance, self.prior_slope = loadings, unique_variance, prior_slope
        self.gene_scale = gene_scale[:, None]
        self.noise = (unique_variance + np.float32(added_noise))[:, None]
        self.posterior, self.precision = condition_factors(loadings, self.noise[:, 0])
        self.landmark_model = LandmarkModel(np.zeros_like(self.noise), np.ones_like(self.noise), self.precision)

    @abstractmethod
    def predict(self, measured: np.ndarray) -> np.ndarray:
        """Return the expected changes, of shape (n_outputs, n_signatures)."""

    @abstractmethod
    def compute_interval_half_widths(self, measured: np.ndarray) -> np.ndarray:
        """Return half the width of each 90% interval, of shape (n_outputs, n_signatures)."""

    @abstractmethod
    def factorise_linear_weights(self) -> tuple[np.ndarray, np.ndarray]:
        """Return A (n_outputs, rank) and B (rank, n_measured), such that A @ B @ measured approximates `predict`."""

    def check(self, measured: np.ndarray) -> SignatureCheck:
        return SignatureCheck.from_signatures(self.landmark_model, measured, self.gene_scale, self.prior_slope)

    def predict_loo(self, measured: np.ndarray) -> np.ndarray:
        """Return each measured value as predicted from the signature's other values."""
        check = self.check(measured)
        return check.slope * check.loo_predictions * check.scale

    def denoise(self, measured: np.ndarray) -> np.ndarray:
        """Return each measured value's conditional mean given the whole signature. Missing values stay NaN.

        A leave-one-out residual is the sum of measurement noise and true gene-specific change. The variance of the
        latter is proportional to the explained variance, which gives the fraction of the residual to retain. Under
        Student's t noise, less of an outlying residual is retained.
        """
        check = self.check(measured)
        residuals, predictions = check.residuals, check.slope * check.loo_predictions
        residual_rms = compute_rms(residuals)
        fraction = SPECIFIC_VARIANCE_RATIO * np.square(divide_or_zero(compute_rms(predictions), residual_rms))
        squares = np.square(divide_or_zero(residuals, residual_rms))
        weights = (DENOISING_DEGREES_OF_FREEDOM + 1) / (DENOISING_DEGREES_OF_FREEDOM + squares)
        return (predictions + fraction.clip(*RETAINED_FRACTION_LIMITS) * weights * residuals) * check.scale

    def compute_eigenvectors(self, count: int) -> np.ndarray:
        """Return at most `count` leading eigenvectors of S'S, as the orthonormal columns of (n_measured, count)."""
        components = compute_principal_components(self.loadings, count).T
        norms = np.linalg.norm(components, axis=0)
        return (components / norms.clip(1e-12))[:, norms > 1e-3 * norms[0]]

    def find_smoothed(self, check: SignatureCheck) -> np.ndarray:
        """Return a mask of shape (n_signatures,) of the signatures that lack independent noise."""
        return self._detector.find_smoothed_samples(check.compressed[self._detector_rows])

    def is_smoothed_batch(self, check: SignatureCheck) -> bool:
        return self._detector.is_smoothed_batch(check.compressed[self._detector_rows])

    @property
    def _detector_rows(self) -> slice:
        return get_strided_slice(len(self.noise), MAX_DETECTOR_GENE_COUNT)

    @cached_property
    def _detector(self) -> NoiseFloorDetector:
        loadings = self.loadings[:, self._detector_rows]
        unique_variance = self.held_out_variance_ratio * self.unique_variance[self._detector_rows]
        return NoiseFloorDetector.from_covariance(loadings.T @ loadings + np.diag(unique_variance))
