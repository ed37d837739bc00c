"""Each sample's class or group, from a CLS file, a table or the expression file's own metadata."""

import logging
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from zoo.data.matrix import Matrix
from zoo.data.tokens import normalise_value
from zoo.errors import InputError
from zoo.io.cls import is_cls, read_cls
from zoo.io.tables import get_metadata_column, read_sample_values
from zoo.messages import format_truncated_list

FIELD_PREFIX = "field:"

log = logging.getLogger("genezoo")


def parse_label_spec(spec: str) -> tuple[Path | None, str | None]:
    """Return the file and the column that `FILE`, `FILE:COLUMN` or `field:NAME` names."""
    if spec.lower().startswith(FIELD_PREFIX):
        return None, spec[len(FIELD_PREFIX) :].strip()
    for index, character in enumerate(spec):
        if character == ":" and Path(spec[:index]).is_file() and not Path(spec).exists():
            return Path(spec[:index]), spec[index + 1 :].strip()
    return Path(spec), None


def get_label_columns(expression: Path | str, *specs: str | None) -> list[str]:
    """Return the columns that `specs` read from the expression file itself, which therefore are not genes."""
    sources = (parse_label_spec(spec) for spec in specs if spec)
    return [column for path, column in sources if column and (not path or path.resolve() == Path(expression).resolve())]


def read_labels(spec: str, matrix: Matrix, role: str = "label") -> list[str]:
    """Return one label per sample of `matrix`, with "" for a missing one."""
    (path, column), (n_genes, n_samples) = parse_label_spec(spec), matrix.shape
    if path is None:
        return get_metadata_column(matrix.samples, column or "", matrix.path)
    if path.resolve() == matrix.path.resolve():
        names = [name.casefold() for name in matrix.samples_or_numbers]
        default_column = "class" if role == "label" and role not in names and "class" in names else role
        return get_metadata_column(matrix.samples, column or default_column, matrix.path)
    if not is_cls(path):
        return list(read_sample_values(path, matrix.samples, n_samples, role, column))
    labels = read_cls(path)
    if len(labels) != n_samples:
        remedy = "Its rows must be genes: transpose it" if len(labels) == n_genes else "Give the CLS that belongs to it"
        raise InputError(f"{path} has {len(labels):,} {role}s, but {matrix.path} has {n_samples:,} samples. {remedy}.")
    return labels


def encode_classes(
    labels: Sequence[str], requested_classes: Sequence[str] | None, source: str
) -> tuple[list[str], np.ndarray]:
    """Return the sorted classes, and each sample's class index: -1 if it has no label or its class is not requested.

    Labels that differ only in letter case, or as 1 and 1.0 do, are one class unless `requested_classes` names each.
    """
    counts, requested = Counter(filter(None, labels)), list(dict.fromkeys(requested_classes or []))
    split_values = {value for value, count in Counter(map(normalise_value, requested)).items() if count > 1}

    def get_key(label: str) -> tuple[str, str]:
        return normalise_value(label), label if normalise_value(label) in split_values else ""

    variants: dict[tuple[str, str], list[str]] = {}
    for label, _ in counts.most_common():
        variants.setdefault(get_key(label), []).append(label)
    if unknown := [name for name in requested if get_key(name) not in variants]:
        classes = format_truncated_list(sorted(counts), 30)
        raise InputError(f"{source} has no class {unknown[0]!r}. Its classes are: {classes}.")
    groups = [variants[key] for key in sorted(map(get_key, requested) if requested else variants)]
    for group in groups:
        if len(group) > 1:
            names = format_truncated_list(group)
            log.warning("%s: reading %s as one class. To keep them apart, name each in `classes=`.", source, names)
    codes = {label: code for code, group in enumerate(groups) for label in group}
    return [group[0] for group in groups], np.array([codes.get(label, -1) for label in labels], dtype=int)
