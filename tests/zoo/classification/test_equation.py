"""The manual's NumPy code against `predict_proba`."""

import json
import re

import numpy as np
import pandas as pd
import pytest

from tests.commands import CHECKOUT
from tests.saved_models import SAVED_DIRECTORY
from tests.studies import simulate_arrays, simulate_counts, simulate_study
from zoo import AutoClassifier

OFFSETS = np.random.default_rng(0).normal(size=(60, 1))


@pytest.fixture
def assert_equation_matches(tmp_path, monkeypatch):
    manual = (CHECKOUT / "docs" / "classification.md").read_text(encoding="utf-8")
    (code,) = [block for block in re.findall(r"```python\n(.*?)```", manual, re.DOTALL) if "equation.json" in block]
    monkeypatch.chdir(tmp_path)

    def assert_matches(model, values):
        model.save("leukemia")
        namespace = {}
        exec(code, namespace)
        is_called = (model.calls(values)["label"] != "").to_numpy()
        with np.errstate(divide="ignore"):
            actual = [namespace["predict_sample"](x) for x in np.asarray(values)[:, model.panel_][is_called]]
        assert is_called.mean() > 0.6
        np.testing.assert_allclose(actual, model.predict_proba(values)[is_called], atol=1e-9, rtol=0)

    return assert_matches


@pytest.mark.parametrize("sizes", [(30, 30), (20, 20, 20)])
@pytest.mark.parametrize(
    "transform",
    [lambda x: x, lambda x: x + OFFSETS, lambda x: 2 ** (x + OFFSETS), lambda x: (2**x - 150).round()],
    ids=["normalised logs", "logs", "intensities", "negative intensities"],
)
def test_equation_reproduces_predict_proba(assert_equation_matches, sizes, transform):
    (values, labels), test_values = simulate_study(sizes, effect=1), simulate_study(sizes, seed=1, effect=1)[0]
    test_values.iloc[::7, 2] = np.nan
    assert_equation_matches(AutoClassifier().fit(transform(values), labels), transform(test_values))


def test_equation_of_counts(assert_equation_matches):
    codes, counts = np.arange(120) % 2, simulate_counts(np.geomspace(0.5, 8, 120))
    counts[:, np.argsort(counts.mean(axis=0))[-200:-195]] *= 1 + codes[:, None]
    assert_equation_matches(AutoClassifier().fit(counts[:60], codes[:60]), counts[60:])


def test_equation_normalises_only_samples_beyond_the_tolerance(assert_equation_matches):
    model = AutoClassifier().fit(*simulate_arrays((30, 30), effect=3))
    assert model.get_equation()["studies"][0]["tolerance"] > 0
    assert_equation_matches(model, simulate_arrays((30, 30), effect=3, seed=1)[0] - 5 * (OFFSETS > 0))


def test_equation_selects_the_nearest_of_several_studies(assert_equation_matches):
    def simulate_studies(seed):
        values, labels = map(
            pd.concat, zip(*(simulate_study(seed=seed, laboratory=lab) for lab in (1, 2, 3)), strict=True)
        )
        return pd.concat([values[:80], 2 ** values[80:]]), labels

    model = AutoClassifier().fit(*simulate_studies(0), studies=np.arange(120) // 40)
    assert_equation_matches(model, simulate_studies(1)[0])


def test_equation_of_a_format_1_model(assert_equation_matches):
    values = 2 ** simulate_arrays(gene_count=40, effect=2.5)[0]
    assert_equation_matches(
        AutoClassifier.load(SAVED_DIRECTORY / "classifier-v1"), pd.DataFrame(values).add_prefix("g")
    )


@pytest.mark.parametrize(("names", "positive_class"), [(("control", "case"), "case"), (("normal", "tumour"), "tumour")])
def test_weights_are_log_odds_of_the_positive_class(tmp_path, names, positive_class):
    values, labels = simulate_study()
    AutoClassifier().fit(values, np.array(names)[(labels == "ill") * 1]).save(tmp_path)
    equation = json.loads((tmp_path / "equation.json").read_text())
    weights = pd.DataFrame(equation["weights"], equation["genes"], equation["classes"])
    assert equation["positive_class"] == positive_class
    assert weights.loc["g0", positive_class] > 0
    assert not weights[names[0]].any()
    assert 0 < equation["calibration"]["slope"] <= 4
