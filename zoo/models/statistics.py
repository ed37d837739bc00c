"""The training data with cached sufficient statistics, which all families and trials share."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property, partial
from typing import Any

import numpy as np

from zoo.data.training import TrainingData
from zoo.linalg.solvers import solve_ridge_gcv
from zoo.linalg.standardisation import StandardisedLandmarks
from zoo.models.rank_transform import KNOTS, compute_normal_scores, compute_quantiles
from zoo.models.target_components import ComponentAccumulator, TargetComponents
from zoo.parallel import map_row_chunks

# A ridge penalty per sample is equivalent to that variance of noise in the standardised landmarks. About half of the
# variance of another platform's landmarks is noise, with respect to the training platform.
MIN_RIDGE_PENALTY, DOMAIN_SHIFT_MIN_RIDGE_PENALTY = 1e-4, 1.0
MAX_RIDGE_PENALTY = 30  # Per sample. It shrinks the weights almost to zero.


class Statistic(Enum):
    """A statistic that needs a pass over the targets."""

    MOMENTS = auto()
    COMPONENTS = auto()


@dataclass(frozen=True)
class Moments:
    mean: np.ndarray  # (n_targets,)
    squares: np.ndarray  # (n_targets,): the sum of squares about the mean.
    cross: np.ndarray  # (n_targets, n_inputs): the centred targets times the transposed inputs.


class TrainingStatistics:
    """The argument `shared` of `Family.fit`. Each statistic is computed on first access and cached.

    `has_domain_shift` is true if the samples to predict are from another platform. `n_final_samples` is the sample
    count of the final fit: a family whose algorithm depends on the size uses it to be validated with that algorithm.
    """

    def __init__(
        self, training: TrainingData, has_domain_shift: bool = False, standardised: StandardisedLandmarks | None = None
    ) -> None:
        self.training = training.load_if_small()
        self.has_domain_shift = has_domain_shift
        self.standardised = standardised or StandardisedLandmarks(training.landmarks)
        self.n_samples, self.n_targets = training.n_samples, training.n_targets
        self.n_final_samples = training.n_samples
        self._cache: dict[Statistic, Any] = {}

    @property
    def landmarks(self) -> np.ndarray:
        """The standardised landmarks, with shape (n_landmarks, n_samples)."""
        return self.standardised.values

    def target_blocks(self) -> Iterator[tuple[slice, np.ndarray]]:
        """Yield each slice of target genes with a new array of its values, of shape (n_block_genes, n_samples)."""
        return self.training.iter_target_blocks()

    @cached_property
    def ranked(self) -> TrainingStatistics:
        """The statistics of the same samples, with normal scores as targets."""
        training = self.training.map_targets(self.training.landmarks, compute_normal_scores)
        ranked = TrainingStatistics(training, self.has_domain_shift, self.standardised)
        ranked.n_final_samples = self.n_final_samples
        return ranked

    @cached_property
    def quantiles(self) -> np.ndarray:
        """The table that maps normal scores back to target values, with shape (n_targets, len(KNOTS))."""
        return self.training.reduce_targets(compute_quantiles, len(KNOTS))

    @property
    def moments(self) -> Moments:
        self.compute_statistics([Statistic.MOMENTS])
        return self._cache[Statistic.MOMENTS]

    @property
    def target_components(self) -> TargetComponents:
        self.compute_statistics([Statistic.COMPONENTS])
        return self._cache[Statistic.COMPONENTS]

    def compute_statistics(self, for_values: Collection[Statistic], for_ranks: Collection[Statistic] = ()) -> None:
        """Compute the uncached statistics of `self` (`for_values`) and of `self.ranked` (`for_ranks`) in one pass."""
        value_accumulator = self._make_accumulator(for_values)
        rank_accumulator = self.ranked._make_accumulator(for_ranks) if for_ranks else None
        accumulators = [accumulator for accumulator in (value_accumulator, rank_accumulator) if accumulator]
        if not accumulators:
            return
        quantiles = np.empty((self.n_targets, len(KNOTS)), np.float32)

        def load_rows(block: slice, rows: slice) -> None:
            """Do all the element-wise work on a few genes while they are in the CPU cache."""
            genes = slice(block.start + rows.start, block.start + rows.stop)
            values = self.training.read_targets(genes)
            if value_accumulator:
                value_accumulator.load_rows(genes, rows, values)
            if rank_accumulator:
                rank_accumulator.load_rows(genes, rows, compute_normal_scores(values))
                quantiles[genes] = compute_quantiles(values)

        for block in self.training.block_slices:
            map_row_chunks(partial(load_rows, block), (block.stop - block.start, self.n_samples))
            for accumulator in accumulators:
                accumulator.add_block(block)
        if value_accumulator:
            self._cache |= value_accumulator.get_statistics()
        if rank_accumulator:
            self.ranked._cache |= rank_accumulator.get_statistics()
            self.quantiles = quantiles

    def _make_accumulator(self, statistics: Collection[Statistic]) -> StatisticsAccumulator | None:
        uncached = set(statistics) - set(self._cache)
        return StatisticsAccumulator(self, uncached) if uncached else None

    def solve_ridge(self, min_penalty: float | None = None, moments: Moments | None = None) -> np.ndarray:
        """Return ridge weights on the landmarks, with shape (n_targets, n_landmarks), for `moments` or the targets'.

        Each target's penalty per sample is at least `min_penalty`, whose default depends on `has_domain_shift`.
        """
        min_penalty = min_penalty or (DOMAIN_SHIFT_MIN_RIDGE_PENALTY if self.has_domain_shift else MIN_RIDGE_PENALTY)
        moments = moments or self.moments
        penalties = self.n_samples * np.geomspace(min_penalty, max(min_penalty, MAX_RIDGE_PENALTY), 25)
        return solve_ridge_gcv(self.standardised.spectrum, moments.cross, moments.squares, self.n_samples, penalties)

    def compute_component_residuals(self) -> np.ndarray:
        """Return the ridge residuals of the scores of `target_components`, with shape (n_components, n_samples)."""
        scores = self.target_components.scores
        moments = Moments(np.zeros(len(scores), np.float32), np.vecdot(scores, scores), scores @ self.landmarks.T)
        return scores - self.solve_ridge(moments=moments) @ self.landmarks


class StatisticsAccumulator:
    """Computes `statistics` of the targets from one block of genes at a time."""

    def __init__(self, shared: TrainingStatistics, statistics: set[Statistic]) -> None:
        self._landmarks = shared.landmarks
        self._mean, self._squares = np.empty((2, shared.n_targets), np.float32)
        self._block = np.empty((shared.training.block_slices[0].stop, shared.n_samples), np.float32)
        self._cross, self._components = None, None
        if Statistic.MOMENTS in statistics:
            self._cross = np.empty((shared.n_targets, len(shared.landmarks)), np.float32)
        if Statistic.COMPONENTS in statistics:
            self._components = ComponentAccumulator(shared.training)

    def load_rows(self, genes: slice, rows: slice, values: np.ndarray) -> None:
        """Centre the `values` of the targets `genes`, and store them in `rows` of the current block."""
        first_column = values[:, :1]  # Subtracted first, so that a constant row becomes exactly zero.
        centred = np.subtract(values, first_column, out=self._block[rows])
        mean_offset = centred.mean(axis=1, keepdims=True)
        centred -= mean_offset
        self._mean[genes] = (first_column + mean_offset)[:, 0]
        self._squares[genes] = np.einsum("ij,ij->i", centred, centred)

    def add_block(self, genes: slice) -> None:
        centred = self._block[: genes.stop - genes.start]
        if self._cross is not None:
            np.matmul(centred, self._landmarks.T, out=self._cross[genes])
        if self._components:
            self._components.add_block(genes, centred)

    def get_statistics(self) -> dict[Statistic, Any]:
        statistics: dict[Statistic, Any] = {}
        if self._cross is not None:
            statistics[Statistic.MOMENTS] = Moments(self._mean, self._squares, self._cross)
        if self._components:
            statistics[Statistic.COMPONENTS] = self._components.get_components()
        return statistics
