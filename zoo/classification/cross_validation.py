"""Cross-validation without selection bias: every step is refitted on the training samples of each split."""

import logging
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from zoo.classification.auto import AutoClassifier
from zoo.classification.cohort_alignment import MIN_COHORT_SIZE, predict_cohort
from zoo.classification.estimator import TrainingData
from zoo.classification.splits import Split, count_independent_samples, make_resamples, make_study_splits
from zoo.errors import InputError
from zoo.metrics.auroc import compute_auroc, compute_resampling_interval, compute_sampling_interval

log = logging.getLogger("genezoo")


@dataclass(frozen=True)
class FoldData:
    """The input of a method for one split. It contains no test labels."""

    train: TrainingData
    test_values: np.ndarray  # (n_test_samples, n_genes)
    is_external: bool = False  # whether the test samples come from other studies


@dataclass(frozen=True)
class FoldPrediction:
    scores: np.ndarray  # (n_test_samples, n_classes)
    genes: np.ndarray  # the indices of the genes on which the scores depend
    is_called: np.ndarray | bool = True


@dataclass(frozen=True)
class CrossValidationSplits:
    data: TrainingData
    splits: list[Split]
    is_external: bool = False  # whether whole studies are held out

    @classmethod
    def from_data(cls, data: TrainingData, count: int, seed: int, name: str) -> CrossValidationSplits:
        """Hold out each study that can serve as a cohort or, if none can, a quarter of the samples `count` times."""
        codes, groups, studies = data.codes, data.groups, data.studies
        if splits := [split for split in make_study_splits(codes, groups, studies) if len(split[1]) >= MIN_COHORT_SIZE]:
            return cls(data, splits, is_external=True)
        is_testable = np.isin(studies, [study for study in np.unique(studies) if np.ptp(codes[studies == study])])
        try:
            splits = make_resamples(codes, groups, count, seed, is_testable)
        except InputError as error:
            raise InputError(f"{name}: {error}") from error
        if np.ptp(studies):
            log.warning(
                "%s: no study can be held out, which requires %d samples, two classes, and every class in the other "
                "studies. The AUROC is from resampled samples, and does not estimate that in another laboratory.",
                *(name, MIN_COHORT_SIZE),
            )
        return cls(data, splits)

    def iter_folds(self) -> Iterator[FoldData]:
        for train, test in self.splits:
            yield FoldData(self.data.select_rows(train), self.data.values[test], self.is_external)


def predict_fold(seed: int, fold: FoldData) -> FoldPrediction:
    """Fit an AutoClassifier and score all test samples, rejected or not. External samples are aligned as a cohort."""
    classifier = AutoClassifier(seed).fit_validated(fold.train)
    model, panel, values = classifier.model_, classifier.panel_, fold.test_values
    predictions = predict_cohort(model, values, panel) if fold.is_external else model.predict(values[:, panel])
    return FoldPrediction(softmax(predictions.scores, axis=1), panel, predictions.is_called)


class CrossValidationResult:
    """The AUROC of one method, and its 95% interval, from its `predictions` for the splits in order."""

    def __init__(self, cv: CrossValidationSplits, predictions: Iterable[FoldPrediction]):
        self.cv, self.predictions = cv, list(predictions)
        codes, groups, test_rows = cv.data.codes, cv.data.groups, [test for _, test in cv.splits]
        self.labelled_scores = [
            (codes[rows], fold.scores) for rows, fold in zip(test_rows, self.predictions, strict=True)
        ]
        self.aurocs = np.array([compute_auroc(*pair) for pair in self.labelled_scores])
        self.auroc = float(self.aurocs.mean())
        test_train_ratio = float(np.mean([len(test) / len(train) for train, test in cv.splits]))
        if cv.is_external:
            study_sizes = [count_independent_samples(codes, groups, rows) for rows in test_rows]
            self.low, self.high = compute_sampling_interval(self.auroc, study_sizes, min(test_train_ratio, 1))
        else:
            class_sizes = count_independent_samples(codes, groups, np.unique(np.concatenate(test_rows)))
            self.low, self.high = compute_resampling_interval(self.aurocs, test_train_ratio, class_sizes)
        self.is_beyond_chance = self.low > 0.5

    def compute_selection_frequencies(self, genes: np.ndarray) -> np.ndarray:
        """Return, for each gene index, the fraction of the splits whose panel contains it."""
        return np.mean([np.isin(genes, fold.genes) for fold in self.predictions], axis=0)

    def average_out_of_fold(self) -> tuple[np.ndarray, np.ndarray]:
        """Return each sample's mean test scores (n_samples, n_classes) and its predicted class index.

        A sample that was never tested has NaN and -1. One that was rejected in most of its splits has -1.
        """
        shape = len(self.cv.data.codes), self.predictions[0].scores.shape[1]
        test_counts, call_counts, totals = np.zeros(shape[0]), np.zeros(shape[0]), np.zeros(shape)
        for (_, test), fold in zip(self.cv.splits, self.predictions, strict=True):
            test_counts[test] += 1
            call_counts[test] += fold.is_called
            totals[test] += fold.scores
        codes = np.where((2 * call_counts >= test_counts) & (test_counts > 0), totals.argmax(axis=1), -1)
        return totals / np.where(test_counts, test_counts, np.nan)[:, None], codes
