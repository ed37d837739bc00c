"""The splits of a tournament, prepared so that neither sequencing depth nor a platform's scale decides it."""

import logging
from dataclasses import replace

import numpy as np

from zoo.classification.cross_validation import CrossValidationSplits
from zoo.classification.dataset import Dataset
from zoo.classification.splits import get_study_rows
from zoo.classification.statistics import compute_median_std
from zoo.classification.study_normalisation import NormalisedStudy
from zoo.errors import InputError
from zoo.metrics.auroc import compute_auroc

log = logging.getLogger("genezoo")


def split_within_study(dataset: Dataset, count: int, seed: int) -> CrossValidationSplits:
    """Return `count` resamples of one study. Counts are converted to depth-normalised logs; other values are not."""
    data, study = dataset.data, NormalisedStudy(dataset.data.values)
    if study.has_low_counts:
        log.info("%s contains counts, so the entrants receive depth-normalised logs.", dataset.name)
        data = replace(data, values=study.logs[:, study.is_usable])
    return CrossValidationSplits.from_data(data, count, seed, dataset.name)


def split_across_studies(dataset: Dataset, count: int, seed: int) -> dict[str, CrossValidationSplits]:
    """Return, by study name, `count` splits that train on three quarters of that study and test on all the others.

    The values are normalised logs, with each study's gene means and median SD matched to the training study's.
    """
    data, class_count = dataset.data, len(dataset.classes)
    study_rows = dict(zip(dataset.study_names, get_study_rows(data.studies), strict=True))
    for name, rows in study_rows.items():
        if len(np.unique(data.codes[rows])) < class_count:
            raise InputError(f"{name} lacks a class that another study has. Name the shared classes in `classes=`.")
    studies = [NormalisedStudy(data.values[rows]) for rows in study_rows.values()]
    logs = [study.logs[:, np.all([other.is_usable for other in studies], axis=0)] for study in studies]
    standardised = np.vstack([(values - values.mean(axis=0)) / compute_median_std(values) for values in logs])
    groups, splits_by_study = np.arange(len(data.codes)) if data.groups is None else data.groups, {}
    for (name, rows), values in zip(study_rows.items(), logs, strict=True):
        test = np.random.default_rng(seed).permutation(np.flatnonzero(~np.isin(groups, groups[rows])))
        if len(np.unique(data.codes[test])) < class_count:
            raise InputError(f"The other studies duplicate the samples of {name}, so a class has no test samples.")
        indices = np.arange(len(data.codes))[rows]
        resamples = CrossValidationSplits.from_data(data.select_rows(indices), count, seed, name).splits
        aligned = replace(data, values=standardised * compute_median_std(values) + values.mean(axis=0))
        splits = [(indices[train], test) for train, _ in resamples]
        splits_by_study[name] = CrossValidationSplits(aligned, splits, is_external=True)
    return splits_by_study


def compute_mean_study_auroc(codes: np.ndarray, studies: np.ndarray, scores: np.ndarray) -> float:
    """Return the mean AUROC of the studies that have at least two classes."""
    study_rows = [rows for rows in get_study_rows(studies) if np.ptp(codes[rows])]
    return float(np.mean([compute_auroc(codes[rows], scores[rows]) for rows in study_rows]))
