"""One study's fitted preprocessing: from a panel's published values to the scale of the model's weights."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from zoo.classification.log_transform import GeneRange, log_transform
from zoo.classification.sample_normaliser import SampleNormaliser
from zoo.validation.scale import MAX_LOG_VALUE

MAX_LOG_RESIDUAL_STD = 3  # logs stay this close to the genes' mean logs; unlogged values that are merely low do not
MIN_HIGH_EXPRESSION = 4 * MAX_LOG_VALUE  # a gene with this mean exceeds MAX_LOG_VALUE in any unlogged sample


@dataclass(frozen=True)
class StudyPreprocessor:
    pseudocount: float | None  # None if the study's values are logs
    floor: float  # of the normalised logs
    normaliser: SampleNormaliser
    range: GeneRange  # of the normalised logs
    scale: float  # the model's scale is scale * normalised logs + offset
    offset: np.ndarray  # (n_panel_genes,)

    def transform(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return `values` on the model's scale twice: clipped and imputed for scoring, and as they are."""
        logs = np.maximum(
            self.normaliser.transform(log_transform(values, self.pseudocount, dtype=np.float64)), self.floor
        )
        return self.scale * self.range.transform(logs) + self.offset, self.scale * logs + self.offset

    @property
    def bounds(self) -> np.ndarray:
        """The training minimum, mean and maximum on the model's scale, with shape (3, n_panel_genes)."""
        return self.scale * np.array([self.range.low, self.range.mean, self.range.high]) + self.offset

    def find_scale_mismatches(self, values: np.ndarray) -> np.ndarray:
        """Return a mask of the samples that are logged although the study was not, or the reverse.

        One sample's panel has too few values for `detect_scale`, so they are compared with the training range.
        """
        is_observed = ~np.isnan(values)
        if self.pseudocount is None:
            unlogged_counts = (values > np.maximum(2 * self.range.high, MAX_LOG_VALUE)).sum(axis=1)
            return 2 * unlogged_counts >= np.maximum(is_observed.sum(axis=1), 1)
        has_high_gene = (is_observed & (self.range.mean > np.log2(MIN_HIGH_EXPRESSION))).any(axis=1)
        is_near_means = pd.DataFrame(values - self.range.mean).std(axis=1, ddof=0).to_numpy() < MAX_LOG_RESIDUAL_STD
        return has_high_gene & is_near_means & ~(values > MAX_LOG_VALUE).any(axis=1) & (values % 1 > 0).any(axis=1)
