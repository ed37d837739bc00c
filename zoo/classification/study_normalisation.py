"""Normalisation of whole studies by all their genes, and their pooling on one scale."""

from dataclasses import replace

import numpy as np

from zoo.classification.log_transform import GeneRange, estimate_noise_floor, log_transform, subsample_values
from zoo.classification.normalisation_genes import NormalisationCost
from zoo.classification.preprocessor import StudyPreprocessor
from zoo.classification.sample_normaliser import OFFSET, OFFSET_AND_SCALE, SampleNormaliser, compute_precision_weights
from zoo.classification.statistics import compute_class_means, compute_median_std, find_varying_genes, get_row_chunks
from zoo.validation.scale import Scale, detect_scale, is_log_of_counts

# A shorter gene list may be a selected signature, whose offset is the signal. Sequencing depth never is.
MIN_NORMALISED_GENE_COUNT = 100
MIN_COUNTED_GENE_COUNT = 10
MAX_OFFSET_STD = 0.75  # in median gene SDs; the offsets of normalised studies vary by less than half of this
TOLERANCE_FACTOR = 1.5  # times the largest training displacement, so that a study's own samples are left unchanged
COUNT_PSEUDOCOUNT = 0.5  # with it, the mean log of a Poisson count is nearly linear in log depth
MIN_READ_COUNT = 10  # a gene with a lower mean in the shallow samples still reveals their depth after normalisation
SHALLOW_FRACTION = 0.1  # the floor ignores this fraction of the shallowest samples, so that one failure cannot set it
MAX_NORMALISATION_GENE_COUNT = 2
MAX_NORMALISATION_GENE_COUNT_FOR_COUNTS = 8


class NormalisedStudy:
    """One study's float32 `logs`, imputed, with each sample normalised by all genes.

    Unless `force` is set, logs whose samples have nearly equal offsets are taken to be normalised already.
    """

    def __init__(self, values: np.ndarray, force: bool = True) -> None:
        noise_floor, gene_count = estimate_noise_floor(values), values.shape[1]
        is_logged, subsample = noise_floor is None, subsample_values(values)
        is_counts = is_log_of_counts(subsample) if is_logged else detect_scale(subsample) is Scale.COUNTS
        self.is_counts = is_counts and gene_count >= MIN_COUNTED_GENE_COUNT
        self.has_low_counts = self.is_counts and (noise_floor or 0) <= 1
        self.pseudocount = None if is_logged else COUNT_PSEUDOCOUNT * self.has_low_counts
        logs = log_transform(values, self.pseudocount)
        pseudocount = self.pseudocount or 0
        self.floor = float(np.log2(noise_floor + pseudocount) if noise_floor else np.fmin.reduce(logs, axis=None))
        term_count = OFFSET_AND_SCALE if is_logged and not self.is_counts else OFFSET
        self.normaliser = SampleNormaliser.from_logs(logs, self.floor, term_count)
        self.is_normalised = self.is_counts or (
            gene_count >= MIN_NORMALISED_GENE_COUNT and (force or not is_logged or self._has_uneven_offsets(logs))
        )
        if self.is_normalised:
            offsets, scales = self.normaliser.estimate_terms(logs)
            # A value at the floor does not follow its sample's offset. Normalisation would make it reveal the offset.
            self.floor = float(np.quantile((self.floor - offsets) / scales, 1 - SHALLOW_FRACTION))
            logs -= offsets.astype(logs.dtype)
            logs /= scales.astype(logs.dtype)
        self.logs = np.maximum(logs, self.floor, out=logs)
        GeneRange.fit_and_impute(logs)
        self.is_varying = find_varying_genes(values) & find_varying_genes(logs)
        self.is_usable = ~np.isnan(np.fmax.reduce(values))
        if self.has_low_counts:
            totals = np.sum([np.exp2(logs[rows] - self.floor).sum(axis=0) for rows in get_row_chunks(logs)], axis=0)
            has_enough_reads = totals / len(logs) * (1 + pseudocount) >= MIN_READ_COUNT
            self.is_usable &= has_enough_reads | (not has_enough_reads.any())

    def _has_uneven_offsets(self, logs: np.ndarray) -> bool:
        if not self.normaliser.term_count:
            return False
        offsets = self.normaliser.select_terms(OFFSET).estimate_terms(logs)[0]
        precisions = self.normaliser.precision_weights
        return bool(offsets.std() * np.sqrt(np.median(precisions[precisions > 0])) > MAX_OFFSET_STD)


class TrainingStudy(NormalisedStudy):
    """A normalised study with labels. `pool_studies` sets its `scale` and `offset`."""

    def __init__(self, values: np.ndarray, codes: np.ndarray, force: bool) -> None:
        super().__init__(values, force)
        self.values, self.codes = values, codes
        self.class_means = compute_class_means(self.logs, codes)
        self.scale, self.offset = 1.0, np.zeros(values.shape[1])

    def get_normalisation_cost(
        self, markers: np.ndarray, weights: np.ndarray, is_candidate: np.ndarray
    ) -> NormalisationCost:
        """Return the cost for `weights` (n_markers, n_classes). `is_candidate` masks the genes that may be added."""
        class_rows = np.unique(self.codes, return_inverse=True)[1]
        chunks = (self.logs[rows] - self.class_means[class_rows[rows]] for rows in get_row_chunks(self.logs))
        variances = np.sum([np.einsum("ij,ij->j", chunk, chunk) for chunk in chunks], axis=0) / len(self.logs)
        is_used = (self.normaliser.precision_weights > 0) & is_candidate
        precisions, means = np.zeros(len(is_used)), self.logs.mean(axis=0, dtype=float)
        if is_used.any():
            precisions[is_used] = compute_precision_weights(variances[is_used])
        normaliser = SampleNormaliser(self.normaliser.term_count, means, precisions, (self.class_means - means).T)

        marker_logs, weights = self.logs[:, markers], weights - weights.mean(axis=1, keepdims=True)
        residual_scores = (marker_logs - self.class_means[:, markers][class_rows]) @ weights
        weights /= np.sqrt(residual_scores.var(axis=0).sum() + 1e-12)
        corrections = np.maximum(log_transform(self.values[:, markers], self.pseudocount), self.floor) - marker_logs
        unnormalised_variance = float((np.nan_to_num(corrections) @ weights).var(axis=0).sum())
        # The samples of a study that was normalised already gain nothing from further genes.
        max_gene_count = MAX_NORMALISATION_GENE_COUNT_FOR_COUNTS if self.is_counts else MAX_NORMALISATION_GENE_COUNT
        max_gene_count *= self.is_normalised
        return NormalisationCost(normaliser, markers, weights, unnormalised_variance, max_gene_count, self.is_counts)

    def fit_preprocessor(self, panel: np.ndarray, normaliser: SampleNormaliser) -> StudyPreprocessor:
        """Return the preprocessing of the gene indices `panel`. `normaliser` is for all genes."""
        normaliser = normaliser.select_genes(panel)
        logs = log_transform(self.values[:, panel], self.pseudocount, dtype=np.float64)
        if normaliser.term_count and not self.is_normalised:
            displacements = normaliser.compute_displacement(*normaliser.estimate_terms(logs))
            normaliser = replace(normaliser, tolerance=TOLERANCE_FACTOR * float(displacements.max()))
        gene_range = GeneRange.fit_and_impute(np.maximum(normaliser.transform(logs), self.floor))
        return StudyPreprocessor(self.pseudocount, self.floor, normaliser, gene_range, self.scale, self.offset[panel])


def pool_studies(studies: list[TrainingStudy], genes: np.ndarray) -> np.ndarray:
    """Return the studies' logs of `genes`, stacked and on one scale, and set each study's `scale` and `offset`.

    The scales equalise the studies' median gene SDs. A gene's offsets are the study terms of a least-squares fit of
    study + class, so that a study's class proportions do not enter its offset.
    """
    parts = [study.logs if len(genes) == study.logs.shape[1] else study.logs.take(genes, axis=1) for study in studies]
    if len(studies) == 1:
        return parts[0]
    stds = np.array([compute_median_std(part) for part in parts])
    scales = np.median(stds) / stds
    strata = [
        (index, code, size)
        for index, study in enumerate(studies)
        for code, size in zip(*np.unique(study.codes, return_counts=True), strict=True)
    ]
    study_codes, class_codes, sizes = np.array(strata).T
    design = np.hstack([np.eye(len(studies))[study_codes], np.eye(class_codes.max() + 1)[class_codes]])
    means = np.vstack([study.class_means * scale for study, scale in zip(studies, scales, strict=True)])
    row_weights = np.sqrt(sizes)[:, None]
    study_terms = (np.linalg.pinv(design * row_weights) @ (means * row_weights))[: len(studies)]
    pooled = np.vstack(parts)
    blocks = np.split(pooled, np.cumsum([len(part) for part in parts[:-1]]))
    for study, block, scale, term in zip(studies, blocks, scales, study_terms, strict=True):
        study.scale, study.offset = float(scale), study_terms.mean(axis=0) - term
        block *= study.scale
        block += study.offset[genes]
    return pooled
