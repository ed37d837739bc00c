"""Per-gene model selection. An option is one candidate, or a blend of candidates that is the same for all genes."""

import numpy as np
from scipy.special import stdtrit

from zoo.chunks import get_strided_slice
from zoo.data.training import MIN_GROUP_COUNT
from zoo.ensemble.candidates import Candidates, GeneIndex
from zoo.metrics.approximate import TIE_TOLERANCE, score_against_background
from zoo.metrics.ranks import compute_unit_ranks

STACK_METHODS = ("auto", "pick")
BLEND_NAME = "blend"
# The size of the subsample of genes on which the blend and the default option are selected.
SUBSAMPLE_VALUE_COUNT, MIN_SUBSAMPLE_GENE_COUNT = 200_000, 200
BACKGROUND_GENE_COUNT = 400  # The number of genes among which a fraction rank is estimated during selection.
SIGNIFICANCE_LEVEL = 0.05  # The probability that a gene leaves the default option if no other option is better.
MIN_RELATIVE_GAIN = 0.02  # An option must reduce the default's squared error by this fraction to be tested.
MIN_CORRELATION_GAIN = 1e-4  # Two options with nearly identical ranks have a standard error near zero.
MAX_BLEND_STEPS = 12  # A smaller weight than one step is not worth fitting and storing a family.


class Selector:
    """Selects the same option for every gene: `blend` if there is one, and otherwise the last candidate.

    `options` has shape (n_options, n_candidates). It holds the weights of each single candidate, then of any blend.
    """

    def __init__(self, n_candidates: int, blend: np.ndarray | None = None) -> None:
        self.options = np.vstack([np.eye(n_candidates), *([] if blend is None else [blend])], dtype=np.float32)
        self.default_option = len(self.options) - 1

    def select_options(self, genes: np.ndarray, fold_moments: np.ndarray) -> np.ndarray:
        """Return the index of the option for each of `genes`, given their `compute_fold_moments`."""
        return np.full(len(genes), self.default_option)


class BestScoreSelector(Selector):
    """Selects each gene's candidate with the highest ScoreRaw on the samples outside `excluded_fold`."""

    def __init__(self, candidates: Candidates, y_true: np.ndarray, excluded_fold: int | None) -> None:
        super().__init__(len(candidates.names))
        self.candidates, self.y_true, self.excluded_fold = candidates, y_true, excluded_fold
        self.samples = np.flatnonzero(candidates.folds != excluded_fold)
        self.background = self._rank_true_values(get_strided_slice(len(y_true), BACKGROUND_GENE_COUNT))

    def select_options(self, genes: np.ndarray, fold_moments: np.ndarray) -> np.ndarray:
        ranks, true_ranks = compute_unit_ranks(self._predict_candidates(genes)), self._rank_true_values(genes)
        return score_against_background(self.background, ranks, true_ranks).raw.argmax(axis=0)

    def _rank_true_values(self, genes: GeneIndex) -> np.ndarray:
        return compute_unit_ranks(self.y_true[genes].take(self.samples, axis=1))

    def _predict_candidates(self, genes: GeneIndex) -> np.ndarray:
        """Return the deviations, with shape (n_candidates, n_genes, n_samples)."""
        return self.candidates.predict(genes, self.excluded_fold)[0].take(self.samples, axis=2)


class SignificanceSelector(BestScoreSelector):
    """Selects the option with the best mean score, except for genes on which another is significantly better.

    The test is a one-sided paired t-test of the Spearman correlations, with a standard error clustered by `groups` and
    a Bonferroni correction for the number of options.
    """

    def __init__(
        self, candidates: Candidates, y_true: np.ndarray, excluded_fold: int | None, groups: np.ndarray
    ) -> None:
        super().__init__(candidates, y_true, excluded_fold)
        self.groups = np.unique(groups[self.samples], return_inverse=True)[1]
        gene_count = max(SUBSAMPLE_VALUE_COUNT // len(self.samples), MIN_SUBSAMPLE_GENE_COUNT)
        genes = get_strided_slice(len(y_true), gene_count)
        values, true_ranks = self._predict_candidates(genes), self._rank_true_values(genes)
        ranks, blend = compute_unit_ranks(values), np.zeros(len(values), np.float32)
        blend[candidates.blendable] = _fit_blend(ranks[candidates.blendable], true_ranks, self.background)
        if np.count_nonzero(blend) > 1:
            self.options = np.vstack([self.options, blend])
            ranks = np.concatenate([ranks, compute_unit_ranks(np.tensordot(blend[None], values, 1))])
        self.default_option = int(
            score_against_background(self.background, ranks, true_ranks).raw.mean(axis=1).argmax()
        )

    def select_options(self, genes: np.ndarray, fold_moments: np.ndarray) -> np.ndarray:
        selected, n_groups = np.full(len(genes), self.default_option), self.groups.max() + 1
        is_tested = self._screen_genes(fold_moments)
        if n_groups < MIN_GROUP_COUNT or not is_tested.any():
            return selected
        ranks = compute_unit_ranks(np.tensordot(self.options, self._predict_candidates(genes[is_tested]), 1))
        true_ranks = self._rank_true_values(genes[is_tested])
        best = score_against_background(self.background, ranks, true_ranks).raw.argmax(axis=0)
        best_correlation, best_influence = _compute_influence(ranks[best, np.arange(len(best))], true_ranks)
        default_correlation, default_influence = _compute_influence(ranks[self.default_option], true_ranks)
        group_influence = np.zeros((n_groups, len(best)), np.float32)
        np.add.at(group_influence, self.groups, (best_influence - default_influence).T)
        standard_error = np.sqrt((group_influence**2).sum(axis=0) * n_groups / (n_groups - 1))
        critical_value = stdtrit(n_groups - 1, 1 - SIGNIFICANCE_LEVEL / (len(self.options) - 1))
        is_significant = best_correlation - default_correlation > critical_value * standard_error + MIN_CORRELATION_GAIN
        selected[is_tested] = np.where(is_significant, best, self.default_option)
        return selected

    def _screen_genes(self, fold_moments: np.ndarray) -> np.ndarray:
        """Return a mask of the genes for which an option has less squared error than the default in every fold.

        This filter only saves time. It uses the predictions that all selectors share, whereas the t-test uses
        predictions that are independent of `excluded_fold`.
        """
        moments = fold_moments[np.arange(len(fold_moments)) != self.excluded_fold]
        squares = np.vecdot(self.options @ moments[..., :-1, :-1], self.options)  # (n_folds, n_genes, n_options)
        products, true_squares = moments[..., -1, :-1] @ self.options.T, moments[..., -1, -1:]
        norm, true_norm = (np.sqrt(values.sum(axis=0) + 1e-12) for values in (squares, true_squares))
        errors = squares / norm**2 - 2 * products / (norm * true_norm) + true_squares / true_norm**2
        default_errors = errors[..., self.default_option, None]
        has_min_gain = errors.sum(axis=0) < (1 - MIN_RELATIVE_GAIN) * default_errors.sum(axis=0)
        return ((errors < default_errors).all(axis=0) & has_min_gain).any(axis=1)


def compute_fold_moments(deviations: np.ndarray, y_true: np.ndarray, folds: np.ndarray) -> np.ndarray:
    """Return the Gram matrix of the candidates' `deviations` and the centred `y_true`, for each fold and gene.

    The result has shape (n_folds, n_genes, n_candidates + 1, n_candidates + 1).
    """
    vectors = np.concatenate([deviations, [y_true - y_true.mean(axis=1, keepdims=True)]])
    by_fold = (vectors.compress(folds == fold, axis=2).swapaxes(0, 1) for fold in range(folds.max() + 1))
    return np.stack([fold_vectors @ fold_vectors.mT for fold_vectors in by_fold])


def _fit_blend(ranks: np.ndarray, true_ranks: np.ndarray, background: np.ndarray) -> np.ndarray:
    """Return candidate weights that sum to 1, by forward selection with replacement on the mean ScoreRaw.

    Least squares would maximise only the correlation, and would exploit the signal that all genes share, which lowers
    the fraction rank. `ranks` has shape (n_candidates, n_genes, n_samples).
    """
    correlations, by_gene = np.vecdot(ranks, true_ranks), ranks.swapaxes(0, 1)
    gram = by_gene @ by_gene.mT
    margins = correlations[..., None] - ranks @ background.T + TIE_TOLERANCE * ranks.any(axis=2, keepdims=True)
    counts, negated_margin, history = np.zeros(len(ranks), np.float32), np.zeros_like(margins[0]), []
    for _ in range(MAX_BLEND_STEPS):
        proposals = counts + np.eye(len(ranks), dtype=np.float32)
        norms = np.sqrt(np.maximum(np.vecdot(proposals @ gram, proposals), 1e-12))
        fraction_ranks = np.array([np.count_nonzero(margin > negated_margin) for margin in margins]) / margins[0].size
        scores = np.maximum(correlations.T @ proposals.T / norms, 0).mean(axis=0) + fraction_ranks
        counts = proposals[scores.argmax()]
        negated_margin -= margins[scores.argmax()]
        history.append((scores.max(), counts / counts.sum()))
    return max(history, key=lambda step: step[0])[1]


def _compute_influence(ranks: np.ndarray, true_ranks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each gene's correlation, and each sample's influence on it, with shape (n_genes, n_samples)."""
    products = ranks * true_ranks
    correlation = products.sum(axis=1)
    return correlation, products - correlation[:, None] * (ranks**2 + true_ranks**2) / 2
