"""Prevents leakage: each sample belongs to only one of the training set, the calibration set and the test set."""

import logging
from collections.abc import Iterable

import numpy as np

from zoo.chunks import split_into_chunks
from zoo.data.training import TrainingData
from zoo.errors import InputError
from zoo.validation.calibration_set import CalibrationSet
from zoo.validation.duplicates import find_duplicates
from zoo.validation.landmark_reader import LandmarkReader
from zoo.validation.training_set import MIN_TRAINING_SAMPLE_COUNT

SEARCH_BATCH_SIZE = 100_000  # each search scans all query samples, so a few large batches are fastest

logger = logging.getLogger("genezoo")


def find_test_overlap(landmarks: np.ndarray, test: LandmarkReader) -> np.ndarray:
    """Return a mask of the samples of `landmarks`, shape (n_landmarks, n_samples), that are also in `test`."""
    batches: Iterable[np.ndarray] = [test.subsample]
    if test.subsample.shape[1] < test.n_samples:
        batches = map(test.read, split_into_chunks(test.n_samples, SEARCH_BATCH_SIZE))
    return np.any([find_duplicates(landmarks, batch) for batch in batches], axis=0)


def remove_calibration_overlap(calibration_set: CalibrationSet, test: LandmarkReader) -> CalibrationSet | None:
    """Return `calibration_set` without the test samples, or None if too few samples remain."""
    is_in_test = find_test_overlap(calibration_set.landmarks, test)
    if not is_in_test.any():
        return calibration_set
    remainder = calibration_set.select_samples(np.flatnonzero(~is_in_test))
    is_too_small = remainder.get_validation_error() is not None
    logger.warning(
        f"{is_in_test.sum():,} offline samples are also among the samples to predict, so fitting on them would leak "
        f"their truth. Fitting without {'the offline set, because too few samples remain' if is_too_small else 'them'}."
    )
    return None if is_too_small else remainder


def remove_training_overlap(
    training: TrainingData, calibration_set: CalibrationSet | None, test: LandmarkReader | None
) -> TrainingData:
    """Return `training` without the calibration and test samples.

    If most training samples are test samples, the user is predicting the training set. They are kept, with a warning.
    """
    if calibration_set and (is_shared := find_duplicates(training.landmarks, calibration_set.landmarks)).any():
        if (~is_shared).sum() < MIN_TRAINING_SAMPLE_COUNT:
            raise InputError(
                f"{is_shared.sum():,} of the {len(is_shared):,} training samples are also offline samples, and a model "
                "cannot be validated on its training data. Omit the offline set to validate on held-out samples."
            )
        logger.warning(f"{is_shared.sum():,} training samples are also offline samples. They are used only as those.")
        training = training.select_samples(np.flatnonzero(~is_shared))
    if test and (is_in_test := find_test_overlap(training.landmarks, test)).any():
        if (~is_in_test).sum() < max(MIN_TRAINING_SAMPLE_COUNT, is_in_test.sum()):
            logger.warning(
                f"{is_in_test.sum():,} of the {len(is_in_test):,} training samples are among the samples to predict. "
                "The model is fitted on their truth, so their predictions are far better than a new sample's would be."
            )
            return training
        logger.warning(
            f"{is_in_test.sum():,} training samples are also among the samples to predict, so fitting on them would "
            "leak their truth. Fitting without them."
        )
        training = training.select_samples(np.flatnonzero(~is_in_test))
    return training
