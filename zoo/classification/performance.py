"""Metrics of predictions against true classes, for an external cohort or for held-out samples."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.stats import binomtest
from sklearn.metrics import brier_score_loss

from zoo.classification.class_names import get_positive_class, get_reported_classes
from zoo.classification.input_validation import warn_of_unlabelled
from zoo.errors import InputError
from zoo.io.labels import encode_classes
from zoo.messages import format_truncated_list
from zoo.metrics.auroc import compute_auroc, compute_sampling_interval

CALIBRATION_BIN_COUNT = 5  # a cohort of tens of samples cannot fill more
OTHER_CLASS = "(other)"  # the name of all true classes that the model lacks

type Estimate = tuple[float, float, float]  # a value and the bounds of its 95% interval, or three NaN

log = logging.getLogger("genezoo")


def encode_true_labels(labels: Sequence[str], classes: list[str], samples: Sequence[str], source: str) -> np.ndarray:
    """Return each label's index in `classes`: len(classes) if it is another class, and -1 if it is missing."""
    codes = encode_classes([*classes, *labels], classes, source)[1]
    codes = np.append(np.argsort(codes[: len(classes)]), len(classes))[codes[len(classes) :]]
    label_array = np.array(labels)
    other_labels = format_truncated_list(np.unique(label_array[(codes == len(classes)) & (label_array != "")]), 10)
    if (codes == len(classes)).all():
        raise InputError(
            f"{source} gives no sample one of the model's classes, {format_truncated_list(classes, 10)}. "
            f"Its labels are {other_labels or 'all missing'}. Spell them as the model does."
        )
    warn_of_unlabelled(np.array(samples)[label_array == ""].tolist(), source)
    if other_labels:
        log.warning("%s: the model has no class %s. Those samples count only in specificity.", source, other_labels)
    return np.where(label_array == "", -1, codes)


def check_prevalence(prevalence: float | None, classes: Sequence[str]) -> None:
    if prevalence is not None and len(classes) != 2:
        raise InputError(f"`prevalence=` is that of the positive class of two, but there are {len(classes)} classes.")


@dataclass(frozen=True)
class Performance:
    """The AUROC includes samples with no call; the other metrics do not.

    A sample of a class that the model lacks enters only the confusion matrix, specificity and predictive values.
    """

    classes: list[str]
    y_true: np.ndarray  # (n_samples,): class indices; len(classes) for a class that the model lacks
    probabilities: np.ndarray  # (n_samples, n_classes)
    y_pred: np.ndarray  # (n_samples,): class indices; -1 for no call
    prevalence: float | None = None  # of the positive class, for the predictive values; None for that of `y_true`

    @property
    def has_model_class(self) -> np.ndarray:
        return self.y_true < len(self.classes)

    @property
    def labelled_scores(self) -> tuple[np.ndarray, np.ndarray]:
        """`y_true` and `probabilities` of the samples whose class the model has."""
        return self.y_true[self.has_model_class], self.probabilities[self.has_model_class]

    @cached_property
    def auroc(self) -> Estimate:
        """NaN unless at least two of the model's classes occur."""
        y_true, probabilities = self.labelled_scores
        if len(np.unique(y_true)) < 2:
            return np.nan, np.nan, np.nan
        auroc = compute_auroc(y_true, probabilities)
        return auroc, *compute_sampling_interval(auroc, [np.bincount(y_true)])

    @cached_property
    def confusion_matrix(self) -> np.ndarray:
        """Counts of shape (n_classes + 1, n_classes + 1). The last row is other classes, the last column no call."""
        counts = np.zeros((len(self.classes) + 1,) * 2, int)
        np.add.at(counts, (self.y_true, self.y_pred), 1)
        return counts

    @property
    def confusion_table(self) -> pd.DataFrame:
        table = pd.DataFrame(self.confusion_matrix, columns=[*(f"called {name}" for name in self.classes), "no call"])
        table.insert(0, "true class", [*self.classes, OTHER_CLASS])
        return table[:-1] if self.has_model_class.all() else table

    @cached_property
    def class_table(self) -> pd.DataFrame:
        """One-vs-rest sensitivity and specificity with Wilson intervals, and the predictive values at `prevalence`."""
        counts, sizes = self.confusion_matrix[:, :-1], self.confusion_matrix[:-1].sum(axis=1)
        true_positives, positives = counts.diagonal(), counts[:-1].sum(axis=1)
        negatives, false_positives = counts.sum() - positives, counts.sum(axis=0) - true_positives
        table = pd.DataFrame({"class": self.classes, "samples": sizes})
        rates = {"sensitivity": (true_positives, positives), "specificity": (negatives - false_positives, negatives)}
        for name, (successes, totals) in rates.items():
            table[[name, f"{name}_low", f"{name}_high"]] = list(map(_estimate_rate, successes, totals, strict=True))
        table["prevalence"] = sizes / len(self.y_true)
        if self.prevalence is not None:
            is_positive = table.index == get_positive_class(self.classes)
            table["prevalence"] = np.where(is_positive, self.prevalence, 1 - self.prevalence)
        prevalence, sensitivity, specificity = table["prevalence"], table["sensitivity"], table["specificity"]
        true_positive, true_negative = prevalence * sensitivity, (1 - prevalence) * specificity
        table["ppv"] = true_positive / (true_positive + (1 - prevalence) * (1 - specificity))
        table["npv"] = true_negative / (true_negative + prevalence * (1 - sensitivity))
        return table

    @property
    def balanced_accuracy(self) -> float:
        """The mean sensitivity of the classes that occur. NaN if there is only one, or if one has no called sample."""
        sensitivities = self.class_table.loc[self.class_table["samples"] > 0, "sensitivity"]
        return float(sensitivities.mean(skipna=False)) if len(sensitivities) > 1 else np.nan

    @property
    def brier_score(self) -> float:
        """From 0 (best) to 1; uniform probabilities of two classes score .25. NaN if no sample has a call."""
        if not (rows := self.has_model_class & (self.y_pred >= 0)).any():
            return np.nan
        labels = np.arange(len(self.classes))
        return brier_score_loss(self.y_true[rows], self.probabilities[rows], labels=labels, scale_by_half=True)

    @cached_property
    def calibration_table(self) -> pd.DataFrame:
        """The observed frequency in each non-empty probability bin, over `get_reported_classes`."""
        rows, codes = self.has_model_class & (self.y_pred >= 0), get_reported_classes(self.classes)
        predicted, is_true = self.probabilities[rows][:, codes].ravel(), (self.y_true[rows, None] == codes).ravel()
        bins = np.minimum(predicted * CALIBRATION_BIN_COUNT, CALIBRATION_BIN_COUNT - 1).astype(int)
        records = [
            (in_bin.sum(), predicted[in_bin].mean(), *_estimate_rate(is_true[in_bin].sum(), in_bin.sum()))
            for in_bin in bins == np.unique(bins)[:, None]
        ]
        return pd.DataFrame(records, columns=["count", "predicted", "observed", "observed_low", "observed_high"])

    @property
    def metrics(self) -> dict[str, float]:
        """The metrics by their names in MLflow. Those of one class are given for the positive class of two."""
        metrics = dict(zip(("auroc", "auroc_low", "auroc_high"), self.auroc, strict=True))
        metrics |= {"balanced_accuracy": self.balanced_accuracy, "brier": self.brier_score}
        metrics["called"] = float(np.mean(self.y_pred >= 0))
        if (code := get_positive_class(self.classes)) is not None:
            metrics |= self.class_table.loc[code, ["sensitivity", "specificity", "prevalence", "ppv", "npv"]].to_dict()
        return metrics


def _estimate_rate(successes: int, total: int) -> Estimate:
    if not total:
        return np.nan, np.nan, np.nan
    low, high = binomtest(int(successes), int(total)).proportion_ci(method="wilson")
    return successes / total, low, high
