"""The leading principal components of the targets' ridge residuals, estimated in one pass over the targets.

Most of what a nonlinear model can add to ridge lies in these components. It can therefore be fitted to the component
scores, which fit in memory when the targets do not.
"""

from dataclasses import dataclass

import numpy as np

from zoo.chunks import get_strided_slice, split_into_chunks
from zoo.data.training import TrainingData
from zoo.linalg.solvers import Spectrum
from zoo.linalg.standardisation import SAMPLE_CHUNK_SIZE, StandardisedLandmarks

# Each component costs a product with all targets. Twice as many gain under .0003 on real data.
COMPONENT_COUNT = 320
SKETCH_GENE_COUNT = 1200  # A few times the number of components.
SKETCH_SAMPLE_COUNT = 25_000  # Enough to estimate each gene's loadings.
GENE_CHUNK_SIZE, SKETCH_CHUNK_SIZE = 40, 250  # The sketch uses contiguous genes and samples, which need no copy.
SKETCH_PENALTY = 0.05  # Per sample. It is small, but sufficient with fewer samples than landmarks.
MIN_RELATIVE_VARIANCE = 1e-5  # float32 eigenvectors cannot resolve a smaller fraction of the largest variance.


@dataclass(frozen=True)
class TargetComponents:
    basis: np.ndarray  # (n_targets, n_components): orthonormal columns, in order of decreasing variance.
    scores: np.ndarray  # (n_components, n_samples): `basis.T` times the centred targets.


class ComponentAccumulator:
    """Computes `TargetComponents` from blocks of the centred targets Y.

    The ridge residuals of a subsample of genes and samples give a sketch Q of the right singular vectors. Each block of
    genes yields its loadings L = Y Q^T and its term of L^T Y. Finally L is orthonormalised.
    """

    def __init__(self, training: TrainingData) -> None:
        gene_chunks = _subsample_chunks(training.n_targets, SKETCH_GENE_COUNT, GENE_CHUNK_SIZE)
        sample_chunks = _subsample_chunks(training.n_samples, SKETCH_SAMPLE_COUNT, SKETCH_CHUNK_SIZE)
        residuals = _compute_ridge_residuals(training, gene_chunks, np.r_[tuple(sample_chunks)])
        whitening = Spectrum.from_matrix(residuals @ residuals.T).compute_whitening(MIN_RELATIVE_VARIANCE)
        sketch = whitening[:, : min(COMPONENT_COUNT, training.n_samples)].T @ residuals
        sketch_chunks = np.split(sketch, range(SKETCH_CHUNK_SIZE, sketch.shape[1], SKETCH_CHUNK_SIZE), axis=1)
        self._sketch = list(zip(sample_chunks, sketch_chunks, strict=True))
        self._loadings = np.empty((training.n_targets, len(sketch)), np.float32)
        self._scores = np.zeros((len(sketch), training.n_samples), np.float32)

    def add_block(self, genes: slice, centred: np.ndarray) -> None:
        self._loadings[genes] = sum(centred[:, samples] @ sketch.T for samples, sketch in self._sketch)
        for samples in split_into_chunks(centred.shape[1], SAMPLE_CHUNK_SIZE):
            self._scores[:, samples] += self._loadings[genes].T @ centred[:, samples]

    def get_components(self) -> TargetComponents:
        whitening = Spectrum.from_matrix(self._loadings.T.astype(np.float64) @ self._loadings).compute_whitening()
        return TargetComponents(self._loadings @ whitening, whitening.T @ self._scores)


def _subsample_chunks(length: int, max_count: int, chunk_size: int) -> list[slice]:
    """Return evenly spaced chunks of `range(length)` that contain at most `max_count` indices in total."""
    chunks = split_into_chunks(length, chunk_size)
    return chunks[get_strided_slice(len(chunks), max_count // chunk_size)]


def _compute_ridge_residuals(training: TrainingData, gene_chunks: list[slice], samples: np.ndarray) -> np.ndarray:
    inputs = StandardisedLandmarks(training.landmarks.take(samples, axis=1)).values
    targets = np.vstack([training.read_block(genes).take(samples, axis=1) for genes in gene_chunks])
    targets -= targets.mean(axis=1, keepdims=True)
    inverse = np.linalg.inv(inputs @ inputs.T + SKETCH_PENALTY * len(samples) * np.eye(len(inputs)))
    targets -= targets @ inputs.T @ inverse.astype(np.float32) @ inputs
    return targets
