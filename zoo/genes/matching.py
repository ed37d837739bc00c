"""Matching of genes between annotation frames, across Entrez ids, Ensembl ids, symbols and probe ids."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from zoo.data.annotations import make_annotation_frame, to_strings
from zoo.genes.identifiers import GeneIdentifiers
from zoo.genes.joining import join_identifiers
from zoo.genes.l1000 import get_symbol_updates
from zoo.genes.parsing import coalesce
from zoo.genes.table import GeneTable


def make_gene_frame(names: Iterable[Any]) -> pd.DataFrame:
    """Return an annotation frame for genes that have one name each, such as the columns of a DataFrame."""
    return make_annotation_frame(to_strings(np.fromiter(names, dtype=object)))


def match_genes(query: pd.DataFrame, available: pd.DataFrame, table: GeneTable | None = None) -> np.ndarray:
    """Return the row in `available` of each gene in `query`, or -1. Ids are translated by `table`, then by L1000's."""
    if query.index.is_unique and query.equals(available):
        return np.arange(len(query))
    return join_identifiers(_identify_genes(query, table), _identify_genes(available, table), is_exclusive=True)


def are_entrez_ids_of(numbers: list[str], names: list[str]) -> bool:
    """Return whether `numbers` are the Entrez ids of most of the L1000 genes among `names`, row by row."""
    matches = [number == entrez for number, entrez in zip(numbers, _get_l1000_ids(names), strict=True) if entrez]
    return 2 * sum(matches) > len(matches)


def are_different_genes(first: list[str], second: list[str]) -> bool:
    """Return whether two columns of ids name different L1000 genes in most of the rows in which both name one."""
    pairs = list(filter(all, zip(_get_l1000_ids(first), _get_l1000_ids(second), strict=True)))
    return 2 * sum(left != right for left, right in pairs) > len(pairs)


def _get_l1000_ids(names: list[str]) -> list[str]:
    return GeneIdentifiers.from_annotations(make_annotation_frame(names)).get_l1000_ids()


def get_symbols(genes: pd.DataFrame, table: GeneTable | None = None) -> list[str]:
    """Return each gene's current symbol for display, or its id if no symbol is known."""
    updates = get_symbol_updates()
    return [updates.get(symbol, symbol) for symbol in get_input_symbols(genes, table)]


def get_input_symbols(genes: pd.DataFrame, table: GeneTable | None = None) -> list[str]:
    """Return each gene's symbol as its file or `table` spells it, else the Broad's of 2017, else its id."""
    identifiers = _identify_genes(genes, table)
    return coalesce([identifiers.display_symbols, identifiers.get_l1000_symbols(), genes.index.tolist()])


def _identify_genes(genes: pd.DataFrame, table: GeneTable | None) -> GeneIdentifiers:
    return GeneIdentifiers.from_annotations(table.annotate(genes) if table else genes)
