"""The contract of every registered family, on simulated studies."""

import numpy as np
import pytest
from sklearn.feature_selection import f_classif
from sklearn.utils.estimator_checks import check_estimator

from tests.studies import simulate_arrays
from zoo import AutoClassifier, InputError
from zoo.classification import CLASSIFIERS, base
from zoo.classification.families import forest, logistic
from zoo.metrics.auroc import compute_auroc


@pytest.fixture(params=CLASSIFIERS.built_in)
def family(request, monkeypatch):
    """Each family, with fewer trees, inner folds and penalties, for speed."""
    monkeypatch.setattr(forest, "TREE_COUNT", 20)
    monkeypatch.setattr(base, "INNER_FOLD_COUNT", 2)
    monkeypatch.setattr(logistic, "PENALTY_FRACTIONS", logistic.PENALTY_FRACTIONS[:5:2])
    return CLASSIFIERS.get(request.param)


def test_passes_scikit_learn_estimator_checks(family):
    results = check_estimator(family(), on_skip=None)
    assert "check_classifiers_train" in {result["check_name"] for result in results if result["status"] == "passed"}


@pytest.mark.parametrize("sizes", [(20, 20), (40, 8), (24, 16, 12)])
def test_fits_unlogged_values_with_missing_and_constant_genes(family, sizes):
    logs, codes = simulate_arrays(sizes, effect=2.5)
    values = 2**logs - 60
    values[np.random.default_rng(0).random(values.shape) < 0.03] = np.nan
    values[:, -1], values[:, -2] = 500, np.nan
    original_values = values.copy()
    model = family().fit(values, codes)
    test_logs, y_true = simulate_arrays([30] * len(sizes), effect=2.5, seed=1)
    probabilities = model.predict_proba(2**test_logs - 60)
    assert compute_auroc(y_true, probabilities) > 0.9
    np.testing.assert_allclose(probabilities.sum(axis=1), 1, rtol=1e-5)
    assert not model.get_support()[-2:].any()
    np.testing.assert_array_equal(values, original_values)


@pytest.mark.parametrize("sizes", [(24, 16), (14, 12, 10)])
def test_predictions_depend_only_on_the_support(family, sizes):
    values, codes = simulate_arrays(sizes, gene_count=300)
    values[:, -1] = 8
    model = family().fit(values, codes)
    support, expected = model.get_support(), model.predict_proba(values)
    noise = np.random.default_rng(1).choice([-1e6, 0, 1e6, np.nan], values.shape)
    assert 0 < support.sum() < len(support)
    np.testing.assert_array_equal(model.predict_proba(np.where(support, values, noise)), expected)
    assert not np.allclose(model.predict_proba(np.where(support, noise, values)), expected)


def test_prediction_is_the_same_alone_and_in_a_batch(family):
    values, codes = simulate_arrays()
    model = family().fit(2**values, codes)
    np.testing.assert_allclose(model.predict_proba(2 ** values[:1]), model.predict_proba(2**values)[:1], atol=1e-6)


def test_constant_genes_give_the_class_priors(family):
    model = family().fit(np.ones((8, 3)), list("aaaaaabb"))
    np.testing.assert_allclose(model.predict_proba(np.zeros((1, 3))), [[0.75, 0.25]])


def test_single_class_is_rejected(family):
    with pytest.raises(InputError, match="one class, a"):
        family().fit(np.eye(4), list("aaaa"))


def compute_permuted_auroc(family, cross_validate, select_genes=lambda values, codes: values):
    """Return the mean cross-validated AUROC over 30 permutations of the labels. Its standard error is about .012."""
    values, codes = simulate_arrays((100, 100), gene_count=100)
    aurocs = []
    for seed in range(30):
        permuted = np.random.default_rng(seed).permutation(codes)
        aurocs.append(cross_validate(select_genes(values, permuted), permuted, None, seed, family, 2).auroc)
    return np.mean(aurocs)


def test_permuted_labels_score_at_chance(family, cross_validate):
    assert 0.45 <= compute_permuted_auroc(family, cross_validate) <= 0.55


def test_permutation_test_detects_gene_selection_before_the_split(cross_validate):
    def select_top_genes(values, codes):
        return values[:, np.argsort(f_classif(values, codes)[1])[:10]]

    assert compute_permuted_auroc(AutoClassifier, cross_validate, select_top_genes) > 0.6
