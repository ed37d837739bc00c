import errno
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from pipelines.inference.simulation import Simulation
from tests.commands import RUN_ARGS, build_environment, read_headerless_csv
from zoo.io import delimited

# Runs `genezoo`, and sends it SIGKILL at its next file operation after it creates a file that matches argv[1].
KILL_SCRIPT = """
import os, re, signal, sys
from pipelines.cli import main

pattern, created = sys.argv.pop(1), []

def audit(event, args):
    if event in ("open", "os.rename") and created:
        os.kill(os.getpid(), signal.SIGKILL)
    if event == "open" and args[2] & os.O_CREAT and re.search(pattern, str(args[0])):
        created.append(args[0])

sys.addaudithook(audit)
main()
"""


def test_killed_job_leaves_no_partial_cache_output_or_model(genezoo, task_directory, monkeypatch):
    Simulation(60, 900, 1000, 10, 40).write(task_directory)  # large enough to be cached
    monkeypatch.setenv("XDG_CACHE_HOME", str(task_directory / "first-cache"))
    argv = (*RUN_ARGS, "--families", "ridge", "--model", "model")
    Path("out.csv").write_text("old")
    for pattern in (r"first-cache/.*\.f32", r"/out\.csv", r"/arrays/"):
        job = subprocess.run([sys.executable, "-c", KILL_SCRIPT, pattern, *argv], env=build_environment())
        assert job.returncode == -signal.SIGKILL, pattern
        assert (Path("out.csv").read_text() == "old") == (pattern != "/arrays/")
        assert not Path("model").exists()
    complete_output = read_headerless_csv("out.csv")
    for cache in ("first-cache", "second-cache"):
        monkeypatch.setenv("XDG_CACHE_HOME", str(task_directory / cache))
        genezoo(*argv)
        np.testing.assert_array_equal(read_headerless_csv("out.csv"), complete_output)


@pytest.mark.usefixtures("task_directory")
def test_full_disk_is_reported_and_previous_output_is_preserved(genezoo, monkeypatch):
    def raise_no_space(*args):
        raise OSError(errno.ENOSPC, "No space left on device")

    Path("out.csv").write_text("old")
    monkeypatch.setattr(delimited, "write_delimited", raise_no_space)
    assert "out.csv: No space left" in genezoo(*RUN_ARGS, "--families", "ridge", fails=True).output
    assert Path("out.csv").read_text() == "old"
    assert not list(Path().glob(".partial-*"))
