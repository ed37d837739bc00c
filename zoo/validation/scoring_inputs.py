"""Reads a prediction, its truth and the baseline scores, with their genes and samples aligned."""

import logging
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from zoo.data.frames import to_matrix
from zoo.data.matrix import Matrix
from zoo.errors import InputError
from zoo.io.reading import open_raw_matrix
from zoo.messages import format_truncated_list
from zoo.validation.pairing import pair_samples
from zoo.validation.read_options import ReadOptions, format_gene, format_location, select_genes

SCORE_COLUMN_NAMES = ("score_raw", "scoreraw", "score_test", "score")

logger = logging.getLogger("genezoo")


def read_for_scoring(
    prediction: Path,
    truth: Path,
    ref_scores: Path | None,
    options: ReadOptions | None = None,
    samples_as_rows: bool = False,
) -> tuple[np.ndarray, np.ndarray, np.ndarray | None, pd.DataFrame | None]:
    """Return the predicted and observed values, shape (n_genes, n_samples), the baseline scores and the genes.

    Flagged landmarks are not scored. The values are float64, because rounding to float32 can create ties in the ranks.
    """
    options = options or ReadOptions()
    predicted, observed = (open_raw_matrix(Path(path), use_float64=True) for path in (prediction, truth))
    if samples_as_rows:
        predicted, observed = predicted.transpose(), observed.transpose()
    predicted = options.open(predicted, "prediction", observed.genes)
    observed = options.open(observed, "truth", predicted.genes)
    truth_rows = options.match_rows(predicted.genes, predicted.shape[0], predicted.path, observed)
    is_scored = truth_rows >= 0
    is_landmark = None if predicted.genes is None else options.get_landmark_flags(predicted.genes)
    if is_landmark is not None and (is_scored & ~is_landmark).any():
        is_scored &= ~is_landmark
    rows = np.flatnonzero(is_scored)
    if len(rows) < max(predicted.shape[0], observed.shape[0]):
        logger.warning(
            f"Scoring {len(rows):,} genes. Dropped {predicted.shape[0] - len(rows):,} of {predicted.path} and "
            f"{observed.shape[0] - len(rows):,} of {observed.path}, which are landmarks or are not in both files."
        )
    columns, truth_columns = pair_samples(predicted, observed, options)
    genes = select_genes(predicted.genes, rows)
    return (
        _read_complete_values(predicted, rows, columns),
        _read_complete_values(observed, truth_rows[rows], truth_columns),
        read_baseline_scores(Path(ref_scores), genes, len(rows), options, prediction) if ref_scores else None,
        genes,
    )


def _read_complete_values(matrix: Matrix, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    has_all_columns = np.array_equal(columns, np.arange(matrix.shape[1]))
    values = matrix.read(rows) if has_all_columns else matrix.read(rows, columns)
    if np.isnan(values).any():
        row, column = np.argwhere(np.isnan(values))[0]
        raise InputError(
            f"{format_location(matrix, rows[row], columns[column])}: the value is missing, and scoring needs every "
            "value. Impute it, or remove the gene or the sample."
        )
    return values


def read_baseline_scores(
    ref_scores: Any,
    genes: pd.DataFrame | None,
    gene_count: int,
    options: ReadOptions,
    source: Path,
    landmark_count: int | None = None,
) -> np.ndarray:
    """Return the baseline's ScoreRaw for the genes of `source`. `ref_scores` is a path, a Series or a sequence."""
    if isinstance(ref_scores, str | PathLike):
        matrix = open_raw_matrix(ref_scores, use_float64=True)
    else:
        row = ref_scores.to_frame().T if isinstance(ref_scores, pd.Series) else np.reshape(ref_scores, (1, -1))
        matrix = to_matrix(row, "ref_scores")
    if matrix.shape[0] == 1 < matrix.shape[1]:
        matrix = matrix.transpose()
    matrix = replace(options, log=()).open(matrix, "truth", n_landmarks=landmark_count)
    column_names = [] if matrix.samples is None else [name.lower() for name in matrix.samples.index]
    columns = [column_names.index(name) for name in SCORE_COLUMN_NAMES if name in column_names]
    if matrix.shape[1] > 1 and not columns:
        raise InputError(
            f"{matrix.path} has {matrix.shape[1]:,} columns, but reference scores are one number for each gene, with a "
            "decimal point. Check the order of the arguments, or name their column score_raw."
        )
    rows = options.match_rows(genes, gene_count, source, matrix)
    if genes is not None and (rows < 0).any():
        absent_ids = format_truncated_list(genes.index[rows < 0])
        raise InputError(f"{matrix.path} has no score for {absent_ids}. Give one for every target gene.")
    scores = matrix.read(rows, columns[:1] or [0])[:, 0]
    if (invalid := np.flatnonzero(~((scores >= 0) & (scores <= 1)))).size:
        raise InputError(
            f"{matrix.path}, {format_gene(genes, invalid[0])}: {scores[invalid[0]]:g} is not a ScoreRaw, which ranges "
            "from 0 to 1. Check that this is the file of reference scores."
        )
    return scores
