import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from sklearn.model_selection import GroupKFold

from zoo.ensemble.folds import assign_folds, encode_groups

GROUPS = st.lists(st.sampled_from("abcdefghij"), min_size=3).filter(lambda groups: len(set(groups)) > 2)


@given(GROUPS, st.integers(0, 9))
def test_folds_keep_groups_together_and_have_the_sizes_of_group_k_fold(groups, seed):
    folds = assign_folds(encode_groups(np.array(groups), len(groups)), seed)
    assert len(set(zip(groups, folds, strict=True))) == len(set(groups))
    expected_splits = GroupKFold(min(5, len(set(groups)))).split(groups, groups=groups)
    assert np.bincount(folds).tolist() == [len(test_indices) for _, test_indices in expected_splits]


def test_folds_of_a_seed_are_stable():
    """A resumed search compares new trials with stored ones, which is valid only on the same folds."""
    assert assign_folds(encode_groups(None, 12), 0).tolist() == [1, 1, 1, 2, 3, 4, 3, 2, 0, 0, 4, 0]
