import json

import numpy as np
import pandas as pd
import pytest

from tests.commands import read_headerless_csv
from zoo import score_raw


@pytest.fixture
def raw_scores(task_directory):
    truth = read_headerless_csv("testTruth.csv")
    np.savetxt("prediction.csv", truth + np.random.default_rng(0).normal(0, 2, truth.shape), delimiter=",")
    np.savetxt("ref.csv", np.full(len(truth), 0.6))
    return score_raw(read_headerless_csv("prediction.csv"), truth)


def test_json_output_has_the_contest_totals(genezoo, raw_scores):
    totals = json.loads(genezoo("score", "prediction.csv", "testTruth.csv", "ref.csv", "--json").stdout)
    total = 1e6 * np.mean(1.4 / (2 - raw_scores))
    final = total * 0.4e6 / (1.4e6 - total)
    assert totals == pytest.approx({"score_raw": raw_scores.mean(), "score_total": total, "score_final": final})


def test_perfect_prediction_has_infinite_score_final(genezoo, raw_scores):
    assert "ScoreFinal infinite" in genezoo("score", "testTruth.csv", "testTruth.csv", "ref.csv").output


def test_r_scorer_options_and_summary_table(genezoo, raw_scores, task_directory):
    for name in ("prediction.csv", "testTruth.csv"):
        np.savetxt(name, read_headerless_csv(name).T, delimiter=",")
    files = ("--inf_ds", "prediction.csv", "--truth_ds", "testTruth.csv", "--reference_scores", "ref.csv")
    genezoo("score", *files, "--gene_dim", "column", "--out", "scores")
    table = pd.read_csv("scores/summary_table.csv")
    assert list(table) == ["correlation", "fraction_rank", "thresholded_correlation", "score_test", "score_ref", "RIS"]
    np.testing.assert_allclose(table[["score_test", "RIS"]].T, [raw_scores, 1.4e6 / (2 - raw_scores)], rtol=1e-6)
    assert len(list(task_directory.glob("scores/*.png"))) == 2


def test_mismatched_sample_counts_are_rejected(genezoo, raw_scores):
    assert "40 samples" in genezoo("score", "prediction.csv", "truth.csv", "ref.csv", fails=True).output
