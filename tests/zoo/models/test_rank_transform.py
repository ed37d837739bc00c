import numpy as np
import pytest
from scipy.special import ndtri
from scipy.stats import rankdata

from zoo.models.rank_transform import compute_normal_scores, compute_quantiles, invert_normal_scores


def test_binned_normal_scores_match_exact_ranks_and_are_invertible():
    values = np.random.default_rng(0).gamma(2, size=(5, 800)).astype(np.float32)
    values[1, :300] = 0
    scores = compute_normal_scores(values)
    assert np.abs(scores - ndtri((rankdata(values, axis=1) - 0.5) / 800)).mean() < 0.005
    assert np.abs(invert_normal_scores(scores, compute_quantiles(values)) - values).mean() < 0.02


@pytest.mark.parametrize("n_samples", [40, 4000])
def test_scores_outside_the_training_range_are_extrapolated_linearly(n_samples):
    values = 5 + 2 * ndtri((np.arange(n_samples)[None] + 0.5) / n_samples).astype(np.float32)
    scores, quantiles = np.linspace(-8, 8, 33, dtype=np.float32)[None], compute_quantiles(values)
    np.testing.assert_allclose(invert_normal_scores(scores, quantiles, extrapolate=True), 5 + 2 * scores, atol=0.15)
    assert invert_normal_scores(scores, quantiles).max() == pytest.approx(quantiles.max())
