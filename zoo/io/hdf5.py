"""What GCTX and h5ad have in common: an HDF5 file whose matrix has shape (n_samples, n_genes)."""

import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path

import h5py
import numpy as np
import pandas as pd

from zoo.data.matrix import check_size
from zoo.data.stores import MemoryOrder, get_chunk_slices, translate_deleted_file
from zoo.errors import InputError
from zoo.io import cache
from zoo.io.compression import get_decompressor, open_decompressed
from zoo.parallel import copy_transposed

# Returns the gene and sample annotations. A writer calls it after the values, from which they may be derived.
type AnnotationGetter = Callable[[], tuple[pd.DataFrame, pd.DataFrame]]


@dataclass(frozen=True)
class Hdf5Source:
    """The user's `path`, and the `file` that HDF5 opens: for a compressed input, a decompressed copy in the cache."""

    path: Path
    file: Path

    @classmethod
    def from_path(cls, path: Path) -> Hdf5Source:
        def decompress_into(entry: Path) -> None:
            with open_decompressed(path) as source, (entry / "decompressed.h5").open("wb") as output:
                shutil.copyfileobj(source, output, 1 << 22)

        if not get_decompressor(path):
            return cls(path, path.resolve())
        return cls(path, cache.get_or_create_entry(path, "decompressed", decompress_into) / "decompressed.h5")

    @contextmanager
    def open(self) -> Iterator[h5py.File]:
        try:
            with translate_deleted_file(self.file), h5py.File(self.file, "r", locking=False) as file:
                yield file
        except (OSError, KeyError, RuntimeError) as error:
            raise InputError(f"{self.path} is truncated or corrupt ({error}). Download it again.") from error


@dataclass(frozen=True)
class Hdf5Store:
    """A dense dataset, or AnnData's sparse group, stored in sample-major order."""

    source: Hdf5Source
    name: str
    shape: tuple[int, int]
    dtype: type
    dataset: h5py.Dataset | h5py.Group | None = None  # set by `hold_open`
    in_file = True

    @classmethod
    def from_dataset(cls, source: Hdf5Source, dataset: h5py.Dataset | h5py.Group, use_float64: bool) -> Hdf5Store:
        is_dense = isinstance(dataset, h5py.Dataset)
        shape = dataset.shape if is_dense else dataset.attrs.get("shape", dataset.attrs.get("h5sparse_shape", ()))
        if shape is None or len(shape) != 2 or (is_dense and dataset.dtype.kind not in "fiu"):
            raise InputError(f"{source.path}: {dataset.name} is not a matrix of numbers. Write the file again.")
        n_samples, n_genes = map(int, shape)
        check_size(source.path, n_genes, n_samples, use_float64)
        return cls(source, dataset.name, (n_genes, n_samples), np.float64 if use_float64 else np.float32)

    @contextmanager
    def hold_open(self) -> Iterator[Hdf5Store]:
        with self.source.open() if self.dataset is None else nullcontext() as file:
            yield self if file is None else replace(self, dataset=file[self.name])

    def read(self, rows: np.ndarray, columns: slice, order: MemoryOrder = "C") -> np.ndarray:
        shape = len(rows), columns.stop - columns.start
        if not all(shape):
            return np.empty(shape, self.dtype)
        values: np.ndarray
        genes = slice(int(rows.min()), int(rows.max()) + 1)
        with self.hold_open() as store, np.errstate(over="ignore"):
            if order == "K" and np.array_equal(rows, np.arange(genes.start, genes.stop)):
                values = _read_slab(store.dataset, columns, genes).astype(self.dtype, copy=False).T
            else:
                values = np.empty(shape, self.dtype, "F" if order == "K" else "C")
                # The chunks are small, because transposing is fast only within the processor's cache.
                for chunk in get_chunk_slices(shape[1], 8 * (genes.stop - genes.start)):
                    slab = _read_slab(
                        store.dataset, slice(columns.start + chunk.start, columns.start + chunk.stop), genes
                    )
                    values[:, chunk] = (
                        slab.take(rows - genes.start, 1).T if order == "K" else slab.T[rows - genes.start]
                    )
        if not np.isfinite([values.min(), values.max()]).all() and np.isinf(values).any():
            row, column = np.argwhere(np.isinf(values))[0]
            raise InputError(
                f"{self.source.path}, gene {rows[row] + 1}, sample {columns.start + column + 1}: the value is "
                "infinite. Replace it with a number or NaN; add 1 before taking logs of zeros."
            )
        return values


def _read_slab(dataset: h5py.Dataset | h5py.Group, samples: slice, genes: slice) -> np.ndarray:
    if isinstance(dataset, h5py.Dataset):
        return dataset[samples, genes]
    from anndata.io import sparse_dataset

    return sparse_dataset(dataset)[samples, genes].toarray()


@contextmanager
def create_hdf5_file(path: Path) -> Iterator[h5py.File]:
    """Yield a new file, written through a Python file object. HDF5's own driver cannot close a file on a full disk."""
    try:
        with path.open("w+b") as output, h5py.File(output, "w") as file:
            yield file
    except SystemError as error:  # h5py calls the file again after it has raised, which masks the original error
        original: BaseException = error
        while isinstance(original, SystemError) and original.__context__:
            original = original.__context__
        raise original from None


def write_values(file: h5py.File, name: str, batches: Iterable[np.ndarray], shape: tuple[int, int]) -> h5py.Dataset:
    """Write (n_genes, batch_size) batches as the dataset `name`, of shape (n_samples, n_genes)."""
    dataset, start = file.create_dataset(name, shape[::-1], np.float32), 0
    for batch in batches:
        dataset[start : start + batch.shape[1]] = _transpose_batch(batch)
        start += batch.shape[1]
    return dataset


def _transpose_batch(batch: np.ndarray) -> np.ndarray:
    """Return `batch.T` in C order."""
    return batch.T if batch.flags.f_contiguous else copy_transposed(batch, np.empty(batch.shape[::-1], np.float32))


def escape_dataset_name(name: str) -> str:
    """Return a valid dataset name. HDF5 reads a slash as a group separator, and a lone dot as the group itself."""
    return "_" if name == "." else name.replace("/", "_")
