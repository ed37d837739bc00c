"""The leave-one-out check of signatures. Matrices have shape (n_measured, n_signatures), with NaN if missing."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from zoo.diagnostics.intervals import compute_conformal_quantile
from zoo.diagnostics.leave_one_out import compute_loo_correlation
from zoo.preprocessing.landmark_model import LandmarkModel, estimate_slopes

MIN_MEASURED_COUNT = 10  # fewer genes cannot predict one another
SLOPE_PRIOR_STD = 0.3  # the standard deviation of slopes in held-out studies
MIN_SLOPE = 0.1  # the expected change of a noise signature is zero, but its genes keep a ranking
COMPRESSION_SCALE = 1.5  # standardised values beyond this have less influence on the prediction of other genes
NOISE_CRITICAL_VALUE = 3.3  # pure noise exceeds this, divided by sqrt(n_measured), with a probability below .01


@dataclass(frozen=True, eq=False)
class SignatureCheck:
    """Each measured gene predicted from the others. A signature equals `standardised * scale`."""

    model: LandmarkModel
    standardised: np.ndarray  # each column has a mean square of 1
    gene_scale: np.ndarray
    rms: np.ndarray  # (n_signatures,): the root mean square of signature / gene_scale
    prior_slope: float

    @classmethod
    def from_signatures(
        cls, model: LandmarkModel, measured: np.ndarray, gene_scale: np.ndarray, prior_slope: float
    ) -> Self:
        scaled = measured / gene_scale
        rms = compute_rms(scaled)
        return cls(model, divide_or_zero(scaled, rms), gene_scale, rms, prior_slope)

    @property
    def scale(self) -> np.ndarray:
        return self.gene_scale * self.rms

    @cached_property
    def compressed(self) -> np.ndarray:
        """The standardised values with outliers compressed: the input of every linear prediction."""
        magnitudes = np.abs(self.standardised) / COMPRESSION_SCALE
        arcsinh = np.log(magnitudes + np.sqrt(magnitudes * magnitudes + 1))  # np.arcsinh is vectorised only on AVX-512
        return np.copysign(COMPRESSION_SCALE * arcsinh, self.standardised)

    @cached_property
    def loo_predictions(self) -> np.ndarray:
        """The leave-one-out predictions of `compressed`."""
        return self.model.predict_loo(self.compressed)

    @cached_property
    def slope(self) -> np.ndarray:
        """Each signature's regression slope of `standardised` on `loo_predictions`, shrunk toward `prior_slope`."""
        slopes = estimate_slopes(self.standardised, self.loo_predictions, self.prior_slope, SLOPE_PRIOR_STD**-2)
        return slopes.clip(MIN_SLOPE)

    @property
    def residuals(self) -> np.ndarray:
        """The leave-one-out residuals of `standardised`."""
        return self.standardised - self.slope * self.loo_predictions

    def compute_correlation(self) -> np.ndarray:
        """Return each signature's correlation with its leave-one-out predictions, in the input's units."""
        return compute_loo_correlation(self.standardised * self.gene_scale, self.loo_predictions * self.gene_scale)

    def compute_interval_multiplier(self, error_std: np.ndarray) -> np.ndarray:
        """Return, for each signature, the multiple of `error_std` that bounds 90% of new genes' errors."""
        return compute_conformal_quantile(np.abs(self.residuals) * self.scale / error_std)


def compute_rms(values: np.ndarray) -> np.ndarray:
    """Return the root mean square of each column's finite values, or 0 if it has none."""
    is_observed = np.isfinite(values)
    counts = is_observed.sum(axis=0, dtype=np.float32).clip(1)
    return np.sqrt(np.square(np.where(is_observed, values, 0)).sum(axis=0) / counts)


def divide_or_zero(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    """Return the quotient, with 0 where `denominator` is not positive, so that a zero signature stays zero."""
    return numerator / np.where(denominator > 0, denominator, np.float32(np.inf))


def is_noise(loo_correlation: np.ndarray, measured_count: np.ndarray) -> np.ndarray:
    return loo_correlation < NOISE_CRITICAL_VALUE / np.sqrt(measured_count)
