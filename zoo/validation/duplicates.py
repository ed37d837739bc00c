"""Finds duplicate samples. Arrays are genes x samples, with NaN for missing values.

A duplicate can be rounded or have other missing values, so values are compared with a tolerance and not hashed. A k-d
tree on a band of a few genes proposes candidate pairs, and their RMS difference over all compared genes decides.
"""

from collections.abc import Iterator

import numpy as np

from zoo.chunks import get_strided_slice, split_into_chunks

BAND_WIDTH = 12
MAX_BAND_COUNT = 16  # with 10% of the values missing, 99% of samples are complete in at least one band
NEIGHBOUR_COUNT = 4  # enough to connect several duplicates of one sample
SAMPLE_STD_TOLERANCE = 0.03  # rounding log2 values to one decimal changes less, and a technical replicate far more
GENE_STD_TOLERANCE = 0.25  # the tighter bound for data sets whose samples are all similar
MIN_APPROXIMATE_GENE_COUNT = 5  # fewer genes can agree approximately by chance, so they must agree exactly
MAX_COMPARED_GENE_COUNT = 1000
CHUNK_SAMPLE_COUNT = 2000


def label_duplicates(values: np.ndarray) -> np.ndarray:
    """Return a label for each sample, numbered from 0 in order of appearance. Duplicates share a label."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    first, second = _find_duplicate_pairs(values, values)
    graph = coo_array((np.ones(len(first), bool), (first, second)), shape=(values.shape[1],) * 2)
    return connected_components(graph, directed=False)[1]


def find_unique_samples(values: np.ndarray) -> np.ndarray:
    """Return the ascending indices of the samples that are not duplicates of an earlier one."""
    return np.unique(label_duplicates(values), return_index=True)[1]


def find_duplicates(query: np.ndarray, candidates: np.ndarray) -> np.ndarray:
    """Return a mask, shape (n_query_samples,), of the samples of `query` that have a duplicate in `candidates`."""
    return np.isin(np.arange(query.shape[1]), _find_duplicate_pairs(query, candidates)[0])


def _find_duplicate_pairs(query: np.ndarray, candidates: np.ndarray) -> np.ndarray:
    """Return column indices of shape (2, n_pairs). Each query sample is listed with only a few of its duplicates."""
    is_self_search, genes = query is candidates, get_strided_slice(len(query), MAX_COMPARED_GENE_COUNT)
    query, candidates = query[genes], candidates[genes]
    subsamples = [values[:, get_strided_slice(values.shape[1], CHUNK_SAMPLE_COUNT)] for values in (query, candidates)]
    subsample = np.ma.masked_invalid(np.hstack(subsamples))
    gene_stds, sample_stds = (subsample.std(axis=axis, dtype=np.float64).filled(0) for axis in (1, 0))
    tolerance = 0.0
    if len(query) >= MIN_APPROXIMATE_GENE_COUNT:
        rms_gene_std = np.sqrt((gene_stds**2).mean())
        tolerance = min(SAMPLE_STD_TOLERANCE * np.median(sample_stds), GENE_STD_TOLERANCE * rms_gene_std)
    # Sort by the fraction of missing values, and then by decreasing variance.
    gene_order = np.lexsort((-gene_stds, np.ma.getmaskarray(subsample).mean(axis=1).round(1)))
    pairs = np.hstack([np.empty((2, 0), int), *_iter_candidate_pairs(query, candidates, gene_order, tolerance)])
    if is_self_search:
        pairs = pairs[:, pairs[0] != pairs[1]]
    is_duplicate = np.zeros(pairs.shape[1], bool)
    for chunk in split_into_chunks(pairs.shape[1], CHUNK_SAMPLE_COUNT):
        squares = (query[:, pairs[0, chunk]].astype(np.float64) - candidates[:, pairs[1, chunk]]) ** 2
        is_duplicate[chunk] = np.nansum(squares, axis=0) <= tolerance**2 * (~np.isnan(squares)).sum(axis=0)
    return pairs[:, is_duplicate]


def _iter_candidate_pairs(
    query: np.ndarray, candidates: np.ndarray, gene_order: np.ndarray, tolerance: float
) -> Iterator[np.ndarray]:
    """Yield column indices of shape (2, n_pairs) for each band of genes, until a band has no missing value."""
    from scipy.spatial import KDTree

    band_width = min(BAND_WIDTH, max(len(gene_order) // 4, MIN_APPROXIMATE_GENE_COUNT))
    radius = 2 * tolerance * band_width**0.5 + 1e-12
    for band in split_into_chunks(len(gene_order), band_width)[:MAX_BAND_COUNT]:
        query_points, candidate_points = query[gene_order[band]].T, candidates[gene_order[band]].T
        query_indices, candidate_indices = (
            np.flatnonzero(~np.isnan(points).any(axis=1)) for points in (query_points, candidate_points)
        )
        if len(query_indices) and len(candidate_indices):
            points, unique_indices = np.unique(candidate_points[candidate_indices], axis=0, return_index=True)
            _, neighbours = KDTree(points).query(
                query_points[query_indices], NEIGHBOUR_COUNT, distance_upper_bound=radius
            )
            rows, ranks = np.nonzero(neighbours < len(points))
            yield np.array([query_indices[rows], candidate_indices[unique_indices[neighbours[rows, ranks]]]])
        if len(query_indices) == len(query_points) and len(candidate_indices) == len(candidate_points):
            return
