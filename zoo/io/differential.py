"""The reader of a differential-expression table's effects, once `columns` has located them."""

import logging
from pathlib import Path

import numpy as np
import pandas as pd

from zoo.data.annotations import make_annotation_frame, to_strings
from zoo.data.matrix import Matrix, check_size
from zoo.data.stores import MemoryStore
from zoo.data.tokens import is_text
from zoo.errors import InputError
from zoo.io.columns import ColumnLayout
from zoo.io.dialects import DIRECTION_PATTERN, Column, Role
from zoo.io.directory import get_sample_name
from zoo.io.raw_tables import RawTable
from zoo.io.row_ids import make_row_annotations
from zoo.messages import format_count, format_truncated_list

# Beyond 30,000-fold, a log fold change comes from the pseudocount of a gene that one group does not express.
MAX_LOG_FOLD_CHANGE = 15
# Of this many unselected genes, some have a p-value above MAX_SELECTED_P_VALUE and a change below MIN_SELECTED_EFFECT.
MIN_PREFILTERED_GENE_COUNT, MAX_SELECTED_P_VALUE, MIN_SELECTED_EFFECT = 30, 0.1, 0.1

log = logging.getLogger("genezoo")


def read_effects(table: RawTable, layout: ColumnLayout, effects: list[int]) -> Matrix:
    """Return the table's rows x the columns `effects`. Each is named by its contrast, or else by the file."""
    path, cells, columns = table.path, table.read_cells(effects), layout.columns
    labels = [
        index
        for index, column in enumerate(columns)
        if not Role.EFFECT <= column.role <= Role.ABUNDANCE and index not in effects
        if index in layout.labels or 1.5 * cells[index].nunique() <= len(cells)  # numbers may denote groups
    ]
    check_size(path, len(cells), len(effects))
    if (genes := make_row_annotations([(columns[i].name, to_strings(cells[i])) for i in labels], [])) is None:
        raise InputError(f"{path} is a differential-expression table with no column of gene ids. Add one.")
    values = np.column_stack([_parse_effects(path, cells[index], columns[index], genes.index) for index in effects])
    if 0 < (is_reference := (values == 0).all(axis=0)).sum() < len(effects):  # as in Degust's export
        values, effects = values[:, ~is_reference], list(np.array(effects)[~is_reference])
    if len(effects) == 1 and not (values < 0).any():  # magnitudes, whose sign may be in a column of directions
        directions = genes[[name for name in genes if genes[name].str.fullmatch(DIRECTION_PATTERN).all()]]
        values[directions.map(lambda value: value.lower().startswith("down")).to_numpy(bool).any(axis=1)] *= -1
    if len(values) >= MIN_PREFILTERED_GENE_COUNT and not (values < 0).any():
        log.warning(f"{path}: every change is an increase. If another column holds the direction, add it as a sign.")
    p_values = [cells[i] for i, column in enumerate(columns) if column.role in (Role.P_VALUE, Role.ADJUSTED_P_VALUE)]
    default_name = get_sample_name(path) if len(effects) == 1 else ""
    return Matrix(
        path,
        MemoryStore(values.astype(np.float64 if table.use_float64 else np.float32)),
        genes,
        make_annotation_frame(columns[index].sample or default_name or columns[index].name for index in effects),
        quantity=format_truncated_list(columns[index].name for index in effects),
        is_differential=True,
        is_prefiltered=has_effect_cutoff(values) or any(map(_has_p_value_cutoff, p_values)),
    )


def _parse_effects(path: Path, cells: pd.Series, column: Column, gene_ids: pd.Index) -> np.ndarray:
    """Return one column as log fold changes, with NaN where a change is missing, infinite or implausibly large."""
    values = _parse_numbers(cells)
    if invalid := [value for value in to_strings(cells[np.isnan(values)].unique()) if is_text(value)]:
        raise InputError(f"{path}, column {column.name}: {invalid[0][:40]!r} is not a number. Correct it, or write NA.")
    if column.role is Role.RATIO and not ((values > -1) & (values < 0)).any():  # -2 may stand for a ratio of 1/2
        log.info("%s: %s is a linear fold change. Reading its log2.", path, column.name)
        with np.errstate(divide="ignore"):
            values = np.where(values < 0, -1, 1) * np.log2(np.abs(values))
    limit = MAX_LOG_FOLD_CHANGE if column.role in (Role.EFFECT, Role.RATIO) else np.finfo(np.float32).max
    if (is_extreme := np.abs(values) > limit).any():
        log.warning(
            f"{path}: {column.name} exceeds {limit:g} in magnitude for {format_count(is_extreme.sum(), 'gene')} "
            f"({format_truncated_list(gene_ids[is_extreme], 8)}), as when a group does not express a gene. Reading "
            "those values as missing."
        )
    return np.where(is_extreme, np.nan, values)


def _has_p_value_cutoff(cells: pd.Series) -> bool:
    p_values = _parse_numbers(cells)
    return bool(
        np.isfinite(p_values).sum() >= MIN_PREFILTERED_GENE_COUNT and np.nanmax(p_values) <= MAX_SELECTED_P_VALUE
    )


def has_effect_cutoff(effects: np.ndarray) -> bool:
    """Return whether there is a gap around zero. Without a cutoff, the density there is as high as beside it."""
    magnitudes = np.unique(np.abs(effects[np.isfinite(effects)]))
    if len(magnitudes) < MIN_PREFILTERED_GENE_COUNT or magnitudes[0] < MIN_SELECTED_EFFECT:
        return False
    return bool((magnitudes < 2 * magnitudes[0]).sum() >= 10)


def _parse_numbers(cells: pd.Series) -> np.ndarray:
    """Return `cells` as float64, with NaN for text. No effect or p-value has thousands, so a comma marks decimals."""
    if not pd.api.types.is_numeric_dtype(cells):
        cells = cells.map(lambda cell: cell.replace(",", ".") if isinstance(cell, str) else cell)
    return pd.to_numeric(cells, errors="coerce").to_numpy(np.float64, na_value=np.nan)
