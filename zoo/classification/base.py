"""The base class of a classifier family, which maps prepared samples to a rule on a few genes."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Any, Self

import numpy as np
from scipy.special import log_expit, softmax

from zoo.classification.estimator import PanelClassifier, TrainingData
from zoo.classification.log_transform import GeneRange, estimate_noise_floor, log_above_floor
from zoo.classification.splits import Split, make_inner_folds
from zoo.classification.statistics import Standardised, encode_one_hot

INNER_FOLD_COUNT = 5


@dataclass(frozen=True)
class Samples:
    """Prepared training samples, as `GeneClassifier.learn` receives them."""

    values: np.ndarray  # (n_samples, n_genes): logs, without NaN
    codes: np.ndarray  # (n_samples,): class indices
    folds: list[Split]  # for inner cross-validation
    seed: int

    @property
    def one_hot(self) -> np.ndarray:
        """The boolean class indicators, of shape (n_samples, n_classes)."""
        return encode_one_hot(self.codes)

    @property
    def contrasts(self) -> np.ndarray:
        """The one-vs-rest indicators: `one_hot`, or only its second column if there are two classes."""
        return self.one_hot[:, 1:] if self.codes.max() == 1 else self.one_hot

    def select_rows(self, rows: np.ndarray) -> Samples:
        return replace(self, values=self.values[rows], codes=self.codes[rows], folds=[])

    def select_rule[RuleT: (LinearRule, Rule)](self, fit_path: Callable[[Samples], Iterable[RuleT]]) -> RuleT:
        """Return the rule of `fit_path` with the lowest cross-validated Brier score, or the last if there are no folds.

        `fit_path` yields rules from the sparsest to the densest, so a tie goes to the sparser.
        """
        errors = [
            [
                ((rule(self.values[np.ix_(test, rule.genes)]) - self.one_hot[test]) ** 2).sum()
                for rule in fit_path(self.select_rows(train))
            ]
            for train, test in self.folds
        ]
        return list(islice(fit_path(self), np.sum(errors, axis=0).round(6).argmin() + 1 if errors else None))[-1]


@dataclass(frozen=True)
class LinearRule:
    """A fitted model whose scores are `values[:, genes] @ weights + bias`. Calling it returns probabilities."""

    genes: np.ndarray
    weights: np.ndarray  # (len(genes), n_classes) for softmax, or (len(genes), n_contrasts) if `is_one_vs_rest`
    bias: np.ndarray
    is_one_vs_rest: bool = False

    @classmethod
    def from_standardised(
        cls, weights: np.ndarray, bias: np.ndarray, standardised: Standardised, is_one_vs_rest: bool = False
    ) -> LinearRule:
        """Return the rule on unstandardised values, given `weights` for all genes of `standardised`."""
        genes = np.flatnonzero(weights.any(axis=1))
        weights = weights[genes].astype(float) / standardised.scale[genes, None]
        return cls(genes, weights, bias - standardised.mean[genes] @ weights, is_one_vs_rest)

    @classmethod
    def make_intercept_only(cls, codes: np.ndarray) -> LinearRule:
        """Return the rule that uses no gene and predicts the class proportions."""
        return cls(np.zeros(0, int), np.zeros((0, codes.max() + 1)), np.log(np.bincount(codes)))

    def __call__(self, panel_values: np.ndarray) -> np.ndarray:
        scores = panel_values @ self.weights + self.bias
        if self.is_one_vs_rest:
            scores = log_expit(np.hstack([-scores, scores]) if scores.shape[1] == 1 else scores)
        return softmax(scores, axis=1)


@dataclass(frozen=True)
class Rule:
    """Any fitted model. `probabilities` maps `values[:, genes]` to an array of shape (n_samples, n_classes)."""

    genes: np.ndarray
    probabilities: Callable[[np.ndarray], np.ndarray]

    @classmethod
    def from_estimator(cls, estimator: Any, genes: np.ndarray) -> Rule:
        """Return the rule of a scikit-learn classifier that was fitted on all genes but depends only on `genes`."""
        return cls(genes, partial(_predict_zero_padded, estimator, genes))

    def __call__(self, panel_values: np.ndarray) -> np.ndarray:
        return self.probabilities(panel_values)


def _predict_zero_padded(estimator: Any, genes: np.ndarray, panel_values: np.ndarray) -> np.ndarray:
    values = np.zeros((len(panel_values), estimator.n_features_in_), np.float32)
    values[:, genes] = panel_values
    return estimator.predict_proba(values)


class GeneClassifier(PanelClassifier):
    """A classifier that logs and imputes its input. A subclass implements `learn`."""

    def learn(self, samples: Samples) -> LinearRule | Rule:
        """Return the rule fitted to `samples`."""
        raise NotImplementedError

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Fit to `X` (n_samples, n_genes), logged or not, with NaN for missing values. Folds keep `groups` together."""
        return self._fit(X, y, groups, None)

    def _fit_panel(self, data: TrainingData, seed: int) -> np.ndarray:
        self.floor_ = estimate_noise_floor(data.values)
        logs = log_above_floor(data.values, self.floor_)
        gene_range = GeneRange.fit_and_impute(logs)
        varying_genes = np.flatnonzero(gene_range.low < gene_range.high)
        if len(varying_genes) < logs.shape[1]:
            logs = logs.take(varying_genes, axis=1)
        samples = Samples(logs, data.codes, make_inner_folds(data.codes, data.groups, INNER_FOLD_COUNT, seed), seed)
        self.rule_ = self.learn(samples) if len(varying_genes) else LinearRule.make_intercept_only(data.codes)
        panel = varying_genes[self.rule_.genes]
        self.range_ = gene_range.select_genes(panel)
        return panel

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the class probabilities, with shape (n_samples, n_classes)."""
        matrix = self._to_matrix(X)
        logs = log_above_floor(matrix.read(self.find_panel_rows(matrix)).T, self.floor_)
        return self.rule_(self.range_.transform(logs))

    def predict(self, X: Any) -> np.ndarray:
        """Return each sample's most probable class."""
        codes = self.predict_proba(X).argmax(axis=1)
        return self.classes_[codes]
