"""Each closed form against a brute-force computation of the same model."""

import numpy as np
import pytest
from scipy.linalg import null_space
from scipy.special import softmax
from sklearn.linear_model import Ridge
from sklearn.preprocessing import scale

from tests.studies import simulate_arrays
from zoo.classification.projection import (
    POLYGENIC_FRACTIONS,
    fit_mixed_model,
    fit_weighted_ridge,
    project_weights,
    rotate_to_eigenbasis,
)


@pytest.mark.parametrize("gene_count", [5, 11, 12, 20])
def test_mixed_model_matches_the_average_over_all_hypotheses(gene_count):
    values, codes = simulate_arrays((7, 6), gene_count, effect=1.5)
    basis = null_space(np.ones((1, len(codes))))
    x, y, gene_variance = basis.T @ values, basis.T @ codes, 0.7
    log_evidence, posterior_means = [], []
    for fraction in POLYGENIC_FRACTIONS:
        for effect_gene in range(-1, gene_count):  # -1: no sparse effect
            prior_variances = (fraction / gene_count + (np.arange(gene_count) == effect_gene)) / gene_variance
            covariance = (x * prior_variances) @ x.T + (1 - fraction) * np.eye(len(x))
            dual = np.linalg.solve(covariance, y)
            log_prior = 0 if effect_gene < 0 else -np.log(gene_count)
            log_evidence.append(log_prior - np.linalg.slogdet(covariance)[1] / 2 - len(x) / 2 * np.log(y @ dual))
            posterior_means.append(prior_variances * (dual @ x))
    eigenvalues, rotated, targets = rotate_to_eigenbasis(values - values.mean(axis=0), (codes - codes.mean())[None])
    weights = fit_mixed_model(rotated, eigenvalues / (gene_variance * gene_count), targets, gene_variance, 1)[0]
    np.testing.assert_allclose(weights, softmax(log_evidence) @ np.array(posterior_means), atol=1e-9)


def test_mixed_model_finds_several_sparse_effects():
    rng = np.random.default_rng(0)
    values, effects = scale(rng.normal(size=(80, 300))), np.pad([0.7, -0.5, 0.4], (0, 297))
    target = scale(values @ effects + rng.normal(0, 0.3, 80), with_std=False)
    eigenvalues, rotated, targets = rotate_to_eigenbasis(values, target[None])
    single, multiple = (fit_mixed_model(rotated, eigenvalues / 300, targets, 1, count)[0] for count in (1, 10))
    np.testing.assert_allclose(multiple, effects, atol=0.15)
    assert np.abs(single[1:3]).max() < 0.2


@pytest.mark.parametrize("gene_count", [10, 60])
def test_weighted_ridge_matches_ridge_on_rescaled_genes(gene_count):
    values, codes = simulate_arrays(gene_count=gene_count)
    x, y = values - values.mean(axis=0), codes - codes.mean()
    relevance = np.abs(y @ x)
    ridge = Ridge(((x * relevance) ** 2).sum() / len(x), fit_intercept=False).fit(x * relevance, y)
    np.testing.assert_allclose(fit_weighted_ridge(x, y[None])[0], relevance * ridge.coef_, atol=1e-6)


def test_projection_matches_a_greedy_search_that_refits_every_candidate():
    rng = np.random.default_rng(0)
    factors, dense_weights = rng.normal(size=(4, 25)), rng.normal(size=(25, 3))
    covariance = factors.T @ factors + np.diag(rng.uniform(0.5, 2, 25))

    def fit_weights(panel):
        weights = np.zeros_like(dense_weights)
        weights[panel] = np.linalg.solve(covariance[np.ix_(panel, panel)], covariance[panel] @ dense_weights)
        return weights

    def compute_loss(weights):
        errors = weights - dense_weights
        return (np.diag(errors.T @ covariance @ errors) / np.diag(dense_weights.T @ covariance @ dense_weights)).sum()

    panel = []
    for _ in range(6):
        panel.append(min(set(range(25)) - set(panel), key=lambda gene: compute_loss(fit_weights([*panel, gene]))))
    weights = project_weights(factors, np.diag(covariance), dense_weights, 6)
    np.testing.assert_allclose(weights, fit_weights(panel), atol=1e-9)
