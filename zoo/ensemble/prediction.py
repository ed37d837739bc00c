"""Accumulates the diagnostics of an ensemble's prediction."""

import logging
from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, override

import numpy as np
import pandas as pd

from zoo.diagnostics.novelty import compute_outlier_threshold
from zoo.diagnostics.prediction import DiagnosticsAccumulator, PredictionBatch, PredictionDiagnostics, ScoreEstimate
from zoo.diagnostics.score_estimation import estimate_scores
from zoo.messages import format_truncated_list
from zoo.validation.landmark_reader import LandmarkReader

if TYPE_CHECKING:
    from zoo.ensemble.model import Ensemble

MAX_ESTIMATE_SAMPLE_COUNT = 500  # evenly spaced in the file

log = logging.getLogger("genezoo")


class EnsembleAccumulator(DiagnosticsAccumulator):
    def __init__(self, ensemble: Ensemble, reader: LandmarkReader) -> None:
        super().__init__(reader, ensemble.metadata.units)
        self.ensemble = ensemble
        self._sample_tables: list[pd.DataFrame] = []
        self._subsamples: list[list[np.ndarray]] = []  # of the predictions, the landmarks and their predictions
        self._missing_counts = np.zeros(ensemble.n_landmarks, int)

    @override
    def add(self, batch: PredictionBatch) -> None:
        assert batch.samples is not None and batch.loo_pair
        stride = -(-self.reader.n_samples // MAX_ESTIMATE_SAMPLE_COUNT)
        columns = slice(-sum(map(len, self._sample_tables)) % stride, None, stride)
        predictions = batch.values[:, columns] / float(batch.samples["output_scale"].median())
        self._subsamples.append([predictions, *(values[:, columns].copy() for values in batch.loo_pair)])
        self._sample_tables.append(batch.samples)
        self._missing_counts += np.isnan(batch.landmarks).sum(axis=1)

    @override
    def log_warnings(self) -> None:
        self.reader.warn_about_missing(self.ensemble.landmark_genes, self._missing_counts)
        samples = self.get_sample_table()
        if len(outliers := samples[samples["outlier"]].sort_values("self_check")["sample"]):
            names = "columns " * (self.reader.samples is None) + format_truncated_list(outliers, 10)
            log.warning(
                f"{len(outliers):,} of {len(samples):,} samples are outliers, unlike any that the model was fitted on: "
                f"{names}. Their predictions are less reliable."
            )

    @override
    def iter_interval_offsets(self, side: int) -> Iterator[np.ndarray]:
        return (self.ensemble.uncertainty.compute_offsets(side, samples) for samples in self._sample_tables)

    @override
    def get_sample_table(self) -> pd.DataFrame:
        novelty, threshold = self._samples["novelty"].to_numpy(), self.ensemble.novelty_detector.outlier_threshold
        if self._is_cross_platform.mean() > 0.5:  # all such samples are novel, so they are compared with one another
            is_outlier = novelty > max(threshold, compute_outlier_threshold(novelty[self._is_cross_platform]))
        else:  # a few such samples among the model's own platform have most likely failed
            is_outlier = (novelty > threshold) | self._is_cross_platform
        is_outlier |= self._samples["is_invalid"].to_numpy()
        return self._make_sample_table(self_check=self._samples["self_check"], novelty=novelty, outlier=is_outlier)

    @override
    def get_diagnostics(self) -> PredictionDiagnostics:
        metadata = self.ensemble.metadata
        platform = metadata.platform
        if metadata.describes_test and (count := self._samples["is_cross_platform"].sum()):
            platform = (
                f"{count:,} of the {len(self._samples):,} samples are from another platform. "
                "The model adapted to each one separately."
            )
        return PredictionDiagnostics(self.get_sample_table(), self.units, platform, self._estimate_score())

    @cached_property
    def _samples(self) -> pd.DataFrame:
        return pd.concat(self._sample_tables, ignore_index=True)

    @property
    def _is_cross_platform(self) -> np.ndarray:
        return self._samples["is_cross_platform"].to_numpy() | (not self.ensemble.metadata.describes_test)

    def _estimate_score(self) -> ScoreEstimate | None:
        predictions, landmarks, loo_predictions = map(np.hstack, zip(*self._subsamples, strict=True))
        metadata, samples = self.ensemble.metadata, self._samples
        # Unaligned samples from another platform are not flagged, nor are those that the reference predicts better.
        blend, target_platform = self.ensemble.reference_blend, self.ensemble.preprocessor.target_platform
        if (blend and blend.weight > 0.5) if metadata.describes_test else target_platform:
            samples = samples.assign(is_cross_platform=True)
        expected = estimate_scores(self.ensemble.uncertainty, predictions, landmarks, loo_predictions, samples)
        if expected is None:
            return None
        genes = self.ensemble.get_gene_names().assign(
            expected_correlation=expected.correlation,
            expected_score_raw=expected.score_raw,
            well_inferred=expected.is_well_inferred,
        )
        method = "as estimated from how well their landmarks predict one another"
        if metadata.scores:
            method += f", compared with those of {metadata.validation}"
        return ScoreEstimate(float(expected.score_raw.mean()), expected.margin, method, genes)
