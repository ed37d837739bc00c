"""One query of a library, from its inputs to its tables and files. The command line and Python both call it."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from os import PathLike
from pathlib import Path
from typing import Any, get_args

import numpy as np
import pandas as pd

from zoo.analysis.connectivity.inputs import Library, Queries, align_gene_sets, align_signatures
from zoo.analysis.connectivity.scoring import Metric, score_library
from zoo.analysis.connectivity.sources import load_gene_sets, pair_gene_sets, to_signature_frame
from zoo.analysis.connectivity.tables import build_compound_table, build_match_table
from zoo.data.annotations import make_annotation_frame
from zoo.data.stores import get_chunk_slices
from zoo.errors import InputError
from zoo.genes.table import GeneTable
from zoo.io import spreadsheet
from zoo.io.atomic import OutputSet, check_output
from zoo.io.companions import get_companion_path
from zoo.io.gene_table import load_gene_table
from zoo.io.layout_options import LayoutOptions
from zoo.io.reading import load_matrix
from zoo.io.sample_filter import SampleFilter
from zoo.io.writing import check_writable, write_matrix
from zoo.messages import format_count
from zoo.perturbation.metadata import Role, WellMetadata, encode_groups

MAX_MATCH_ROW_COUNT = 2_000_000

log = logging.getLogger("genezoo")


@dataclass(frozen=True, eq=False)
class SearchResult:
    scores: np.ndarray  # (n_queries, n_signatures)
    queries: Queries
    library: Library
    metric: Metric
    matches: pd.DataFrame
    compounds: pd.DataFrame | None  # None if the library's metadata names no treatments

    def format_summary(self) -> str:
        query_count, signature_count = self.scores.shape
        bridge = " The queries' other genes were projected onto those by the built-in reference."
        return (
            f"Scored {format_count(signature_count, 'signature')} against {query_count:,} "
            f"{'query' if query_count == 1 else 'queries'}, by the metric '{self.metric}' on "
            f"{len(self.library.rows):,} genes.{bridge if self.queries.is_bridged else ''}"
        )

    @cached_property
    def csv_tables(self) -> dict[str, bytes]:
        """The CSV text of each table, by the suffix of its file name."""
        tables = {"matches.csv": self.matches, "compounds.csv": self.compounds}
        return {name: spreadsheet.to_csv(table) for name, table in tables.items() if table is not None}

    def write(self, output: Path, files: OutputSet) -> None:
        """Stage the matrix of library signatures x queries as `output`, and the tables beside it."""
        batches = (self.scores[chunk].T for chunk in get_chunk_slices(*self.scores.shape))
        signatures = make_annotation_frame(self.library.matrix.samples_or_numbers.index)
        queries = make_annotation_frame(self.queries.names)
        write_matrix(files.stage(output), batches, self.scores.T.shape, signatures, queries, exact_ids=True)
        for name, content in self.csv_tables.items():
            files.stage(get_companion_path(output, name), is_optional=True).write_bytes(content)


def check_search_outputs(output: Path, inputs: Iterable[Any], extra_suffixes: Iterable[str] = ()) -> None:
    """Raise `InputError` if `output` or a file beside it cannot be written, or is one of the paths among `inputs`."""
    check_writable(output)
    input_paths = [Path(source) for source in inputs if isinstance(source, str | PathLike)]
    companions = [get_companion_path(output, suffix) for suffix in ("matches.csv", "compounds.csv", *extra_suffixes)]
    for path in (output, *companions):
        check_output(path, input_paths)


def search_library(
    query: Any,
    library: Any,
    *,
    down: Any,
    metric: Metric,
    top: int,
    genes: Any,
    samples: SampleFilter,
    layout: LayoutOptions,
) -> SearchResult:
    """Return the scores and tables of `query` against `library`. `zoo.query_library` documents the arguments."""
    if metric not in get_args(Metric.__value__):
        raise InputError(f"`metric=` is {metric!r}. Choose from {', '.join(get_args(Metric.__value__))}.")
    if not (isinstance(top, int | np.integer) and top > 0):
        raise InputError(f"`top=` is {top!r}. Give a positive integer.")
    query, down = to_signature_frame(query), to_signature_frame(down)
    up_sets, down_sets = load_gene_sets(query), load_gene_sets(down)
    if down is not None and (up_sets is None or down_sets is None):
        raise InputError("With `down=`, both it and the query must be gene sets: GMT files, or dictionaries in Python.")
    if load_gene_sets(library) is not None:
        raise InputError("The library must hold signatures, not gene sets. Give the query before the library.")
    table = load_gene_table(genes)
    load_changes = partial(load_matrix, table=table, known_genes=GeneTable.load_builtin().genes)
    matrix = load_changes(library, "library", samples=samples, layout=LayoutOptions(prefer_effects=True))
    # The Broad's score of a gene set is defined on the whole ranking, inferred genes included.
    compared = Library.from_matrix(matrix, table, keep_inferred=metric == "wtcs" and up_sets is not None)
    if up_sets is not None:
        queries = align_gene_sets(pair_gene_sets(up_sets, down_sets), compared)
    else:
        query_matrix = load_changes(query, "query", layout=replace(layout, prefer_effects=True))
        queries, compared = align_signatures(query_matrix, compared, table, common_genes_only=metric != "wtcs")
    if len(queries.names) * min(2 * top, compared.signature_count) > MAX_MATCH_ROW_COUNT:
        raise InputError(f"`top=` is {top:,}, which gives over {MAX_MATCH_ROW_COUNT:,} matches in all. Lower it.")
    scores, metadata = score_library(queries, compared, metric), matrix.samples_or_numbers
    matches = build_match_table(scores, queries.names, metadata, top)
    if (design := _extract_design(WellMetadata(matrix.path, metadata), metadata.index)) is None:
        log.info(f"{matrix.path} names no treatments, so there is no summary by compound. `sample_info=` adds them.")
    compounds = None if design is None else build_compound_table(scores, queries.names, design)
    return SearchResult(scores.values, queries, compared, metric, matches, compounds)


def _extract_design(metadata: WellMetadata, names: pd.Index) -> pd.DataFrame | None:
    """Return the `design` that `build_compound_table` takes, or None if no column names the treatment."""
    treatment_columns = [column for role in (Role.NAME, Role.TREATMENT) if (column := metadata.find_column(role))]
    if not treatment_columns:
        return None
    compounds = keys = names.to_numpy(object)
    for column in reversed(treatment_columns):  # the name, else the id, else the signature stands alone
        is_missing = metadata.get_values(column) == ""
        compounds = np.where(is_missing, compounds, metadata.get_values(column))
        keys = np.where(is_missing, keys, metadata.get_keys(column))
    # A gene's knockdown and its overexpression have one name. A positive control is a compound like any other.
    types = metadata.get_keys("pert_type") if "pert_type" in metadata.columns else np.full(len(names), "", object)
    types = np.where(types == "trt_poscon", "trt_cp", types)
    cell_column, dose_column = metadata.find_column(Role.CELL), metadata.find_column(Role.DOSE)
    columns = {
        "group": encode_groups([keys, types]),
        "compound": compounds,
        "pert_type": types,
        "cell_line": metadata.get_keys(cell_column) if cell_column else "",
        "dose": np.where(metadata.get_values(dose_column), metadata.get_dose_keys(dose_column), "")
        if dose_column
        else "",
    }
    return pd.DataFrame(columns, names)
