"""A gene table: the identifiers and the landmark flag of each gene."""

from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from zoo.data.annotations import PLATFORM_ROW_COLUMN, make_annotation_frame
from zoo.errors import InputError
from zoo.genes.columns import COLUMNS, find_columns, get_landmark_flags, warn_on_invalid_flags
from zoo.genes.dates import restore_date_symbols
from zoo.genes.identifiers import GeneIdentifiers
from zoo.genes.joining import join_identifiers
from zoo.genes.l1000 import load_l1000_genes
from zoo.genes.parsing import count_known_genes
from zoo.messages import format_truncated_list

_NON_PROBE_CONTENTS = [content for content in COLUMNS if content != "probe"]


@dataclass(frozen=True, eq=False)
class GeneTable:
    """The built-in table, the Broad's gene_info, a GEO platform table, a chip file or a DataFrame."""

    path: Path
    genes: pd.DataFrame
    _matched_inputs: set[Path] = field(default_factory=set, repr=False)

    @classmethod
    @cache
    def load_builtin(cls) -> GeneTable:
        return cls(Path("the built-in gene table"), load_l1000_genes())

    @classmethod
    def from_columns(cls, path: Path, columns: list[tuple[str, list[str]]]) -> GeneTable:
        """Return the table with these (name, values) columns, or raise `InputError` if none identifies genes."""
        id_name, ids = columns[0] if columns else ("", [])
        genes = make_annotation_frame(ids, [(PLATFORM_ROW_COLUMN if id_name == "ID" else id_name, ids), *columns[1:]])
        has_named_column = bool(find_columns(genes, *_NON_PROBE_CONTENTS))
        if not ids or not (has_named_column or any(count_known_genes(values) for _, values in columns[1:])):
            raise InputError(
                f"{path} is not a gene table. It needs a header with a column such as pr_gene_id, entrez_id, "
                "ensembl_id, symbol or is_landmark, and then a row for each gene."
            )
        warn_on_invalid_flags(genes, path)
        return cls(path, restore_date_symbols(genes, path))

    @cached_property
    def _identifiers(self) -> GeneIdentifiers:
        return GeneIdentifiers.from_annotations(self.genes)

    @cached_property
    def _id_columns(self) -> pd.DataFrame:
        return self._identifiers.add_id_columns(self.genes[find_columns(self.genes, "entrez", "ensembl", "symbol")])

    def annotate(self, genes: pd.DataFrame) -> pd.DataFrame:
        """Return `genes` with the table's Entrez ids, Ensembl ids and symbols added. Existing values are kept."""
        rows, genes = self._find_rows(genes), genes.copy()
        for name, column in self._id_columns.items():
            values = np.append(column.to_numpy(), "")[rows]
            genes[name] = np.where(genes[name] == "", values, genes[name]) if name in genes else values
        return genes

    def get_landmark_flags(self, genes: pd.DataFrame) -> np.ndarray | None:
        """Return a mask of the `genes` for which the table flags any probe, or None if it has no flags."""
        if (flags := get_landmark_flags(self.genes)) is None:
            return None
        gene_codes = pd.factorize(np.array(self._identifiers.get_keys(), dtype=object))[0]
        return np.append(np.isin(gene_codes, gene_codes[flags]), False)[self._find_rows(genes)]

    def get_probe_flags(self, genes: pd.DataFrame) -> np.ndarray | None:
        """Return a mask of the `genes` whose own row in the table is flagged, or None if it has no flags."""
        flags = get_landmark_flags(self.genes)
        return None if flags is None else np.append(flags, False)[self._find_rows(genes)]

    def check_matches(self, genes: pd.DataFrame, source: Path) -> None:
        """Raise `InputError` if the table matches no gene of this input or of an earlier one.

        One matched input is enough: a table of landmarks matches the test file, but not the targets in the truth.
        """
        if (self._find_rows(genes) >= 0).any():
            self._matched_inputs.add(source)
        if not self._matched_inputs:
            raise InputError(
                f"{self.path} names none of the genes of {source}. Its ids look like "
                f"{format_truncated_list(self.genes.index[:3])}, and the others like "
                f"{format_truncated_list(genes.index[:3])}. Give `genes=` a table with a column of those ids."
            )

    def _find_rows(self, genes: pd.DataFrame) -> np.ndarray:
        """Return each gene's row, or -1. A column that has the ids verbatim takes precedence, as probes require."""
        by_name = join_identifiers(GeneIdentifiers.from_annotations(genes), self._identifiers, is_exclusive=False)
        if self is self.load_builtin():
            return by_name
        ids = genes.index.str.lower()
        keys = self.genes.drop(columns=find_columns(self.genes, *_NON_PROBE_CONTENTS))
        by_id = max((_find_first_rows(ids, column) for _, column in keys.items()), key=_count_matches, default=by_name)
        # Integers may agree by chance, so they must match most genes, and at least as many as the names do.
        is_reliable = _count_matches(by_id) >= max(_count_matches(by_name), min(len(genes), len(keys)) / 2)
        return np.where((by_id >= 0) & (is_reliable | ~ids.str.isdecimal()), by_id, by_name)


def _find_first_rows(ids: pd.Index, column: pd.Series) -> np.ndarray:
    row_by_id = {value.lower(): row for row, value in reversed(list(enumerate(column))) if value}
    return np.array([row_by_id.get(name, -1) for name in ids], dtype=np.intp)


def _count_matches(rows: np.ndarray) -> int:
    return int((rows >= 0).sum())
