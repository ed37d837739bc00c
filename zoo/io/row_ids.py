"""The choice of the id column among a table's label columns. Row numbers are never gene ids."""

import re
from collections.abc import Collection

import pandas as pd

from zoo.data.annotations import PLATFORM_ROW_COLUMN, is_range_index, make_annotation_frame, make_numbered_names
from zoo.genes.columns import is_id_column, normalise_column_name
from zoo.genes.matching import are_entrez_ids_of
from zoo.genes.parsing import are_filtered_row_numbers, count_genes, is_missing_id
from zoo.io.dialects import KEY_ROLES, SAMPLE_ROLES, Role, get_role

# The normalised names that pandas, R and the tidyverse give to an index column.
_INDEX_NAMES = frozenset({"", "index", "unnamed0", "unnamed01", "indexlevel0", "level0", "x", "x1", "v1", "1", "row"})
MIN_GENES_PER_TARGET = 10  # if few genes repeat. A gene has fewer probes or transcripts, on average.


def make_row_annotations(columns: list[tuple[str, list[str]]], sample_names: Collection[str]) -> pd.DataFrame | None:
    """Return the (name, values) label `columns` indexed by the best id, or None if they are only row numbers.

    Without `sample_names`, as in a result table, the id is the first column that names genes.
    """
    if not columns:
        return None
    (name, ids), *others = columns
    distinct_ids, gene_column = dict.fromkeys(ids), next(filter(_has_gene_ids, others), None)
    is_class = len(distinct_ids) < len(ids) and get_role(name) is not Role.SAMPLE_ID and not gene_column
    if normalise_column_name(name) in _INDEX_NAMES:
        if is_range_index(ids) or (gene_column and _is_row_index(ids, gene_column[1])):
            return make_row_annotations(others, [] if gene_column else sample_names)
        if not gene_column and are_filtered_row_numbers(ids) and not count_genes(sample_names):
            name = PLATFORM_ROW_COLUMN
    elif is_class and not count_genes(distinct_ids) and count_genes(sample_names) > 1:  # samples as rows, class first
        return make_annotation_frame(make_numbered_names(len(ids)), columns)
    is_distinct = 2 * len(distinct_ids) > len(ids) and get_role(name) is not Role.COVARIATE
    is_target = gene_column and len(sample_names) <= 1 and _are_perturbation_targets(ids, gene_column[1])
    if (
        len(sample_names) == 1
        and any(get_role(each) in KEY_ROLES for each, _ in columns)
        and not count_genes(distinct_ids)
    ):
        gene_column = gene_column or next((each for each in columns if get_role(each[0]) not in SAMPLE_ROLES), None)
    elif not gene_column or (sample_names and is_distinct) or (_has_gene_ids(columns[0]) and not is_target):
        gene_column = None
    if gene_column and gene_column is not columns[0]:
        (name, ids), others = gene_column, [column for column in columns if column is not gene_column]
    platform_ids = [(PLATFORM_ROW_COLUMN, ids)] if name.upper() == PLATFORM_ROW_COLUMN else []
    return make_annotation_frame(ids, [*platform_ids, *others])


def _has_gene_ids(column: tuple[str, list[str]]) -> bool:
    distinct = [value for value in dict.fromkeys(column[1]) if not is_missing_id(value)]
    return bool(distinct) and (is_id_column(column[0]) or bool(count_genes(distinct)))


def _are_perturbation_targets(ids: list[str], genes: list[str]) -> bool:
    """Return whether each of `ids` has rows for many `genes`, as the knockouts of a screen do."""
    id_count, gene_count = len(set(ids)), len(set(genes))
    return id_count * (2 if len(genes) > 1.5 * gene_count else MIN_GENES_PER_TARGET) < gene_count


def _is_row_index(ids: list[str], genes: list[str]) -> bool:
    """Return whether `ids` are numbers other than the Entrez ids of `genes`, or `genes` made unique: TP53, TP53.1."""
    if all(map(str.isdecimal, ids)):
        return not are_entrez_ids_of(ids, genes)
    suffixes = map(str.removeprefix, ids, genes, strict=True)
    return sum(bool(re.fullmatch(r"\.?\d*", suffix)) for suffix in suffixes) > 0.9 * len(ids)
