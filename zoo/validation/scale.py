"""Detects the scale of expression values, and normalises counts.

Arrays are genes x samples, or a single sample. NaN is a missing value and is ignored.
"""

from enum import StrEnum
from pathlib import Path

import numpy as np

from zoo.errors import InputError

MAX_LOG_VALUE = 32  # no assay measures 2^32
MIN_VALUE_COUNT = 20  # fewer values can appear centred by chance
MAX_SUBSAMPLE_SIZE = 200_000  # more values would not change the result

MIN_UNLOGGED_FRACTION = 0.02  # of values above MAX_LOG_VALUE; far more of an unlogged matrix exceeds it
MIN_UNLOGGED_MAXIMUM = 4 * MAX_LOG_VALUE  # the maximum of an unlogged sample is far higher
MIN_UNLOGGED_RANGE_RATIO = 8  # to the median sample's range; log2 values have only 3.3 times the range of log10 values
MIN_SMALL_COUNT_VALUES = 100  # fewer small integers may be rounded logs
MIN_INTEGER_FRACTION = 0.25  # of the positive counts that RSEM or Salmon estimate; 0.1 of values with one decimal
MAX_INVERTIBLE_LOG = 3  # below this, a log2 with two decimals determines its count to within INTEGER_TOLERANCE
INTEGER_TOLERANCE = 0.03

MIN_NEGATIVE_FRACTION = 0.15  # of z-scores: typically half are negative, and a one-sided response still exceeds this
MAX_Z_SCORE_MEDIAN = 0.75  # in absolute value
MAX_Z_SCORE_IQR = 3.4  # log RPKM can also be centred on zero, but has a larger interquartile range (IQR)
MAX_CENTRED_MEDIAN = 0.4  # as a fraction of the IQR, for changes of any magnitude
MIN_DECREASED_FRACTION = 0.05  # of the non-zero values in the most one-sided signature
MIN_EXPRESSED_LOG = 2  # 90% of log2 values of expressed genes exceed this, and hardly any z-scores or fractions

DEFAULT_DEPTH = 50  # approximately the depth of counts per million


class Scale(StrEnum):
    """The scale of expression values. Each value is the scale's description in messages."""

    LOG = "log-scale expression"
    COUNTS = "raw counts"
    INTENSITIES = "unlogged intensities"  # also TPM, FPKM and other normalised counts
    Z_SCORES = "z-scores"  # also log fold changes and log ratios
    FRACTIONS = "fractions between 0 and 1"

    @property
    def is_unlogged(self) -> bool:
        return self in (Scale.COUNTS, Scale.INTENSITIES)


LOG, Z_SCORES, UNLOGGED = Scale.LOG, Scale.Z_SCORES, (Scale.COUNTS, Scale.INTENSITIES)


def detect_scale(values: np.ndarray) -> Scale:
    """Return the scale of `values` as a whole. It is `Scale.LOG` unless there is evidence of another."""
    subsample = _subsample_values(values)
    observed = subsample[np.isfinite(subsample)]
    if not observed.size:
        return Scale.LOG
    lower_quartile, median, upper_quartile = np.quantile(observed, [0.25, 0.5, 0.75])
    negative_fraction, has_enough_values = np.mean(observed < 0), observed.size >= MIN_VALUE_COUNT
    is_narrow = abs(median) < MAX_Z_SCORE_MEDIAN and upper_quartile - lower_quartile < MAX_Z_SCORE_IQR
    if has_enough_values and is_narrow and negative_fraction > MIN_NEGATIVE_FRACTION:
        return Scale.Z_SCORES
    large = observed[observed > MAX_LOG_VALUE]
    distinct_count = len(np.unique(large))  # a single repeated value is a placeholder, such as 9999
    # Nearly all values of whole-genome FPKM are small, but most of its samples have a tail of large ones.
    has_long_tail = distinct_count >= MIN_VALUE_COUNT and (subsample > MAX_LOG_VALUE).any(axis=0).mean() > 0.5
    if has_long_tail or (distinct_count > 1 and large.size > MIN_UNLOGGED_FRACTION * observed.size):
        # The minimum is excluded, because intensities are often floored at an integer.
        above_minimum = observed[observed > observed.min()]
        is_counts = not negative_fraction and np.mean(above_minimum % 1 == 0) > MIN_INTEGER_FRACTION
        return Scale.COUNTS if is_counts else Scale.INTENSITIES
    if negative_fraction:
        return Scale.LOG
    is_sparse = observed.size >= MIN_SMALL_COUNT_VALUES and lower_quartile == 0
    if is_sparse and observed.max() > 1 and not (observed % 1).any():
        return Scale.COUNTS
    return Scale.FRACTIONS if has_enough_values and 0 < observed.max() <= 1 else Scale.LOG


def _subsample_values(values: np.ndarray) -> np.ndarray:
    """Return a 2-D strided view of about `MAX_SUBSAMPLE_SIZE` values or fewer, made of entire samples if possible."""
    values = np.asarray(values).reshape(len(values), -1)
    step = max(1, values.size // MAX_SUBSAMPLE_SIZE)
    return values[:, ::step] if values.shape[1] > step else values[::step]


def is_centred_on_zero(values: np.ndarray) -> bool:
    """Return whether `values` could be changes of any magnitude. Some log expression, such as log RPKM, is too."""
    observed = values[np.isfinite(values)]
    if not observed.size:
        return False
    lower_quartile, median, upper_quartile = np.quantile(observed, [0.25, 0.5, 0.75])
    is_median_small = abs(median) < MAX_CENTRED_MEDIAN * (upper_quartile - lower_quartile)
    return bool(lower_quartile < 0 < upper_quartile and is_median_small)


def is_log_of_counts(values: np.ndarray, max_log: float = MAX_INVERTIBLE_LOG) -> bool:
    """Return whether the log-scale `values` below `max_log` are log2(1 + count), with no normalisation for depth."""
    logs = _subsample_values(values)
    # An integer log would give an integer whatever its origin, so it is no evidence.
    counts = np.exp2(logs[(logs > 0) & (logs < max_log) & (logs % 1 > 0)])
    is_integer = np.abs(counts - np.rint(counts)) < INTEGER_TOLERANCE
    return len(counts) >= MIN_VALUE_COUNT and bool(is_integer.mean() > 2 * MIN_INTEGER_FRACTION)


def find_mixed_scale_samples(values: np.ndarray) -> np.ndarray:
    """Return a mask, shape (n_samples,), of the unlogged samples among logged ones, or the reverse if they are fewer.

    It is all False if the samples share one scale, or if there are fewer than `MIN_VALUE_COUNT` genes.
    """
    minimum, maximum = np.fmin.reduce(values), np.fmax.reduce(values)
    large_counts = (values > MAX_LOG_VALUE).sum(axis=0)
    is_unlogged = (maximum > MIN_UNLOGGED_MAXIMUM) & (large_counts > max(MIN_UNLOGGED_FRACTION * len(values), 1))
    is_logged = maximum <= MAX_LOG_VALUE
    if 2 * is_logged.sum() > len(is_logged) and np.nanmedian(minimum) < 0:
        # Unlogged ratios can all be small. Unlike the log ratios around them, they are positive and widely spread.
        ranges = maximum - minimum
        is_unlogged |= (minimum >= 0) & (ranges > MIN_UNLOGGED_RANGE_RATIO * np.nanmedian(ranges))
    if len(values) < MIN_VALUE_COUNT or not is_unlogged.any():
        return np.zeros_like(is_logged)
    is_logged &= ~is_unlogged
    is_logged[is_logged] = (values[:, is_logged] % 1 > 0).any(axis=0)  # small integers are shallow counts
    return is_unlogged if is_unlogged.sum() <= is_logged.sum() else is_logged


def find_expression_samples(values: np.ndarray) -> np.ndarray:
    """Return a mask, shape (n_samples,), of the samples with too few negative values to be changes.

    Zeros are ignored, so sparse expression is found too. If no value is negative, the samples' evidence is pooled.
    """
    positive_counts, negative_counts = (values > 0).sum(axis=0), (values < 0).sum(axis=0)
    is_one_sided = negative_counts < MIN_DECREASED_FRACTION * (positive_counts + negative_counts)
    has_enough_values = (positive_counts if negative_counts.any() else positive_counts.sum()) >= MIN_VALUE_COUNT
    has_high_median = 2 * (values > MIN_EXPRESSED_LOG).sum(axis=0) > np.isfinite(values).sum(axis=0)
    return is_one_sided & (has_enough_values | has_high_median)


def validate_scale(values: np.ndarray, expected: Scale, source: Path | str, role: str = "landmarks") -> None:
    """Raise InputError if `values` are clearly not on the scale `expected`, on which a model was trained.

    `role` is the value of the `log` option that applies to `source`.
    """
    detected, observed = detect_scale(values), values[np.isfinite(values)]
    if detected is expected is Scale.LOG and values.ndim == 2 and (is_mixed := find_mixed_scale_samples(values)).any():
        detected = detect_scale(values[:, is_mixed])
    if detected is expected or (detected.is_unlogged and expected.is_unlogged) or not observed.size:
        return
    has_enough_values = observed.size >= MIN_VALUE_COUNT
    if expected is Scale.LOG:
        if detected.is_unlogged:
            fix = f'Give `log="{role}"` to log-transform them, or normalise them as the training set was.'
        elif detected is Scale.Z_SCORES and role == "landmarks":
            fix = "For changes, use `genezoo expand` (zoo.expand). For profiles, give log2 expression (Level 3)."
        else:
            fix = "Use log2 expression, which for L1000 is Level 3."
    elif expected.is_unlogged:
        if not has_enough_values or observed.max() > MAX_LOG_VALUE:
            return
        fix = 'Fit the model again with `log="training"`.'
    elif detected.is_unlogged or (has_enough_values and np.quantile(observed, 0.1) > MIN_EXPRESSED_LOG):
        fix = "Scale them as the training set was, or train on log2 expression."
    else:
        return
    raise InputError(f"{source}: the values look like {detected}, but the model was trained on {expected}. {fix}")


def estimate_depth(counts: np.ndarray) -> np.ndarray:
    """Return each sample's sequencing depth, shape (n_samples,): mean(sqrt(count))^2 over its genes, or 1 if that is 0.

    The square root keeps a few highly expressed genes from dominating the estimate.
    """
    depths = np.nanmean(np.sqrt(np.maximum(counts, 0)), axis=0) ** 2
    return np.where(depths > 0, depths, 1)


def normalise_counts(counts: np.ndarray, size_factors: np.ndarray | None = None) -> np.ndarray:
    """Return log2(1 + counts / size_factors). The default `size_factors` scale each sample to `DEFAULT_DEPTH`."""
    if size_factors is None:
        size_factors = estimate_depth(counts) / DEFAULT_DEPTH
    return np.log2(1 + np.maximum(counts, 0) / size_factors.astype(np.result_type(counts.dtype, np.float32)))
