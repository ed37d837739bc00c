"""Scores every signature of a library against the queries, in one streaming pass."""

import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Literal

import numpy as np
from tqdm import tqdm

from zoo.analysis.connectivity.bridge import has_only_landmarks
from zoo.analysis.connectivity.inputs import Library, Queries
from zoo.analysis.connectivity.similarity import LibraryGeometry, clip_outliers
from zoo.analysis.connectivity.wtcs import WeightedConnectivity
from zoo.chunks import get_strided_slice, split_into_chunks
from zoo.errors import InputError
from zoo.parallel import THREAD_COUNT, limit_blas_threads

type Metric = Literal["whitened", "cosine", "wtcs"]

MAX_SCORE_COUNT = 250_000_000  # 1 GB, such as 500 queries against 500,000 signatures
GEOMETRY_SAMPLE_SIZE, VALIDATION_SAMPLE_SIZE = 500, 100  # library signatures, evenly spaced
CHUNK_VALUE_COUNT = 1_000_000
MAX_SET_SIZE, MAX_SET_FRACTION = 100, 0.05  # of the up and of the down set that WTCS takes from a signature


@dataclass(frozen=True)
class ConnectivityScores:
    """Raw scores, with what normalises them."""

    values: np.ndarray  # (n_queries, n_signatures)
    hubness: np.ndarray  # (n_signatures,): see `LibraryGeometry.measure`
    self_indices: np.ndarray  # (n_queries,): each query's own index in the library, or -1

    def normalise(self, query_index: int) -> np.ndarray:
        """Return one query's scores, of shape (n_signatures,), adjusted for hubness and scaled to an RMS of 1.

        The query's score with itself is NaN. Dividing by hubness itself would favour signatures that are pure noise,
        so its square root is used.
        """
        adjusted = self.values[query_index] / np.sqrt(self.hubness)
        if has_self := self.self_indices[query_index] >= 0:
            adjusted[self.self_indices[query_index]] = np.nan
        return adjusted / (math.sqrt(np.nansum(np.square(adjusted)) / max(len(adjusted) - has_self, 1)) or 1)


def score_library(queries: Queries, library: Library, metric: Metric) -> ConnectivityScores:
    """Return the scores of all pairs. Memory holds the scores, the queries and one chunk for each thread."""
    shape = len(queries.values), library.signature_count
    if shape[0] * shape[1] > MAX_SCORE_COUNT:
        raise InputError(
            f"{shape[0]:,} queries x {shape[1]:,} library signatures exceed the limit of {MAX_SCORE_COUNT:,} scores. "
            "Split the queries, or select part of the library with `where=`."
        )
    whiten = metric == "whitened"
    # L1000 has isolated extreme values that seldom replicate. On other platforms the extremes carry the most signal.
    should_clip = whiten and has_only_landmarks(library.genes)

    def preprocess(signatures: np.ndarray) -> np.ndarray:
        return clip_outliers(signatures) if should_clip else signatures

    library.validate(get_strided_slice(shape[1], VALIDATION_SAMPLE_SIZE))
    sample = library.read(get_strided_slice(shape[1], GEOMETRY_SAMPLE_SIZE))
    geometry = LibraryGeometry.fit(preprocess(sample), whiten=whiten)
    wtcs = _create_wtcs(queries) if metric == "wtcs" else None
    dual_queries = geometry.prepare_queries(preprocess(queries.values.copy()))
    scores = ConnectivityScores(np.empty(shape, np.float32), np.empty(shape[1], np.float32), queries.self_indices)

    def score_chunk(chunk: slice) -> int:
        signatures = preprocess(library.read(chunk))
        norms, scores.hubness[chunk] = geometry.measure(signatures)
        values = wtcs.score(signatures).T if wtcs else dual_queries @ signatures.T / norms
        np.clip(values, -1, 1, out=scores.values[:, chunk])  # rounding errors can exceed the range
        return len(signatures)

    chunks = split_into_chunks(shape[1], CHUNK_VALUE_COUNT // len(library.rows))
    progress = tqdm(desc="Querying", total=shape[1], unit=" signatures", disable=None, leave=False)
    with limit_blas_threads(), ThreadPoolExecutor(THREAD_COUNT) as pool, progress:
        for signature_count in pool.map(score_chunk, chunks, buffersize=2 * THREAD_COUNT):
            progress.update(signature_count)
    return scores


def _create_wtcs(queries: Queries) -> WeightedConnectivity:
    """Return the scorer of the queries' own gene sets or, for signatures, of their most extreme genes."""
    gene_count = queries.values.shape[1]
    set_size = max(min(MAX_SET_SIZE, int(MAX_SET_FRACTION * gene_count)), 1)

    def select_genes(values: np.ndarray) -> np.ndarray:
        return np.argsort(-values, kind="stable")[: min(np.count_nonzero(values > 0), set_size)]

    up_sets, down_sets = queries.gene_sets or ([select_genes(sign * row) for row in queries.values] for sign in (1, -1))
    return WeightedConnectivity(up_sets, down_sets, gene_count)
