"""k top-scoring pairs (Tan et al. 2005): each pair of genes votes by which of the two is higher in a sample."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from sklearn.utils import Tags

from zoo.classification.base import GeneClassifier, Rule, Samples
from zoo.classification.statistics import Standardised

PAIR_COUNTS = (1, 3, 5, 7, 9)
CANDIDATE_COUNT = 100  # pairs are formed from this many upregulated and this many downregulated genes


class TopScoringPairs(GeneClassifier):
    def learn(self, samples: Samples) -> Rule:
        return samples.select_rule(_fit_path)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.poor_score = True  # scikit-learn's two-feature test data has only one pair
        return tags


def _fit_path(samples: Samples) -> Iterator[Rule]:
    standardised = Standardised(samples.values).values
    pairs_by_contrast = [find_top_pairs(samples.values, standardised, target) for target in samples.contrasts.T]
    for count in PAIR_COUNTS:
        genes = np.unique(np.concatenate([pairs[:count] for pairs in pairs_by_contrast]))
        panel_pairs = [np.searchsorted(genes, pairs[:count]) for pairs in pairs_by_contrast]
        yield Rule(genes, partial(_compute_vote_fractions, panel_pairs))


def find_top_pairs(values: np.ndarray, standardised: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Return disjoint pairs (a, b) of gene indices, with shape (n_pairs, 2), best first.

    A pair's score is P(a > b | target) - P(a > b | not target). The difference in mean a - b breaks ties.
    """
    contrast = (target / target.sum() - ~target / (~target).sum()).astype(values.dtype)
    order = np.argsort(contrast @ standardised)
    genes = np.union1d(order[:CANDIDATE_COUNT], order[-CANDIDATE_COUNT:])
    candidates = values[:, genes]
    differences = contrast @ candidates
    scores = np.array([contrast @ np.sign(gene[:, None] - candidates) for gene in candidates.T], dtype=float)
    scores = scores.round(5) + 1e-6 * np.tanh(differences[:, None] - differences, dtype=float)
    pairs: list[np.ndarray] = []
    while len(pairs) < PAIR_COUNTS[-1] and scores.max() > 1e-6:
        pair = list(np.unravel_index(scores.argmax(), scores.shape))
        pairs.append(genes[pair])
        scores[pair] = scores[:, pair] = 0
    return np.array(pairs, dtype=int).reshape(-1, 2)


def _compute_vote_fractions(pairs_by_contrast: list[np.ndarray], values: np.ndarray) -> np.ndarray:
    """Return each class's fraction of the votes. One extra vote, split evenly, keeps the fractions positive."""
    margins = [
        np.sign(values[:, pairs[:, 0]] - values[:, pairs[:, 1]]).sum(axis=1) / (len(pairs) + 1)
        for pairs in pairs_by_contrast
    ]
    votes = 1 + np.column_stack([-margins[0], margins[0]] if len(margins) == 1 else margins)
    return votes / votes.sum(axis=1, keepdims=True)
