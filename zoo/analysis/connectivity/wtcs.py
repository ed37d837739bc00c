"""The Broad's weighted connectivity score (WTCS), for many gene sets at once.

A set's enrichment score (ES) is GSEA's with weight 1: along a signature's ranking, a running sum rises at each
member by its share of the members' absolute values, and falls at each other gene by 1 / (n_genes - set size). ES is the
running sum's extreme of larger magnitude. WTCS is (ES_up - ES_down) / 2 where the two differ in sign, and 0 elsewhere.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from zoo.chunks import split_into_chunks

MAX_BLOCK_VALUE_COUNT = 100_000  # set members x signatures in one block, so that its temporaries stay in the CPU cache
MAX_PADDING_RATIO = 1.3  # of the largest to the smallest set in a group


@dataclass(frozen=True)
class _SetGroup:
    """Sets of similar size, padded with the index `gene_count`, which ranks last and has weight 0."""

    set_indices: np.ndarray  # (n_sets,)
    members: np.ndarray  # (n_sets, width)
    rank_offsets: np.ndarray  # (width, 1, n_sets): the members that precede each one in the ranking
    miss_weights: np.ndarray  # (n_sets,)

    @classmethod
    def from_sets(cls, gene_sets: Sequence[np.ndarray], set_indices: np.ndarray, gene_count: int) -> Self:
        sizes = np.array([len(gene_sets[index]) for index in set_indices])
        members = np.full((len(sizes), sizes.max()), gene_count)
        members[np.arange(sizes.max()) < sizes[:, None]] = np.concatenate([gene_sets[index] for index in set_indices])
        rank_offsets = np.minimum(np.arange(sizes.max())[:, None, None], sizes).astype(np.float32)
        return cls(set_indices, members, rank_offsets, (1 / np.maximum(gene_count - sizes, 1)).astype(np.float32))

    def compute_enrichment(self, ranks: np.ndarray, sorted_weights: np.ndarray) -> np.ndarray:
        """Return ES, of shape (n_signatures, n_sets). Both arguments have shape (n_signatures, n_genes + 1)."""
        hit_ranks = ranks.take(self.members, axis=1, mode="clip")
        hit_ranks.sort()
        # With the members on the first axis, the cumulative sum and the extremes are vectorised across sets.
        hit_ranks = np.ascontiguousarray(hit_ranks.transpose(2, 0, 1))
        row_starts = np.arange(0, ranks.size, ranks.shape[1])[:, None]
        weights = sorted_weights.take(hit_ranks + row_starts, mode="clip")
        running_sums = np.add.accumulate(weights, axis=0)
        totals = running_sums[-1].copy()
        penalties = np.subtract(hit_ranks, self.rank_offsets, dtype=np.float32)
        penalties *= totals * self.miss_weights
        running_sums -= penalties
        maximum = running_sums.max(axis=0)
        running_sums -= weights
        minimum = running_sums.min(axis=0)
        return np.where(maximum > -minimum, maximum, minimum) / np.where(totals > 0, totals, 1)


class WeightedConnectivity:
    """Scores signatures against pairs of gene sets, given as arrays of gene indices.

    A query with one empty set is scored by the ES of the other, negated if that is the down set.
    """

    def __init__(self, up_sets: Sequence[np.ndarray], down_sets: Sequence[np.ndarray], gene_count: int) -> None:
        gene_sets = [*up_sets, *down_sets]
        sizes = np.array([len(gene_set) for gene_set in gene_sets])
        self.is_one_sided = (sizes.reshape(2, -1) == 0).any(axis=0)
        size_classes = np.where(sizes > 0, np.log(np.maximum(sizes, 1)) // np.log(MAX_PADDING_RATIO), np.nan)
        self.groups = []
        for size_class in np.unique(size_classes[sizes > 0]):
            indices = np.flatnonzero(size_classes == size_class)
            for chunk in split_into_chunks(len(indices), MAX_BLOCK_VALUE_COUNT // sizes[indices].max()):
                self.groups.append(_SetGroup.from_sets(gene_sets, indices[chunk], gene_count))

    def score(self, signatures: np.ndarray) -> np.ndarray:
        """Return WTCS, of shape (n_signatures, n_queries), from finite signatures of shape (n_signatures, n_genes)."""
        signature_count, gene_count = signatures.shape
        ranks = np.full((signature_count, gene_count + 1), gene_count, np.int32)
        sorted_weights, positions = np.zeros(ranks.shape, np.float32), np.arange(gene_count, dtype=np.int32)
        for index, values in enumerate(signatures):
            order = np.argsort(-values)
            ranks[index, order] = positions
            np.abs(values.take(order), out=sorted_weights[index, :-1])
        enrichment = np.zeros((signature_count, 2 * len(self.is_one_sided)), np.float32)
        for group in self.groups:
            for rows in split_into_chunks(signature_count, MAX_BLOCK_VALUE_COUNT // group.members.size):
                enrichment[rows, group.set_indices] = group.compute_enrichment(ranks[rows], sorted_weights[rows])
        up, down = np.split(enrichment, 2, axis=1)
        return np.where(self.is_one_sided, up - down, np.where(up * down < 0, (up - down) / 2, 0))
