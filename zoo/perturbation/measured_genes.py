"""Determines which rows of a matrix were measured, and matches them to a model's genes."""

import logging
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from zoo.chunks import get_strided_slice
from zoo.data.annotations import make_annotation_frame
from zoo.data.matrix import Matrix
from zoo.errors import InputError
from zoo.genes.columns import get_landmark_flags
from zoo.genes.identifiers import GeneIdentifiers
from zoo.genes.matching import get_symbols, match_genes
from zoo.genes.table import GeneTable
from zoo.messages import format_count, format_truncated_list
from zoo.perturbation.models import ExpansionModel

# The Broad's files have 9,196 or more inferred genes beside the landmarks, often without flags. They hold either the
# L1000 genes alone or the probes of the Affymetrix U133A array.
MAX_PANEL_SIZE, MIN_L1000_FRACTION, BROAD_PROBE_COUNT = 9000, 0.95, 22_268
LAYOUT_TEST_SIZE = 20  # the number of columns that are searched for missing values
MAX_MEASURED_COUNT = 15_000  # memory is quadratic in this
ID_COLUMNS = ("symbol", "symbol_2020", "current_symbol", "ensembl_id")

log = logging.getLogger("genezoo")


@dataclass(frozen=True, eq=False)
class MeasuredGenes:
    matrix_rows: np.ndarray  # (n_measured,): the genes' rows in the input matrix
    model_indices: np.ndarray  # (n_measured,): their indices in the model's genes, ascending
    input_count: int  # the first `input_count` are the model's inputs; the others are only copied to the output
    genes: pd.DataFrame  # all of the model's genes, annotated for the output

    @classmethod
    def from_matrix(cls, matrix: Matrix, model: ExpansionModel, table: GeneTable | None) -> Self:
        if matrix.genes is None:
            raise InputError(f"{matrix.path} names no genes. Add Entrez ids, Ensembl ids or symbols.")
        candidates = np.flatnonzero(find_measured_rows(matrix, table))
        matches = match_genes(model.genes, matrix.genes.iloc[candidates], table)
        model_indices = np.flatnonzero(matches >= 0)
        rows, input_count = candidates[matches[model_indices]], int((model_indices < model.input_count).sum())
        if input_count < model.min_input_count:
            matrix_ids, model_ids = (format_truncated_list(genes.index[:3]) for genes in (matrix.genes, model.genes))
            raise InputError(
                f"{matrix.path} has {input_count} of the genes that {model.name} infers from, but at least "
                f"{model.min_input_count} are required. Its ids begin {matrix_ids}, and the model's {model_ids}. If "
                "its rows are samples, transpose it. Otherwise, pass `genes=` a table that translates its ids."
            )
        if len(rows) > MAX_MEASURED_COUNT:
            raise InputError(
                f"{matrix.path} has {len(rows):,} measured genes, but the limit is {MAX_MEASURED_COUNT:,}. If some "
                "were inferred, pass `genes=` a table that flags the measured ones."
            )
        if (unmatched := np.setdiff1d(candidates, rows)).size:
            count, symbols = format_count(len(unmatched), "gene"), get_symbols(matrix.genes.iloc[unmatched])
            log.warning(f"{matrix.path}: dropped {count} that {model.name} lacks ({format_truncated_list(symbols)}).")
        genes = _annotate_output_genes(model.genes, model_indices, matrix.genes.index[rows])
        return cls(rows, model_indices, input_count, genes)


def find_measured_rows(matrix: Matrix, table: GeneTable | None) -> np.ndarray:
    """Return a row mask: the matrix's landmark flags, or else those of `table`, or else those of a Broad file."""
    genes = matrix.genes
    assert genes is not None
    flags = get_landmark_flags(genes)
    if flags is None and table and not matrix.is_differential:
        flags = _get_table_flags(table, genes)
    if flags is None and not matrix.is_differential and _is_broad_layout(matrix, genes):
        flags = _get_table_flags(GeneTable.load_builtin(), genes)
    if flags is not None and not flags.all():
        log.info(
            f"{matrix.path}: its {flags.sum():,} landmarks are treated as measured. Its other {(~flags).sum():,} rows "
            "are treated as inferred, and are ignored. If they were measured, flag them in a column is_landmark."
        )
    return np.ones(len(genes), bool) if flags is None else flags


def _is_broad_layout(matrix: Matrix, genes: pd.DataFrame) -> bool:
    if len(genes) <= MAX_PANEL_SIZE:
        return False
    l1000_fraction = np.mean(match_genes(genes, GeneTable.load_builtin().genes) >= 0)
    if l1000_fraction < MIN_L1000_FRACTION and matrix.store.shape[0] != BROAD_PROBE_COUNT:
        return False
    # Inference leaves no missing values, so these indicate measured data.
    subsample = matrix.read(columns=np.arange(matrix.shape[1])[get_strided_slice(matrix.shape[1], LAYOUT_TEST_SIZE)])
    is_missing = np.isnan(subsample[:, np.isfinite(subsample).any(axis=0)])
    flags = GeneTable.load_builtin().get_landmark_flags(genes)
    return flags is not None and not is_missing[~flags].any()


def _get_table_flags(table: GeneTable, genes: pd.DataFrame) -> np.ndarray | None:
    """Return the table's flags for `genes`, or None if they lack most of its landmarks and so are another panel."""
    flags, table_flags = table.get_landmark_flags(genes), get_landmark_flags(table.genes)
    return flags if flags is not None and table_flags is not None and 2 * flags.sum() > table_flags.sum() else None


def _annotate_output_genes(genes: pd.DataFrame, measured_indices: np.ndarray, input_ids: pd.Index) -> pd.DataFrame:
    """Return `genes` under the input's type of id. `pr_is_lm` prevents inferred rows being read back as measured."""
    annotations, model_ids = GeneTable.load_builtin().annotate(genes), pd.Series(genes.index)
    candidates = [model_ids, *(pd.Series(annotations[name].to_numpy()) for name in ID_COLUMNS if name in annotations)]
    input_keys = input_ids.str.lower().str.replace(r"_\d+$", "", regex=True)  # TempO-Seq's probes are SYMBOL_number
    ids = max(candidates, key=lambda ids: (ids[measured_indices].str.lower() == input_keys).sum())
    columns = {
        "pr_gene_id": GeneIdentifiers.from_annotations(genes).get_l1000_ids(),
        "pr_gene_symbol": get_symbols(genes),
        "pr_is_lm": np.where(np.isin(np.arange(len(genes)), measured_indices), "1", "0").tolist(),
    }
    return make_annotation_frame(ids.mask((ids == "") | ids.duplicated(keep=False), model_ids), columns.items())
