import numpy as np
import pandas as pd
import pytest

from zoo import score_raw
from zoo.ensemble import leaderboard
from zoo.ensemble.candidates import Candidates
from zoo.ensemble.stacking import fit_stack
from zoo.metrics.contest import Scorer
from zoo.metrics.ranks import compute_unit_ranks

Y_TRUE = np.random.default_rng(0).normal(size=(100, 200)).astype(np.float32)
GROUPS = np.arange(200)


def add_noise(std, seed):
    return np.float32(Y_TRUE + np.reshape(std, (-1, 1)) * np.random.default_rng(seed).normal(size=Y_TRUE.shape))


BASELINE = add_noise(5, 99)


def stack_predictions(method, baseline=BASELINE, fixed_blend=None, **predictions):
    costs = {name: {"seconds": 1.0, "samples": 9} for name in predictions}
    candidates = Candidates(predictions, GROUPS % 5)
    return fit_stack(candidates, Y_TRUE, GROUPS, method, fixed_blend, Scorer(Y_TRUE), baseline, costs)


def get_leaderboard(result):
    return pd.DataFrame(result.leaderboard).set_index("candidate")


def test_pick_selects_the_best_single_model_of_each_gene():
    a, b = add_noise(1, 1), add_noise(1, 2)
    expected = np.where(score_raw(a, Y_TRUE) >= score_raw(b, Y_TRUE), "a", "b")
    np.testing.assert_array_equal(stack_predictions("pick", a=a, b=b).selected_names, expected)


@pytest.mark.parametrize("method", ["auto", "pick"])
def test_constant_prediction_is_not_selected_over_a_weak_one(method):
    weak = add_noise(10, 1)
    result = stack_predictions(method, weak=weak, constant=np.ones_like(weak))
    assert set(result.selected_names[score_raw(weak, Y_TRUE) > 0.3]) == {"weak"}


def test_auto_blends_equal_models_except_where_one_is_significantly_better():
    result = stack_predictions("auto", a=add_noise(1, 1), b=add_noise(np.where(np.arange(100) < 5, 0.05, 1), 2))
    assert result.selected_names.tolist() == ["b"] * 5 + ["blend"] * 95
    assert result.blend == pytest.approx({"a": 0.5, "b": 0.5}, abs=0.1)
    table = get_leaderboard(result)
    assert table["genes_won"].dropna().to_dict() == {"blend": 95, "a": 0, "b": 5}
    assert table["weight"].sum() == pytest.approx(1)
    assert table.index.tolist() == ["stack", "blend", "b", "a", "contest baseline"]


def test_fixed_blend_is_used_for_every_gene():
    a, b = add_noise(1, 1), add_noise(9, 2)
    result = stack_predictions("auto", fixed_blend=np.array([0.25, 0.75]), a=a, b=b)
    np.testing.assert_allclose(result.values, 0.25 * a + 0.75 * b, atol=1e-4)
    assert set(result.selected_names) == {"blend"}


def test_cross_fitted_score_has_no_selection_bias():
    predictions = {name: add_noise(3, seed) for seed, name in enumerate("abcdef", 1)}
    scores = np.array([score_raw(prediction, Y_TRUE) for prediction in predictions.values()])
    assert stack_predictions("pick", **predictions).scores.raw.mean() == pytest.approx(scores.mean(), abs=0.012)
    assert scores.max(axis=0).mean() > scores.mean() + 0.03


@pytest.mark.parametrize(("gene_count", "tolerance"), [(100, 1e-6), (50, 0.015)])
def test_leaderboard_has_one_ols_row_and_the_gain_over_it(monkeypatch, gene_count, tolerance):
    monkeypatch.setattr(leaderboard, "MAX_GENE_COUNT", gene_count)
    ols, a = add_noise(3, 1), add_noise(1, 2)
    table = get_leaderboard(stack_predictions("pick", "ols", ols=ols, a=a))
    ols_score, a_score = (score_raw(prediction, Y_TRUE).mean() for prediction in (ols, a))
    assert set(table.index) == {"stack", "a", "ols"}
    assert table.loc["ols", ["score_raw", "gain_over_ols"]].tolist() == pytest.approx([ols_score, 0])
    assert table.loc["a", "gain_over_ols"] == pytest.approx(a_score - ols_score, abs=tolerance)
    assert table.loc["a", "mae"] == pytest.approx(np.abs(a - Y_TRUE).mean(), abs=tolerance)
    assert table.loc["ols", "low"] < table.loc["ols", "minus_stack"] < table.loc["ols", "high"] < 0


def test_leaderboard_without_a_baseline_has_no_gain_column():
    result = stack_predictions("auto", None, a=add_noise(1, 1))
    assert result.baseline_scores is None
    assert set(get_leaderboard(result).index) == {"stack", "a"}
    assert "gain_over_ols" not in get_leaderboard(result)


def test_jackknife_equals_the_score_of_the_remaining_ranks():
    prediction, groups = add_noise(8, 1), GROUPS // 30
    expected = []
    for group in range(7):
        remaining = (compute_unit_ranks(values)[:, groups != group] for values in (prediction, Y_TRUE))
        correlations = np.corrcoef(*remaining)[:100, 100:]
        diagonal = correlations.diagonal()
        expected.append((diagonal.clip(0).mean() + (correlations <= diagonal[:, None]).mean()) / 2)
    np.testing.assert_allclose(
        leaderboard.compute_jackknife_scores(prediction[None], Y_TRUE, groups)[0], expected, atol=2e-4
    )


def test_standard_error_matches_the_standard_deviation_over_new_samples():
    expected = np.std([score_raw(add_noise(2, seed), Y_TRUE).mean() for seed in range(1, 30)])
    assert stack_predictions("auto", a=add_noise(2, 1)).standard_error == pytest.approx(expected, rel=0.5)
