"""Whether a sample's missing panel genes could change its predicted class."""

import numpy as np

from zoo.classification.sample_normaliser import SampleNormaliser

NORMALISATION_ERROR_STDS = 3  # bounds the change that the missing genes would make to a sample's normalisation


def compute_missing_ratios(
    is_missing: np.ndarray,
    scores: np.ndarray,
    weights: np.ndarray,
    deviations: np.ndarray,
    normaliser: SampleNormaliser | None = None,
) -> np.ndarray:
    """Return, for each sample, the largest fraction of a margin between classes that its missing genes could remove.

    Above 1, they could change the predicted class. `scores` (n_samples, n_classes) are linear in the genes, with
    `weights` (n_genes, n_classes). `deviations` (n, n_genes) holds the extreme differences of each gene from its
    imputed value. If the panel normalised the samples, a missing gene also adds error to the terms of `normaliser`.
    """
    ratios, predicted_codes, is_incomplete = np.zeros(len(scores)), scores.argmax(axis=1), is_missing.any(axis=1)
    for code in np.unique(predicted_codes[is_incomplete]):
        rows = np.flatnonzero(is_incomplete & (predicted_codes == code))
        weight_differences = weights - weights[:, [code]]
        max_losses = is_missing[rows] @ (deviations[:, :, None] * weight_differences).max(axis=0)
        if normaliser and normaliser.term_count:
            variances = normaliser.compute_missing_variances(is_missing[rows], weight_differences)
            max_losses += NORMALISATION_ERROR_STDS * np.sqrt(variances)
        margins = scores[rows, code, None] - scores[rows]
        ratios[rows] = (max_losses / np.maximum(margins, 1e-12)).max(axis=1)
    return ratios
