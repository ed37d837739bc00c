import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from zoo.metrics.auroc import compute_auroc, compute_resampling_interval


@given(st.integers(2, 5), st.integers(1, 12), st.integers(0, 999))
def test_auroc_matches_pair_counting_with_ties(class_count, level_count, seed):
    rng = np.random.default_rng(seed)
    codes = np.append(np.arange(class_count), rng.integers(class_count, size=15))
    scores = rng.integers(level_count, size=(len(codes), class_count)).astype(float)
    aurocs = [
        (1 + np.sign(scores[codes == code, code, None] - scores[codes != code, code]).mean()) / 2
        for code in range(class_count)
    ]
    assert compute_auroc(codes, scores) == pytest.approx(aurocs[1] if class_count == 2 else np.mean(aurocs))


def test_infinite_scores_are_ranked():
    assert compute_auroc(np.array([0, 0, 1]), np.array([[0, -np.inf], [0, 5], [0, np.inf]])) == 1


@given(st.lists(st.floats(0, 1), min_size=4, max_size=30), st.integers(4, 200))
def test_interval_contains_the_mean_and_has_positive_width(aurocs, class_size):
    low, high = compute_resampling_interval(np.array(aurocs), 1 / 3, np.array([class_size, 2 * class_size]))
    assert 0 <= low <= np.mean(aurocs) <= high <= 1
    assert low < high


def test_interval_of_perfect_resamples_depends_on_the_class_sizes():
    small, large = (compute_resampling_interval(np.ones(20), 1 / 3, np.array([size, size]))[0] for size in (5, 500))
    assert small < 0.8
    assert 0.99 < large < 1


def test_more_resamples_of_the_same_samples_barely_narrow_the_interval():
    few, many = (
        np.ptp(compute_resampling_interval(np.tile([0.6, 0.8], count), 1 / 3, np.array([500, 500])))
        for count in (10, 1000)
    )
    assert many > 0.8 * few
