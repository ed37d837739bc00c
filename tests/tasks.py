"""Small simulated tasks in memory. Matrices are genes x samples."""

from typing import NamedTuple

import numpy as np

from pipelines.inference.simulation import Simulation
from zoo.data.frames import to_matrix
from zoo.data.training import TrainingData
from zoo.ensemble.fitting import fit_ensemble
from zoo.ensemble.settings import FitSettings
from zoo.validation.calibration_set import CalibrationSet
from zoo.validation.landmark_reader import LandmarkReader
from zoo.validation.scale import Scale
from zoo.validation.task import Task


class SimulatedTask(NamedTuple):
    landmarks: np.ndarray
    targets: np.ndarray
    calibration_set: CalibrationSet
    test: np.ndarray
    test_targets: np.ndarray

    @property
    def training(self):
        return TrainingData.from_arrays(self.landmarks, self.targets)

    def fit(self, families="ridge,knn", offline=True, stack="auto", align="auto", unlabelled=None):
        """Return a fitted ensemble. `unlabelled=False` fits it without the test landmarks."""
        test = None if unlabelled is False else make_reader(self.test if unlabelled is None else unlabelled)
        task = Task(self.training, self.calibration_set if offline is True else offline, test)
        return fit_ensemble(task, FitSettings(families, stack, align))


def simulate_task(**settings):
    simulation = Simulation(**{"n_landmarks": 60, "n_targets": 80, "n_training": 300, "n_calibration": 120} | settings)
    sample_counts = {"training": simulation.n_training, "offline": simulation.n_calibration, "test": simulation.n_test}
    training, calibration, test = (
        np.split(np.hstack(list(simulation.generate_batches(part, count))), [simulation.n_landmarks])
        for part, count in sample_counts.items()
    )
    return SimulatedTask(*training, CalibrationSet(*calibration), *test)


def make_reader(landmarks):
    return LandmarkReader(to_matrix(landmarks.T, "test"), np.arange(len(landmarks)), Scale.LOG, None)


def predict_with_intervals(ensemble, landmarks):
    """Return the prediction, the lower and upper bounds of its intervals, and its diagnostics."""
    prediction, accumulator = ensemble.predict_batch(landmarks), ensemble.create_accumulator(make_reader(landmarks))
    accumulator.add(prediction)
    return (
        prediction.values,
        [prediction.values + next(accumulator.iter_interval_offsets(side)) for side in (0, 1)],
        accumulator.get_diagnostics(),
    )


def compute_coverage(bounds, observed):
    return ((bounds[0] <= observed) & (observed <= bounds[1])).mean()


def compute_slope(predicted, observed):
    """Return the slope of the observed differences between samples on the predicted ones."""
    predicted, observed = (values - np.median(values, axis=1, keepdims=True) for values in (predicted, observed))
    return (predicted * observed).sum() / (predicted**2).sum()
