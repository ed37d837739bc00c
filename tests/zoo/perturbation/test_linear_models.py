import numpy as np
import pandas as pd
import pytest

import zoo
from tests.plates import GENES, LANDMARKS, compute_accuracy, simulate_collection, simulate_signatures
from zoo.perturbation.linear_models import LinearResponseModel
from zoo.preprocessing.landmark_model import LandmarkModel


def test_ensemble_gives_calibrated_changes_checks_and_intervals(tmp_path):
    training, test = simulate_collection(1, 300)[0], simulate_collection(1, 40, seed=1)[0]
    imputer = zoo.GeneImputer(families="ridge").fit(training.iloc[:, ::2], training.iloc[:, 1::2])
    imputer.save(tmp_path)
    changes = test - test.mean()
    targets, measured = changes.iloc[:, 3::2], changes.iloc[:, [1, *range(0, 180, 2)]]  # with one measured target
    result = zoo.expand(measured, model=tmp_path, intervals=True)
    correlation, slope = compute_accuracy(result, targets)
    assert correlation > 0.8
    assert 0.8 < slope < 1.25
    assert result.self_check.mean() == pytest.approx(correlation, abs=0.1)
    is_covered = (result.lower[targets.columns] <= targets) & (targets <= result.upper[targets.columns])
    assert 0.85 < is_covered.to_numpy().mean() < 0.95
    np.testing.assert_allclose(result[measured.columns], measured, atol=1e-6)
    np.testing.assert_allclose(zoo.expand(measured, model=imputer), result, atol=1e-3)


def test_shrinkage_of_predictor_does_not_change_expansion():
    rng = np.random.default_rng(0)
    root, weights, measured = rng.normal(size=(20, 30)), rng.normal(size=(7, 20)), rng.normal(size=(20, 3))
    landmark_model = LandmarkModel(np.zeros((20, 1)), np.ones((20, 1)), np.linalg.inv(root @ root.T / 30))
    full, halved = (
        LinearResponseModel(each.__matmul__, landmark_model, np.tile([-1, 1], (7, 1)), np.arange(20)).predict(measured)
        for each in (weights, weights / 2)
    )
    np.testing.assert_allclose(halved, full, atol=1e-4)


def test_published_weights_are_applied_without_offset_or_self_check(tmp_path):
    values = np.random.default_rng(0).normal(size=(101, 30)).astype(np.float32)
    weights = pd.DataFrame(values, ["OFFSET", *LANDMARKS[:100]], GENES.index[-30:])
    zoo.write(weights, path := tmp_path / "weights.gctx")
    measured = simulate_signatures(3)[LANDMARKS[:100]]
    result = zoo.expand(measured, model=path)
    np.testing.assert_allclose(result[weights.columns], measured @ weights[1:], atol=1e-4)
    assert result.self_check.isna().all()
    imputed = zoo.expand(measured.iloc[:, 1:])[LANDMARKS[:100]]
    result = zoo.expand(measured.iloc[:, 1:], model=path)
    np.testing.assert_allclose(result[weights.columns], imputed @ weights[1:], atol=0.02)
    with pytest.raises(zoo.InputError, match="no intervals"):
        zoo.expand(measured, model=path, intervals=True)


def test_landmark_unknown_to_builtin_reference_cannot_be_imputed(tmp_path):
    weights = pd.DataFrame(1.0, ["OFFSET", "999999999", *LANDMARKS[:30]], GENES.index[-3:])
    zoo.write(weights, path := tmp_path / "weights.gctx")
    with pytest.raises(zoo.InputError, match="999999999"):
        zoo.expand(simulate_signatures(1)[LANDMARKS[:30]], model=path)
