"""A linear support vector machine, with and without recursive feature elimination (Guyon et al. 2002).

The probabilities are the logistic function of the margins: they rank samples, but are not calibrated.
"""

from collections.abc import Iterator

import numpy as np
from sklearn.svm import SVC

from zoo.classification.base import GeneClassifier, LinearRule, Samples
from zoo.classification.statistics import Standardised


class LinearSVM(GeneClassifier):
    """A linear SVM on all genes."""

    def learn(self, samples: Samples) -> LinearRule:
        return next(_eliminate_genes(samples))


class RecursiveSVM(GeneClassifier):
    """Repeatedly removes the half of the genes with the smallest weights. Inner cross-validation selects the step."""

    def learn(self, samples: Samples) -> LinearRule:
        return samples.select_rule(lambda train: list(_eliminate_genes(train))[::-1])


def _eliminate_genes(samples: Samples) -> Iterator[LinearRule]:
    """Yield the SVM on all genes, then on the best half, and so on down to one gene."""
    standardised = Standardised(samples.values)
    genes, values = np.arange(samples.values.shape[1]), standardised.values
    while len(genes):
        kernel = (values @ values.T).astype(float)
        svms = [SVC(kernel="precomputed").fit(kernel, target) for target in samples.contrasts.T]
        weights = np.zeros((samples.values.shape[1], len(svms)))
        weights[genes] = np.column_stack([svm.dual_coef_[0].astype("f4") @ values[svm.support_] for svm in svms])
        bias = np.concatenate([svm.intercept_ for svm in svms])
        yield LinearRule.from_standardised(weights, bias, standardised, is_one_vs_rest=True)
        selected = np.argsort(-(weights[genes] ** 2).sum(axis=1))[: len(genes) // 2]
        genes, values = genes[selected], values.take(selected, axis=1)
