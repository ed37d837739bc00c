"""Compute signatures from plates. Only measured genes are compared with the controls; the rest are inferred later."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from tqdm import tqdm

from zoo.chunks import get_strided_slice
from zoo.data.matrix import Matrix
from zoo.data.stores import FileStore, MemoryStore, TransposedStore, get_chunk_slices
from zoo.data.temporary_store import open_temporary_store, read_rows
from zoo.errors import InputError
from zoo.io.sample_filter import SampleFilter
from zoo.messages import format_count, format_truncated_list
from zoo.perturbation import counts
from zoo.perturbation.consensus import compute_baseline, compute_consensus, compute_median, compute_tas
from zoo.perturbation.design import DesignOptions, PlateDesign
from zoo.perturbation.metadata import Role, WellMetadata
from zoo.validation.read_options import format_sample
from zoo.validation.scale import (
    MAX_LOG_VALUE,
    MIN_EXPRESSED_LOG,
    Scale,
    detect_scale,
    is_centred_on_zero,
    normalise_counts,
)
from zoo.validation.values import validate_range

MAX_SUBSAMPLE_WELLS = 500  # from which the scale of the values is detected
# No treatment moves a well's median this many times above or below the median well's. Another logarithm does.
MAX_LEVEL_RATIO = 3
FAILED_QC_VALUES = ("0", "false", "fail", "failed", "no", "n")

log = logging.getLogger("genezoo")


@dataclass(frozen=True, eq=False)
class Plates:
    """A design, with the log2 expression of the measured genes in the wells that it uses."""

    design: PlateDesign
    store: FileStore  # stored_wells x measured genes
    stored_wells: np.ndarray
    size_factors: np.ndarray | None  # of every well, if the input is counts

    @property
    def is_counts(self) -> bool:
        return self.size_factors is not None

    def read(self, wells: np.ndarray) -> np.ndarray:
        """Return the expression of `wells`, shape (len(wells), n_measured)."""
        return read_rows(self.store, np.searchsorted(self.stored_wells, wells))

    def describe(self) -> dict[str, str]:
        """Return the design and the input's scale, as text for each topic."""
        return self.design.describe() | ({"Input": "counts, normalised for depth"} if self.is_counts else {})

    @contextmanager
    def compute_signatures(self) -> Iterator[Matrix]:
        """Yield the consensus of each group of replicates, measured genes x signatures, with its metadata."""
        design, measure, statistics = self.design, self.design.options.measure, []
        baselines = [compute_baseline(self.read(each.controls), measure, self.is_counts) for each in design.comparisons]
        medians, scales = np.array(baselines).swapaxes(0, 1)
        size_factors = self.size_factors if self.size_factors is not None else np.empty(0)
        corrections = [
            counts.DepthCorrection(self.read(each.controls), size_factors[each.controls])
            for each in (design.comparisons if self.is_counts else ())
        ]

        def iter_signatures() -> Iterator[np.ndarray]:
            for wells in tqdm(design.replicates.groups, "Combining replicates", disable=None, leave=False):
                comparisons = design.comparison_indices[wells]
                values, well_scales = self.read(wells).copy(), scales[comparisons]
                for row, well in enumerate(wells if corrections else ()):
                    correction = corrections[comparisons[row]]
                    values[row], well_scales[row] = correction.apply(values[row], well_scales[row], size_factors[well])
                changes = (values - medians[comparisons]) / (well_scales if measure == "z" else 1)
                signature, agreement = compute_consensus(changes, measure)
                statistics.append((agreement, *compute_tas(signature, len(wells), agreement)))
                yield signature[None]

        with open_temporary_store(iter_signatures(), self.store.shape[1]) as store:
            table = design.replicates.build_table(design.plates)
            columns = pd.DataFrame(statistics, table.index, ["agreement", "ss_ngene", "tas"]).round(4)
            table = table.assign(**(columns if measure == "z" else columns[["agreement"]]))
            yield Matrix(design.metadata.path, TransposedStore(store), None, table)


@contextmanager
def read_plates(
    matrix: Matrix, rows: np.ndarray, options: DesignOptions, sample_filter: SampleFilter
) -> Iterator[Plates]:
    """Yield the design and the measured `rows` of the wells that it uses, which stay on disk until the block ends."""
    subsample = matrix.read(rows, get_strided_slice(matrix.shape[1], MAX_SUBSAMPLE_WELLS))
    matrix = SampleFilter(sample_info=sample_filter.sample_info).apply(matrix)
    table, selected = matrix.samples_or_numbers, replace(sample_filter, sample_info=None).apply(matrix).samples
    is_selected = np.ones(len(table), bool) if selected is None else table.index.isin(selected.index)
    metadata = WellMetadata(matrix.path, table, options.ignore_fields)

    cell_groups = counts.group_single_cells(subsample, metadata, options, is_selected)
    if transform := counts.find_count_transform(subsample, is_single_cell=cell_groups is not None):
        groups = np.arange(len(table)) if cell_groups is None else cell_groups
        values = counts.read_counts(matrix, rows, transform, groups)
        size_factors = counts.estimate_size_factors(values)
        values = normalise_counts(values, size_factors)
        if cell_groups is not None:
            table = counts.build_pseudobulk_table(metadata, groups)
            metadata = WellMetadata(matrix.path, table, options.ignore_fields)
            is_selected = np.bincount(groups, is_selected) > 0
        matrix, rows = Matrix(matrix.path, MemoryStore(values), None, table), np.arange(len(rows))
    else:
        _validate_scale(subsample, matrix)
        size_factors = np.ones(len(table))

    # The design decides which wells are read, and the empty ones among them change the design.
    is_excluded, reason = _find_failed_wells(metadata), "failed quality control (qc_pass)"
    with ExitStack() as stack:
        while True:
            if is_excluded.any():
                names = metadata.table.index[is_excluded]
                if not is_selected[~is_excluded].any():
                    raise InputError(
                        f"{matrix.path}: every selected well is excluded. Wells that {reason}: {len(names):,}."
                    )
                log.warning(
                    f"{matrix.path}: excluded {format_count(len(names), 'well')} that {reason}: "
                    f"{format_truncated_list(names)}."
                )
                matrix, is_selected = matrix.select_samples(np.flatnonzero(~is_excluded)), is_selected[~is_excluded]
                size_factors = size_factors[~is_excluded]
                metadata = WellMetadata(matrix.path, metadata.table[~is_excluded], options.ignore_fields)
            design = PlateDesign(metadata, options, is_selected)
            wells, is_excluded = design.get_required_wells(), np.zeros(len(metadata), bool)
            batches = _iter_wells(matrix, rows, wells, is_excluded, validate=transform is None)
            store = stack.enter_context(open_temporary_store(batches, len(rows)))
            if not is_excluded.any():
                break
            reason = "had no values" if transform is None else "had too few reads"
            stack.close()
        yield Plates(design, store, wells, size_factors if transform else None)


def _find_failed_wells(metadata: WellMetadata) -> np.ndarray:
    column = metadata.find_column(Role.QC_FLAG)
    return np.isin(metadata.get_keys(column), FAILED_QC_VALUES) if column else np.zeros(len(metadata), bool)


def _iter_wells(
    matrix: Matrix, rows: np.ndarray, wells: np.ndarray, is_empty: np.ndarray, validate: bool
) -> Iterator[np.ndarray]:
    """Yield batches of `wells` x `rows`, and set `is_empty` for the wells that have no values."""
    matrix = matrix.select_samples(wells)
    for chunk in tqdm(get_chunk_slices(len(wells), len(rows)), "Reading wells", disable=None, leave=False):
        values = matrix.read(rows, chunk)
        is_empty[wells[chunk]] = np.isnan(values).all(axis=0)
        if validate:
            _validate_scale(values, matrix)
            if (is_invalid := _find_off_scale_wells(values) | (np.fmin.reduce(values) == np.fmax.reduce(values))).any():
                raise InputError(
                    f"{matrix.path}, {format_sample(matrix.samples, chunk.start + is_invalid.argmax())}: its values "
                    "are all equal, or are on another scale than the other wells. If the well failed, leave its values "
                    "empty or omit it from `samples=`."
                )
            validate_range(values, MAX_LOG_VALUE, matrix, rows, chunk.start)
        yield values.T


def _validate_scale(values: np.ndarray, matrix: Matrix) -> None:
    """Raise InputError unless `values`, genes x wells, are log expression. Single off-scale wells are ignored."""
    values = values[:, ~_find_off_scale_wells(values)]
    scale = detect_scale(values)
    if scale is Scale.Z_SCORES or (scale is Scale.LOG and is_centred_on_zero(values)):
        raise InputError(
            f"{matrix.path}: the values look like changes (Level 4 or 5), and `signatures` takes log2 expression "
            "(Level 3) or counts. Use `genezoo expand` (zoo.expand)."
        )
    if scale is not Scale.LOG:
        fix = "Take their logs with `genezoo convert --log`" if scale.is_unlogged else "For L1000, use Level 3"
        raise InputError(
            f"{matrix.path}: the values look like {scale}, and `signatures` takes log2 expression or raw counts. {fix}."
        )


def _find_off_scale_wells(values: np.ndarray) -> np.ndarray:
    """Return a mask of the columns whose median is far from that of the median column."""
    levels = compute_median(values)
    median_level = compute_median(levels[:, None])[0]
    is_far = (levels > MAX_LEVEL_RATIO * median_level) | (levels < median_level / MAX_LEVEL_RATIO)
    return is_far & (median_level > MIN_EXPRESSED_LOG)
