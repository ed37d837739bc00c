import numpy as np

from tests.studies import simulate_arrays
from zoo.classification.cross_validation import CrossValidationResult, CrossValidationSplits, FoldPrediction
from zoo.classification.estimator import TrainingData


def test_signal_is_detected_with_few_false_positives(cross_validate):
    assert cross_validate(*simulate_arrays()).is_beyond_chance
    null_results = [cross_validate(*simulate_arrays(effect=0, seed=seed), seed=seed) for seed in range(40)]
    assert sum(result.is_beyond_chance for result in null_results) <= 3


def test_groups_prevent_leakage_between_replicates(cross_validate):
    patients, aurocs = np.repeat(np.arange(30), 4), []
    for seed in range(10):
        values, codes = simulate_arrays((15, 15), gene_count=200, effect=0, seed=seed)
        replicates = values[patients] + np.random.default_rng(99).normal(0, 0.1, (120, 200))
        aurocs.append([cross_validate(replicates, codes[patients], groups).auroc for groups in (None, patients)])
    ungrouped_auroc, grouped_auroc = np.mean(aurocs, axis=0)
    assert ungrouped_auroc > 0.9
    assert 0.35 < grouped_auroc < 0.65


def test_selection_frequencies_and_out_of_fold_scores():
    codes, scores = np.array([0, 0, 1, 1, 1]), np.array([[0.9, 0.1], [0.8, 0.2]])
    first, second = (np.array([0, 2]), np.array([1, 3])), (np.array([1, 3]), np.array([0, 2]))
    predictions = [
        FoldPrediction(np.eye(2), np.array([4, 7])),
        FoldPrediction(scores, np.array([7])),
        FoldPrediction(scores, np.array([7]), np.array([True, False])),
    ]
    cv = CrossValidationSplits(TrainingData(np.eye(5), codes, None, 0 * codes), [first, first, second])
    result = CrossValidationResult(cv, predictions)
    assert result.auroc == 1
    assert result.compute_selection_frequencies(np.array([7, 4, 0])).tolist() == [1, 1 / 3, 0]
    mean_scores, y_pred = result.average_out_of_fold()
    np.testing.assert_allclose(mean_scores[:, 1], [0.1, 0.05, 0.2, 0.6, np.nan])
    assert y_pred.tolist() == [0, 0, -1, 1, -1]


def test_duplicates_of_a_held_out_study_are_excluded_from_training():
    codes, studies = np.arange(24) % 2, np.arange(24) // 12
    cv = CrossValidationSplits.from_data(TrainingData(np.eye(24), codes, np.arange(24) % 22, studies), 6, 0, "two")
    assert [train.tolist() for train, _ in cv.splits] == [list(range(12, 22)), list(range(2, 12))]
