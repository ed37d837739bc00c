"""Selection of normalisation genes: stable genes from which a panel estimates a sample's offset, as in qPCR.

The offset and scale are estimated with covariance inv(A), where A sums the panel genes' information. An error e in
them changes the scores by t'e, where t is the product of the design matrix and the weights. So normalisation adds the
variance t' inv(A) t to the scores, and the Sherman-Morrison formula gives its reduction by each candidate gene.
"""

from dataclasses import dataclass

import numpy as np

from zoo.classification.sample_normaliser import NO_TERMS, OFFSET, SampleNormaliser

# Variances that normalisation adds to the scores, as fractions of their within-class variance.
NEGLIGIBLE_VARIANCE = 0.05  # below this, no further gene is added
MAX_ADDED_VARIANCE = 0.15  # more would cost about .01 of AUROC, so the term is not estimated


@dataclass(frozen=True)
class NormalisationCost:
    """The effect on one study's scores of normalising its samples by a panel."""

    normaliser: SampleNormaliser  # of all genes
    markers: np.ndarray  # gene indices
    weights: np.ndarray  # (n_markers, n_scores), scaled so that the within-class score variances sum to 1
    unnormalised_variance: float  # what the samples' offsets add to the score variance without normalisation
    max_gene_count: int
    is_counts: bool  # the offset of counts is sequencing depth, which is removed at any cost

    def compute_added_variance(self, panel: np.ndarray, term_count: int) -> tuple[float, np.ndarray]:
        """Return the score variance that normalising by `panel` adds, and its reduction (n_genes,) by each gene."""
        normaliser = self.normaliser.select_terms(term_count)
        design, precisions = normaliser.design, normaliser.precision_weights
        (covariance,) = normaliser.select_genes(panel).compute_covariances(np.ones((1, len(panel)), bool))
        gradient = design[self.markers, :term_count].T @ self.weights
        direction = covariance[:, :term_count] @ gradient
        leverages = precisions * ((design @ covariance) * design).sum(axis=1)
        reductions = precisions * ((design @ direction) ** 2).sum(axis=1) / (1 + leverages)
        reductions[panel] = 0
        return float((gradient * direction[:term_count]).sum()), reductions

    def get_max_term_count(self, panel: np.ndarray) -> int:
        """Return the most terms that `panel` can estimate within MAX_ADDED_VARIANCE."""
        for term_count in range(self.normaliser.term_count, NO_TERMS, -1):
            variance = self.compute_added_variance(panel, term_count)[0]
            if variance <= self.unnormalised_variance + MAX_ADDED_VARIANCE or (self.is_counts and term_count == OFFSET):
                return term_count
        return NO_TERMS


def add_normalisation_genes(markers: np.ndarray, costs: list[NormalisationCost]) -> tuple[np.ndarray, list[int]]:
    """Return the sorted gene indices of the panel, and each study's `term_count` for it."""
    max_gene_count = sum(cost.max_gene_count for cost in costs)
    term_counts = [cost.normaliser.term_count for cost in costs]
    while True:
        studies = list(zip(costs, term_counts, strict=True))
        panel = _extend_panel(markers, [(cost, count) for cost, count in studies if count], max_gene_count)
        reduced_counts = [count - (cost.get_max_term_count(panel) < count) for cost, count in studies]
        if reduced_counts == term_counts:
            return np.sort(panel), term_counts
        term_counts = reduced_counts


def _extend_panel(panel: np.ndarray, studies: list[tuple[NormalisationCost, int]], max_gene_count: int) -> np.ndarray:
    for _ in range(max_gene_count if studies else 0):
        results = [cost.compute_added_variance(panel, term_count) for cost, term_count in studies]
        variance, reductions = (np.mean(by_study, axis=0) for by_study in zip(*results, strict=True))
        if variance <= NEGLIGIBLE_VARIANCE or not reductions.any():
            break
        panel = np.append(panel, reductions.argmax())
    return panel
