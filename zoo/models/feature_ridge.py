"""Base classes of the nonlinear families, which compute features and fit one ridge to the landmarks and the features.

Fitting the features to the residuals of a linear model would lose most of their gain, because a thousand landmarks
absorb most of the nonlinear signal of the training samples.
"""

from abc import abstractmethod
from typing import ClassVar

import numpy as np

from zoo.chunks import split_into_chunks
from zoo.linalg.gaussian_process import EigenbasisRegression
from zoo.linalg.solvers import Spectrum
from zoo.linalg.standardisation import SAMPLE_CHUNK_SIZE
from zoo.models.family import Params, State
from zoo.models.ols import LinearFamily
from zoo.models.relevance import estimate_axis_relevance
from zoo.models.statistics import Moments, Statistic, TrainingStatistics
from zoo.parallel import BLAS_COLUMN_MULTIPLE

BATCH_VALUE_COUNT = 16_000_000  # The number of feature values in memory at a time.
# The prior variance of the linear part. It equals that of the default kernel, so that the penalties are comparable.
LANDMARK_PRIOR_VARIANCE = 0.25
FEATURE_PRIOR_VARIANCE = LANDMARK_PRIOR_VARIANCE / 4  # Learned features are overfitted, so they get a smaller prior.
MIN_FEATURE_VARIANCE = 1e-3  # A smaller total variance of the features is rounding error, and must not be scaled up.
MIN_EIGENVALUE_RATIO = 1e-3  # An eigenvector with less prior variance, relative to the penalty, is dropped.
# More samples average out training noise, but not the noise of another platform. So above the sample count for which
# the domain shift defaults were selected, the minimum penalty grows in proportion to the sample count.
DOMAIN_SHIFT_SAMPLE_COUNT = 3000
VARIANCE_FLOOR = 0.1  # Added to each axis's variance, so that a nearly constant axis cannot dominate a sample's weight.
RESIDUAL_SCORE_OFFSET = 0.5  # Limits a sample's weight to nine times that of an average sample.


class FeatureFamily(LinearFamily):
    """A linear model of the landmarks and of the features that `state["model"]` defines.

    The optional `state["axes"]` projects the landmarks before the features are computed, and the optional
    `state["mixing"]` combines the features linearly afterwards.
    """

    @abstractmethod
    def compute_features(self, model: State, points: np.ndarray) -> np.ndarray:
        """Return the features of the landmarks, or of their projections, with shape (n_features, n_samples)."""

    def compute_inputs(self, state: State, landmarks: np.ndarray) -> np.ndarray:
        if "mixing" not in state:
            return np.vstack([landmarks, self._featurise(state, landmarks)])
        batches = split_into_batches(landmarks.shape[1], state["mixing"].shape[1])
        mixed = [state["mixing"] @ self._featurise(state, landmarks[:, samples]) for samples in batches]
        return np.vstack([landmarks, np.hstack(mixed)])

    def _featurise(self, state: State, landmarks: np.ndarray) -> np.ndarray:
        points = state["axes"] @ landmarks if "axes" in state else landmarks
        return self.compute_features(state["model"], points).astype(np.float32, copy=False)


class FeatureRidge(FeatureFamily):
    """Fits each target with a penalty of at least `least_penalty`, and with `terms` forward-selected landmarks.

    If the targets do not fit in memory, the features are fitted to the target components. Each target then fits the
    landmarks alone to the residuals of that model.
    """

    defaults: ClassVar[Params] = {"ranks": True, "least_penalty": 0.01, "terms": 16}
    domain_shift_defaults: ClassVar[Params] = {"least_penalty": 0.5, "terms": 0}
    param_minimums: ClassVar[Params] = {"least_penalty": 1e-5, "terms": 0}

    @abstractmethod
    def fit_features(self, shared: TrainingStatistics, params: Params, seed: int) -> State:
        """Return a state with the key "model", and optionally "axes"."""

    def compute_penalty_matrix(self, state: State, shared: TrainingStatistics, gram: np.ndarray) -> np.ndarray:
        """Return the matrix M of the penalty w M w^T, where w holds the landmark weights, then the feature weights."""
        from scipy.linalg import block_diag

        n_landmarks = len(shared.landmarks)
        feature_variance = max(gram.diagonal()[n_landmarks:].sum() / shared.n_samples, MIN_FEATURE_VARIANCE)
        return block_diag(
            compute_landmark_penalty(shared, np.full(n_landmarks, LANDMARK_PRIOR_VARIANCE / n_landmarks)),
            np.eye(len(gram) - n_landmarks) * feature_variance / FEATURE_PRIOR_VARIANCE,
        )

    def get_required_statistics(self, shared: TrainingStatistics, params: Params) -> set[Statistic]:
        return {Statistic.MOMENTS, Statistic.COMPONENTS}

    def compute_sample_weights(self, shared: TrainingStatistics) -> np.ndarray:
        """Return weights with mean 1, which are lower for samples whose landmarks predict one another poorly.

        Such samples have noisy targets too, and learned features overfit them.
        """
        spectrum = shared.standardised.spectrum
        precision = (spectrum.vectors / (spectrum.values / shared.n_samples + VARIANCE_FLOOR)).T.astype(np.float32)
        chunks = split_into_chunks(shared.n_samples, SAMPLE_CHUNK_SIZE)
        scores = np.concatenate([np.square(precision @ shared.landmarks[:, chunk]).sum(axis=0) for chunk in chunks])
        weights = (scores / (scores.mean() or 1) + RESIDUAL_SCORE_OFFSET) ** -2
        return weights / weights.mean()

    def fit(self, shared: TrainingStatistics, params: Params, seed: int) -> State:
        state, n_landmarks = self.fit_features(shared, params, seed), len(shared.landmarks)
        in_memory = shared.training.fits_in_memory
        targets = (
            shared.training.read_targets(slice(0, shared.n_targets)) if in_memory else shared.target_components.scores
        )
        input_mean, gram, moments = self._compute_weighted_statistics(state, shared, targets)
        spectrum = Spectrum.from_matrix(gram, self.compute_penalty_matrix(state, shared, gram))
        weights = _solve_weights(spectrum, gram[:n_landmarks], moments, shared, params)
        intercept = moments.mean - weights @ input_mean
        if in_memory:
            return state | {"mean": intercept, "weights": weights}
        basis, cross = shared.target_components.basis, shared.moments.cross
        component_residual_cross = (moments.cross[:, :n_landmarks] - weights @ gram[:, :n_landmarks]).astype(np.float32)
        residual_cross = cross + basis @ (component_residual_cross - basis.T @ cross)
        landmark_weights = _solve_landmark_weights(residual_cross, shared, params) + basis @ weights[:, :n_landmarks]
        return state | {
            "mean": shared.moments.mean + basis @ intercept,
            "weights": np.hstack([landmark_weights, basis]),
            "mixing": weights[:, n_landmarks:].copy(),
        }

    def _compute_weighted_statistics(
        self, state: State, shared: TrainingStatistics, targets: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, Moments]:
        """Return the means and the centred Gram matrix of the inputs, and the moments of `targets` with them."""
        sample_weights = self.compute_sample_weights(shared)
        chunks = split_into_chunks(shared.n_samples, SAMPLE_CHUNK_SIZE)
        first_column = targets[:, :1]  # Subtracted first, so that the mean of a constant row is exact.
        weighted_sum = sum((targets[:, samples] - first_column) @ sample_weights[samples] for samples in chunks)
        mean = first_column[:, 0] + weighted_sum / shared.n_samples
        n_inputs = len(self.compute_inputs(state, shared.landmarks[:, :1]))
        input_sum, gram = np.zeros(n_inputs), np.zeros((n_inputs, n_inputs))
        squares, cross = np.zeros_like(mean), np.zeros((len(targets), n_inputs), np.float32)
        for samples in chunks:
            scales = np.sqrt(sample_weights[samples])
            inputs = self.compute_inputs(state, shared.landmarks[:, samples])
            inputs *= scales
            centred = targets[:, samples] - mean[:, None]
            centred *= scales
            input_sum += inputs @ scales
            gram += inputs @ inputs.T
            squares += np.einsum("ij,ij->i", centred, centred)
            cross += centred @ inputs.T
        input_mean = input_sum / shared.n_samples
        gram -= np.outer(input_sum, input_mean)
        return input_mean.astype(np.float32), gram, Moments(mean, squares, cross)


def compute_landmark_penalty(shared: TrainingStatistics, variances: np.ndarray) -> np.ndarray:
    """Return the prior precision of the landmark weights: that of `variances`, increased along irrelevant axes."""
    axes = shared.standardised.spectrum.vectors
    scaling = axes / np.sqrt(estimate_axis_relevance(shared)) @ axes.T
    return scaling / variances @ scaling


def _solve_landmark_weights(residual_cross: np.ndarray, shared: TrainingStatistics, params: Params) -> np.ndarray:
    """Return the weights of the ridge without features, for residual targets whose `cross` is `residual_cross`."""
    spectrum, moments = shared.standardised.spectrum, shared.moments
    whitening = spectrum.compute_whitening()
    explained, residual_explained = (np.square(each @ whitening).sum(1) for each in (moments.cross, residual_cross))
    residual_moments = Moments(moments.mean, moments.squares - explained + residual_explained, residual_cross)
    prior_variances = LANDMARK_PRIOR_VARIANCE / len(shared.landmarks) * estimate_axis_relevance(shared)
    prior_spectrum = Spectrum(spectrum.values * prior_variances, spectrum.vectors * np.sqrt(prior_variances))
    return _solve_weights(prior_spectrum, shared.standardised.gram, residual_moments, shared, params)


def _solve_weights(
    spectrum: Spectrum, landmark_gram: np.ndarray, moments: Moments, shared: TrainingStatistics, params: Params
) -> np.ndarray:
    """Return weights of shape (n_targets, n_inputs).

    `spectrum` decomposes the inputs' Gram matrix under the penalty matrix, and `landmark_gram` holds the landmarks'
    rows of that Gram matrix.
    """
    rank = min(np.count_nonzero(spectrum.values > MIN_EIGENVALUE_RATIO * params["least_penalty"]), shared.n_samples - 1)
    eigenvalues = spectrum.values[:rank].astype(np.float32)
    whitening = (spectrum.vectors[:, :rank] / np.sqrt(spectrum.values[:rank])).astype(np.float32)
    targets, landmarks = moments.cross @ whitening, landmark_gram.astype(np.float32) @ whitening
    residual_squares = np.maximum(moments.squares - np.einsum("ij,ij->i", targets, targets), 0)
    regression = EigenbasisRegression(eigenvalues, targets, landmarks, residual_squares, shared.n_samples)
    regression, rotation = regression.pool_prior(get_min_penalty(shared, params))
    indices, sparse_weights, dual = regression.solve(get_min_penalty(shared, params), params["terms"])
    weights = dual @ ((whitening if rotation is None else whitening @ rotation) * regression.eigenvalues).T
    np.add.at(weights, (np.arange(len(weights))[:, None], indices), sparse_weights)
    return weights


def get_min_penalty(shared: TrainingStatistics, params: Params) -> float:
    scale = max(shared.n_samples / DOMAIN_SHIFT_SAMPLE_COUNT, 1) if shared.has_domain_shift else 1
    return scale * params["least_penalty"]


def split_into_batches(n_samples: int, n_features: int) -> list[slice]:
    """Return batches of samples whose features fit in memory. The size is a multiple of `BLAS_COLUMN_MULTIPLE`."""
    multiple = BATCH_VALUE_COUNT // max(n_features, 1) // BLAS_COLUMN_MULTIPLE
    return split_into_chunks(n_samples, max(multiple, 1) * BLAS_COLUMN_MULTIPLE)


def compute_rms(values: np.ndarray) -> float:
    """Return the root mean square of a matrix, or 1 if it is all zeros."""
    return float(np.sqrt(np.einsum("ij,ij->i", values, values).mean() / values.shape[1])) or 1.0
