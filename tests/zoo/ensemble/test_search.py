import math
from collections import Counter
from functools import partial
from typing import ClassVar

import numpy as np
import pytest

from tests.tasks import simulate_task
from zoo.ensemble.fit_context import FitContext
from zoo.ensemble.search import Trial, evaluate_trial, fit_best_trials, get_best_trials, make_history_table, run_search
from zoo.ensemble.settings import FitSettings
from zoo.models.family import get_default_params, resolve_families
from zoo.models.ridge import Ridge
from zoo.validation.task import Task

TASK = simulate_task()


def make_context(families, params=None):
    settings = FitSettings(families, params=params or {})
    return FitContext(Task(TASK.training, TASK.calibration_set), settings, settings.resolve_families())


def search(families, n_trials, previous_trials=(), deadline=math.inf, params=None):
    context = make_context(families, params)
    return list(
        run_search(context, previous_trials, n_trials, deadline, partial(map, partial(evaluate_trial, context)))
    )


class Scalable(Ridge):
    """A ridge whose penalty falls with its `size`."""

    name = "scalable"
    defaults: ClassVar = {"size": 1}

    def space(self, trial):
        return {}

    def get_larger_params(self, shared, params):
        return params | {"size": 2 * params["size"]}

    def fit(self, shared, params, seed):
        return super().fit(shared, {"least_penalty": 30 / params["size"]}, seed)


def test_last_trials_enlarge_the_best_model():
    assert [trial.params["size"] for trial in search([Scalable], 9)] == [1, 1, 2, 4, 8]


def test_fixed_parameters_are_not_searched():
    assert {trial.params["terms"] for trial in search("sparse", 4, params={"sparse": {"terms": 5}})} == {5}


def test_defaults_come_first_and_an_exhausted_space_is_not_repeated():
    trials = search("ols,knn", 6)
    defaults = [get_default_params(family, False) for family in resolve_families("ols,knn")]
    assert [trial.params for trial in trials[:2]] == defaults
    assert Counter(trial.family for trial in trials) == {"ols": 2, "knn": 6}
    assert get_best_trials(trials)["knn"].score == max(trial.score for trial in trials if trial.family == "knn")


def test_resumed_search_equals_an_uninterrupted_one():
    trials = search("sparse", 7)
    assert [trial.params for trial in search("sparse", 7, trials[:3])] == [trial.params for trial in trials[3:]]


def test_only_defaults_are_evaluated_after_the_deadline():
    assert [trial.family for trial in search("ridge,knn", 5, deadline=0)] == ["ridge", "knn"]


@pytest.mark.parametrize(("n_trials", "sparse_score", "expected_count"), [(10, 0.8, 5), (10, 0.8995, 10), (4, 0.8, 4)])
def test_trailing_non_default_family_gets_half_the_trials(monkeypatch, n_trials, sparse_score, expected_count):
    monkeypatch.setattr("zoo.models.family.MAX_SMALL_TASK_VALUE_COUNT", 10)
    scores = {"kernel": 0.9, "ridge": 0.7, "sparse": sparse_score}

    def evaluate(proposals):
        return (Trial(family.name, params, 0, scores[family.name]) for family, params in proposals)

    trials = list(run_search(make_context(list(scores)), [], n_trials, math.inf, evaluate))
    assert Counter(trial.family for trial in trials) == {
        "kernel": n_trials,
        "ridge": n_trials,
        "sparse": expected_count,
    }
    assert list(run_search(make_context(list(scores)), trials, n_trials, math.inf, evaluate)) == []


def test_ensemble_reuses_the_fit_of_the_best_trial():
    fit_sample_counts = []

    class Counting(Ridge):
        name = "counting"

        def fit(self, shared, params, seed):
            fit_sample_counts.append(shared.n_samples)
            return super().fit(shared, params, seed)

    context = make_context([Counting])
    trials = list(run_search(context, [], 4, math.inf, partial(map, partial(evaluate_trial, context))))
    ensemble = fit_best_trials(context, trials)
    assert fit_sample_counts == [300] * 4 + [420]  # Four trials, then one fit with the validation samples.
    expected = fit_best_trials(make_context([Counting]), trials)
    assert ensemble.metadata.scores == expected.metadata.scores
    np.testing.assert_array_equal(ensemble.predict(TASK.test), expected.predict(TASK.test))


def test_history_numbers_the_trials_of_each_family():
    trials = [
        Trial("a", {"rate": 0.12345, "ranks": True}, 1, 0.5),
        Trial("b", {}, 1, error="x"),
        Trial("a", {}, 1, 0.6),
    ]
    table = make_history_table(trials)
    assert table[["family", "trial", "parameters", "error"]].to_numpy().tolist() == [
        ["a", 1, "rate=0.123, ranks=True", ""],
        ["b", 1, "", "x"],
        ["a", 2, "", ""],
    ]
