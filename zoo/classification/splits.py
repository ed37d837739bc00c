"""Train/test splits that are stratified by class and keep each group on one side."""

import warnings
from itertools import islice

import numpy as np
from scipy.sparse.csgraph import connected_components
from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold

from zoo.classification.statistics import encode_one_hot
from zoo.errors import InputError

type Split = tuple[np.ndarray, np.ndarray]  # training row indices, test row indices
OUTER_FOLD_COUNT = 4
MAX_ROUNDS_PER_RESAMPLE = 10  # of cross-validation, drawn in search of splits that have every class on both sides


def get_study_rows(studies: np.ndarray) -> list[np.ndarray | slice]:
    """Return each study's row indices. A single study gets a slice, so that indexing does not copy its values."""
    return [np.flatnonzero(studies == study) for study in np.unique(studies)] if np.ptp(studies) else [slice(None)]


def count_independent_samples(codes: np.ndarray, groups: np.ndarray | None, rows: np.ndarray) -> np.ndarray:
    """Return each class's number of groups among `rows`, or its number of samples if `groups` is None."""
    units = rows if groups is None else groups[rows]
    return np.array([len(np.unique(units[codes[rows] == code])) for code in range(codes.max() + 1)])


def are_classes_comparable(codes: np.ndarray, studies: np.ndarray) -> bool:
    """Return whether the classes form a connected graph, in which a study links the classes that it contains."""
    has_class = encode_one_hot(codes).T @ encode_one_hot(studies)
    return connected_components(has_class @ has_class.T, return_labels=False) == 1


def make_resamples(
    codes: np.ndarray, groups: np.ndarray | None, count: int, seed: int, is_testable: np.ndarray | None = None
) -> list[Split]:
    """Return `count` splits of repeated four-fold cross-validation, each with every class on both sides.

    Samples outside the mask `is_testable` are removed from the test sets.
    """
    rng = np.random.default_rng(seed)
    rounds = (_make_folds(codes, groups, OUTER_FOLD_COUNT, rng) for _ in range(MAX_ROUNDS_PER_RESAMPLE * count))
    candidates = (split for folds in rounds for split in folds)
    if is_testable is not None:
        candidates = ((train, test[is_testable[test]]) for train, test in candidates)
    splits = list(islice((split for split in candidates if all(_has_all_classes(codes, r) for r in split)), count))
    if len(splits) < count:
        raise InputError("No split of `groups=` has every class on both sides. Use smaller groups, or fewer classes.")
    return splits


def make_study_splits(codes: np.ndarray, groups: np.ndarray | None, studies: np.ndarray) -> list[Split]:
    """Return the leave-one-study-out splits whose test study has two classes and whose training set is usable."""
    splits = []
    for study in np.unique(studies):
        is_test = studies == study
        train = np.flatnonzero(~is_test if groups is None else ~np.isin(groups, groups[is_test]))
        is_trainable = _has_all_classes(codes, train) and are_classes_comparable(codes[train], studies[train])
        if is_trainable and np.ptp(codes[is_test]):
            splits.append((train, np.flatnonzero(is_test)))
    return splits


def make_inner_folds(codes: np.ndarray, groups: np.ndarray | None, count: int, seed: int) -> list[Split]:
    """Return up to `count` folds for tuning, each with every class in its training set. There may be none."""
    folds = _make_folds(codes, groups, count, np.random.default_rng(seed))
    return [(train, test) for train, test in folds if len(test) and _has_all_classes(codes, train)]


def _make_folds(codes: np.ndarray, groups: np.ndarray | None, count: int, rng: np.random.Generator) -> list[Split]:
    count = min(count, int(np.bincount(codes).max()), count if groups is None else len(np.unique(groups)))
    if count < 2:
        return []
    # Files often list samples class by class, so unshuffled test rows would reveal their labels.
    rows = rng.permutation(len(codes))
    splitter = StratifiedKFold if groups is None else StratifiedGroupKFold
    folds = splitter(count, shuffle=True, random_state=rng.integers(2**31)).split(
        rows, codes[rows], None if groups is None else groups[rows]
    )
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # a class has fewer than `count` samples
        return [(rows[train], rows[test]) for train, test in folds]


def _has_all_classes(codes: np.ndarray, rows: np.ndarray) -> bool:
    return len(np.unique(codes[rows])) == codes.max() + 1
