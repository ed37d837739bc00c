"""The two plots of the contest's statement, and the report of a scored prediction."""

from collections.abc import Mapping

import pandas as pd
from matplotlib.figure import Figure

from pipelines.reports.figures import create_figure, draw_scatter, render_figures
from pipelines.reports.genes import build_gene_section, build_score_table, export_gene_table
from pipelines.reports.page import render
from zoo.metrics.contest import GeneScores


def render_score_plots(scores: GeneScores) -> dict[str, bytes]:
    """Return the files of the figures that score_plots.html shows."""
    return render_figures(
        {"rank_against_correlation": _plot_rank_against_correlation(scores), "score_histogram": _plot_histogram(scores)}
    )


def render_score_report(
    scores: GeneScores,
    genes: pd.DataFrame | None,
    summary: str,
    inputs: Mapping[str, object],
    plot_files: Mapping[str, bytes],
) -> dict[str, bytes]:
    """Return report.html and genes.csv. `plot_files` is the result of `render_score_plots`."""
    table = build_score_table(scores, genes)
    page = render("score.html", summary=summary, inputs=inputs, files=plot_files, genes=build_gene_section(table))
    return {"report.html": page} | export_gene_table(table)


def _plot_rank_against_correlation(scores: GeneScores) -> Figure:
    figure = create_figure()
    axes = figure.subplots()
    draw_scatter(axes, scores.correlation, scores.fraction_rank)
    axes.set(xlabel="Spearman correlation", ylabel="Fraction rank", title="Rank against correlation, by gene")
    return figure


def _plot_histogram(scores: GeneScores) -> Figure:
    figure = create_figure()
    axes = figure.subplots()
    axes.hist(scores.raw, bins=50, range=(0, 1), histtype="stepfilled")
    axes.set(xlabel="ScoreRaw", ylabel="Genes", title=f"Mean ScoreRaw {scores.raw.mean():.4f}")
    return figure
