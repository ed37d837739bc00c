"""`align="cohort"` and `align="controls"`, on simulated laboratories unless a test says otherwise."""

import anndata
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import balanced_accuracy_score, roc_auc_score
from sklearn.mixture import GaussianMixture

from tests.studies import simulate_study
from zoo import AutoClassifier, InputError
from zoo.classification import cohort_structure
from zoo.classification.control_alignment import compare_with_controls

VALUES, LABELS = simulate_study((30, 30), seed=1, laboratory=1)
IS_CONTROL = (LABELS == "healthy") & ((LABELS == "healthy").cumsum() <= 10)


def test_mixed_cohort_is_aligned_with_a_warning(classifier, caplog):
    assert balanced_accuracy_score(LABELS, classifier.predict(VALUES, align="cohort")) > 0.9
    assert [record.levelname for record in caplog.records if "class proportions" in record.message] == ["WARNING"]


@pytest.mark.parametrize("sizes", [(30, 6), (15, 15, 15)])
def test_cohort_alignment_handles_imbalance_and_more_classes(sizes):
    model = AutoClassifier().fit(*simulate_study(sizes, effect=2.5))
    values, y_true = simulate_study(sizes, seed=1, laboratory=2, effect=2.5)
    assert (model.predict(2**values, align="cohort") == y_true).mean() > 0.95


@pytest.mark.parametrize("sizes", [(12, 0), (40, 0), (500, 0), (0, 40)])
def test_cohort_of_one_class_gets_no_calls(classifier, sizes, caplog):
    cohorts = [simulate_study(sizes, seed, laboratory=1)[0] for seed in range(8)]
    assert np.mean([classifier.predict(values, align="cohort") != "" for values in cohorts]) <= 1 / 8
    assert "does not separate into classes" in caplog.text


def test_rejected_cohort_keeps_its_ranking(classifier):
    values, y_true = simulate_study((40, 40), seed=1, laboratory=1, effect=0.3)
    probabilities = classifier.predict_proba(values, align="cohort")
    assert probabilities.max() < 0.51
    assert roc_auc_score(y_true, probabilities[:, 1]) > 0.7


@pytest.mark.parametrize("sizes", [(0, 25, 25, 25), (25, 0, 25, 25), (30, 30, 0, 0)])
def test_class_absent_from_the_cohort_is_not_called(sizes):
    model = AutoClassifier().fit(*simulate_study([20] * 4))
    values, y_true = simulate_study(sizes, seed=1, laboratory=1)
    y_pred = model.predict(values, align="cohort")
    assert set(y_pred) - {""} == set(y_true)
    assert (y_pred == y_true).mean() > 0.9


def test_rare_class_among_several_is_still_called():
    model = AutoClassifier().fit(*simulate_study((30, 5, 5, 20), laboratory=1, effect=1.2))
    values, y_true = simulate_study((30, 5, 5, 20), laboratory=2, effect=1.2)
    assert balanced_accuracy_score(y_true, model.predict(values, align="cohort")) > 0.9


def test_cohort_of_one_class_gets_no_calls_from_a_model_of_several():
    model = AutoClassifier().fit(*simulate_study([20] * 4))
    cohorts = [simulate_study((40, 0), seed, laboratory=1)[0] for seed in range(8)]
    assert np.mean([model.predict(values, align="cohort") != "" for values in cohorts]) <= 1 / 8


def test_small_cohort_is_rejected(classifier):
    with pytest.raises(InputError, match="9 samples with values"):
        classifier.predict(VALUES[:9], align="cohort")


@pytest.mark.parametrize("options", [{"align": "cohort"}, {"align": "controls", "controls": IS_CONTROL}])
def test_empty_sample_does_not_affect_the_others(classifier, options):
    values = VALUES.copy()
    values.iloc[-2] = np.nan
    calls, name = classifier.calls(values, **options), values.index[-2]
    assert calls.loc[name, "label"] == ""
    pd.testing.assert_frame_equal(calls.drop(name), classifier.calls(VALUES.drop(name), **options))


def test_mixture_likelihood_matches_scikit_learn_without_the_prior(monkeypatch):
    monkeypatch.setattr(cohort_structure, "VARIANCE_PRIOR_COUNT", 0)
    values = np.random.default_rng(0).normal(np.repeat([0, 5], [40, 15]), np.repeat([1, 1.5], [40, 15]))[:, None]
    single, mixture = (GaussianMixture(count, tol=1e-8, random_state=0).fit(values).score(values) for count in (1, 2))
    assert cohort_structure.compute_mixture_log_ratio(values[:, 0]) == pytest.approx(55 * (mixture - single), abs=1e-3)


@pytest.mark.parametrize("sizes", [(200, 0), (190, 10), (12, 100)])
def test_controls_align_a_cohort_of_any_prevalence(classifier, sizes):
    values, y_true = simulate_study(sizes, seed=1, laboratory=1)
    y_pred = classifier.predict(2**values, align="controls", controls=y_true.index[y_true == "healthy"][:10])
    assert (y_pred == y_true).groupby(y_true).mean().min() > 0.9


def test_controls_align_one_new_patient(classifier):
    controls = VALUES[IS_CONTROL][:5]
    y_pred = [
        classifier.predict(pd.concat([controls, VALUES.loc[[name]]]), "controls", controls=controls.index)[-1]
        for name in VALUES.index.drop(controls.index)
    ]
    assert balanced_accuracy_score(LABELS.drop(controls.index), y_pred) > 0.9


def test_controls_align_several_case_classes():
    model = AutoClassifier().fit(*simulate_study((20, 20, 20)))
    values, y_true = simulate_study((20, 30, 5), seed=1, laboratory=1)
    assert balanced_accuracy_score(y_true, model.predict(values, "controls", controls=y_true == "healthy")) > 0.9


def test_all_forms_of_controls_are_equivalent(classifier):
    expected = classifier.predict_proba(VALUES, "controls", controls=IS_CONTROL.to_numpy())
    metadata = pd.DataFrame({"role": np.where(IS_CONTROL, "Reference", "patient")}, VALUES.index)
    adata = anndata.AnnData(VALUES.to_numpy(), metadata, pd.DataFrame(index=VALUES.columns))
    inputs = [
        (VALUES, IS_CONTROL[::-1]),
        (VALUES, list(VALUES.index[IS_CONTROL])),
        (VALUES.to_numpy(), np.flatnonzero(IS_CONTROL)),
        (VALUES.join(metadata), "role=reference"),
        (adata, {"role": "Reference"}),
    ]
    for X, controls in inputs:
        np.testing.assert_array_equal(classifier.predict_proba(X, "controls", controls=controls), expected)


def test_control_class_is_taken_from_the_value_or_the_parameter():
    values, labels = simulate_study()
    y_true = LABELS.map(names := {"healthy": "B", "ill": "A"})
    model, frame = AutoClassifier().fit(values, labels.map(names)), VALUES.assign(label=y_true.where(IS_CONTROL, "?"))
    y_pred = model.predict(frame, "controls", controls="label=B")
    assert (y_pred == y_true).mean() > 0.9
    np.testing.assert_array_equal(model.predict(VALUES, "controls", controls=IS_CONTROL, control_class="b"), y_pred)
    with pytest.raises(InputError, match="control_class="):
        model.predict(VALUES, "controls", controls=IS_CONTROL)


def test_flag_value_that_names_the_case_class_is_rejected():
    values, labels = simulate_study()
    model = AutoClassifier().fit(values, np.where(labels == "ill", "yes", "no"))
    with pytest.raises(InputError, match="control_class="):
        model.predict(VALUES.assign(control=np.where(IS_CONTROL, "yes", "no")), "controls", controls="control=yes")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"align": "controls"}, "requires `controls=`"),
        ({"controls": IS_CONTROL}, 'require `align="controls"`'),
        ({"align": "batch"}, "not 'batch'"),
        ({"align": "controls", "controls": VALUES.index[:2]}, "2 controls with values"),
        ({"align": "controls", "controls": ["absent"]}, "lacks the controls absent"),
        ({"align": "controls", "controls": [True, False]}, r"shape \(2,\)"),
        ({"align": "controls", "controls": "site=b"}, "no sample of X has site=b"),
    ],
)
def test_invalid_alignment_options_are_rejected(classifier, options, message):
    with pytest.raises(InputError, match=message):
        classifier.predict(VALUES.assign(site="a"), **options)


def test_identical_controls_are_rejected(classifier):
    values = VALUES.to_numpy()[[0, 0, 0, 1, 2]]
    with pytest.raises(InputError, match="do not vary"):
        classifier.predict(values, "controls", controls=[0, 1, 2])


def test_control_statistics_match_explicit_leave_one_out():
    values, is_control = np.random.default_rng(0).normal(size=(8, 3)), np.arange(8) < 5
    centred, variances, counts = compare_with_controls(values, is_control)
    for row in range(8):
        controls = values[is_control & (np.arange(8) != row)]
        np.testing.assert_allclose(centred[row], values[row] - controls.mean(axis=0))
        np.testing.assert_allclose(variances[row], controls.var(axis=0, ddof=1))
        assert counts[row] == len(controls)


def test_real_controls_of_another_cancer_are_not_called_tumours(real_data):
    with np.load(real_data / "studies.npz") as file:
        rows = np.isin(file["groups"], ["TCGA_KIRP", "TCGA_LIHC"])
        values, labels, is_train = file["values"][:, rows].T, file["labels"][rows], file["groups"][rows] == "TCGA_KIRP"
    values = values[:, ~np.isnan(values).any(axis=0)].astype(np.float32)
    model, values, labels = (
        AutoClassifier().fit(values[is_train], labels[is_train]),
        values[~is_train],
        labels[~is_train],
    )
    assert set(model.predict(values[labels == "control"], align="cohort")) == {""}
    assert (model.predict(values, align="cohort") == labels).mean() > 0.85
