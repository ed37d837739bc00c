"""Outputs never replace inputs, stale side files are removed, and failed or terminated writes leave nothing."""

import resource
import signal
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import zoo
from tests.layouts import LANDMARKS
from zoo import InputError
from zoo.io.atomic import check_output, write_output_set


def write_files(output, *optional_paths):
    with write_output_set(output) as outputs:
        outputs.stage(output).write_text("main")
        for path in optional_paths:
            outputs.stage(path, is_optional=True).write_text(path.name)


def list_names(directory):
    return sorted(path.name for path in directory.iterdir())


@pytest.mark.parametrize("name", ["samples/s2.csv", "samples/s3/quant.csv", "link.csv", "hard_link.csv"])
def test_output_cannot_replace_file_in_input_directory(genezoo, tmp_path, name):
    (tmp_path / "samples" / "s3").mkdir(parents=True)
    for sample in ("s1.csv", "s2.csv", "s3/quant.csv"):
        (tmp_path / "samples" / sample).write_text("gene,count\nTP53,1\nEGFR,2\n")
    (tmp_path / "link.csv").symlink_to(tmp_path / "samples" / "s1.csv")
    (tmp_path / "hard_link.csv").hardlink_to(tmp_path / "samples" / "s1.csv")
    assert "both an input" in genezoo("convert", tmp_path / "samples", tmp_path / name, fails=True).output
    assert (tmp_path / name).read_text() == "gene,count\nTP53,1\nEGFR,2\n"


def test_rerun_removes_stale_companions(tmp_path):
    write_files(tmp_path / "out.csv", tmp_path / "out.lower.csv", tmp_path / "out.upper.csv")
    write_files(tmp_path / "out.csv")
    assert list_names(tmp_path) == ["out.csv"]


def test_rerun_keeps_edited_unrecorded_and_independently_named_files(tmp_path, caplog):
    write_files(tmp_path / "out.csv", tmp_path / "out.lower.csv", tmp_path / "batch1.html")
    (tmp_path / "out.lower.csv").write_text("edited")
    (tmp_path / "out.upper.csv").write_text("the user's")
    write_files(tmp_path / "out.csv")
    assert list_names(tmp_path) == ["batch1.html", "out.csv", "out.lower.csv", "out.upper.csv"]
    assert [record.levelname for record in caplog.records] == ["WARNING", "WARNING"]


def test_companion_that_is_an_input_blocks_the_output(tmp_path):
    write_files(tmp_path / "out.csv", tmp_path / "out.lower.csv")
    with pytest.raises(InputError, match="both an input"):
        check_output(tmp_path / "out.csv", [tmp_path / "out.lower.csv"])


def test_failed_rerun_keeps_previous_files(tmp_path):
    write_files(tmp_path / "out.csv", tmp_path / "out.lower.csv")
    previous_names = list_names(tmp_path)
    with pytest.raises(ZeroDivisionError), write_output_set(tmp_path / "out.csv") as outputs:
        outputs.stage(tmp_path / "out.csv").write_text("new")
        raise ZeroDivisionError
    assert list_names(tmp_path) == previous_names
    assert (tmp_path / "out.csv").read_text() == "main"


@pytest.mark.parametrize("name", ["out.gctx", "out.h5ad", "out.gctx.gz", "out.gct", "out.csv"])
@pytest.mark.parametrize("max_bytes", [100, 300_000])
def test_failed_write_raises_input_error(tmp_path, name, max_bytes):
    table, limits = pd.DataFrame(np.ones((300, 1000))).add_prefix("g"), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (max_bytes, limits[1]))
    try:
        with pytest.raises(InputError, match=f"{name}: File too large"):
            zoo.write(table, tmp_path / name)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert list_names(tmp_path) == []


def test_sigterm_removes_staging_directory(tmp_path):
    script = f"""
import pathlib, signal, sys
from {write_output_set.__module__} import write_output_set
output = pathlib.Path(sys.argv[1])
with write_output_set(output) as outputs:
    outputs.stage(output).write_text("partial")
    signal.raise_signal(signal.SIGTERM)
"""
    process = subprocess.run([sys.executable, "-c", script, tmp_path / "out.csv"], check=False)
    assert process.returncode == 128 + signal.SIGTERM
    assert list_names(tmp_path) == []


def test_expand_without_intervals_removes_previous_bounds(genezoo, write_file, tmp_path):
    changes = pd.DataFrame({"drug": np.random.default_rng(0).normal(0, 1, 40)}, LANDMARKS["symbol"].iloc[:40])
    source, output = write_file(changes.to_csv(), "inputs/changes.csv"), tmp_path / "out.tsv"
    genezoo("expand", source, output, "--intervals")
    bounds = set(tmp_path.glob("out.*er.tsv"))
    genezoo("expand", source, output)
    assert {path.name for path in bounds} == {"out.lower.tsv", "out.upper.tsv"}
    assert bounds.isdisjoint(tmp_path.iterdir())
