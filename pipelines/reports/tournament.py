"""The tournament's tables, figure and page."""

from typing import NamedTuple

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import StrMethodFormatter

from pipelines.reports.figures import (
    COLOURS,
    PAGE_WIDTH,
    create_figure,
    format_label,
    get_figure_file_names,
    render_figures,
)
from pipelines.reports.page import render
from pipelines.reports.performance import LEGEND_LABEL_WIDTH, add_legend
from zoo.io.spreadsheet import to_csv


class TournamentTables(NamedTuple):
    """Each field is written as a CSV file of that name."""

    standings: pd.DataFrame
    studies: pd.DataFrame
    pairwise: pd.DataFrame
    resamples: pd.DataFrame


FILE_NAMES = [
    *(f"{name}.csv" for name in TournamentTables._fields),
    *get_figure_file_names("auroc_genes"),
    "report.html",
]
# Both are keyed by the value of the column `decided_by`.
WIN_NAMES = {"auroc": "won on AUROC", "sparsity": "won on sparsity", "failure": "won by default"}
WIN_REASONS = {"auroc": "a higher AUROC", "sparsity": "fewer genes", "failure": "the rival's failure"}


def format_headline(tables: TournamentTables) -> str:
    """Return the winners and the criteria by which they won, and the method with the highest AUROC if it is another."""
    standings, pairwise = tables.standings, tables.pairwise
    winners, best = standings[standings["rank"] == 1], standings.loc[standings["auroc"].idxmax()]
    counts = pairwise["decided_by"][
        pairwise["entrant"].isin(winners["entrant"]) & (pairwise["points"] == 1)
    ].value_counts()
    reasons = ", ".join(f"{counts[key]} by {reason}" for key, reason in WIN_REASONS.items() if key in counts)
    headline = (
        f"{', '.join(winners['entrant'])} {'share first place' if len(winners) > 1 else 'wins'} with a score of "
        f"{winners['score'].iloc[0]:.3f}. Comparisons won: {reasons or 'none'}."
    )
    if best["auroc"] > (winner_auroc := winners["auroc"].max()) + 1e-9:
        headline += f" {best['entrant']} has the highest mean AUROC, {best['auroc']:.3f} against {winner_auroc:.3f}."
    return headline


def render_tournament_files(tables: TournamentTables, resample_count: int, is_across: bool) -> dict[str, bytes]:
    """Return the contents of FILE_NAMES by name."""
    figures, studies = render_figures({"auroc_genes": _plot_auroc_against_genes(tables.standings)}), {}
    for name, rows in tables.studies.groupby("study", sort=False):
        pairwise = tables.pairwise[tables.pairwise["study"] == name]
        ranking = rows.drop(columns=["study", "note"]).sort_values(["score", "auroc"], ascending=False)
        studies[name] = _format_ranking(ranking).join(_count_outcomes(pairwise), on="entrant"), _format_pairs(pairwise)
    page = render(
        "tournament.html",
        headline=format_headline(tables),
        standings=_format_ranking(tables.standings),
        outcomes=_count_outcomes(tables.pairwise).loc[tables.standings["entrant"]].reset_index(),
        figures=figures,
        resample_count=resample_count,
        is_across=is_across,
        studies=studies,
    )
    return dict(zip(FILE_NAMES, [*map(to_csv, tables), *figures.values(), page], strict=True))


def _format_ranking(table: pd.DataFrame) -> pd.DataFrame:
    return table.assign(genes=table["genes"].round().astype("Int64")).rename(columns={"auroc": "AUROC"})


def _count_outcomes(pairwise: pd.DataFrame) -> pd.DataFrame:
    """Return each method's numbers of wins by criterion, of ties and of losses."""
    points = pairwise["points"]
    outcomes = pairwise["decided_by"].map(WIN_NAMES).where(points == 1, points.map({0.5: "tied", 0: "lost"}))
    return pd.crosstab(pairwise["entrant"], outcomes).reindex(
        columns=[*WIN_NAMES.values(), "tied", "lost"], fill_value=0
    )


def _format_pairs(pairwise: pd.DataFrame) -> pd.DataFrame:
    """Return one row for each pair of methods, with the winner first."""
    pairs = pairwise.query("points == 1 or (points == 0.5 and entrant < rival)")
    return pairs[["entrant", "rival"]].assign(result=pairs["decided_by"].map(WIN_NAMES).fillna("tied"))


def _plot_auroc_against_genes(standings: pd.DataFrame) -> Figure:
    figure = create_figure(PAGE_WIDTH, 3.4)
    axes = figure.subplots()
    for row in standings.dropna(subset="auroc").itertuples():
        point, entry = (max(row.genes, 1), row.auroc), format_label(f"{row.rank}. {row.entrant}", LEGEND_LABEL_WIDTH)
        zorder = 2 * (len(standings) - row.Index) + 2  # where markers overlap, the better rank is on top
        axes.plot(*point, "o", markersize=13, color=COLOURS[row.Index % len(COLOURS)], label=entry, zorder=zorder)
        axes.annotate(str(row.rank), point, ha="center", va="center", color="white", weight="bold", zorder=zorder + 1)
    axes.set(xscale="log", xlabel="Genes used (median of the resamples, mean of the studies)", ylabel="Mean AUROC")
    axes.set_xlim(0.7, max(2 * standings["genes"].max(), 100))
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    axes.margins(y=0.1)
    axes.grid(alpha=0.25)
    add_legend(figure, column_count=2)
    return figure
