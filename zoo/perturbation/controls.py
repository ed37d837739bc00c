"""Find the control wells, and assign each treated well to the controls that it is compared with."""

import logging
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from zoo.errors import InputError
from zoo.io.sample_filter import Where, match_values, parse_conditions
from zoo.messages import format_count, format_truncated_list
from zoo.perturbation.metadata import Role, WellMetadata, group_indices

WHOLE_PLATE = "plate"
VEHICLE_NAMES = ("dmso", "vehicle", "veh", "dmso control", "vehicle control")
UNTREATED_NAMES = ("control", "ctrl", "ctl", "untreated", "mock", "negative control", "negcon")
VECTOR_TYPE = "ctl_vector"
# The roles that can identify controls, and the values of each control type. Both are in order of preference.
CONTROL_VALUES: dict[Role, list[Sequence[str]]] = {
    Role.TYPE: [("ctl_vehicle",), (VECTOR_TYPE,), ("ctl_untrt",), VEHICLE_NAMES, UNTREATED_NAMES],
    Role.CONTROL_FLAG: [("1", "true", "yes", "y")],
    Role.TREATMENT: [VEHICLE_NAMES, UNTREATED_NAMES],
}
GENETIC_TYPES = ("trt_sh", "trt_si", "trt_oe", "trt_xpr")  # prefixes of pert_type
# With this many treatments, few of them change any one gene, so the plate's median estimates an untreated well.
MIN_WHOLE_PLATE_TREATMENT_COUNT = 48
_QUALIFIER = re.compile(r"[\s_]*\(?[\d.,]+ ?%\)?[\s_]*|[\s_]\d+$")  # as in "0.1% DMSO" or "DMSO_2"

log = logging.getLogger("genezoo")

type ControlSpec = Where | None  # conditions, WHOLE_PLATE, or None to detect the controls


@dataclass(frozen=True, eq=False)
class Comparison:
    """The indices of treated wells, and of the controls that they share."""

    treated: np.ndarray
    controls: np.ndarray
    control_type: str  # such as "pert_type=ctl_vehicle", or WHOLE_PLATE


class Controls:
    """The control wells of a file. `masks` has a boolean mask of the wells for each control type."""

    def __init__(self, metadata: WellMetadata, spec: ControlSpec) -> None:
        self.metadata, self.spec = metadata, spec
        conditions = [] if spec is None or spec == WHOLE_PLATE else parse_conditions(spec, "controls")
        self.conditions = {metadata.resolve_columns([column])[0]: values for column, values in conditions}
        self.masks = self._detect_controls() if spec is None else self._match_conditions()
        self.is_control = np.any([np.zeros(len(metadata), bool), *self.masks.values()], axis=0)

    def find_stratum_columns(self, extra_columns: Sequence[str]) -> list[str]:
        """Return the columns in which a well must agree with its controls, besides the plate.

        These are the cell line, and the genotype, time and `extra_columns` if the controls differ in them.
        """
        metadata = self.metadata
        candidates = [*metadata.find_column_with_unit(Role.GENOTYPE), *metadata.find_column_with_unit(Role.TIME)]
        wells = self.is_control if self.masks else slice(None)
        columns = dict.fromkeys([*candidates, *(extra_columns if self.masks else [])], wells)
        columns = dict.fromkeys(metadata.find_column_with_unit(Role.CELL), slice(None)) | columns
        return [column for column, wells in columns.items() if len(set(metadata.get_keys(column)[wells])) > 1]

    def build_comparisons(
        self,
        plates: np.ndarray,
        stratum_columns: list[str],
        is_selected: np.ndarray,
        treatments: np.ndarray,
        min_control_count: int,
    ) -> list[Comparison]:
        """Return comparisons that cover the selected treated wells. Wells that are not selected may be controls.

        A well's controls are on its plate and agree with it in `stratum_columns`. `treatments` has a code per well.
        """
        is_treated, is_genetic = is_selected & ~self.is_control, self._find_genetic_wells()
        name_column = self.metadata.find_column(Role.NAME) or self.metadata.find_column(Role.TREATMENT)
        names, vehicles = map(self._get_bare_names, (name_column, self.metadata.find_column(Role.VEHICLE)), strict=True)
        comparisons = []
        for wells in group_indices(
            [plates, *map(self.metadata.get_keys, stratum_columns)], np.arange(len(is_selected))
        ):
            if not is_treated[wells].any():
                continue
            candidates = {}
            for control_type, mask in self.masks.items():
                # A selection that keeps some controls excludes the others on purpose. One that keeps none does not.
                controls = wells[mask[wells]]
                candidates[control_type] = controls[is_selected[controls]] if is_selected[controls].any() else controls
            has_many_treatments = len(set(treatments[wells])) >= MIN_WHOLE_PLATE_TREATMENT_COUNT
            if self.spec == WHOLE_PLATE or (self.spec is None and has_many_treatments):
                candidates[WHOLE_PLATE] = wells
            usable_types = [name for name, controls in candidates.items() if len(controls) >= min_control_count]
            if not usable_types:
                control_count = max(map(len, candidates.values()), default=0)
                raise self._build_count_error(
                    plates[wells[0]], stratum_columns, wells, control_count, min_control_count
                )
            genetic_type = next((name for name in usable_types if VECTOR_TYPE in name.lower()), usable_types[0])
            control_types = np.where(is_genetic[wells], genetic_type, usable_types[0])
            for control_type in pd.unique(control_types[is_treated[wells]]).tolist():
                treated, controls = wells[is_treated[wells] & (control_types == control_type)], candidates[control_type]
                # LINCS names each treatment's vehicle, and a plate may have controls of several.
                can_match = control_type != WHOLE_PLATE and len(set(names[controls])) > 1
                for vehicle in filter(None, np.unique(vehicles[treated]) if can_match else ()):
                    if (is_match := names[controls] == vehicle).sum() >= min_control_count:
                        comparisons.append(
                            Comparison(treated[vehicles[treated] == vehicle], controls[is_match], control_type)
                        )
                        treated = treated[vehicles[treated] != vehicle]
                if len(treated):
                    comparisons.append(Comparison(treated, controls, control_type))
                    self._validate_names(comparisons[-1], names, name_column)
        if self.spec is None and (well_count := _count_controls(comparisons)[WHOLE_PLATE]):
            log.warning(
                f"{self.metadata.path}: {well_count:,} wells have too few known controls, so each is compared with its "
                "whole plate. To name the controls, set `controls=` FIELD=VALUE, with `sample_info=` if necessary."
            )
        return comparisons

    def _validate_names(self, comparison: Comparison, names: np.ndarray, column: str | None) -> None:
        """Raise InputError if detected controls are of several treatments, as negative and positive controls are.

        A control may be named after the compound whose vehicle it is. Control vectors differ by design.
        """
        if (
            self.spec is not None
            or comparison.control_type == WHOLE_PLATE
            or VECTOR_TYPE in comparison.control_type.lower()
        ):
            return
        control_names = set(names[comparison.controls]) - {"", *names[~self.is_control]}
        if column and len(control_names) > 1 and not any(map(control_names.issubset, (VEHICLE_NAMES, UNTREATED_NAMES))):
            values = pd.unique(self.metadata.get_values(column)[comparison.controls])
            raise InputError(
                f"{self.metadata.path}: the wells with {comparison.control_type} differ in the column {column} "
                f"({format_truncated_list(values)}). Name the baseline with `controls=` {column}=VALUE,VALUE."
            )

    def _detect_controls(self) -> dict[str, np.ndarray]:
        """Use one column only: beside a column of drugs, a group named "control" consists of patients."""
        for role, control_values in CONTROL_VALUES.items():
            for column in self.metadata.find_columns(role):
                masks = [np.isin(self._get_bare_names(column), values) for values in control_values]
                if any(map(np.any, masks)):
                    return {self._describe_mask(column, mask): mask for mask in masks if mask.any()}
        return {}

    def _get_bare_names(self, column: str | None) -> np.ndarray:
        """Return the keys of `column` without dilutions and numbers. They are empty if there is no column."""
        codes, keys = pd.factorize(
            self.metadata.get_keys(column) if column else np.full(len(self.metadata), "", object)
        )
        return np.array([_QUALIFIER.sub(" ", key).strip() for key in keys])[codes]

    def _match_conditions(self) -> dict[str, np.ndarray]:
        masks = {}
        for column, expected in self.conditions.items():
            values = self.metadata.get_values(column)
            if not (mask := match_values(values, expected)).any():
                raise InputError(
                    f"{self.metadata.path}: no well has {column}={expected[0]}. Its values are: "
                    f"{format_truncated_list(filter(None, pd.unique(values)), 20)}."
                )
            masks[self._describe_mask(column, mask)] = mask
        return {" and ".join(masks): np.all(list(masks.values()), axis=0)} if masks else {}

    def _describe_mask(self, column: str, mask: np.ndarray) -> str:
        return f"{column}={','.join(pd.unique(self.metadata.get_values(column)[mask]))}"

    def _find_genetic_wells(self) -> np.ndarray:
        column = self.metadata.find_column(Role.TYPE)
        types = self.metadata.get_keys(column) if column else np.full(len(self.metadata), "")
        return np.isin(types, [name for name in set(types) if name.startswith(GENETIC_TYPES)])

    def _build_count_error(
        self, plate: str, columns: list[str], wells: np.ndarray, count: int, minimum: int
    ) -> InputError:
        conditions = [f"{column}={self.metadata.get_values(column)[wells[0]]}" for column in columns]
        location = ", ".join(filter(None, [str(self.metadata.path), plate and f"plate {plate}", *conditions]))
        if count:
            sharing = " To share controls across the values of a column, add it to `ignore_fields=`." if columns else ""
            return InputError(
                f"{location} has {format_count(count, 'control well')}, and z-scores need {minimum}. "
                f'Set `measure="logfc"`, which needs one.{sharing}'
            )
        return InputError(
            f"{location}: no control well was found for {format_truncated_list(self.metadata.table.index[wells], 3)}, "
            "and the plate has too few treatments to be its own control. Set `controls=` FIELD=VALUE, with "
            "`sample_info=` if the file has no such column. "
            f"The columns are: {format_truncated_list(self.metadata.columns, 12) or 'none'}."
        )


def describe_controls(comparisons: list[Comparison]) -> str:
    """Return the number of control wells of each type, as text."""
    return ", and ".join(
        format_count(count, "well") + (", each plate as a whole" if name == WHOLE_PLATE else f" with {name}")
        for name, count in _count_controls(comparisons).items()
    )


def _count_controls(comparisons: list[Comparison]) -> Counter[str]:
    return sum((Counter({each.control_type: len(each.controls)}) for each in comparisons), Counter())
