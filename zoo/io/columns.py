"""Classification of a table's columns into samples, effects, row labels and columns to drop."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

from zoo.data.tokens import is_decimal, is_number, is_text
from zoo.errors import InputError
from zoo.genes.columns import is_annotation_column, is_id_column
from zoo.genes.parsing import count_known_genes
from zoo.io.dialects import P_VALUE_ROLES, Column, Role, mask_numbers, parse_columns
from zoo.io.text import Rows
from zoo.messages import format_truncated_list

MIN_ROW_COUNT = 5  # in fewer rows, a sample may have only integers by chance

_DIGITS = re.compile(r"[0-9.-]*")
_LENGTH_NAME = re.compile(r"(?i)^(?!full).*(length|(\b|_)(len|size|bp))\W*$")


class ColumnLayout(NamedTuple):
    columns: list[Column]  # empty without a header
    labels: list[int]
    samples: dict[int, str]  # the name of each, or "" if the column is named only by its quantity
    dropped: Collection[int] = ()  # those that a user might have expected to be samples


def classify_columns(header: Sequence[str] | None, rows: Rows, width: int, has_ids: bool = False) -> ColumnLayout:
    """Return the layout of a table from its `header` and first `rows`. With `has_ids`, column 0 is a label."""
    if not header and all(_DIGITS.fullmatch("".join(row)) and is_number(row[0]) for row in rows):
        return ColumnLayout([], [0] * has_ids, dict.fromkeys(range(has_ids, width), ""))  # as in the contest's files
    values = list(zip(*(row[:width] + [""] * (width - len(row)) for row in rows), strict=True))
    labels = {index for index in range(width) if _is_text_column(values[index], index == 0) or index < has_ids}
    if not header and 0 not in labels and not all(map(str.isdecimal, values[0])):
        labels.clear()  # text among unnamed numbers is corrupt data, which the parser reports
    columns = parse_columns(header or [""] * width)
    named = [index for index in range(width) if header and index not in labels and _is_label(columns, index, values)]
    labels.update(named[:-1] if len(labels) + len(named) == width else named)  # a lone numeric column is the sample
    numeric = {index: column for index, column in enumerate(columns) if index not in labels}
    later_labels = labels - {*range(min(numeric, default=width)), min(labels, default=0)}
    calls = {index for index in later_labels if _is_call_column(columns[index], values[index])}
    last_label = max((index for index in labels if index < min([*calls, max(numeric, default=0)])), default=0)
    annotations = _find_integer_annotations(numeric, values, last_label)
    numeric = {index: column for index, column in numeric.items() if index not in annotations}
    is_long = any(columns[index].role is Role.SAMPLE_ID for index in labels)
    samples = select_sample_columns(numeric, is_long) if header else dict.fromkeys(numeric, "")
    dropped = later_labels | (annotations - {0}) | numeric.keys() - samples.keys()
    return ColumnLayout(columns if header else [], sorted(labels - calls | annotations), samples, sorted(dropped))


def _is_text_column(values: Sequence[str], is_first: bool) -> bool:
    """Return whether a column is text. A column of measurements with some text is not, so that the text is reported."""
    if is_number(values[0]) and _DIGITS.fullmatch("".join(values)):
        return False
    number_count = sum(map(is_number, values))
    word_count = sum(is_text(value) and (is_first or not value.startswith("#")) for value in values)
    return word_count > min(1, number_count) if is_first else word_count > number_count and not _has_decimals(values)


def _has_decimals(values: Sequence[str], ignored_suffix: str = "") -> bool:
    return any(is_decimal(value.removesuffix(ignored_suffix)) for value in values)


def _is_label(columns: list[Column], index: int, values: list[tuple[str, ...]]) -> bool:
    """Return whether the name of a numeric or empty column shows that it labels the rows."""
    name, role = columns[index].name, columns[index].role
    if role in (Role.CONTRAST, Role.DESIGN) and 2 * len(set(values[index])) <= len(values[index]):
        return True
    if role in (Role.SAMPLE_ID, Role.DESIGN, Role.NOTE) or is_annotation_column(name) or _LENGTH_NAME.search(name):
        return not _has_decimals(values[index], ".0")
    if index > 0 or len(columns) == 1 or (role and role is not Role.COVARIATE):
        return False
    is_sample = name and (is_id_column(columns[-1].name) or mask_numbers(name) == mask_numbers(columns[1].name))
    return all(map(str.isdecimal, values[0])) and not is_sample


def _is_call_column(column: Column, values: Sequence[str]) -> bool:
    """Return whether a text column belongs to the sample before it, as a note or a present/absent call does."""
    is_quantity = bool(column.quantity) and not is_annotation_column(column.name)
    return (
        is_quantity or not column.name or column.role is Role.NOTE or ({*values} <= {"P", "A", "M"} and not column.role)
    )


def _find_integer_annotations(numeric: dict[int, Column], values: list[tuple[str, ...]], last_label: int) -> set[int]:
    """Return the integer columns outside a series of samples that precede `last_label`, or hold flags or sizes."""
    series = {index: mask_numbers(column.name) for index, column in numeric.items()}
    series_sizes = Counter(filter(None, series.values()))
    candidates = {
        index for index in numeric if series_sizes[series[index]] < 2 and not 0 < numeric[index].role <= Role.SUMMARY
    }
    if not (candidates := {index for index in candidates if not _has_decimals(values[index])}):
        return set()
    if count_known_genes(column.name for column in numeric.values()):  # genes, and covariates
        return {index for index in candidates if index < last_label and numeric[index].name[1:].islower()}
    annotations = candidates.intersection(range(min([last_label, *numeric.keys() - candidates])))
    decimals = {index for index in numeric if _has_decimals(values[index])}
    if series_sizes and len(values[0]) >= MIN_ROW_COUNT and 2 * len(decimals) > len(numeric) - len(annotations):
        digit_count = max(len(re.split("[.,]", value)[0]) for index in decimals for value in values[index])
        annotations |= {i for i in candidates if all(v.isdecimal() and len(v) > digit_count for v in values[i])}
        annotations |= {index for index in candidates if set(values[index]) == {"0", "1"}}
    return annotations


def select_sample_columns(columns: dict[int, Column], is_long: bool = False) -> dict[int, str]:
    """Return the sample name for each column that holds expression: the preferred quantity of each sample."""
    names = {index: column.name for index, column in columns.items()}
    if not any(each.quantity for each in columns.values()) or 2 * count_known_genes(names.values()) > len(names) > 1:
        return names  # MAX is a gene
    by_sample = defaultdict[str, dict[int, Column]](dict)
    for index, column in columns.items():
        by_sample[column.sample][index] = column
    unnamed, resolved, others = by_sample.pop("", {}), dict[int, str](), dict[int, str]()
    for sample, group in by_sample.items():
        if len({column.quantity for column in group.values()}) > 1 and (preferred := _select_preferred(group)):
            resolved |= dict.fromkeys(preferred, sample)
        else:  # a sample may be called `full_length` or `SD_1`
            others |= {i: each.name for i, each in group.items() if each.role not in (*P_VALUE_ROLES, Role.DETECTION)}
    if sum(names[index] != sample for index, sample in resolved.items()) > 1:  # then a sample's name has a quantity
        others = {index: name for index, name in others.items() if columns[index].quantity}
    samples, preferred = resolved | others, _select_preferred(unnamed)
    is_expression = any(columns[index].role < Role.EFFECT for index in preferred)
    if not samples or (is_expression and (is_long or len(samples) < len({each.quantity for each in unnamed.values()}))):
        return {index: names[index] if len(preferred) > 1 or len(names) == 1 else "" for index in preferred}
    if is_expression and len(samples) <= len(preferred):
        samples |= {index: names[index] for index in preferred}
    return dict(sorted(samples.items()))


def _select_preferred(columns: dict[int, Column]) -> list[int]:
    readable = (column for column in columns.values() if not Role.SUMMARY < column.role <= Role.DETAIL)
    best = min(readable, key=lambda column: column.role, default=None)
    return [index for index, column in columns.items() if best and column.quantity == best.quantity]


def find_effect_columns(path: Path, layout: ColumnLayout, prefer_effects: bool) -> list[int]:
    """Return the indices of a differential-expression table's effects, or [] for a table of samples."""
    columns = {index: column for index, column in enumerate(layout.columns) if index not in layout.labels}
    logged = {column.sample for column in columns.values() if column.role is Role.EFFECT}
    tested = {column.sample for column in layout.columns if column.role in P_VALUE_ROLES}
    role, linear = Role.EFFECT if logged else Role.RATIO, tested - logged - {""}  # contrasts with no log effect
    effects = {i: c for i, c in columns.items() if c.role is role or (c.role is Role.RATIO and c.sample in linear)}
    if has_unnamed := any(not column.sample for column in effects.values()):  # `logFC_shrunk` is then no contrast
        effects = {index: column for index, column in effects.items() if column.sample in {"", *tested}}
    effects = {index: column for index, column in effects.items() if "intercept" not in column.sample.lower()}
    if not effects and "" in tested and (prefer_effects or len(layout.samples) == 1):  # a z-score, or an unknown name
        return [index for index in layout.samples if prefer_effects or not 0 < columns[index].role < Role.EFFECT]
    others = [index for index, column in columns.items() if column.role < Role.EFFECT and index in layout.samples]
    is_series = len({mask_numbers(columns[index].name) for index in others}) < len(others)
    is_test = bool(tested) or (has_unnamed and role is Role.EFFECT and not is_series)
    if not effects or not others or (is_test and (prefer_effects or len(others) == 1)):
        return list(effects)
    has_statistics = any(column.role in (Role.STATISTIC, Role.ABUNDANCE) for column in columns.values())
    if not tested or (is_series and max(others) < min(effects) and not has_statistics):  # samples, with a summary
        return []
    effect_names, other_names = (format_truncated_list(columns[i].name for i in each) for each in (effects, others))
    raise InputError(
        f"{path} has both effects ({effect_names}) and columns that may be samples ({other_names}). Select one or the "
        'other with `values=`, which convert takes too. It accepts patterns such as "GSM*".'
    )
