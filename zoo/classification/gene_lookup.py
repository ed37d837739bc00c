"""Lookup of a study's or a panel's genes by name, in a matrix that has them in any order."""

import logging
from pathlib import Path

import numpy as np
import pandas as pd

from zoo.data.annotations import PLATFORM_COLUMN, PLATFORM_ROW_COLUMN
from zoo.errors import InputError
from zoo.genes.matching import match_genes
from zoo.genes.table import GeneTable
from zoo.messages import format_truncated_list

log = logging.getLogger("genezoo")


def match_probes(query: pd.DataFrame, genes: pd.DataFrame, table: GeneTable | None) -> tuple[np.ndarray, np.ndarray]:
    """Return each query gene's row in `genes` or -1, and the indices of the query genes whose id did not match.

    Ids are matched first, because an Entrez id or a symbol could match another probe of the same gene.
    """
    if PLATFORM_ROW_COLUMN in query or PLATFORM_ROW_COLUMN in genes or not genes.index.is_unique:
        platform_columns = [PLATFORM_ROW_COLUMN, PLATFORM_COLUMN]
        rows = match_genes(query.filter(platform_columns), genes.filter(platform_columns))
    else:
        rows = genes.index.get_indexer(query.index)
    if (unmatched := np.flatnonzero(rows < 0)).size:
        rows[unmatched] = match_genes(query.iloc[unmatched], genes, table)
    return rows, unmatched


def match_panel(panel: pd.DataFrame, genes: pd.DataFrame, source: Path | str, table: GeneTable | None) -> np.ndarray:
    """Return each panel gene's row in `genes`. Raise InputError if any is absent."""
    rows, translated = match_probes(panel, genes, table)
    if (absent := panel.index[rows < 0]).size:
        raise InputError(
            f"{source} lacks {len(absent)} of the panel's {len(rows)} genes: {format_truncated_list(absent, 20)}. "
            "If it has them under other ids, give `genes=` a table of both. If its platform lacks them, train again "
            "on the genes that it has (`limit_to=`)."
        )
    if translated.size:
        pairs = format_truncated_list(f"{genes.index[rows[gene]]} for {panel.index[gene]}" for gene in translated)
        log.warning("%s: matched %d genes by another of their identifiers (%s).", source, len(translated), pairs)
    return rows
