"""The built-in table of L1000's 12,328 genes, against which identifiers are recognised."""

from functools import cache
from pathlib import Path

import pandas as pd

# `symbol` is the Broad's of 2017. `current_symbol` is MSigDB 2024.1's for Hallmark genes, else NCBI Gene's of 2022.
_SYMBOL_COLUMNS = ("current_symbol", "symbol", "symbol_2020", "previous_symbol")
_NAME_COLUMNS = (*_SYMBOL_COLUMNS, "ensembl_id", "probe_id")


@cache
def load_l1000_genes() -> pd.DataFrame:
    """Return the table, indexed by Entrez id, with the landmarks first. Only the landmarks have a probe id."""
    genes = pd.read_csv(Path(__file__).with_name("l1000.tsv.gz"), sep="\t", dtype=object, na_filter=False)
    return genes.set_axis(pd.Index(genes["entrez_id"], name="id"))


@cache
def get_symbol_updates() -> dict[str, str]:
    """Return the current symbol for each outdated one. Keys are case-sensitive, so other species' symbols stay."""
    genes = load_l1000_genes()
    current_symbols = genes["current_symbol"].tolist()
    updates = {old: new for column in _SYMBOL_COLUMNS for old, new in zip(genes[column], current_symbols, strict=True)}
    return {old: updates[old] for old in updates.keys() - {"", *current_symbols}}


@cache
def get_entrez_lookup() -> dict[str, str]:
    """Return the Entrez id of each lower-case symbol, Ensembl id and probe id. A shared name maps to its first gene."""
    genes = load_l1000_genes()[::-1]
    lookup, entrez_ids = dict[str, str](), genes.index.tolist()
    for column in reversed(_NAME_COLUMNS):
        lookup.update(zip(map(str.lower, genes[column].tolist()), entrez_ids, strict=True))
    del lookup[""]
    # R writes HLA-A as HLA.A in a header.
    return {name.replace("-", "."): entrez_id for name, entrez_id in lookup.items() if "-" in name} | lookup
