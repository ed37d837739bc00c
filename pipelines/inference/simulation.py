"""A simulated task in the contest's file layout, for the demo, tests and benchmarks. It does not model real biology."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from zoo.chunks import split_into_chunks
from zoo.io.writing import write_matrix

FACTOR_COUNT, TISSUE_COUNT, HIDDEN_UNIT_COUNT = 24, 30, 80
BATCH_SIZE = 2000


@dataclass(frozen=True)
class Simulation:
    """Expression is linear in latent factors and in ReLU units of those factors. Samples cluster by tissue.

    With `has_domain_shift`, all but the training samples are measured on a second, noisier platform.
    """

    n_landmarks: int = 100
    n_targets: int = 400
    n_training: int = 800
    n_calibration: int = 200
    n_test: int = 150
    has_domain_shift: bool = False
    seed: int = 0

    def generate_batches(self, part: str, n_samples: int) -> Iterator[np.ndarray]:
        """Yield batches of shape (n_landmarks + n_targets, batch_size). The name `part` seeds the samples."""
        n_genes, model_rng = self.n_landmarks + self.n_targets, np.random.default_rng(self.seed)
        tissue_means = model_rng.normal(size=(FACTOR_COUNT, TISSUE_COUNT))
        hidden_weights = model_rng.normal(size=(HIDDEN_UNIT_COUNT, FACTOR_COUNT))
        hidden_loadings = model_rng.normal(0, 0.8, (n_genes, HIDDEN_UNIT_COUNT))
        hidden_loadings *= model_rng.random(hidden_loadings.shape) < 0.04
        hidden_loadings[: self.n_landmarks] /= 3
        loadings = np.hstack([model_rng.normal(0, 0.2, (n_genes, FACTOR_COUNT)), hidden_loadings])
        loadings *= model_rng.uniform(0.2, 1, (n_genes, 1))
        gene_means, noise_std = model_rng.normal(8, 1.5, (n_genes, 1)), 0.4
        if self.has_domain_shift and part != "training":
            loadings *= model_rng.uniform(0.8, 1.6, (n_genes, 1))
            gene_means, noise_std = gene_means + model_rng.normal(2, 1, (n_genes, 1)), 0.6
        rng = np.random.default_rng([self.seed, *part.encode()])
        for chunk in split_into_chunks(n_samples, BATCH_SIZE):
            count = chunk.stop - chunk.start
            factors = tissue_means[:, rng.integers(TISSUE_COUNT, size=count)]
            factors += rng.normal(0, 0.7, factors.shape)
            features = np.vstack([factors, np.maximum(hidden_weights @ factors / FACTOR_COUNT**0.5 - 0.5, 0)])
            values = loadings.astype(np.float32) @ features.astype(np.float32) + gene_means.astype(np.float32)
            values += noise_std * rng.standard_normal(values.shape, np.float32)
            yield values.clip(0, out=values).round(2)

    def write(self, directory: Path) -> None:
        """Write training.csv, the calibration set (landmarks.csv, truth.csv), testData.csv and testTruth.csv."""
        landmarks, targets = slice(0, self.n_landmarks), slice(self.n_landmarks, self.n_landmarks + self.n_targets)
        directory.mkdir(parents=True, exist_ok=True)
        for name, part, n_samples, genes in (
            ("training", "training", self.n_training, slice(0, targets.stop)),
            ("landmarks", "offline", self.n_calibration, landmarks),
            ("truth", "offline", self.n_calibration, targets),
            ("testData", "test", self.n_test, landmarks),
            ("testTruth", "test", self.n_test, targets),
        ):
            batches = (batch[genes] for batch in self.generate_batches(part, n_samples))
            write_matrix(directory / f"{name}.csv", batches, (genes.stop - genes.start, n_samples))
