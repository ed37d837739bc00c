import html.parser
import shutil
import subprocess
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest

from tests.commands import CALIBRATION_ARGS, RUN_ARGS, build_environment, read_headerless_csv
from tests.miniature import write_gse92743
from zoo.data.annotations import make_annotation_frame
from zoo.io.reading import load_matrix
from zoo.io.writing import write_matrix
from zoo.validation import landmark_reader

pytestmark = pytest.mark.usefixtures("task_directory")
PREDICT_ARGS = ("predict", "model", "testData.csv", "again.csv")


@pytest.fixture
def model(genezoo, task_directory):
    genezoo(*RUN_ARGS, *CALIBRATION_ARGS, "--families", "ridge,kernel", "--model", "model")
    Path("training.csv").unlink()


def test_prediction_is_independent_of_batch_size(genezoo, model, monkeypatch):
    monkeypatch.setattr(landmark_reader, "BATCH_SIZE", 7)
    monkeypatch.setattr(landmark_reader, "SUBSAMPLE_CHUNK_COUNT", 1)
    genezoo(*PREDICT_ARGS, "--with-landmarks", "--intervals", "--novelty", "novelty.csv")
    values, lower, upper = map(read_headerless_csv, ("again.csv", "again.lower.csv", "again.upper.csv"))
    np.testing.assert_allclose(
        values, np.vstack([read_headerless_csv("testData.csv"), read_headerless_csv("out.csv")]), atol=1e-4
    )
    assert (lower[:60] == upper[:60]).all()
    assert (
        0.8
        < (
            (lower[60:] < read_headerless_csv("testTruth.csv")) & (read_headerless_csv("testTruth.csv") < upper[60:])
        ).mean()
        < 0.97
    )
    assert pd.read_csv("novelty.csv")["novelty"].median() == pytest.approx(1, abs=0.2)


def test_missing_values_and_outliers_are_reported(genezoo, model):
    test = read_headerless_csv("testData.csv")
    test[2, :5], test[:, 8] = np.nan, test[::-1, 8]
    np.savetxt("testData.csv", test, delimiter=",")
    output = genezoo(*PREDICT_ARGS).output
    assert "5 missing values of 1 landmark (row 3)" in output
    assert "columns 9." in output
    assert np.abs(read_headerless_csv("again.csv") - read_headerless_csv("out.csv"))[:, :5].mean() < 0.05


def test_model_adapts_to_another_platform_and_rejects_another_scale(genezoo, model):
    shutil.copy("testData.csv", "logged.csv")
    shutil.copy("shifted/testData.csv", "testData.csv")
    assert "in the samples' own units" in genezoo(*PREDICT_ARGS, "--report", "report.html").output
    assert read_headerless_csv("again.csv").mean() == pytest.approx(
        read_headerless_csv("shifted/testTruth.csv").mean(), abs=0.4
    )
    assert "Another platform" in Path("report.html").read_text()
    np.savetxt("testData.csv", 2 ** read_headerless_csv("logged.csv") - 1, delimiter=",")
    assert "--log landmarks" in genezoo(*PREDICT_ARGS, "--any-platform", fails=True).output
    genezoo(*PREDICT_ARGS, "--log", "landmarks")
    np.testing.assert_allclose(read_headerless_csv("again.csv"), read_headerless_csv("out.csv"), atol=1e-3)


def test_unregistered_family_is_imported_only_if_specified(genezoo):
    genezoo(*RUN_ARGS, "--families", "tests.families:Mine", "--model", "model")
    rejected = subprocess.run(["genezoo", *PREDICT_ARGS], env=build_environment(), capture_output=True, text=True)
    assert "needs the family 'mine'" in rejected.stderr
    subprocess.run(["genezoo", *PREDICT_ARGS, "--families", "tests.families:Mine"], env=build_environment(), check=True)
    np.testing.assert_array_equal(read_headerless_csv("again.csv"), read_headerless_csv("out.csv"))


def test_gene_names_are_escaped_in_report_and_tables(genezoo):
    names = [*(f"L{i}" for i in range(60)), "</script><blink>x", "=1+A1", *(f"T{i}" for i in range(48))]
    for name, rows in (("training", names), ("testData", names[:60])):
        values = read_headerless_csv(f"{name}.csv")
        write_matrix(
            f"{name}.gct",
            [values],
            values.shape,
            make_annotation_frame(rows),
            make_annotation_frame(f"s{i}" for i in range(len(values.T))),
        )
    genezoo("run", "training.gct", "testData.gct", "out.csv", "--families", "ridge", "--model", "model")
    tags, parser = [], html.parser.HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes).get("src", "data:")))
    parser.feed(page := Path("model/report.html").read_text())
    assert "blink" in page
    assert all(tag != "blink" and source.startswith("data:") for tag, source in tags)
    assert pd.read_csv("model/genes.csv")["gene"][1] == pd.read_csv("out.csv").iloc[1, 0] == "'=1+A1"


def test_published_weights_are_a_model(genezoo, task_directory):
    files = write_gse92743(task_directory / "gse")
    weights = load_matrix(files.ols_weights)
    genes = make_annotation_frame(weights.samples.index[1:])
    plate = np.random.default_rng(0).normal(8, 2, (len(genes), 3))
    write_matrix("plate.gct", [plate[::-1]], plate.shape, genes[::-1], make_annotation_frame("abc"))
    genezoo("predict", files.ols_weights, "plate.gct", "out.gctx")
    np.testing.assert_allclose(
        load_matrix("out.gctx").read(), weights.read() @ np.vstack([np.ones(3), plate]), atol=1e-3
    )
    assert "cannot impute them" in genezoo("predict", files.ols_weights, files.holdout, "x.csv", fails=True).output
    assert "not a model" in genezoo("predict", "plate.gct", "plate.gct", "x.csv", fails=True).output


def test_output_cannot_overwrite_a_model_file(genezoo, model):
    assert "a file of the model" in genezoo(*PREDICT_ARGS[:3], "model/genes.csv", fails=True).output


def test_self_check_is_written_as_metadata_of_unnamed_samples(genezoo, model):
    genezoo(*PREDICT_ARGS[:3], "out.gctx", "--novelty", "novelty.csv")
    with h5py.File("out.gctx") as file:
        self_checks = file["0/META/COL/self_check"][:].astype(float)
    np.testing.assert_allclose(self_checks, pd.read_csv("novelty.csv")["self_check"], atol=1e-3)
