from collections import Counter
from pathlib import Path

import pandas as pd
import pytest

from pipelines import tracking
from tests.commands import TUNE_ARGS, get_child_runs, get_latest_run, start_process, wait_until

pytestmark = pytest.mark.usefixtures("task_directory")


def count_trials(run):
    return Counter((child.data.params["family"], child.info.status) for child in get_child_runs(run))


def test_trials_are_child_runs_and_results_are_in_the_parent(genezoo, task_directory):
    genezoo(*TUNE_ARGS, "--families", "ridge,knn", "--trials", 3)
    parent = get_latest_run("tune")
    assert count_trials(parent) == {("ridge", "FINISHED"): 3, ("knn", "FINISHED"): 3}
    child = get_child_runs(parent)[0]
    genes = pd.read_csv(tracking.get_client().download_artifacts(child.info.run_id, "genes.csv", task_directory))
    assert genes["score_raw"].mean() == pytest.approx(child.data.metrics["validation_score_raw"])
    assert child.data.metrics["seconds"] > 0
    leaderboard = pd.read_csv(
        tracking.get_client().download_artifacts(parent.info.run_id, "leaderboard.csv", task_directory), index_col=0
    )
    best = max(
        run.data.metrics["validation_score_raw"] for run in get_child_runs(parent) if run.data.params["family"] == "knn"
    )
    assert leaderboard.loc["knn", "score_raw"] == pytest.approx(best)
    assert leaderboard.loc["knn", "low"] < leaderboard.loc["knn", "minus_stack"] < leaderboard.loc["knn", "high"]


def test_added_family_does_not_repeat_other_trials(genezoo):
    genezoo(*TUNE_ARGS, "--families", "ridge", "--trials", 2)
    genezoo(*TUNE_ARGS, "--families", "ridge,tests.families:Mine", "--trials", 2, "--model", "model")
    assert count_trials(get_latest_run("tune")) == {("mine", "FINISHED"): 2}
    assert Counter(pd.read_csv("model/trials.csv")["family"]) == {"ridge": 2, "mine": 2}
    genezoo(*TUNE_ARGS, "--families", "ridge", "--trials", 2, "--seed", 1)  # other folds
    assert count_trials(get_latest_run("tune")) == {("ridge", "FINISHED"): 2}


def test_failed_trial_is_logged_and_the_search_continues(genezoo):
    output = genezoo(*TUNE_ARGS, "--families", "tests.families:Broken,ridge", "--trials", 2).output
    assert "excluded from the ensemble" in output
    assert count_trials(get_latest_run("tune")) == {("broken", "FAILED"): 2, ("ridge", "FINISHED"): 2}
    assert any(
        "on purpose" in child.data.tags.get("genezoo.error", "") for child in get_child_runs(get_latest_run("tune"))
    )
    assert (
        "Every trial failed"
        in genezoo(*TUNE_ARGS, "--families", "tests.families:Broken", "--trials", 1, fails=True).output
    )


@pytest.mark.usefixtures("store_directory")
def test_killed_search_resumes(genezoo, task_directory, monkeypatch):
    monkeypatch.setenv("FITS", str(task_directory / "fits"))
    argv = (*TUNE_ARGS, "--families", "tests.families:Stalling", "--trials", 5)
    with start_process("genezoo", *argv):
        wait_until(Path("fits.hanging").exists)
    assert "from 3 finished trials" in genezoo(*argv).output
    trials = get_child_runs(get_latest_run("tune"))
    assert len(trials) == len({str(sorted(trial.data.params.items())) for trial in trials}) == 5
    assert not tracking.get_client().search_runs(["0"], "attributes.status = 'RUNNING'")


def test_samples_are_held_out_without_a_calibration_set(genezoo):
    argv = ("tune", "--training", "training.csv", "--families", "ridge")
    assert "--n-landmarks" in genezoo(*argv, fails=True).output
    assert "held-out samples" in genezoo(*argv, "--n-landmarks", 60, "--minutes", 1e-6).output
    assert count_trials(get_latest_run("tune")) == {("ridge", "FINISHED"): 1}
