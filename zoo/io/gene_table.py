"""Reading of gene tables: the Broad's gene_info, a GEO platform table, a chip file or a DataFrame."""

from pathlib import Path

import pandas as pd

from zoo.data.annotations import to_strings
from zoo.genes.columns import is_annotation_column
from zoo.genes.table import GeneTable
from zoo.io.tables import drop_row_numbers, read_rows

MAX_PREAMBLE_ROW_COUNT = 1000


def load_gene_table(source: Path | str | pd.DataFrame | GeneTable | None) -> GeneTable | None:
    """Return the gene table for a value of `genes=`, or None for None."""
    if source is None or isinstance(source, GeneTable):
        return source
    if not isinstance(source, pd.DataFrame):
        return read_gene_table(source)
    has_default_index = source.index.name is None and pd.api.types.is_integer_dtype(source.index)
    table = source if has_default_index else source.reset_index(allow_duplicates=True)
    columns = [(str(name), to_strings(values)) for name, values in table.items()]
    return GeneTable.from_columns(Path("the gene table"), columns)


def read_gene_table(path: Path | str) -> GeneTable:
    return parse_gene_table(Path(path), read_rows(path))


def parse_gene_table(path: Path, rows: list[list[str]]) -> GeneTable:
    """Return the gene table in `rows`, whose header is the first row with a known column name."""
    header_indices = (
        index for index, row in enumerate(rows[:MAX_PREAMBLE_ROW_COUNT]) if any(map(is_annotation_column, row))
    )
    header, *rows = drop_row_numbers(rows[next(header_indices, 0) :])
    columns = [(name, [row[index] if index < len(row) else "" for row in rows]) for index, name in enumerate(header)]
    return GeneTable.from_columns(path, columns)
