import fcntl
import re
import shlex
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from pipelines.classification.isolation import MethodError
from pipelines.classification.methods import CommandMethod
from tests.commands import CHECKOUT, get_child_runs, get_latest_run, run_command
from zoo.classification.cross_validation import FoldData
from zoo.classification.estimator import TrainingData

ESTIMATOR_SOURCE = """
import os
import numpy as np

class Marker:
    fit_count = 0
    def fit(self, X, y):
        Marker.fit_count += 1
        assert Marker.fit_count == 1, "state persists from another resample"
        self.support = np.arange(X.shape[1]) == 3
    def decision_function(self, X):
        return X[:, 3]
    def get_support(self):
        return self.support

class FalseSupport(Marker):
    def decision_function(self, X):
        return X[:, 3] + X[:, 4]

class SizeLimited(Marker):
    def fit(self, X, y):
        super().fit(X, y)
        if len(X) > 20:
            raise RuntimeError("<too> many")

class Crashing(Marker):
    def fit(self, X, y):
        os._exit(7)
"""
MANUAL_PATH = CHECKOUT / "docs" / "classification.md"
STUDY_SPEC = "study.csv,study_labels.csv"


@pytest.fixture(autouse=True)
def input_files(temp_working_directory, placeholder_figures, write_intensities):
    Path("mine.py").write_text(ESTIMATOR_SOURCE)
    Path("broken.py").write_text("1 / 0")
    write_intensities("study")


def test_all_method_types_are_evaluated_and_a_failure_affects_one_study(genezoo, write_intensities):
    write_intensities("large", class_size=16)
    marker_command = """marker=sh -c 'cut -d, -f4 "$1" > "$2"; echo g4 > "$3"'"""
    entrant_options = [f"--entrant=mine:{name}" for name in ("Marker", "FalseSupport", "SizeLimited", "Crashing")]
    options = ["--families", "Auto", *entrant_options, "--command", marker_command, "--resamples", 6]
    output = genezoo("tournament", STUDY_SPEC, "large.csv,large_labels.csv", *options).output
    results = pd.read_csv("tournament/resamples.csv", index_col=["entrant", "study", "resample"])
    results = results[["auroc", "genes"]].sort_index()
    pd.testing.assert_frame_equal(results.loc["marker"], results.loc["mine:Marker"])
    assert len(results.loc["marker"]) == 12
    assert results.loc["marker"]["auroc"].mean() > 0.9
    assert (results.loc["mine:FalseSupport", "genes"] == 40).all()
    assert "mine:SizeLimited on large.csv failed at resample 1: RuntimeError: <too> many (mine.py, line" in output
    assert "status 7" in output
    assert "&lt;too&gt; many" in Path("tournament/report.html").read_text()

    standings = pd.read_csv("tournament/standings.csv", index_col="entrant")
    assert standings.loc[["auto", "mine:SizeLimited", "mine:Crashing"], "failed"].tolist() == [0, 1, 2]
    pairwise = pd.read_csv("tournament/pairwise.csv")
    assert pairwise.query("entrant == 'mine:SizeLimited' and study == 'large.csv'")["points"].tolist() == [0] * 5
    np.testing.assert_allclose(pairwise.groupby("entrant")["points"].mean()[standings.index], standings["score"])
    logged_scores = {
        child.info.run_name: child.data.metrics["score"] for child in get_child_runs(get_latest_run("tournament"))
    }
    assert logged_scores == pytest.approx(standings["score"].to_dict())


def test_report_gives_tied_winners_and_the_deciding_criteria(genezoo):
    values = pd.read_csv("study.csv", index_col="id")
    values.loc["g3", "s1"] = 1  # Marker misranks this tumour, in too few resamples for a significant difference
    values.to_csv("study.csv")
    command = """duplicate=sh -c 'cut -d, -f4 "$1" > "$2"; echo g4 > "$3"'"""
    genezoo(
        "tournament", STUDY_SPEC, "--families", "mine:Marker,mine:FalseSupport", "--command", command, "--resamples", 6
    )
    page = Path("tournament/report.html").read_text()
    assert get_latest_run("tournament").data.tags["genezoo.winner"] == "mine:Marker, duplicate"
    assert "mine:Marker, duplicate share first place with a score of 0.750. Comparisons won: 2 by fewer genes." in page
    assert "mine:FalseSupport has the highest mean AUROC" in page
    assert "<td>duplicate</td><td>mine:FalseSupport</td><td>won on sparsity</td>" in page


def test_command_is_killed_at_the_timeout_and_other_files_are_kept(genezoo):
    Path("hang.py").write_text("import fcntl, time\nlock = open('lock', 'w')\nfcntl.flock(lock, 2)\ntime.sleep(600)")
    Path("tournament").mkdir()
    Path("tournament/notes.txt").write_text("mine")
    options = ["--families", "auto", "--command", f"hang={shlex.quote(sys.executable)} hang.py", "--timeout", 3]
    assert "3 seconds (see --timeout)" in genezoo("tournament", STUDY_SPEC, *options, "--resamples", 6).output
    assert pd.read_csv("tournament/standings.csv")["score"].tolist() == [1, 0]
    assert Path("tournament/notes.txt").read_text() == "mine"
    with Path("lock").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)  # raises if the command is still running


def test_fork_server_has_no_other_thread_when_it_forks():
    program = (
        "import os, psutil, pipelines.classification.fork_server\n"
        "if os.fork():\n"
        "    os.wait()\n"
        "    print(psutil.Process().num_threads())"
    )
    result = run_command(sys.executable, "-c", program, OMP_NUM_THREADS="2", OPENBLAS_NUM_THREADS="2")
    assert (result.stdout.strip(), result.stderr) == ("1", "")


def test_dask_matches_a_local_run(genezoo, scheduler):
    for directory, options in (("local", []), ("dask", ["--scheduler", scheduler])):
        genezoo("tournament", STUDY_SPEC, "--families", "auto,blogreg", "--resamples", 6, "--out", directory, *options)
    genezoo("classify", "train", *STUDY_SPEC.split(","), "--resamples", 6, "--model", "model", "--scheduler", scheduler)
    local, distributed = (pd.read_csv(f"{name}/resamples.csv").drop(columns="seconds") for name in ("local", "dask"))
    pd.testing.assert_frame_equal(local, distributed)
    np.testing.assert_array_equal(pd.read_csv("model/resamples.csv"), local[["resample", "auroc", "genes"]][:6])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["study.csv"], "is not a study"),
        (["absent.csv,study_labels.csv"], "absent.csv"),
        ([STUDY_SPEC, "--families", "auto"], "two entrants or more"),
        ([STUDY_SPEC, "--families", "auto,lasso"], "auto, l1_logistic"),
        ([STUDY_SPEC, "--entrant", "mine:Absent"], "mine:Absent"),
        ([STUDY_SPEC, "--entrant", "pathlib:Path"], "no fit method"),
        ([STUDY_SPEC, "--command", "Rscript mine.R"], "must be NAME=COMMAND"),
        ([STUDY_SPEC, "--command", "mine=./absent"], "no program ./absent"),
        ([STUDY_SPEC, "--command", "auto=true"], "Two entrants are named auto"),
        ([STUDY_SPEC, "--out", "study.csv"], "not a directory"),
        ([STUDY_SPEC, "--families", "broken:Class", "--command", "no=false"], "Every entrant failed"),
    ],
)
def test_invalid_arguments_are_rejected_and_nothing_is_written(genezoo, arguments, message):
    assert message in genezoo("tournament", *arguments, fails=True).output
    assert not Path("tournament").exists()


def run_command_method(scores, genes=None):
    """Return the result of a command that writes `scores` and `genes`, for two test samples of three genes."""
    Path("s").write_text(scores)
    Path("g").write_text(genes or "")
    script = 'cp "$0" "$1" .; cp s "$2"' + ('; cp g "$3"' if genes else "")
    values = np.array([[1.5, np.nan, 3], [4, 5, 6]], "f4")
    method = CommandMethod("copy", Path.cwd(), ["sh", "-c", script])
    return method.fit_predict(FoldData(TrainingData(values, np.array([1, 0]), None, np.zeros(2)), values[::-1]))


def test_command_receives_only_the_training_labels():
    assert run_command_method("1\n2").genes.tolist() == [0, 1, 2]
    assert Path("train.csv").read_text() == "label,g1,g2,g3\n1,1.5,NaN,3.0\n0,4.0,5.0,6.0\n"
    assert Path("test.csv").read_text() == "g1,g2,g3\n4.0,5.0,6.0\n1.5,NaN,3.0\n"


@pytest.mark.parametrize(
    ("scores", "genes"),
    [
        ("0.25\n0.5\n", "1\n3"),
        ("0.75,0.25\n0.5,0.5", "g3,g1"),
        ('"","x"\n"1",0.25\n"2",0.5', '"","x"\n"1","g1"\n"2","g3"'),
        ("1,0\n0.25,0.75\n0.5,0.5", "gene\n1\n3"),
        ("0.25,0.5", "1 3"),
    ],
)
def test_output_layouts_of_r_matlab_and_pandas(scores, genes):
    result = run_command_method(scores, genes)
    assert (result.scores[:, 1].tolist(), result.genes.tolist()) == ([0.25, 0.5], [0, 2])


@pytest.mark.parametrize(
    ("scores", "genes", "message"),
    [
        ("1", None, "for 2 samples"),
        ("1\nNaN", None, "missing"),
        ("1\nhigh", None, "not a table of numbers"),
        ("1\n2", "0\n1", "lists '0'"),
    ],
)
def test_unusable_output_raises_method_error(scores, genes, message):
    with pytest.raises(MethodError, match=message):
        run_command_method(scores, genes)


@pytest.mark.parametrize(
    ("language", "file_name", "option", "gene_count"),
    [("python", "mine.py", "--entrant=mine:BestTen", 10), ("r", "mine.R", "--command=best_gene=Rscript mine.R", 1)],
)
def test_entrant_examples_of_the_manual(genezoo, language, file_name, option, gene_count):
    if language == "r" and not shutil.which("Rscript"):
        pytest.skip("R is not installed")
    Path(file_name).write_text(
        re.findall(f"```{language}\n(.*?)```", MANUAL_PATH.read_text(encoding="utf-8"), re.DOTALL)[-1]
    )
    genezoo("tournament", STUDY_SPEC, "--families", "auto", option, "--resamples", 6)
    row = pd.read_csv("tournament/standings.csv", index_col="entrant").drop("auto").iloc[0]
    assert row["genes"] == gene_count
    assert row["auroc"] > 0.85
