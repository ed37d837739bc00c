"""The checks of samples that every interface applies: invalid values, mixed scales, duplicates and confounding."""

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from zoo.chunks import get_strided_slice
from zoo.classification.log_transform import estimate_noise_floor, log_above_floor, subsample_values
from zoo.classification.splits import are_classes_comparable, get_study_rows
from zoo.classification.statistics import encode_one_hot, find_varying_genes
from zoo.errors import InputError
from zoo.messages import format_truncated_list
from zoo.metrics.auroc import compute_auroc
from zoo.validation.duplicates import MAX_COMPARED_GENE_COUNT, label_duplicates
from zoo.validation.scale import MIN_UNLOGGED_MAXIMUM, MIN_VALUE_COUNT, detect_scale, find_mixed_scale_samples
from zoo.validation.values import compute_max_valid_value

MAX_VALUE = 1e15  # no assay comes near it, and its square is a finite float32
MIN_CONFOUNDED_AUROC = 0.75  # of predicting the class from the study alone

log = logging.getLogger("genezoo")


def check_magnitude(
    values: np.ndarray, samples: Sequence[str], genes: pd.DataFrame | None, source: Path | str, limit: float = MAX_VALUE
) -> None:
    """Raise InputError, naming the sample and the gene, if an absolute value exceeds `limit`."""
    if max(np.fmax.reduce(values, None, initial=0), -np.fmin.reduce(values, None, initial=0)) > limit:
        sample, gene = np.argwhere(np.abs(values) > limit)[0]
        raise InputError(
            f"{source}: sample {samples[sample]} has {values[sample, gene]:g} for gene "
            f"{gene + 1 if genes is None else genes.index[gene]}, which exceeds the limit of {limit:g} for these data. "
            "Correct the value or, if it is a placeholder for a missing value, leave it empty."
        )


def check_values(
    values: np.ndarray, samples: Sequence[str], genes: pd.DataFrame | None, studies: np.ndarray, source: Path | str
) -> None:
    """Raise InputError if a study mixes logged and unlogged samples, or has a placeholder such as -9999 among logs."""
    check_magnitude(values, samples, genes, source)
    for rows in get_study_rows(studies) if values.shape[1] >= MIN_VALUE_COUNT else []:
        study_values, names = values[rows], np.array(samples)[rows]
        subsample = subsample_values(study_values)
        is_logged = not detect_scale(subsample).is_unlogged
        if (is_mixed := find_mixed_scale_samples(study_values.T)).any():
            is_higher = np.nanmax(study_values[is_mixed]) > np.nanmedian(np.fmax.reduce(study_values, axis=1))
            raise InputError(
                f"{source}: the values of {format_truncated_list(names[is_mixed])} are "
                f"{'unlogged' if is_higher else 'logged'}, unlike those of the other samples. "
                "Put all samples on one scale, or remove those samples."
            )
        if is_logged:
            limit = max(compute_max_valid_value(subsample), MIN_UNLOGGED_MAXIMUM)
            check_magnitude(study_values, names.tolist(), genes, source, limit)


def merge_duplicate_groups(
    values: np.ndarray, groups: np.ndarray | None, studies: np.ndarray, samples: Sequence[str], source: Path | str
) -> np.ndarray | None:
    """Return group codes in which duplicate samples share a group, or None if there are no groups or duplicates."""
    sample_count, duplicate_codes = len(values), _label_duplicates(values, studies)
    group_codes = np.arange(sample_count) if groups is None else np.unique(groups, return_inverse=True)[1]
    edges = np.ones(sample_count), (group_codes, sample_count + duplicate_codes)
    components = connected_components(coo_array(edges, shape=(2 * sample_count,) * 2), directed=False)[1]
    merged_codes = np.unique(components[group_codes], return_inverse=True)[1]
    if merged_codes.max() == group_codes.max():
        return None if groups is None else group_codes
    duplicates = [names for names in pd.Series(samples).groupby(duplicate_codes).agg(list) if len(names) > 1]
    log.warning(
        "%s: some samples are duplicates, such as %s. Duplicates count once, and stay on one side of every split.",
        *(source, "; ".join(" = ".join(names[:3]) for names in duplicates[:3])),
    )
    return merged_codes


def _label_duplicates(values: np.ndarray, studies: np.ndarray) -> np.ndarray:
    """Return one code for each set of duplicates. Varying genes are compared, on a log scale in every study."""
    genes = np.flatnonzero(find_varying_genes(values))
    if not genes.size:
        return np.zeros(len(values), int)
    logs = values[:, genes[get_strided_slice(len(genes), MAX_COMPARED_GENE_COUNT)]].astype(np.float32)
    for rows in get_study_rows(studies):
        logs[rows] = log_above_floor(logs[rows], estimate_noise_floor(logs[rows]))
    return label_duplicates(logs.T)


def check_confounding(codes: np.ndarray, studies: np.ndarray, study_names: Sequence[str], source: Path | str) -> None:
    """Raise InputError if the classes cannot be compared within studies, and warn if study predicts class well."""
    if not np.ptp(studies):
        return
    if not are_classes_comparable(codes, studies):
        raise InputError(
            f"{source}: study and class are completely confounded. No study contains the classes together, so their "
            "difference may be a batch effect. Add a study that does, and spell each class the same in all studies."
        )
    counts = encode_one_hot(studies).T.astype(int) @ encode_one_hot(codes)
    auroc = compute_auroc(codes, (counts / counts.sum(axis=1, keepdims=True))[studies])
    incomplete_studies = np.array(study_names)[~counts.all(axis=1)]
    if incomplete_studies.size or auroc >= MIN_CONFOUNDED_AUROC:
        detail = f", and a class is absent from {format_truncated_list(incomplete_studies.astype(str))}"
        log.warning(
            "%s: study and class are confounded. The study alone predicts the class with an AUROC of %.2f%s. "
            "Only differences within studies are learned.",
            *(source, auroc, detail if incomplete_studies.size else ""),
        )


def warn_of_unlabelled(names: list[str], source: str) -> None:
    if names:
        log.warning(
            "Excluded %d samples that have no label in %s: %s.", len(names), source, format_truncated_list(names)
        )
