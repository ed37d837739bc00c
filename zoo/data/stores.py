"""Storage of a matrix's values: in memory, in a flat float32 file, or as a view of another store."""

import os
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Protocol, runtime_checkable

import numpy as np
import xxhash

from zoo.chunks import split_into_chunks
from zoo.errors import InputError

BATCH_VALUE_COUNT = 8_000_000
MAX_GAP_VALUE_COUNT = 20_000  # reading this many unused values costs about as much as starting another read
MAX_GAP_COLUMN_COUNT = 2000  # the same, within one row of a flat file

type MemoryOrder = Literal["C", "K"]  # with "K", a sample-major store returns Fortran order, and does not transpose


class Store(Protocol):
    @property
    def shape(self) -> tuple[int, int]: ...

    @property
    def in_file(self) -> bool: ...

    def read(self, rows: np.ndarray, columns: slice, order: MemoryOrder = "C") -> np.ndarray:
        """Return a new array of `rows`, in that order, over the contiguous `columns`."""


@runtime_checkable
class SupportsHoldOpen(Protocol):
    def hold_open(self) -> AbstractContextManager[Store]:
        """Return a context whose store serves many reads from one open file."""


def get_chunk_slices(count: int, item_size: int) -> list[slice]:
    """Split `count` rows or columns of `item_size` values each into chunks of about `BATCH_VALUE_COUNT` values."""
    return split_into_chunks(count, BATCH_VALUE_COUNT // max(item_size, 1))


def iter_row_blocks(store: Store) -> Iterator[np.ndarray]:
    """Yield all of `store` as consecutive blocks of complete rows."""
    for chunk in get_chunk_slices(*store.shape):
        yield store.read(np.arange(chunk.start, chunk.stop), slice(0, store.shape[1]))


@dataclass(frozen=True)
class StoreSummary:
    """A digest of the values, which does not depend on the file format, and the number of NaNs in each row."""

    digest: str
    missing_counts: list[int]

    @classmethod
    def from_blocks(cls, row_blocks: Iterable[np.ndarray]) -> StoreSummary:
        digest, missing_counts = xxhash.xxh3_128(), list[int]()
        for block in row_blocks:
            digest.update(np.ascontiguousarray(block).data)
            is_missing = np.isnan(block)
            missing_counts += is_missing.sum(axis=1).tolist() if is_missing.any() else [0] * len(block)
        return cls(digest.hexdigest(), missing_counts)


def summarise_store(store: Store) -> StoreSummary:
    """Return the summary that was cached with `store`, or compute it in one pass."""
    if isinstance(store, FileStore) and store.summary:
        return store.summary
    return StoreSummary.from_blocks(iter_row_blocks(store))


@dataclass(frozen=True, eq=False)
class MemoryStore:
    values: np.ndarray
    in_file = False

    @property
    def shape(self) -> tuple[int, int]:
        return self.values.shape[0], self.values.shape[1]

    def read(self, rows: np.ndarray, columns: slice, order: MemoryOrder = "C") -> np.ndarray:
        return self.values[rows, columns]


@dataclass(frozen=True)
class TransposedStore:
    inner: Store

    @property
    def shape(self) -> tuple[int, int]:
        return self.inner.shape[1], self.inner.shape[0]

    @property
    def in_file(self) -> bool:
        return self.inner.in_file

    def read(self, rows: np.ndarray, columns: slice, order: MemoryOrder = "C") -> np.ndarray:
        inner_rows = np.arange(columns.start, columns.stop)
        blocks = [
            self.inner.read(inner_rows[chunk], slice(0, self.shape[0])).T[rows]
            for chunk in get_chunk_slices(len(inner_rows), self.shape[0]) or [slice(0, 0)]
        ]
        return np.asarray(np.hstack(blocks), order=order)


@dataclass(frozen=True, eq=False)
class ColumnSubset:
    """Selected columns of another store. Nearby columns share one read, and distant ones are skipped."""

    inner: Store
    columns: np.ndarray

    @property
    def shape(self) -> tuple[int, int]:
        return self.inner.shape[0], len(self.columns)

    @property
    def in_file(self) -> bool:
        return self.inner.in_file

    def read(self, rows: np.ndarray, columns: slice, order: MemoryOrder = "C") -> np.ndarray:
        selected = self.columns[columns]
        dtype = self.inner.read(rows, slice(0, 0)).dtype
        values = np.empty((len(rows), len(selected)), dtype, "F" if order == "K" else "C")
        sorter = np.argsort(selected, kind="stable")
        # A gene-major file costs one system call per row, so reading across a wide gap is cheaper there.
        max_gap = MAX_GAP_COLUMN_COUNT if isinstance(self.inner, FileStore) else MAX_GAP_VALUE_COUNT // self.shape[0]
        chunk_ids = selected[sorter] // max(1, BATCH_VALUE_COUNT // max(1, len(rows)))
        starts_new_read = (np.diff(selected[sorter]) > max(max_gap, 1)) | (np.diff(chunk_ids) > 0)
        with self.inner.hold_open() if isinstance(self.inner, SupportsHoldOpen) else nullcontext(self.inner) as inner:
            for group in filter(len, np.split(sorter, 1 + np.flatnonzero(starts_new_read))):
                first, last = int(selected[group[0]]), int(selected[group[-1]])
                values[:, group] = inner.read(rows, slice(first, last + 1), order)[:, selected[group] - first]
        return values


@dataclass(frozen=True)
class FileStore:
    """A row-major float32 file. It uses pread, because mapped pages would count as the process's memory."""

    file: Path
    shape: tuple[int, int]
    summary: StoreSummary | None = field(default=None, repr=False)
    in_file = True

    def read(self, rows: np.ndarray, columns: slice, order: MemoryOrder = "C") -> np.ndarray:
        values = np.empty((len(rows), columns.stop - columns.start), np.float32)
        with translate_deleted_file(self.file), self.file.open("rb", buffering=0) as file:
            for row, buffer in zip(rows.tolist(), values, strict=True):
                byte_count = os.preadv(file.fileno(), [buffer], 4 * (row * self.shape[1] + columns.start))
                if byte_count != buffer.nbytes:
                    raise InputError(
                        f"{self.file} is truncated: expected {buffer.nbytes} bytes for row {row}, read {byte_count}. "
                        f"Delete the directory {self.file.parent} and run the command again."
                    )
        return values

    def iter_row_blocks(self) -> Iterator[np.ndarray]:
        return iter_row_blocks(self)

    @classmethod
    def from_batches(cls, file: Path, batches: Iterable[np.ndarray], shape: tuple[int, int]) -> FileStore:
        """Write consecutive (n_genes, batch_size) batches to `file` in gene-major order."""
        with file.open("wb") as output:
            first_column = 0
            for batch in batches:
                for row, values in enumerate(np.ascontiguousarray(batch, np.float32)):
                    output.seek(4 * (row * shape[1] + first_column))
                    output.write(values.data)
                first_column += batch.shape[1]
        return cls(file, shape)


@contextmanager
def translate_deleted_file(file: Path) -> Iterator[None]:
    """Raise `InputError` if `file`, which backs an open matrix, no longer exists."""
    try:
        yield
    except FileNotFoundError as error:
        raise InputError(
            f"{file} was deleted after it was opened. If the cache was cleared, run again. "
            "On a cluster, set XDG_CACHE_HOME to a directory that every worker shares."
        ) from error
