"""One multilayer perceptron for all targets, as in D-GEX. Its last hidden layer provides the features."""

import math
import warnings
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from zoo.models.family import Params, State
from zoo.models.feature_ridge import FeatureRidge, compute_rms
from zoo.models.relevance import estimate_axis_relevance
from zoo.models.statistics import TrainingStatistics
from zoo.parallel import limit_blas_threads

if TYPE_CHECKING:
    from optuna import Trial

BATCHES_PER_EPOCH, MIN_BATCH_SIZE, MAX_BATCH_SIZE = 16, 128, 512
MAX_EPOCH_COUNT = 25  # The network overfits after more.
MAX_TUNED_UNIT_COUNT, MAX_TUNED_STEP_COUNT = 4096, 50_000
INPUT_NOISE_VARIANCE = 2.0  # The principal axes are Wiener-filtered for this noise, which the network would overfit.
INPUT_VARIANCE_FRACTION = 0.995  # The axes beyond this fraction of the filtered variance would only cost time.
MIN_SAMPLES_PER_LANDMARK = 10  # With five, the network had half of the kernel's gain over ridge on real data.
MIN_THREADED_SAMPLE_COUNT = 5000  # The batches of a smaller training set gain nothing from a second thread.


class Mlp(FeatureRidge):
    """Trains `depth` hidden layers of `units` units on the ridge residuals of the target components.

    Adam runs for `steps` steps, with the learning rate `rate` and the L2 penalty `decay`.
    """

    name = "mlp"
    defaults: ClassVar[Params] = FeatureRidge.defaults | {
        "units": 1024,
        "depth": 1,
        "steps": 400,
        "rate": 2e-3,
        "decay": 3.0,
    }
    param_minimums: ClassVar[Params] = FeatureRidge.param_minimums | {
        "units": 1,
        "depth": 1,
        "steps": 1,
        "rate": 1e-6,
        "decay": 0.0,
    }

    def space(self, trial: Trial) -> Params:
        return {
            "depth": trial.suggest_int("depth", 1, 3),
            "rate": trial.suggest_float("rate", 3e-4, 1e-2, log=True),
            "decay": trial.suggest_float("decay", 0.01, 30, log=True),
            "least_penalty": trial.suggest_float("least_penalty", 1e-3, 3, log=True),
        }

    def get_larger_params(self, shared: TrainingStatistics, params: Params) -> Params | None:
        larger = params | {
            "units": min(params["units"] * 5 // 4, MAX_TUNED_UNIT_COUNT),
            "steps": min(params["steps"] * 3 // 2, MAX_TUNED_STEP_COUNT),
        }
        return larger if _get_sizes(shared.n_samples, larger) != _get_sizes(shared.n_samples, params) else None

    def is_enabled_by_default(self, shared: TrainingStatistics) -> bool:
        """It can outperform the kernel only with many samples per landmark, and on a large task only when tuned."""
        has_enough_samples = shared.n_final_samples >= MIN_SAMPLES_PER_LANDMARK * len(shared.landmarks)
        return has_enough_samples and shared.training.fits_in_memory

    def fit_features(self, shared: TrainingStatistics, params: Params, seed: int) -> State:
        from sklearn.exceptions import ConvergenceWarning
        from sklearn.neural_network import MLPRegressor

        spectrum = shared.standardised.spectrum
        signal_fractions = spectrum.values / (spectrum.values + INPUT_NOISE_VARIANCE * shared.n_samples)
        gains = estimate_axis_relevance(shared) * signal_fractions
        cumulative_variance = np.cumsum(gains * spectrum.values)
        n_axes = np.searchsorted(cumulative_variance, INPUT_VARIANCE_FRACTION * cumulative_variance[-1]) + 1
        projection = (spectrum.vectors * np.sqrt(gains))[:, :n_axes].astype(np.float32)
        inputs, residuals = shared.landmarks.T @ projection, shared.compute_component_residuals().T
        input_scale = compute_rms(inputs)
        inputs /= input_scale
        residuals /= compute_rms(residuals)
        n_units, batch_size, n_epochs = _get_sizes(shared.n_samples, params)
        network = MLPRegressor(
            hidden_layer_sizes=(n_units,) * params["depth"],
            alpha=params["decay"],
            batch_size=batch_size,
            learning_rate_init=params["rate"],
            max_iter=n_epochs,
            random_state=seed,
        )
        with warnings.catch_warnings(), limit_blas_threads(shared.n_samples < MIN_THREADED_SAMPLE_COUNT):
            warnings.simplefilter("ignore", ConvergenceWarning)  # `steps` is a fixed budget.
            # scikit-learn catches KeyboardInterrupt, and returns a partly trained network with this warning.
            warnings.filterwarnings("error", "Training interrupted")
            try:
                network.fit(inputs, residuals if residuals.shape[1] > 1 else residuals[:, 0])
            except UserWarning:
                raise KeyboardInterrupt from None
        weights = [projection @ network.coefs_[0] / input_scale, *network.coefs_[1:-1]]
        return {"model": {"weights": weights, "biases": network.intercepts_[:-1]}}

    def compute_features(self, model: State, points: np.ndarray) -> np.ndarray:
        for weights, biases in zip(model["weights"], model["biases"], strict=True):
            points = weights.T @ points.astype(np.float32, copy=False)
            points += biases[:, None]
            np.maximum(points, 0, out=points)
        return points


def _get_sizes(n_samples: int, params: Params) -> tuple[int, int, int]:
    """Return the number of units per layer, the batch size and the number of epochs."""
    batch_size = min(max(n_samples // BATCHES_PER_EPOCH, MIN_BATCH_SIZE), MAX_BATCH_SIZE, n_samples)
    n_epochs = min(math.ceil(params["steps"] * batch_size / n_samples), MAX_EPOCH_COUNT)
    return min(params["units"], n_samples), batch_size, n_epochs
