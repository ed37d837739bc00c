"""The genes that change most in each signature."""

import numpy as np

from zoo.chunks import split_into_chunks

CACHED_VALUE_COUNT = 200_000
TOP_GENE_COUNT = 10  # in each of a signature's four lists


def find_top_genes(changes: np.ndarray, is_measured: np.ndarray) -> dict[str, np.ndarray]:
    """Return up_measured, down_measured, up_inferred and down_inferred for `changes`, (n_genes, n_signatures).

    Each holds gene indices, as `find_largest` returns them.
    """
    top_genes = {}
    for group, mask in (("measured", is_measured), ("inferred", ~is_measured)):
        genes, values = np.append(np.flatnonzero(mask), -1), changes.T.compress(mask, axis=1)
        top_genes[f"up_{group}"] = genes[find_largest(values, TOP_GENE_COUNT)]
        top_genes[f"down_{group}"] = genes[find_largest(np.negative(values, out=values), TOP_GENE_COUNT)]
    return top_genes


def find_largest(values: np.ndarray, count: int) -> np.ndarray:
    """Return the column indices of each row's `count` largest positive values, in descending order, padded with -1."""
    indices = np.empty((len(values), min(count, values.shape[1])), int)
    # While a chunk stays in the CPU cache, repeated argmax is several times as fast as argpartition.
    for chunk in split_into_chunks(len(values), CACHED_VALUE_COUNT // max(values.shape[1], 1)):
        remaining = np.fmax(values[chunk], 0, order="C")  # NaN becomes 0
        rows = np.arange(len(remaining))
        for column in indices[chunk].T:
            largest = remaining.argmax(axis=1)
            column[:] = np.where(remaining[rows, largest] > 0, largest, -1)
            remaining[rows, largest] = 0
    return indices


def join_symbols(symbols: np.ndarray, indices: np.ndarray) -> list[str]:
    """Return the space-separated `symbols` of each row of `indices`, in which -1 is padding."""
    return [" ".join(row).rstrip() for row in np.where(indices < 0, "", symbols[indices]).tolist()]
