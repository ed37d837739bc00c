"""Pairs the samples of two matrices: by name, through a table of pairs, or by position if they have no names."""

import logging
from typing import Any

import numpy as np
import pandas as pd

from zoo.data.annotations import is_range_index, to_strings
from zoo.data.matrix import Matrix
from zoo.data.tokens import MISSING_MARKER
from zoo.errors import InputError
from zoo.io.tables import find_name_column, match_sample_names, read_rows
from zoo.messages import format_truncated_list
from zoo.validation.read_options import ReadOptions

logger = logging.getLogger("genezoo")


def pair_samples(left: Matrix, right: Matrix, options: ReadOptions) -> tuple[np.ndarray, np.ndarray]:
    """Return the column indices in `left` and in `right` of each pair of samples, in the order of `left`."""
    if left.samples is None or right.samples is None:
        return _pair_by_position(left, right, options)
    left_names, right_names = list(left.samples.index), list(right.samples.index)
    is_identical = left_names == right_names
    matches = np.arange(len(left_names)) if is_identical else match_sample_names(left_names, right_names)
    if options.pairs is not None:
        # If the files already share their ids, the table matches nothing and is ignored.
        table_matches = match_sample_names(_translate_names(options.pairs, left_names, right_names), right_names)
        matches = table_matches if (table_matches >= 0).any() else matches
    elif not is_identical and (is_range_index(left_names) or is_range_index(right_names)):
        if options.by_position and (matches < 0).all() and not all(map(str.isdecimal, left_names + right_names)):
            return _pair_by_position(left, right, options)
        if set(left_names) != set(right_names):
            raise InputError(
                f"The samples of {left.path} and {right.path} are numbered differently, and the numbers may be only "
                "positions. Give both the same samples under the same names."
            )
    left_columns = np.flatnonzero(matches >= 0)
    right_columns = matches[left_columns]
    if not left_columns.size:
        raise InputError(
            f"No sample of {left.path} ({format_truncated_list(left_names, 3)}) pairs with one of {right.path} "
            f"({format_truncated_list(right_names, 3)}). Give both the same names, or give `pairs=` a table with a "
            "column of each."
        )
    for path, names, columns in (left.path, left_names, left_columns), (right.path, right_names, right_columns):
        index = pd.Index(names)
        if not is_identical and (duplicates := index[columns].intersection(index[index.duplicated()])).size:
            raise InputError(
                f"{path}: sample names repeat ({format_truncated_list(duplicates)}), so they cannot be paired. "
                "Rename them."
            )
    left_unpaired, right_unpaired = len(left_names) - len(left_columns), len(right_names) - len(set(right_columns))
    if left_unpaired or right_unpaired:
        logger.warning(
            f"Paired {len(left_columns):,} samples. Dropped {left_unpaired:,} unpaired samples of {left.path} and "
            f"{right_unpaired:,} of {right.path}."
        )
    return left_columns, right_columns


def _pair_by_position(left: Matrix, right: Matrix, options: ReadOptions) -> tuple[np.ndarray, np.ndarray]:
    is_only_one_named = (left.samples is None) != (right.samples is None)
    if options.pairs is not None or (is_only_one_named and not options.by_position):
        raise InputError(
            f"{(left if left.samples is None else right).path} does not name its samples, so they cannot be paired by "
            "name. Give both a header of sample names, or neither."
        )
    if left.shape[1] != right.shape[1]:
        raise InputError(
            f"{left.path} has {left.shape[1]:,} samples and {right.path} has {right.shape[1]:,}. "
            "Without names, they need the same samples in the same order."
        )
    return np.arange(left.shape[1]), np.arange(left.shape[1])


def _translate_names(pairs: Any, left_names: list[str], right_names: list[str]) -> list[str]:
    """Return the right name for each of `left_names`, or "". `pairs` is a path, a dict, a Series or a DataFrame."""
    pairs = pd.Series(pairs) if isinstance(pairs, dict) else pairs
    if isinstance(pairs, pd.DataFrame | pd.Series):
        columns = [to_strings(column) for _, column in pairs.reset_index(allow_duplicates=True).items()]
        source, rows = "`pairs=`", [list(row) for row in zip(*columns, strict=True)]
    else:
        source, rows = str(pairs), read_rows(pairs)
    if len(rows[0]) < 2:
        raise InputError(f"{source} has one column. A table of pairs needs a column of each file's sample names.")
    left_column, _ = find_name_column(rows, left_names)
    right_column, _ = find_name_column(rows, right_names, skip=left_column)
    translations: dict[str, str] = {}
    for left, right in ((row[left_column], row[right_column]) for row in rows):
        if left in ("", MISSING_MARKER) or not right:
            continue
        if translations.setdefault(left, right) != right and left in left_names:
            if left in right_names:  # the matrices share their ids, so this column is unrelated metadata
                return [""] * len(left_names)
            raise InputError(f"{source} pairs {left} with both {translations[left]} and {right}. Keep one of the two.")
    translated = [*translations.values(), ""]  # index -1 means no match
    return [translated[index] for index in match_sample_names(left_names, list(translations))]
