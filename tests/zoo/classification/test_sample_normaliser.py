import numpy as np
import pytest

from zoo.classification.normalisation_genes import NormalisationCost
from zoo.classification.sample_normaliser import OFFSET, OFFSET_AND_SCALE, SampleNormaliser


@pytest.fixture
def normaliser():
    rng = np.random.default_rng(0)
    return SampleNormaliser(OFFSET_AND_SCALE, rng.uniform(4, 12, 30), rng.uniform(1, 20, 30), rng.normal(size=(30, 2)))


def test_terms_match_weighted_least_squares_on_the_observed_genes(normaliser):
    logs = 1 + 1.2 * normaliser.gene_means + np.random.default_rng(1).normal(size=30)
    logs[:2] = np.nan, -np.inf
    row_weights = np.sqrt(normaliser.precision_weights[2:])
    design = np.vstack([normaliser.design[2:] * row_weights[:, None], np.diag(np.sqrt(normaliser.prior_precisions))])
    rhs = np.append((logs - normaliser.gene_means)[2:] * row_weights, np.zeros(4))
    offset, slope = np.linalg.lstsq(design, rhs)[0][:2]
    np.testing.assert_allclose(np.ravel(normaliser.estimate_terms(logs[None])), [offset, 1 + slope])


def test_variance_reduction_matches_adding_each_gene(normaliser):
    markers = np.arange(4)
    cost = NormalisationCost(normaliser, markers, np.random.default_rng(1).normal(size=(4, 2)), 0, 2, False)
    variance, reductions = cost.compute_added_variance(markers, OFFSET_AND_SCALE)
    expected = [
        variance - cost.compute_added_variance(np.append(markers, g), OFFSET_AND_SCALE)[0] for g in range(4, 30)
    ]
    np.testing.assert_allclose(reductions[4:], expected, atol=1e-9)


def test_missing_variance_matches_simulation(normaliser):
    normaliser, rng = normaliser.select_terms(OFFSET), np.random.default_rng(1)
    logs = normaliser.gene_means + rng.normal(size=(4000, 30)) / np.sqrt(normaliser.precision_weights)
    is_missing, weights = np.arange(30) < 20, rng.uniform(size=(30, 1))
    changes = normaliser.transform(logs) - normaliser.transform(np.where(is_missing, np.nan, logs))
    variance = normaliser.compute_missing_variances(is_missing[None], weights).item()
    assert variance == pytest.approx((np.nan_to_num(changes) @ weights).var(), rel=0.1)
