"""The per-gene table of the model, prediction and score reports."""

from typing import Any

import pandas as pd

from zoo.genes.matching import get_symbols
from zoo.io.spreadsheet import to_csv
from zoo.metrics.contest import GeneScores

GAIN_OVER_OLS = "gain over OLS", "ScoreRaw minus that of ordinary least squares, the Broad's method."
# Column name to its heading and definition, in display order.
COLUMNS = {
    "well_inferred": (
        "well inferred",
        "Whether the correlation between the gene's prediction and its truth exceeds that of 95% of the pairs of "
        "unrelated genes. Choose “no” to list the unreliable genes.",
    ),
    "expected_correlation": (
        "expected correlation",
        "The estimated Spearman correlation with the truth in these samples. "
        "The estimate is much less precise for one gene than for the mean.",
    ),
    "expected_score_raw": (
        "expected ScoreRaw",
        "The estimated contest score in these samples: about 0.25 for a random prediction and 1 for a perfect one.",
    ),
    "correlation": ("correlation", "The Spearman correlation between prediction and truth across the scored samples."),
    "fraction_rank": (
        "fraction rank",
        "The fraction of genes whose truth correlates with this gene's prediction no more than its own truth does.",
    ),
    "score_raw": (
        "ScoreRaw",
        "The contest's score, from 0 to 1: the mean of the correlation (0 if negative) and the fraction rank.",
    ),
    "gain_over_ols": GAIN_OVER_OLS,
    "model": ("model", "The candidate that predicts the gene: one model family, or the blend."),
}


def build_gene_section(table: pd.DataFrame, landmark_genes: pd.DataFrame | None = None) -> dict[str, Any]:
    """Return the variable `genes` of genes.html."""
    id_columns = [name for name in ("gene", "symbol") if name in table]
    displayed = table[id_columns + [name for name in COLUMNS if name in table]].astype({"gene": str})
    return {
        "table": displayed.rename(columns={name: heading for name, (heading, _) in COLUMNS.items()}),
        "id_columns": id_columns,
        "terms": dict(COLUMNS.values()),
        "well_inferred_count": int(table["well_inferred"].sum()) if "well_inferred" in table else None,
        "landmarks": [] if landmark_genes is None else sorted({*landmark_genes.index, *get_symbols(landmark_genes)}),
    }


def build_score_table(scores: GeneScores, genes: pd.DataFrame | None) -> pd.DataFrame:
    """Return one row of scores for each gene. Unnamed genes are identified by their row number, from 1."""
    gene_ids = range(1, len(scores.raw) + 1) if genes is None else genes.index
    return pd.DataFrame({"gene": gene_ids, **vars(scores), "score_raw": scores.raw})


def export_gene_table(table: pd.DataFrame) -> dict[str, bytes]:
    """Return the artifact genes.csv, with the lowest scores first, because MLflow previews only 500 rows."""
    sort_columns = [name for name in ("expected_score_raw", "score_raw") if name in table]
    return {"genes.csv": to_csv(table.sort_values(sort_columns, kind="stable", na_position="first"))}
