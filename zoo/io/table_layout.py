"""Assembly of a `Matrix` from a plain table: a matrix of samples, a long table or a differential-expression table."""

import logging
from dataclasses import replace

from zoo.data.annotations import is_range_index, make_annotation_frame
from zoo.data.matrix import Matrix
from zoo.errors import InputError
from zoo.genes.matching import are_different_genes
from zoo.genes.parsing import count_known_genes
from zoo.io.columns import ColumnLayout, classify_columns, find_effect_columns
from zoo.io.dialects import P_VALUE_ROLES, UNIT_ROLES, Role, select_dialects
from zoo.io.differential import read_effects
from zoo.io.directory import get_sample_name
from zoo.io.headers import is_row_count
from zoo.io.layout_options import LayoutOptions, match_columns
from zoo.io.long_format import pivot_long_table
from zoo.io.raw_tables import RawTable
from zoo.io.row_ids import make_row_annotations
from zoo.io.text import Rows
from zoo.messages import format_count, format_truncated_list

log = logging.getLogger("genezoo")


def read_table(table: RawTable, options: LayoutOptions) -> Matrix:
    """Return the genes x samples (or signatures) in `table`. Its rows may still turn out to be samples."""
    header = table.header
    layout = classify_columns(header.names, header.rows, header.width, has_ids=header.has_integer_ids)
    _check_single_gene_list(table, layout)
    if selected := match_columns(table.path, header.names or [], options.values or (), "values"):
        labels = [index for index in layout.labels if index not in selected]
        layout = ColumnLayout(layout.columns, labels, {index: layout.columns[index].name for index in selected})
        roles = {layout.columns[index].role for index in selected}
        is_test = options.prefer_effects and any(column.role in P_VALUE_ROLES for column in layout.columns)
        effects = selected if is_test or roles <= {Role.EFFECT, Role.RATIO, Role.STATISTIC} else []
    else:
        effects = find_effect_columns(table.path, layout, options.prefer_effects)
    matrix = read_effects(table, layout, effects) if effects else _read_samples(table, layout)
    for dialect in select_dialects(header.names or []):
        for name, pattern in dialect.get("exclude_rows", {}).items():
            if matrix.genes is not None and name in matrix.genes:
                is_excluded = matrix.genes[name].str.fullmatch(pattern).to_numpy(bool)
                if 0 < is_excluded.mean() < 1:
                    matrix = matrix.select_genes(~is_excluded).record_dropped(f"the rows whose {name} is {pattern}")
    return pivot_long_table(matrix, options)


def _check_single_gene_list(table: RawTable, layout: ColumnLayout) -> None:
    """Raise `InputError` for tables side by side, each with its own order of genes, as Scanpy's wide export has."""
    labels = [index for index in layout.labels if index < max(layout.samples, default=0)]
    if labels[1:] and labels[-1] > min(layout.samples):
        rows = [row for row in table.header.rows if len(row) > labels[-1]]
        lists = [[row[index] for row in rows] for index in labels]
        first, *others = [ids for ids in lists if len(set(ids)) == len(ids) and count_known_genes(ids)] or [[]]
        if any(are_different_genes(first, other) for other in others):
            raise InputError(f"{table.path} has several lists of genes side by side. Save each as a file of its own.")


def _read_samples(table: RawTable, layout: ColumnLayout) -> Matrix:
    path, header, names = table.path, table.header, table.header.names or [""] * table.header.width
    if not layout.samples:
        raise InputError(
            f"{path}: no column holds expression values; the table begins "
            f"{format_truncated_list(header.names or header.rows[0])}. It needs a row for each gene and a column of "
            "numbers for each sample, separated by commas, tabs or semicolons. `values=` selects a column by name."
        )
    if header.names and (unnamed := [index for index in layout.samples if not names[index]]):
        raise InputError(f"{path}: column {unnamed[0] + 1} has no name. Name it, or delete it.")
    labels, text_rows, store = table.read_values(layout.labels, list(layout.samples))
    label_columns = zip((names[index] for index in layout.labels), map(list, zip(*labels, strict=True)), strict=True)
    genes = make_row_annotations(list(label_columns), layout.samples.values())
    if not header.names and genes is not None and not count_known_genes(genes.index[:1]):
        log.warning("%s has no header. Its first row is read as the gene %s.", path, genes.index[0])
    matrix = Matrix(path, store, genes, None, is_oriented=False)
    if header.names and (role := layout.columns[min(layout.samples)].role) in UNIT_ROLES:
        matrix = replace(matrix, quantity=role.name.lower())
    if header.names and (dropped_names := dict.fromkeys(names[index] or "(unnamed)" for index in layout.dropped)):
        matrix = matrix.record_dropped(f"the columns {format_truncated_list(dropped_names)}")
    return _add_sample_annotations(matrix, layout, [*header.metadata_rows, *text_rows], bool(header.names))


def _add_sample_annotations(matrix: Matrix, layout: ColumnLayout, text_rows: Rows, has_header: bool) -> Matrix:
    """Name the samples. A row of text with a value for most of them is sample metadata, and any other is a note."""
    metadata, notes = [], []
    for row in text_rows:
        values = [row[index] if index < len(row) else "" for index in layout.samples]
        if is_row_count(row) and int(row[0]) != matrix.shape[0]:
            raise InputError(f"{matrix.path} declares {row[0]} genes but has {matrix.shape[0]:,}. Is it truncated?")
        if has_header and 2 * sum(map(bool, values)) > len(values):
            metadata.append((next((row[i] for i in layout.labels if i < len(row) and row[i]), "class"), values))
        elif not is_row_count(row):
            notes.append(next(filter(None, row), ""))
    if metadata_names := format_truncated_list(name for name, _ in metadata):
        matrix = matrix.record_dropped(f"{metadata_names}, kept as sample metadata")
    if notes:
        matrix = matrix.record_dropped(f"{format_count(len(notes), 'note')} ({format_truncated_list(notes, 2)})")
    names = [name or get_sample_name(matrix.path) for name in layout.samples.values()] if has_header else []
    is_unnamed = not names or (matrix.genes is None and is_range_index(names))
    return matrix if is_unnamed else replace(matrix, sample_table=make_annotation_frame(names, metadata))
