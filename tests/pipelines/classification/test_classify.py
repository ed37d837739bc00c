"""`classify train` and `classify predict` on one study."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from pipelines import tracking
from pipelines.served import _load_pyfunc
from tests.saved_models import SAVED_DIRECTORY
from zoo import AutoClassifier
from zoo.classification import dataset

GENES = pd.Index([f"g{index}" for index in range(40)], name="id")


@pytest.fixture(scope="module")
def training(session_store, tmp_path_factory, genezoo, write_intensities):
    """The model directory and the output of a training run, whose input files have been deleted."""
    directory = tmp_path_factory.mktemp("training")
    write_intensities(directory / "study")
    (directory / "genes.csv").write_text("probe,symbol\n" + "".join(f"g{i},SYM{i}\n" for i in range(40)))
    paths = [directory / name for name in ("study.csv", "study_labels.csv", "genes.csv")]
    result = genezoo("classify", "train", *paths[:2], "--genes", paths[2], "--model", directory / "model")
    for path in paths:
        path.unlink()
    return directory / "model", result.output


@pytest.fixture
def predict(genezoo, training):
    """A function that returns the calls for a table of genes x samples or, with `fails=True`, the error output."""

    def run_prediction(values, model=training[0], fails=False, **csv_options):
        values.to_csv("new.csv", **csv_options)
        result = genezoo("classify", "predict", model, "new.csv", "calls.csv", fails=fails)
        return result.output if fails else pd.read_csv("calls.csv", index_col="sample")

    return run_prediction


def test_training_reports_class_sizes_panel_and_interval(training):
    model, output = training
    panel, aurocs = pd.read_csv(model / "panel.csv"), pd.read_csv(model / "resamples.csv")["auroc"]
    assert "normal (12), tumour (12)" in output
    assert f"AUROC {aurocs.mean():.3f} (95% interval" in output
    assert "chance" not in output
    markers = panel.set_index("probe").reindex(GENES[:6]).dropna()
    assert len(markers) >= 4
    assert (markers["symbol"] == markers.index.str.replace("g", "SYM")).all()
    assert ((markers["weight"] > 0) == (markers.index >= "g3")).all()
    assert markers["chosen"].min() > 0.5
    assert (model / "report.html").read_text().count("<img") == 3
    assert all(symbol in (model / "heat_map.svg").read_text() for symbol in markers["symbol"])


def test_weight_is_the_change_in_log_odds(training, predict):
    top_gene = pd.read_csv(training[0] / "panel.csv").iloc[0]
    values = pd.DataFrame(400.0, GENES, ["low", "high"])
    values.loc[top_gene["probe"], "high"] *= 2
    calls = predict(values)
    assert np.log(calls["tumour"] / calls["normal"]).diff()["high"] == pytest.approx(top_gene["weight"], abs=1e-4)


def test_weights_figures_and_equation_refer_to_the_positive_class(genezoo, write_intensities):
    write_intensities("study", ("case", "control"))
    options = ["--model", "model", "--resamples", 6, "--prevalence", 0.02]
    genezoo("classify", "train", "study.csv", "study_labels.csv", *options)
    panel, page = pd.read_csv("model/panel.csv", index_col="probe"), Path("model/report.html").read_text()
    markers, equation = panel.reindex(GENES[:6]).dropna(), json.loads(Path("model/equation.json").read_text())
    assert ((markers["weight"] > 0) == (markers.index < "g3")).all()
    assert (markers["favours"] == np.where(markers.index < "g3", "case", "control")).all()
    np.testing.assert_allclose(panel.loc[equation["genes"], "weight"], np.array(equation["weights"])[:, 0], atol=1e-4)
    assert "case: AUROC" in Path("model/roc.svg").read_text()
    assert "probability of case" in Path("model/calibration.svg").read_text()
    for value in (equation["intercepts"][0], equation["calibration"]["slope"], equation["studies"][0]["low"][0], 0.02):
        assert f"{value:.4f}" in page


def test_prediction_needs_only_the_panel_in_any_order_or_by_symbol(training, predict, write_intensities):
    values, labels = write_intensities("new", seed=1)
    panel, calls = pd.read_csv(training[0] / "panel.csv", index_col="probe"), predict(values)
    assert list(calls.columns) == ["label", "normal", "tumour"]
    assert calls["label"].tolist() == labels.tolist()
    pd.testing.assert_frame_equal(predict(values.loc[panel.index[::-1]]), calls)
    pd.testing.assert_frame_equal(predict(values.rename(panel["symbol"])), calls)
    pd.testing.assert_frame_equal(predict(values.T), calls)
    pd.testing.assert_frame_equal(predict(values[["s3"]]), calls.loc[["s3"]])


def test_probe_is_not_matched_to_another_probe_of_its_gene(predict, write_intensities):
    values, _ = write_intensities("new", seed=1)
    two_probes = pd.concat([values.iloc[::-1].set_axis(values.index + "_other"), values])
    two_probes.insert(0, "symbol", [f"SYM{i}" for i in range(40)] * 2)
    pd.testing.assert_frame_equal(predict(two_probes), predict(values))


def test_one_missing_value_is_imputed_but_a_mostly_missing_panel_gets_no_call(training, predict, write_intensities):
    (values, labels), probes = write_intensities("new", seed=1), pd.read_csv(training[0] / "panel.csv")["probe"]
    values["s0"] = values.loc[probes[1:], "s1"] = values.loc["g0", "s2"] = np.nan
    calls = predict(values, na_rep="NA")
    assert calls.loc[["s0", "s1"]].isna().all(axis=None)
    assert calls["label"][2:].tolist() == labels[2:].tolist()


@pytest.mark.parametrize(
    ("corrupt_input", "message"),
    [
        (np.log2, "the values are on another scale"),
        (lambda values: values.iloc[6:], "of the panel's"),
        (lambda values: values * np.nan, "no values"),
    ],
)
def test_invalid_values_are_rejected_and_the_old_output_is_kept(predict, write_intensities, corrupt_input, message):
    Path("calls.csv").write_text("earlier")
    assert message in predict(corrupt_input(write_intensities("new", seed=1)[0]), fails=True, na_rep="NA")
    assert Path("calls.csv").read_text() == "earlier"


def test_directory_registry_pyfunc_and_python_agree(training, predict, write_intensities):
    import mlflow

    (model, output), (values, _) = training, write_intensities("new", seed=1)
    uri = output.split("In MLflow it is ")[1].split(".")[0]
    calls, served = predict(values), mlflow.pyfunc.load_model(uri)
    pd.testing.assert_frame_equal(predict(values, uri), calls)
    pd.testing.assert_frame_equal(served.predict(values.T.iloc[:, ::-1]), calls, check_names=False, atol=1e-6)
    loaded = AutoClassifier.load(model)
    np.testing.assert_allclose(loaded.predict_proba(values.T), calls.iloc[:, 1:], atol=1e-6)
    run = tracking.get_client().get_run(loaded.metadata_["run"])
    assert run.data.metrics["auroc"] == pytest.approx(loaded.metadata_["auroc"])
    artifact_names = {file.path for file in tracking.get_client().list_artifacts(run.info.run_id)}
    assert {"report.html", "equation.json"} <= artifact_names
    with pytest.raises(ValueError, match="another scale"):
        served.predict(np.log2(values.T))


def test_model_without_gene_names_predicts_by_position(predict, write_intensities):
    values, labels = write_intensities("study")
    AutoClassifier().fit(values.T.to_numpy(), labels).save("unnamed")
    assert predict(values, "unnamed", header=False, index=False)["label"].tolist() == labels.tolist()
    assert "has 39 and the training file had 40" in predict(values[1:], "unnamed", fails=True)


def test_format_1_model_predicts_as_released(predict):
    model, values = SAVED_DIRECTORY / "classifier-v1", pd.DataFrame(256.0, GENES, ["a", "b"])
    values.iloc[:3, 0] = values.iloc[3:6, 1] = 1500
    calls = predict(values, model)
    assert calls["label"].tolist() == ["normal", "tumour"]
    np.testing.assert_allclose(calls["tumour"], [0.01313, 0.98856], atol=1e-4)  # recorded when the model was saved
    assert _load_pyfunc(model).predict(values.T)["label"].tolist() == ["normal", "tumour"]


def test_format_2_model_predicts_as_released(predict):
    expected = pd.read_csv(SAVED_DIRECTORY / "classifier-v2.csv", index_col=0)  # the inputs, then three output columns
    calls = predict(expected.iloc[:, :-3].T, SAVED_DIRECTORY / "classifier-v2")
    pd.testing.assert_frame_equal(calls, expected.iloc[:, -3:], check_names=False, atol=1e-5)


def test_tsv_output_is_tab_separated(genezoo):
    pd.DataFrame(256.0, GENES, ["a", "b"]).to_csv("new.csv")
    genezoo("classify", "predict", SAVED_DIRECTORY / "classifier-v1", "new.csv", "calls.tsv")
    assert Path("calls.tsv").read_text().startswith("sample\tlabel\tnormal\ttumour\n")


def test_served_model_accepts_float32_arrays_and_integer_ids(write_intensities):
    values, labels = write_intensities("study")
    numbered = values.T.set_axis(range(100, 140), axis=1)
    AutoClassifier().fit(numbered, labels).save("numbered")
    for X in (numbered.iloc[:, ::-1], numbered.to_numpy(np.float32)):
        assert _load_pyfunc("numbered").predict(X)["label"].tolist() == labels.tolist()


def test_corrupt_model_is_rejected(training, predict, write_intensities):
    shutil.copytree(training[0], "copy")
    array_path = next(Path("copy/arrays").iterdir())
    array_path.write_bytes(b"")
    assert array_path.name in predict(write_intensities("new")[0], "copy", fails=True)


@pytest.mark.usefixtures("placeholder_figures")
def test_study_without_signal_is_reported_as_chance(genezoo, write_intensities):
    write_intensities("noise", effect=0)
    output = genezoo("classify", "train", "noise.csv", "noise_labels.csv", "--model", "model").output
    assert "no signal beyond chance" in output
    assert "no signal beyond chance" in Path("model/report.html").read_text()


def test_class_subset_with_groups_and_special_characters(genezoo, predict, write_intensities):
    values, labels = write_intensities("study", ["<b>$x^$</b>", "=1+1", "label", "other", "NA"])
    values = values.rename(lambda name: f"<script>{name}")
    values.to_csv("study.csv")
    labels.to_frame().assign(patient=np.arange(60) // 10).to_csv("sheet.csv")
    options = ["--classes", "=1+1,<b>$x^$</b>,LABEL", "--groups", "sheet.csv:patient", "--resamples", 6]
    output = genezoo("classify", "train", "study.csv", "sheet.csv", "--model", "model", *options).output
    assert "12 samples that have no label" in output
    assert "36 samples in 6 groups" in output
    page = Path("model/report.html").read_text()
    assert "&lt;script&gt;g" in page
    assert "<script>g" not in page
    calls = predict(values.iloc[:, :3], "model")
    assert list(calls.columns) == ["label", "<b>$x^$</b>", "'=1+1", "label.1"]
    assert calls["label"].tolist() == ["<b>$x^$</b>", "'=1+1", "label"]


@pytest.mark.parametrize(
    ("labels", "options", "message"),
    [
        ("a" * 24, [], "only one class, a"),
        (["NA"] * 24, [], "every label is missing"),
        ("a" * 21 + "bbb", [], "too few samples in a class: b (3)"),
        ("ab" * 11 + "cc", [], "name the other classes in --classes"),
        ("ab" * 10, [], "20 labels"),
        ([f"x{i},a" for i in range(24)], [], "none of the samples"),
        ([str(i / 7) for i in range(24)], [], "continuous"),
        (["#numeric", "#age", "1 2 3"], [], "continuous"),
        ("abc" * 8, ["--prevalence", 0.1], "there are 3 classes"),
        ("ab" * 12, ["--groups", "labels.txt"], "too few groups in a class"),
        ("ab" * 12, ["--groups", "field:patient"], "'patient'"),
        ("ab" * 12, ["--groups", "absent.csv"], "absent.csv"),
        ("ab" * 12, ["--model", "."], "not a genezoo model"),
    ],
)
def test_invalid_labels_and_options_are_rejected(genezoo, write_intensities, labels, options, message):
    write_intensities("study")
    Path("labels.txt").write_text("\n".join(labels))
    result = genezoo("classify", "train", "study.csv", "labels.txt", "--model", "model", *options, fails=True)
    assert message in result.output
    assert not Path("model").exists()


def test_study_above_the_size_limit_is_rejected(genezoo, write_intensities, monkeypatch):
    write_intensities("study")
    monkeypatch.setattr(dataset, "MAX_SAMPLE_COUNT", 23)
    result = genezoo("classify", "train", "study.csv", "study_labels.csv", "--model", "model", fails=True)
    assert "The limits are 23 samples" in result.output


@pytest.mark.usefixtures("placeholder_figures")
def test_published_test_set_of_golub(genezoo, real_data):
    train, test = (real_data / "formats" / f"all_aml_{part}" for part in ("train", "test"))
    genezoo("classify", "train", f"{train}.gct", f"{train}.cls", "--model", "model", "--resamples", 6)
    genezoo("classify", "predict", "model", f"{test}.gct", "calls.csv")
    assert (pd.read_csv("calls.csv")["label"] == ["ALL"] * 21 + ["AML"] * 14).sum() >= 33


@pytest.mark.usefixtures("placeholder_figures")
def test_geo_series_matrix_supplies_values_and_labels(genezoo, real_data):
    series = real_data / "formats" / "GSE51280_series_matrix.txt.gz"
    assert "0 (12), 1 (12)" in genezoo("classify", "train", series, "field:clinicalbenefit", "--model", "m").output
    genezoo("classify", "predict", "m", series, "calls.csv")
    assert pd.read_csv("calls.csv")["sample"][0] == "GSM1241791"
    assert "clinicalbenefit" in genezoo("classify", "train", series, "field:benefit", "--model", "m", fails=True).output
