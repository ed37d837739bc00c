"""Retrieval of compounds across cell lines, on real L1000 plates. Run as `python -m benchmarks.query A375 MCF7`."""

from pathlib import Path

import click
import numpy as np
import pandas as pd
from scipy.stats import false_discovery_control, median_abs_deviation, norm

import zoo
from benchmarks.measure import format_markdown

FALSE_DISCOVERY_RATE = 0.05


def compute_vehicle_signatures(path: Path) -> pd.DataFrame:
    """Return the signatures of every second vehicle well, against the other vehicle wells."""
    wells = zoo.read_anndata(path)
    wells = wells[wells.obs["pert_type"] == "ctl_vehicle"].to_df()
    is_control = np.arange(len(wells)) % 2 == 0
    return zoo.signatures(wells, sample_info=pd.DataFrame({"is_control": is_control.astype(int)}, wells.index), by="id")


def count_significant_queries(scores: pd.DataFrame) -> int:
    """Return how many queries have a hit under a robust normal null that is fitted to their own scores."""
    scores = scores.mask(scores == 0)  # WTCS is 0 for about half of all pairs
    z_scores = ((scores - scores.median()) / median_abs_deviation(scores, scale="normal", nan_policy="omit")).fillna(0)
    return int((false_discovery_control(2 * norm.sf(z_scores.abs())) <= FALSE_DISCOVERY_RATE).any(axis=0).sum())


@click.command()
@click.argument("query_plates", type=click.Path(exists=True, path_type=Path))
@click.argument("library_plates", type=click.Path(exists=True, path_type=Path))
def main(query_plates: Path, library_plates: Path) -> None:
    """Both files are Level 3 plates of the same compounds, with the Broad's metadata."""
    queries, library = (zoo.signatures(zoo.read_anndata(path)) for path in (query_plates, library_plates))
    vehicles, compounds = compute_vehicle_signatures(query_plates), queries.obs["pert_iname"].astype(str)
    is_top_dose = (doses := queries.obs["pert_idose"].astype(str).str.split().str[0].astype(float)) == doses.max()
    is_set_aside = compounds.isin(sorted(set(compounds))[1::2])  # the other compounds were used in design
    rows = []
    for metric in ("wtcs", "cosine", "whitened"):
        result = zoo.query_library(queries, library, metric=metric)
        first_compounds = result.compounds.groupby("query")["compound"].first()
        is_first = library.obs["pert_iname"][result.idxmax()].to_numpy() == compounds
        is_first_compound = first_compounds[compounds.index] == compounds
        significant_count = count_significant_queries(zoo.query_library(vehicles, library, metric=metric))
        rows.append(
            {
                "Metric": metric,
                "Best score, all doses": is_first.mean(),
                "Set aside": is_first[is_set_aside].mean(),
                "Top dose": is_first[is_top_dose].mean(),
                "First compound, all doses": is_first_compound.mean(),
                "First compound, top dose": is_first_compound[is_top_dose].mean(),
                "Vehicles with a hit": f"{significant_count} of {len(vehicles)}",
            }
        )
    click.echo(format_markdown(pd.DataFrame(rows), 3))


if __name__ == "__main__":
    main()
