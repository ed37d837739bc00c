"""Invariance of AutoClassifier to sample offsets, sequencing depth and study scales."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from tests.studies import simulate_arrays, simulate_counts, simulate_study
from zoo import AutoClassifier


@pytest.mark.parametrize("transform", [lambda x: x + 3, lambda x: x * np.log10(2), lambda x: 1.5 * x - 4])
def test_predictions_are_invariant_to_sample_offset_and_scale(transform):
    (values, labels), (test_values, y_true) = simulate_study(), simulate_study(seed=1)
    model = AutoClassifier().fit(values.add(np.random.default_rng(0).normal(size=40), axis=0), labels)
    np.testing.assert_allclose(model.predict_proba(transform(test_values)), model.predict_proba(test_values), atol=1e-4)
    assert model.score(transform(test_values), y_true) > 0.9


def test_normalised_study_has_only_markers_and_normalises_only_displaced_samples():
    values, codes = simulate_arrays((30, 30), effect=3)
    test_values, y_true = simulate_arrays((30, 30), effect=3, seed=1)
    model = AutoClassifier().fit(values, codes)
    assert model.model_.is_marker.all()
    panel_values = test_values[:, model.panel_]
    unclipped = model.model_.preprocessors[0].transform(panel_values)[1]
    np.testing.assert_allclose(unclipped, panel_values.clip(values.min()), rtol=1e-7)
    assert model.score(test_values - 5, y_true) > 0.95


def test_predictions_are_invariant_to_per_sample_factors_on_intensities():
    (values, labels), intensities = simulate_study(), 2 ** simulate_study(seed=1)[0]
    model = AutoClassifier().fit(2**values, labels)
    scaled = intensities.mul(np.geomspace(0.2, 50, len(intensities)), axis=0)
    np.testing.assert_allclose(model.predict_proba(scaled), model.predict_proba(intensities), atol=1e-4)


def test_shifted_cohort_is_rejected_if_the_panel_cannot_normalise():
    values, codes = simulate_arrays((30, 30), gene_count=500, effect=0)
    values[:, :5] += 2 * codes[:, None]  # every marker is upregulated, and no gene is stable enough to normalise by
    model = AutoClassifier().fit(values[:45], codes[:45])
    assert model.score(values[45:], codes[45:]) > 0.85
    assert set(model.predict(values[45:] - 3)) == {-1}


@pytest.mark.parametrize(
    "transform",
    [
        np.asarray,
        lambda counts: counts * np.resize([1, 1, 1.01], counts.shape[1]),
        lambda counts: np.log2(1 + counts).round(2),
    ],
    ids=["integer", "estimated", "logged"],
)
def test_sequencing_depth_is_not_learned_as_signal(transform):
    codes, aurocs = np.arange(200) % 2, []
    for seed in range(4):
        counts = transform(simulate_counts(1 + 1.5 * codes, seed))
        model = AutoClassifier().fit(counts[:80], codes[:80])
        aurocs.append(roc_auc_score(codes[80:], model.predict_proba(counts[80:])[:, 1]))
    assert np.mean(aurocs) == pytest.approx(0.5, abs=0.07)


def test_markers_are_found_at_uneven_depths():
    codes, counts = np.arange(120) % 2, simulate_counts(np.geomspace(0.5, 8, 120))
    counts[:, np.argsort(counts.mean(axis=0))[-200:-195]] *= 1 + codes[:, None]
    assert AutoClassifier().fit(counts[:60], codes[:60]).score(counts[60:], codes[60:]) > 0.9


def test_studies_may_differ_in_scale_genes_and_class_proportions(caplog):
    studies = [simulate_study(sizes, laboratory=index) for index, sizes in enumerate([(10, 25), (25, 10), (0, 12)], 1)]
    tables = [studies[0][0].drop(columns="g0"), 2 ** studies[1][0], studies[2][0]]
    values, labels = pd.concat(tables, keys=["a", "b", "c"]), pd.concat([labels for _, labels in studies])
    model = AutoClassifier().fit(values.droplevel(0), labels, studies=values.index.get_level_values(0))
    assert "confounded" in caplog.text
    assert "duplicates" not in caplog.text
    assert "g0" not in model.get_feature_names_out()
    for laboratory, transform in ((1, np.asarray), (2, np.exp2)):
        test_values, y_true = simulate_study(seed=1, laboratory=laboratory)
        assert model.score(test_values.apply(transform), y_true) > 0.9
    test_values, y_true = simulate_study(seed=1, laboratory=4)
    assert set(model.predict(test_values)) == {""}
    assert (model.predict(test_values, align="cohort") == y_true).mean() > 0.9


def test_intensities_of_singh_divided_by_five_get_the_same_calls(real_data):
    study = np.load(real_data / "microarray" / "singh_prostate.npz")
    values, labels = study["values"].T, study["labels"]
    model = AutoClassifier().fit(values[::2], labels[::2])
    assert model.predict(values[1::2] / 5).tolist() == model.predict(values[1::2]).tolist()
    assert model.score(values[1::2] / 5, labels[1::2]) > 0.8
