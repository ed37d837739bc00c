"""The CLS file of GenePattern and GSEA: `samples classes 1`, then `# names`, then a label for each sample."""

import logging
import re
from pathlib import Path

from zoo.data.tokens import is_missing_label, is_number
from zoo.errors import InputError
from zoo.io.compression import get_format_suffix, read_prefix
from zoo.io.text import Record, decode_record, find_separator, iter_records, split_record
from zoo.messages import format_truncated_list

_COUNTS_LINE = re.compile(r'[\s,;"]*(\d{1,9})[\s,;"]+(\d{1,9})(?:[\s,;"]+1)?[\s,;"]*')
_CONTINUOUS_LINE = re.compile(r'[\s,;"]*#\s*numeric[\s,;"]*', re.IGNORECASE)
_INTEGER = re.compile(r"(\d{1,9})(?:\.0*)?")

log = logging.getLogger("genezoo")


def is_cls(path: Path) -> bool:
    """Return whether `path` is a CLS file, by its suffix or by first lines that no table of labels has."""
    lines = filter(str.strip, read_prefix(path).decode("utf-8-sig", errors="replace").splitlines())
    first, second = next(lines, ""), next(lines, "")
    has_header = _COUNTS_LINE.fullmatch(first) and second.lstrip(' "').startswith("#")
    return bool(get_format_suffix(path) == ".cls" or has_header or _CONTINUOUS_LINE.fullmatch(first))


def read_cls(path: Path) -> list[str]:
    """Return each sample's class name, or "" for NA. Numeric labels go by value: the lowest is the first name."""
    records = list(iter_records(path))
    lines = list(map(decode_record, records))
    if any(map(_CONTINUOUS_LINE.fullmatch, lines[:3])):
        raise _make_continuous_error(path)
    start = next((index for index, line in enumerate(lines[:10]) if _COUNTS_LINE.fullmatch(line)), None)
    if start is None:
        raise InputError(
            f"{path} is not a CLS file: it must begin with the counts of samples and classes, as in `38 2 1`. "
            "For a table of sample and label, end the name in .csv or .tsv."
        )
    n_samples, n_classes = map(int, re.findall(r"\d+", lines[start])[:2])
    body, names = records[start + 1 :], []
    has_hash = body and body[0].text.lstrip(b' \t,;"').startswith(b"#")
    if has_hash or len(_split_values(path, body, n_samples)) != n_samples == len(
        _split_values(path, body[1:], n_samples)
    ):
        name_record = body.pop(0)
        names = _split_values(path, [name_record._replace(text=name_record.text.replace(b"#", b"", 1))], n_classes)
    labels = _split_values(path, body, n_samples)
    if len(labels) != n_samples:
        raise InputError(
            f"{path} declares {n_samples:,} samples but lists {len(labels):,} labels. Correct its first line or its "
            "labels. A label with a space in it needs tabs between the labels."
        )
    distinct = [label for label in dict.fromkeys(labels) if not is_missing_label(label)]
    if len(distinct) > n_classes and all(map(is_number, distinct)) and not all(map(_INTEGER.fullmatch, distinct)):
        raise _make_continuous_error(path)
    classes = _map_labels(path, distinct, names, n_classes)
    if len({name.casefold() for name in classes.values()}) > n_classes:
        examples = format_truncated_list(distinct, 8)
        raise InputError(f"{path} declares {n_classes} classes but its labels have more: {examples}. Correct it.")
    return ["" if is_missing_label(name := classes.get(label, "")) else name for label in labels]


def _split_values(path: Path, records: list[Record], expected_count: int) -> list[str]:
    """Split at tabs, commas or semicolons if that gives `expected_count` values (which may contain spaces)."""
    separator = find_separator(records, "\t;,")
    values = [value for record in records for value in split_record(path, record, separator) if value]
    if len(values) == expected_count:
        return values
    spaced = (record._replace(text=re.sub(rb"[\t,;]", b" ", record.text)) for record in records)
    values = [value for record in spaced for value in split_record(path, record, " ") if value]
    return values if len(values) == expected_count else " ".join(values).split()  # an entire line may be quoted


def _map_labels(path: Path, labels: list[str], names: list[str], n_classes: int) -> dict[str, str]:
    """Return the class name of each of the distinct `labels`, which are in order of appearance."""
    spellings = {name.casefold(): name for name in names} | {name: name for name in names}
    classes = {label: spellings.get(label, spellings.get(label.casefold(), label)) for label in labels}
    if not names or set(classes.values()) <= set(names) or not all(map(is_number, labels)):
        return classes
    if len(names) != n_classes:
        raise InputError(
            f"{path} declares {n_classes} classes but names {len(names)}: {format_truncated_list(names, 8)}. "
            "Correct it. A name with a space in it needs tabs between the names."
        )
    codes = [int(match[1]) if (match := _INTEGER.fullmatch(label)) else -1 for label in labels]
    bases = [base for base in (0, 1) if base <= min(codes) and max(codes) < base + n_classes]
    if len(bases) != 1:
        raise InputError(
            f"{path}: cannot tell which of {format_truncated_list(names, 8)} the labels "
            f"{format_truncated_list(labels, 8)} stand for. Write the names instead of the numbers."
        )
    classes = {label: names[code - bases[0]] for label, code in zip(labels, codes, strict=True)}
    if codes != sorted(codes):
        pairs = format_truncated_list((f"{label} is {name}" for label, name in sorted(classes.items())), 8)
        log.warning("%s is read by value: %s. GSEA would go by order of appearance, so check the counts.", path, pairs)
    return classes


def _make_continuous_error(path: Path) -> InputError:
    return InputError(
        f"{path} is a continuous CLS: it holds a measurement for each sample, not a class. "
        "Bin the values into classes, and give those."
    )
