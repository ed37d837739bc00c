"""Conversion of a matrix to gene-major storage, in which a block of genes is quick to read."""

import pickle
import threading
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path

import numpy as np
import xxhash
from tqdm import tqdm

from zoo.chunks import split_into_chunks
from zoo.data.matrix import Matrix
from zoo.data.stores import FileStore, MemoryOrder, MemoryStore, get_chunk_slices, summarise_store
from zoo.io import cache

MAX_COPIED_VALUE_COUNT = 50_000_000  # a larger sample-major array is transposed block by block, to save its copy
BLOCK_ROW_COUNT, TILE_COLUMN_COUNT = 128, 256  # a tile of this shape stays in the processor's cache


class BlockTransposingStore:
    """Serves complete rows of a sample-major array from its two most recently transposed blocks of rows."""

    in_file = False

    def __init__(self, values: np.ndarray) -> None:
        self.values, self.shape = values, (values.shape[0], values.shape[1])
        self._lock, self._get_block = threading.Lock(), lru_cache(2)(partial(_transpose_block, values))

    def __reduce__(self) -> tuple[type, tuple[np.ndarray]]:
        return type(self), (self.values,)

    def read(self, rows: np.ndarray, columns: slice, order: MemoryOrder = "C") -> np.ndarray:
        if columns.stop - columns.start < self.shape[1]:
            return self.values[rows, columns]
        result = np.empty((len(rows), self.shape[1]), self.values.dtype)
        for index in np.argsort(rows).tolist():
            block_index, block_row = divmod(int(rows[index]), BLOCK_ROW_COUNT)
            with self._lock:
                block = self._get_block(block_index)
            result[index] = block[block_row]
        return result


def _transpose_block(values: np.ndarray, block_index: int) -> np.ndarray:
    source = values[block_index * BLOCK_ROW_COUNT :][:BLOCK_ROW_COUNT]
    block = np.empty(source.shape, source.dtype)
    for columns in split_into_chunks(source.shape[1], TILE_COLUMN_COUNT):
        block[:, columns] = source[:, columns].copy("K")
    return block


def to_gene_major(matrix: Matrix) -> Matrix:
    """Return `matrix` with a gene-major store. A large sample-major file is transposed once, into the cache."""
    store = matrix.store
    if isinstance(store, FileStore) or (isinstance(store, MemoryStore) and store.values.flags.c_contiguous):
        return matrix
    if isinstance(store, MemoryStore) and store.values.size > MAX_COPIED_VALUE_COUNT:
        return replace(matrix, store=BlockTransposingStore(store.values))
    rows, column_count = np.arange(store.shape[0]), store.shape[1]
    if 4 * len(rows) * column_count < cache.MIN_CACHED_BYTES or not store.in_file:
        return replace(matrix, store=MemoryStore(np.ascontiguousarray(store.read(rows, slice(0, column_count)))))

    def fill_entry(entry: Path) -> None:
        chunks = tqdm(
            get_chunk_slices(column_count, len(rows) // 2), f"Reading {matrix.path.name}", disable=None, leave=False
        )
        copy = FileStore.from_batches(
            entry / cache.VALUES_FILE, (store.read(rows, chunk) for chunk in chunks), store.shape
        )
        cache.save_summary(entry, summarise_store(copy), column_count)

    variant = f"genes-{xxhash.xxh3_64_hexdigest(pickle.dumps(store))}"
    return replace(matrix, store=cache.load_store(cache.get_or_create_entry(matrix.path, variant, fill_entry)))
