"""Gene names and sample names in the Python interface."""

import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import make_pipeline

from tests.plates import LANDMARKS
from tests.studies import simulate_study
from zoo import AutoClassifier, GeneImputer, InputError

VALUES, LABELS = simulate_study()


@pytest.fixture(scope="module")
def expected(classifier):
    return classifier.predict_proba(VALUES)


def test_dataframe_needs_only_the_panel_in_any_order(classifier, expected):
    panel = VALUES[classifier.get_feature_names_out()[::-1]]
    np.testing.assert_array_equal(classifier.predict_proba(panel.assign(diagnosis=LABELS)), expected)
    with pytest.raises(InputError, match=f"lacks 1 of the panel's .* genes: {panel.columns[0]}"):
        classifier.predict(panel.iloc[:, 1:])


def test_gene_table_translates_ids_and_integer_ids_are_names(classifier, expected):
    numbered = VALUES.set_axis(np.arange(VALUES.shape[1]) * 3 + 500, axis=1)
    table, reversed_columns = (
        pd.DataFrame({"symbol": VALUES.columns, "entrez_id": numbered.columns}),
        numbered.iloc[:, ::-1],
    )
    np.testing.assert_array_equal(classifier.predict_proba(reversed_columns, genes=table), expected)
    np.testing.assert_array_equal(AutoClassifier().fit(numbered, LABELS).predict_proba(reversed_columns), expected)


def test_labels_are_matched_by_sample_name(classifier, expected):
    np.testing.assert_array_equal(AutoClassifier().fit(VALUES, LABELS.sort_values()).predict_proba(VALUES), expected)
    assert classifier.score(VALUES, LABELS.sort_values()) > 0.9
    with pytest.raises(InputError, match=r"y lacks 1 of the samples of X \(lab0_0_3\)"):
        AutoClassifier().fit(VALUES, LABELS.sort_values().rename({"lab0_0_3": "other"}))


def test_label_column_in_x_is_rejected():
    table = VALUES.assign(ill=(LABELS == "ill") * 1)
    with pytest.raises(InputError, match="column ill"):
        AutoClassifier().fit(table, table["ill"].to_numpy())


def test_summary_counts_and_covariates_are_ignored(caplog):
    values, is_ill = VALUES.set_axis(LANDMARKS[: VALUES.shape[1]], axis=1), LABELS == "ill"
    model = AutoClassifier().fit(values.assign(__no_feature=5.0 + 5 * is_ill, OS_MONTHS=9.0 - 5 * is_ill), LABELS)
    assert list(model.get_feature_names_out()) == list(AutoClassifier().fit(values, LABELS).get_feature_names_out())
    assert "__no_feature, OS_MONTHS" in caplog.text


def test_pipeline_classifies_inferred_genes():
    landmarks, (profiles, y_true) = VALUES.columns[3:100], simulate_study((60, 60), seed=1)
    imputer = GeneImputer(families=["ridge"]).fit(profiles[landmarks], profiles.drop(columns=landmarks))
    pipeline = make_pipeline(FrozenEstimator(imputer), AutoClassifier()).fit(VALUES[landmarks], LABELS)
    assert "g0" in pipeline[-1].get_feature_names_out()
    assert pipeline.score(profiles[landmarks], y_true) > 0.9


def test_unlabelled_samples_are_excluded(caplog):
    labels = LABELS.mask(LABELS.index == "lab0_0_0").mask(LABELS.index == "lab0_0_1", "[Not Available]")
    model, subset_model = AutoClassifier().fit(VALUES, labels), AutoClassifier().fit(VALUES[2:], LABELS[2:])
    np.testing.assert_array_equal(model.predict_proba(VALUES), subset_model.predict_proba(VALUES))
    assert "lab0_0_0, lab0_0_1" in caplog.text


@pytest.mark.parametrize("make_array", [np.array, sparse.csr_matrix])
def test_anndata_is_equivalent_to_a_dataframe(expected, make_array):
    adata = anndata.AnnData(make_array(VALUES), LABELS.to_frame(), pd.DataFrame(index=VALUES.columns))
    model = AutoClassifier().fit(adata, adata.obs["label"].astype("category")[::-1])
    np.testing.assert_array_equal(model.predict_proba(adata[:, ::-1]), expected)
    assert model.calls(adata).index.equals(VALUES.index)
