"""The candidate models of the stack, as out-of-fold predictions of the validation samples."""

import numpy as np

from zoo.ensemble.mixture import Mixture
from zoo.ensemble.tail_shrinkage import TailShrinkage

type GeneIndex = slice | np.ndarray

BLOCK_VALUE_COUNT = 1_000_000  # The number of values of each candidate to process at a time.


class Candidates:
    """One candidate per family. `base_predictions` maps family names to arrays of shape (n_genes, n_samples)."""

    tail_shrinkage: TailShrinkage | None = None
    blendable = slice(None)  # The candidates that a blend may contain.

    def __init__(self, base_predictions: dict[str, np.ndarray], folds: np.ndarray) -> None:
        self.base_predictions, self.folds = base_predictions, folds
        self.names = list(base_predictions)
        self.n_folds = int(folds.max()) + 1

    def predict(self, genes: GeneIndex, excluded_fold: int | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Return out-of-fold deviations, of shape (n_candidates, n_genes, n_samples), and offsets, (..., n_folds).

        A sample's prediction is its deviation plus its fold's offset, and uses the targets of neither that fold nor
        `excluded_fold`. An offset is the fold model's mean prediction over all samples. Scores use only the deviations:
        the mean of a model fitted without a study is biased away from it, which would count as error across folds.
        """
        values = np.stack([prediction[genes] for prediction in self.base_predictions.values()])
        means = values.mean(axis=2, keepdims=True)
        values -= means
        return values, np.repeat(means, self.n_folds, axis=2)

    def restore_values(self, deviations: np.ndarray, offsets: np.ndarray, genes: GeneIndex) -> np.ndarray:
        """Return one model's prediction in the units of the true targets, with shape (n_genes, n_samples)."""
        values = deviations + offsets[:, self.folds]
        return self.tail_shrinkage.inverse_transform(values, genes) if self.tail_shrinkage else values

    def make_mixture(self, weights: np.ndarray) -> Mixture:
        """Return the final model for `weights` of shape (n_genes, n_candidates)."""
        nonzero = {name: column for name, column in zip(self.names, weights.T, strict=True) if column.any()}
        return Mixture(nonzero, np.zeros(len(weights), np.float32))
