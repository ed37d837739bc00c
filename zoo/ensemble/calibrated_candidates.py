"""Candidates fitted to a calibration set whose targets are not in the units of the training set.

With true targets Y and a family's base prediction B, each family gives two candidates in the units of Y:

    family            mean(Y) + slope x (B - mean(B))
    family+offline    base_weight x B + kernel ridge from the landmarks to (Y - base_weight x B)
"""

import numpy as np

from zoo.chunks import get_strided_slice, split_into_chunks
from zoo.ensemble.candidates import BLOCK_VALUE_COUNT, Candidates, GeneIndex
from zoo.ensemble.mixture import Mixture
from zoo.ensemble.residual_ridge import ResidualKernelRidge, estimate_std_ratio
from zoo.metrics.ranks import compute_unit_ranks

CALIBRATED_SUFFIX = "+offline"
POOLED_GENE_COUNT = 1000  # The size of the subsample of genes from which pooled slopes and variances are estimated.
MIN_SLOPE = 0.1  # Preserves the order of the samples for a family that seems uninformative.


class CalibratedCandidates(Candidates):
    def __init__(self, base_predictions: dict[str, np.ndarray], ridge: ResidualKernelRidge) -> None:
        super().__init__(base_predictions, ridge.folds)
        self.ridge, self.tail_shrinkage = ridge, ridge.tail_shrinkage
        self.names += [name + CALIBRATED_SUFFIX for name in base_predictions]
        # A fold's kernel ridge has fewer studies than the final one, so a blend would overweight the other candidates.
        self.blendable = slice(len(base_predictions), None)
        genes = get_strided_slice(len(ridge.targets), POOLED_GENE_COUNT)
        targets, bases = ridge.targets[genes], np.stack([base[genes] for base in base_predictions.values()])
        if ridge.is_heterogeneous:
            slopes = np.vecdot(compute_unit_ranks(targets), compute_unit_ranks(bases)).mean(axis=1).clip(MIN_SLOPE)
        else:
            slopes = targets.std() / bases.std(axis=(1, 2)).clip(1e-12)
        self._pooled_slopes = slopes[:, None, None]
        self._pooled_variances = targets.var(axis=1).mean(), bases.var(axis=2).mean(axis=1)[:, None, None]

    def _centre(self, genes: GeneIndex) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """Return the centred targets and their means, then the centred base predictions and their means."""
        targets, (bases, base_means) = self.ridge.targets[genes], super().predict(genes)
        target_means = targets.mean(axis=1)
        return targets - target_means[:, None], target_means, bases, base_means[..., 0]

    def _fit_coefficients(
        self, targets: np.ndarray, bases: np.ndarray, train_mask: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the intercepts, slopes and base weights, each of shape (n_families, n_genes, n_models).

        `targets` and `bases` are from `_centre`. `train_mask` has shape (n_samples, n_models).
        """
        averaging = (train_mask / train_mask.sum(axis=0)).astype(np.float32)
        target_mean, base_mean = targets @ averaging, bases @ averaging
        target_variance, base_variance = targets**2 @ averaging - target_mean**2, bases**2 @ averaging - base_mean**2
        std_ratio = estimate_std_ratio(target_variance.clip(0), base_variance.clip(0), self._pooled_variances)
        slopes = self._pooled_slopes * (std_ratio if self.ridge.is_heterogeneous else np.ones_like(std_ratio))
        base_weights = [
            self.ridge.estimate_base_weights(targets, bases, std_ratio[..., model], is_training)
            for model, is_training in enumerate(train_mask.T)
        ]
        return target_mean - slopes * base_mean, slopes, std_ratio * np.stack(base_weights, axis=2)

    def predict(self, genes: GeneIndex, excluded_fold: int | None = None) -> tuple[np.ndarray, np.ndarray]:
        targets, target_means, bases, _ = self._centre(genes)
        intercepts, slopes, base_weights = self._fit_coefficients(
            targets, bases, self.ridge.get_train_mask(excluded_fold)
        )
        n_samples, smoother = len(self.folds), self.ridge.get_smoother(excluded_fold)
        smoothed_targets = targets @ smoother
        smoothed_bases = (bases.reshape(-1, n_samples) @ smoother).reshape(*bases.shape[:2], -1)
        deviations = np.concatenate([slopes, base_weights]).take(self.folds, axis=2)
        rescaled, calibrated = np.split(deviations, 2)
        rescaled *= bases
        calibrated *= np.subtract(bases, smoothed_bases[..., :n_samples], out=bases)
        calibrated += smoothed_targets[:, :n_samples]
        calibrated_offsets = smoothed_targets[:, n_samples:] - base_weights * smoothed_bases[..., n_samples:]
        return deviations, target_means[:, None] + np.concatenate([intercepts, calibrated_offsets])

    def make_mixture(self, weights: np.ndarray) -> Mixture:
        """Kernel ridge is linear in its targets, so one fit to the weighted residuals replaces the weighted fits."""
        rescaled, calibrated = np.split(weights.T, 2)
        family_weights, offset = np.empty_like(rescaled), np.empty(len(weights), np.float32)
        residuals, all_samples = np.empty_like(self.ridge.targets), np.ones((len(self.folds), 1), bool)
        for genes in split_into_chunks(len(weights), BLOCK_VALUE_COUNT // len(self.folds)):
            targets, target_means, bases, base_means = self._centre(genes)
            _, slopes, base_weights = self._fit_coefficients(targets, bases, all_samples)
            base_weights = calibrated[:, genes] * base_weights[..., 0]
            family_weights[:, genes] = base_weights + rescaled[:, genes] * slopes[..., 0]
            offset[genes] = target_means - (family_weights[:, genes] * base_means).sum(axis=0)
            weighted_bases = np.einsum("fg,fgs->gs", base_weights, bases)
            residuals[genes] = calibrated[:, genes].sum(axis=0)[:, None] * targets - weighted_bases
        is_used = (rescaled + calibrated).any(axis=1)
        nonzero = {name: family_weights[row] for row, name in enumerate(self.base_predictions) if is_used[row]}
        return Mixture(nonzero, offset, self.ridge.fit(residuals) if calibrated.any() else None, self.tail_shrinkage)
