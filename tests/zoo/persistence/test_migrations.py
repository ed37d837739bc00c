"""Models that released versions saved must give the same outputs, also after they are saved in the current format.

All were fitted on simulated data. NAME.csv has the inputs and outputs, and NAME.intervals.csv the 90% intervals.
"""

import numpy as np
import pandas as pd
import pytest

import zoo
from tests.saved_models import SAVED_DIRECTORY
from zoo import AutoClassifier, GeneImputer, InputError

ENSEMBLE_NAMES = sorted(path.parent.name for path in SAVED_DIRECTORY.glob("ensemble-*/model.json"))


@pytest.fixture(params=["as released", "saved again"])
def load_example(request, tmp_path):
    def load_model(cls, name):
        """Return the model, and the table of its inputs and expected outputs."""
        model = cls.load(SAVED_DIRECTORY / name)
        if request.param == "saved again":
            model.save(tmp_path)
            model = cls.load(tmp_path)
        return model, pd.read_csv(SAVED_DIRECTORY / f"{name}.csv")

    return load_model


@pytest.mark.parametrize("name", ENSEMBLE_NAMES)
def test_released_ensemble_predicts_the_same(load_example, name):
    model, expected = load_example(GeneImputer, name)
    prediction = model.predict(expected[model.feature_names_in_])
    np.testing.assert_allclose(prediction, expected[prediction.columns], atol=1e-3)
    assert len(model.gene_table_) == prediction.shape[1]


@pytest.mark.parametrize("name", [name for name in ENSEMBLE_NAMES if not name.startswith("ensemble-v1")])
def test_released_ensemble_has_the_same_intervals(load_example, name):
    model, inputs = load_example(GeneImputer, name)
    bounds = np.hstack(model.predict_interval(inputs[model.feature_names_in_]))
    np.testing.assert_allclose(bounds, pd.read_csv(SAVED_DIRECTORY / f"{name}.intervals.csv"), atol=1e-3)


def test_format_1_ensemble_with_calibration_set_rejects_only_other_platforms(load_example):
    """Its calibration set's landmarks are 0.8 x + 2, where x is on the training platform."""
    model, inputs = load_example(GeneImputer, "ensemble-v1-joined")
    training_platform_landmarks = (inputs[model.feature_names_in_] - 2) / 0.8
    assert np.isfinite(model.predict(training_platform_landmarks)).all(axis=None)
    with pytest.raises(InputError, match="platform"):
        model.predict(1.6 * training_platform_landmarks + 3)


@pytest.mark.parametrize("name", ["classifier-v2-studies", "classifier-v3"])
def test_released_classifier_predicts_the_same(load_example, name):
    model, expected = load_example(AutoClassifier, name)
    probabilities = model.predict_proba(expected[model.get_feature_names_out()])
    np.testing.assert_allclose(probabilities, expected[model.classes_], atol=1e-3)


@pytest.mark.parametrize("name", ["reference-v2", "reference-v3"])
def test_released_reference_expands_the_same(name):
    expected = pd.read_csv(SAVED_DIRECTORY / f"{name}.csv")
    expanded = zoo.expand(expected.iloc[:, :24], model=SAVED_DIRECTORY / name)
    np.testing.assert_allclose(expanded[expected.columns], expected, atol=1e-3)
