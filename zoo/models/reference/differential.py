"""The factor model of differential expression, and its adaptation to each signature.

A signature, divided by a scale for each gene, is F'b plus noise, with b standard normal. This pooled model is solved
in closed form. Its solution sets three things for each signature, which is then solved again by conjugate gradients:

- The weight of each study in the covariance of b: high for the studies whose directions the signature follows.
- The noise variance of each measured gene: high where its leave-one-out residual is large, as under Student's t.
- The scale of each gene, from the magnitudes of the measured changes, so that z-scores and log fold changes both keep
  their units.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from zoo.chunks import split_into_chunks
from zoo.diagnostics.signature_check import SignatureCheck, compute_rms, divide_or_zero
from zoo.models.reference.conditional import ConditionalModel
from zoo.models.reference.factors import QuantisedMatrix

TREND_COUNT = 2  # the first rows of `std_patterns`
SCALING_CHUNK_SIZE = 16  # signatures whose scales fit in the processor's cache
MAX_LOG_SCALE = 2  # the limit on the adaptation of a gene's scale

# These were selected on held-out studies.
BASELINE_NOISE_TO_SIGNAL = 0.67  # the ratio of residual power to signal power at which the noise is not rescaled
NOISE_DEGREES_OF_FREEDOM = 4
PATTERN_PENALTY = 4  # the ridge penalty in the regression of log magnitudes on `std_patterns`
MEASUREMENT_NOISE = 0.3  # the variance between repeated measurements, as a multiple of the mean gene's variance


@dataclass(frozen=True)
class InferenceParams:
    """Hyperparameters that are stored with a model, so that it predicts the same when the defaults change."""

    noise: float = 1.3  # added to each measured gene's variance, as a multiple of the mean; much of it is model error
    prior_slope: float = 1.3  # the mean leave-one-out slope in held-out studies
    study_weight_exponent: float = 0.9  # below 1, it shrinks the study weights and speeds up convergence
    pattern_weight: float = 0.4  # shrinks the contribution of the patterns that follow the trends
    iteration_count: int = 3  # of conjugate gradients
    gain: float = 0.97  # the slope of unmeasured genes relative to the leave-one-out slope, in held-out studies
    held_out_variance_ratio: float = 1  # see ConditionalModel


@dataclass(frozen=True, eq=False)
class DifferentialFactorModel:
    """change / std has the covariance F'F + diag(unique_variance), up to a scale factor for each signature."""

    std: np.ndarray  # (n_genes,)
    factors: QuantisedMatrix  # F: (n_factors, n_genes)
    unique_variance: np.ndarray  # (n_genes,)
    std_patterns: QuantisedMatrix  # (n_patterns, n_genes): the directions in which log(std) varies between studies
    study_directions: QuantisedMatrix  # (n_directions, n_factors): the studies' contributions to the covariance of b
    study_of_direction: np.ndarray  # (n_directions,)
    params: InferenceParams

    @cached_property
    def factor_norms(self) -> np.ndarray:
        """Shape (n_factors, 1)."""
        return np.sqrt(np.einsum("kg,kg->k", self.factors.values, self.factors.values))[:, None]

    @property
    def mean_variance(self) -> float:
        return float(np.square(self.factor_norms).sum() / len(self.std) + self.unique_variance.mean())

    def condition_on(
        self, measured_indices: np.ndarray, output_indices: np.ndarray | None = None
    ) -> ConditionalDifferentialModel:
        """Return the model that infers the genes at `output_indices`, by default all, from the measured genes."""
        return ConditionalDifferentialModel(self, measured_indices, output_indices)


class ConditionalDifferentialModel(ConditionalModel):
    def __init__(
        self, model: DifferentialFactorModel, measured_indices: np.ndarray, output_indices: np.ndarray | None
    ) -> None:
        super().__init__(
            model.factors.select_columns(measured_indices),
            model.unique_variance[measured_indices],
            model.params.noise * model.mean_variance,
            model.std[measured_indices],
            model.params.prior_slope,
        )
        self.model, self.params, self.measured_indices = model, model.params, measured_indices
        self.held_out_variance_ratio = model.params.held_out_variance_ratio
        self.output_indices = slice(None) if output_indices is None else output_indices

        self.directions = model.study_directions.values
        studies, self.study_indices = np.unique(model.study_of_direction, return_inverse=True)
        self.study_membership = (studies[:, None] == model.study_of_direction).astype(np.float32)
        explained = np.einsum("dk,dk->d", self.directions - self.directions @ self.posterior, self.directions)
        self.expected_study_power = self.study_membership @ explained[:, None]

        patterns = model.std_patterns.values
        self.patterns = patterns - patterns[:, measured_indices].mean(axis=1, keepdims=True)
        self.trend_solver, self.pattern_solver = (
            np.linalg.solve(part @ part.T + PATTERN_PENALTY * np.eye(len(part), dtype=np.float32), part)
            for part in np.split(self.patterns[:, measured_indices], [TREND_COUNT])
        )

    def check(self, measured: np.ndarray) -> SignatureCheck:
        trend = self.patterns[:TREND_COUNT, self.measured_indices].T @ self._fit_trends(measured)
        gene_scale = self.gene_scale * _exponentiate(trend)
        return SignatureCheck.from_signatures(self.landmark_model, measured, gene_scale, self.prior_slope)

    def predict(self, measured: np.ndarray) -> np.ndarray:
        check = self.check(measured)
        predictions = self._estimate_factor_scores(check).T @ self._output_factors  # signature-major, as files are
        weights, patterns = self._fit_patterns(measured, check), self.patterns[:, self.output_indices]
        for rows in split_into_chunks(len(weights), SCALING_CHUNK_SIZE):
            predictions[rows] *= _exponentiate(weights[rows] @ patterns)
        return predictions.T

    def compute_interval_half_widths(self, measured: np.ndarray) -> np.ndarray:
        check = self.check(measured)
        error_std = self._error_std * _exponentiate(self._fit_patterns(measured, check) @ self.patterns).T
        return error_std[self.output_indices] * check.compute_interval_multiplier(error_std[self.measured_indices])

    def factorise_linear_weights(self) -> tuple[np.ndarray, np.ndarray]:
        return self._output_factors.T, self.loadings @ self.precision * (self.prior_slope / self.gene_scale.T)

    @cached_property
    def _output_factors(self) -> np.ndarray:
        return self.model.factors.values[:, self.output_indices] * self.model.std[self.output_indices]

    @cached_property
    def _error_std(self) -> np.ndarray:
        """The predictive standard deviation of every gene, of shape (n_genes, 1)."""
        model = self.model
        unexplained = np.einsum("kg,kg->g", self.posterior @ model.factors.values, model.factors.values)
        variance = unexplained + model.unique_variance + MEASUREMENT_NOISE * model.mean_variance
        return (model.std * np.sqrt(variance))[:, None]

    def _fit_trends(self, measured: np.ndarray) -> np.ndarray:
        return self.trend_solver @ _approximate_log_magnitudes(measured / self.gene_scale)

    def _fit_patterns(self, measured: np.ndarray, check: SignatureCheck) -> np.ndarray:
        """Return W, of shape (n_signatures, n_patterns), such that a signature's scales are std * exp(W @ patterns)."""
        weights = self.params.pattern_weight * self.pattern_solver @ _approximate_log_magnitudes(check.standardised)
        return np.vstack([self._fit_trends(measured), weights]).T

    def _estimate_factor_scores(self, check: SignatureCheck) -> np.ndarray:
        """Return E[b] under each signature's adapted covariance, of shape (n_factors, n_signatures), in input units."""
        is_observed = np.isfinite(check.standardised)
        duals = is_observed * (self.precision @ self.landmark_model.impute_missing(check.compressed))
        pooled_scores = self.loadings @ duals
        projections = self.directions @ pooled_scores
        study_power = self.study_membership @ np.square(projections)
        signal_power = study_power.sum(axis=0) / self.expected_study_power.sum()
        study_weights = divide_or_zero(study_power, signal_power * self.expected_study_power)
        extra_weights = (study_weights**self.params.study_weight_exponent - 1)[self.study_indices]

        squared_residuals = np.square(duals) / self.precision.diagonal()[:, None]
        residual_power = squared_residuals.sum(axis=0) / is_observed.sum(axis=0, dtype=np.float32)
        noise = self.noise * np.sqrt(divide_or_zero(residual_power, BASELINE_NOISE_TO_SIGNAL * signal_power))
        noise *= NOISE_DEGREES_OF_FREEDOM + divide_or_zero(squared_residuals, residual_power)
        noise /= NOISE_DEGREES_OF_FREEDOM + 1

        scores = pooled_scores + self.directions.T @ (extra_weights * projections)
        residuals = check.standardised - self.loadings.T @ scores - noise * duals
        scores += self.solve_adapted(residuals, extra_weights, noise, self.params.iteration_count)
        # Only the pooled model has leave-one-out predictions in closed form, so it sets the magnitude.
        pooled_rms, adapted_rms = (compute_rms(each * self.model.factor_norms) for each in (pooled_scores, scores))
        return scores * (self.params.gain * check.slope * check.rms * divide_or_zero(pooled_rms, adapted_rms))

    def solve_adapted(
        self, rhs: np.ndarray, extra_weights: np.ndarray, noise: np.ndarray, iteration_count: int
    ) -> np.ndarray:
        """Return B S (S'BS + N)^-1 rhs for each column, over the rows where `rhs` is not NaN.

        Each column has its own prior covariance B = I + D' diag(extra_weights) D, with D the study directions, and its
        own N = diag(noise). The method is conjugate gradients, preconditioned with the pooled precision.
        """
        is_observed = np.isfinite(rhs)
        residuals, scores = np.where(is_observed, rhs, 0), np.zeros((len(self.loadings), rhs.shape[1]), rhs.dtype)
        search, previous_norm = np.zeros_like(rhs), np.ones(rhs.shape[1], rhs.dtype)
        for iteration in range(1, iteration_count + 1):
            preconditioned = is_observed * (self.precision @ residuals)
            norm = _compute_column_products(residuals, preconditioned)
            search, previous_norm = preconditioned + divide_or_zero(norm, previous_norm) * search, norm
            pooled, noise_product = self.loadings @ search, noise * search
            adapted = pooled + self.directions.T @ (extra_weights * (self.directions @ pooled))
            curvature = _compute_column_products(pooled, adapted) + _compute_column_products(search, noise_product)
            step_size = divide_or_zero(norm, curvature)
            scores += step_size * adapted
            if iteration < iteration_count:
                residuals -= step_size * is_observed * (self.loadings.T @ adapted + noise_product)
        return scores


def _approximate_log_magnitudes(values: np.ndarray) -> np.ndarray:
    """Return 2 (r / mean(r) - 1) for r = sqrt(|values|), which approximates the centred log and is finite at 0."""
    roots = np.sqrt(np.abs(values))
    return np.nan_to_num(2 * (divide_or_zero(roots, np.nanmean(roots, axis=0)) - 1))


def _exponentiate(log_scales: np.ndarray) -> np.ndarray:
    """Clip and exponentiate in place."""
    return np.exp(log_scales.clip(-MAX_LOG_SCALE, MAX_LOG_SCALE, out=log_scales), out=log_scales)


def _compute_column_products(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->j", first, second)
