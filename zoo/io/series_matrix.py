"""A GEO series matrix: lines of `!Sample_...` metadata, then a table between two marker lines."""

from collections.abc import Iterator
from itertools import takewhile
from pathlib import Path

from zoo.data.annotations import PLATFORM_COLUMN, PLATFORM_ROW_COLUMN, make_annotation_frame
from zoo.data.matrix import Matrix
from zoo.errors import InputError
from zoo.io.numeric_text import infer_row_format, read_body
from zoo.io.text import Record, find_separator, has_marker, iter_until_marker, peek_records, split_record, trim_row


def read_series_matrix(path: Path, records: Iterator[Record], use_float64: bool = False) -> Matrix:
    preamble = takewhile(lambda record: not has_marker(record, "!series_matrix_table_begin"), records)
    metadata = [record for record in preamble if has_marker(record, "!sample_")]
    head, rows = peek_records(iter_until_marker(path, records, "!series_matrix_table_end"))
    if len(head) < 2:
        raise InputError(
            f"{path}: the table of this series matrix is empty. GEO keeps the values of such a series, as of most "
            "RNA-seq, in its supplementary files. Download those from the series' page."
        )
    separator = find_separator(head)
    header = trim_row(split_record(path, next(rows), separator))
    row_format = infer_row_format(path, head[1:], separator, [0], range(1, len(header)), len(header), use_float64)
    labels, _, store = read_body(row_format, rows)
    samples = make_annotation_frame(header[1:], _parse_metadata(path, metadata, separator, len(header) - 1))
    probes = [name for (name,) in labels]
    genes = make_annotation_frame(probes, [(PLATFORM_ROW_COLUMN, probes)])
    if PLATFORM_COLUMN in samples:
        genes[PLATFORM_COLUMN] = samples[PLATFORM_COLUMN].iloc[0]
    return Matrix(path, store, genes.astype(object), samples)


def _parse_metadata(path: Path, records: list[Record], separator: str, n_samples: int) -> list[tuple[str, list[str]]]:
    """Return one column per line, and one per key of the `key: value` characteristics, whose order varies by sample."""
    columns, characteristics = [], dict[str, list[str]]()
    for record in records:
        label, *values = split_record(path, record, separator)
        if len(values) < n_samples or any(values[n_samples:]):
            raise InputError(
                f"{path}, line {record.line}: {label} has {len(values):,} values for {n_samples:,} samples. "
                "Correct the line, or download the file again."
            )
        name, values = label[len("!Sample_") :], values[:n_samples]
        for index, value in enumerate(values):
            if characteristic := split_characteristic(name, value):
                column = characteristics.setdefault(characteristic[0], [""] * n_samples)
                column[index], values[index] = "; ".join(filter(None, [column[index], characteristic[1]])), ""
        if any(values):
            columns.append((name, values))
    return [*columns, *characteristics.items()]


def split_characteristic(attribute: str, text: str) -> tuple[str, str] | None:
    """Return the key and value of `key: value` in a characteristics attribute, otherwise None."""
    if not attribute.lower().startswith("characteristics") or ":" not in text:
        return None
    key, value = map(str.strip, text.split(":", 1))
    return key + (" (ch2)" if attribute.lower().endswith("ch2") else ""), value
