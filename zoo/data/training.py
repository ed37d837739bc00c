"""The training data of the inference models. Every matrix is finite, float32 and of shape (n_genes, n_samples)."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from zoo.chunks import split_into_chunks
from zoo.parallel import map_row_chunks

MAX_LANDMARKS = 5000
MIN_GROUP_COUNT = 3  # Nested cross-validation needs one group each for fitting, selection and scoring.
BLOCK_VALUE_COUNT = 48_000_000  # 200 MB of targets, which is enough rows for BLAS to reach full speed.
MAX_IN_MEMORY_VALUE_COUNT = 100_000_000  # 800 MB for the targets and their normal scores.


@dataclass(frozen=True)
class TrainingData:
    """Landmarks in memory, and targets that are read in blocks of genes.

    `read_targets` returns all samples of a slice of target genes. It must be thread-safe, and callers must not modify
    its result.
    """

    landmarks: np.ndarray
    n_targets: int
    read_targets: Callable[[slice], np.ndarray]

    @classmethod
    def from_arrays(cls, landmarks: np.ndarray, targets: np.ndarray) -> TrainingData:
        return cls(landmarks, len(targets), targets.__getitem__)

    @property
    def n_samples(self) -> int:
        return self.landmarks.shape[1]

    @property
    def fits_in_memory(self) -> bool:
        return self.n_targets * self.n_samples <= MAX_IN_MEMORY_VALUE_COUNT

    @property
    def block_slices(self) -> list[slice]:
        return split_into_chunks(self.n_targets, BLOCK_VALUE_COUNT // self.n_samples)

    def iter_target_blocks(self) -> Iterator[tuple[slice, np.ndarray]]:
        """Yield each slice of target genes, in order, with a new array of its values."""
        for genes in self.block_slices:
            yield genes, self.read_block(genes)

    def read_block(self, genes: slice) -> np.ndarray:
        """Return a new array of the targets `genes`, read in parallel."""
        block = np.empty((genes.stop - genes.start, self.n_samples), np.float32)

        def read_rows(rows: slice) -> None:
            block[rows] = self.read_targets(slice(genes.start + rows.start, genes.start + rows.stop))

        map_row_chunks(read_rows, block.shape)
        return block

    def reduce_targets(self, reduce: Callable[[np.ndarray], np.ndarray], n_columns: int) -> np.ndarray:
        """Apply `reduce` to chunks of target rows, and return the results with shape (n_targets, n_columns)."""
        result = np.empty((self.n_targets, n_columns), np.float32)

        def reduce_rows(genes: slice) -> None:
            result[genes] = reduce(self.read_targets(genes))

        map_row_chunks(reduce_rows, (self.n_targets, self.n_samples))
        return result

    def map_targets(self, landmarks: np.ndarray, transform: Callable[[np.ndarray], np.ndarray]) -> TrainingData:
        """Return training data with new `landmarks`, which applies `transform` to target rows as they are read."""
        return TrainingData(landmarks, self.n_targets, lambda genes: transform(self.read_targets(genes)))

    def select_samples(self, indices: np.ndarray) -> TrainingData:
        return self.map_targets(self.landmarks.take(indices, axis=1), lambda rows: rows.take(indices, axis=1))

    def append_samples(self, landmarks: np.ndarray, targets: np.ndarray) -> TrainingData:
        return TrainingData(
            np.hstack([self.landmarks, landmarks]),
            self.n_targets,
            lambda genes: np.hstack([self.read_targets(genes), targets[genes]]),
        )

    def load_if_small(self) -> TrainingData:
        """Return a copy with the targets in memory if they fit, and otherwise `self`."""
        if not self.fits_in_memory:
            return self
        return TrainingData.from_arrays(self.landmarks, self.read_block(slice(0, self.n_targets)))
