"""Read gene sets from GMT files, and match their members to a table of genes."""

from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from zoo.data.annotations import to_strings
from zoo.errors import InputError
from zoo.genes.identifiers import GeneIdentifiers
from zoo.genes.l1000 import get_entrez_lookup
from zoo.genes.parsing import coalesce, parse_ids
from zoo.io.tables import iter_rows


def read_gmt(path: Path | str) -> dict[str, list[str]]:
    """Return the members of each gene set. A line holds the set's name, a description, and then its genes."""
    gene_sets: dict[str, list[str]] = {}
    for name, *values in iter_rows(Path(path)):
        # Enrichr's libraries append a weight to each gene, as in "TP53,1.0".
        members = [value.partition(",")[0] for value in values[1:] if value]
        is_gene_set = any(values)  # a title or an empty line has no description
        if is_gene_set and gene_sets.setdefault(name, members) != members:
            raise InputError(f"{path} has two different gene sets named {name!r}. Rename one.")
    if not any(gene_sets.values()):
        raise InputError(f"{path} has no gene set. Each line of a GMT file has a name, a description and then genes.")
    return gene_sets


def match_gene_sets(gene_sets: Mapping[str, Iterable[str | int]], genes: pd.DataFrame) -> dict[str, np.ndarray]:
    """Return the sorted, unique row indices in `genes` of each set's members. Members that match no row are omitted.

    A member may be an Entrez id, an Ensembl id, a current or outdated symbol, or the row's own id, in any letter case.
    """
    identifiers = GeneIdentifiers.from_annotations(genes)
    entrez_ids = identifiers.get_l1000_ids()
    rows: dict[str, int] = {}
    # Later entries take precedence: Entrez ids over the other names, and a name's first row over its later ones.
    for names in (*identifiers.aliases, identifiers.native_ids, identifiers.ensembl, entrez_ids):
        rows.update(zip(reversed(names), reversed(range(len(names))), strict=True))
    rows.pop("", None)
    entrez_lookup = get_entrez_lookup()

    def find_row(name: str) -> int:
        return rows.get(name, rows.get(entrez_lookup.get(name, ""), -1))

    indices = {}
    for set_name, members in gene_sets.items():
        names = [name.lower() for name in to_strings(np.fromiter(members, object))]
        matches = {name: find_row(name) for name in names}
        # Ids such as ENSG00000141510.5 and TP53|7157 are parsed as in a matrix.
        parsed = parse_ids(tuple(name for name, row in matches.items() if row < 0 and not name.isalnum()))
        parsed_rows = map(find_row, map(str.lower, coalesce(parsed)))
        indices[set_name] = np.array(sorted({*matches.values(), *parsed_rows} - {-1}), np.intp)
    return indices
