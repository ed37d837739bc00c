"""Runs the manual's examples, on simulated files with the names that it uses."""

import re
import shlex
import shutil
from pathlib import Path
from string import Template

import numpy as np
import pandas as pd
import pytest

from pipelines.inference.simulation import Simulation
from tests.commands import CHECKOUT, TUNE_ARGS, read_headerless_csv, run_command
from tests.miniature import HOLDOUT_COUNT, LANDMARK_COUNT, SHARED_LANDMARK_COUNT, TARGET_COUNT, write_gse92743
from zoo.data.annotations import make_annotation_frame
from zoo.io.reading import load_matrix
from zoo.io.writing import write_matrix
from zoo.models.reference.model import ReferenceModel

PAGES = [CHECKOUT / "README.md", *sorted((CHECKOUT / "docs").glob("*.md"))]


def read_code_blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (CHECKOUT / page).read_text(), re.DOTALL)


@pytest.fixture
def run_script(genezoo):
    """Return a function that runs a script's commands in-process, with one trial a family, and returns the output."""

    def run(script):
        variables, output = {}, ""
        for line in (
            script.replace("./run.sh", "genezoo run").replace("genezoo tune", "genezoo tune --trials 1").splitlines()
        ):
            match shlex.split(Template(line).substitute(variables), comments=True):
                case ["genezoo", *argv]:
                    output += genezoo(*argv).output
                case [assignment]:
                    name, value = assignment.split("=")
                    variables[name] = value
                case argv:
                    assert not argv
        return output

    return run


def write_plate(name):
    """Write twelve wells, simulated from the means of the built-in reference."""
    reference = ReferenceModel.load_builtin()
    values = reference.expression.mean[:978, None] + np.random.default_rng(0).normal(0, 0.3, (978, 12))
    wells = make_annotation_frame(
        (f"P1:A{i:02}" for i in range(12)),
        [("pert_type", ["ctl_vehicle", "trt_cp"] * 6), ("pert_id", ["DMSO", "drug"] * 6)],
    )
    write_matrix(name, [values], values.shape, make_annotation_frame(reference.genes.index[:978]), wells)


@pytest.fixture(autouse=True)
def example_files(tmp_path, monkeypatch, session_store, placeholder_figures):
    monkeypatch.chdir(tmp_path)
    Simulation(40, 30, 120, 40, 30, seed=77).write(tmp_path)
    np.savetxt("refScores.csv", np.full(30, 0.7))


def test_readme_commands_run_in_a_shell():
    write_plate("plate.gct")
    lines = "".join(read_code_blocks("README.md", "sh")).splitlines()
    signatures, tune, predict = (
        next(line for line in lines if line.startswith(start))
        for start in ("genezoo signatures", "mlflow run", "./run.sh training")
    )
    tune = re.sub(r"=(\w+\.csv)", r'="$PWD"/\1', tune.replace(" . ", f" '{CHECKOUT}' "))
    predict = predict.replace("./run.sh", f"'{CHECKOUT}/run.sh'")
    assert "Using the tuning run" in run_command("bash", "-euc", f"{signatures}\n{tune} -P trials=1\n{predict}").stderr
    assert read_headerless_csv("prediction.csv").shape == (30, 30)
    assert load_matrix("out.gctx").shape == (12_328, 1)
    assert len(list(Path("ranked").glob("*.rnk"))) == 1


def test_l1000_page(tmp_path, run_script):
    files = write_gse92743(tmp_path)
    ids = pd.read_csv(files.gene_info, sep="\t", dtype=str)["pr_gene_id"][:LANDMARK_COUNT]
    holdout = load_matrix(files.holdout)
    plate = pd.DataFrame(holdout.read(), holdout.genes.index).reindex(ids).fillna(8)
    write_matrix("plate.gct", [plate.to_numpy()], plate.shape, make_annotation_frame(ids), holdout.samples)
    write_plate("my_plate.gct")
    log = run_script("".join(read_code_blocks("docs/l1000.md", "sh")))
    assert f"fitted on the truth of {HOLDOUT_COUNT} of the samples" in log
    assert load_matrix("inferred.upper.gctx").shape == (12_328, 12)
    assert load_matrix("paired.upper.gctx").shape[0] == SHARED_LANDMARK_COUNT + TARGET_COUNT
    output = load_matrix("holdout.gctx")
    assert output.shape == (TARGET_COUNT, plate.shape[1])
    assert output.read().mean() == pytest.approx(load_matrix(files.rnaseq).read().mean(), abs=0.5)


def test_commands_page(run_script):
    assert "score_final" in run_script("".join(read_code_blocks("docs/commands.md", "sh")).replace("--trials 3", ""))


def test_python_page(genezoo):
    genezoo(*TUNE_ARGS, "--families", "ridge", "--trials", 1, "--model", "tuned")
    namespace = {}
    exec("".join(read_code_blocks("docs/python.md", "python")), namespace)
    assert (namespace["lower"] < namespace["upper"]).all()


def test_a_custom_family_loads_by_import_path_and_by_entry_point(run_script, monkeypatch):
    monkeypatch.syspath_prepend(Path.cwd())
    Path("pcr.py").write_text(read_code_blocks("docs/architecture.md", "python")[0])
    run_script(read_code_blocks("docs/architecture.md", "sh")[0])
    leaderboard = pd.read_csv("mine/leaderboard.csv", index_col=0)["score_raw"]
    assert leaderboard["pcr"] == pytest.approx(leaderboard["ridge"], abs=0.05)
    Path("pcr-1.dist-info").mkdir()
    Path("pcr-1.dist-info/METADATA").write_text("Name: pcr\nVersion: 1\n")
    entry = read_code_blocks("docs/architecture.md", "toml")[0].replace("project.entry-points.", "").replace('"', "")
    Path("pcr-1.dist-info/entry_points.txt").write_text(entry)
    run_command("genezoo", "run", "--demo", "--families", "pcr", PYTHONPATH=str(Path.cwd()))


def test_classification_page(real_data, run_script):
    shutil.copytree(real_data / "formats", ".", dirs_exist_ok=True)
    script = "".join(read_code_blocks("docs/classification.md", "sh"))
    run_script(script.replace("genezoo tournament", "genezoo tournament --families auto,blogreg --resamples 6"))
    assert len(pd.read_csv("calls.csv")) == 35


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    for name, anchor in re.findall(r"\]\(([\w./]*)#?([\w-]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists()
        assert not anchor or f"#-{anchor}\n" in target.read_text().lower().replace(" ", "-")
