"""Fingerprints that identify a reference's training samples without storing their values.

A fingerprint records which gene is higher in each of some gene pairs whose means in the sample's study are nearly
equal. It is invariant to any monotone transform of a sample, such as quantile normalisation, and tolerates rounding and
missing genes.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np

from zoo.models.reference.study_statistics import compute_column_means

PAIR_COUNT, MIN_COMPARED_PAIR_COUNT = 256, 64  # a comparison of fewer pairs is inconclusive
MAX_MISMATCH_FRACTION = 0.05  # two samples of one study differ in about 40% of the pairs


@dataclass(frozen=True, eq=False)
class SampleFingerprints:
    gene_orders: np.ndarray  # (n_partitions, n_pairs + 1): gene indices by mean expression; neighbours form the pairs
    partition_sizes: np.ndarray  # (n_partitions,)
    is_increasing: np.ndarray  # (n_samples, n_pairs / 8): packed bits, set where a pair's second gene is higher

    @classmethod
    def from_partitions(cls, partitions: Iterable[np.ndarray], gene_indices: np.ndarray) -> Self:
        """Each partition has shape (n_samples, n_genes). The most highly expressed of `gene_indices` are paired."""
        orders, bits = [], []
        for values in partitions:
            means = np.nan_to_num(compute_column_means(values[:, gene_indices]), nan=-np.inf)
            orders.append(order := gene_indices[np.argsort(means)[-PAIR_COUNT - 1 :]])
            bits.append(np.packbits(np.diff(values[:, order]) > 0, axis=1))
        return cls(np.array(orders, np.int32), np.array(list(map(len, bits))), np.vstack(bits))

    def find_matches(self, values: np.ndarray, gene_indices: np.ndarray) -> np.ndarray:
        """Return a mask of shape (n_samples,) of the samples that match a fingerprint.

        `values` has shape (n_genes, n_samples), and `gene_indices` gives each row's gene index, or -1.
        """
        row_of_gene = np.full(max(self.gene_orders.max(), gene_indices.max()) + 2, -1)
        row_of_gene[gene_indices] = np.arange(len(gene_indices))
        has_match = np.zeros(values.shape[1], bool)
        partition_bits = np.split(self.is_increasing, self.partition_sizes.cumsum()[:-1])
        for rows, bits in zip(row_of_gene[self.gene_orders], partition_bits, strict=True):
            differences = np.diff(np.where(rows[:, None] >= 0, values[rows], np.nan), axis=0)
            signs = np.nan_to_num(np.sign(differences)).astype(np.float32)  # ties and missing values are not compared
            stored_signs = 2 * np.unpackbits(bits, axis=1, count=len(signs)).astype(np.float32) - 1
            pair_counts = np.abs(signs).sum(axis=0)
            mismatch_counts = (pair_counts - (stored_signs @ signs).max(axis=0)) / 2
            has_match |= (pair_counts >= MIN_COMPARED_PAIR_COUNT) & (
                mismatch_counts <= MAX_MISMATCH_FRACTION * pair_counts
            )
        return has_match
