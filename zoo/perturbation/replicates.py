"""Group wells into the replicates of each treatment, and name the signature of each group."""

import re
from collections.abc import Iterable
from functools import partial

import numpy as np
import pandas as pd

from zoo.data.annotations import make_annotation_frame, make_unique
from zoo.data.tokens import strip_trailing_zeros
from zoo.errors import InputError
from zoo.perturbation.metadata import ID_COLUMN, Role, WellMetadata, count_groups, encode_groups, group_indices

MAX_REPLICATE_COUNT = 5000  # the consensus correlates every pair


class Replicates:
    """Groups of treated wells that agree in `columns`. `treatments` has the code of every well's group."""

    def __init__(self, metadata: WellMetadata, columns: list[str], is_treated: np.ndarray, is_explicit: bool) -> None:
        self.metadata, self.columns = metadata, columns
        indices = np.arange(len(metadata))
        # A well whose treatment is not stated has no replicates.
        is_unnamed = np.all([metadata.get_values(name) == "" for name in columns[: None if is_explicit else 1]], axis=0)
        is_single = is_unnamed | (columns == [ID_COLUMN])
        self.treatments = encode_groups([*self._get_keys(), np.where(is_single, indices, -1)])
        self.groups = group_indices([self.treatments], indices[is_treated])
        self.first_wells = np.array([group[0] for group in self.groups])
        self._treated_wells = indices[is_treated]
        if (count := max(map(len, self.groups))) > MAX_REPLICATE_COUNT:
            raise InputError(
                f"{metadata.path}: a treatment has {count:,} wells, and the limit is {MAX_REPLICATE_COUNT:,}. "
                "Add columns to `by=`."
            )

    def is_constant(self, keys: np.ndarray) -> bool:
        """Return whether the wells of each group have one value of `keys`."""
        return count_groups([self.treatments[self._treated_wells], keys[self._treated_wells]]) == len(self.groups)

    def describe(self) -> str:
        if self.columns == [ID_COLUMN]:
            return "none, so each well is a signature"
        sizes = " to ".join(map(str, sorted({min(map(len, self.groups)), max(map(len, self.groups))})))
        return f"wells that agree in {', '.join(self.columns)}; {sizes} for each signature"

    def build_table(self, plates: np.ndarray) -> pd.DataFrame:
        """Return one row per group, indexed by signature name: the columns that define it, and its wells."""
        metadata, ids = self.metadata, self.metadata.get_values(ID_COLUMN)
        roles = (Role.NAME, Role.TYPE, Role.TREATMENT, Role.CELL, Role.DOSE, Role.TIME)
        optional = [*filter(None, map(metadata.find_column, roles))]
        optional += [column for column in ("pert_dose", "pert_dose_unit") if column in metadata.columns]
        columns = [*self.columns, *(column for column in optional if self.is_constant(metadata.get_keys(column)))]
        values = {column: metadata.get_values(column)[self.first_wells] for column in columns if column != ID_COLUMN}
        names = [
            name or ids[well] for name, well in zip(self.format_names(self.columns), self.first_wells, strict=True)
        ]
        return make_annotation_frame(make_unique(names), values.items()).assign(
            wells=list(map(len, self.groups)),
            plates=[len(set(plates[group])) for group in self.groups],
            well_ids=["|".join(ids[group]) for group in self.groups],
        )

    def format_names(self, columns: Iterable[str]) -> list[str]:
        """Return each group's values in `columns` as a name, such as `trametinib_A375_10um_24h`."""
        metadata = self.metadata
        names = np.full(len(self.groups), "", object)
        for column in columns:
            values = metadata.get_values(column)[self.first_wells]
            is_treatment, name_column = column == metadata.find_column(Role.TREATMENT), metadata.find_column(Role.NAME)
            if is_treatment and name_column and self.is_constant(metadata.get_keys(name_column)):
                common_names = pd.Series(metadata.get_values(name_column)[self.first_wells])
                # Several reagents may have one name, as the shRNAs of a gene do.
                is_shared = pd.Series(values).groupby(common_names).transform("nunique") > 1
                values = (
                    common_names.mask(is_shared, common_names + "_" + values)
                    .mask(common_names == "", values)
                    .to_numpy(object)
                )
            parts = iter(values) if is_treatment else map(strip_trailing_zeros, values)
            if column == "pert_idose":
                parts = map(partial(re.sub, " ", ""), parts)
            separator = "" if column.lower().endswith(("unit", "units")) else "_"
            names += np.array([part and separator + part for part in parts], object)
        return [name.removeprefix("_") for name in names]

    def _get_keys(self) -> list[np.ndarray]:
        """Return the keys of `columns`, with a dose and its unit as one quantity."""
        keys = {column: self.metadata.get_keys(column) for column in self.columns}
        dose_columns = self.metadata.find_column_with_unit(Role.DOSE)
        if dose_columns and keys.keys() >= set(dose_columns):
            keys |= dict.fromkeys(dose_columns, self.metadata.get_dose_keys(dose_columns[0]))
        return list(keys.values())


def find_replicate_columns(metadata: WellMetadata, control_columns: Iterable[str]) -> list[str]:
    """Return the default columns in which replicates agree: treatment, cell line, genotype, dose and time."""
    if treatment := metadata.find_column(Role.TREATMENT):
        columns = [treatment]
    else:
        # A column that only separates controls from other wells, such as pert_type, does not name the treatment.
        flag_columns = set(map(str.casefold, metadata.find_columns(Role.TYPE, Role.CONTROL_FLAG)))
        columns = [column for column in control_columns if column.casefold() not in flag_columns]
    if not columns:
        return [ID_COLUMN]
    for role in (Role.CELL, Role.GENOTYPE, Role.DOSE, Role.TIME):
        columns += metadata.find_column_with_unit(role)
    return list(dict.fromkeys(columns))
