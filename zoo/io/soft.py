"""GEO's SOFT: `^ENTITY = name` lines, each followed by `!attribute = value` lines and at most one table."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

import pandas as pd

from zoo.data.annotations import PLATFORM_COLUMN, PLATFORM_ROW_COLUMN, make_annotation_frame
from zoo.data.matrix import Matrix
from zoo.errors import InputError
from zoo.io.directory import join_samples
from zoo.io.gene_table import parse_gene_table
from zoo.io.numeric_text import infer_row_format, read_body
from zoo.io.series_matrix import split_characteristic
from zoo.io.text import Record, decode_record, iter_until_marker, peek_records, split_record
from zoo.messages import format_truncated_list

_VALUE_COLUMN = re.compile(r"VALUE|GSM\d+")


@dataclass
class _Entity:
    entity_type: str  # platform, sample, dataset, subset and so on
    name: str
    attributes: dict[str, str] = field(default_factory=dict)

    def add_attribute(self, key: str, value: str) -> None:
        key, value = split_characteristic(key, value) or (key, value)
        previous = self.attributes.get(key, value)
        self.attributes[key] = value if previous == value else f"{previous}; {value}"


def read_soft(path: Path, records: Iterator[Record], use_float64: bool = False) -> Matrix:
    """Return a DataSet, a Sample, or a family of Samples annotated by their platform table."""
    entities, tables, platform_rows = list[_Entity](), list[tuple[_Entity, Matrix]](), None
    for record in records:
        key, _, value = map(str.strip, decode_record(record).partition("="))
        if key.startswith("^"):
            entities.append(_Entity(key[1:].lower(), value))
        elif key.lower().endswith("_table_begin"):
            rows = iter_until_marker(path, records, key.lower().replace("_begin", "_end"))
            if entities[-1].entity_type in ("sample", "dataset"):
                table = _read_table(path, rows, entities[-1], use_float64)
                if tables and table.genes is not None and table.genes.equals(tables[0][1].genes):
                    table = replace(table, genes=tables[0][1].genes)  # a thousand samples share one list of probes
                tables.append((entities[-1], table))
            elif entities[-1].entity_type == "platform":
                platform_rows = [split_record(path, row, "\t") for row in rows]
        elif key.startswith("!"):
            entities[-1].add_attribute(key.partition("_")[2], value)
    if not tables:
        raise InputError(
            f"{path} is a SOFT file with no table of expression. If it describes a platform, give it as `genes=`. "
            "GEO keeps the values of most RNA-seq series in their supplementary files: download those."
        )
    platforms = {each.attributes.get("platform_id") or each.attributes.get("platform", "") for each in entities} - {""}
    if len(platforms) > 1:
        names = format_truncated_list(sorted(platforms))
        raise InputError(f"{path} holds several platforms ({names}). Download the series matrix of one.")
    matrix = (
        _add_subsets(tables[0][1], entities) if tables[0][0].entity_type == "dataset" else _join_family(path, tables)
    )
    assert matrix.genes is not None
    genes = parse_gene_table(path, platform_rows).annotate(matrix.genes) if platform_rows else matrix.genes
    return replace(matrix, genes=genes.assign(**{PLATFORM_COLUMN: platforms.pop()}) if platforms else genes)


def _read_table(path: Path, records: Iterator[Record], entity: _Entity, use_float64: bool) -> Matrix:
    head, rows = peek_records(records)
    header = split_record(path, next(rows), "\t") if len(head) > 1 else []
    if not (value_columns := [index for index, name in enumerate(header) if _VALUE_COLUMN.fullmatch(name)]):
        raise InputError(f"{path}: the SOFT table of {entity.name} has no values. Download its supplementary files.")
    is_dataset = entity.entity_type == "dataset"
    label_columns = [index for index in range(len(header) if is_dataset else 1) if index not in value_columns]
    row_format = infer_row_format(path, head[1:], "\t", label_columns, value_columns, len(header), use_float64)
    labels, _, store = read_body(row_format, rows, use_cache=is_dataset)
    names = [PLATFORM_ROW_COLUMN, *(header[index] for index in label_columns[1:])]
    columns = list(zip(names, zip(*labels, strict=True), strict=True))
    samples = make_annotation_frame(header[index] for index in value_columns)
    return Matrix(path, store, make_annotation_frame(columns[0][1], columns), samples)


def _add_subsets(matrix: Matrix, entities: list[_Entity]) -> Matrix:
    """Return a DataSet with one metadata column per subset type, such as `disease state`."""
    subsets = defaultdict[str, dict[str, str]](dict)
    for attributes in (entity.attributes for entity in entities if entity.entity_type == "subset"):
        members = map(str.strip, attributes.get("sample_id", "").split(","))
        subsets[attributes.get("type", "subset")] |= dict.fromkeys(members, attributes.get("description", ""))
    ids = matrix.samples_or_numbers.index
    columns = [(name, [values.get(sample, "") for sample in ids]) for name, values in subsets.items()]
    return replace(matrix, sample_table=make_annotation_frame(ids, columns))


def _join_family(path: Path, tables: list[tuple[_Entity, Matrix]]) -> Matrix:
    metadata = pd.DataFrame([entity.attributes for entity, _ in tables]).fillna("")
    samples = make_annotation_frame((entity.name for entity, _ in tables), metadata.items())
    return join_samples(path, (matrix for _, matrix in tables), samples)
