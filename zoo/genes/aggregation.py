"""Reduction of a file's rows to one row per gene: the choice of the id column, and the averaging of probes."""

import logging
from dataclasses import replace

import numpy as np
import pandas as pd

from zoo.data.annotations import PLATFORM_ROW_COLUMN
from zoo.data.matrix import Matrix
from zoo.errors import InputError
from zoo.genes.columns import ID_TYPES, find_columns, get_landmark_flags
from zoo.genes.identifiers import GeneIdentifiers
from zoo.genes.matching import get_symbols
from zoo.genes.parsing import are_row_numbers, coalesce, count_known_genes, is_missing_id, parse_ids
from zoo.genes.table import GeneTable
from zoo.messages import format_count, format_truncated_list

# The genes that X and Y share. GENCODE lists each twice, and the Y copy gets no reads.
PSEUDOAUTOSOMAL_GENES = (
    *("AKAP17A", "ASMT", "ASMTL", "CD99", "CRLF2", "CSF2RA", "DHRSX", "GTPBP6", "IL3RA", "IL9R", "P2RY8", "PLCXD1"),
    *("PPP2R3B", "SHOX", "SLC25A6", "SPRY3", "VAMP7", "ZBED1"),
)
ZERO_CHECK_SAMPLE_COUNT = 1000  # a row that is zero in this many samples is taken to be empty

log = logging.getLogger("genezoo")


def select_gene_ids(genes: pd.DataFrame) -> pd.DataFrame:
    """Return `genes` indexed by ids that identify them.

    An index of row numbers or descriptions is replaced by a column of gene ids. A row whose id is missing, or is a
    symbol that another gene shares, gets its Entrez or Ensembl id.
    """
    if id_column := _find_replacement_id_column(genes):
        is_numeric = any(parse_ids(tuple(genes.index.tolist())).number)
        genes = (genes if is_numeric else genes.assign(description=genes.index)).set_index(id_column).rename_axis("id")
    identifiers, ids = GeneIdentifiers.from_annotations(genes), pd.Series(genes.index)
    parsed = parse_ids(tuple(ids.tolist()))
    if any(parsed.entrez) or any(map(all, zip(parsed.ensembl, parsed.word, strict=True))):
        genes = identifiers.add_id_columns(genes)
    is_ambiguous = ids.map(is_missing_id)
    if not is_ambiguous.any() and ids.str.lower().is_unique:
        return genes
    stable_ids = pd.Series(coalesce([identifiers.entrez, [name.upper() for name in identifiers.ensembl]]))
    for column in (identifiers.entrez, identifiers.ensembl):
        is_shared = pd.Series(column).replace("", None).groupby(ids.str.lower()).transform("nunique") > 1
        is_ambiguous |= is_shared & (stable_ids != "")
    if is_ambiguous.any() and not find_columns(genes, "symbol") and count_known_genes(ids):
        genes = genes.assign(symbol=parsed.word)
    fallback_ids = pd.Series(coalesce([stable_ids.tolist(), identifiers.display_symbols]))
    return genes.set_axis(pd.Index(ids.mask(is_ambiguous, fallback_ids), dtype=object, name="id"))


def _find_replacement_id_column(genes: pd.DataFrame) -> str | None:
    if PLATFORM_ROW_COLUMN in genes or not genes.shape[1]:
        return None
    ids = parse_ids(tuple(genes.index.tolist()))
    is_description = 2 * sum(" " in word for word in ids.word) > len(genes)
    if is_description or are_row_numbers(ids.number):
        named = find_columns(genes, *ID_TYPES)
        return next((name for name in genes if name in named or count_known_genes(genes[name])), None)
    if any(ids.number) and not any(GeneIdentifiers.from_annotations(genes).entrez):  # filtered rows, or platform ids
        unique_columns = (name for name in genes if genes[name].is_unique)
        return next((name for name in unique_columns if all(parse_ids(tuple(genes[name])).ensembl)), None)
    return None


def aggregate_probes(matrix: Matrix, table: GeneTable | None, keep_probes: bool) -> Matrix:
    """Return `matrix` with the rows of each gene averaged or, with `keep_probes`, only the rows that share an id."""
    assert matrix.genes is not None
    genes = table.annotate(matrix.genes) if table else matrix.genes
    keys = pd.Series(genes.index.str.lower() if keep_probes else _get_gene_keys(genes), dtype=object).replace("", None)
    if keys.isna().all():
        raise InputError(f"{matrix.path}: the column of gene ids is empty. Fill it in, or delete it.")
    if unnamed_count := keys.isna().sum():
        matrix = matrix.record_dropped(f"{format_count(unnamed_count, 'row')} with no gene id")
    if (is_repeated := keys.duplicated(keep=False) & keys.notna()).any():
        table_flags = table.get_probe_flags(matrix.genes) if table else None
        for is_preferred in (get_landmark_flags(genes), table_flags, ~_flag_y_copies(matrix, is_repeated.to_numpy())):
            if is_preferred is not None:
                keys = keys.mask(~is_preferred & keys.isin(keys[is_preferred]))
        if redundant_count := keys.isna().sum() - unnamed_count:
            rows = format_count(redundant_count, "row")
            matrix = matrix.record_dropped(f"{rows} beside a flagged landmark or an X copy of the same gene")
    if (is_duplicate := keys.duplicated() & keys.notna()).any():
        names = genes.index[is_duplicate & ~keys.where(is_duplicate).duplicated()]
        log.warning(
            "%s: merged %d repeated gene ids by averaging their rows (%s).",
            *(matrix.path, len(names), format_truncated_list(names)),
        )
    return replace(matrix, genes=genes).aggregate_rows(pd.factorize(keys)[0])


def _get_gene_keys(genes: pd.DataFrame) -> list[str]:
    """Return a key per row. Rows indexed by different Ensembl ids stay distinct, even if they share an Entrez id."""
    identifiers, index_ids = GeneIdentifiers.from_annotations(genes), parse_ids(tuple(genes.index.tolist())).ensembl
    ensembl = [ensembl_id and index_id for ensembl_id, index_id in zip(identifiers.ensembl, index_ids, strict=True)]
    return coalesce([ensembl, identifiers.get_keys()])


def _flag_y_copies(matrix: Matrix, is_repeated: np.ndarray) -> np.ndarray:
    """Return a mask of the repeated pseudoautosomal genes whose values are all zero."""
    assert matrix.genes is not None
    is_pseudoautosomal = [name.upper() in PSEUDOAUTOSOMAL_GENES for name in get_symbols(matrix.genes[is_repeated])]
    rows = np.flatnonzero(is_repeated)[is_pseudoautosomal]
    flags = np.zeros(len(is_repeated), bool)
    flags[rows] = ~matrix.read(rows, slice(ZERO_CHECK_SAMPLE_COUNT)).any(axis=1)
    return flags
