"""The entry point for inputs: any file, directory or table becomes genes x samples. Content decides the format."""

import logging
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import dropwhile, islice
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from zoo.data.annotations import drop_placeholder_ids, make_annotation_frame
from zoo.data.frames import is_anndata, to_annotated_matrix
from zoo.data.matrix import Matrix
from zoo.errors import InputError
from zoo.genes.aggregation import aggregate_probes, select_gene_ids
from zoo.genes.columns import warn_on_invalid_flags
from zoo.genes.dates import restore_date_symbols
from zoo.genes.id_types import describe_id_type, find_non_human_ids
from zoo.genes.identifiers import GeneIdentifiers
from zoo.genes.table import GeneTable
from zoo.io.compression import get_format_suffix, read_prefix
from zoo.io.dialects import Role, parse_columns
from zoo.io.directory import get_sample_name, read_directory
from zoo.io.gct import read_gct
from zoo.io.layout_options import LayoutOptions
from zoo.io.raw_tables import TextTable, make_typed_table, open_typed_table
from zoo.io.row_filter import KnownGenes, filter_gene_rows, filter_sample_rows, has_samples_as_rows
from zoo.io.sample_filter import SampleFilter
from zoo.io.series_matrix import read_series_matrix
from zoo.io.soft import read_soft
from zoo.io.table_layout import read_table
from zoo.io.text import Record, has_marker, iter_records, iter_until_marker, join_row, peek_records
from zoo.messages import format_count, format_truncated_list

DEFAULT_LAYOUT = LayoutOptions()
HDF5_MAGIC = b"\x89HDF"
# A pattern for the first lines of each text format, and its reader.
_TEXT_FORMATS = {
    ".gct": (re.compile(rb'\A[\s,;"]*#\d\.\d[ \t,;"]*(?:\n|\Z)'), read_gct),
    "SOFT": (re.compile(rb"\A\^\w+ *="), read_soft),
    "series matrix": (re.compile(rb'(?im)^"?!(?:series|sample)_'), read_series_matrix),
}

log = logging.getLogger("genezoo")


def load_matrix(
    source: Any,
    name: str = "the table",
    *,
    table: GeneTable | None = None,
    known_genes: KnownGenes = None,
    samples: SampleFilter | None = None,
    metadata_columns: Iterable[str] = (),
    keep_probes: bool = False,
    transpose: bool = False,
    use_float64: bool = False,
    layout: LayoutOptions = DEFAULT_LAYOUT,
) -> Matrix:
    """Return genes x samples with one row per gene, from a path, a `Matrix` or samples x genes in memory.

    Messages call a table in memory `name`. `table` adds its identifiers to the genes; it and `known_genes` help to
    recognise a file with samples as rows. `metadata_columns` describe the samples and are not genes. `keep_probes`
    does not average the probes of a gene. `use_float64` bypasses the cache.
    """
    matrix = open_raw_matrix(source, use_float64, name, layout)
    is_transposed = transpose or has_samples_as_rows(matrix, table.genes if table else known_genes)
    if is_transposed:
        matrix = filter_sample_rows(matrix.transpose())
    matrix = filter_gene_rows(matrix, metadata_columns, is_transposed)
    if matrix.genes is not None:
        warn_on_invalid_flags(matrix.genes, matrix.path)
        genes = select_gene_ids(restore_date_symbols(matrix.genes, matrix.path))
        if table:
            table.check_matches(genes, matrix.path)
        matrix = aggregate_probes(replace(matrix, genes=genes), table, keep_probes)
    if samples:
        matrix = samples.apply(matrix)
    if matrix.is_raw:
        _log_summary(matrix, is_transposed)
    return replace(matrix, is_raw=False, is_oriented=True)


def open_raw_matrix(
    source: Any, use_float64: bool = False, name: str = "the table", layout: LayoutOptions = DEFAULT_LAYOUT
) -> Matrix:
    """Return the rows and columns of `source` as they are stored, before orientation and aggregation."""
    if isinstance(source, Matrix):
        return source
    if is_result_frame(source) and layout.prefer_effects:
        return read_table(make_typed_table(Path(name), source, use_float64), layout)
    if not isinstance(source, str | PathLike):
        _check_options(name, "AnnData" if is_anndata(source) else "samples x genes", layout)
        return to_annotated_matrix(source, name, layout.layer)
    path, open_file = Path(source), partial(_open_file, use_float64=use_float64, layout=layout)
    matrix = read_directory(path, open_file) if path.is_dir() else open_file(path)
    samples = matrix.sample_table
    if isinstance(samples, pd.DataFrame):
        samples = drop_placeholder_ids(samples)
    return replace(matrix, genes=drop_placeholder_ids(matrix.genes), sample_table=samples, is_raw=True)


def is_result_frame(source: Any) -> bool:
    """Return whether `source` is a differential-expression table in memory, whose rows are genes and not samples."""
    if not isinstance(source, pd.DataFrame):
        return False
    roles = {column.role for column in parse_columns(list(map(str, source.columns)))}
    return Role.EFFECT in roles or {Role.RATIO, Role.P_VALUE} <= roles


def _open_file(path: Path, use_float64: bool, layout: LayoutOptions) -> Matrix:
    open_format = _open_hdf5 if read_prefix(path).startswith(HDF5_MAGIC) else _open_table
    format_name, matrix = open_format(path, use_float64, layout)
    _check_options(path, format_name, layout)
    if (suffix := get_format_suffix(path)) != format_name and {suffix, format_name} & {".gct", ".gctx", ".h5ad"}:
        log.warning("%s: its name does not fit its contents. Reading it as a %s file.", path, format_name)
    return matrix


def _open_table(path: Path, use_float64: bool, layout: LayoutOptions) -> tuple[str, Matrix]:
    if typed_table := open_typed_table(path, use_float64):  # a workbook may hold a GCT or GEO file, read as text
        rows = [] if typed_table.names else typed_table.iter_rows()
        records: Iterator[Record] = (Record(i, join_row(row, "\t")) for i, row in enumerate(rows, 1))
    else:
        records = iter_records(path)
    head, records = peek_records(records)
    first_lines = b"\n".join(record.text[:100] for record in head)
    for format_name, (pattern, read_format) in _TEXT_FORMATS.items():
        if pattern.search(first_lines):
            return format_name, read_format(path, records, use_float64)
    if head and has_marker(head[0], "<header>"):  # NanoString's RCC, whose counts are one of several sections
        section = islice(dropwhile(lambda record: not has_marker(record, "<code_summary>"), records), 1, None)
        records = iter_until_marker(path, section, "</code_summary>")
        return "RCC", replace(
            read_table(TextTable(path, records, use_float64), layout),
            sample_table=make_annotation_frame([get_sample_name(path)]),
        )
    return "table", read_table(typed_table or TextTable(path, records, use_float64), layout)


def _open_hdf5(path: Path, use_float64: bool, layout: LayoutOptions) -> tuple[str, Matrix]:
    from zoo.io import gctx, h5ad, hdf5  # h5py is slow to import, and jobs on text do not need it

    source = hdf5.Hdf5Source.from_path(path)
    with source.open() as file:
        is_gctx, is_h5ad = gctx.MATRIX_PATH in file, "obs" in file and "var" in file
    if is_gctx:
        return ".gctx", gctx.read_gctx(source, use_float64)
    if is_h5ad:
        return ".h5ad", h5ad.read_h5ad(source, use_float64, layout.layer)
    raise InputError(
        f"{path} is HDF5 with neither GCTX's /{gctx.MATRIX_PATH} nor h5ad's obs and var. Export it as one."
    )


def _check_options(source: Path | str, format_name: str, layout: LayoutOptions) -> None:
    """Raise `InputError` for an option that the format would ignore."""
    if layout.layer and format_name not in (".h5ad", "AnnData"):
        raise InputError(f"`layer=` applies to AnnData and h5ad files, but {source} is not one. Leave it out.")
    if (layout.values or layout.pivot) and format_name != "table":
        raise InputError(
            f"`values=` and `pivot=` apply to plain tables, but {source} is {format_name}. Leave them out."
        )


def read_attachments(matrix: Matrix) -> dict[str, Any]:
    """Return the `obsm` and `uns` of the h5ad file that `matrix` was read from, or {} for any other source."""
    if matrix.samples is None or not matrix.path.is_file() or not read_prefix(matrix.path).startswith(HDF5_MAGIC):
        return {}
    from zoo.io import h5ad, hdf5

    return h5ad.read_attachments(hdf5.Hdf5Source.from_path(matrix.path), matrix.samples)


def _log_summary(matrix: Matrix, is_transposed: bool) -> None:
    """Log one line on how a file was read. It is a warning if part of the file was dropped."""
    sample_count = format_count(matrix.shape[1], "signature" if matrix.is_differential else "sample")
    id_type, non_human_ids = "with no gene names", list[str]()
    if matrix.genes is not None:
        identifiers = GeneIdentifiers.from_annotations(matrix.genes)
        id_type, non_human_ids = (
            f"by {describe_id_type(matrix.genes, identifiers)}",
            find_non_human_ids(matrix.genes, identifiers),
        )
    summary = f"{matrix.path}: {format_count(matrix.shape[0], 'gene')} x {sample_count}, {id_type}"
    summary += f", from {matrix.quantity}" if matrix.is_differential else ""
    summary += ", from a row for each sample." if is_transposed else "."
    if matrix.dropped_items:
        summary += f" Left out: {'; '.join(matrix.dropped_items)}."
    log.log(logging.WARNING if matrix.dropped_items else logging.INFO, "%s", summary)
    if non_human_ids:
        log.warning(
            "%s: its genes look like another species' (%s). They are matched to human genes by spelling alone, so "
            "give `genes=` a table of orthologues.",
            *(matrix.path, format_truncated_list(non_human_ids, 3)),
        )
