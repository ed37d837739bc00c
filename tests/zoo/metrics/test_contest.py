from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import rankdata

from zoo import InputError, score_raw
from zoo.metrics import contest
from zoo.metrics.contest import compute_score_final, compute_score_total


def score_by_brute_force(prediction, truth):
    """Return ScoreRaw from one pair of genes at a time, in rational arithmetic so that ties are exact."""

    def compute_ranks(row):
        return [int(2 * rank) - len(row) - 1 for rank in rankdata(row)]

    def compute_signed_r2(a, b):
        product, squared_norms = np.dot(a, b), np.dot(a, a) * np.dot(b, b)
        return Fraction(int(product * abs(product)), int(squared_norms)) if squared_norms else Fraction(0)

    scores = []
    for gene, row in enumerate(prediction):
        squares = [compute_signed_r2(compute_ranks(row), compute_ranks(other)) for other in truth]
        matched = squares[gene]
        rank = sum(other < matched for other in squares) + (squares.count(matched) + 1) / 2
        scores.append((float(max(matched, 0)) ** 0.5 + rank / len(truth)) / 2)
    return np.array(scores)


@given(st.integers(0, 10**6), st.integers(1, 14), st.integers(15, 40), st.sampled_from([0, 1, 6]))
def test_matches_brute_force_with_ties_constants_duplicates_and_negatives(seed, n_genes, n_samples, decimals):
    rng = np.random.default_rng(seed)
    truth = rng.normal(0, 3, (n_genes, n_samples)).round(decimals)
    truth[rng.integers(n_genes)] = truth[0]
    prediction = (rng.choice([-1, 1], (n_genes, 1)) * truth + rng.normal(0, 3, truth.shape)).round(decimals)
    prediction[rng.random(n_genes) < 0.2] = 7
    truth[rng.random(n_genes) < 0.2] = 1
    np.testing.assert_allclose(score_raw(prediction, truth), score_by_brute_force(prediction, truth), atol=1e-6)


def test_block_size_does_not_change_the_scores(monkeypatch):
    prediction, truth = np.random.default_rng(0).normal(size=(2, 50, 20))
    expected = score_raw(prediction, truth)
    monkeypatch.setattr(contest, "BLOCK_VALUE_COUNT", 150)
    np.testing.assert_array_equal(score_raw(prediction, truth), expected)


def test_score_total_and_score_final():
    baseline = np.array([0.5, 0.8])
    assert compute_score_total(baseline, baseline) == 1e6
    assert compute_score_final(baseline, baseline) == pytest.approx(1e6)
    assert compute_score_total(np.array([0.75, 0.8]), baseline) == pytest.approx(1.1e6)
    assert compute_score_final(np.array([0.75, 0.8]), baseline) == pytest.approx(1.1e6 * 0.35 / 0.25)
    assert compute_score_final(np.ones(2), baseline) == np.inf


def test_frames_are_matched_by_label():
    truth = pd.DataFrame(np.random.default_rng(0).normal(size=(4, 9)), index=list("abcd"))
    np.testing.assert_allclose(score_raw(truth.iloc[::-1, ::-1], truth), 1)
    with pytest.raises(InputError, match="different genes"):
        score_raw(truth.rename(index={"a": "z"}), truth)


@pytest.mark.parametrize(
    ("prediction", "message"), [(np.ones((3, 2)), "shape"), (np.array([[1, np.nan, 2], [1, 2, 3]]), "missing")]
)
def test_invalid_prediction_is_rejected(prediction, message):
    with pytest.raises(InputError, match=message):
        score_raw(prediction, np.ones((2, 3)))
