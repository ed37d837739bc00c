"""Read counts as log2 expression: sum single cells to pseudobulk, and normalise for sequencing depth.

Arrays are measured genes x samples.
"""

import logging
import re
from collections.abc import Callable
from functools import partial
from zlib import crc32

import numpy as np
import pandas as pd

from zoo.data.matrix import Matrix, check_size
from zoo.data.stores import get_chunk_slices
from zoo.errors import InputError
from zoo.messages import format_count
from zoo.perturbation.consensus import compute_median
from zoo.perturbation.controls import Controls
from zoo.perturbation.design import DesignOptions, find_plate_columns
from zoo.perturbation.metadata import Role, WellMetadata, count_groups, encode_groups
from zoo.perturbation.replicates import find_replicate_columns
from zoo.validation.read_options import format_location
from zoo.validation.scale import Scale, detect_scale, is_log_of_counts

# Samples are single cells if this fraction of the values is zero, and the mean condition has this many of them.
MIN_SINGLE_CELL_ZERO_FRACTION = 0.4
MIN_SINGLE_CELL_GROUP_SIZE = 10
# Size factors come from the genes with this mean count, if there are enough of them. Lower counts give coarse ratios.
MIN_SIZE_FACTOR_COUNT = 10
MIN_SIZE_FACTOR_GENES = 10
LOG_BASE_TOLERANCE = 0.02
MAX_INVERTIBLE_LOGS = (9, 15)  # below these, a log2 with four decimals, or in float32, determines its count
MAX_BIASED_COUNT = 300  # above this expected count, the bias of its log2 is under 0.003

log = logging.getLogger("genezoo")

type CountTransform = Callable[[np.ndarray], np.ndarray]


def group_single_cells(
    subsample: np.ndarray, metadata: WellMetadata, options: DesignOptions, is_selected: np.ndarray
) -> np.ndarray | None:
    """Return the code of each cell's pseudobulk sample, or None if the samples are not single cells.

    Cells are grouped if they agree in every column that is not a per-cell id or measurement.
    """
    if (subsample < 0).any() or np.mean(subsample == 0) < MIN_SINGLE_CELL_ZERO_FRACTION:
        return None
    controls, plates = Controls(metadata, options.controls), metadata.get_plates(find_plate_columns(metadata, options))
    if metadata.get_positions(plates) is not None:
        return None
    by, strata = metadata.resolve_columns(options.by), [plates, is_selected, controls.is_control]
    columns = metadata.find_factors(plates, controls.is_control)
    for column in set(columns).intersection(metadata.find_columns(Role.REPLICATE)):
        # A well that has both control and treated cells is a barcode of combinatorial indexing, not a sample.
        keys = [plates, metadata.get_keys(column)]
        is_mixed = count_groups([*keys, controls.is_control]) > count_groups(keys)
        if is_mixed and re.search("well|row|col|position", column, re.IGNORECASE):
            columns.remove(column)
    codes = encode_groups([*strata, *map(metadata.get_keys, [*columns, *by])])
    condition_columns = by or find_replicate_columns(metadata, controls.conditions)
    sample_count = codes.max() + 1
    condition_count = min(sample_count, count_groups([*strata, *map(metadata.get_keys, condition_columns)]))
    has_many_cells = len(codes) >= max(MIN_SINGLE_CELL_GROUP_SIZE * condition_count, 2 * sample_count)
    return codes if sample_count > 1 and has_many_cells else None


def find_count_transform(subsample: np.ndarray, is_single_cell: bool) -> CountTransform | None:
    """Return the function that converts the values to counts, or None for log expression that is used as it is."""
    scale = detect_scale(subsample)
    if scale is Scale.COUNTS or (is_single_cell and scale.is_unlogged):
        return np.asarray
    for log_base in np.array([1, np.log(2)], np.float32) if is_single_cell else ():
        if _are_scaled_counts(np.expm1(subsample * log_base)):
            return partial(_recover_cell_counts, log_base=log_base)
    if is_single_cell or (scale is Scale.LOG and _is_log_of_counts(subsample)):
        return lambda values: np.expm1(values * np.float32(np.log(2)))
    return None


def read_counts(matrix: Matrix, rows: np.ndarray, transform: CountTransform, groups: np.ndarray) -> np.ndarray:
    """Return the counts of `rows`, summed over the samples of each group: shape (len(rows), groups.max() + 1)."""
    check_size(matrix.path, len(rows), groups.max() + 1, in_memory=True)
    sums = np.full((groups.max() + 1, len(rows)), np.nan, np.float32)
    for chunk in get_chunk_slices(matrix.shape[1], len(rows)):
        counts = transform(matrix.read(rows, chunk))
        if (is_invalid := (counts < 0) | np.isinf(counts)).any():
            row, column = np.argwhere(is_invalid)[0]
            raise InputError(
                f"{format_location(matrix, rows[row], chunk.start + column)}: {counts[row, column]:g} is not a count. "
                "If it stands for a missing value, leave it empty."
            )
        chunk_sums = pd.DataFrame(counts.T).groupby(groups[chunk]).sum(min_count=1)
        previous, current = sums[chunk_sums.index], chunk_sums.to_numpy()
        sums[chunk_sums.index] = np.where(np.isnan(previous), current, previous + np.nan_to_num(current))
    return sums.T


def build_pseudobulk_table(metadata: WellMetadata, groups: np.ndarray) -> pd.DataFrame:
    """Return the metadata of the pseudobulk samples: the columns that are constant within every group."""
    by_group = metadata.table.reset_index(drop=True).groupby(groups)
    is_factor = [
        len(set(zip(groups, metadata.get_keys(name), strict=True))) == len(by_group) for name in metadata.table
    ]
    is_ignored = ~metadata.table.columns.isin(metadata.columns)
    table = by_group.first().loc[:, is_factor | is_ignored]
    log.info(
        f"{metadata.path}: summed {len(groups):,} single cells to {format_count(len(table), 'pseudobulk sample')}."
    )
    return table.set_axis(pd.Index([f"pseudobulk{code + 1}" for code in table.index], object, name="id"))


def estimate_size_factors(counts: np.ndarray) -> np.ndarray:
    """Return each sample's depth relative to the median sample's, or NaN for a sample with no usable reads.

    A sample's size factor is the median ratio of its counts to the mean profile, as in DESeq2. Unlike the total count,
    it is not moved by a few genes that change strongly.
    """
    is_observed = np.isfinite(counts)
    mean_profile = np.nansum(counts, axis=1, keepdims=True) / is_observed.sum(axis=1, keepdims=True).clip(1)
    is_abundant = mean_profile[:, 0] >= MIN_SIZE_FACTOR_COUNT
    if is_abundant.sum() >= MIN_SIZE_FACTOR_GENES:
        size_factors = compute_median(counts[is_abundant] / mean_profile[is_abundant])
    else:
        size_factors = np.nansum(counts, axis=0) / np.nan_to_num(mean_profile.T @ is_observed)[0].clip(1e-9)
    size_factors = np.where(size_factors > 0, size_factors, np.nan)
    return size_factors / compute_median(size_factors[:, None])


def thin_counts(normalised: np.ndarray, size_factor: float, target_size_factor: float, sample_id: str) -> np.ndarray:
    """Return one sample's `normalised` log counts after binomial thinning to a lower depth. `sample_id` seeds it."""
    if size_factor <= target_size_factor:
        return normalised
    counts = np.rint(np.nan_to_num(np.exp2(normalised, dtype=float) - 1) * size_factor).astype(int)
    thinned = np.random.default_rng(crc32(sample_id.encode())).binomial(counts, target_size_factor / size_factor)
    return np.where(np.isnan(normalised), normalised, np.log2(1 + thinned / target_size_factor, dtype=np.float32))


class DepthCorrection:
    """Makes a well that is shallower than its controls comparable with them.

    The log of a small count is biased downwards, most of all by zeros. A shallow well therefore takes the controls'
    pseudocount in reads, and is shifted so that, under Poisson noise, an unchanged gene has its mean at their depth.
    """

    def __init__(self, controls: np.ndarray, size_factors: np.ndarray) -> None:
        """`controls` are normalised log counts, shape (n_controls, n_measured)."""
        self.size_factor = np.median(size_factors)
        total_counts = size_factors @ np.nan_to_num(np.exp2(controls) - 1)
        self.mean_counts = total_counts / (size_factors @ np.isfinite(controls)).clip(1e-9)
        self._rates, counts = np.geomspace(1e-3, MAX_BIASED_COUNT, 64), np.arange(2 * MAX_BIASED_COUNT)
        log_factorials = np.log(counts.clip(1)).cumsum()
        probabilities = np.exp(np.outer(np.log(self._rates), counts) - self._rates[:, None] - log_factorials)
        self._biases = probabilities @ np.log2(counts + self.size_factor) - np.log2(self._rates + self.size_factor)
        self._control_logs = self._compute_expected_logs(self.size_factor) - np.log2(self.size_factor)

    def apply(self, values: np.ndarray, scales: np.ndarray, size_factor: float) -> tuple[np.ndarray, np.ndarray]:
        """Return one well's corrected `values`, and `scales` raised to its Poisson noise, each shape (n_measured,)."""
        if size_factor >= self.size_factor:
            return values, scales
        logs = np.log2((np.exp2(values) - 1) * size_factor + self.size_factor)
        rates = self.mean_counts * size_factor
        noise = np.sqrt(rates) / (rates + self.size_factor) / np.log(2)
        return logs - self._compute_expected_logs(size_factor) + self._control_logs, np.maximum(scales, noise)

    def _compute_expected_logs(self, size_factor: float) -> np.ndarray:
        """Return the expectation of log2(count + pseudocount) for each unchanged gene at the depth `size_factor`."""
        rates = self.mean_counts * size_factor
        return np.log2(rates + self.size_factor) + np.interp(rates, self._rates, self._biases)


def _is_log_of_counts(values: np.ndarray) -> bool:
    """Return whether `values` are log2(1 + count), at any depth. A repeated large value is evidence only once."""
    distinct = np.unique(values)
    return is_log_of_counts(values) or any(is_log_of_counts(distinct, max_log) for max_log in MAX_INVERTIBLE_LOGS)


def _are_scaled_counts(values: np.ndarray) -> bool:
    """Return whether single cells are count / size_factor, of which Scanpy and Seurat write the log1p.

    A cell's two smallest positive values then come from the counts 1 and 2, so their ratio is 2.
    """
    smallest = _find_smallest_above(values, 0)
    second = _find_smallest_above(values, smallest)
    has_both = np.isfinite(second)
    errors = np.abs(second[has_both] / smallest[has_both] - 2)
    return bool(2 * (errors < LOG_BASE_TOLERANCE).sum() > len(errors))


def _recover_cell_counts(values: np.ndarray, log_base: np.float32) -> np.ndarray:
    """Return the counts of log-normalised cells, taking each cell's smallest positive value for a count of 1."""
    scaled = np.expm1(values * log_base)
    return scaled / _find_smallest_above(scaled, 0)


def _find_smallest_above(values: np.ndarray, threshold: np.ndarray | float) -> np.ndarray:
    """Return each column's smallest value above `threshold`, or infinity if it has none."""
    return np.where(values > threshold, values, np.inf).min(axis=0)
