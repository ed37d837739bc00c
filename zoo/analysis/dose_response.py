"""Summarise each compound's signatures over its doses."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from zoo.perturbation.design import PlateDesign
from zoo.perturbation.metadata import ID_COLUMN, Role, encode_groups
from zoo.perturbation.replicates import find_replicate_columns

MIN_TREND_DOSE_COUNT = 3  # the correlation of two points is always 1 or -1
INPUT_COLUMN_PREFIX = "input_"  # for a metadata column that has the name of a result column


@dataclass(frozen=True, eq=False)
class DoseResponse:
    """A dose series is the signatures that differ only in dose: one compound, cell line and time."""

    compounds: pd.DataFrame  # one row per series
    points: pd.DataFrame  # one row per signature: series (its row in `compounds`), dose, response and active
    response_column: str  # the column of the signatures that `response` is

    @classmethod
    def from_signatures(cls, design: PlateDesign, signatures: pd.DataFrame) -> Self:
        metadata, replicates = design.metadata, design.replicates
        wells, columns = replicates.first_wells, replicates.columns
        if columns == [ID_COLUMN]:
            columns = find_replicate_columns(metadata, design.controls.conditions)
        doses, units = np.full(len(wells), np.nan), np.full(len(wells), "", object)
        dose_columns = metadata.find_column_with_unit(Role.DOSE)
        if dose_columns and replicates.is_constant(metadata.get_dose_keys(dose_columns[0])):
            doses, units = (values[wells] for values in metadata.parse_doses(dose_columns[0]))
        columns = [column for column in columns if column not in metadata.find_columns(Role.DOSE) + dose_columns]
        series = encode_groups([units, *(metadata.get_keys(column)[wells] for column in columns)])

        response_column = "coordinated_change" if signatures["active"].notna().all() else "strength"
        points = pd.DataFrame({"series": series, "dose": doses}, signatures.index).assign(
            response=signatures[response_column], active=signatures["active"]
        )
        first_rows = np.unique(series, return_index=True)[1]
        labels = {"compound": np.array(replicates.format_names(columns[:1]), object)[first_rows]}
        results = {**_summarise_series(points), "dose_unit": units[first_rows]}
        for column in columns:
            name = INPUT_COLUMN_PREFIX + column if column in results else column
            labels.setdefault(name, metadata.get_values(column)[wells[first_rows]])
        compounds = pd.DataFrame(labels).assign(**results)
        names = np.array(replicates.format_names(columns), object)[first_rows]
        return cls(compounds.set_axis(names), points, response_column)


def _summarise_series(points: pd.DataFrame) -> dict[str, pd.Series]:
    """Return the columns of results, indexed by series. `trend` is the Spearman correlation of response with dose."""
    by_series = points.groupby("series")
    active_doses = points["dose"].where(points["active"].fillna(False)).groupby(points["series"])
    complete = points[["series", "dose", "response"]].dropna()
    ranks = complete.groupby("series").rank()
    ranks -= ranks.groupby(complete["series"]).transform("mean")
    sums = np.square(ranks).assign(product=ranks["dose"] * ranks["response"]).groupby(complete["series"]).sum()
    trend = sums["product"] / np.sqrt(sums["dose"] * sums["response"])
    return {
        "signatures": by_series.size(),
        "active_signatures": by_series["active"].sum(min_count=1),
        "lowest_dose": by_series["dose"].min(),
        "highest_dose": by_series["dose"].max(),
        "lowest_active_dose": active_doses.min(),
        "trend": trend.round(4).where(by_series["dose"].nunique() >= MIN_TREND_DOSE_COUNT),
    }
