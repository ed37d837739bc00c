"""Gene-set scores of signatures. A set's score is the mean change of its genes less the mean change of all genes."""

import logging
import reprlib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from zoo.analysis.fdr import FDR, adjust_p_values
from zoo.analysis.top_genes import find_largest, join_symbols
from zoo.data.stores import get_chunk_slices
from zoo.errors import InputError
from zoo.genes.matching import get_symbols
from zoo.io.gmt import match_gene_sets, read_gmt
from zoo.messages import format_truncated_list

# MSigDB 2024.1, (c) Broad Institute, MIT and Regents of the University of California, CC BY 4.0; Liberzon et al. 2015.
HALLMARK_PATH = Path(__file__).with_name("h.all.v2024.1.Hs.entrez.gmt")
MIN_SET_SIZE = 5  # matched genes
LEADING_GENE_COUNT = 5

log = logging.getLogger("genezoo")

type GeneSetSource = Path | str | Mapping[str, Iterable[str | int]] | None  # None is Hallmark


@dataclass(frozen=True, eq=False)
class GeneSets:
    """Gene sets as indices of a matrix's genes."""

    description: str
    names: np.ndarray
    members: list[np.ndarray]
    symbols: np.ndarray  # of all genes of the matrix

    @classmethod
    def load(cls, source: GeneSetSource, genes: pd.DataFrame, is_required: bool = False) -> Self:
        """Match `source` to `genes`, and drop the sets that have under `MIN_SET_SIZE` of them.

        If none remains, this raises InputError, unless the sets are the default and `is_required` is false.
        """
        if source is None:
            description, gene_sets = "MSigDB Hallmark", read_gmt(HALLMARK_PATH)
        elif isinstance(source, str | PathLike):
            description, gene_sets = Path(source).name, read_gmt(source)
        elif isinstance(source, Mapping) and all(map(pd.api.types.is_list_like, source.values())):
            description = "`gene_sets=`"
            gene_sets = {str(name): list(map(str, members)) for name, members in source.items()}
        else:
            raise InputError(
                f"`gene_sets=` is {reprlib.repr(source)}. Pass the path of a GMT file, or a mapping of set names to "
                'lists of genes, such as {"my_set": ["FOS", "JUN", ...]}.'
            )
        matched = {name: rows for name, rows in match_gene_sets(gene_sets, genes).items() if len(rows) >= MIN_SET_SIZE}
        if not matched and (is_required or source is not None):
            raise InputError(
                f"No gene set in {description} has {MIN_SET_SIZE} of the genes, whose ids look like "
                f"{format_truncated_list(genes.index[:3])}. Name the sets' members by symbol or Entrez id."
            )
        if skipped := [name for name in gene_sets if name not in matched]:
            log.info(
                f"Skipped {len(skipped):,} of {len(gene_sets):,} gene sets in {description} that have under "
                f"{MIN_SET_SIZE} of the genes ({format_truncated_list(skipped, 2)})."
            )
        return cls(
            description, np.array(list(matched), object), [*matched.values()], np.array(get_symbols(genes), object)
        )

    def score(self, changes: np.ndarray) -> np.ndarray:
        """Return the scores, (n_sets, n_columns), of `changes`, (n_genes, n_columns). NaN values are ignored."""
        is_observed = np.isfinite(changes)
        if is_observed.all():
            return self._sum_members(changes) / self._get_sizes()[:, None] - changes.mean(axis=0)
        changes, counts = np.nan_to_num(changes), self._sum_members(is_observed)
        means = self._sum_members(changes) / np.where(counts >= MIN_SET_SIZE, counts, np.nan)
        return means - changes.sum(axis=0) / is_observed.sum(axis=0).clip(1)

    def iter_projections(self) -> Iterator[np.ndarray]:
        """Yield blocks of rows of the matrix P, (n_sets, n_genes), for which `score(changes)` is P @ changes."""
        for chunk in get_chunk_slices(len(self.members), len(self.symbols)) or [slice(0)]:
            projection = np.full((len(self.members[chunk]), len(self.symbols)), -1 / len(self.symbols), np.float32)
            for row, members in zip(projection, self.members[chunk], strict=True):
                row[members] += 1 / len(members)
            yield projection

    def build_table(
        self, changes: np.ndarray, names: pd.Index, p_values: np.ndarray | None = None, max_set_count: int | None = None
    ) -> pd.DataFrame:
        """Return one row per signature and gene set, for at most `max_set_count` sets of each signature.

        `changes` is (n_genes, n_signatures), and `p_values` (n_signatures, n_sets). q-values control the false
        discovery rate among all sets of one signature. Significant sets come first, in order of |score| sqrt(size).
        """
        changes = np.ascontiguousarray(changes)
        scores, sizes = self.score(changes).T, self._get_sizes()
        p_values = np.full(scores.shape, np.nan) if p_values is None else p_values
        q_values = adjust_p_values(p_values)
        order = np.lexsort((-np.abs(scores) * np.sqrt(sizes), q_values >= FDR))[:, :max_set_count]
        rows, sets = np.repeat(np.arange(len(names)), order.shape[1]), order.ravel()
        has_score = np.isfinite(scores[rows, sets])
        rows, sets = rows[has_score], sets[has_score]
        return pd.DataFrame(
            {
                "signature": names[rows],
                "gene_set": self.names[sets],
                "score": scores[rows, sets].astype(float).round(4),
                "p_value": p_values[rows, sets].astype(float),
                "q_value": q_values[rows, sets],
                "size": sizes[sets],
                "leading_genes": self._find_leading_genes(changes, rows, sets, np.sign(scores[rows, sets])),
            }
        )

    def _get_sizes(self) -> np.ndarray:
        return np.array([len(rows) for rows in self.members], int)

    def _sum_members(self, values: np.ndarray) -> np.ndarray:
        return np.array([values[rows].sum(axis=0) for rows in self.members]).reshape(len(self.members), values.shape[1])

    def _find_leading_genes(
        self, changes: np.ndarray, columns: np.ndarray, sets: np.ndarray, signs: np.ndarray
    ) -> np.ndarray:
        """Return, for each pair of a column and a set, the members that changed most in the direction of `signs`."""
        leading_genes = np.empty(len(sets), object)
        for index, pairs in pd.Series(sets).groupby(sets).indices.items():
            members = self.members[index]
            values = changes[members].T[columns[pairs]] * signs[pairs, None].astype(np.float32)
            leading_genes[pairs] = join_symbols(self.symbols[members], find_largest(values, LEADING_GENE_COUNT))
        return leading_genes
