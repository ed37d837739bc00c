"""The options that control how a job's inputs are opened and how their genes are matched."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from zoo.data.matrix import Matrix
from zoo.data.stores import get_chunk_slices
from zoo.errors import InputError
from zoo.genes.columns import get_landmark_flags, is_annotation_column
from zoo.genes.matching import make_gene_frame, match_genes
from zoo.genes.table import GeneTable
from zoo.io.gene_table import load_gene_table
from zoo.io.reading import load_matrix, open_raw_matrix
from zoo.io.sample_filter import SampleFilter
from zoo.io.tables import drop_row_numbers, read_rows
from zoo.messages import format_count, format_truncated_list
from zoo.validation.scale import MAX_LOG_VALUE, detect_scale

ROLES = ("training", "landmarks", "truth")


@dataclass(frozen=True, eq=False)
class ReadOptions:
    genes: Any = None  # a gene table, as a path or a DataFrame
    pairs: Any = None  # a table that pairs the sample names of the landmarks and the truth, as a path or a DataFrame
    row_names: Path | None = None  # a list of the genes of headerless files, in the training file's order
    log: tuple[str, ...] = ()  # the `ROLES` whose values are log-transformed
    # Whether an unnamed input can be matched by position to a named one. True for arrays; False for files, where a
    # missing header is more likely a mistake.
    by_position: bool = False

    @property
    def files(self) -> list[Path | None]:
        return [source for source in (self.genes, self.pairs, self.row_names) if isinstance(source, Path)]

    @cached_property
    def gene_table(self) -> GeneTable | None:
        return load_gene_table(self.genes)

    def open(
        self,
        source: Any,
        role: str,
        known_genes: pd.DataFrame | None = None,
        *,
        n_landmarks: int | None = None,
        sample_filter: SampleFilter | None = None,
        keep_probes: bool = False,
    ) -> Matrix:
        """Return `source`, a path or a Matrix, as genes x samples. It is log-transformed if `role` is in `log`.

        `known_genes` help to detect whether a table is transposed.
        """
        matrix = open_raw_matrix(source)
        if matrix.genes is None and self.row_names:
            matrix = replace(matrix, genes=self._read_row_names(matrix, role, known_genes, n_landmarks))
        matrix = load_matrix(
            matrix, table=self.gene_table, known_genes=known_genes, samples=sample_filter, keep_probes=keep_probes
        )
        if role not in self.log:
            return matrix
        values = read_first_samples(matrix)
        if not (values > MAX_LOG_VALUE).any() and not detect_scale(values).is_unlogged:
            raise InputError(
                f"{matrix.path}: no value exceeds {MAX_LOG_VALUE}, so they are not counts or intensities and may be "
                f'logged already. Omit `log="{role}"`.'
            )
        return replace(matrix, apply_log=True)

    def get_landmark_flags(self, genes: pd.DataFrame) -> np.ndarray | None:
        """Return a mask of the landmarks, from the gene table or else from the annotations of `genes`, or None."""
        flags = self.gene_table.get_landmark_flags(genes) if self.gene_table else None
        return get_landmark_flags(genes) if flags is None else flags

    def should_match_by_name(self, genes: pd.DataFrame | None, source: Path | str, matrix: Matrix) -> bool:
        """Return whether the rows of `matrix` match the `genes` of `source` by name, and not by position."""
        if (genes is None) == (matrix.genes is None) or (self.by_position and matrix.genes is None):
            return matrix.genes is not None
        named, unnamed = (matrix.path, source) if genes is None else (source, matrix.path)
        fix = "Give `row_names=` a file that lists the gene of each headerless row, and fit with it."
        if self.by_position:
            fix = "Give both as arrays, in the same order, or both with names."
        raise InputError(f"{named} names its genes and {unnamed} does not, so they cannot be matched. {fix}")

    def match_rows(
        self, genes: pd.DataFrame | None, gene_count: int, source: Path | str, matrix: Matrix, noun: str = "genes"
    ) -> np.ndarray:
        """Return the row index in `matrix` of each of the `gene_count` genes of `source`, or -1 if it is absent.

        Raise InputError if none is present. `noun` is the plural by which messages refer to the genes.
        """
        if self.should_match_by_name(genes, source, matrix):
            assert genes is not None and matrix.genes is not None
            rows = match_genes(genes, matrix.genes, self.gene_table)
            if (rows < 0).all():
                raise make_no_match_error(genes, source, matrix)
            return rows
        if matrix.shape[0] != gene_count:
            hint = "It seems to be transposed." if matrix.shape[1] == gene_count else "Check that neither is truncated."
            raise InputError(
                f"{matrix.path} has {format_count(matrix.shape[0], 'row')}, but {source} has {gene_count:,} {noun}. "
                f"Without gene names, they need the same genes in the same order. {hint}"
            )
        return np.arange(gene_count)

    def _read_row_names(
        self, matrix: Matrix, role: str, known_genes: pd.DataFrame | None, landmark_count: int | None
    ) -> pd.DataFrame:
        """Return the genes of a headerless matrix. As in the contest, the list has the landmarks before the targets."""
        assert self.row_names
        rows = read_rows(self.row_names)
        unnumbered_rows = drop_row_numbers(rows)
        has_header = len(unnumbered_rows[0]) < len(rows[0]) or is_annotation_column(rows[0][0])
        names = rows[0] if len(rows) == 1 else [row[0] for row in unnumbered_rows[has_header:]]
        row_count = matrix.shape[0]
        if len(names) == row_count or (role == "landmarks" and len(names) > row_count):
            genes = make_gene_frame(names[:row_count])
            if len(names) > row_count and known_genes is not None:
                # The length of a longer list cannot reveal a title line, which would shift every name by one row.
                is_known = match_genes(genes, known_genes, self.gene_table) >= 0
                if is_known.any() and not is_known[0]:
                    raise InputError(
                        f"{self.row_names} begins with {names[0][:40]!r}, which is not one of the landmarks. "
                        "Delete the lines above the first gene."
                    )
            return genes
        if role == "truth" and landmark_count and len(names) == landmark_count + row_count:
            return make_gene_frame(names[landmark_count:])
        raise InputError(
            f"{self.row_names} names {len(names):,} genes, but {matrix.path} has {row_count:,} rows. "
            "Give one name for each row."
        )


def read_first_samples(matrix: Matrix) -> np.ndarray:
    """Return all genes of enough leading samples to detect the scale."""
    return matrix.read(columns=get_chunk_slices(matrix.shape[1], 8 * matrix.shape[0])[0])


def make_no_match_error(genes: pd.DataFrame, source: Path | str, matrix: Matrix) -> InputError:
    assert matrix.genes is not None
    return InputError(
        f"{matrix.path} has none of the genes that {source} needs. Its ids look like "
        f"{format_truncated_list(matrix.genes.index[:3])}, and the expected ids like "
        f"{format_truncated_list(genes.index[:3])}. If its rows are samples, transpose it. Otherwise give `genes=` a "
        "table that translates the ids, such as a GEO platform table."
    )


def format_gene(genes: pd.DataFrame | None, row: int) -> str:
    return f"row {row + 1}" if genes is None else f"gene {genes.index[row]}"


def format_sample(samples: pd.DataFrame | None, column: int) -> str:
    return f"column {column + 1}" if samples is None else f"sample {samples.index[column]}"


def format_location(matrix: Matrix, row: int, column: int) -> str:
    return f"{matrix.path}, {format_gene(matrix.genes, row)}, {format_sample(matrix.samples, column)}"


def select_genes(genes: pd.DataFrame | None, rows: np.ndarray) -> pd.DataFrame | None:
    return None if genes is None else genes.iloc[rows]
