"""The contract of every registered family, with its algorithms for both small and large tasks."""

import numpy as np
import optuna
import pytest

from tests.tasks import simulate_task
from zoo import InputError, score_raw
from zoo.data import training
from zoo.data.training import TrainingData
from zoo.models import kernel, knn
from zoo.models.family import (
    FAMILIES,
    Family,
    FittedFamily,
    fit_family,
    get_default_params,
    resolve_families,
    select_default_families,
    validate_params,
)
from zoo.models.statistics import TrainingStatistics
from zoo.persistence.storage import read_document, write_document

TASK = simulate_task()
FAMILY_NAMES = FAMILIES.list_names()
LINEAR_FAMILY_NAMES = ("ols", "ridge", "sparse", "reference")


@pytest.fixture(params=FAMILY_NAMES)
def family(request):
    return FAMILIES.get(request.param)()


@pytest.fixture(params=["small", "large"])
def task_size(request, monkeypatch):
    """Lower the size thresholds, so that a tiny task uses the algorithms for large tasks."""
    if request.param == "large":
        monkeypatch.setattr(kernel, "DEFAULT_INDUCING_COUNT", 150)
        monkeypatch.setattr(kernel, "MIN_DEFAULT_INDUCING_COUNT", 150)
        monkeypatch.setattr(knn, "MAX_EXACT_VALUE_COUNT", 10)
        monkeypatch.setattr(training, "MAX_IN_MEMORY_VALUE_COUNT", 10)
        monkeypatch.setattr(training, "BLOCK_VALUE_COUNT", 7000)


def fit(family, params=None, data=TASK.training, seed=0):
    return fit_family(family, TrainingStatistics(data), params or {}, seed)[0]


@pytest.mark.parametrize("ranks", [False, True])
def test_fit_is_accurate_deterministic_serialisable_and_independent_of_the_batch(family, ranks, task_size, tmp_path):
    targets = TASK.targets.copy()
    fitted, refitted = (
        fit(family, {"ranks": ranks}, TrainingData.from_arrays(TASK.landmarks, targets), 3) for _ in "12"
    )
    np.testing.assert_array_equal(targets, TASK.targets)
    prediction = fitted.predict(TASK.test)
    assert score_raw(prediction, TASK.test_targets).mean() > 0.75
    intercept_only_mae = np.abs(targets.mean(axis=1, keepdims=True) - TASK.test_targets).mean()
    assert np.abs(prediction - TASK.test_targets).mean() < 0.9 * intercept_only_mae  # So it is in expression units.
    np.testing.assert_array_equal(refitted.predict(TASK.test), prediction)
    np.testing.assert_allclose(fitted.predict(TASK.test[:, 5:6]), prediction[:, 5:6], atol=1e-4)
    write_document(tmp_path / "model", "family", vars(fitted) | {"family": family.name})
    loaded = FittedFamily(**read_document(tmp_path / "model", "family")[0] | {"family": family})
    np.testing.assert_array_equal(loaded.predict(TASK.test), prediction)


def test_constant_and_duplicate_genes_give_finite_predictions(family, task_size):
    landmarks, targets = TASK.landmarks.copy(), TASK.targets.copy()
    landmarks[0], landmarks[1], targets[0] = 5, landmarks[2], 3
    prediction = fit(family, data=TrainingData.from_arrays(landmarks, targets)).predict(landmarks[:, :20])
    assert np.isfinite(prediction).all()
    np.testing.assert_allclose(prediction[0], 3, atol=1e-3)


@pytest.mark.parametrize("n_distinct", [1, 4])
def test_duplicate_samples_give_finite_predictions(family, n_distinct, task_size):
    data = TASK.training.select_samples(np.arange(300).clip(max=n_distinct - 1))
    assert np.isfinite(fit(family, data=data).predict(TASK.test)).all()


@pytest.fixture(scope="module")
def clustered_task():
    """Return a task with more clusters than landmarks, so that no linear model can fit all cluster means."""
    rng, n_landmarks = np.random.default_rng(0), 80
    means = rng.normal(size=(n_landmarks + 30, 150))
    values = means[:, rng.integers(150, size=1300)] + rng.normal(0, 0.4, (len(means), 1300))
    landmarks, targets = np.split(values.astype(np.float32), [n_landmarks])
    return TrainingData.from_arrays(landmarks[:, :1000], targets[:, :1000]), landmarks[:, 1000:], targets[:, 1000:]


@pytest.mark.parametrize("name", [name for name in FAMILY_NAMES if name not in LINEAR_FAMILY_NAMES])
def test_nonlinear_family_outperforms_ridge_in_80_dimensions(name, clustered_task, task_size):
    data, test_landmarks, test_targets = clustered_task
    score, ridge_score = (
        score_raw(fit(family, {"ranks": True}, data).predict(test_landmarks), test_targets).mean()
        for family in resolve_families([name, "ridge"])
    )
    assert score > ridge_score + 0.02


def test_each_searched_parameter_and_a_larger_size_change_the_prediction(family, task_size):
    shared, trial = TrainingStatistics(TASK.training), optuna.create_study().ask()
    family.space(trial)
    small_sizes = {name: value for name, value in {"units": 32, "splits": 60}.items() if name in family.defaults}
    params = get_default_params(family, False) | small_sizes
    changes = [{"ranks": not params["ranks"]}, *({name: space.high} for name, space in trial.distributions.items())]
    if larger_params := family.get_larger_params(shared, params):
        changes.append(larger_params)
    assert len(changes) > 1 or not family.param_minimums
    original = fit_family(family, shared, params, 0)[0].predict(TASK.test)
    for change in changes:
        changed = fit_family(family, shared, params | change, 0)[0].predict(TASK.test)
        assert np.abs(changed - original).max() > 1e-3, change


def test_selected_targets_are_predicted_as_by_the_full_model(family, task_size):
    fitted, indices = fit(family), np.array([3, 4, 70])
    expected = fitted.predict(TASK.test)[indices]
    np.testing.assert_allclose(fitted.select_targets(indices).predict(TASK.test), expected, atol=1e-4)


def test_search_space_contains_the_defaults_and_a_draw_can_be_fitted(family):
    trial = optuna.create_study(sampler=optuna.samplers.RandomSampler(0)).ask()
    params = family.space(trial)
    assert params == trial.params
    for has_domain_shift in (False, True):
        for name, space in trial.distributions.items():
            assert space.low <= get_default_params(family, has_domain_shift)[name] <= space.high
    assert np.isfinite(fit(family, params).predict(TASK.test)).all()


def test_default_and_minimum_parameters_are_valid_and_can_be_fitted(family, task_size):
    assert set(family.param_minimums) == set(family.defaults) - {"ranks", "source"}
    for params in (get_default_params(family, False), get_default_params(family, True), family.param_minimums):
        validate_params(family, params)
    assert np.isfinite(fit(family, family.param_minimums).predict(TASK.test)).all()


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"anchor": 5}, "no parameter 'anchor'. Choose from .*anchors"),
        ({"anchors": 0}, "'anchors' .* is 0. Expected an integer of at least 1"),
        ({"anchors": 2.5}, "Expected an integer"),
        ({"width": "wide"}, "Expected a number"),
        ({"width": float("nan")}, "Expected a number"),
        ({"ranks": "no"}, "Expected True or False"),
    ],
)
def test_invalid_parameters_are_rejected(params, message):
    with pytest.raises(InputError, match=message):
        validate_params(kernel.Kernel(), params)


def test_families_are_resolved_from_names_and_paths_without_duplicates():
    assert [family.name for family in resolve_families(" Ridge, zoo.models.ols:Ols,ridge")] == ["ridge", "ols"]


@pytest.mark.parametrize(
    ("specs", "message"),
    [
        ("lasso", "no model family named 'lasso'"),
        (" , ", "No model family is named"),
        ("no_such_module:X", "Cannot load .* no_such_module:X"),
        ("pathlib:Path", "not a model family"),
        ([type("Incomplete", (Family,), {"name": "incomplete"})], "does not implement fit and predict"),
        ([type("Duplicate", (FAMILIES.get("ridge"),), {})], "Two classes have .* 'ridge'"),
        ([type(name, (FAMILIES.get("ridge"),), {"name": "custom"}) for name in "AB"], "same name"),
    ],
)
def test_invalid_families_are_rejected(specs, message):
    with pytest.raises(InputError, match=message):
        resolve_families(specs)


def test_default_families_depend_on_the_task_size(monkeypatch):
    def get_default_names(has_domain_shift, data=TASK.training):
        families = select_default_families(resolve_families(FAMILY_NAMES), TrainingStatistics(data, has_domain_shift))
        return [family.name for family in families]

    assert get_default_names(False) == FAMILY_NAMES
    monkeypatch.setattr("zoo.models.family.MAX_SMALL_TASK_VALUE_COUNT", 10)
    assert get_default_names(False) == ["ols", "ridge", "kernel", "reference"]
    assert get_default_names(True) == ["ols", "ridge", "knn", "kernel", "reference"]
    assert "mlp" in get_default_names(False, simulate_task(n_landmarks=20).training)
    monkeypatch.setattr(training, "MAX_IN_MEMORY_VALUE_COUNT", 10)
    monkeypatch.setattr(knn, "MAX_EXACT_VALUE_COUNT", 10)
    assert get_default_names(True) == ["ols", "kernel", "reference"]
