import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from pipelines import tracking
from pipelines.inference.tuning_runs import TuningRun
from tests.commands import (
    CALIBRATION_ARGS,
    CHECKOUT,
    RUN_ARGS,
    TUNE_ARGS,
    get_latest_run,
    read_headerless_csv,
    run_command,
)
from zoo import score_raw
from zoo.models.family import FAMILIES

pytestmark = pytest.mark.usefixtures("task_directory")
FAST_ARGS = ("--families", "ridge,knn")


def run_tuning(genezoo, *options):
    genezoo(*TUNE_ARGS, "--trials", 1, *options)
    return get_latest_run("tune").info.run_id


def test_output_is_accurate_reproducible_and_tracked(genezoo):
    genezoo(*RUN_ARGS)
    first = Path("out.csv").read_bytes()
    assert score_raw(read_headerless_csv("out.csv"), read_headerless_csv("testTruth.csv")).mean() > 0.8
    genezoo(*RUN_ARGS, "--fresh")
    assert Path("out.csv").read_bytes() == first
    run = get_latest_run("run")
    assert 0.8 < run.data.metrics["validation_score_raw"] < 1
    artifacts = {artifact.path for artifact in tracking.get_client().list_artifacts(run.info.run_id)}
    assert {"genes.csv", "leaderboard.csv", "report.html", "samples.csv"} <= artifacts


def test_run_script_works_from_a_directory_with_spaces(task_directory):
    (task_directory / "my data").mkdir()
    (task_directory / "training.csv").rename(task_directory / "my data" / "the training.csv")
    run_command(
        CHECKOUT / "run.sh",
        "the training.csv",
        "../testData.csv",
        "my out.csv",
        *FAST_ARGS,
        cwd=task_directory / "my data",
    )
    assert read_headerless_csv(task_directory / "my data" / "my out.csv").shape == (50, 40)


def test_demo_exceeds_its_baseline(genezoo):
    output = genezoo("run", "--demo", "--fresh").output
    assert "simulated" in output
    assert float(re.search(r"ScoreTotal (\S+)", output)[1]) > 1e6


def test_newest_tuning_run_that_matches_the_options_is_used(genezoo, monkeypatch):
    fast_families = ("ols", "ridge", "knn")
    monkeypatch.setattr(FAMILIES, "built_in", fast_families)
    monkeypatch.setattr(FAMILIES, "list_names", lambda: list(fast_families))
    old, new = run_tuning(genezoo, "--model", "model"), run_tuning(genezoo, "--stack", "pick")
    restricted = run_tuning(genezoo, *FAST_ARGS)
    Path("training.csv").rename("renamed.csv")
    run = ("run", "renamed.csv", *RUN_ARGS[2:])
    for options, expected in [((), new), (CALIBRATION_ARGS, new), (FAST_ARGS, restricted), (("--stack", "auto"), old)]:
        assert f"Using the tuning run {expected}" in genezoo(*run, *options).output
    genezoo("predict", "model", "testData.csv", "saved.csv")
    assert Path("saved.csv").read_bytes() == Path("out.csv").read_bytes()
    assert old in genezoo(*run, "--run", old).output
    assert "in --seed" in genezoo(*run, "--run", old, "--seed", 1, fails=True).output
    for options in (["--fresh"], ["--seed", 1], ["--landmarks", "landmarks.csv", "--truth", "shifted/truth.csv"]):
        assert "Using the tuning run" not in genezoo(*run, *FAST_ARGS, *options).output
    np.savetxt("renamed.csv", read_headerless_csv("renamed.csv")[:, 1:], delimiter=",")
    assert "Using the tuning run" not in genezoo(*run, *FAST_ARGS).output


def test_overlapping_calibration_samples_are_excluded_by_refitting(genezoo):
    for name in ("landmarks", "truth"):
        shutil.copy(f"shifted/{name}.csv", f"{name}.csv")
        np.savetxt(f"other-{name}.csv", read_headerless_csv(f"{name}.csv")[:, 20:], delimiter=",")
    np.savetxt("testData.csv", read_headerless_csv("landmarks.csv")[:, :20], delimiter=",", fmt="%.3f")
    genezoo(*RUN_ARGS, *FAST_ARGS, "--fresh", "--landmarks", "other-landmarks.csv", "--truth", "other-truth.csv")
    leakage_free = read_headerless_csv("out.csv")
    run_tuning(genezoo, *FAST_ARGS, "--model", "leaky")
    assert "are offline samples" in genezoo("predict", "leaky", *RUN_ARGS[2:]).output
    assert np.abs(read_headerless_csv("out.csv") - leakage_free).mean() > 0.02
    for options, message in (
        ((), "fitted on the truth of 20"),
        (("--fresh", *CALIBRATION_ARGS), "20 offline samples are also"),
    ):
        assert message in genezoo(*RUN_ARGS, *FAST_ARGS, *options).output
        np.testing.assert_allclose(read_headerless_csv("out.csv"), leakage_free, atol=1e-3)


def test_refit_keeps_the_calibration_set_and_groups(genezoo, monkeypatch):
    np.savetxt("groups.txt", np.arange(60) // 20, "study%d")
    run_tuning(genezoo, *FAST_ARGS, "--groups", "groups.txt")
    np.savetxt(
        "testData.csv",
        np.hstack([read_headerless_csv("testData.csv"), read_headerless_csv("training.csv")[:60, :1]]),
        delimiter=",",
    )
    genezoo(*RUN_ARGS, *FAST_ARGS, *CALIBRATION_ARGS, "--groups", "groups.txt", "--fresh")
    grouped_score = get_latest_run("run").data.metrics["validation_score_raw"]
    genezoo(*RUN_ARGS, *FAST_ARGS, *CALIBRATION_ARGS)
    assert get_latest_run("run").data.metrics["validation_score_raw"] == pytest.approx(grouped_score)
    monkeypatch.setattr(TuningRun, "load_calibration_set", lambda self: None)  # format 1 stored no copy
    assert "stored no copy of its offline set" in genezoo(*RUN_ARGS, *FAST_ARGS, fails=True).output


def convert_units(*names):
    """Replace the files by those of the shifted platform, with the targets in units that differ from the landmarks'."""
    for name in names:
        values = read_headerless_csv(f"shifted/{name}.csv")
        np.savetxt(f"{name}.csv", 0.5 * values + 1 if "ruth" in name else values, delimiter=",")


def test_newer_tuning_run_for_another_platform_is_skipped(genezoo):
    convert_units("landmarks", "truth", "testData")
    calibrated = run_tuning(genezoo, *FAST_ARGS)
    genezoo(*RUN_ARGS, *FAST_ARGS)
    expected = read_headerless_csv("out.csv")
    genezoo("tune", "--training", "training.csv", "--n-landmarks", 60, "--trials", 1, *FAST_ARGS)
    skipped = get_latest_run("tune").info.run_id
    output = genezoo(*RUN_ARGS, *FAST_ARGS).output
    np.testing.assert_array_equal(read_headerless_csv("out.csv"), expected)
    tags = get_latest_run("run").data.tags
    assert tags["genezoo.tune"] == calibrated
    for text in (output, tags["mlflow.note.content"]):
        assert f"{skipped}. The samples are not from the platform" in text


def test_calibrated_tuning_run_is_preferred_for_samples_in_other_units(genezoo):
    for name in ("landmarks", "truth", "testData"):
        np.savetxt(f"{name}.csv", 0.8 * read_headerless_csv(f"{name}.csv") + 4, delimiter=",")
    calibrated = run_tuning(genezoo, *FAST_ARGS)
    genezoo("tune", "--training", "training.csv", "--n-landmarks", 60, "--trials", 1, *FAST_ARGS)
    genezoo(*RUN_ARGS, *FAST_ARGS)
    assert get_latest_run("run").data.tags["genezoo.tune"] == calibrated
    tracking.get_client().delete_run(calibrated)
    genezoo(*RUN_ARGS, *FAST_ARGS)
    assert get_latest_run("run").data.tags["genezoo.tune"] == get_latest_run("tune").info.run_id


def test_tuning_run_of_other_families_supplies_its_calibration_set(genezoo):
    convert_units("landmarks", "truth", "testData", "testTruth")
    run_id = run_tuning(genezoo, "--families", "ridge")
    genezoo(*RUN_ARGS)
    run = get_latest_run("run")
    assert run.data.tags["genezoo.tune"] == run_id
    assert "kernel" in run.data.params["families"]
    assert np.abs(read_headerless_csv("out.csv") - read_headerless_csv("testTruth.csv")).mean() < 0.45


def test_skipped_tuning_run_does_not_promote_an_older_one_with_its_calibration_set(genezoo):
    run_tuning(genezoo, "--families", "ridge")
    np.savetxt("groups.txt", np.arange(60) // 10, "study%d")
    expected = run_tuning(genezoo, "--families", "ridge", "--groups", "groups.txt")
    skipped = run_tuning(genezoo, "--families", "ridge", "--seed", 1)
    output = genezoo(*RUN_ARGS, "--families", "ridge", "--seed", 0).output
    assert get_latest_run("run").data.tags["genezoo.tune"] == expected
    assert re.findall(r"Skipped the tuning runs? (.*?)\.", output) == [skipped]


def test_partial_truth_calibrates_every_target(genezoo):
    convert_units("landmarks", "truth", "testData", "testTruth")
    genes, is_measured = np.array([f"G{i}" for i in range(110)]), np.arange(50) % 5 < 3
    pd.DataFrame(read_headerless_csv("truth.csv"), genes[60:])[is_measured][::-1].add_prefix("landmarks").to_csv(
        "truth.csv"
    )
    for name, rows in (("training", genes), ("testData", genes[:60]), ("landmarks", genes[:60])):
        pd.DataFrame(read_headerless_csv(f"{name}.csv"), rows).add_prefix(name).to_csv(f"{name}.csv")
    run_tuning(genezoo, *FAST_ARGS, "--model", "tuned")
    genezoo("predict", "tuned", "testData.csv", "tuned.csv")
    assert "only 30 of the 50 targets" in genezoo(*RUN_ARGS, *FAST_ARGS, "--intervals", "--model", "model").output

    names = ("out", "out.lower", "out.upper", "tuned")
    predicted, lower, upper, from_tuned = (pd.read_csv(f"{name}.csv", index_col=0) for name in names)
    truth = read_headerless_csv("testTruth.csv")
    assert list(predicted.index) == list(genes[60:])
    assert np.abs(predicted[is_measured] - from_tuned).to_numpy().mean() < 0.08
    assert abs((predicted - truth)[~is_measured].to_numpy().mean()) < 0.4
    assert ((lower < truth) & (truth < upper))[~is_measured].to_numpy().mean() > 0.75
    np.testing.assert_array_equal(pd.read_csv("model/genes.csv")["score_raw"].notna(), is_measured)


def test_tuning_run_for_another_platform_is_not_used(genezoo):
    run_tuning(genezoo, *FAST_ARGS)
    run = ("run", "training.csv", "shifted/testData.csv", "out.csv", *FAST_ARGS)
    output = genezoo(*run).output
    assert "not from the platform that it was fitted for" in output
    assert "training platform only" in output
    assert "validation_score_raw" not in get_latest_run("run").data.metrics
    assert "genezoo.tune" not in get_latest_run("run").data.tags
    assert "Skipped" not in genezoo(*run, "--any-platform").output


def test_baseline_scores_determine_the_gain(genezoo):
    np.savetxt("ref.csv", np.full(50, 0.5))
    genezoo(*RUN_ARGS, *FAST_ARGS, *CALIBRATION_ARGS, "--ref-scores", "ref.csv", "--model", "model")
    genes = pd.read_csv("model/genes.csv")
    np.testing.assert_allclose(genes["gain_over_ols"], genes["score_raw"] - 0.5, atol=1e-5)


@pytest.mark.parametrize(
    ("corrupt_lines", "cause"),
    [
        (lambda lines: [*lines[:4], lines[4].rsplit(",", 2)[0], *lines[5:]], r"training\.csv, line 5"),
        (lambda lines: [*lines[:-1], lines[-1][:50]], r"training\.csv, line 110"),
        (lambda lines: [*lines[:6], lines[6].replace(",", ",x", 1), *lines[7:]], r"training\.csv, line 7"),
        (lambda lines: [], r"training\.csv.*empty"),
    ],
)
def test_corrupt_file_is_rejected_and_previous_output_is_preserved(genezoo, corrupt_lines, cause):
    Path("out.csv").write_text("old")
    Path("training.csv").write_text("\n".join(corrupt_lines(Path("training.csv").read_text().splitlines())))
    assert re.search(cause, genezoo(*RUN_ARGS, fails=True).output)
    assert Path("out.csv").read_text() == "old"


@pytest.mark.parametrize(
    ("argv", "cause"),
    [
        (("run", "testData.csv", "training.csv", "out.csv"), "order of the arguments"),
        (("run", "training.csv", "testData.csv", "testData.csv"), "both an input and the output"),
        (("run", "training.csv", "testData.csv", "nowhere/out.csv"), "does not exist"),
        (("run", "training.csv", "testData.csv"), "Specify TRAINING"),
        ((*RUN_ARGS, "--model", "shifted"), "not a genezoo model"),
        ((*RUN_ARGS, "--model", "out.csv"), "inside the model directory"),
        ((*RUN_ARGS, "--demo"), "its own inputs"),
        ((*RUN_ARGS, "--run", "0123"), "no MLflow run"),
        ((*RUN_ARGS, "--families", "tests.families:Broken"), "broken failed"),
        (("run", "builtin", "testData.csv", "out.csv"), "matches genes only by name"),
    ],
)
def test_usage_errors_state_their_cause(genezoo, argv, cause):
    assert cause in genezoo(*argv, fails=True).output
    assert not Path("out.csv").exists()
