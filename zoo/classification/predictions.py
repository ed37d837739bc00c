"""Predictions with a reject option: a class for each sample, or the reason that it has none."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import IntEnum, auto
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import softmax

from zoo.data.annotations import make_unique
from zoo.errors import InputError
from zoo.messages import format_truncated_list

SHRINKAGE_POWER = 6  # a rejected sample's scores are divided by this power of its ratio: by about 10 at a ratio of 1.5
MIN_SHRINKAGE_FACTOR = 1e-3  # positive, so that the rejected samples of a cohort keep their order

log = logging.getLogger("genezoo")


class Rejection(IntEnum):
    """The reason that a sample has no call."""

    NONE = auto()
    EMPTY_PANEL = auto()
    MISSING_GENES = auto()
    SCALE_MISMATCH = auto()
    OUTLIER = auto()
    BATCH_SHIFT = auto()
    NO_CLASS_STRUCTURE = auto()


_ALIGNMENT_ADVICE = 'or give `align="controls"` with known controls, or `align="cohort"` for a cohort with every class'
_TRAINING_ADVICE = f"Measure and normalise them as the training set was, {_ALIGNMENT_ADVICE}"
REJECTION_MESSAGES = {
    Rejection.EMPTY_PANEL: "every panel gene is missing (NaN). Check the step that produced the values",
    Rejection.MISSING_GENES: "the panel genes that are missing (NaN) could change the call. Measure those genes",
    Rejection.SCALE_MISMATCH: "the values are on another scale than the training values. Apply the same log "
    f"transform, {_ALIGNMENT_ADVICE}",
    Rejection.OUTLIER: f"the panel's values lie outside the training distribution. {_TRAINING_ADVICE}",
    Rejection.BATCH_SHIFT: "as a batch they lie outside the training distribution, as samples from another "
    f"laboratory, platform or tissue do. {_TRAINING_ADVICE}",
    Rejection.NO_CLASS_STRUCTURE: "the cohort does not separate into classes along the classifier's direction, so it "
    'may lack a class, and `align="cohort"` cannot locate the boundary. Give `align="controls"` with known controls',
}


@dataclass(frozen=True)
class Predictions:
    scores: np.ndarray  # (n_samples, n_classes): log probabilities, up to a constant for each sample
    rejections: np.ndarray  # (n_samples,) of Rejection
    rejection_ratios: np.ndarray  # (n_samples,): the rejection statistic over its threshold; above 1 if rejected
    has_missing: np.ndarray  # (n_samples,): whether any panel gene is missing

    @classmethod
    def from_checks(
        cls, scores: np.ndarray, is_missing: np.ndarray, ratios: dict[Rejection, np.ndarray]
    ) -> Predictions:
        """Reject each sample for the first reason whose ratio exceeds 1. `is_missing` is (n_samples, n_panel_genes)."""
        has_missing = is_missing.any(axis=1)
        ratios = {Rejection.EMPTY_PANEL: np.where(has_missing & is_missing.all(axis=1), np.inf, 0)} | ratios
        is_rejected = [ratio > 1 for ratio in ratios.values()]
        rejections = np.select(is_rejected, list(ratios), Rejection.NONE)
        return cls(scores, rejections, np.select(is_rejected, list(ratios.values()), 1.0), has_missing)

    def insert_empty_samples(self, has_values: np.ndarray) -> Predictions:
        """Return predictions for all samples of the mask `has_values`, given these for its True elements."""
        rows = np.where(has_values, has_values.cumsum() - 1, -1)
        return Predictions(
            np.pad(self.scores, ((0, 1), (0, 0)))[rows],
            np.append(self.rejections, Rejection.EMPTY_PANEL)[rows],
            np.append(self.rejection_ratios, np.inf)[rows],
            np.append(self.has_missing, True)[rows],
        )

    @property
    def is_called(self) -> np.ndarray:
        return self.rejections == Rejection.NONE

    @property
    def is_scored(self) -> np.ndarray:
        """A mask of the samples whose scores can be ranked, with or without a call."""
        return ~np.isin(self.rejections, [Rejection.EMPTY_PANEL, Rejection.SCALE_MISMATCH])

    @property
    def codes(self) -> np.ndarray:
        """Each sample's class index, or -1 if it has no call."""
        return np.where(self.is_called, self.scores.argmax(axis=1), -1)

    @property
    def probabilities(self) -> np.ndarray:
        """(n_samples, n_classes). A rejected sample's approach the uniform distribution as its ratio grows."""
        factors = np.maximum(self.rejection_ratios**-SHRINKAGE_POWER, MIN_SHRINKAGE_FACTOR)
        return softmax(self.scores * factors[:, None], axis=1)

    def log_warnings(self, sample_names: Sequence[str], source: Path | str) -> None:
        """Warn of the rejected samples by reason, and of those that were called with imputed values."""
        names = np.array(sample_names)
        for rejection, message in REJECTION_MESSAGES.items():
            if (rejected := names[self.rejections == rejection]).size:
                count = f"{len(rejected)} of {len(names)} samples"
                log.warning("%s: no call for %s (%s): %s.", source, count, format_truncated_list(rejected), message)
        if (imputed := names[self.has_missing & self.is_called]).size:
            log.warning("%s: imputed the missing values of %s by gene means.", source, format_truncated_list(imputed))

    def check_any_scored(self, source: Path | str) -> None:
        """Raise InputError if no sample has usable values."""
        if (self.rejections == Rejection.EMPTY_PANEL).all():
            raise InputError(f"{source} has no values for the panel's genes. Check the step that produced it.")
        if not self.is_scored.any():
            raise InputError(f"{source}: {REJECTION_MESSAGES[Rejection.SCALE_MISMATCH]}.")

    def to_frame(self, classes: Iterable[object]) -> pd.DataFrame:
        """Return each sample's label and probabilities. They are "" and NaN if it has no call."""
        names = [str(name) for name in classes]
        probabilities = np.where(self.is_called[:, None], self.probabilities, np.nan)
        frame = pd.DataFrame(probabilities, columns=get_probability_columns(names))
        frame.insert(0, "label", np.array([*names, ""], object)[self.codes])
        return frame


def get_probability_columns(classes: Sequence[str], other_columns: Sequence[str] = ("sample", "label")) -> list[str]:
    """Return a column name for each class. A class that is named like one of `other_columns` gets a numeric suffix."""
    return make_unique([*other_columns, *classes])[len(other_columns) :]
