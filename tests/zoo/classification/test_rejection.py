"""Samples with no call: outliers, shifted batches and missing genes."""

import numpy as np
import pandas as pd
import pytest

from tests.studies import simulate_study
from zoo import AutoClassifier


def test_another_laboratory_is_rejected_with_advice_to_align(classifier, caplog):
    values, _ = simulate_study(seed=1, laboratory=1)
    assert set(classifier.predict(values)) == {""}
    assert 'align="cohort"' in caplog.text
    assert classifier.predict_proba(values).max() < 0.55
    assert classifier.calls(values)[["healthy", "ill"]].isna().all(axis=None)


def test_in_distribution_samples_are_called_in_any_batch(classifier):
    values, y_true = simulate_study((100, 100), seed=1)
    assert (classifier.predict(values) == "").mean() < 0.05
    assert (classifier.predict(values[y_true == "ill"]) == "ill").mean() > 0.9
    y_pred = classifier.predict(pd.concat([values[:20], values[20:30].set_axis(values.columns[::-1], axis=1)]))
    assert (y_pred[:20] == y_true[:20]).mean() > 0.8
    assert "" not in y_pred[:20]
    assert set(y_pred[20:]) == {""}


def test_small_shift_is_detected_only_in_a_batch(classifier):
    values, labels = simulate_study((1, 30), seed=1)
    shifted = values[labels == "ill"] + 1.6 * np.isin(np.arange(values.shape[1]), [1, 3, 5])
    assert np.mean([classifier.predict(shifted[row : row + 1])[0] != "" for row in range(30)]) > 0.5
    assert set(classifier.predict(shifted)) == {""}


@pytest.mark.parametrize("align", [None, "cohort", "controls"])
@pytest.mark.parametrize("class_sizes", [(20, 20), (15, 15, 15)])
def test_call_with_missing_genes_equals_the_call_with_all_genes(align, class_sizes):
    values, labels = simulate_study(class_sizes)
    model = AutoClassifier().fit(values.add(np.random.default_rng(0).normal(size=len(values)), axis=0), labels)
    complete, y_true = simulate_study([30] * len(class_sizes), seed=1)
    options = {"align": align, "controls": y_true == "healthy" if align == "controls" else None}
    panel, expected, call_rates = model.get_feature_names_out(), model.predict(complete, **options), []
    for missing_genes in [*([gene] for gene in panel), panel[:4], panel[2:], panel[:-2]]:
        y_pred = model.predict(complete.assign(**dict.fromkeys(missing_genes, np.nan)), **options)
        is_called = (y_pred != "") & (expected != "")
        np.testing.assert_array_equal(y_pred[is_called], expected[is_called])
        call_rates.append(is_called.mean())
    assert np.median(call_rates[: len(panel)]) > 0.6
    assert call_rates[-1] < 0.1
