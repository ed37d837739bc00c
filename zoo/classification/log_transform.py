"""The log transform, clipping and mean imputation that precede every classifier."""

from dataclasses import dataclass

import numpy as np

from zoo.validation.scale import detect_scale

SUBSAMPLE_SIZE = 20_000  # values; enough to detect the scale and estimate the noise
MIN_NEGATIVE_FRACTION = 0.01  # fewer negative intensities are isolated errors, not an estimate of the noise


@dataclass(frozen=True)
class GeneRange:
    """Each gene's minimum, maximum and mean in training. All have shape (n_genes,)."""

    low: np.ndarray
    high: np.ndarray
    mean: np.ndarray

    @classmethod
    def fit_and_impute(cls, logs: np.ndarray) -> GeneRange:
        """Return the range of `logs`, and replace its NaN values in place by their gene's mean."""
        low, high = np.nan_to_num(np.fmin.reduce(logs)), np.nan_to_num(np.fmax.reduce(logs))
        is_missing = np.isnan(logs)
        logs[is_missing] = 0
        observed_counts = np.maximum(len(logs) - is_missing.sum(axis=0), 1)
        mean = np.clip(logs.sum(axis=0, dtype=float) / observed_counts, low, high).astype(logs.dtype)
        np.copyto(logs, mean, where=is_missing)
        return cls(low, high, mean)

    def transform(self, logs: np.ndarray) -> np.ndarray:
        """Return `logs` in float64, clipped to the range and with NaN replaced by the mean."""
        return np.where(np.isnan(logs), self.mean, np.clip(logs, self.low, self.high)).astype(float)

    def select_genes(self, genes: np.ndarray) -> GeneRange:
        return GeneRange(self.low[genes], self.high[genes], self.mean[genes])


def subsample_values(values: np.ndarray) -> np.ndarray:
    """Return at most SUBSAMPLE_SIZE evenly spaced elements of `values`, as a vector."""
    return values.flat[np.linspace(0, values.size - 1, min(values.size, SUBSAMPLE_SIZE), dtype=int)]


def estimate_noise_floor(values: np.ndarray) -> float | None:
    """Return the smallest unlogged value that is distinguishable from noise, or None if `values` are logs.

    Negative intensities are pure noise, so their median magnitude is the floor where they are frequent.
    """
    subsample = subsample_values(values)
    if not detect_scale(subsample).is_unlogged:
        return None
    negatives = subsample[subsample < 0]
    is_noisy = negatives.size > MIN_NEGATIVE_FRACTION * subsample.size
    return max(float(-np.median(negatives) if is_noisy else np.nanmin(values)), 1.0)


def log_transform(
    values: np.ndarray, pseudocount: float | None, floor: float = 0, dtype: type[np.floating] = np.float32
) -> np.ndarray:
    """Return log2(max(values + pseudocount, floor)) as a new array, or a plain copy if `pseudocount` is None.

    The values are first rounded to float32, so the result does not depend on the input's precision. log2(0) is -inf.
    """
    logs = np.array(values, dtype=np.float32, order="C").astype(dtype, copy=False)
    if pseudocount is None:
        return logs
    logs += pseudocount
    with np.errstate(divide="ignore"):
        return np.log2(np.maximum(logs, floor, out=logs), out=logs)


def log_above_floor(values: np.ndarray, noise_floor: float | None) -> np.ndarray:
    """Return float32 logs of `values`, given the result of `estimate_noise_floor`."""
    return log_transform(values, None) if noise_floor is None else log_transform(values, 0, noise_floor)
