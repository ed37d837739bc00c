import numpy as np
import pytest

from zoo.metrics import approximate
from zoo.metrics.contest import Scorer


@pytest.mark.parametrize(
    ("max_exact_cost", "background_count", "max_error"), [(1e9, 400, 0), (0, 1200, 0), (0, 400, 0.04)]
)
def test_validation_scorer_is_exact_or_unbiased(monkeypatch, max_exact_cost, background_count, max_error):
    monkeypatch.setattr(approximate, "BACKGROUND_GENE_COUNT", background_count)
    monkeypatch.setattr(approximate, "BLOCK_VALUE_COUNT", 100_000)
    y_true, noise = np.random.default_rng(0).normal(size=(2, 1200, 50))
    y_pred = y_true + 5 * noise
    y_pred[0] = 7
    errors = approximate.make_validation_scorer(y_true, max_exact_cost)(y_pred).raw - Scorer(y_true)(y_pred).raw
    assert max_error / 10 <= np.abs(errors).max() <= max_error
    assert abs(errors.mean()) < 0.001
