"""Pivoting of a long table, in which a column such as sample, cluster or contrast distinguishes repeated genes."""

import re
import unicodedata
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from zoo.data.annotations import to_strings
from zoo.data.matrix import Matrix, check_size
from zoo.data.stores import MemoryStore
from zoo.errors import InputError
from zoo.genes.columns import ID_TYPES, find_columns, is_annotation_column
from zoo.genes.parsing import is_missing_id
from zoo.io.dialects import DIRECTION_PATTERN, KEY_ROLES, SAMPLE_ROLES, Role, get_role, parse_columns
from zoo.io.layout_options import NO_PIVOT, LayoutOptions, match_columns
from zoo.messages import format_count, format_truncated_list

MAX_PROBE_FRACTION = 0.1  # of the rows. Some symbols repeat in any annotation; more repeats need an explanation.
MIN_GRID_DENSITY = 0.8  # of all (gene, group) pairs, to pivot on a column whose name does not denote samples
MIN_GROUP_SIZE, MAX_SPARSE_GROUP_COUNT = 5, 100  # an unknown column with smaller or more groups describes probes
STUDY_PATTERN = r"(?i)study|data.?set|series|experiment|cohort|gse"  # in the name of a column
MAX_DIRECTION_COUNT = 3  # increased, decreased and unchanged
MAX_NUMERIC_COLUMN_COUNT = 4  # a table with more has a column for each sample


def pivot_long_table(matrix: Matrix, options: LayoutOptions) -> Matrix:
    """Return `matrix` as genes x samples if it is a long table, and otherwise unchanged."""
    if (genes := matrix.genes) is None or options.pivot == NO_PIVOT:
        return matrix
    if genes.index.is_unique and not matrix.is_differential and not options.pivot:
        return matrix
    rows, value_names = genes.map(partial(unicodedata.normalize, "NFC")).astype(object), matrix.samples_or_numbers.index
    if 1 < len(value_names) <= MAX_NUMERIC_COLUMN_COUNT and not matrix.is_differential:  # a key may be numeric
        for name, column in zip(value_names, matrix.read().T, strict=True):
            if MIN_GRID_DENSITY * len(np.unique(column)) * rows.index.nunique() <= len(rows):
                rows[name] = to_strings(column)
    keys = [rows.columns[index] for index in match_columns(matrix.path, list(rows), options.pivot or (), "pivot")]
    # A column of far fewer genes than the index may name the knockouts of a screen.
    id_columns = [
        n for n in find_columns(rows, *ID_TYPES) if n not in keys and 2 * rows[n].nunique() > rows.index.nunique()
    ]
    rows["id"] = rows.groupby([rows.index.to_numpy(), *id_columns], sort=False).ngroup().to_numpy()  # a gene or probe
    is_valid = ~rows.index.isin(list(filter(is_missing_id, rows.index.unique())))
    if not is_valid.any() or not (keys := keys or _find_key_columns(matrix, rows[is_valid].drop(columns=id_columns))):
        if matrix.is_differential and is_valid.any():
            _validate_directions(matrix, rows[is_valid].drop(columns=["id", *id_columns]))
            _validate_probe_groups(matrix, rows[is_valid].drop(columns="id"))
        return matrix
    if not (is_valid := is_valid & (rows[keys] != "").any(axis=1).to_numpy()).all():
        matrix = matrix.record_dropped(f"{format_count((~is_valid).sum(), 'row')} with no gene or no {keys[0]}")
    matrix = matrix.select_samples(np.flatnonzero(~value_names.isin(keys))).select_genes(is_valid)
    prefix = f"{matrix.path} is a long table, with a row for each gene and {' and '.join(keys)}, but it has several"
    if matrix.shape[1] > 1 and not matrix.is_differential and not options.values:
        raise InputError(f"{prefix} columns of numbers ({format_truncated_list(value_names)}). Select with `values=`.")
    if rows[is_valid].duplicated(["id", *keys]).mean() > MAX_PROBE_FRACTION:
        raise InputError(f"{prefix} rows for some of those. Give `pivot=` every column that names the samples.")
    return _unstack_rows(matrix, rows[is_valid].drop(columns=value_names.difference(keys), errors="ignore"), keys)


def _find_key_columns(matrix: Matrix, rows: pd.DataFrame) -> list[str]:
    """Return the columns that distinguish the rows with one `id`, or [] if those rows are probes of one gene."""

    def count_repeats(*keys: str) -> int:
        return int(rows.duplicated(["id", *keys]).sum())

    roles, levels = {column.name: column.role for column in parse_columns(list(rows))}, rows.nunique()
    gene_count, repeat_count, keys = levels.pop("id"), count_repeats(), list[str]()
    max_groups = len(rows) / gene_count / MIN_GRID_DENSITY
    has_many_repeats = repeat_count > MAX_PROBE_FRACTION * len(rows)
    names = [name for name in levels.index if 1 < levels[name] <= len(rows) / 1.5]
    names = [n for n in names if roles[n] in SAMPLE_ROLES or levels[n] <= max(MAX_SPARSE_GROUP_COUNT, max_groups)]
    names = [name for name in names if not rows[name].drop_duplicates().str.fullmatch(DIRECTION_PATTERN).all()]
    for name in sorted(names, key=lambda name: (roles[name] not in KEY_ROLES, count_repeats(name), levels[name])):
        is_useful = count_repeats(*keys, name) < count_repeats(*keys) * (1 if roles[name] in KEY_ROLES else 0.8)
        if is_useful and count_repeats(*keys) > MAX_PROBE_FRACTION * repeat_count:
            keys.append(name)
    if keys := keys if has_many_repeats or matrix.is_differential else []:
        groups, known_keys = rows.groupby(keys, sort=False).ngroup(), [key for key in keys if roles[key] in KEY_ROLES]
        if groups.nunique() <= max_groups or (keys == known_keys and groups.is_monotonic_increasing):
            return keys  # a dense grid, or results that were stacked with a label
        if count_repeats(*keys) > MAX_PROBE_FRACTION * repeat_count or MIN_GROUP_SIZE * groups.nunique() > len(rows):
            keys = known_keys
        if keys and keys == known_keys and has_many_repeats:
            return keys
    if keys := keys or [name for name in names if roles[name] is Role.CONTRAST and matrix.is_differential]:
        raise _build_group_error(matrix, keys)
    first_block = rows["id"].iloc[: int(MIN_GRID_DENSITY * gene_count)]
    if matrix.is_differential and 15 <= 1.5 * gene_count <= len(rows) and first_block.is_unique:
        raise InputError(
            f"{matrix.path} lists its genes more than once, as stacked results do. Add a column called contrast or, "
            f'if the rows are probes to average, give `pivot="{NO_PIVOT}"`.'
        )
    return []


def _validate_directions(matrix: Matrix, rows: pd.DataFrame) -> None:
    """Raise InputError if an effect column has no negative value, and a column of `rows` may hold its sign."""
    if (matrix.read() < 0).any(axis=0).all():
        return
    for name in (name for name in rows if not is_annotation_column(name)):
        values = rows[name].drop_duplicates()
        has_no_decrease = values.str.fullmatch(DIRECTION_PATTERN).all() and not values.str.match("(?i)down|-$").any()
        if 1 < len(values) <= min(MAX_DIRECTION_COUNT, len(rows) / 1.5) and not has_no_decrease:
            raise InputError(
                f"{matrix.path}: no change is negative, and the column {name} ({format_truncated_list(values)}) may "
                "hold the direction. If it does, give the decreases a minus sign. If every change is an increase, give "
                f'`pivot="{NO_PIVOT}"`, or `pivot="{name}"` for a signature of each value.'
            )


def _validate_probe_groups(matrix: Matrix, rows: pd.DataFrame) -> None:
    """Raise InputError if a column divides the rows into groups that measure the same genes with different probes."""
    id_columns = [name for name in find_columns(rows, *ID_TYPES) if rows[name].nunique() > MIN_GROUP_SIZE]
    genes = min([rows.index, *(pd.Index(rows[name]) for name in id_columns)], key=pd.Index.nunique)
    is_named = ~genes.isin(list(filter(is_missing_id, genes.unique())))
    genes, rows = genes[is_named], rows[is_named].drop(columns=id_columns)
    gene_count = genes.nunique()
    for name in rows if gene_count < len(rows) else ():
        groups, values = pd.factorize(rows[name])
        if not 1 < len(values) <= min(MAX_SPARSE_GROUP_COUNT, len(rows) / MIN_GROUP_SIZE):
            continue
        shared_count = len(set(zip(genes, groups, strict=True))) - gene_count
        is_stacked = (np.diff(groups) >= 0).all() or get_role(name) in SAMPLE_ROLES or re.search(STUDY_PATTERN, name)
        is_direction = values.str.fullmatch(DIRECTION_PATTERN).all()
        if is_stacked and shared_count > MAX_PROBE_FRACTION * gene_count and not is_direction:
            raise _build_group_error(matrix, [name])


def _build_group_error(matrix: Matrix, keys: list[str]) -> InputError:
    return InputError(
        f"{matrix.path}: the column {keys[-1]} divides the rows into groups. If they are separate samples or "
        f'signatures, give `pivot="{",".join(keys)}"`. If it only annotates the genes, give `pivot="{NO_PIVOT}"`.'
    )


def _unstack_rows(matrix: Matrix, rows: pd.DataFrame, keys: list[str]) -> Matrix:
    """Return `matrix` with a row for each `id` and a column for each combination of `keys` and value column."""
    groups = pd.Index(map("_".join, rows[keys].to_numpy().tolist()), dtype=object, name="id")
    features = rows.pop("id").to_numpy()
    occurrences = rows.groupby([features, groups]).cumcount().to_numpy()  # a few repeats stay, as in a wide table
    gene_codes, genes = _factorise_rows(rows, features + occurrences * (features.max() + 1))
    sample_codes, samples = _factorise_rows(rows.set_axis(groups), groups)
    check_size(matrix.path, len(genes), len(samples) * matrix.shape[1], in_memory=True)
    values = np.full((len(genes), len(samples), matrix.shape[1]), np.nan, matrix.read([0]).dtype)
    values[gene_codes, sample_codes] = matrix.read()
    if matrix.shape[1] > 1:
        ids = [f"{sample}_{name}" for sample in samples.index for name in matrix.samples_or_numbers.index]
        samples = samples.loc[samples.index.repeat(matrix.shape[1])].set_axis(pd.Index(ids, object, name="id"))
    store = MemoryStore(values.reshape(len(genes), -1))
    return replace(matrix, store=store, genes=genes, sample_table=samples, row_to_gene=None, is_oriented=True)


def _factorise_rows(rows: pd.DataFrame, keys: np.ndarray | pd.Index) -> tuple[np.ndarray, pd.DataFrame]:
    """Return each row's group index, and each group's first row with the columns that are constant within groups."""
    codes = pd.factorize(keys)[0]
    return codes, rows.iloc[np.unique(codes, return_index=True)[1]].loc[:, (rows.groupby(codes).nunique() == 1).all()]
