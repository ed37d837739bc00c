"""`classify predict --labels` and `--align`, on simulated cohorts."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from tests.commands import get_latest_run
from tests.studies import simulate_study, write_study
from zoo import AutoClassifier

REPORT = Path("calls_validation")


@pytest.fixture(scope="module")
def model_directory(tmp_path_factory):
    AutoClassifier().fit(*simulate_study()).save(directory := tmp_path_factory.mktemp("model"))
    return directory


@pytest.fixture
def validate(genezoo, model_directory):
    """A function that validates the model on a cohort, and returns the command's output and the run's metrics."""

    def run_validation(values, labels, *options):
        expression_path, labels_path = write_study("new", values, labels)
        arguments = (model_directory, expression_path, "calls.csv", "--labels", labels_path, *options)
        return genezoo("classify", "predict", *arguments).output, get_latest_run("validate").data.metrics

    return run_validation


def get_figure_names():
    return {path.stem for path in REPORT.iterdir() if path.suffix in (".png", ".svg")}


def test_another_laboratory_is_called_only_when_aligned(validate, model_directory):
    values, labels = simulate_study(seed=1, laboratory=1, effect=1)
    output, metrics = validate(values, labels, "--align", "cohort", "--prevalence", 0.1)
    calls, expected = (
        pd.read_csv("calls.csv", index_col="sample"),
        AutoClassifier.load(model_directory).calls(values, "cohort"),
    )
    pd.testing.assert_frame_equal(calls, expected, check_names=False, check_dtype=False, atol=1e-5)
    assert metrics["auroc"] == pytest.approx(roc_auc_score(labels, calls["ill"]))
    assert "chance" not in output
    sensitivity, specificity = ((calls["label"][labels == name] == name).mean() for name in ("ill", "healthy"))
    assert metrics["sensitivity"] == sensitivity
    assert metrics["ppv"] == pytest.approx(0.1 * sensitivity / (0.1 * sensitivity + 0.9 * (1 - specificity)))
    confusion = pd.read_csv(REPORT / "confusion.csv").iloc[:, 1:3]
    assert confusion.to_numpy().tolist() == pd.crosstab(labels, calls["label"]).to_numpy().tolist()
    assert f"AUROC {metrics['auroc']:.3f}" in (REPORT / "roc.svg").read_text()
    assert get_figure_names() == {"roc", "calibration"}

    output, metrics = validate(values, labels)
    assert pd.read_csv("calls.csv", index_col="sample").isna().all(axis=None)
    assert (metrics["called"], "balanced_accuracy" in metrics) == (0, False)
    assert "--align cohort" in (REPORT / "report.html").read_text()
    assert get_figure_names() == {"roc"}


@pytest.mark.usefixtures("placeholder_figures")
def test_controls_from_a_sample_table_align_a_cohort(validate, model_directory):
    values, labels = simulate_study((40, 3), seed=1, laboratory=1)
    is_control = (labels == "healthy") & (np.arange(43) < 12)
    pd.DataFrame({"role": np.where(is_control, "reference", "patient")}, labels.index).to_csv(
        "sheet.csv", index_label="id"
    )
    _, metrics = validate(values, labels, "--align=controls", "--controls=role=reference", "--sample-info=sheet.csv")
    assert min(metrics["sensitivity"], metrics["specificity"]) > 0.9
    expected = AutoClassifier.load(model_directory).predict_proba(values, "controls", controls=is_control)
    np.testing.assert_allclose(pd.read_csv("calls.csv")[["healthy", "ill"]], expected, atol=1e-5)


def test_cohort_of_one_class_has_specificity_but_no_auroc(validate):
    _, metrics = validate(*simulate_study((12, 0), seed=1))
    assert metrics["specificity"] == 1
    assert not {"auroc", "balanced_accuracy", "sensitivity"} & set(metrics)
    assert get_figure_names() == {"calibration"}


@pytest.mark.parametrize(
    "corrupt_labels", [np.random.default_rng(0).permutation, lambda y: y.map({"ill": "healthy", "healthy": "ill"})]
)
@pytest.mark.usefixtures("placeholder_figures")
def test_failed_validation_is_reported_as_chance(validate, corrupt_labels):
    values, labels = simulate_study(seed=1)
    output, _ = validate(values, pd.Series(corrupt_labels(labels), labels.index, name="label"))
    tags = get_latest_run("validate").data.tags
    for text in (output, (REPORT / "report.html").read_text(), tags["mlflow.note.content"]):
        assert "no better than chance" in text
    assert tags["genezoo.beyond_chance"].lower() == "false"


@pytest.mark.usefixtures("placeholder_figures")
def test_class_without_calls_gives_no_balanced_accuracy(validate):
    values, labels = simulate_study(seed=1)
    values.loc[labels == "ill", "g0"] += 10
    output, metrics = validate(values, labels)
    assert metrics["specificity"] > 0.9
    assert "balanced_accuracy" not in metrics
    assert "Balanced accuracy" not in output


@pytest.mark.usefixtures("placeholder_figures")
def test_samples_of_another_class_count_against_specificity(validate):
    values, labels = simulate_study(seed=1)
    labels[labels.index[labels == "ill"][:10]] = "influenza"
    _, metrics = validate(values, labels)
    y_pred = pd.read_csv("calls.csv", index_col="sample")["label"][labels != "ill"].dropna()
    assert metrics["specificity"] == (y_pred == "healthy").mean() < 0.75
    assert (pd.read_csv(REPORT / "samples.csv")["true class"] == "(other)").sum() == 10


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--align=cohort"], "too few for --align cohort"),
        (["--align=controls"], "--align controls requires --controls"),
        (["--align=controls", "--controls=healthy"], "FIELD=VALUE"),
        (["--align=controls", "--controls=role=healthy"], "'role'"),
        (["--prevalence=0.1"], "requires --labels"),
    ],
)
def test_invalid_options_are_rejected(genezoo, model_directory, options, message):
    expression_path, _ = write_study("new", *simulate_study((3, 3)))
    assert (
        message
        in genezoo("classify", "predict", model_directory, expression_path, "x.csv", *options, fails=True).output
    )
    assert not Path("x.csv").exists()
