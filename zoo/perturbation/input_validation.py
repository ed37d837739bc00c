"""Rejects expression and placeholder values in a matrix that should hold signatures."""

import numpy as np

from zoo.data.matrix import Matrix
from zoo.data.stores import get_chunk_slices
from zoo.errors import InputError
from zoo.genes.matching import match_genes
from zoo.io.differential import MIN_PREFILTERED_GENE_COUNT
from zoo.metrics.ranks import compute_unit_ranks
from zoo.models.reference.model import ReferenceModel
from zoo.validation.read_options import format_location, format_sample
from zoo.validation.scale import detect_scale, find_expression_samples

# The Spearman correlation with the reference's mean expression is above .5 for RNA-seq and arrays, and below .3 for
# signatures. L1000 profiles have only .35, but correlate with one another at .85, where a study's signatures reach .55.
MAX_EXPRESSION_CORRELATION = 0.45
MAX_SHARED_EXPRESSION_CORRELATION, MIN_SHARED_CORRELATION, MIN_SHARED_SAMPLE_COUNT = 0.27, 0.7, 3
MIN_CORRELATED_GENE_COUNT, MAX_CORRELATED_SAMPLE_COUNT = 80, 200
# A placeholder, such as -666, has at least one of these magnitudes, and this ratio to the signature's 98th percentile.
MIN_INTEGER_PLACEHOLDER, MIN_PLACEHOLDER, MIN_PLACEHOLDER_RATIO = 99, 500, 10


def validate_signatures(matrix: Matrix, rows: np.ndarray) -> None:
    """Raise InputError unless these rows of `matrix` can be z-scores or log fold changes."""
    # A table of selected genes may list only increases. In a short table, the selection cannot be detected.
    is_selection = matrix.is_prefiltered or (matrix.is_differential and len(rows) < MIN_PREFILTERED_GENE_COUNT)
    for chunk in get_chunk_slices(matrix.shape[1], len(rows)):
        values = matrix.read(rows, chunk)
        for column in np.flatnonzero(find_expression_samples(values) & (not is_selection)):
            is_ratio = abs(np.nanmedian(values[:, column]) - 1) < 0.5
            scale = "unlogged ratios" if is_ratio else detect_scale(values[:, column])
            sample = format_sample(matrix.samples, chunk.start + column)
            raise _make_scale_error(f"{matrix.path}, {sample}: the values look like {scale}")
        if chunk.start == 0 and _correlates_with_expression(values[:, :MAX_CORRELATED_SAMPLE_COUNT], matrix, rows):
            raise _make_scale_error(f"{matrix.path}: the values rank the genes by their usual levels of expression")
        magnitudes = np.nan_to_num(np.abs(values), copy=False)
        for column in np.flatnonzero(magnitudes.max(axis=0) >= MIN_INTEGER_PLACEHOLDER):
            row = magnitudes[:, column].argmax()
            largest = magnitudes[row, column]
            # Each distinct value counts once, so the number of placeholders does not move the quantile.
            quantile = np.quantile(np.union1d(magnitudes[:, column], 0), 0.98, method="lower")
            if (largest > MIN_PLACEHOLDER or largest.is_integer()) and largest > MIN_PLACEHOLDER_RATIO * quantile:
                raise InputError(
                    f"{format_location(matrix, rows[row], chunk.start + column)}: {values[row, column]:g} is out of "
                    f"range, since 98% of the other values are within {quantile:.3g} of zero. If it marks a missing "
                    "value, replace it with an empty value."
                )


def _correlates_with_expression(values: np.ndarray, matrix: Matrix, rows: np.ndarray) -> bool:
    assert matrix.genes is not None
    builtin = ReferenceModel.load_builtin()
    indices = match_genes(matrix.genes.iloc[rows], builtin.genes)
    if (is_matched := indices >= 0).sum() < MIN_CORRELATED_GENE_COUNT:
        return False
    mean_ranks = compute_unit_ranks(builtin.get_expression_model().mean[None, indices[is_matched]])
    ranks = compute_unit_ranks(np.nan_to_num(values[is_matched].T))
    is_shared = (
        len(ranks) >= MIN_SHARED_SAMPLE_COUNT and np.median(np.vecdot(ranks[1:], ranks[:-1])) > MIN_SHARED_CORRELATION
    )
    limit = MAX_SHARED_EXPRESSION_CORRELATION if is_shared else MAX_EXPRESSION_CORRELATION
    return bool(np.median(ranks @ mean_ranks.T) > limit)


def _make_scale_error(cause: str) -> InputError:
    return InputError(
        f"{cause}, but this job takes changes: z-scores or log fold changes. For expression with controls, use "
        "`genezoo signatures` (zoo.signatures); for whole profiles, `genezoo predict builtin`. If only some columns "
        "are changes, select them with `values=`."
    )
