"""Puts the queries and the library on one list of genes. Arrays are signatures x genes, with 0 for a missing value."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from zoo.analysis.connectivity.bridge import bridge_to_landmarks, has_only_landmarks
from zoo.analysis.connectivity.sources import GeneSetPairs
from zoo.data.matrix import Matrix
from zoo.data.stores import get_chunk_slices
from zoo.errors import InputError
from zoo.genes.matching import match_genes
from zoo.genes.table import GeneTable
from zoo.io.gmt import match_gene_sets
from zoo.messages import format_count, format_truncated_list
from zoo.perturbation.input_validation import MIN_INTEGER_PLACEHOLDER, validate_signatures
from zoo.perturbation.measured_genes import find_measured_rows

type IndexSets = tuple[list[np.ndarray], list[np.ndarray]]  # the up sets and the down sets, as gene indices

MIN_GENE_COUNT = 10  # in one query, as the Broad's query tool requires
MAX_QUERY_COUNT = 10_000
MAX_QUERY_VALUE_COUNT = 130_000_000  # that many queries of all L1000 genes

log = logging.getLogger("genezoo")


@dataclass(frozen=True, eq=False)
class Library:
    """The signatures to search, and the `rows` of their matrix that are compared."""

    matrix: Matrix
    rows: np.ndarray
    validated_rows: np.ndarray  # all measured rows, since a query's own genes may all have increased in a match

    @classmethod
    def from_matrix(cls, matrix: Matrix, table: GeneTable | None, *, keep_inferred: bool = False) -> Self:
        """Return the library on its measured genes. Inferred genes are functions of those, and add no evidence."""
        if matrix.genes is None:
            raise InputError(f"{matrix.path} names no genes. Give each its Entrez id, Ensembl id or symbol.")
        rows = np.arange(matrix.shape[0])
        rows = rows if keep_inferred else rows[find_measured_rows(matrix, table)]
        return cls(matrix, rows, rows)

    @property
    def signature_count(self) -> int:
        return self.matrix.shape[1]

    @cached_property
    def genes(self) -> pd.DataFrame:
        assert self.matrix.genes is not None
        return self.matrix.genes.iloc[self.rows]

    def read(self, columns: slice | np.ndarray) -> np.ndarray:
        """Return these signatures, of shape (n_signatures, n_rows). Raises `InputError` for a placeholder value."""
        values = np.ascontiguousarray(self.matrix.read(self.rows, columns, order="K").T, np.float32)
        if np.isnan(maximum := values.max()):
            maximum = np.nan_to_num(values, copy=False).max()
        if max(maximum, -values.min()) >= MIN_INTEGER_PLACEHOLDER:
            self.validate(columns)
        return values

    def validate(self, columns: slice | np.ndarray) -> None:
        """Raise `InputError` unless these signatures hold changes."""
        indices = np.arange(self.signature_count)[columns]
        named = replace(self.matrix, sample_table=self.matrix.samples_or_numbers[[]])
        validate_signatures(named.select_samples(indices), self.validated_rows)


@dataclass(frozen=True, eq=False)
class Queries:
    """The queries, on the genes of a `Library`."""

    names: pd.Index
    values: np.ndarray  # (n_queries, n_genes); for gene sets, 1 for an up gene and -1 for a down gene
    self_indices: np.ndarray  # (n_queries,): each query's own index in the library, or -1
    is_bridged: bool  # whether genes that the library lacks were projected onto its landmarks
    gene_sets: IndexSets | None = None


def align_signatures(
    matrix: Matrix, library: Library, table: GeneTable | None, *, common_genes_only: bool
) -> tuple[Queries, Library]:
    """Return the signatures of `matrix` as queries, and the library on the genes that are compared.

    Unless `common_genes_only`, a library gene that the queries lack is compared too, as unchanged.
    """
    source = Library.from_matrix(matrix, table)
    _validate_query_size(source.signature_count, max(len(source.rows), len(library.rows)))
    source.validate(slice(None))
    names, source_values = matrix.samples_or_numbers.index, source.read(slice(None))
    source_indices = match_genes(library.genes, source.genes, table)
    is_common = source_indices >= 0
    values = np.where(is_common, source_values[:, source_indices], 0)
    self_indices = _find_self_indices(names, values, library, is_common)
    gene_counts, is_bridged = np.count_nonzero(values, axis=1), False
    other_indices = np.setdiff1d(np.arange(len(source.rows)), source_indices)
    if len(other_indices) and has_only_landmarks(library.genes):
        values, bridged_counts = bridge_to_landmarks(
            values, library.genes, source_values[:, other_indices], source.genes.iloc[other_indices]
        )
        gene_counts, is_bridged = gene_counts + bridged_counts, bool(bridged_counts.any())
    _validate_gene_counts(gene_counts, names, source.genes.index, library)
    # On genes that all changed in one direction, the cosine would ignore how far they stand out from the others.
    is_one_sided = values.min() >= 0 or values.max() <= 0
    if common_genes_only and not is_bridged and not is_one_sided:
        values, library = values[:, is_common], replace(library, rows=library.rows[is_common])
    return Queries(names, values, self_indices, is_bridged), library


def align_gene_sets(pairs: GeneSetPairs, library: Library) -> Queries:
    """Return one query for each pair of an up and a down set."""
    _validate_query_size(len(pairs), len(library.rows))
    names = pd.Index(list(pairs), dtype=object)
    values, gene_sets = _encode_gene_sets(pairs, library.genes)
    gene_counts, is_bridged = np.count_nonzero(values, axis=1), False
    matched_counts = np.array([list(map(len, side)) for side in gene_sets])
    if has_only_landmarks(library.genes):
        l1000_genes = GeneTable.load_builtin().genes
        other_genes = l1000_genes[match_genes(l1000_genes, library.genes) < 0]
        other_values, other_sets = _encode_gene_sets(pairs, other_genes)
        values, bridged_counts = bridge_to_landmarks(values, library.genes, other_values, other_genes)
        matched_counts += [list(map(len, side)) for side in other_sets]
        gene_counts, is_bridged = gene_counts + bridged_counts, bool(bridged_counts.any())
    example_ids = [member for side in pairs[names[gene_counts.argmin()]] for member in side]
    _validate_gene_counts(gene_counts, names, example_ids, library)
    for (name, sides), counts in zip(pairs.items(), matched_counts.T, strict=True):
        for direction, members, count in zip(("up", "down"), sides, counts, strict=True):
            if members and not count:  # the pair would be scored as a query of one direction
                raise InputError(
                    f"None of the {direction} genes of {name!r} ({format_truncated_list(members, 3)}) can be compared "
                    f"with {library.matrix.path}. Give Entrez ids, Ensembl ids or symbols, or remove that set."
                )
    member_count = sum(len(set(members)) for sides in pairs.values() for members in sides)
    log.info(f"{matched_counts.sum():,} of the gene sets' {member_count:,} members can be compared.")
    return Queries(names, values, np.full(len(names), -1), is_bridged, None if is_bridged else gene_sets)


def _encode_gene_sets(pairs: GeneSetPairs, genes: pd.DataFrame) -> tuple[np.ndarray, IndexSets]:
    """Return an array of shape (n_queries, n_genes), with 1 for up genes and -1 for down genes, and their indices."""
    sides = {f"{side} {name}": pair[side] for name, pair in pairs.items() for side in (0, 1)}
    indices = list(match_gene_sets(sides, genes).values())
    up_sets, down_sets, values = indices[::2], indices[1::2], np.zeros((len(pairs), len(genes)), np.float32)
    for row, up_indices, down_indices in zip(values, up_sets, down_sets, strict=True):
        row[up_indices] += 1
        row[down_indices] -= 1
    return values, (up_sets, down_sets)


def _find_self_indices(names: pd.Index, values: np.ndarray, library: Library, is_common: np.ndarray) -> np.ndarray:
    """Return the index of the library signature with each query's name and values, or -1."""
    indices = _number_occurrences(library.matrix.samples_or_numbers.index).get_indexer(_number_occurrences(names))
    candidates = np.flatnonzero(indices >= 0)
    for chunk in get_chunk_slices(len(candidates), len(library.rows)):
        queries = candidates[chunk]
        is_equal = np.isclose(library.read(indices[queries]) * is_common, values[queries], atol=1e-3).all(axis=1)
        indices[queries[~is_equal]] = -1
    return indices


def _number_occurrences(names: pd.Index) -> pd.Index:
    """Return `names` made unique, by appending the number of earlier occurrences to each repeat."""
    if names.is_unique:
        return names
    counts = names.to_series().groupby(level=0, sort=False).cumcount()
    return pd.Index([f"{name}\n{count}" if count else name for name, count in counts.items()], object)


def _validate_query_size(query_count: int, gene_count: int) -> None:
    if query_count > MAX_QUERY_COUNT or query_count * gene_count > MAX_QUERY_VALUE_COUNT:
        raise InputError(
            f"There are {query_count:,} queries of {gene_count:,} genes, and the limits are {MAX_QUERY_COUNT:,} "
            f"queries and {MAX_QUERY_VALUE_COUNT:,} values. Give the query before the library, or split it. In a "
            "DataFrame, signatures are rows."
        )


def _validate_gene_counts(counts: np.ndarray, names: pd.Index, query_ids: Iterable[object], library: Library) -> None:
    """Raise `InputError` if a query has fewer than MIN_GENE_COUNT genes."""
    if (is_short := counts < MIN_GENE_COUNT).any():
        raise InputError(
            f"The query {names[counts.argmin()]!r} has {format_count(counts.min(), 'changed gene')} in common "
            f"with {library.matrix.path}, and at least {MIN_GENE_COUNT} are required ({is_short.sum():,} of "
            f"{len(names):,} queries have fewer). Its ids look like {format_truncated_list(query_ids, 3)}, and the "
            f"library's like {format_truncated_list(library.genes.index[:3])}. Remove such queries, or give `genes=` a "
            "table that translates the ids."
        )
