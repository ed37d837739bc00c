import runpy

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from zoo.metrics.tournament import compare_all_pairs, compare_pair, compute_ranking, summarise_by_study


def make_results(auroc, genes, count=8):
    return pd.DataFrame({"resample": range(count), "auroc": auroc, "genes": genes, "seconds": 1.0})


@st.composite
def draw_result_pair(draw):
    """Return two methods' results on a coarse grid, so that zero and tied differences are common."""
    rng, count = np.random.default_rng(draw(st.integers(0, 9999))), draw(st.sampled_from([5, 6, 7, 9, 20, 30, 60]))
    margin, level_count = draw(st.integers(0, 2)), draw(st.integers(1, 5))
    return [
        make_results(
            (rng.integers(level_count, size=count) + shift) / 7,
            rng.integers(level_count, size=count) + rng.integers(3),
            count,
        )
        for shift in (margin, 0)
    ]


@pytest.fixture(scope="module")
def reference_points(real_data):
    return runpy.run_path(str(real_data.parent / "reference" / "rivals.py"))["points"]


def test_auroc_decides_before_sparsity():
    assert compare_pair(make_results(0.9, 500), make_results(0.8, 5)) == (1, "auroc")
    assert compare_pair(make_results(0.9, 500), make_results([0.8, 1.0] * 4, 5)) == (0, "sparsity")
    assert compare_pair(make_results(0.1 + 0.2, 5), make_results(0.3, 5)) == (0.5, "tie")
    assert compare_pair(make_results(0.9, 5, count=5), make_results(0.8, 9, count=5)) == (0.5, "tie")


@given(draw_result_pair())
def test_points_of_a_pair_sum_to_one(pair):
    assert compare_pair(*pair)[0] + compare_pair(*pair[::-1])[0] == 1


@given(pair=draw_result_pair())
def test_points_equal_the_reference_with_ties(reference_points, pair):
    assert compare_pair(*pair)[0] == reference_points(*pair)


def test_points_equal_the_reference_on_its_recorded_results(reference_points, real_data):
    recorded = pd.read_csv(real_data / "microarray" / "rivals.csv")
    results = recorded.rename(columns={"dataset": "study", "method": "entrant", "split": "resample"})
    grouped = dict(list(results.groupby(["study", "entrant"])))
    pairwise = compare_all_pairs(results, ["alon_colon", "beer_lung"], list(results["entrant"].unique()))
    pairwise = pairwise.query("entrant < rival")  # The reference is slow. The reverse order is tested above.
    expected = [reference_points(grouped[g.study, g.entrant], grouped[g.study, g.rival]) for g in pairwise.itertuples()]
    assert pairwise["points"].tolist() == expected
    assert set(expected) == {0, 0.5, 1}


def test_points_are_averaged_over_other_methods_then_studies_and_a_failure_scores_zero():
    results = pd.concat(
        make_results(auroc, 5).assign(study=study, entrant=method)
        for study, method, auroc in [("s", "a", 0.9), ("s", "b", 0.8), ("s", "c", 0.8), ("t", "b", 0.6)]
    )
    table = compute_ranking(summarise_by_study(results, compare_all_pairs(results, ["s", "t"], ["a", "b", "c"])))
    assert table[["rank", "entrant", "score", "failed"]].to_numpy().tolist() == [
        [1, "b", 0.625, 0],
        [2, "a", 0.5, 1],
        [3, "c", 0.125, 1],
    ]
