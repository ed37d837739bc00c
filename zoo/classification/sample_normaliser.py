"""Per-sample normalisation by an offset and a scale, estimated from many genes or from a short panel.

A sample's logs are modelled as offset + scale * gene_means + class_offsets @ memberships + noise, and the terms are
estimated by weighted least squares. The estimate is linear in the logs, so (logs - offset) / scale is the same for a
sample x and for a + b * x.
"""

from dataclasses import dataclass, replace

import numpy as np

from zoo.classification.statistics import compute_variances, find_varying_genes, get_row_chunks

NO_TERMS, OFFSET, OFFSET_AND_SCALE = range(3)  # values of `term_count`
SCALE_BOUNDS = (0.2, 5)  # they admit another base of logarithm and z-scores, but not unlogged values in place of logs
BACKGROUND_FRACTION = 0.3  # of the genes: the lowest are mostly background, which does not follow a sample's offset
MIN_DETECTION_RATE = 0.95  # the fraction of the samples in which a gene must exceed the floor to be used
MIN_GENE_COUNT = 5  # the offset of fewer genes is mostly their own signal
MIN_GENE_MEAN_STD = 2  # in noise SDs; if the gene means vary less, as in log ratios, the scale is not identifiable
CLASS_PRIOR_PRECISION = 0.1  # of the class memberships: weak, so that a class difference is not taken for an offset
TERM_PRIOR_PRECISION = 1e-7  # leaves a sample unchanged if none of its usable genes is observed


@dataclass(frozen=True)
class SampleNormaliser:
    term_count: int
    gene_means: np.ndarray  # (n_genes,)
    precision_weights: np.ndarray  # (n_genes,); 0 for a gene that is not used
    class_offsets: np.ndarray  # (n_genes, n_classes): class means minus gene means
    tolerance: float = 0  # a sample whose `compute_displacement` is below this is not normalised

    @classmethod
    def from_logs(cls, logs: np.ndarray, floor: float, term_count: int) -> SampleNormaliser:
        """Fit on all genes, without labels: over many genes the class differences cancel."""
        is_detected = logs > floor
        detection_counts = is_detected.sum(axis=0)
        # In sparse counts, too few genes reach MIN_DETECTION_RATE.
        min_count = min(MIN_DETECTION_RATE * len(logs), np.sort(detection_counts)[-2 * MIN_GENE_COUNT :][0])
        means = logs.sum(axis=0, dtype=float, where=is_detected) / np.maximum(detection_counts, 1)
        is_usable = (detection_counts >= min_count) & find_varying_genes(logs)
        is_usable &= means >= np.quantile(means, BACKGROUND_FRACTION)
        weights, class_offsets = np.zeros(len(means)), np.zeros((len(means), 0))
        if is_usable.sum() < MIN_GENE_COUNT:
            return cls(NO_TERMS, means, weights, class_offsets)
        residuals = logs.compress(is_usable, axis=1)
        residuals -= means[is_usable].astype(logs.dtype)
        residuals[~is_detected.compress(is_usable, axis=1)] = 0
        residuals -= residuals.mean(axis=1, keepdims=True)
        variances = compute_variances(residuals)
        weights[is_usable] = compute_precision_weights(variances)
        can_fit_scale = means[is_usable].var() > MIN_GENE_MEAN_STD**2 * np.median(variances)
        return cls(term_count if can_fit_scale else OFFSET, means, weights, class_offsets)

    def select_genes(self, genes: np.ndarray) -> SampleNormaliser:
        arrays = self.gene_means[genes], self.precision_weights[genes], self.class_offsets[genes]
        return SampleNormaliser(self.term_count, *arrays, self.tolerance)

    def select_terms(self, term_count: int) -> SampleNormaliser:
        return replace(self, term_count=term_count)

    @property
    def design(self) -> np.ndarray:
        """The design matrix, of shape (n_genes, term_count + n_classes)."""
        return np.column_stack([np.vander(self.gene_means, self.term_count, increasing=True), self.class_offsets])

    @property
    def prior_precisions(self) -> np.ndarray:
        """The precision of the zero-mean prior on each column of `design`."""
        counts = self.term_count, self.class_offsets.shape[1]
        return np.repeat([TERM_PRIOR_PRECISION, CLASS_PRIOR_PRECISION], counts)

    def estimate_terms(self, logs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each sample's offset and scale, both of shape (n_samples, 1). NaN and -inf values are ignored."""
        terms = np.zeros((len(logs), OFFSET_AND_SCALE))
        weighted_design = self.design * self.precision_weights[:, None]
        for rows in get_row_chunks(logs) if self.term_count else []:
            is_observed = np.isfinite(logs[rows])
            rhs = np.where(is_observed, logs[rows] - self.gene_means, 0) @ weighted_design
            solution = self.compute_covariances(is_observed) @ rhs[:, :, None]
            terms[rows, : self.term_count] = solution[:, : self.term_count, 0]
        return terms[:, :1], np.clip(1 + terms[:, 1:], *SCALE_BOUNDS)

    def compute_covariances(self, is_observed: np.ndarray) -> np.ndarray:
        """Return each sample's posterior covariance of the terms, with shape (n_samples, n_columns, n_columns)."""
        design = self.design
        products = (design * self.precision_weights[:, None])[:, :, None] * design[:, None, :]
        information = np.tile(products.sum(axis=0), (len(is_observed), 1, 1))
        is_incomplete = ~is_observed.all(axis=1)
        information[is_incomplete] = np.tensordot(is_observed[is_incomplete], products, 1)
        return np.linalg.inv(information + np.diag(self.prior_precisions))

    def compute_missing_variances(self, is_missing: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Return the variance of the change in `transform(logs) @ weights` if the missing genes joined the estimate.

        The change in the terms has the covariance of the incomplete estimate minus that of the complete one.
        `weights` has shape (n_genes, n_scores), and the result (n_samples, n_scores).
        """
        terms = slice(self.term_count)
        covariances = self.compute_covariances(~is_missing) - self.compute_covariances(np.ones_like(is_missing[:1]))
        gradients = np.tensordot(~is_missing, self.design[:, terms, None] * weights[:, None, :], 1)
        return np.einsum("ntk,ntu,nuk->nk", gradients, covariances[:, terms, terms], gradients).clip(0)

    def compute_displacement(self, offsets: np.ndarray, scales: np.ndarray) -> np.ndarray:
        """Return the root mean square change that each sample's terms make to `gene_means`, as (n_samples, 1)."""
        return np.sqrt(((offsets + (scales - 1) * self.gene_means) ** 2).mean(axis=1, keepdims=True))

    def transform(self, logs: np.ndarray) -> np.ndarray:
        """Return (logs - offset) / scale for each sample whose displacement reaches `tolerance`, else its logs."""
        if not self.term_count:
            return logs
        offsets, scales = self.estimate_terms(logs)
        return np.where(self.compute_displacement(offsets, scales) >= self.tolerance, (logs - offsets) / scales, logs)


def compute_precision_weights(variances: np.ndarray) -> np.ndarray:
    """Return inverse variances, regularised because the smallest of many sample variances are underestimates."""
    return 1 / (variances + np.median(variances) / 5 + 1e-6)
