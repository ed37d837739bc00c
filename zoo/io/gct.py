"""GCT 1.2 and 1.3: a version line, a line of counts, a header, the sample metadata, and then one line per gene."""

import re
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import IO, NamedTuple

import pandas as pd

from zoo.data.annotations import clear_missing_markers, make_annotation_frame
from zoo.data.matrix import MAX_AXIS_LENGTH, Matrix, check_size
from zoo.data.stores import FileStore
from zoo.data.tokens import MISSING_MARKER, is_decimal, is_missing, is_missing_marker, is_text
from zoo.errors import InputError
from zoo.genes.columns import normalise_column_name
from zoo.genes.matching import get_symbols
from zoo.genes.parsing import count_known_genes
from zoo.io.columns import classify_columns
from zoo.io.numeric_text import infer_row_format, read_body, write_body
from zoo.io.spreadsheet import escape_function_call, unescape_formula
from zoo.io.text import Record, Rows, decode_record, find_separator, join_row, peek_records, split_record, trim_row
from zoo.messages import format_count, format_truncated_list

VERSIONS = ("1.2", "1.3")

_METADATA_NAME = re.compile(r"[A-Za-z][a-z_ .]")


class Counts(NamedTuple):
    """The second line. GCT 1.2 has only the first two."""

    genes: int
    samples: int
    gene_metadata: int | None = None
    sample_metadata: int = 0

    def __str__(self) -> str:
        return " ".join(map(str, self[:2] if self.gene_metadata is None else self))


def read_gct(path: Path, records: Iterator[Record], use_float64: bool = False) -> Matrix:
    if len(preamble := list(islice(records, 3))) < 3:
        raise InputError(f"{path} ends inside its GCT header. It is truncated: download it again.")
    counts, counts_line = _parse_counts(path, *preamble[:2]), preamble[1].line
    head, records = peek_records(records)
    separator = find_separator([preamble[2], *head], "\t;,")
    header = trim_row(split_record(path, preamble[2], separator))
    first_rows = [split_record(path, record, separator) for record in head]
    label_count = _count_label_columns(path, header, first_rows, counts, counts_line)

    metadata = []
    for record in islice(records, min(counts.sample_metadata, MAX_AXIS_LENGTH)):
        metadata.append(row := split_record(path, record, separator))
        if len(row) < len(header) or any(row[len(header) :]):
            raise InputError(
                f"{path}, line {record.line}: the sample metadata has {len(row):,} values where the header has "
                f"{len(header):,}. Correct the line or, if the file is truncated, download it again."
            )
    head, records = peek_records(records)
    labels, text_rows = list[list[str]](), list[list[str]]()
    if head:
        columns = range(label_count), range(label_count, len(header))
        labels, text_rows, store = read_body(
            infer_row_format(path, head, separator, *columns, len(header), use_float64), records
        )
    _check_row_counts(path, counts, metadata, len(labels), text_rows, label_count, counts_line)

    ids, *annotations = zip(*labels, strict=True)
    genes = make_annotation_frame(ids, zip(map(unescape_formula, header[1:label_count]), annotations, strict=True))
    sample_columns = [
        (unescape_formula(row[0]), map(unescape_formula, row[label_count : len(header)])) for row in metadata
    ]
    samples = make_annotation_frame(map(unescape_formula, header[label_count:]), sample_columns)
    return Matrix(path, store, clear_missing_markers(genes), clear_missing_markers(samples), is_oriented=bool(metadata))


def _parse_counts(path: Path, version_record: Record, counts_record: Record) -> Counts:
    version, text = decode_record(version_record).lstrip(' "')[1:4], decode_record(counts_record)
    values = re.split(r'[\s,;"]+', text.strip(' \t,;"'))
    if version not in VERSIONS:
        raise InputError(f"{path}, line {version_record.line}: this is GCT {version}. Save it as GCT 1.2 or 1.3.")
    if len(values) not in (2, 4) or not all(re.fullmatch(r"[0-9]{1,30}", value) for value in values):
        raise InputError(
            f"{path}, line {counts_record.line}: expected the numbers of genes and samples and, in GCT 1.3, of gene "
            f"and sample metadata fields. Correct that line, which begins {text[:40]!r}."
        )
    counts = Counts(*map(int, values))
    check_size(path, counts.genes, counts.samples)
    return counts


def _count_label_columns(path: Path, header: list[str], rows: Rows, counts: Counts, line: int) -> int:
    """Return the number of columns before the samples. Their content must agree with `counts`, or a sample is lost."""
    rows = [row for row in rows if len(row) >= len(header)]
    rows = rows[counts.sample_metadata :] or rows[-1:]
    detected = max(1, min(classify_columns(header, rows, len(header)).samples, default=1)) if rows else 1
    declared = len(header) - counts.samples
    if counts.gene_metadata is None:  # GCT 1.2, whose Description column is often omitted
        detected = max(detected, 2) if normalise_column_name("".join(header[1:2])).startswith("desc") else detected
    if declared != (detected if counts.gene_metadata is None else 1 + counts.gene_metadata):
        gene_metadata = None if counts.gene_metadata is None else detected - 1
        corrected = counts._replace(samples=len(header) - detected, gene_metadata=gene_metadata)
        raise InputError(
            f"{path}: line {line} declares {counts.samples:,} samples, but the header has {corrected.samples:,} "
            f"({format_truncated_list(header[detected:], 3)}) after {format_count(detected, 'column')} of labels. If "
            f"that is all of them, make line {line} read `{corrected}`."
        )
    return declared


def _check_row_counts(
    path: Path, counts: Counts, metadata: Rows, gene_count: int, text_rows: Rows, label_count: int, line: int
) -> None:
    """Raise `InputError` unless the content of the rows agrees with `counts`, so that no gene is read as metadata."""
    genes_in_metadata = [row for row in metadata if _is_gene_row(row, label_count)]
    metadata_in_body = [row for row in text_rows if len(row) >= label_count + counts.samples and row[label_count]]
    # A metadata field may be named after a gene, as a mutation's is, but then its values are codes.
    has_lost_gene = any(
        count_known_genes(row[:1]) and any(map(is_decimal, row[label_count:])) for row in genes_in_metadata
    )
    if gene_count == counts.genes and not metadata_in_body and not has_lost_gene:
        return
    metadata_count = len(metadata) - len(genes_in_metadata) + len(metadata_in_body)
    corrected = counts._replace(genes=gene_count + len(genes_in_metadata), sample_metadata=metadata_count)
    if metadata_count and corrected.gene_metadata is None:
        corrected = corrected._replace(gene_metadata=label_count - 1)
    declared = f"{counts.sample_metadata:,} lines of sample metadata and " if counts.sample_metadata else ""
    raise InputError(
        f"{path}: line {line} declares {declared}{counts.genes:,} genes, but {corrected.genes + metadata_count:,} "
        f"lines follow the header, and {corrected.genes:,} of them look like genes. If the file is truncated, download "
        f"it again. If it is complete, make line {line} read `{corrected}`."
    )


def _is_gene_row(row: list[str], label_count: int) -> bool:
    """A row of sample metadata has a word as its name, and nothing in the columns of gene metadata."""
    if any(map(is_text, row[label_count:])):
        return False
    has_annotations = not all(is_missing_marker(value) or is_missing(value) for value in row[1:label_count])
    return has_annotations or (
        label_count <= 2 and (bool(count_known_genes(row[:1])) or not _METADATA_NAME.match(row[0]))
    )


def write_gct(output: IO[bytes], store: FileStore, genes: pd.DataFrame, samples: pd.DataFrame, version: str) -> None:
    index_name, counts = "id", Counts(*store.shape, genes.shape[1], samples.shape[1])
    if version == "1.2":
        descriptions = [value or "na" for value in genes.get("Description", get_symbols(genes))]
        genes, samples = make_annotation_frame(genes.index, [("Description", descriptions)]), samples[[]]
        index_name, counts = "Name", Counts(*store.shape)
    output.write(f"#{version}\n".encode() + _format_row(str(counts).split()) + b"\n")
    output.write(_format_row([index_name, *genes.columns, *samples.index]) + b"\n")
    for name, values in samples.items():
        output.write(_format_row([name, *[""] * genes.shape[1], *values]) + b"\n")
    write_body(output, store, (_format_row(row) + b"\t" for row in genes.itertuples(name=None)), "\t")


def _format_row(values: Iterable[str]) -> bytes:
    # Other programs split a GCT at every tab and line break, quoted or not.
    return join_row(
        (escape_function_call(re.sub(r"[\t\r\n]+", " ", value)) or MISSING_MARKER for value in values), "\t"
    )
