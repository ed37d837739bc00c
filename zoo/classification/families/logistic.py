"""L1 and elastic-net logistic regression, with the penalty selected by inner cross-validation."""

from collections.abc import Iterator

import numpy as np
from scipy.optimize import Bounds, minimize
from scipy.special import expit

from zoo.classification.base import GeneClassifier, LinearRule, Samples
from zoo.classification.statistics import Standardised
from zoo.parallel import limit_blas_threads

PENALTY_FRACTIONS = np.geomspace(0.8, 0.02, 8)  # of the smallest penalty that excludes every gene
MIN_ADDED_GENE_COUNT = 30  # the active set grows by this many genes, or doubles


class LogisticSolver:
    """An active-set solver of mean log loss + l1 |w|_1 + l2 |w|^2 / 2, warm-started from its last solution.

    scikit-learn's LogisticRegression passes over all genes in each iteration. On 79 samples of 12,625 genes, the lasso
    path takes 27 ms here and 250 ms with liblinear, and the elastic-net path 21 ms here and 1,400 ms with saga.
    """

    def __init__(self, values: np.ndarray, target: np.ndarray) -> None:
        self.values, self.target = values, target.astype(float)
        self.weights = np.zeros(values.shape[1])
        self.bias = np.log(self.target.mean() / (1 - self.target.mean()))
        self._abs_gradient = self._compute_abs_gradient(self.target.mean() - self.target)
        self.max_penalty = self._abs_gradient.max()

    def solve(self, l1: float, l2: float = 0) -> None:
        """Update `weights` and `bias`, adding genes to the active set until all others satisfy |gradient| <= l1."""
        active = np.flatnonzero(self.weights)
        while True:
            self._abs_gradient[active] = 0
            violators = np.flatnonzero(self._abs_gradient > l1)
            violators = violators[np.argsort(-self._abs_gradient[violators])]
            active = np.append(active, violators[: max(MIN_ADDED_GENE_COUNT, len(active))])
            with limit_blas_threads():
                residuals = self._solve_active_set(active, l1, l2)
            self._abs_gradient = self._compute_abs_gradient(residuals)
            if np.delete(self._abs_gradient, active).max(initial=0) <= l1 * 1.01:
                return

    def _compute_abs_gradient(self, residuals: np.ndarray) -> np.ndarray:
        return np.abs(residuals.astype(self.values.dtype) @ self.values).astype(float) / len(residuals)

    def _solve_active_set(self, active: np.ndarray, l1: float, l2: float) -> np.ndarray:
        """Return the residuals at the optimum. With w = u - v and u, v >= 0, the objective is smooth."""
        values, count = self.values[:, active].astype(float), len(active)

        def compute_loss(params: np.ndarray) -> tuple[float, np.ndarray]:
            weights = params[:count] - params[count:-1]
            scores = values @ weights + params[-1]
            residuals = (expit(scores) - self.target) / len(scores)
            gradient = residuals @ values + l2 * weights
            loss = (np.logaddexp(0, scores).sum() - scores @ self.target) / len(scores)
            loss += l1 * params[:-1].sum() + l2 / 2 * weights @ weights
            return loss, np.concatenate([l1 + gradient, l1 - gradient, [residuals.sum()]])

        params = np.concatenate([self.weights[active].clip(0), (-self.weights[active]).clip(0), [self.bias]])
        bounds = Bounds(np.append(np.zeros(2 * count), -np.inf))
        params = minimize(
            compute_loss, params, jac=True, method="L-BFGS-B", bounds=bounds, options={"gtol": l1 / 100}
        ).x
        self.weights[active], self.bias = params[:count] - params[count:-1], params[-1]
        return expit(values @ self.weights[active] + self.bias) - self.target


def make_rule(solvers: list[LogisticSolver], standardised: Standardised) -> LinearRule:
    """Return the one-vs-rest rule of the solvers' current solutions, one for each contrast."""
    weights, bias = np.column_stack([solver.weights for solver in solvers]), np.array([s.bias for s in solvers])
    return LinearRule.from_standardised(weights, bias, standardised, is_one_vs_rest=True)


class L1Logistic(GeneClassifier):
    """Logistic regression with the lasso penalty."""

    l2_to_l1_ratio = 0.0

    def learn(self, samples: Samples) -> LinearRule:
        return samples.select_rule(self._fit_path)

    def _fit_path(self, samples: Samples) -> Iterator[LinearRule]:
        standardised = Standardised(samples.values)
        solvers = [LogisticSolver(standardised.values, target) for target in samples.contrasts.T]
        for fraction in PENALTY_FRACTIONS:
            for solver in solvers:
                penalty = fraction * solver.max_penalty
                solver.solve(penalty, penalty * self.l2_to_l1_ratio)
            yield make_rule(solvers, standardised)


class ElasticNetLogistic(L1Logistic):
    """Equal lasso and ridge penalties, so that correlated genes are selected together."""

    l2_to_l1_ratio = 1.0
