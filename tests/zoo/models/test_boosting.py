"""Saved trees must not depend on the version of XGBoost."""

import json
import sys

import numpy as np
import pytest
import xgboost

from tests.tasks import simulate_task
from zoo.models.boosting import Boosting
from zoo.models.family import fit_family
from zoo.models.statistics import TrainingStatistics
from zoo.persistence.migrations.families import migrate_format_1_state

TASK = simulate_task()


def test_fitted_model_predicts_without_xgboost(monkeypatch):
    fitted = fit_family(Boosting(), TrainingStatistics(TASK.training), {}, 0)[0]
    expected = fitted.predict(TASK.test)
    monkeypatch.setitem(sys.modules, "xgboost", None)
    np.testing.assert_array_equal(fitted.predict(TASK.test), expected)


@pytest.mark.parametrize("has_wrong_base_score", [False, True])
def test_migrated_format_1_booster_keeps_its_predictions(has_wrong_base_score):
    """XGBoost 3.0 reads the base score that later versions save as 0.5. Samples on a threshold go right."""
    points, outputs = TASK.landmarks[:5], TASK.targets[:3].copy()
    outputs[2] = 1  # The trees of a constant output have no splits.
    booster = xgboost.train({"base_score": 0, "max_depth": 4}, xgboost.DMatrix(points.T, outputs.T), 6)
    expected = booster.inplace_predict(points.T).T
    booster_json = json.loads(booster.save_raw("json"))
    if has_wrong_base_score:
        booster_json["learner"]["learner_model_param"]["base_score"] = "5E-1"
    state = {
        "mean": np.zeros(3, np.float32),
        "weights": np.zeros((3, 5), np.float32),
        "axes": np.eye(5),
        "basis": np.eye(3, dtype=np.float32),
        "model": {"trees": np.frombuffer(json.dumps(booster_json).encode(), np.uint8)},
    }
    migrated = migrate_format_1_state("xgboost", state)
    np.testing.assert_allclose(Boosting().predict(migrated, points), expected, atol=1e-4)
