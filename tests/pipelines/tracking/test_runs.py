"""The names, descriptions, datasets and artifacts of runs."""

import io
import json
import logging
import re
import time
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from pipelines import tracking
from pipelines.mlproject import run_entry_point
from tests.commands import (
    RUN_ARGS,
    TUNE_ARGS,
    get_child_runs,
    get_description,
    get_latest_run,
    read_artifact,
    read_headerless_csv,
)
from tests.families import Mine
from zoo import InputError, score_raw

pytestmark = pytest.mark.usefixtures("session_store")
RIDGE_ARGS = ("--families", "ridge")


def read_table(run, name):
    return pd.read_csv(io.StringIO(read_artifact(run, name)))


def get_dataset_names(run):
    return {item.dataset.name for item in run.inputs.dataset_inputs}


@pytest.mark.usefixtures("task_directory")
def test_tuning_run_has_its_result_inputs_and_links(genezoo):
    output = genezoo(*TUNE_ARGS, "--families", "ols,ridge", "--trials", 1).output
    first = get_latest_run("tune")
    assert "/#/experiments/0/runs?workflowType=machine_learning" in output
    assert first.info.run_name == f"tune {first.info.run_id[:6]} training.csv + truth.csv: ols,ridge"
    assert f"a gain of {first.data.metrics['validation_gain_over_ols']:+.4f}" in get_description(first)
    assert "The best single candidate is ridge" in get_description(first)
    assert first.data.tags["genezoo.best_family"] == "ridge"
    sources = {Path(json.loads(item.dataset.source)["uri"]) for item in first.inputs.dataset_inputs}
    assert sources == {Path(f"{name}.csv").resolve() for name in ("training", "landmarks", "truth")}
    assert tracking.get_client().get_registered_model("genezoo-ensemble").description
    assert "a gain of" in tracking.get_client().get_model_version_by_alias("genezoo-ensemble", "newest").description
    genezoo(*TUNE_ARGS, "--families", "ols,ridge", "--trials", 1)
    assert f"/runs/{first.info.run_id}" in get_description(get_latest_run("tune"))


@pytest.mark.usefixtures("task_directory")
def test_prediction_warnings_are_in_the_description_and_report(genezoo):
    genezoo(*TUNE_ARGS, *RIDGE_ARGS, "--trials", 1)
    landmarks = read_headerless_csv("testData.csv")
    landmarks[5, 3] = np.nan
    np.savetxt("testData.csv", landmarks, delimiter=",")
    (warning,) = [line for line in genezoo(*RUN_ARGS, *RIDGE_ARGS).output.splitlines() if "missing" in line]
    run = get_latest_run("run")
    for text in (get_description(run), read_artifact(run, "report.html"), read_artifact(run, "warnings.txt")):
        assert warning in text
    assert run.data.metrics["samples"] == 40
    assert f"/runs/{get_latest_run('tune').info.run_id}" in get_description(run)
    assert "testData.csv" in read_artifact(run, "report.html")
    assert "Leaderboard" not in read_artifact(run, "report.html")
    assert read_artifact(run, "model.html") is None


@pytest.mark.usefixtures("task_directory")
def test_run_is_not_tagged_with_a_skipped_tuning_run(genezoo):
    genezoo(*TUNE_ARGS, *RIDGE_ARGS, "--trials", 1)
    genezoo("run", "training.csv", "shifted/testData.csv", "out.csv", *RIDGE_ARGS)
    assert "genezoo.tune" not in get_latest_run("run").data.tags
    assert "Leaderboard" in read_artifact(get_latest_run("run"), "model.html")


@pytest.mark.usefixtures("store_directory")
def test_demo_experiment_is_restored_after_deletion():
    for _ in range(2):
        with tracking.start_run("tune", {}, demo=True) as run:
            uri = run.register_model(lambda directory: None, "genezoo-ensemble", 1)
        experiment = tracking.get_client().get_run(run.id).info.experiment_id
        assert experiment != "0"
        assert uri.startswith("models:/genezoo-ensemble-demo/")
        tracking.get_client().delete_experiment(experiment)


def test_markdown_is_escaped_and_empty_params_are_omitted():
    name = "![a](b) <img src=c> *d*.csv"
    with tracking.start_run("test", {"given": ("a", "b"), "zero": 0, "empty": "", "none": None, "no_items": ()}) as run:
        run.add_description(name)
        logging.getLogger("genezoo").warning("Give `genes=`.")
    logged = get_latest_run("test")
    assert logged.data.params == {"given": "a, b", "zero": "0"}
    assert not set("<[") & set(logged.data.tags["mlflow.note.content"])
    assert get_description(logged) == f"{name}\n\n**Warning:** Give --genes."


@pytest.mark.usefixtures("task_directory")
def test_trials_have_the_datasets_and_their_real_duration(genezoo, monkeypatch):
    def fit_slowly(*args, original_fit=Mine.fit):
        time.sleep(0.3)
        return original_fit(*args)

    monkeypatch.setattr(Mine, "fit", fit_slowly)
    genezoo(*TUNE_ARGS, "--families", "tests.families:Mine", "--trials", 1)
    (trial,) = get_child_runs(get_latest_run("tune"))
    assert (trial.info.end_time - trial.info.start_time) / 1000 >= trial.data.metrics["seconds"] > 0.3
    assert get_dataset_names(trial) == {"training.csv", "landmarks.csv", "truth.csv"}


@pytest.mark.usefixtures("task_directory")
def test_description_uses_leaderboard_names_and_genes_are_sorted_worst_first(genezoo):
    calibration_args = ("--landmarks", "shifted/landmarks.csv", "--truth", "shifted/truth.csv")
    genezoo("tune", "--training", "training.csv", *calibration_args, "--families", "ols,ridge", "--trials", 1)
    genezoo("run", "training.csv", "shifted/testData.csv", "out.csv", "--families", "ols,ridge")
    tuning_run = get_latest_run("tune")
    scores = read_table(tuning_run, "leaderboard.csv").set_index("candidate")["score_raw"]
    best = scores.drop(["stack", "blend", "contest baseline"], errors="ignore").idxmax()
    for text in (
        "stack {stack:.4f}, contest baseline {contest baseline:.4f}".format_map(scores),
        f"{best} ({scores[best]:.4f})",
    ):
        assert text in get_description(tuning_run)
    for run, column in [
        (tuning_run, "score_raw"),
        (get_child_runs(tuning_run)[0], "score_raw"),
        (get_latest_run("run"), "expected_score_raw"),
    ]:
        genes = read_table(run, "genes.csv")
        assert genes[column].is_monotonic_increasing
        assert sorted(genes["gene"]) == list(range(1, 51))


@pytest.fixture
def run_project(task_directory, monkeypatch):
    """Return a function that runs an entry point as `mlflow run` does, and returns its run."""

    def invoke(arguments, error=None):
        run_id = tracking.get_client().create_run("0").info.run_id
        monkeypatch.setenv("MLFLOW_RUN_ID", run_id)
        with pytest.raises(InputError, match=error) if error else nullcontext():
            run_entry_point(arguments.split())
        return tracking.get_client().get_run(run_id)

    return invoke


def test_predict_and_score_entry_points_log_complete_runs(genezoo, run_project):
    genezoo(*RUN_ARGS, *RIDGE_ARGS, "--model", "model")
    fitted = get_latest_run("run")
    predicted = run_project("predict --model model --landmarks testData.csv --output again.csv")
    assert predicted.info.run_name == "predict testData.csv with model"
    assert predicted.data.metrics == pytest.approx(fitted.data.metrics)
    assert f"/runs/{fitted.info.run_id}" in get_description(predicted)
    for name in ("samples.csv", "genes.csv", "leaderboard.csv"):
        pd.testing.assert_frame_equal(read_table(predicted, name), read_table(fitted, name))

    scored = run_project("score --prediction again.csv --truth testTruth.csv")
    expected = score_raw(read_headerless_csv("again.csv"), read_headerless_csv("testTruth.csv"))
    assert scored.data.metrics == pytest.approx({"score_raw": expected.mean(), "genes": 50, "samples": 40})
    np.testing.assert_allclose(read_table(scored, "genes.csv")["score_raw"], np.sort(expected), atol=1e-5)
    assert f"{expected.mean():.6f}" in get_description(scored)
    for run, names in [(predicted, {"testData.csv"}), (scored, {"again.csv", "testTruth.csv"})]:
        assert get_dataset_names(run) == names
        assert "<h2>Genes</h2>" in read_artifact(run, "report.html")
        assert "/artifacts/report.html" in get_description(run)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("tune --sed 1", "no parameter sed"),
        ("run --training training.csv --test absent.csv --output out.csv", "absent.csv"),
        ("predict --model shifted --landmarks testData.csv --output out.csv", "shifted"),
        ("score --prediction truth.csv --truth testTruth.csv", "60 samples"),
    ],
)
def test_failed_entry_point_states_its_cause(run_project, arguments, cause):
    run = run_project(arguments, error=cause)
    assert run.info.status == "FAILED"
    assert re.match(rf"\*\*Failed:\*\* .*{cause}", get_description(run))


@pytest.mark.parametrize(
    ("error", "status", "description"),
    [
        (InputError("No such gene."), "FAILED", "**Failed:** No such gene."),
        (KeyError("gene"), "FAILED", "**Failed:** KeyError('gene')"),
        (SystemExit(143), "KILLED", ""),
    ],
)
def test_failed_run_states_its_cause(error, status, description):
    with pytest.raises(type(error)), tracking.start_run("test", {}) as run:
        raise error
    logged = tracking.get_client().get_run(run.id)
    assert (logged.info.status, logged.data.tags.get("mlflow.note.content", "")) == (status, description)
