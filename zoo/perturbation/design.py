"""The design of an experiment: plates, controls and replicates, from the well metadata and the user's options."""

import logging
import shlex
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from zoo.errors import InputError
from zoo.messages import format_truncated_list
from zoo.perturbation.consensus import MIN_CONTROL_COUNTS, Measure
from zoo.perturbation.controls import WHOLE_PLATE, Controls, ControlSpec, describe_controls
from zoo.perturbation.metadata import Role, WellMetadata, count_groups
from zoo.perturbation.replicates import Replicates, find_replicate_columns

MEASURE_NAMES = {"z": "robust z-scores", "logfc": "log2 fold changes"}

log = logging.getLogger("genezoo")

type ColumnNames = str | Sequence[str] | None  # a string separates the names with commas


@dataclass(frozen=True)
class DesignOptions:
    """The options of `signatures`. Those that are None are detected from the metadata."""

    controls: ControlSpec = None
    by: ColumnNames = None
    plate_field: ColumnNames = None
    measure: Measure = "z"
    ignore_fields: ColumnNames = None

    def __post_init__(self) -> None:
        if self.measure not in MEASURE_NAMES:
            raise InputError(f"`measure=` is {self.measure!r}. Choose from {', '.join(MEASURE_NAMES)}.")


class PlateDesign:
    """The comparisons and replicates of the selected wells.

    Wells are pooled, or share controls, only if no metadata column tells them apart. A column that does, and that has
    no known role, raises InputError. `comparison_indices` has each treated well's index in `comparisons`.
    """

    def __init__(self, metadata: WellMetadata, options: DesignOptions, is_selected: np.ndarray) -> None:
        self.metadata, self.options = metadata, options
        self.controls = controls = Controls(metadata, options.controls)
        self.plate_columns = find_plate_columns(metadata, options)
        self.plates = metadata.get_plates(self.plate_columns)
        is_treated = is_selected & ~controls.is_control
        if not is_treated.any():
            raise InputError(
                f"{metadata.path}: every selected well is a control ({format_truncated_list(controls.masks)}). "
                "Name other controls with `controls=`."
            )
        by = metadata.resolve_columns(options.by)
        columns = by or find_replicate_columns(metadata, controls.conditions)
        self.replicates = Replicates(metadata, columns, is_treated, is_explicit=bool(by))

        factors = self._find_unexplained_factors()
        self.stratum_columns = controls.find_stratum_columns([column for column in by if column in factors])
        self.comparisons = controls.build_comparisons(
            self.plates,
            self.stratum_columns,
            is_selected,
            self.replicates.treatments,
            MIN_CONTROL_COUNTS[options.measure],
        )
        self.comparison_indices = np.full(len(metadata), -1)
        for index, comparison in enumerate(self.comparisons):
            self.comparison_indices[comparison.treated] = index
        for column in factors:
            self._validate_factor(column)
        self._validate_positions()
        for column in [*factors, *filter(None, map(metadata.find_column, (Role.TIME, Role.GENOTYPE)))]:
            self._validate_confounding(column, is_explicit=column in [*by, *controls.conditions])

    def get_required_wells(self) -> np.ndarray:
        """Return the sorted indices of the wells that some comparison uses."""
        return np.unique(np.concatenate([np.r_[each.treated, each.controls] for each in self.comparisons]))

    def describe(self) -> dict[str, str]:
        """Return what was detected, as text for each topic."""
        plate_count = len(set(self.plates[self.comparison_indices >= 0]))
        plates = f"{plate_count:,}"
        if self.plate_columns or plate_count > 1:
            plates += f", by {' and '.join(self.plate_columns) or 'the well ids'}"
        if self.stratum_columns:
            plates += f"; each {' and '.join(self.stratum_columns)} has its own controls"
        return {
            "Plates": plates,
            "Controls": describe_controls(self.comparisons),
            "Replicates": self.replicates.describe(),
            "Changes": MEASURE_NAMES[self.options.measure],
        }

    def _find_unexplained_factors(self) -> list[str]:
        """Return the columns that group wells, other than those that the design accounts for in any case."""
        metadata = self.metadata
        explained = {*self.plate_columns, *self.controls.conditions}
        explained.update(metadata.find_columns(Role.CONTROL_FLAG, Role.POSITION, Role.REPLICATE))
        for role in (Role.TREATMENT, Role.CELL, Role.GENOTYPE, Role.DOSE, Role.TIME):
            explained.update(metadata.find_column_with_unit(role))
        factors = metadata.find_factors(self.plates, self.controls.is_control)
        return [column for column in factors if column not in explained]

    def _validate_factor(self, column: str) -> None:
        """Raise InputError if `column` differs within a group of replicates, or assigns wells to different controls."""
        metadata, keys = self.metadata, self.metadata.get_keys(column)
        keys = np.where(keys == "trt_poscon", "trt_cp", keys)  # a positive control is a compound like any other
        is_batch = column in metadata.find_columns(Role.PLATE, Role.BATCH)
        may_differ = self.options.by or (is_batch and count_groups([self.plates, keys]) == len(set(self.plates)))
        if not may_differ and not self.replicates.is_constant(keys):
            group = next(group for group in self.replicates.groups if count_groups([keys[group]]) > 1)
            raise self._build_factor_error(column, group, "would be pooled as replicates")
        for comparison in self.comparisons:
            control_keys = set(keys[comparison.controls])
            is_split = len(control_keys) > 1 and not control_keys.isdisjoint(keys[comparison.treated])
            if is_split and comparison.control_type != WHOLE_PLATE:
                raise self._build_factor_error(column, comparison.controls, "would be pooled as controls")

    def _validate_positions(self) -> None:
        """Raise InputError if the controls of one plate repeat a position, since they must be of several plates."""
        column = self.metadata.find_column(Role.POSITION)
        for comparison in self.comparisons if column else ():
            positions = pd.Series(self.metadata.get_keys(str(column))[comparison.controls])
            if (is_repeated := positions.duplicated() & positions.str.fullmatch(r"[a-p]\d+")).any():
                raise InputError(
                    f"{self.metadata.path}: the column {column} has {positions[is_repeated].iloc[0].upper()} twice "
                    "among the controls of one plate. Name the column that tells the plates apart with `plate_field=`, "
                    f"or set `ignore_fields=` {shlex.quote(str(column))}."
                )

    def _validate_confounding(self, column: str, is_explicit: bool) -> None:
        """Raise InputError if a plate's controls have one value of `column`, and only some treated wells share it.

        It is a warning if an option names `column`, or if the controls of one time serve a time course.
        """
        metadata, keys = self.metadata, self.metadata.get_keys(column)
        is_time = column in metadata.find_columns(Role.TIME)
        is_accepted = is_explicit or is_time or column in metadata.find_columns(Role.TYPE, Role.TREATMENT, Role.DOSE)
        for comparison in self.comparisons:
            control_keys, treated_keys = set(keys[comparison.controls]), set(keys[comparison.treated]) - {""}
            if len(control_keys) > 1 or control_keys == {""} or treated_keys <= control_keys:
                continue
            if is_time or control_keys < treated_keys:
                values = format_truncated_list(sorted(treated_keys - control_keys))
                message = (
                    f"{metadata.path}: wells with {column}={values} are compared with controls that have "
                    f"{column}={control_keys.pop()}, so their changes include any effect of {column}."
                )
                if is_accepted:
                    log.warning(message)
                    return
                by = shlex.quote(",".join(dict.fromkeys([*self.replicates.columns, column])))
                raise InputError(
                    f"{message} If that is intended, set `by=` {by}. If the column {column} has no effect, set "
                    f"`ignore_fields=` {shlex.quote(column)}. Otherwise omit those wells with `where=`."
                )

    def _build_factor_error(self, column: str, wells: np.ndarray, consequence: str) -> InputError:
        plate_field, by = (
            shlex.quote(",".join([*names, column])) for names in (self.plate_columns, self.replicates.columns)
        )
        values = map(repr, pd.unique(self.metadata.get_values(column)[wells]))
        return InputError(
            f"{self.metadata.path}: the wells {format_truncated_list(self.metadata.table.index[wells], 3)} "
            f"{consequence}, but they differ in the column {column} ({format_truncated_list(values)}). "
            f"If it marks plates, batches or donors, set `plate_field=` {plate_field}. "
            f"If it marks conditions, set `by=` {by}. "
            f"If it has no effect, set `ignore_fields=` {shlex.quote(column)}."
        )


def find_plate_columns(metadata: WellMetadata, options: DesignOptions) -> list[str]:
    """Return the columns that together identify a plate. There are none if the well ids do, or nothing does."""
    return metadata.resolve_columns(options.plate_field) or list(filter(None, [metadata.find_column(Role.PLATE)]))
