"""BLogReg (Cawley and Talbot 2006): L1 logistic regression with the penalty integrated out."""

import numpy as np

from zoo.classification.base import GeneClassifier, LinearRule, Samples
from zoo.classification.families.logistic import LogisticSolver, make_rule
from zoo.classification.statistics import Standardised

MAX_ITERATION_COUNT = 30
TOLERANCE = 0.01  # on the change in the log penalty


class BLogReg(GeneClassifier):
    """Minimises the summed log loss + N log |w|_1, where N is the number of non-zero weights.

    The gradient equals the lasso's at the penalty N / |w|_1, so the lasso is solved until that penalty converges.
    """

    def learn(self, samples: Samples) -> LinearRule:
        standardised = Standardised(samples.values)
        return make_rule([_solve_fixed_point(standardised.values, y) for y in samples.contrasts.T], standardised)


def _solve_fixed_point(values: np.ndarray, target: np.ndarray) -> LogisticSolver:
    """Return the solver at the converged penalty or, failing that, at the penalty that changed least.

    The prior is improper, so the objective is unbounded below at w = 0, and with few samples the penalty can diverge.
    """
    solver = LogisticSolver(values, target)
    penalty, changes = solver.max_penalty / 20, {}
    for _ in range(MAX_ITERATION_COUNT):
        solver.solve(penalty)
        if not solver.weights.any():
            break
        next_penalty = 1 / np.abs(solver.weights[solver.weights != 0]).mean() / len(values)
        changes[penalty] = abs(np.log(next_penalty / penalty))
        if changes[penalty] < TOLERANCE:
            return solver
        penalty = next_penalty
    if changes:
        solver.solve(min(changes, key=changes.__getitem__))
    return solver
