import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from zoo import InputError
from zoo.classification.splits import make_inner_folds, make_resamples

CLASS_SIZES = st.lists(st.integers(4, 30), min_size=2, max_size=4)


@given(CLASS_SIZES, st.integers(0, 99))
def test_four_resamples_are_stratified_and_test_every_sample_once(sizes, seed):
    codes = np.repeat(np.arange(len(sizes)), sizes)
    splits = make_resamples(codes, None, 4, seed)
    assert sorted(np.concatenate([test for _, test in splits])) == list(range(len(codes)))
    for train, test in splits:
        assert sorted([*train, *test]) == list(range(len(codes)))
        assert np.abs(np.bincount(codes[test]) - np.array(sizes) / 4).max() < 1


@given(CLASS_SIZES, st.integers(0, 99))
def test_group_is_never_on_both_sides(sizes, seed):
    codes = np.repeat(np.arange(len(sizes)), sizes)
    groups = np.arange(len(codes)) % max(4, len(codes) // 2)
    for train, test in make_resamples(codes, groups, 8, seed) + make_inner_folds(codes, groups, 3, seed):
        assert not set(groups[train]) & set(groups[test])


def test_grouped_resamples_differ_between_rounds():
    codes, groups = np.arange(60) // 2 % 2, np.arange(60) // 2
    assert len({frozenset(test) for _, test in make_resamples(codes, groups, 20, 0)}) == 20


def test_order_of_the_test_rows_does_not_reveal_the_labels():
    codes = np.repeat([0, 1], 40)
    assert all((np.diff(codes[test]) < 0).any() for _, test in make_resamples(codes, None, 8, 0))


def test_groups_equal_to_the_classes_are_rejected():
    codes = np.repeat([0, 1], 8)
    with pytest.raises(InputError, match="every class on both sides"):
        make_resamples(codes, codes, 4, 0)
