"""Stores that are unreachable, read-only, moved or garbage-collected."""

import shutil
import socket
import sqlite3
from contextlib import closing
from pathlib import Path

import mlflow
import pytest
from click.testing import CliRunner
from mlflow.cli import gc

from pipelines import tracking
from tests.commands import (
    RUN_ARGS,
    TUNE_ARGS,
    get_child_runs,
    get_latest_run,
    read_headerless_csv,
    start_process,
    wait_until,
)
from zoo import GeneImputer
from zoo.models.ridge import Ridge

pytestmark = pytest.mark.usefixtures("task_directory")
RIDGE_ARGS = ("--families", "ridge")


@pytest.mark.parametrize(("is_unresponsive", "cause"), [(False, "Connection refused"), (True, "timed out")])
def test_unreachable_server_is_reported_before_inputs_are_read(genezoo, monkeypatch, is_unresponsive, cause):
    with socket.socket() as server:
        server.bind(("127.0.0.1", 0))
        if is_unresponsive:
            server.listen()
        address = f"127.0.0.1:{server.getsockname()[1]}"
        monkeypatch.setenv("MLFLOW_HTTP_REQUEST_TIMEOUT", "1")
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://me:secret@{address}")
        Path("training.csv").write_text("never read")
        output = genezoo(*RUN_ARGS, fails=True).output
    assert f"Cannot use the MLflow store http://{address}" in output
    assert cause in output
    assert "secret" not in output


@pytest.mark.parametrize("defect", ["read-only", "not a database", "artifact root is a file"])
def test_unwritable_store_is_reported_before_inputs_are_read(genezoo, store_directory, monkeypatch, defect):
    if defect == "read-only":  # file permissions do not apply to root
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///file:{store_directory}/mlflow.db?mode=ro&uri=true")
    else:
        (store_directory / ("mlflow.db" if defect == "not a database" else "mlruns")).write_text("invalid content")
    Path("training.csv").write_text("never read")
    assert "Cannot use the MLflow store" in genezoo(*RUN_ARGS, fails=True).output


@pytest.fixture
def store_failure(monkeypatch):
    """Make the store fail from the time the first family is fitted."""

    def raise_connection_error(*args, **kwargs):
        raise ConnectionError("connection lost")

    def fit(*args, original_fit=Ridge.fit, **kwargs):
        for method in ("get_run", "create_run", "log_batch", "set_terminated"):
            patch.setattr(mlflow.MlflowClient, method, raise_connection_error)
        return original_fit(*args, **kwargs)

    with monkeypatch.context() as patch:
        patch.setattr(Ridge, "fit", fit)
        yield


@pytest.mark.usefixtures("store_failure", "store_directory")
def test_store_failure_loses_neither_prediction_nor_model(genezoo):
    output = genezoo(*RUN_ARGS, *RIDGE_ARGS, "--model", "model").output
    assert output.count("connection lost") == 1
    assert "Logged the MLflow run" not in output
    assert (
        pytest.approx(read_headerless_csv("out.csv"), abs=1e-3)
        == GeneImputer.load("model").predict(read_headerless_csv("testData.csv").T).T
    )


@pytest.mark.usefixtures("store_failure", "store_directory")
def test_model_is_saved_in_a_directory_if_registration_fails(genezoo):
    output = genezoo(*TUNE_ARGS, *RIDGE_ARGS, "--trials", 2).output
    (directory,) = Path().glob("genezoo-ensemble-*")
    assert directory.name in output
    assert GeneImputer.load(directory).predict(read_headerless_csv("testData.csv").T).shape == (40, 50)


@pytest.mark.parametrize("purged", [False, True])
def test_trials_of_a_deleted_run_are_adopted(genezoo, purged):
    genezoo(*TUNE_ARGS, *RIDGE_ARGS, "--trials", 2)
    deleted = get_latest_run("tune").info.run_id
    tracking.get_client().delete_run(deleted)
    if purged:
        assert CliRunner().invoke(gc, ["--backend-store-uri", tracking.store.get_tracking_uri()]).exit_code == 0
    assert "from 2 finished trials" in genezoo(*TUNE_ARGS, *RIDGE_ARGS, "--trials", 3).output
    assert len(get_child_runs(get_latest_run("tune"))) == 3


@pytest.mark.usefixtures("store_directory")
def test_trials_are_adopted_only_after_their_process_exits(genezoo, task_directory, monkeypatch):
    monkeypatch.setenv("FITS", str(task_directory / "fits"))
    argv = (*TUNE_ARGS, "--families", "tests.families:Stalling", "--trials", 5)
    with start_process("genezoo", *argv):
        wait_until(Path("fits.hanging").exists)
        (first,) = tracking.get_client().search_runs(["0"], "tags.genezoo.job = 'tune'")
        genezoo(*argv)
        assert tracking.get_client().get_run(first.info.run_id).info.status == "RUNNING"
        assert len(get_child_runs(first)) == 3
    genezoo(*argv)
    assert tracking.get_client().get_run(first.info.run_id).info.status == "KILLED"
    assert not get_child_runs(first)


@pytest.mark.parametrize("transfer", [shutil.move, shutil.copytree])
def test_moved_or_copied_store_keeps_its_tuning_runs(genezoo, store_directory, monkeypatch, transfer):
    genezoo(*TUNE_ARGS, *RIDGE_ARGS, "--trials", 1)
    new_directory = store_directory.with_name("moved")
    transfer(store_directory, new_directory)
    before = set(store_directory.rglob("*"))
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{new_directory}/mlflow.db")
    genezoo(*RUN_ARGS, *RIDGE_ARGS)
    assert get_latest_run("run").data.tags["genezoo.tune"] == get_latest_run("tune").info.run_id
    assert set(store_directory.rglob("*")) == before
    assert store_directory.exists() == (transfer is shutil.copytree)
    shutil.rmtree(store_directory, ignore_errors=True)
    served = mlflow.pyfunc.load_model("models:/genezoo-ensemble@newest")
    assert (
        pytest.approx(read_headerless_csv("out.csv"), abs=1e-3)
        == served.predict(read_headerless_csv("testData.csv").T).T
    )


def test_custom_artifact_root_is_not_migrated(genezoo, store_directory, task_directory):
    (task_directory / "large disk").mkdir()
    with closing(sqlite3.connect(store_directory / "mlflow.db")) as connection, connection:
        connection.execute(
            "UPDATE experiments SET artifact_location = ?", (str(task_directory / "large disk/mlruns/0"),)
        )
    genezoo(*RUN_ARGS, *RIDGE_ARGS)
    assert list(task_directory.glob("large disk/mlruns/0/*/artifacts/report.html"))


def test_store_created_by_the_ui_is_usable_without_its_server(genezoo, store_directory):
    with closing(sqlite3.connect(store_directory / "mlflow.db")) as connection, connection:
        connection.execute("UPDATE experiments SET artifact_location = 'mlflow-artifacts:/0'")
    genezoo(*TUNE_ARGS, *RIDGE_ARGS, "--trials", 1)
    genezoo(*RUN_ARGS, *RIDGE_ARGS)
    assert get_latest_run("run").data.tags["genezoo.tune"] == get_latest_run("tune").info.run_id
    assert len(list(store_directory.glob("mlartifacts/0/*/artifacts/report.html"))) == 2
