"""Integration with MLflow's own commands and servers."""

import json
import shutil
import sqlite3
import urllib.request
from contextlib import closing
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import pytest

from pipelines import tracking
from tests.commands import (
    CHECKOUT,
    RUN_ARGS,
    TUNE_ARGS,
    get_child_runs,
    get_free_port,
    get_latest_run,
    is_listening,
    read_headerless_csv,
    run_command,
    start_process,
    wait_until,
)

pytestmark = pytest.mark.usefixtures("task_directory")
URI = "models:/genezoo-ensemble@newest"
FAST_ARGS = ("--families", "ridge,kernel", "--trials", 1)


@pytest.mark.skipif((CHECKOUT / "data").exists(), reason="it would tune the files in data/")
def test_mlflow_run_tunes_the_demo_without_input_files():
    tracking.get_client()
    parameters = ("-P", "families=ridge", "-P", "trials=2", "-P", "seed=41")
    output = run_command("mlflow", "run", CHECKOUT, "-e", "tune", "--env-manager=local", *parameters).stderr
    assert "Using the demo task" in output
    run = get_latest_run("tune")
    assert run.info.run_id in output
    assert run.data.tags["mlflow.project.entryPoint"] == "tune"
    assert len(get_child_runs(run)) == 2
    assert run.info.run_name == f"tune {run.info.run_id[:6]} demo (simulated): ridge"
    assert run.data.params["stack"] == "auto"
    assert all(run.data.params.values())


def test_directory_registry_pyfunc_and_server_predict_the_same(genezoo):
    names = [f"G{i}" for i in range(110)]
    Path("names.txt").write_text("\n".join(names))
    genezoo(*TUNE_ARGS, *FAST_ARGS, "--row-names", "names.txt", "--model", "model")
    test = pd.DataFrame(read_headerless_csv("testData.csv").T, columns=names[:60]).rename(index="s{}".format)
    test.T.to_csv("test.csv")
    genezoo("predict", "model", "test.csv", "directory.csv")
    genezoo("predict", URI, "test.csv", "registry.csv")
    expected = pd.read_csv("directory.csv", index_col=0).T
    pd.testing.assert_frame_equal(pd.read_csv("registry.csv", index_col=0).T, expected)
    np.testing.assert_allclose(
        mlflow.pyfunc.load_model(URI).predict(test.iloc[:, ::-1])[names[60:]], expected, atol=1e-4
    )
    port = get_free_port()
    with start_process("mlflow", "models", "serve", "-m", URI, "--env-manager", "local", "-h", "127.0.0.1", "-p", port):
        wait_until(lambda: is_listening(port))
        body = json.dumps({"dataframe_split": test.to_dict("split")}).encode()
        request = urllib.request.Request(
            f"http://127.0.0.1:{port}/invocations", body, {"Content-Type": "application/json"}
        )
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
            served = pd.DataFrame(json.load(response)["predictions"])
    np.testing.assert_allclose(served[names[60:]], expected, atol=1e-4)


def test_headerless_model_accepts_arrays(genezoo):
    genezoo(*TUNE_ARGS, *FAST_ARGS)
    genezoo("predict", URI, *RUN_ARGS[2:])
    np.testing.assert_allclose(
        mlflow.pyfunc.load_model(URI).predict(read_headerless_csv("testData.csv").T).T,
        read_headerless_csv("out.csv"),
        atol=1e-4,
    )
    assert "Cannot find the model" in genezoo("predict", "models:/none@newest", *RUN_ARGS[2:], fails=True).output


def test_tracking_server_stores_runs_and_artifacts(task_directory, empty_database):
    shutil.copy(empty_database, "server.db")
    with closing(sqlite3.connect("server.db")) as connection, connection:
        connection.execute("UPDATE experiments SET artifact_location = 'mlflow-artifacts:/0'")
    port = get_free_port()
    store = (
        "--backend-store-uri",
        f"sqlite:///{task_directory}/server.db",
        "--artifacts-destination",
        task_directory / "served",
    )
    server = ("mlflow", "server", *store, "--host", "127.0.0.1", "--port", port, "--workers", 1)
    remote = {"MLFLOW_TRACKING_URI": f"http://127.0.0.1:{port}", "NO_PROXY": "127.0.0.1"}
    with start_process(*server, MLFLOW_SERVER_ENABLE_JOB_EXECUTION="false"):
        wait_until(lambda: is_listening(port))
        run_command("genezoo", *TUNE_ARGS, *FAST_ARGS, **remote)
        assert "Using the tuning run" in run_command("genezoo", *RUN_ARGS, *FAST_ARGS[:2], **remote).stderr
        run_command("genezoo", "predict", URI, "testData.csv", "again.csv", **remote)
    np.testing.assert_array_equal(read_headerless_csv("again.csv"), read_headerless_csv("out.csv"))
    assert list(task_directory.glob("served/**/report.html"))


def test_concurrent_jobs_create_one_store(task_directory):
    store = {"MLFLOW_TRACKING_URI": f"sqlite:///{task_directory}/new/mlflow.db"}
    with (
        start_process("genezoo", *TUNE_ARGS, *FAST_ARGS, **store) as first,
        start_process("genezoo", *TUNE_ARGS, *FAST_ARGS, "--seed", 1, **store) as second,
    ):
        assert (first.wait(180), second.wait(180)) == (0, 0)
    assert len(list(task_directory.glob("new/mlruns/**/MLmodel"))) == 2
