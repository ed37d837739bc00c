"""Each family against its definition."""

from itertools import permutations

import numpy as np
import pytest
from scipy.special import logit
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import NearestCentroid
from sklearn.preprocessing import scale
from sklearn.svm import SVC
from threadpoolctl import threadpool_info, threadpool_limits

from tests.studies import simulate_arrays
from zoo.classification.base import Samples
from zoo.classification.families import centroids
from zoo.classification.families.blogreg import BLogReg
from zoo.classification.families.logistic import LogisticSolver
from zoo.classification.families.pairs import find_top_pairs
from zoo.classification.families.svm import LinearSVM, RecursiveSVM


@pytest.mark.parametrize("l2", [0, 0.05])
def test_active_set_solver_matches_scikit_learn(l2):
    values, codes = simulate_arrays(gene_count=150, effect=1)
    values, l1 = scale(values), 0.05
    solver = LogisticSolver(values, codes)
    solver.solve(l1, l2)
    alpha = len(codes) * (l1 + l2)
    expected = LogisticRegression(alpha=alpha, l1_ratio=l1 / (l1 + l2), solver="saga", tol=1e-7, max_iter=10**5)
    np.testing.assert_allclose(solver.weights, expected.fit(values, codes).coef_[0], atol=0.03)


def test_small_study_is_fitted_on_one_thread_and_the_limit_is_restored():
    def get_thread_counts():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    class InstrumentedBLogReg(BLogReg):
        def learn(self, samples):
            self.thread_counts_ = get_thread_counts()
            return super().learn(samples)

    with threadpool_limits(2, "blas"):
        initial_counts = get_thread_counts()
        assert InstrumentedBLogReg().fit(*simulate_arrays()).thread_counts_ <= {1}
        assert get_thread_counts() == initial_counts


def test_blogreg_converges_to_a_stationary_point():
    values, codes = simulate_arrays((40, 40), effect=1.2)
    model = BLogReg().fit(values, codes)
    weights = model.rule_.weights[:, 0] * values.std(axis=0)[model.panel_]
    gradient = (model.predict_proba(values)[:, 1] - codes) @ scale(values)[:, model.panel_]
    np.testing.assert_allclose(gradient, -np.sign(weights) * len(weights) / np.abs(weights).sum(), rtol=0.05)


def test_blogreg_does_not_diverge_to_an_empty_panel_on_a_small_study():
    for seed in range(6):
        assert BLogReg().fit(*simulate_arrays((10, 6), gene_count=500, seed=seed)).get_support()[:6].any()


def test_shrunken_centroids_select_the_same_genes_as_scikit_learn():
    values, codes = simulate_arrays((20, 12, 8))
    rule = list(centroids.fit_path(Samples(values, codes, [], 0)))[12]
    threshold = centroids.THRESHOLD_FRACTIONS[12] * np.abs(NearestCentroid().fit(values, codes).deviations_).max()
    expected = NearestCentroid(shrink_threshold=threshold).fit(values, codes)
    np.testing.assert_array_equal(rule.genes, np.flatnonzero(expected.deviations_.any(axis=0)))


def test_precomputed_kernel_svm_matches_a_linear_svm():
    values, codes = simulate_arrays()
    margins = SVC(kernel="linear").fit(scale(values), codes).decision_function(scale(values))
    np.testing.assert_allclose(logit(LinearSVM().fit(values, codes).predict_proba(values)[:, 1]), margins, atol=0.01)


def test_recursive_elimination_removes_noise_genes():
    panel = RecursiveSVM().fit(*simulate_arrays(gene_count=512)).get_support(indices=True)
    assert len(panel) <= 32
    assert len(set(panel) & set(range(6))) >= 2


def test_top_pair_matches_exhaustive_search():
    values, codes = simulate_arrays(gene_count=30, effect=1)

    def score_pair(pair):
        is_higher = values[:, pair[0]] > values[:, pair[1]]
        return is_higher[codes == 1].mean() - is_higher[codes == 0].mean()

    pairs = find_top_pairs(values, scale(values), codes == 1)
    assert score_pair(pairs[0]) == pytest.approx(max(map(score_pair, permutations(range(30), 2))))
    assert len(np.unique(pairs)) == pairs.size
