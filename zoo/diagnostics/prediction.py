"""The diagnostics of a prediction: which samples and genes are reliable, and the expected score."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from zoo.messages import format_count
from zoo.preprocessing.platforms import MIN_BATCH_SAMPLE_COUNT, MIN_LANDMARK_COUNT
from zoo.validation.landmark_reader import LandmarkReader


@dataclass(frozen=True)
class PredictionBatch:
    """Matrices are genes x samples. The last two fields are None if the model has no self-check."""

    values: np.ndarray
    landmarks: np.ndarray  # the measured values, in the units of `values`
    samples: pd.DataFrame | None = None  # a row of diagnostics for each sample
    loo_pair: tuple[np.ndarray, np.ndarray] | None = None  # the landmarks and their leave-one-out predictions


@dataclass(frozen=True)
class ScoreEstimate:
    score_raw: float
    margin: float
    method: str
    genes: pd.DataFrame


@dataclass(frozen=True)
class PredictionDiagnostics:
    samples: pd.DataFrame  # sample, self_check, novelty, outlier
    units: str
    platform: str = ""
    estimate: ScoreEstimate | None = None

    def headline(self) -> str:
        """Return a summary in a few sentences."""
        self_checks, count = self.samples["self_check"], format_count(len(self.samples), "sample")
        if self_checks.isna().all():
            return f"This model cannot say how well it predicted the {count}."
        summary = f"The median self-check is {self_checks.median():.2f}."
        if not self.estimate:
            return (
                f"{summary} A score is a correlation across samples, so an estimate needs {MIN_BATCH_SAMPLE_COUNT} "
                f"samples and {MIN_LANDMARK_COUNT} landmarks that vary."
            )
        estimate, flags = self.estimate, self.estimate.genes["well_inferred"]
        return (
            f"Expect a mean ScoreRaw of {estimate.score_raw:.3f} +/- {estimate.margin:.3f} on these {count}, "
            f"{estimate.method}. {flags.sum():,} of the {len(flags):,} genes should be well inferred. {summary}"
        )


class DiagnosticsAccumulator:
    """Collects the diagnostics of a file's batches, in order. This base class is for a model that has none."""

    def __init__(self, reader: LandmarkReader, units: str) -> None:
        self.reader, self.units = reader, units

    def add(self, batch: PredictionBatch) -> None:
        pass

    def log_warnings(self) -> None:
        pass

    def iter_interval_offsets(self, side: int) -> Iterator[np.ndarray]:
        """Yield for each batch the offsets from its predictions to their lower (`side` 0) or upper (1) bounds."""
        return iter(())

    def get_sample_table(self) -> pd.DataFrame:
        return self._make_sample_table(self_check=np.nan, novelty=np.nan, outlier=False)

    def get_diagnostics(self) -> PredictionDiagnostics:
        return PredictionDiagnostics(self.get_sample_table(), self.units)

    def _make_sample_table(self, **columns: Any) -> pd.DataFrame:
        names = np.arange(1, self.reader.n_samples + 1) if self.reader.samples is None else self.reader.samples.index
        return pd.DataFrame({"sample": names, **columns})
