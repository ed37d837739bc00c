"""On a real Dask scheduler with two worker processes."""

from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pandas as pd

from tests.commands import (
    TUNE_ARGS,
    get_child_runs,
    get_free_port,
    get_latest_run,
    read_headerless_csv,
    start_process,
    wait_until,
)
from zoo.validation import landmark_reader


def test_killed_worker_loses_no_trial_and_predictions_match_local(genezoo, task_directory, monkeypatch):
    monkeypatch.setenv("FITS", str(task_directory / "fits"))
    monkeypatch.setattr(landmark_reader, "BATCH_SIZE", 7)
    port, family = get_free_port(), ("--families", "tests.families:Stalling,knn")
    address = f"tcp://127.0.0.1:{port}"
    with ExitStack() as stack:
        host_args = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
        stack.enter_context(start_process("dask", "scheduler", *host_args, "--port", port))
        worker_argv = ("dask", "worker", address, *host_args, "--no-nanny", "--nthreads", 1)
        workers = {
            process.pid: process for process in [stack.enter_context(start_process(*worker_argv)) for _ in range(2)]
        }
        tune = stack.enter_context(
            start_process("genezoo", *TUNE_ARGS, *family, "--trials", 6, "--scheduler", address, "--model", "model")
        )
        pid_file = Path("fits.hanging")
        wait_until(lambda: pid_file.exists() and pid_file.read_text())
        workers[int(pid_file.read_text())].kill()
        assert tune.wait(120) == 0
        genezoo("predict", "model", "testData.csv", "cluster.csv", *family, "--scheduler", address)
    assert [trial.info.status for trial in get_child_runs(get_latest_run("tune"))] == ["FINISHED"] * 12
    assert not pd.read_csv("model/trials.csv").duplicated(["family", "parameters"]).any()
    genezoo("predict", "model", "testData.csv", "local.csv", *family)
    np.testing.assert_allclose(read_headerless_csv("cluster.csv"), read_headerless_csv("local.csv"), atol=1e-4)
