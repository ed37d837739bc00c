"""Shared command-line arguments, subprocess helpers, and accessors for the results of commands."""

import html
import os
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import psutil

from pipelines import tracking

CHECKOUT = Path(__file__).parents[1]
BIN_DIRECTORY = Path(sys.executable).parent
RUN_ARGS = ("run", "training.csv", "testData.csv", "out.csv")
CALIBRATION_ARGS = ("--landmarks", "landmarks.csv", "--truth", "truth.csv")
TUNE_ARGS = ("tune", "--training", "training.csv", *CALIBRATION_ARGS)


def read_headerless_csv(path):
    return np.loadtxt(path, delimiter=",", ndmin=2)


def get_latest_run(job):
    return tracking.get_client().get_run(tracking.find_finished_runs(job=job)[0].info.run_id)


def get_description(run):
    return html.unescape(run.data.tags["mlflow.note.content"])


def read_artifact(run, name):
    """Return the text of a run's artifact with HTML entities decoded, or None if it does not exist."""
    with tracking.open_artifact(run.info.run_id, name) as path:
        return path and html.unescape(path.read_text())


def get_child_runs(run):
    return tracking.get_client().search_runs(["0"], f"tags.mlflow.parentRunId = '{run.info.run_id}'")


def build_environment(**variables):
    """Return the environment of the activated .venv, in which the tests' modules are importable."""
    return (
        os.environ
        | {"PATH": f"{BIN_DIRECTORY}{os.pathsep}{os.environ['PATH']}", "PYTHONPATH": str(CHECKOUT)}
        | variables
    )


def run_command(*argv, cwd=None, **variables):
    result = subprocess.run(
        list(map(str, argv)), cwd=cwd, env=build_environment(**variables), capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result


@contextmanager
def start_process(*argv, **variables):
    """Yield a new process. It is killed, with its descendants, when the block ends."""
    process = psutil.Popen(list(map(str, argv)), env=build_environment(**variables))
    try:
        yield process
    finally:
        if process.poll() is None:
            for member in [*process.children(recursive=True), process]:
                member.kill()
        process.wait()


def wait_until(condition, timeout_seconds=120, poll_seconds=0.05):
    deadline = time.monotonic() + timeout_seconds
    while not condition():
        assert time.monotonic() < deadline, f"the condition was not met within {timeout_seconds} s"
        time.sleep(poll_seconds)


def get_free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def is_listening(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0
