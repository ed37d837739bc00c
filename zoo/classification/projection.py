"""Marker selection by projecting a dense linear model onto a few genes.

1. A weighted ridge and a mixed model give dense weights. No inner cross-validation is involved.
2. Genes are selected greedily, each the one that best reproduces the dense model's scores on new samples.

Matrices of values are centred. No matrix is decomposed whose order exceeds min(n_samples, n_genes).
"""

import math

import numpy as np
from scipy.special import softmax

from zoo.classification.presets import SENSITIVE_PRESET, Preset
from zoo.classification.statistics import Standardised

POLYGENIC_FRACTIONS = (0.1, 0.3, 0.5, 0.7, 0.9)  # a flat prior on the variance that many small effects explain
PRIOR_SAMPLE_COUNT = 50  # with this many samples, the covariances between genes are shrunk by half
MIN_GAIN = 0.002  # the fraction of the dense scores' variance that a further gene must reproduce


def fit_panel_weights(standardised: Standardised, contrasts: np.ndarray, preset: Preset) -> np.ndarray:
    """Return weights of shape (n_genes, n_contrasts) that are zero for all genes but the markers."""
    values, (sample_count, gene_count) = standardised.values, standardised.values.shape
    targets = ((contrasts - contrasts.mean(axis=0)) / contrasts.std(axis=0)).T.astype(values.dtype)
    eigenvalues, rotated, rotated_targets = rotate_to_eigenbasis(values, targets)
    eigenvalues = np.maximum(eigenvalues, 1e-9).astype(values.dtype)
    dense_weights = fit_weighted_ridge(values, targets, preset)
    if preset.use_mixed_model:
        variance, max_effect_count = float(standardised.variances.mean()), round(np.sqrt(2 * sample_count))
        kernel_eigenvalues = eigenvalues / (variance * gene_count)
        dense_weights += fit_mixed_model(rotated, kernel_eigenvalues, rotated_targets, variance, max_effect_count)
        dense_weights /= 2
    # Components below the median eigenvalue are gene-specific noise, which does not recur in new samples.
    shrinkage = np.maximum(1 - np.median(eigenvalues) / eigenvalues, 0) / (sample_count + PRIOR_SAMPLE_COUNT)
    factors = (rotated * np.sqrt(shrinkage)[:, None])[: min(gene_count, len(rotated))]
    # n samples support about sqrt(n) coefficients, and more classes need more genes.
    max_gene_count = round(np.sqrt(2 * sample_count * max(len(targets) - 1, 1)))
    return project_weights(factors, standardised.variances, dense_weights.T, max_gene_count)


def rotate_to_eigenbasis(values: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the n - 1 eigenvalues of X X' that remain after centring, and `values` and `targets` in their basis.

    The shapes are (n - 1,), (n - 1, n_genes) and (n_contrasts, n - 1). Rows past n_genes are zero.
    """
    sample_count, gene_count = values.shape
    if gene_count >= sample_count - 1:
        # Subtracting 1 makes the constant vector's eigenvalue negative, so that it sorts first.
        eigenvalues, basis = np.linalg.eigh((values @ values.T).astype(float) - 1)
        basis = basis[:, 1:].astype(values.dtype)
        return eigenvalues[1:], basis.T @ values, targets @ basis
    # X' X has the same non-zero eigenvalues. At 10,000 x 2,000, decomposing it is four times faster than an SVD.
    eigenvalues, loadings = np.linalg.eigh((values.T @ values).astype(float))
    is_nonzero = eigenvalues > np.finfo(values.dtype).eps * eigenvalues.max()
    singular_values = np.sqrt(eigenvalues * is_nonzero)
    coordinates = (targets @ values) @ loadings * is_nonzero / np.where(is_nonzero, singular_values, 1)
    # Of a target's component in the null space, only the norm matters.
    null_norms = np.sqrt(np.maximum((targets**2).sum(axis=1) - (coordinates**2).sum(axis=1), 0))
    nullity = sample_count - 1 - gene_count
    return (
        np.pad(singular_values**2, (0, nullity)),
        np.pad((loadings * singular_values).T.astype(values.dtype), ((0, nullity), (0, 0))),
        np.pad(np.column_stack([coordinates, null_norms]).astype(values.dtype), ((0, 0), (0, nullity - 1))),
    )


def fit_mixed_model(
    rotated: np.ndarray, eigenvalues: np.ndarray, targets: np.ndarray, gene_variance: float, max_effect_count: int
) -> np.ndarray:
    """Return the posterior mean weights (n_contrasts, n_genes) of y = sparse effects + polygenic effects + noise.

    With polygenic fraction h, the last two terms have covariance h K + (1 - h) I, where
    K = X X' / (gene_variance * n_genes). That is diagonal in the eigenbasis of K, so each gene's Bayes factor has a
    closed form, and the marginal likelihood weights the values of h.

    The result is exact for at most one sparse effect. While the evidence favours an effect, another is sought in the
    residuals, up to `max_effect_count`.
    """
    row_count, gene_count = rotated.shape
    fractions = np.array(POLYGENIC_FRACTIONS, dtype=rotated.dtype)[:, None]
    precisions = 1 / (fractions * eigenvalues + 1 - fractions)  # (n_fractions, row_count)
    rotated = rotated[:gene_count]  # the remaining rows are zero
    rank = len(rotated)
    information = precisions[:, :rank] @ rotated**2 + gene_variance
    log_priors = -np.log(information / gene_variance) / 2 - math.log(gene_count)
    weights = []
    for target in targets:
        log_evidence = np.log(precisions).sum(axis=1) / 2 - row_count / 2 * np.log(precisions @ target**2)
        residuals, sparse_effects = np.tile(target, (len(fractions), 1)), np.zeros_like(information)
        for _ in range(max_effect_count):
            cross_products = (precisions * residuals)[:, :rank] @ rotated
            effects = cross_products / information
            explained = effects * cross_products / (precisions * residuals**2).sum(axis=1, keepdims=True)
            log_factors = log_priors - row_count / 2 * np.log1p(-np.minimum(explained, 1 - 1e-6))
            max_log_factor = log_factors.max(axis=1, keepdims=True)
            factors = np.exp(np.maximum(log_factors - max_log_factor, -50))  # subnormal float32 numbers are slow
            log_normaliser = np.logaddexp(0, max_log_factor[:, 0] + np.log(factors.sum(axis=1)))
            effects *= factors * np.exp(np.maximum(max_log_factor - log_normaliser[:, None], -20))
            sparse_effects += effects
            residuals[:, :rank] -= effects @ rotated.T
            log_evidence += log_normaliser
            if softmax(log_evidence) @ np.exp(-log_normaliser) > 0.5:  # the posterior probability of no effect
                break
        polygenic_effects = fractions / (gene_variance * gene_count) * ((precisions * residuals)[:, :rank] @ rotated)
        weights.append(softmax(log_evidence) @ (sparse_effects + polygenic_effects))
    return np.array(weights)


def fit_weighted_ridge(values: np.ndarray, targets: np.ndarray, preset: Preset = SENSITIVE_PRESET) -> np.ndarray:
    """Return ridge weights (n_contrasts, n_genes) whose prior SD grows with a gene's covariance with the target.

    The ridge spreads weight over many good markers, whereas the mixed model concentrates it on the best.
    """
    gene_gram = values.T @ values if len(values) >= values.shape[1] else None
    weights = []
    for target in targets:
        covariances = target @ values
        relevance = np.abs(covariances) ** preset.relevance_power + 1e-6
        if gene_gram is None:
            weighted = values * relevance
            gram, rhs = (weighted @ weighted.T).astype(float), target
        else:
            gram, rhs = gene_gram * np.outer(relevance.astype(float), relevance), covariances * relevance
        gram[np.diag_indices_from(gram)] += preset.ridge_penalty * np.trace(gram) / len(values)
        solution = np.linalg.solve(gram, rhs).astype(values.dtype)
        weights.append(relevance * (solution @ weighted if gene_gram is None else solution))
    return np.array(weights)


def project_weights(
    factors: np.ndarray, variances: np.ndarray, dense_weights: np.ndarray, max_gene_count: int
) -> np.ndarray:
    """Return the w with at most `max_gene_count` non-zero rows that greedily minimises (w - d)' S (w - d).

    w and d = `dense_weights` have shape (n_genes, n_contrasts). The gene covariance S is factors' factors off the
    diagonal and `variances` on it; the sample covariance would let a few genes match the training scores by chance.
    The algorithm is a Cholesky factorisation of S whose pivots are the selected genes.
    """
    unique_variances = variances - np.einsum("ij,ij->j", factors, factors)
    rhs = ((factors @ dense_weights).T @ factors).T + unique_variances[:, None] * dense_weights
    contrast_weights = 1 / np.maximum((rhs * dense_weights).sum(axis=0), 1e-30) / dense_weights.shape[1]
    residuals, residual_variances = rhs.T.copy(), variances.copy()
    cholesky = np.zeros((max_gene_count, len(variances)), factors.dtype)
    panel: list[int] = []
    for step in range(min(max_gene_count, len(variances))):
        gains = np.dot(contrast_weights, residuals**2) / np.maximum(residual_variances, 1e-9)
        gains[panel] = 0
        gene = int(gains.argmax())
        if gains[gene] < MIN_GAIN:
            break
        column, pivot = factors[:, gene] @ factors, np.sqrt(residual_variances[gene])
        column[gene] = variances[gene]
        cholesky[step] = (column - cholesky[:step, gene] @ cholesky[:step]) / pivot
        residuals -= np.outer(residuals[:, gene] / pivot, cholesky[step])
        residual_variances -= cholesky[step] ** 2
        panel.append(gene)
    panel_factor = cholesky[: len(panel), panel].astype(float)
    weights = np.zeros(dense_weights.shape)
    weights[panel] = np.linalg.solve(panel_factor.T @ panel_factor, rhs[panel])
    return weights
