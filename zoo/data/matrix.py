"""The labelled genes x samples matrix that every reader returns. Its values are read on demand."""

import logging
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from zoo.data.annotations import make_annotation_frame, make_numbered_names
from zoo.data.stores import ColumnSubset, MemoryOrder, Store, TransposedStore, get_chunk_slices
from zoo.errors import InputError
from zoo.messages import format_truncated_list

MAX_AXIS_LENGTH = 10_000_000
MAX_VALUE_COUNT = 100_000_000_000
MAX_LOADED_VALUE_COUNT = 500_000_000

type Selection = slice | np.ndarray | Sequence[int]
type Indices = slice | np.ndarray
ALL = slice(None)

log = logging.getLogger("genezoo")


@dataclass(frozen=True, eq=False)
class Matrix:
    """Values of shape (n_genes, n_samples) with their annotations. `genes` and `samples` are None if unnamed."""

    path: Path
    store: Store
    genes: pd.DataFrame | None
    # The sample annotations, or a function with the signature of `read_sample_metadata` that reads them.
    sample_table: pd.DataFrame | Callable[[Collection[str] | None, Indices], pd.DataFrame | None] | None
    row_to_gene: np.ndarray | None = None  # the gene index of each stored row, or -1 for a dropped row
    apply_log: bool = False  # `read` returns log2(1 + value)
    is_raw: bool = False  # opened from a file, and not yet processed by `load_matrix`
    is_oriented: bool = True  # False for a plain table, whose rows may be samples
    dropped_items: tuple[str, ...] = ()  # descriptions of the parts of the file that are neither genes nor samples
    quantity: str = ""  # the unit that the column names state, such as "tpm", or the names of the effect columns
    is_differential: bool = False  # the effects of a differential-expression table, so every gene was measured
    is_prefiltered: bool = False  # such a table that was cut at a p-value or an effect size

    @property
    def shape(self) -> tuple[int, int]:
        n_rows, n_samples = self.store.shape
        return (n_rows if self.row_to_gene is None else int(self.row_to_gene.max()) + 1), n_samples

    @cached_property
    def samples(self) -> pd.DataFrame | None:
        samples = self.read_sample_metadata()
        if samples is not None and samples.index.has_duplicates:
            duplicates = format_truncated_list(samples.index[samples.index.duplicated()].unique())
            log.warning("%s: sample names repeat (%s). Every column is kept.", self.path, duplicates)
        return samples

    @property
    def samples_or_numbers(self) -> pd.DataFrame:
        """`samples`, or a frame of sample numbers from 1 if the samples are unnamed."""
        return make_annotation_frame(make_numbered_names(self.shape[1])) if self.samples is None else self.samples

    def read_sample_metadata(
        self, column_names: Collection[str] | None = None, indices: Indices = ALL
    ) -> pd.DataFrame | None:
        """Return the annotations of the samples at `indices`, with at least `column_names` (in lower case)."""
        if callable(self.sample_table):
            return self.sample_table(column_names, indices)
        return None if self.sample_table is None else self.sample_table.iloc[indices]

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in self.__dict__.items() if name != "samples"}

    def read(self, rows: Selection = ALL, columns: Selection = ALL, order: MemoryOrder = "C") -> np.ndarray:
        """Return a new array of shape (n_rows, n_columns), with NaN for missing values.

        With `order="K"`, its memory order is that of the store, which saves a transpose for GCTX and h5ad.
        """
        gene_indices = np.arange(self.shape[0])[rows]
        if not isinstance(columns, slice) or columns.step not in (None, 1):
            subset = ColumnSubset(self.store, np.arange(self.shape[1])[columns])
            return replace(self, store=subset).read(gene_indices, order=order)
        start, stop, _ = columns.indices(self.shape[1])
        columns = slice(start, max(start, stop))
        if self.row_to_gene is None:
            values = self.store.read(gene_indices, columns, order)
        else:
            values = _read_gene_means(self.store, self.row_to_gene, gene_indices, columns, order)
        if self.apply_log:
            np.log2(np.maximum(values, 0, out=values) + 1, out=values)
        return values

    def iter_batches(self) -> Iterator[np.ndarray]:
        """Yield arrays of shape (n_genes, batch_size), in sample order."""
        for chunk in get_chunk_slices(self.shape[1], self.shape[0]):
            yield self.read(columns=chunk)

    def aggregate_rows(self, groups: np.ndarray) -> Matrix:
        """Return a view whose gene k is the mean of the genes i with `groups[i] == k`. Group -1 is dropped."""
        if np.array_equal(groups, np.arange(len(groups))):
            return self
        group_ids, first_rows = np.unique(groups, return_index=True)
        return replace(
            self,
            genes=None if self.genes is None else self.genes.iloc[first_rows[group_ids >= 0]],
            row_to_gene=groups if self.row_to_gene is None else np.append(groups, -1)[self.row_to_gene],
        )

    def select_genes(self, mask: np.ndarray) -> Matrix:
        """Return a view of the genes where the boolean `mask` is True."""
        return self.aggregate_rows(np.where(mask, np.cumsum(mask) - 1, -1))

    def select_samples(self, indices: np.ndarray) -> Matrix:
        """Return a view of the samples at `indices`, in that order."""
        samples = self.read_sample_metadata(indices=indices)
        return replace(self, store=ColumnSubset(self.store, indices), sample_table=samples)

    def transpose(self) -> Matrix:
        """Return a view with genes and samples exchanged. The rows must not have been aggregated."""
        genes = self.read_sample_metadata()
        return replace(self, store=TransposedStore(self.store), genes=genes, sample_table=self.genes)

    def record_dropped(self, *descriptions: str) -> Matrix:
        """Return a copy with `descriptions` added to `dropped_items`."""
        return replace(self, dropped_items=(*self.dropped_items, *descriptions))


def _read_gene_means(
    store: Store, row_to_gene: np.ndarray, gene_indices: np.ndarray, columns: slice, order: MemoryOrder
) -> np.ndarray:
    """Return the mean of each gene's stored rows, ignoring NaN."""
    sorter = np.argsort(row_to_gene, kind="stable")
    starts, stops = (np.searchsorted(row_to_gene[sorter], gene_indices, side) for side in ("left", "right"))
    values = store.read(sorter[starts], columns, order)
    if (repeated := np.flatnonzero(stops - starts > 1)).size:
        probes = store.read(np.concatenate([sorter[starts[index] : stops[index]] for index in repeated]), columns)
        offsets = np.append(0, np.cumsum((stops - starts)[repeated])[:-1])
        totals = np.add.reduceat(np.nan_to_num(probes), offsets)
        with np.errstate(invalid="ignore"):
            values[repeated] = totals / np.add.reduceat(~np.isnan(probes), offsets, dtype=np.int32)
    return values


def check_size(path: Path, n_genes: int, n_samples: int, in_memory: bool = False) -> None:
    """Raise `InputError` if a matrix of this shape is empty or exceeds the limits."""
    if min(n_genes, n_samples) < 1:
        raise InputError(f"{path} holds no values ({n_genes} rows x {n_samples} columns). Check how it was made.")
    if max(n_genes, n_samples) > MAX_AXIS_LENGTH or n_genes * n_samples > MAX_VALUE_COUNT:
        raise InputError(
            f"{path} declares {n_genes:,} rows x {n_samples:,} columns. The limits are {MAX_AXIS_LENGTH:,} of either "
            f"and {MAX_VALUE_COUNT:,} values. If the size is correct, split the file by samples; if not, its header is "
            "corrupt."
        )
    if in_memory and n_genes * n_samples > MAX_LOADED_VALUE_COUNT:
        raise InputError(
            f"{path} has over {MAX_LOADED_VALUE_COUNT:,} values, the limit for a file that is held in memory. "
            "Check the order of the arguments, or select fewer samples."
        )
