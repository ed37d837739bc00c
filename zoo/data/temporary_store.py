"""A temporary sample-major file, from which any subset of samples is read efficiently."""

import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from zoo.data.stores import FileStore


@contextmanager
def open_temporary_store(batches: Iterable[np.ndarray], gene_count: int) -> Iterator[FileStore]:
    """Write `batches` to a store that is deleted on exit. Both have shape (n_samples, gene_count)."""
    with tempfile.TemporaryDirectory(prefix="genezoo-") as directory:
        path, sample_count = Path(directory) / "samples.f32", 0
        with path.open("wb") as file:
            for batch in batches:
                file.write(np.ascontiguousarray(batch, np.float32).data)
                sample_count += len(batch)
        yield FileStore(path, (sample_count, gene_count))


def read_rows(store: FileStore, row_indices: np.ndarray) -> np.ndarray:
    return store.read(row_indices, slice(0, store.shape[1]))
