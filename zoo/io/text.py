"""Delimited text as a stream of numbered records, and the splitting of a record into values."""

import csv
import re
from codecs import BOM_UTF8
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from zoo.data.tokens import is_number
from zoo.errors import InputError
from zoo.io.compression import open_decompressed, read_prefix

MAX_LINE_BYTES = 256_000_000
MAX_QUOTED_LINE_COUNT = 1000
PREVIEW_BYTES = 4000  # the start of a line is enough to classify it
HEAD_ROW_COUNT = 60
HEAD_BYTES = 2_000_000  # beyond this, a few wide rows are as informative as many narrow ones

type Rows = list[list[str]]

_QUOTED_VALUE = re.compile(rb'(?<![^,;\t])"(?:[^"]++|""|"(?![,;\t]|\Z))*+"')
_OPENING_QUOTE = re.compile(rb'(?<![^,;\t])"')
_FORMULA_ERROR = re.compile(rb"#(?:N/A|[A-Z/0]+[!?])")
_TYPESET_MINUS = re.compile(r"(?<![^\s,;|\"])\N{MINUS SIGN}(?=[\d.])")  # as in a table copied from a paper


class Record(NamedTuple):
    line: int
    text: bytes


def iter_records(path: Path) -> Iterator[Record]:
    """Yield each non-empty record. A record spans several lines if a quoted value contains line breaks."""
    lines = enumerate(_iter_lines(path), 1)
    for line_number, text in lines:
        if b'"' in text and text.count(b'"') % 2 and _has_unclosed_quote(text):
            for _, continuation in islice(lines, MAX_QUOTED_LINE_COUNT):
                text += b"\n" + continuation
                if b'"' in continuation and not _has_unclosed_quote(text):
                    break
            else:
                raise InputError(
                    f"{path}, line {line_number}: a quotation mark opens a value and is never closed. "
                    "Remove the mark or, if the file is truncated, download it again."
                )
        if text[:1].isalnum() or text.strip(b' \t,;"\x1a'):
            yield Record(line_number, text)


def _iter_lines(path: Path) -> Iterator[bytes]:
    prefix = read_prefix(path)
    if prefix.removeprefix(BOM_UTF8).lstrip().lower().startswith((b"<!doctype", b"<html", b"<?xml")):
        raise InputError(f"{path} is a web page, probably from a failed download. Download it again.")
    if b"\0" in prefix:
        raise InputError(f"{path} is not UTF-8 text. If it is a table, save it again as CSV with the UTF-8 encoding.")
    with open_decompressed(path) as file:
        line = file.readline(MAX_LINE_BYTES).removeprefix(BOM_UTF8)
        while line:
            if len(line) >= MAX_LINE_BYTES - len(BOM_UTF8):
                raise InputError(f"{path} has a line of over {MAX_LINE_BYTES:,} bytes. Split the file by samples.")
            line = line.rstrip(b"\r\n")
            yield from line.split(b"\r") if b"\r" in line else (line,)
            line = file.readline(MAX_LINE_BYTES)


def _has_unclosed_quote(text: bytes) -> bool:
    return bool(_OPENING_QUOTE.search(_QUOTED_VALUE.sub(b"_", text)))


def peek_records(records: Iterator[Record]) -> tuple[list[Record], Iterator[Record]]:
    """Return the first few records, and an iterator over all of them."""
    head, byte_count = [], 0
    for record in islice(records, HEAD_ROW_COUNT):
        head.append(record)
        byte_count += len(record.text)
        if byte_count > HEAD_BYTES and sum(len(text) > PREVIEW_BYTES for _, text in head) > 5:
            break
    return head, chain(head, records)


def has_marker(record: Record, marker: str) -> bool:
    """Return whether `record` starts with the lower-case `marker`, in any letter case and possibly quoted."""
    return record.text[:40].lstrip(b'"').lower().startswith(marker.encode())


def iter_until_marker(path: Path, records: Iterator[Record], marker: str) -> Iterator[Record]:
    """Yield the records before the line `marker`, or raise `InputError` if there is no such line."""
    for record in records:
        if has_marker(record, marker):
            return
        yield record
    raise InputError(f"{path} ends before the line {marker}. It is truncated: download it again.")


def is_comment(record: Record) -> bool:
    return record.text.startswith((b"#", b"sep=")) and not _FORMULA_ERROR.match(record.text)


def decode_record(record: Record) -> str:
    text = record.text.decode(errors="replace")
    return text if text.isascii() else _TYPESET_MINUS.sub("-", text)


def split_record(path: Path, record: Record, separator: str) -> list[str]:
    """Return the values of `record`, without quotes and surrounding whitespace."""
    text = decode_record(record)
    if '"' not in text:
        if " " not in text and text.isprintable():  # nothing to strip, which saves much on a wide row
            return text.split(separator)
        return text.split() if separator == " " else [value.strip() for value in text.split(separator)]
    try:
        values = next(csv.reader([text.strip(" ")], delimiter=separator, skipinitialspace=True))
    except csv.Error as error:
        raise InputError(f"{path}, line {record.line}: {error}. Check the quotation marks there.") from error
    return [value.strip() for value in values]


def preview_values(record: Record, separator: str) -> list[str]:
    """Return the values in the first `PREVIEW_BYTES` of `record`, or [] if its quotes do not fit `separator`."""
    text = record.text
    if len(text) > PREVIEW_BYTES:
        text = text[:PREVIEW_BYTES].rpartition(separator.encode())[0]
    try:
        return split_record(Path(), Record(record.line, text), separator)
    except InputError:
        return []


def find_separator(head: Sequence[Record], candidates: str = "\t;,| ") -> str:
    """Return the separator of these records, or a tab if each has one value.

    It must occur in most records. A tab then wins, as no value contains one by chance, and a space loses to any other.
    The rest are ranked by the number of records with the modal value count, and then by the number of numeric values.
    """
    lines = [re.sub(rb'"[^"]*"', b"_", record.text).strip(b" ") for record in head]

    def count_numbers(separator: str) -> int:
        values = (value for record in head[-6:] for value in preview_values(record, separator))
        return sum(is_number(value) and value.count(",") < 2 for value in values)

    def rank_separator(separator: str) -> tuple[bool, bool, int, int]:
        counts = [line.count(separator.encode()) for line in lines]
        mode = Counter(filter(None, counts)).most_common(1)[0][0]
        regular_count = sum(count > 0 and mode - 1 <= count <= mode for count in counts)
        return separator == "\t", separator != " ", regular_count, count_numbers(separator)

    body = lines[len(lines) // 2 :]
    frequent = [
        separator for separator in candidates if 2 * sum(separator.encode() in line for line in body) > len(body)
    ]
    best = max(frequent, key=rank_separator) if len(frequent) > 1 else [*frequent, "\t"][0]
    return "\t" if best == " " and count_numbers(" ") <= count_numbers("\t") else best


def trim_row(row: list[str]) -> list[str]:
    """Return `row` without its trailing empty values."""
    end = len(row)
    while end and not row[end - 1]:
        end -= 1
    return row if end == len(row) else row[:end]


def join_row(values: Iterable[str], separator: str) -> bytes:
    """Return the record that `split_record` splits into `values`."""
    special = re.compile(r'[,;\t"\r\n]' if separator == "," else r'[\t"\r\n]')
    quoted = ('"' + value.replace('"', '""') + '"' if special.search(value) else value for value in values)
    return separator.join(quoted).encode()
