"""Well metadata, and the role that each of its columns has in the design of an experiment."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from enum import Enum
from functools import reduce
from pathlib import Path

import numpy as np
import pandas as pd

from zoo.data.tokens import is_missing_marker, normalise_value
from zoo.io.tables import get_metadata_column

ID_COLUMN = "id"  # refers to the wells' names, which are the index of the table
_UNIT_SUFFIX = r"(?!.*units?$)(_.*)?"  # as in dose_um or "Time (h)", but not dose_unit
_QUANTITY = re.compile(r"(-?\d*\.?\d+(?:e[+-]?\d+)?) ?(log10\D*|\D*)")
_THOUSANDS_SEPARATOR = re.compile(r"(?<=\d),(?=\d{3}(?!\d))")
_PREFIXES = {
    "p": 1e-12,
    "pico": 1e-12,
    "n": 1e-9,
    "nano": 1e-9,
    "u": 1e-6,
    "micro": 1e-6,
    "m": 1e-3,
    "milli": 1e-3,
    "": 1,
}
MICROMOLAR = "uM"
# Each unit of concentration, with its factor to the unit in which doses are reported.
_UNIT_CONVERSIONS = {
    prefix + unit: (multiple * factor, target)
    for prefix, multiple in _PREFIXES.items()
    for target, factors in {
        MICROMOLAR: {"m": 1e6, "molar": 1e6, "mol/l": 1e6},
        "ng/ml": {"g/l": 1e6, "g/ml": 1e9, "g/ul": 1e12},
    }.items()
    for unit, factor in factors.items()
}
MAX_FACTOR_LEVEL_COUNT = 8  # of a column that is named like a measurement


class Role(Enum):
    """Patterns of column names, in order of preference. Names are in lower case, with `_` between words."""

    PLATE = ("det_plate", "rna_plate", "(sample_?|assay_?)?plate(_?(id|name|barcode|number|no))?", "batch")
    CELL = ("cell_id", "cell_iname", "cell_mfc_name", "cell(_?(line|type|name))?")
    GENOTYPE = ("genotype|strain",)
    TIME = ("(exp_)?pert_time", "pert_itime", f"(time_?point|time|duration|hours){_UNIT_SUFFIX}")
    DOSE = ("pert_idose", "(exp_)?pert_dose", f"(dose|dosage|concentration|conc){_UNIT_SUFFIX}")
    TREATMENT = (
        *("pert_id", "pert_iname", "cmap_name", "pert_desc"),
        "(treatment|compound|chemical|drug|perturbation|perturbagen)(_?(id|name))?",
        "condition|group",
    )
    NAME = ("pert_iname", "cmap_name", "pert_desc")
    TYPE = ("pert_type", "(well_|sample_)?(type|role)")
    CONTROL_FLAG = ("(is_?)?(solvent_?|vehicle_?|neg(ative)?_?)?(control|ctrl|vehicle)",)
    POSITION = ("det_well", "rna_well", "(sample_?|plate_?)?(well(_?(id|name|position))?|position)")
    ROW = ("(plate_|well_)?row",)
    COLUMN = ("(plate_|well_)?col(umn)?",)
    QC_FLAG = ("qc_pass",)
    VEHICLE = ("pert_vehicle",)
    # Replicates may differ in these.
    REPLICATE = (
        "(?!.*per_well)(.*_)?(rep|replicate|well|row|col|column|position)(_?(id|name|no|num|number)|_?[0-9]*)",
        "(bio|tech)[a-z]*rep(licate)?|sample(_?(id|name))?|orig_ident",
    )
    # Replicates may differ in these if each plate has one value.
    BATCH = ("(.*_)?(batch|lane|flow_?cell|run|date|operator|barcode)(_.*)?|(exp_)?pool_id",)
    # These never define a condition: ids, quality control, notes, and the bookkeeping columns of LINCS.
    ANNOTATION = (
        "(inst|distil|library)_?(id|name)|(.*_)?(index|i5|i7|notes?|comments?|remarks?)[0-9]?",
        "(.*_)?(qc|rin|reads|umis?|mapped|mapping|aligned|depth|quality|viability|mito|mt|q30)(_.*)?",
        "(n|total)_?(genes|counts?|features?)(_.*)?|lib(rary)?_?size|size_?factor|rna_(plate|conc.*|yield)",
        "(exp_)?(bead|det|mfc|provenance|zmad)_.*|(exp_)?pert_(i?dose|i?time)(_unit)?|pert_(mfc_.*|id_vendor)",
        "pert_(iname|desc|vehicle)|cmap_name|cell_mfc_name|nearest_dose|dyn_range|inv_level_10|failure_mode",
        "count_(mean|cv)|build_name|project_code|collab_id",
    )
    # These are measurements of wells if they have many values. With few they are conditions, as serum_percent is.
    MEASUREMENT = ("(.*_)?(counts?|score|pct|percent|fraction|rate)(_.*)?|rna_.*",)


class WellMetadata:
    """A table of strings with one row per well. Columns in `ignored_columns` have no role unless they are named."""

    def __init__(self, path: Path, table: pd.DataFrame, ignored_columns: str | Iterable[str] | None = None) -> None:
        self.path, self.table = path, table
        self._values = {ID_COLUMN: table.index.to_numpy(object)}
        self._keys: dict[str, np.ndarray] = {}
        ignored = self.resolve_columns(ignored_columns)
        self.columns = [column for column in table if column not in ignored]
        self._clean_doses()

    def __len__(self) -> int:
        return len(self.table)

    def resolve_columns(self, names: str | Iterable[str] | None) -> list[str]:
        """Return the table's spelling of the user's column `names`. A string separates them with commas."""
        if isinstance(names, str):
            names = [names] if names in self.table else names.split(",")
        spellings = {column.casefold(): column for column in self.table}
        columns = [name.strip() for name in names or ()]
        for column in columns:
            self.get_values(column)  # raises InputError for an unknown column
        return [column if column in self.table else spellings.get(column.casefold(), column) for column in columns]

    def find_columns(self, *roles: Role) -> list[str]:
        """Return the columns that have any of `roles`, in order of preference."""
        names = {column: re.sub(r"[\W_]+", "_", column.lower()).strip("_") for column in self.columns}
        patterns = (pattern for role in roles for pattern in role.value)
        return [column for pattern in patterns for column, name in names.items() if re.fullmatch(pattern, name)]

    def find_column(self, role: Role) -> str | None:
        """Return the preferred column for `role` that has any value."""
        return next((column for column in self.find_columns(role) if self.get_values(column).any()), None)

    def find_column_with_unit(self, role: Role) -> list[str]:
        """Return the column for `role` followed by the column of its unit, as far as they exist."""
        column = self.find_column(role)
        return [] if column is None else [column, *self._find_unit_columns(column)]

    def get_values(self, column: str) -> np.ndarray:
        """Return a column as an object array of strings, with "" for missing values."""
        if column not in self._values:
            values = get_metadata_column(self.table, column, self.path)
            # The marker may have a unit, as in "-666 um".
            self._values[column] = _map_unique(
                lambda value: "" if is_missing_marker(value.partition(" ")[0]) else value, values
            )
        return self._values[column]

    def get_keys(self, column: str) -> np.ndarray:
        """Return a column in a canonical spelling, so that `10 uM` equals `10.0µM` and `DMSO` equals `dmso`."""
        if column not in self._keys:
            keys = _map_unique(_normalise_key, self.get_values(column))
            if column == self.find_column(Role.TREATMENT):  # the ids 1.1 and 1.10 differ
                is_decimal_id = _map_unique(re.compile(r"\d+\.\d*[1-9]0+").fullmatch, self.get_values(column))
                keys = np.where(is_decimal_id.astype(bool), self.get_values(column), keys)
            self._keys[column] = keys
        return self._keys[column]

    def find_factors(self, plates: np.ndarray, is_control: np.ndarray) -> list[str]:
        """Return the columns that may define conditions, as opposed to ids and measurements of single wells.

        Such per-well columns are known by their names, or by having another value in most wells of a plate. A dose may
        do so too, but has one value in the controls. So may a donor, but every treated well shares it with a control.
        """
        design_roles = (Role.PLATE, Role.CELL, Role.TREATMENT, Role.DOSE, Role.TIME)
        annotations = set(self.find_columns(Role.ANNOTATION))
        annotations.update(
            name
            for name in self.find_columns(Role.MEASUREMENT)
            if len(set(self.get_keys(name))) > MAX_FACTOR_LEVEL_COUNT
        )
        annotations.difference_update(map(self.find_column, design_roles))

        def is_per_well(keys: np.ndarray) -> bool:
            codes = encode_groups([plates, keys])
            is_paired = np.isin(codes, codes[is_control]).all()
            return 2 * (codes.max() + 1) > len(self) and len(set(keys[is_control])) != 1 and not is_paired

        return [name for name in self.columns if name not in annotations and not is_per_well(self.get_keys(name))]

    def get_plates(self, columns: Sequence[str]) -> np.ndarray:
        """Return the name of each well's plate, from `columns` or else from ids such as `PLATE:A03`.

        With another separator than the colon, a prefix is a plate only if positions repeat and it is not the treatment.
        """
        if columns:
            return reduce(lambda left, right: left + " " + right, map(self.get_keys, columns))
        parts = self.table.index.str.extract(r"^(.+)([\W_])([A-Pa-p]\d\d)$").fillna("").to_numpy(object)
        prefixes, separators, positions = parts.T
        treatment = self.find_column(Role.TREATMENT)
        is_treatment = treatment and count_groups([prefixes, self.get_keys(treatment)]) == len(set(prefixes))
        has_plates = positions.all() and len(set(positions)) < len(self) and not is_treatment
        return np.where(has_plates or separators == ":", prefixes, "")

    def get_positions(self, plates: np.ndarray) -> np.ndarray | None:
        """Return each well's position on its plate as column + row * 1j, or None if the positions are unknown."""
        candidates = [self.get_keys(column) for column in self.find_columns(Role.POSITION)]
        if (row := self.find_column(Role.ROW)) and (column := self.find_column(Role.COLUMN)):
            candidates.append(self.get_keys(row) + " " + self.get_keys(column))
        candidates.append(
            self.table.index.str.lower().str.extract(r"(?:^|[\W_])([a-p]\d\d?)$", expand=False).fillna("")
        )
        for candidate in candidates:
            positions = _map_unique(_parse_position, candidate).astype(complex)
            if np.isfinite(positions).all() and count_groups([plates, positions]) == len(self):
                return positions
        return None

    def parse_doses(self, column: str) -> tuple[np.ndarray, np.ndarray]:
        """Return each well's dose (NaN if it is not a number) and its unit. Concentrations are in µM or ng/ml."""
        texts = self.get_values(column)
        for unit_column in self._find_unit_columns(column):
            texts = texts + " " + self.get_values(unit_column)
        name_unit = re.search(r"[\W_]([pnum]m)\W*$", _normalise_key(column))
        quantities = _map_unique(lambda text: _parse_dose(text, name_unit[1] if name_unit else ""), texts)
        return np.array([dose for dose, _ in quantities]), np.array([unit for _, unit in quantities], object)

    def get_dose_keys(self, column: str) -> np.ndarray:
        """Return keys that compare doses as quantities, so that 1000 nM equals 1 µM. They include the unit."""
        doses, units = self.parse_doses(column)
        texts = reduce(np.add, map(self.get_keys, [column, *self._find_unit_columns(column)]))
        return np.where(np.isnan(doses), texts, doses.astype(str) + units)

    def _find_unit_columns(self, column: str) -> list[str]:
        pattern = rf"{re.escape(column)}[\W_]?units?"
        return [other for other in self.columns if re.fullmatch(pattern, other, re.IGNORECASE)]

    def _clean_doses(self) -> None:
        """Replace decimal commas in doses and times, and fill in a missing `pert_idose` from `pert_dose`."""
        for column in self.find_columns(Role.DOSE, Role.TIME):
            values = self.get_values(column)
            with_comma = [value for value in set(values) if re.match(r"-?\d+,\d", value)]
            if not all(re.match(r"[1-9]\d{0,2},\d{3}(?!\d)", value) for value in with_comma):
                self._values[column] = _map_unique(lambda value: value.replace(",", ".", 1), values)
        if {"pert_idose", "pert_dose"} <= set(self.columns):
            doses = zip(*map(self.get_values, ["pert_dose", *self._find_unit_columns("pert_dose")]), strict=True)
            binned = self.get_values("pert_idose")
            self._values["pert_idose"] = np.where(binned == "", [" ".join(dose).strip() for dose in doses], binned)


def encode_groups(columns: Sequence[np.ndarray]) -> np.ndarray:
    """Return an integer code for each row, equal for rows that agree in all `columns`, in order of appearance."""
    codes = np.zeros(len(columns[0]), int)
    for column in columns:
        codes = pd.factorize(codes * len(codes) + pd.factorize(column)[0])[0]
    return codes


def count_groups(columns: Sequence[np.ndarray]) -> int:
    """Return the number of distinct rows of `columns`."""
    return int(encode_groups(columns).max(initial=-1)) + 1


def group_indices(columns: Sequence[np.ndarray], indices: np.ndarray) -> list[np.ndarray]:
    """Split `indices` into groups that agree in all `columns`, in order of appearance."""
    codes = encode_groups([column[indices] for column in columns])
    return np.split(indices[np.argsort(codes, kind="stable")], np.cumsum(np.bincount(codes))[:-1])


def _map_unique(function: Callable[[str], object], values: Iterable[str]) -> np.ndarray:
    codes, unique_values = pd.factorize(np.asarray(values, object))
    return np.fromiter(map(function, unique_values), object)[codes]


def _normalise_key(value: str) -> str:
    value = unicodedata.normalize("NFKC", value).casefold().replace("\N{GREEK SMALL LETTER MU}", "u")
    return normalise_value(re.sub(r"^([\d.]+) ?(?:([pnum]m)|(h)(?:rs?|ours?)?)$", r"\1 \2\3", value.strip()))


def _parse_position(text: str) -> complex:
    """Parse `b03`, `2 3` (row and column), or a well's number. A prefix, as in `plate1_b03`, is ignored."""
    if not (match := re.search(r"(?:([a-z]{1,2})[ -]?|(\d+) |^)(\d+)$", text)):
        return np.nan
    return complex(int(match[3]), int(match[1], 36) - 9 if match[1] else int(match[2] or 0))


def _parse_dose(text: str, default_unit: str) -> tuple[float, str]:
    text = _THOUSANDS_SEPARATOR.sub("", text).replace("\N{MINUS SIGN}", "-")
    if not (match := _QUANTITY.fullmatch(_normalise_key(text))):
        return np.nan, ""
    dose, unit = float(match[1]), match[2] or default_unit
    if dose < 0 and re.fullmatch(r"(log(10)?)?\W*m\W*", unit):  # log10 of a molar concentration
        dose, unit = 10**dose, "m"
    if conversion := _UNIT_CONVERSIONS.get(unit.replace(" ", "")):
        return float(f"{dose * conversion[0]:.12g}"), conversion[1]
    return dose, unit
