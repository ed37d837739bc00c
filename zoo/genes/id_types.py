"""Descriptions of a file's gene identifiers, for log messages."""

import pandas as pd

from zoo.genes.identifiers import GeneIdentifiers
from zoo.genes.l1000 import get_entrez_lookup
from zoo.genes.parsing import PROBE_PATTERN, are_row_numbers, count_known_genes, parse_ids


def describe_id_type(genes: pd.DataFrame, identifiers: GeneIdentifiers) -> str:
    """Return the most frequent type of id in the index of `genes`, such as "Ensembl id"."""
    ids = parse_ids(tuple(genes.index.tolist()))
    probe_count = sum(bool(PROBE_PATTERN.fullmatch(word.lower())) for word in ids.word)
    entrez_count = sum(number == entrez != "" for number, entrez in zip(ids.number, identifiers.entrez, strict=True))
    number_type = "row number" if are_row_numbers(ids.number) else "the platform's own id"
    counts = {
        "symbol and Entrez id": sum(map(bool, ids.entrez)),
        "Ensembl id": sum(map(bool, ids.ensembl)),
        "Entrez id": entrez_count,
        number_type: sum(map(bool, ids.number)) - entrez_count,
        "probe id": probe_count,
        "symbol" if count_known_genes(ids.word) else "ids of no known type": sum(map(bool, ids.word)) - probe_count,
    }
    return max(counts, key=counts.__getitem__)


def find_non_human_ids(genes: pd.DataFrame, identifiers: GeneIdentifiers) -> list[str]:
    """Return the ids of another species if they are the majority: Actb for ACTB, or an Ensembl id such as ENSMUSG."""
    non_human = [name.upper() for name in identifiers.ensembl if name and not name.startswith("ensg0")]
    if 2 * len(non_human) > len(genes):
        return non_human
    symbols = identifiers.display_symbols if any(identifiers.display_symbols) else genes.index.tolist()
    known_symbols = [name for name in symbols if name[:1].isalpha() and name.lower() in get_entrez_lookup()]
    non_human = [name for name in known_symbols if name == name.capitalize() != name.upper()]
    return non_human if 2 * len(non_human) > len(known_symbols) else []
