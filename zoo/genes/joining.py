"""The join of two lists of genes, by their most reliable common identifier."""

from collections.abc import Iterator, Sequence

import numpy as np

from zoo.genes.identifiers import PLATFORM_ID_PREFIX, GeneIdentifiers
from zoo.genes.parsing import are_row_numbers


def join_identifiers(query: GeneIdentifiers, target: GeneIdentifiers, is_exclusive: bool) -> np.ndarray:
    """Return the row in `target` of each gene in `query`, or -1.

    Stable ids are tried first. A symbol never joins genes whose Entrez ids differ, because symbols get reassigned.
    If `is_exclusive`, a row that was matched by one key is not available to less reliable keys.
    """
    rows = [-1] * len(query.native_ids)
    for query_keys, target_keys in _iter_key_pairs(query, target):
        if not any(query_keys) or not any(target_keys):
            continue
        matched_ensembl_ids = dict(zip(rows, query.ensembl, strict=True))
        excluded_rows = matched_ensembl_ids if is_exclusive else {}
        row_by_key = {key: row for row, key in reversed(list(enumerate(target_keys))) if row not in excluded_rows}
        for gene, key in enumerate(query_keys):
            if rows[gene] < 0 and key and (row := row_by_key.get(key)) is not None:
                is_other_gene = _are_conflicting(query.ensembl[gene], matched_ensembl_ids.get(row, ""))
                if not is_other_gene and not _are_conflicting(query.entrez[gene], target.entrez[row]):
                    rows[gene] = row
        if -1 not in rows:
            break
    return np.array(rows, dtype=np.intp)


def _are_conflicting(first: str, second: str) -> bool:
    return bool(first and second and first != second)


def _iter_key_pairs(query: GeneIdentifiers, target: GeneIdentifiers) -> Iterator[tuple[Sequence[str], Sequence[str]]]:
    """Yield the query's and the target's join keys, from most to least reliable."""
    yield query.entrez, target.entrez
    yield query.ensembl, target.ensembl
    native_ids = query.native_ids
    if _are_conflicting(query.platform, target.platform) or (any(query.ensembl) and any(target.ensembl)):
        native_ids = ["" if name.startswith(PLATFORM_ID_PREFIX) else name for name in native_ids]
    yield native_ids, target.native_ids
    if _is_row_subset(query, target) or _is_row_subset(target, query):
        yield query.numbers, target.numbers
    yield query.get_l1000_ids(), target.get_l1000_ids()
    for query_keys in [native_ids, *query.aliases]:
        for target_keys in [target.native_ids, *target.aliases]:
            yield query_keys, target_keys


def _is_row_subset(subset: GeneIdentifiers, superset: GeneIdentifiers) -> bool:
    """Return whether `superset` is identified only by row numbers, and `subset` lists some of them."""
    is_unnamed = not any(map(any, (superset.entrez, superset.ensembl, *superset.aliases)))
    return is_unnamed and are_row_numbers(superset.numbers) and set(subset.numbers) <= set(superset.numbers)
