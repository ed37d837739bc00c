"""Decides which genes are landmarks."""

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from zoo.data.matrix import Matrix
from zoo.data.training import MAX_LANDMARKS
from zoo.errors import InputError
from zoo.genes.columns import get_landmark_flags
from zoo.genes.matching import match_genes
from zoo.genes.table import GeneTable
from zoo.messages import format_truncated_list
from zoo.validation.read_options import ReadOptions, make_no_match_error, read_first_samples

MIN_L1000_LANDMARK_COUNT = 500  # a data set with fewer of the 978 landmarks is not treated as L1000

logger = logging.getLogger("genezoo")


def select_landmarks(
    training: Matrix, measured: Sequence[Matrix], options: ReadOptions, landmark_count: int | None
) -> np.ndarray:
    """Return a mask of the landmarks among the genes of `training`.

    They are the first of these that is defined: the flagged genes, the genes named in `measured`, the first
    `landmark_count` rows (by default, as many as `measured` has), and the L1000 landmarks.
    """
    for matrix in measured:
        options.should_match_by_name(training.genes, training.path, matrix)
    genes = training.genes
    mask = None if genes is None else options.get_landmark_flags(genes)
    if genes is not None and mask is not None and not mask.any():
        raise InputError(
            f"{training.path} has none of the gene table's landmarks. Its ids look like "
            f"{format_truncated_list(genes.index[:3])}; give a gene table that has a column of such ids."
        )
    if mask is None and genes is not None and measured:
        mask = find_measured_genes(genes, training.path, measured, options)
    if mask is None and (landmark_count or measured):
        mask = np.arange(training.shape[0]) < (landmark_count or measured[0].shape[0])
    if mask is None and genes is not None:
        mask = _find_l1000_landmarks(genes)
    if mask is None:
        raise InputError(
            f"The landmarks among the genes of {training.path} are not specified. Give the offline set, `genes=` a "
            "table that flags them, or `n_landmarks=` if they are its first rows."
        )
    validate_landmark_count(mask, training.path)
    return mask


def find_measured_genes(
    genes: pd.DataFrame, source: Path | str, measured: Sequence[Matrix], options: ReadOptions
) -> np.ndarray:
    """Return a mask of the `genes` that have values in `measured`. A matrix with landmark flags takes precedence."""
    matrix = next((matrix for matrix in measured if get_landmark_flags(matrix.genes) is not None), measured[0])
    assert matrix.genes is not None
    flags = options.get_landmark_flags(matrix.genes)
    if flags is None and (len(matrix.genes) > MAX_LANDMARKS or (match_genes(genes, matrix.genes) >= 0).all()):
        flags = _find_l1000_landmarks(matrix.genes)  # the Broad's files contain inferred genes too, often unflagged
    has_values = ~np.isnan(read_first_samples(matrix)).all(axis=1)
    measured_genes = matrix.genes[has_values if flags is None else has_values & flags]
    mask = match_genes(genes, measured_genes, options.gene_table) >= 0
    if not mask.any():
        raise make_no_match_error(genes, source, matrix)
    if dropped_count := len(measured_genes) - mask.sum():
        logger.warning(
            f"{matrix.path}: dropped {dropped_count:,} of its {len(measured_genes):,} landmarks, which {source} lacks."
        )
    return mask


def validate_landmark_count(mask: np.ndarray, source: Path | str) -> None:
    if mask.all():
        raise InputError(
            f"All {len(mask):,} genes of {source} would be landmarks, which leaves none to infer. The training set "
            "comes first and contains landmarks and targets; check the order of the arguments. If the other file "
            "contains more than landmarks, give `genes=` a table that flags them."
        )
    if mask.sum() > MAX_LANDMARKS:
        raise InputError(
            f"{mask.sum():,} genes of {source} would be landmarks, and the limit is {MAX_LANDMARKS:,}. Give only the "
            "measured genes, or give `genes=` a table that flags the landmarks."
        )


def _find_l1000_landmarks(genes: pd.DataFrame) -> np.ndarray | None:
    flags = GeneTable.load_builtin().get_landmark_flags(genes)
    return flags if flags is not None and flags.sum() >= MIN_L1000_LANDMARK_COUNT else None
