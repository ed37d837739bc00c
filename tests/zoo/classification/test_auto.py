import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.feature_selection import f_classif
from sklearn.metrics import log_loss, recall_score

from tests.studies import simulate_arrays
from zoo import AutoClassifier
from zoo.classification import discriminants
from zoo.classification.presets import ROBUST_PRESET, SENSITIVE_PRESET, select_preset


def test_panel_is_short_and_contains_the_markers():
    panel = AutoClassifier().fit(*simulate_arrays((30, 30), gene_count=2000)).get_support(indices=True)
    assert set(range(6)) <= set(panel)
    assert len(panel) <= 11


def test_minority_class_is_recalled():
    test_values, y_true = simulate_arrays((200, 200), gene_count=2000, seed=99)
    models = [AutoClassifier().fit(*simulate_arrays((30, 10), gene_count=2000, seed=seed)) for seed in range(8)]
    assert np.mean([recall_score(y_true, model.predict(test_values) == 1) for model in models]) > 0.8


def test_probabilities_are_calibrated_without_signal():
    test_values, y_true = simulate_arrays((200, 200), gene_count=1000, effect=0, seed=99)
    models = [AutoClassifier().fit(*simulate_arrays((20, 20), 1000, effect=0, seed=seed)) for seed in range(8)]
    assert np.mean([log_loss(y_true, model.predict_proba(test_values)) for model in models]) < np.log(2) + 0.05


def test_robust_preset_requires_many_differential_genes():
    values, codes = simulate_arrays((20, 20), gene_count=1000)
    assert select_preset(values, codes) == SENSITIVE_PRESET
    values[:, :100] += 2 * codes[:, None]
    assert select_preset(values, codes) == ROBUST_PRESET


def test_screening_selects_the_top_f_statistics_of_two_classes(monkeypatch):
    monkeypatch.setattr(discriminants, "SCREENED_GENE_COUNT", 20)
    values, codes = simulate_arrays(gene_count=200)
    values[:, 100:150] += codes[:, None]
    expected = np.sort(np.argsort(-f_classif(values, codes)[0])[:20])
    np.testing.assert_array_equal(discriminants.screen_genes(values, codes, moderation=0), expected)


def test_screening_excludes_null_genes():
    genes = discriminants.screen_genes(*simulate_arrays((100, 100), gene_count=3000), moderation=1)
    assert set(range(6)) <= set(genes)
    assert len(genes) < 30


def test_screening_a_large_study_keeps_the_markers_of_a_weak_class(monkeypatch):
    monkeypatch.setattr(discriminants, "MAX_UNSCREENED_SAMPLE_COUNT", 50)
    monkeypatch.setattr(discriminants, "SCREENED_GENE_COUNT", 30)
    values, codes = simulate_arrays((80, 80, 80), gene_count=400)
    values[:, 100:150] += 3 * (codes[:, None] == 0)
    values = values[:, ::-1]
    model = AutoClassifier().fit(values[:160], codes[:160])
    assert {391, 392, 393} <= set(model.panel_)
    assert model.score(values[160:], codes[160:]) > 0.9


@pytest.mark.parametrize("labels", [np.array(["b", "a"]), np.array([7, 3]), np.array([True, False])])
def test_save_and_load_preserve_predictions_and_names(tmp_path, labels):
    values, codes = simulate_arrays()
    frame = pd.DataFrame(2**values).add_prefix("gene")
    model = AutoClassifier().fit(frame, labels[codes])
    model.save(tmp_path / "model")
    loaded = AutoClassifier.load(tmp_path / "model")
    np.testing.assert_array_equal(loaded.predict_proba(frame), model.predict_proba(frame))
    assert (loaded.predict(frame) == labels[codes]).mean() > 0.9
    assert list(loaded.get_feature_names_out()) == list(frame.columns[model.get_support()])
    assert {path.suffix for path in (tmp_path / "model").rglob("*.*")} == {".json", ".npy"}
    np.testing.assert_array_equal(loaded.predict(frame.iloc[:, ::-1]), model.predict(frame))


def test_fit_does_not_import_mlflow():
    program = "import sys, zoo; zoo.AutoClassifier().fit([[0], [1]], [0, 1]); print('mlflow' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "False"


def test_separates_the_four_tumour_types_of_khan(real_data, cross_validate):
    study = np.load(real_data / "microarray" / "khan_srbct.npz")
    values, codes = study["values"].T, np.unique(study["labels"], return_inverse=True)[1]
    assert cross_validate(values, codes, count=20).auroc >= 0.99
