"""Tests `genezoo query`, with the examples of docs/query.md on simulated files."""

import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import zoo
from tests.commands import CHECKOUT, get_latest_run
from tests.plates import GENES, LANDMARKS, make_sample_metadata, simulate_signatures

MANUAL = (CHECKOUT / "docs/query.md").read_text()
REVERSER = "=<b>reverser"


@pytest.fixture(autouse=True)
def example_files(tmp_path, monkeypatch):
    """A disease's DESeq2 table and gene sets, and a library of landmarks in which one compound reverses the disease."""
    monkeypatch.chdir(tmp_path)
    compounds = [REVERSER, *(f"compound{index}" for index in range(9))]
    metadata = make_sample_metadata(pert_iname=compounds, cell_id=["A375", "MCF7"], pert_idose=["1 um", "10 um"])
    signatures = simulate_signatures(len(metadata) + 1)
    disease, library = signatures.iloc[-1], signatures[LANDMARKS][:-1].set_axis(metadata.index)
    library[metadata["pert_iname"] == REVERSER] -= disease[LANDMARKS]
    zoo.write(library, "level5.gctx")
    metadata.assign(pert_type="trt_cp").to_csv("siginfo.txt", sep="\t", index_label="sig_id")
    disease = disease.set_axis(GENES.loc[disease.index, "symbol"]).rename_axis(None)
    columns = {
        "baseMean": 500.0,
        "log2FoldChange": disease,
        "lfcSE": 0.2,
        "stat": 5 * disease,
        "pvalue": 0.5,
        "padj": 0.9,
    }
    pd.DataFrame(columns).to_csv("disease.csv")
    for name, suffix, genes in (("up", "UP", disease.nlargest(150)), ("down", "DN", disease.nsmallest(150))):
        Path(f"{name}.gmt").write_text("\t".join([f"disease_{suffix}", "simulated", *genes.index]) + "\n")


def test_the_manuals_examples_find_the_compound_that_reverses_the_disease(genezoo):
    for command in re.findall(r"^genezoo (query .*)", MANUAL, re.MULTILINE):
        genezoo(*shlex.split(command))
    for name in ("disease_scores", "set_scores"):
        assert pd.read_csv(f"{name}.compounds.csv")["compound"].iloc[-1] == f"'{REVERSER}"
        assert "<b>reverser" not in Path(f"{name}.report.html").read_text()
    matches = pd.read_csv("disease_scores.matches.csv").query("direction == 'reversal'")
    assert matches["pert_iname"][:4].tolist() == [f"'{REVERSER}"] * 4
    assert zoo.read("similar.gctx").shape == (40, 40)

    namespace = {}
    exec("".join(re.findall(r"```python\n(.*?)```", MANUAL, re.DOTALL)), namespace)
    assert namespace["reversers"]["compound"].iloc[0] == REVERSER
    np.testing.assert_allclose(namespace["scores"], zoo.read("disease_scores.gctx").T, atol=1e-6)


def test_only_the_outputs_are_written_and_a_rerun_removes_a_stale_summary(genezoo, session_store):
    inputs = set(Path().iterdir())
    genezoo("query", "up.gmt", "level5.gctx", "out.csv", "--sample-info", "siginfo.txt")
    assert Path("out.compounds.csv").exists()
    genezoo("query", "up.gmt", "level5.gctx", "out.csv", "--track")
    outputs = {path.name for path in set(Path().iterdir()) - inputs if not path.name.startswith(".genezoo-")}
    assert outputs == {"out.csv", "out.matches.csv", "out.report.html"}
    assert get_latest_run("query").data.metrics == {"queries": 1, "signatures": 40}


def test_the_library_is_never_overwritten(genezoo):
    content = Path("level5.gctx").read_bytes()
    genezoo("query", "up.gmt", "level5.gctx", "level5.gctx", fails=True)
    assert Path("level5.gctx").read_bytes() == content


def test_an_empty_set_in_a_file_is_an_error(genezoo):
    Path("sets.gmt").write_text(Path("up.gmt").read_text() + "nothing\tsimulated\n")
    assert "'nothing' is empty" in genezoo("query", "sets.gmt", "level5.gctx", "out.csv", fails=True).output
